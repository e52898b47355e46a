#pragma once

// A POSIX file descriptor that closes itself.

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

namespace kroton {

/// An open file. If opening has failed, the object converts to false and `errno` says why.
class Descriptor {
 public:
  Descriptor(const std::filesystem::path& file, int flags, mode_t mode = 0)
      : number_(::open(file.c_str(), flags | O_CLOEXEC, mode)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }

  explicit operator bool() const { return number_ >= 0; }
  int number() const { return number_; }

 private:
  int number_;
};

}  // namespace kroton
