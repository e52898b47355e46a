#include "ops/random/threefry.h"

#include <array>
#include <bit>

namespace kroton {
namespace {

using codegen::Scalar;

constexpr int rounds = 20;
constexpr std::array rotations{13, 15, 26, 6, 17, 29, 16, 24};
constexpr std::uint32_t key_parity = 0x1BD11BDA;

Scalar threefry_body(std::span<const Scalar> arguments) {
  const auto low = [](Scalar x) { return cast(x, DType::UInt32); };
  const auto high = [](Scalar x) { return cast(x >> 32, DType::UInt32); };
  const std::array keys{low(arguments[0]), high(arguments[0]), low(arguments[0]) ^ high(arguments[0]) ^ key_parity};
  Scalar a = low(arguments[1]) + keys[0];
  Scalar b = high(arguments[1]) + keys[1];
  for (int round = 1; round <= rounds; ++round) {
    const int by = rotations.at((round - 1) % rotations.size());
    a = a + b;
    b = ((b << by) | (b >> (32 - by))) ^ a;
    if (round % 4 != 0) continue;
    a = a + keys.at(round / 4 % 3);
    b = b + keys.at((round / 4 + 1) % 3) + round / 4;
  }
  return cast(a, DType::UInt64) | (cast(b, DType::UInt64) << 32);
}

}  // namespace

Scalar threefry_bits(Scalar key, Scalar counter) {
  static constexpr codegen::Routine routine{"threefry", threefry_body, 120};
  return call(routine, {key, counter});
}

std::uint64_t threefry_bits(std::uint64_t key, std::uint64_t counter) {
  const auto first = static_cast<std::uint32_t>(key);
  const auto second = static_cast<std::uint32_t>(key >> 32);
  const std::array keys{first, second, first ^ second ^ key_parity};
  std::array words{static_cast<std::uint32_t>(counter), static_cast<std::uint32_t>(counter >> 32)};
  for (std::uint32_t injection = 0;; ++injection) {
    words[0] += keys.at(injection % 3);
    words[1] += keys.at((injection + 1) % 3) + injection;
    if (injection == rounds / 4) return words[0] | (std::uint64_t{words[1]} << 32);
    for (const int by : std::span(rotations).subspan(std::size_t{4} * (injection % 2), 4)) {
      words[0] += words[1];
      words[1] = std::rotl(words[1], by) ^ words[0];
    }
  }
}

}  // namespace kroton
