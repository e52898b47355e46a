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

/// Makes the file hold the parts, one after another. At every moment it is either as it was or complete: they go to a
/// file beside it, whose name ends in ".partial", and that is renamed. An IoError says why this failed.
void write_atomically(const std::filesystem::path& file, const std::vector<Bytes>& parts, WriteOptions options = {});

}  // namespace kroton
