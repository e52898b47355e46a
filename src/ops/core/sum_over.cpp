#include "ops/core/sum_over.h"

namespace kroton {

Array sum_over(Lowering& lowering, const Scalars& shape, const Scalars& summed, const Term& term) {
  Scalars domain = shape;
  domain.insert(domain.end(), summed.begin(), summed.end());
  std::vector<bool> reduced(shape.size(), false);
  reduced.resize(domain.size(), true);

  const Array sums = lowering.reduce(domain, reduced, Combine::Add, [&](const Scalars& point) {
    const auto middle = point.begin() + std::ssize(shape);
    return term({point.begin(), middle}, {middle, point.end()});
  });
  return lowering.view(shape, [&](Scalars position) {
    position.resize(domain.size(), lowering.pool().integer(0));
    return lowering.read(sums, position);
  });
}

}  // namespace kroton
