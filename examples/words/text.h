#pragma once

// Random words, and their way into tensors and back.

#include <kroton/tensor.h>

#include <cstdint>
#include <random>
#include <string>
#include <vector>

using Words = std::vector<std::string>;

/// Letters have the ids 0 to 25, and the next one ends a word.
inline constexpr int letter_count = 26;
inline constexpr int end_mark = letter_count;
inline constexpr int symbol_count = letter_count + 1;

constexpr int id_of(char letter) { return letter - 'a'; }

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  /// Both ends included.
  int between(int low, int high) { return low + static_cast<int>(engine_() % (high - low + 1)); }
  std::string word(int shortest, int longest);

 private:
  std::mt19937_64 engine_;
};

/// int64 ids, [time, words]: each word's letters and its end mark, then -1 up to the longest.
kroton::Tensor to_ids(const Words& words);
/// Each column up to its first end mark. A word that has none gets "...".
Words to_words(const kroton::Tensor& ids);
