// Trains the letter classifier, and shows its answers.

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <iostream>
#include <string>

#include "letters/classifier.h"

namespace {

using namespace letters;

char32_t to_letter(const std::vector<float>& signs) {
  char32_t letter = 0;
  for (int bit = 0; bit < bit_count; ++bit) letter |= (signs[bit] > 0 ? 1U : 0U) << bit;
  return letter;
}

/// In UTF-8. An untrained network answers with numbers that are no letters at all.
std::string to_text(char32_t letter) {
  if (letter > ' ' && letter <= '~') return {static_cast<char>(letter)};
  if (letter < 0x800 || letter >= 0xD800) return fmt::format("U+{:04X}", static_cast<std::uint32_t>(letter));
  return {static_cast<char>(0xE0 | letter >> 12), static_cast<char>(0x80 | (letter >> 6 & 0x3F)),
          static_cast<char>(0x80 | (letter & 0x3F))};
}

int run(std::uint64_t seed, int steps) {
  const std::u32string letters = all_letters();
  const std::u32string languages = their_languages();
  const auto x = kroton::fmatrix("x");
  const auto guesses = train_classifier(seed, steps)(x).eval({{x, to_signs(letters)}}).to_nested<float, 2>();
  std::size_t right = 0;
  for (std::size_t i = 0; i < letters.size(); ++i) {
    const char32_t guess = to_letter(guesses[i]);
    right += guess == languages[i] ? 1 : 0;
    fmt::print("{} {}{}", to_text(letters[i]), to_text(guess), (i + 1) % japanese.size() == 0 ? "\n" : ", ");
  }
  fmt::print("{} of {} letters are right.\n", right, letters.size());
  return right == letters.size() ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) try {
  std::uint64_t seed = 1;
  int steps = 500;
  CLI::App app("Learns the language of 30 letters. The exit status is 1 if it gets any wrong.", "letters");
  app.option_defaults()->always_capture_default();
  app.add_option("--seed", seed, "For the first weights")->check(CLI::Range(0, 1'000'000'000));
  app.add_option("--steps", steps, "How many steps to train for")->check(CLI::Range(0, 10'000'000));
  CLI11_PARSE(app, argc, argv);
  return run(seed, steps);
} catch (const std::exception& error) {
  std::cerr << "letters: " << error.what() << '\n';
  return 2;
}
