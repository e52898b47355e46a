#include "fashion_mnist/idx.h"

#include <fmt/format.h>
#include <zlib.h>

#include <array>
#include <cstring>
#include <memory>
#include <stdexcept>

namespace examples {
namespace {

std::vector<std::uint8_t> read_bytes(const std::filesystem::path& file) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> in(gzopen(file.c_str(), "rb"), gzclose);
  if (!in) throw std::runtime_error(fmt::format("{}: {}", file.string(), std::strerror(errno)));
  std::vector<std::uint8_t> bytes;
  std::array<std::uint8_t, 1 << 16> chunk{};
  for (int count = 0; (count = gzread(in.get(), chunk.data(), chunk.size())) > 0;) {
    bytes.insert(bytes.end(), chunk.begin(), chunk.begin() + count);
  }
  int status = Z_OK;
  const char* const message = gzerror(in.get(), &status);
  if (status != Z_OK) throw std::runtime_error(message);
  return bytes;
}

}  // namespace

// The header is 0, 0, 8 for unsigned bytes, the rank, and each extent as a big-endian uint32.
kroton::Tensor read_idx(const std::filesystem::path& file) {
  const std::vector<std::uint8_t> bytes = read_bytes(file);
  const auto require = [&](bool holds, std::string_view fault) {
    if (!holds) throw std::runtime_error(fmt::format("{}: {}", file.string(), fault));
  };
  require(bytes.size() >= 4 && bytes[0] == 0 && bytes[1] == 0 && bytes[2] == 8 && bytes[3] <= kroton::max_rank,
          "it is not an IDX file of bytes");
  const std::size_t header = 4 + std::size_t{4} * bytes[3];
  require(bytes.size() >= header, "it ends within its header");

  kroton::Shape shape;
  double count = 1;
  for (std::size_t at = 4; at < header; at += 4) {
    std::int64_t extent = 0;
    for (std::size_t i = at; i < at + 4; ++i) extent = 256 * extent + bytes[i];
    shape.push_back(extent);
    count *= extent;
  }
  require(count == bytes.size() - header,
          fmt::format("its {} bytes do not make the shape {}", bytes.size() - header, to_string(shape)));
  return kroton::Tensor::view(bytes.data() + header, shape).copy();
}

}  // namespace examples
