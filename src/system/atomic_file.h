#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

namespace kroton {

using Bytes = std::span<const std::byte>;

inline Bytes bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

struct WriteOptions {
  /// Only its owner may read it. Otherwise it keeps the old file's permissions, and a link is followed.
  bool is_private = false;
  /// Wait until it is on the disk, so that it outlasts a loss of power.
  bool is_durable = true;
};

/// The next content of a file, which waits beside it under a name that ends in ".partial". So at every moment the file
/// is either as it was or complete. An IoError says why a step has failed.
class PendingFile {
 public:
  PendingFile(std::filesystem::path file, const std::vector<Bytes>& parts, WriteOptions options = {});
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  /// Takes the file's place.
  void commit();

 private:
  void write(const std::vector<Bytes>& parts);
  [[noreturn]] void give_up(const std::string& cause) const;

  std::filesystem::path file_;
  WriteOptions options_;
  /// Where links lead.
  std::filesystem::path target_;
  std::filesystem::path partial_;
};

inline void write_atomically(const std::filesystem::path& file, const std::vector<Bytes>& parts,
                             WriteOptions options = {}) {
  PendingFile(file, parts, options).commit();
}

}  // namespace kroton
