#include <kroton/io.h>
#include <kroton/kroton.h>

#include <string>

int main(int /*argc*/, char** argv) {
  const auto x = kroton::dscalar("x");
  kroton::export_function(argv[2], kroton::function({x}, (x * std::stod(argv[1])).named("y")));
}
