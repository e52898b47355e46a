#pragma once

// Files for tests of saving and loading, and the two formats put together by hand.

#include <kroton/errors.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iterator>
#include <string>

#include "support/catch.h"

namespace kroton::testing {

/// An empty folder that is removed at the end of the scope.
class ScratchFolder {
 public:
  ScratchFolder() {
    std::string pattern = std::filesystem::temp_directory_path() / "kroton-files-XXXXXX";
    REQUIRE(mkdtemp(pattern.data()) != nullptr);
    path_ = pattern;
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() { std::filesystem::remove_all(path_); }

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }
  std::ptrdiff_t file_count() const { return std::distance(std::filesystem::directory_iterator(path_), {}); }

  /// Makes "made.bin" hold these bytes.
  std::filesystem::path file_with(const std::string& bytes) const {
    std::filesystem::remove(path_ / "made.bin");  // Truncating it would make some file systems wait for the disk.
    std::ofstream(path_ / "made.bin", std::ios::binary) << bytes;
    return path_ / "made.bin";
  }

 private:
  std::filesystem::path path_;
};

inline std::string bytes_in(const std::filesystem::path& file) {
  std::ifstream in(file, std::ios::binary);
  REQUIRE(in.is_open());
  return {std::istreambuf_iterator<char>(in), {}};
}

/// Flips each bit of a file in turn, and counts the flips for which `load` throws no FormatError.
inline int accepted_bit_flips(const std::string& bytes, const std::function<void(const std::filesystem::path&)>& load) {
  const ScratchFolder folder;
  const std::filesystem::path file = folder.file_with(bytes);
  std::fstream stream(file, std::ios::in | std::ios::out | std::ios::binary);
  int refused = 0;
  for (std::streamoff byte = 0; byte < std::ssize(bytes); ++byte) {
    for (int bit = 0; bit < 8; ++bit) {
      stream.seekp(byte).put(static_cast<char>(bytes[byte] ^ (1 << bit))).flush();
      try {
        load(file);
      } catch (const FormatError&) {
        ++refused;
      }
    }
    stream.seekp(byte).put(bytes[byte]);
  }
  return 8 * static_cast<int>(bytes.size()) - refused;
}

inline std::string little_endian(std::uint64_t value, int bytes) {
  std::string text;
  for (int i = 0; i < bytes; ++i) text += static_cast<char>(value >> (8 * i));
  return text;
}

inline std::string safetensors_bytes(const std::string& header, const std::string& data = "") {
  return little_endian(header.size(), 8) + header + data;
}

inline std::string npy_bytes(const std::string& header, const std::string& data = "", char major = 1, char minor = 0) {
  return std::string("\x93NUMPY") + major + minor + little_endian(header.size(), major == 1 ? 2 : 4) + header + data;
}

inline std::string npy_dictionary(const std::string& dtype, const std::string& shape, bool is_fortran = false) {
  return "{'descr': '" + dtype + "', 'fortran_order': " + (is_fortran ? "True" : "False") + ", 'shape': " + shape + "}";
}

/// A tensor's member of a safetensors header.
inline std::string safetensors_entry(const std::string& name, const std::string& dtype, const std::string& shape,
                                     const std::string& offsets) {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}";
}

}  // namespace kroton::testing
