#include "gomoku_engine/resn.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <fstream>
#include <span>
#include <stdexcept>
#include <string>
#include <system_error>

#include "gomoku/resn_header.h"

namespace gomoku::engine {
namespace {

namespace fs = std::filesystem;
using std::to_string;

[[noreturn]] void reject(const fs::path& file, const std::string& cause) {
  throw std::runtime_error(file.string() + ": " + cause);
}

/// Asked before the file is opened, since opening a pipe waits for its writer.
std::uintmax_t length_of(const fs::path& file) {
  std::error_code error;
  if (fs::is_directory(file, error)) reject(file, "is a folder, not a RESN file");
  if (fs::is_other(file, error)) reject(file, "is not a regular file");
  const std::uintmax_t length = fs::file_size(file, error);
  if (error) reject(file, "cannot open: " + error.message());
  return length;
}

void check_header(const fs::path& file, const ResnHeader& header, const ResnShape& expected) {
  if (header.magic != ResnHeader::magic_number) reject(file, "is not a RESN file: the magic number is wrong");
  if (header.planes != expected.planes) {
    reject(file, "has " + to_string(header.planes) + " input planes, not " + to_string(expected.planes));
  }
  if (header.blocks != expected.blocks) {
    reject(file, "has " + to_string(header.blocks) + " blocks, not " + to_string(expected.blocks));
  }
}

/// The header records neither the filters nor the board size, so a short file has two explanations.
void check_length(const fs::path& file, std::uintmax_t length, const ResnShape& expected) {
  const std::uintmax_t wanted = sizeof(ResnHeader) + expected.floats * sizeof(float);
  if (length == wanted) return;
  reject(file, "has " + to_string(length) + " bytes, not " + to_string(wanted) + ": " +
                   (length < wanted ? "it is truncated, or " : "") + "its filters or board size differ");
}

}  // namespace

std::vector<float> read_resn(const fs::path& file, const ResnShape& expected) {
  const std::uintmax_t length = length_of(file);
  std::ifstream in(file, std::ios::binary);
  if (!in) reject(file, "cannot open: " + std::generic_category().message(errno));
  const auto read = [&](std::span<std::byte> bytes) {
    if (!in.read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes))) reject(file, "cannot be read to its end");
  };

  ResnHeader header;
  if (length < sizeof(header)) reject(file, "is truncated: " + to_string(length) + " bytes do not hold a RESN header");
  read(std::as_writable_bytes(std::span(&header, 1)));
  check_header(file, header, expected);
  check_length(file, length, expected);

  std::vector<float> weights(expected.floats);
  read(std::as_writable_bytes(std::span(weights)));
  const auto bad = std::ranges::find_if(weights, [](float weight) { return !std::isfinite(weight); });
  if (bad != weights.end()) {
    reject(file, "weight " + to_string(bad - weights.begin()) + " is not finite, but " + to_string(*bad));
  }
  return weights;
}

}  // namespace gomoku::engine
