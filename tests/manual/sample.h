#pragma once

#include <kroton/io.h>
#include <kroton/nn.h>

#include <iostream>
#include <sstream>

#include "support/helpers.h"
#include "support/scratch_folder.h"

namespace kr = kroton;

/// Runs a sample in an empty folder, keeps what it prints, and undoes its settings.
class Sample {
 public:
  Sample() { std::filesystem::current_path(folder_.path()); }
  ~Sample() {
    std::filesystem::current_path(root_);
    for (auto [stream, buffer] : streams_) stream->rdbuf(buffer);
  }

  std::string printed() const { return printed_.str(); }

 private:
  std::pair<std::ostream*, std::streambuf*> divert(std::ostream& stream) {
    return {&stream, stream.rdbuf(printed_.rdbuf())};
  }

  kr::testing::ScopedConfig config_;
  kr::testing::ScratchFolder folder_;
  std::filesystem::path root_ = std::filesystem::current_path();
  std::ostringstream printed_;
  std::array<std::pair<std::ostream*, std::streambuf*>, 3> streams_{divert(std::cout), divert(std::cerr),
                                                                    divert(std::clog)};
};

#define SAMPLE(name) TEST_CASE_METHOD(Sample, name)

// Samples say `kr::`, so their tests stay outside that namespace.
using kr::testing::check_close;
using kr::testing::check_type;
using kr::testing::doubles;
using kr::testing::integers;

/// By its path from the project's root.
std::string page(const std::string& name);
