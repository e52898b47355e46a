#pragma once

// Writes a file atomically, so that neither a crash nor a concurrent reader can meet a half-written file.

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

namespace kroton {

using Bytes = std::span<const std::byte>;

inline Bytes bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

struct WriteOptions {
  /// If true, only the owner may read the file. If false, the file keeps the old file's permissions, and symbolic links
  /// are followed.
  bool is_private = false;
  /// Whether to wait until the file is on the disk, so that it survives a loss of power.
  bool is_durable = true;
};

/// New content for a file. The content waits beside the file, under a name that ends in ".partial", until `commit`. So
/// at every moment the file is either unchanged or complete. Any failure is an IoError that gives the cause.
class PendingFile {
 public:
  PendingFile(std::filesystem::path file, const std::vector<Bytes>& parts, WriteOptions options = {});
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  /// Replaces the file with the new content.
  void commit();

 private:
  void write(const std::vector<Bytes>& parts);
  [[noreturn]] void give_up(const std::string& cause) const;

  std::filesystem::path file_;
  WriteOptions options_;
  /// The file to replace, after any symbolic links have been followed.
  std::filesystem::path target_;
  std::filesystem::path partial_;
};

inline void write_atomically(const std::filesystem::path& file, const std::vector<Bytes>& parts,
                             WriteOptions options = {}) {
  PendingFile(file, parts, options).commit();
}

}  // namespace kroton
