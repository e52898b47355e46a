#pragma once

// The bytes that a loader reads: a file, or a member of an archive.

#include <fmt/format.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "system/descriptor.h"

namespace kroton::io {

/// A source of bytes that is being loaded. Its errors include its name.
class Input {
 public:
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;
  virtual ~Input() = default;

  const std::string& name() const { return name_; }
  virtual std::int64_t size() const = 0;
  virtual void read(std::int64_t offset, std::span<std::byte> bytes) const = 0;
  /// `count` bytes, or as many as there are.
  std::string text_at(std::int64_t offset, std::int64_t count) const;
  /// A little-endian unsigned integer of up to 8 bytes.
  std::uint64_t integer_at(std::int64_t offset, int bytes) const;

  /// Throws a FormatError for a truncated input unless these bytes exist. `what` names their content in the message.
  void require_bytes(std::int64_t offset, std::int64_t count, std::string_view what) const;
  /// Throws a FormatError unless the input ends at `offset`.
  void require_end(std::int64_t offset) const;

  /// Throws a FormatError.
  template <class... Arguments>
  [[noreturn]] void refuse(fmt::format_string<Arguments...> format, Arguments&&... arguments) const {
    throw_format_error(fmt::format(format, std::forward<Arguments>(arguments)...));
  }

 protected:
  explicit Input(std::string name) : name_(std::move(name)) {}

 private:
  [[noreturn]] void throw_format_error(std::string_view cause) const;

  std::string name_;
};

/// A regular file. A Git LFS pointer in the file's place is a FormatError that says so.
class InputFile final : public Input {
 public:
  explicit InputFile(const std::filesystem::path& file);

  std::int64_t size() const override { return size_; }
  void read(std::int64_t offset, std::span<std::byte> bytes) const override;

 private:
  [[noreturn]] void throw_io_error(std::string_view cause) const;

  Descriptor descriptor_;
  std::int64_t size_ = 0;
};

inline constexpr std::string_view npy_magic = "\x93NUMPY";

/// Whether a file with this beginning is a zip archive. An .npz is a zip archive, and so is a file from torch.save.
inline bool is_zip(std::string_view beginning) {
  return beginning.starts_with("PK\3\4") || beginning.starts_with("PK\5\6");
}

}  // namespace kroton::io
