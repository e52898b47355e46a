#include "codegen/schedule/product_roles.h"

#include <algorithm>
#include <bit>

#include "codegen/ir/analysis.h"
#include "codegen/ir/arithmetic.h"
#include "codegen/schedule/schedules.h"

namespace kroton::codegen {
namespace {

AxisSet only_in(Scalar factor, Scalar other, const Kernel& kernel) {
  return factor.axes() & ~other.axes() & kernel.outer();
}

/// How dividing a kernel along one axis would divide the buffers that it touches.
class Division {
 public:
  Division(const Kernel& kernel, const ScheduleContext& context, int axis) : context_(context) {
    const auto add = [&](BufferId buffer, Scalar offset) {
      const BufferId home = context.program.buffers[buffer].home;
      const std::optional<Scalar> stride = stride_along(offset, axis);
      const bool is_divided = contains(offset.axes(), axis) && !offset.reads_memory();
      // A flattened axis has no stride, and runs through the whole buffer.
      const std::int64_t period =
          context.estimate(stride ? *stride * kernel.extents[axis] : context.program.buffers[home].count);
      const auto before = context.divisions.find(home);
      if (!is_divided || (before != context.divisions.end() && before->second != period)) {
        crossing_ += context.estimate(kernel.count(offset.axes()));
      }
      if (is_divided) periods_.emplace(home, period);
    };
    for (const Scalar load : accesses_of(kernel.expressions())) add(load.buffer(), load.operand(0));
    for (const Store& store : kernel.stores) add(store.buffer, store.offset);
  }

  /// How many elements every thread would read, or would find in another core's cache.
  std::int64_t crossing() const { return crossing_; }
  void adopt() const { context_.divisions.insert(periods_.begin(), periods_.end()); }

 private:
  const ScheduleContext& context_;
  Divisions periods_;
  std::int64_t crossing_ = 0;
};

}  // namespace

std::optional<Factors> factors_of(Scalar term) {
  const Scalar product = term.opcode() == Opcode::Select ? term.operand(2) : term;
  if (product.opcode() != Opcode::Mul) return std::nullopt;
  Factors factors{product.operand(0), product.operand(1), {}};
  if (product.is(term)) return factors;
  const Scalar condition = term.operand(0);
  std::vector<Scalar> candidates{condition.like(true)};
  if (condition.opcode() == Opcode::And) candidates.assign(condition.operands().begin(), condition.operands().end());
  for (const Scalar absorbs : candidates) {
    factors.absorbs = absorbs;
    if (!absorbs.reads_memory() && term.is(absorbing_mul(factors.left, factors.right, absorbs))) return factors;
  }
  return std::nullopt;
}

ProductRoles::ProductRoles(Kernel& kernel, const ScheduleContext& context) : factors(factors_of(kernel.term).value()) {
  // Vectors run along the last axis that only one factor has, as the results do in memory.
  const auto [row_axes, column_axes] =
      std::minmax({only_in(factors.left, factors.right, kernel), only_in(factors.right, factors.left, kernel)});
  columns = axes_in(column_axes).back();
  rows = flatten_axes(kernel, row_axes);

  constexpr std::int64_t shortest_lap = 4;
  const auto length_of = [&](int axis) { return context.estimate(kernel.extents[axis]); };
  depth = kernel.rank() - 1;
  if (length_of(depth) < shortest_lap) depth = std::ranges::max(axes_in(kernel.inner), {}, length_of);
  if (kernel.inner != axis_bit(depth)) laps = flatten_axes(kernel, kernel.inner & ~axis_bit(depth));

  factors = factors_of(kernel.term).value();
  if (contains(factors.left.axes(), columns)) std::swap(factors.left, factors.right);
  batches = kernel.outer() & ~row_axes & ~axis_bit(columns);
  const Division by_rows(kernel, context, rows);
  const Division by_columns(kernel, context, columns);
  divides_columns = by_columns.crossing() < by_rows.crossing();
  (divides_columns ? by_columns : by_rows).adopt();
}

std::optional<Kernel> as_product(const Kernel& reduction, const Estimator& estimate) {
  constexpr std::int64_t fewest_products = 512;
  if (reduction.kind != Kernel::Kind::Loops || reduction.stores.size() != 1) return std::nullopt;
  const Store& sum = reduction.stores.front();
  const bool inner_axes_are_last = std::has_single_bit(reduction.outer() + 1);
  if (sum.combine != Combine::Add || !is_float(sum.value.dtype()) || !inner_axes_are_last) return std::nullopt;

  const std::optional<Factors> factors = factors_of(sum.value);
  if (!factors || only_in(factors->left, factors->right, reduction) == 0 ||
      only_in(factors->right, factors->left, reduction) == 0 ||
      estimate(reduction.count(reduction.all_axes())) < fewest_products) {
    return std::nullopt;
  }
  const Store result{sum.buffer, sum.offset, reduction.pool().carried(sum.value.dtype())};
  return Kernel{Kernel::Kind::Product, reduction.extents, reduction.inner, {result}, sum.value};
}

}  // namespace kroton::codegen
