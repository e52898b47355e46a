#pragma once

// Writing a zip archive, with the same field values that Python's zipfile writes for NumPy.

#include <deque>
#include <filesystem>
#include <string>
#include <vector>

#include "system/atomic_file.h"

namespace kroton::io {

class ZipWriter {
 public:
  static constexpr std::size_t longest_name = 0xFFFF;

  explicit ZipWriter(bool compresses) : compresses_(compresses) {}

  /// The name is UTF-8. If the writer does not compress, `content` is not copied, and must last until `save`.
  void add(const std::string& name, std::vector<Bytes> content);
  /// Ends the archive, and writes it atomically.
  void save(const std::filesystem::path& file);

 private:
  Bytes keep(std::string bytes) { return bytes_of(kept_.emplace_back(std::move(bytes))); }
  std::vector<Bytes> deflated(const std::vector<Bytes>& content);
  void append(Bytes part);

  bool compresses_;
  std::deque<std::string> kept_;
  std::vector<Bytes> parts_;
  std::int64_t size_ = 0;
  std::string directory_;
  std::int64_t count_ = 0;
};

}  // namespace kroton::io
