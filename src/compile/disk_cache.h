#pragma once

// Keeps compiled object code on disk, so that a later process need not compile the same code again.

#include <kroton/config.h>

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>

#include "codegen/jit.h"

namespace kroton {

/// Caches object code in a folder that several processes may use at once. A problem with the folder is never an error:
/// the code is then compiled, and may not be stored.
class DiskCache final : public codegen::ObjectCache {
 public:
  explicit DiskCache(const Config& settings);

  std::string object_for(std::string_view input, const std::function<std::string()>& compile) override;
  /// The two halves of `object_for`.
  std::optional<std::string> find(std::string_view input);
  void keep(std::string_view input, const std::string& object) const;

  /// How many entries it has found, and how often `object_for` has had to compile.
  int hits() const { return hits_; }
  int compilations() const { return compilations_; }

 private:
  void charge(std::int64_t blocks) const;
  std::int64_t evict() const;

  std::string folder_;
  std::int64_t max_blocks_;
  std::atomic<int> hits_ = 0;
  std::atomic<int> compilations_ = 0;
};

}  // namespace kroton
