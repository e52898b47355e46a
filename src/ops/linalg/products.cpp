// NumPy's products, as contractions.

#include <kroton/elementwise.h>
#include <kroton/products.h>

#include "graph/diagnostics.h"
#include "graph/site.h"
#include "ops/core/axes.h"
#include "ops/linalg/contraction.h"

namespace kroton {
namespace {

std::string labels_from(char first, int count) {
  std::string labels;
  for (int i = 0; i < count; ++i) labels += static_cast<char>(first + i);
  return labels;
}

}  // namespace

Variable tensordot(const Operand& a, const Operand& b, const std::vector<int>& a_axes, const std::vector<int>& b_axes) {
  const Site site(a, "tensordot");
  if (a_axes.size() != b_axes.size()) {
    reject<ShapeError>("the axes {} of {} and {} of {} do not pair up", list_text(a_axes), a, list_text(b_axes), b);
  }
  const std::vector<int> left = checked_axes(a_axes, a);
  const std::vector<int> right = checked_axes(b_axes, b);
  Contraction labels{labels_from('a', a.ndim()), labels_from('A', b.ndim()), ""};
  for (const int axis : other_axes(left, a.ndim())) labels.result += labels.left[axis];
  for (const int axis : other_axes(right, b.ndim())) labels.result += labels.right[axis];
  for (std::size_t i = 0; i < left.size(); ++i) labels.right[right[i]] = labels.left[left[i]];
  return contract(a, b, labels);
}

Variable tensordot(const Operand& a, const Operand& b, int count) {
  const Site site(a, "tensordot");
  if (count < 0 || count > std::min(a.ndim(), b.ndim())) {
    reject<ShapeError>("{} axes of {} and {} cannot be summed", count, a, b);
  }
  std::vector<int> last = all_axes(count);
  for (int& axis : last) axis -= count;
  return tensordot(a, b, last, all_axes(count));
}

Variable dot(const Operand& a, const Operand& b) {
  const Site site(a, "dot");
  if (a.ndim() == 0 || b.ndim() == 0) return a * b;
  return tensordot(a, b, {-1}, {b.ndim() == 1 ? 0 : -2});
}

Variable matmul(const Operand& a, const Operand& b) {
  const Site site(a, "matmul");
  if (a.ndim() == 0 || b.ndim() == 0) reject<ShapeError>("{} is a scalar; use * to scale", a.ndim() == 0 ? a : b);
  const std::string batch = labels_from('A', std::max({a.ndim(), b.ndim(), 2}) - 2);
  const auto batch_of = [&](const Variable& x) { return batch.substr(batch.size() - std::max(x.ndim() - 2, 0)); };
  const std::string rows = a.ndim() > 1 ? "i" : "";
  const std::string columns = b.ndim() > 1 ? "k" : "";
  return contract(a, b, {batch_of(a) + rows + "j", batch_of(b) + "j" + columns, batch + rows + columns});
}

Variable outer(const Operand& a, const Operand& b) {
  const Site site(a, "outer");
  return expand_dims(flatten(a), 1) * expand_dims(flatten(b), 0);
}

}  // namespace kroton
