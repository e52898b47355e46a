// Plays Gomoku through the Gomocup protocol, with an exported network and neither Kroton nor LLVM.

#include <iostream>

#include "gomoku_engine/evaluator.h"
#include "gomoku_engine/protocol.h"

int main(int argc, char** argv) try {
  const std::string_view argument = argc == 2 ? argv[1] : "";
  if (const bool wants_help = argument == "--help" || argument == "-h"; wants_help || argc != 2) {
    (wants_help ? std::cout : std::cerr)
        << "usage: gomoku_engine WEIGHTS\n"
           "Speaks the Gomocup protocol on standard input and output. train_gomoku writes the weights.\n";
    return wants_help ? 0 : 2;
  }
  gomoku::engine::Evaluator evaluate(argument);
  gomoku::engine::play(std::cin, std::cout, [&](const gomoku::Planes& planes) { return evaluate(planes).policy; });
} catch (const std::exception& error) {
  std::cerr << "gomoku_engine: " << error.what() << '\n';
  return 2;
}
