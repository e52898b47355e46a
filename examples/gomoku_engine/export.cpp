// Exports the network for one position at a time. Its weights are supplied at run time, in the RESN file's order.

#include <kroton/export.h>

#include <iostream>

#include "train_gomoku/network.h"

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: export_gomoku CPU libgomoku_network.a");
  kroton::nn::Initializer init(0);
  const gomoku::Network network(init);
  kroton::export_function(argv[2], gomoku::evaluation_of(network),
                          {.cpu = argv[1], .supplied = true, .variable_names = network.state()});
} catch (const std::exception& error) {
  std::cerr << "export_gomoku: " << error.what() << '\n';
  return 2;
}
