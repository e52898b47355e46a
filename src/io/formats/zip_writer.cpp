#include "io/formats/zip_writer.h"

#include <kroton/errors.h>

#include <algorithm>
#include <memory>

#include "io/formats/crc32.h"
#include "io/formats/zip_format.h"

namespace kroton::io {
namespace {

/// Some readers treat the 4-byte fields as signed.
constexpr std::int64_t max_without_zip64 = 0x7FFFFFFF;
constexpr std::int64_t max_entries_without_zip64 = 0xFFFF;
constexpr int zip64_version = 45;
constexpr int made_on_unix = 3 << 8;
/// 1 January 1980, so that the same tensors give the same file.
constexpr int earliest_date = 1 << 5 | 1;
constexpr int permissions = 0600 << 16;

/// Little-endian integers of one width.
std::string integers(int bytes, const std::vector<std::int64_t>& values) {
  std::string text;
  for (const std::int64_t& value : values) text.append(reinterpret_cast<const char*>(&value), bytes);
  return text;
}

std::string zip64_field(const std::vector<std::int64_t>& values) {
  return values.empty() ? "" : integers(2, {zip::zip64_extra_field, 8 * std::ssize(values)}) + integers(8, values);
}

std::int64_t total_size(const std::vector<Bytes>& parts) {
  std::int64_t size = 0;
  for (const Bytes part : parts) size += std::ssize(part);
  return size;
}

}  // namespace

std::vector<Bytes> ZipWriter::deflated(const std::vector<Bytes>& content) {
  constexpr int default_memory_level = 8;
  constexpr std::size_t block_bytes = 1 << 16;
  z_stream stream{};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, -MAX_WBITS, default_memory_level, Z_DEFAULT_STRATEGY) !=
      Z_OK)
    throw MemoryError("out of memory: zlib cannot start");
  const std::unique_ptr<z_stream, decltype(&deflateEnd)> ender(&stream, deflateEnd);

  std::vector<Bytes> blocks;
  std::string block(block_bytes, '\0');
  const auto feed = [&](Bytes bytes, int flush) {
    stream.next_in = reinterpret_cast<Bytef*>(const_cast<std::byte*>(bytes.data()));
    stream.avail_in = bytes.size();
    do {
      stream.next_out = reinterpret_cast<Bytef*>(block.data());
      stream.avail_out = block_bytes;
      deflate(&stream, flush);
      if (stream.avail_out < block_bytes) blocks.push_back(keep(block.substr(0, block_bytes - stream.avail_out)));
    } while (stream.avail_out == 0);
  };
  for (const Bytes part : content) {
    for (std::size_t first = 0; first < part.size(); first += block_bytes)
      feed(part.subspan(first, std::min(block_bytes, part.size() - first)), Z_NO_FLUSH);
  }
  feed({}, Z_FINISH);
  return blocks;
}

void ZipWriter::append(Bytes part) {
  parts_.push_back(part);
  size_ += std::ssize(part);
}

void ZipWriter::add(const std::string& name, std::vector<Bytes> content) {
  std::uint32_t crc = 0;
  for (const Bytes part : content) crc = crc32_of(part, crc);
  const std::int64_t size = total_size(content);
  if (compresses_) content = deflated(content);
  const std::int64_t compressed_size = total_size(content), offset = size_;

  const bool is_ascii = std::ranges::all_of(name, [](unsigned char c) { return c < 0x80; });
  const std::string common = integers(2, {zip64_version, is_ascii ? 0 : zip::utf8_flag,
                                          compresses_ ? zip::deflated : zip::stored, 0, earliest_date}) +
                             integers(4, {crc});

  // NumPy puts the sizes of every local header in a zip64 field.
  const std::string sizes = zip64_field({size, compressed_size});
  append(keep(std::string(zip::local_header) + common + integers(4, {zip::see_zip64, zip::see_zip64}) +
              integers(2, {std::ssize(name), std::ssize(sizes)}) + name + sizes));
  for (const Bytes part : content) append(part);

  std::vector<std::int64_t> wide;
  const bool is_large = std::max(size, compressed_size) > max_without_zip64, is_far = offset > max_without_zip64;
  if (is_large) wide = {size, compressed_size};
  if (is_far) wide.push_back(offset);
  const std::string extra = zip64_field(wide);
  directory_ += std::string(zip::directory_entry) + integers(2, {made_on_unix | zip64_version}) + common +
                integers(4, {is_large ? zip::see_zip64 : compressed_size, is_large ? zip::see_zip64 : size}) +
                integers(2, {std::ssize(name), std::ssize(extra), /*comment*/ 0, /*disk*/ 0, /*is text*/ 0}) +
                integers(4, {permissions, is_far ? zip::see_zip64 : offset}) + name + extra;
  ++count_;
}

void ZipWriter::save(const std::filesystem::path& file) {
  const std::int64_t offset = size_, size = std::ssize(directory_);
  append(bytes_of(directory_));
  if (count_ > max_entries_without_zip64 || std::max(offset, size) > max_without_zip64) {
    const std::string fields = integers(2, {zip64_version, zip64_version}) + integers(4, {/*disks*/ 0, 0}) +
                               integers(8, {count_, count_, size, offset});
    append(keep(std::string(zip::zip64_end_record) + integers(8, {std::ssize(fields)}) + fields));
    append(keep(std::string(zip::zip64_locator) + integers(4, {/*disk*/ 0}) + integers(8, {offset + size}) +
                integers(4, {/*count of disks*/ 1})));
  }
  const std::int64_t count = std::min(count_, max_entries_without_zip64);
  append(keep(std::string(zip::end_record) + integers(2, {/*disks*/ 0, 0, count, count}) +
              integers(4, {std::min(size, zip::see_zip64), std::min(offset, zip::see_zip64)}) +
              integers(2, {/*comment*/ 0})));
  write_atomically(file, parts_);
}

}  // namespace kroton::io
