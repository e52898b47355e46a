#include "io/formats/zip_reader.h"

#include <kroton/errors.h>

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "io/formats/crc32.h"
#include "io/formats/json_string.h"
#include "io/formats/zip_format.h"

namespace kroton::io {
namespace {

/// The highest ratio that deflate can reach: it spends at least two bits on its longest match, of 258 bytes.
constexpr std::int64_t max_compression_ratio = 1032;

/// Reads the fields of a record in turn.
class Record {
 public:
  Record(const Input& archive, std::int64_t offset, std::string_view signature, std::string_view what)
      : archive_(archive), offset_(offset), what_(what) {
    if (text(std::ssize(signature)) != signature) archive.refuse("it is damaged: {} is not at byte {}", what, offset);
  }

  std::int64_t offset() const { return offset_; }

  /// Returns where the skipped bytes begin.
  std::int64_t skip(std::int64_t count) {
    archive_.require_bytes(offset_, count, what_);
    return std::exchange(offset_, offset_ + count);
  }

  std::string text(std::int64_t count) { return archive_.text_at(skip(count), count); }

  std::int64_t integer(int bytes) {
    const std::uint64_t value = archive_.integer_at(skip(bytes), bytes);
    if (!std::in_range<std::int64_t>(value)) archive_.refuse("it is damaged: {} has the number {}", what_, value);
    return static_cast<std::int64_t>(value);
  }

 private:
  const Input& archive_;
  std::int64_t offset_;
  std::string_view what_;
};

/// Only a comment may follow the end record.
std::int64_t find_end_record(const Input& archive) {
  constexpr std::int64_t record_bytes = 22, longest_comment = 0xFFFF;
  const std::int64_t first = std::max<std::int64_t>(archive.size() - record_bytes - longest_comment, 0);
  const std::string tail = archive.text_at(first, archive.size() - first);
  const std::size_t found =
      std::ssize(tail) < record_bytes ? std::string::npos : tail.rfind(zip::end_record, tail.size() - record_bytes);
  if (found == std::string::npos) archive.refuse("it is truncated: the zip archive has no end record");
  return first + static_cast<std::int64_t>(found);
}

struct Directory {
  std::int64_t count;
  std::int64_t size;
  std::int64_t offset;
};

Directory find_directory(const Input& archive) {
  constexpr std::int64_t locator_bytes = 20;
  const std::int64_t end = find_end_record(archive);
  if (end < locator_bytes || archive.text_at(end - locator_bytes, 4) != zip::zip64_locator) {
    Record record(archive, end, zip::end_record, "the end record");
    record.skip(6);  // Fields for archives that span several disks.
    return {record.integer(2), record.integer(4), record.integer(4)};
  }
  Record locator(archive, end - locator_bytes, zip::zip64_locator, "the zip64 locator");
  locator.skip(4);  // The number of a disk.
  Record record(archive, locator.integer(8), zip::zip64_end_record, "the zip64 end record");
  record.skip(28);  // The record's size, two versions, and fields for archives that span several disks.
  return {record.integer(8), record.integer(8), record.integer(8)};
}

/// Each extra field has a tag and a length. The zip64 field holds the size, the compressed size and the offset, but
/// only those of the three that did not fit in 4 bytes.
void read_extra_fields(Record fields, std::int64_t length, ZipEntry& entry) {
  for (const std::int64_t end = fields.offset() + length; end - fields.offset() >= 4;) {
    const std::int64_t tag = fields.integer(2), field_length = fields.integer(2);
    if (tag == zip::zip64_extra_field) {
      for (std::int64_t* number : {&entry.size, &entry.compressed_size, &entry.header_offset}) {
        if (*number == zip::see_zip64) *number = fields.integer(8);
      }
      return;
    }
    fields.skip(field_length);
  }
}

ZipEntry read_entry(Record& record) {
  ZipEntry entry;
  record.skip(4);  // Two versions.
  entry.flags = static_cast<int>(record.integer(2));
  entry.method = static_cast<int>(record.integer(2));
  record.skip(4);  // The time and the date.
  entry.crc = record.integer(4);
  entry.compressed_size = record.integer(4);
  entry.size = record.integer(4);
  const std::int64_t name_length = record.integer(2), extra_length = record.integer(2),
                     comment_length = record.integer(2);
  record.skip(8);  // The number of a disk, and attributes.
  entry.header_offset = record.integer(4);
  entry.name = record.text(name_length);
  read_extra_fields(record, extra_length, entry);
  record.skip(extra_length + comment_length);
  return entry;
}

/// The offset of a member's data, after its local header. The local header repeats the directory's entry. The two names
/// are compared, since no CRC covers a name.
std::int64_t data_offset(const Input& archive, const ZipEntry& entry) {
  Record header(archive, entry.header_offset, zip::local_header, "a member");
  header.skip(22);  // The version, flags, method, time, date, CRC and two sizes.
  const std::int64_t name_length = header.integer(2), extra_length = header.integer(2);
  if (const std::string name = header.text(name_length); name != entry.name)
    archive.refuse("it is damaged: one member is called both {} and {}", excerpt(entry.name), excerpt(name));
  header.skip(extra_length);
  return header.skip(entry.compressed_size);
}

class Member final : public Input {
 public:
  Member(const Input& archive, const ZipEntry& entry)
      : Input(fmt::format("{} in {}", excerpt(entry.name), archive.name())),
        archive_(archive),
        entry_(entry),
        offset_(data_offset(archive, entry)) {
    if ((entry.flags & zip::encrypted_flag) != 0) refuse("it is encrypted");
    if (entry.method != zip::stored && entry.method != zip::deflated)
      refuse("it is compressed by method {}, and only stored and deflated members are read", entry.method);
    if (entry.method == zip::stored ? entry.size != entry.compressed_size
                                    : entry.size / max_compression_ratio > entry.compressed_size)
      refuse("it is damaged: {} bytes in the archive cannot hold {}", entry.compressed_size, entry.size);
    if (inflateInit2(&stream_, -MAX_WBITS) != Z_OK) throw MemoryError("out of memory: zlib cannot start");
  }
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;
  ~Member() override { inflateEnd(&stream_); }

