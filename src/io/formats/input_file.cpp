#include "io/formats/input_file.h"

#include <kroton/errors.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <system_error>

namespace kroton::io {

static_assert(std::endian::native == std::endian::little, "numbers are read and written as they lie in memory");

constexpr std::string_view git_lfs_pointer = "version https://git-lfs.";

std::string Input::text_at(std::int64_t offset, std::int64_t count) const {
  std::string text(std::min(count, size() - offset), '\0');
  read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

std::uint64_t Input::integer_at(std::int64_t offset, int bytes) const {
  std::uint64_t value = 0;
  read(offset, std::as_writable_bytes(std::span(&value, 1)).first(bytes));
  return value;
}

void Input::require_bytes(std::int64_t offset, std::int64_t count, std::string_view what) const {
  if (count <= size() - offset) return;
  refuse("it is truncated: {} needs {} bytes from byte {} on, and the file has {} in all", what, count, offset, size());
}

void Input::require_end(std::int64_t offset) const {
  if (offset != size()) refuse("it has {} trailing bytes, which belong to no tensor", size() - offset);
}

void Input::throw_format_error(std::string_view cause) const {
  throw FormatError(fmt::format("cannot load {}: {}", name_, cause));
}

// Without O_NONBLOCK, opening a pipe would wait for a writer.
InputFile::InputFile(const std::filesystem::path& file)
    : Input(file.string()), descriptor_(file, O_RDONLY | O_NONBLOCK) {
  struct stat status{};
  if (!descriptor_ || ::fstat(descriptor_.number(), &status) != 0)
    throw_io_error(std::generic_category().message(errno));
  if (!S_ISREG(status.st_mode)) throw_io_error(S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file");
  size_ = status.st_size;
  if (text_at(0, std::ssize(git_lfs_pointer)) == git_lfs_pointer)
    refuse("it is a Git LFS pointer, and not the file that it points to; `git lfs pull` fetches that");
}

void InputFile::read(std::int64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::pread(descriptor_.number(), bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw_io_error(std::generic_category().message(errno));
    if (count == 0) refuse("it was truncated while it was read");
    offset += count;
    bytes = bytes.subspan(count);
  }
}

void InputFile::throw_io_error(std::string_view cause) const {
  throw IoError(fmt::format("cannot read {}: {}", name(), cause));
}

}  // namespace kroton::io
