// Trains the letter classifier, and exports it with its weights baked in.

#include <kroton/export.h>

#include <iostream>

#include "letters/classifier.h"

namespace kr = kroton;

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: export_letters TARGET libclassifier.a");
  const auto letter = kr::input({kr::DType::Float32, {1, letters::bit_count}}, "letter");
  const auto language = letters::train_classifier()(letter).named("language");
  kr::export_function(argv[2], kr::function({letter}, language), {.target = argv[1]});
} catch (const std::exception& error) {
  std::cerr << "export_letters: " << error.what() << '\n';
  return 2;
}
