// Kroton::kroton alone is enough for a program that uses <kroton/eigen.h>.

#include <kroton/eigen.h>
#include <kroton/kroton.h>

int main() {
  const kroton::Variable x = kroton::dvector("x");
  const kroton::Function squared_norm = kroton::function({x}, dot(x, x));
  return squared_norm(Eigen::Vector3d(1, 2, 2))[0].item<double>() == 9 ? 0 : 1;
}
