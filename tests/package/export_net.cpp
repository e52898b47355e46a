#include <kroton/io.h>
#include <kroton/kroton.h>

#include <fstream>

int main(int /*argc*/, char** argv) {
  double weight = 0;
  std::ifstream(argv[1]) >> weight;
  const auto x = kroton::dscalar("x");
  kroton::export_function(argv[2], kroton::function({x}, (x * weight).named("y")));
}