  std::int64_t size() const override { return entry_.size; }

  void read(std::int64_t offset, std::span<std::byte> bytes) const override {
    if (offset < position_) rewind();
    std::array<std::byte, 256> passed{};
    while (position_ < offset) read_next(std::span(passed).first(std::min(std::ssize(passed), offset - position_)));
    read_next(bytes);
  }

 private:
  void rewind() const {
    inflateReset(&stream_);
    stream_.avail_in = 0;
    position_ = consumed_ = crc_ = 0;
  }

  void read_next(std::span<std::byte> bytes) const {
    if (entry_.method == zip::stored) {
      archive_.read(offset_ + position_, bytes);
    } else {
      inflate_into(bytes);
    }
    crc_ = crc32_of(bytes, crc_);
    position_ += std::ssize(bytes);
    if (position_ == size() && crc_ != entry_.crc) refuse("it is damaged: it does not match its checksum");
  }

  void inflate_into(std::span<std::byte> bytes) const {
    while (!bytes.empty()) {
      if (stream_.avail_in == 0) {
        const auto block = std::span(block_).first(std::min(std::ssize(block_), entry_.compressed_size - consumed_));
        archive_.read(offset_ + consumed_, block);
        consumed_ += std::ssize(block);
        stream_.next_in = reinterpret_cast<Bytef*>(block.data());
        stream_.avail_in = block.size();
      }
      const uInt wanted = std::min<std::size_t>(bytes.size(), std::numeric_limits<uInt>::max());
      stream_.next_out = reinterpret_cast<Bytef*>(bytes.data());
      stream_.avail_out = wanted;
      const int status = inflate(&stream_, Z_NO_FLUSH);
      bytes = bytes.subspan(wanted - stream_.avail_out);
      if (status == Z_MEM_ERROR) throw MemoryError("out of memory: zlib cannot inflate");
      if (status != Z_OK && (status != Z_STREAM_END || !bytes.empty()))
        refuse("it is damaged: {}", stream_.msg != nullptr ? stream_.msg : "its compressed data ends too soon");
    }
  }

  const Input& archive_;
  ZipEntry entry_;
  std::int64_t offset_;
  /// How far the member has been read: in its content, and in its compressed bytes.
  mutable std::int64_t position_ = 0;
  mutable std::int64_t consumed_ = 0;
  mutable std::uint32_t crc_ = 0;
  mutable z_stream stream_{};
  mutable std::array<std::byte, 16384> block_{};
};

}  // namespace

std::vector<ZipEntry> read_zip_directory(const Input& archive) {
  const Directory directory = find_directory(archive);
  archive.require_bytes(directory.offset, directory.size, "the directory");
  const std::int64_t end = directory.offset + directory.size;
  std::vector<ZipEntry> entries;
  std::int64_t room = directory.offset;
  for (std::int64_t offset = directory.offset; offset < end;) {
    Record record(archive, offset, zip::directory_entry, "an entry of the directory");
    const ZipEntry& entry = entries.emplace_back(read_entry(record));
    offset = record.offset();
    // Members that overlap would let a small file ask for any amount of memory.
    if (entry.compressed_size > room || offset > end)
      archive.refuse("it is damaged: the member {} overlaps what follows it", excerpt(entry.name));
    room -= entry.compressed_size;
  }
  // Writers that lack zip64 let the count wrap.
  if ((std::ssize(entries) - directory.count) % 0x10000 != 0)
    archive.refuse("it is damaged: its directory has {} entries, and should have {}", entries.size(), directory.count);
  return entries;
}

std::unique_ptr<Input> open_zip_member(const Input& archive, const ZipEntry& entry) {
  return std::make_unique<Member>(archive, entry);
}

}  // namespace kroton::io
