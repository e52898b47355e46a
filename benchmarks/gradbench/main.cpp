// kroton-gradbench [--multithreaded]: a GradBench tool, which reads messages from standard input.

#include <kroton/config.h>

#include <exception>
#include <iostream>
#include <string_view>

#include "protocol.h"

int main(int argc, char** argv) {
  const std::string_view option = argc == 2 ? argv[1] : "";
  const bool is_multithreaded = option == "--multithreaded";
  if (argc > 1 && !is_multithreaded) {
    std::cerr << "usage: kroton-gradbench [--multithreaded]\n"
                 "Responds to GradBench's messages, which it reads from standard input, one on each line.\n";
    return option == "--help" ? 0 : 2;
  }
  // A message can have tens of megabytes, which a synchronised stream would read one character at a time.
  std::ios::sync_with_stdio(false);
  try {
    // By GradBench's convention, a tool uses one thread unless it is asked for more.
    if (!is_multithreaded) kroton::config().threads = 1;
    gradbench::serve(std::cin, std::cout);
  } catch (const std::exception& error) {
    std::cerr << "kroton-gradbench: " << error.what() << '\n';
    return 1;
  }
}
