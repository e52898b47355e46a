#pragma once

// Reading the members of a zip archive, stored or deflated.

#include <memory>
#include <string>
#include <vector>

#include "io/formats/input_file.h"

namespace kroton::io {

/// A member, as the central directory describes it.
struct ZipEntry {
  std::string name;
  int flags = 0;
  int method = 0;
  std::uint32_t crc = 0;
  std::int64_t compressed_size = 0;
  std::int64_t size = 0;
  std::int64_t header_offset = 0;
};

std::vector<ZipEntry> read_zip_directory(const Input& archive);

/// The member's content, whose CRC is checked when its last byte is read.
/// Read the content in order, since seeking backwards starts again from the beginning.
std::unique_ptr<Input> open_zip_member(const Input& archive, const ZipEntry& entry);

}  // namespace kroton::io
