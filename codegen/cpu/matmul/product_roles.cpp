#include "codegen/cpu/matmul/product_roles.h"

#include <algorithm>
#include <bit>

#include "codegen/cpu/schedules.h"
#include "codegen/ir/analysis.h"
#include "codegen/ir/arithmetic.h"

namespace kroton::codegen {
namespace {

AxisSet only_in(Scalar factor, Scalar other, const Kernel& kernel) {
  return factor.axes() & ~other.axes() & kernel.outer();
}

bool implies_zero_factor(Scalar condition, const Factors& factors) {
  const auto implies = [&](int i) { return implies_zero_factor(condition.operand(i), factors); };
  const auto reads_memory = [&](int i) { return condition.operand(i).reads_memory(); };
  if (condition.opcode() == Opcode::Or) return implies(0) && implies(1);
  if (condition.opcode() == Opcode::And) return (implies(0) && !reads_memory(1)) || (implies(1) && !reads_memory(0));
  return std::ranges::any_of(std::array{factors.left, factors.right}, [&](Scalar factor) {
    return condition.is(factor == 0) || condition.is(is_absent(factor));
  });
}

/// How dividing a kernel along one axis would divide the buffers that it touches.
class Division {
 public:
  Division(const Kernel& kernel, const ScheduleContext& context, int axis) : context_(context) {
    const auto add = [&](BufferId buffer, Scalar offset) {
      const BufferId root = context.program.buffers[buffer].root;
      const std::optional<Scalar> stride = stride_along(offset, axis);
      const bool is_divided = contains(offset.axes(), axis) && !offset.reads_memory();
      // A flattened axis has no stride, and runs through the whole buffer.
      const std::int64_t period =
          context.estimate(stride ? *stride * kernel.extents[axis] : context.program.buffers[root].count);
      const auto before = context.divisions.find(root);
      if (!is_divided || (before != context.divisions.end() && before->second != period)) {
        crossing_ += context.estimate(kernel.count(offset.axes()));
      }
      if (is_divided) periods_.emplace(root, period);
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

Scalar Factors::is_skipped_for(Scalar left_value, Scalar right_value,
                               const std::function<Scalar(Scalar)>& locate) const {
  for (const auto& [factor, value] : {std::pair(left, left_value), std::pair(right, right_value)}) {
    if (is_skipped.is(factor == 0)) return value == 0;
    if (is_skipped.is(is_absent(factor))) return is_absent(value);
  }
  const Opcode opcode = is_skipped.opcode();
  if (opcode != Opcode::And && opcode != Opcode::Or) return locate(is_skipped);
  const auto part = [&](int i) {
    return Factors{left, right, is_skipped.operand(i)}.is_skipped_for(left_value, right_value, locate);
  };
  return opcode == Opcode::And ? part(0) & part(1) : part(0) | part(1);
}

std::optional<Factors> factors_of(Scalar term) {
  const Scalar product = term.opcode() == Opcode::Select ? term.operand(2) : term;
  if (product.opcode() != Opcode::Mul) return std::nullopt;
  Factors factors{product.operand(0), product.operand(1), {}};
  if (product.is(term)) return factors;
  factors.is_skipped = term.operand(0);
  const bool skips_zeros = is_float(term.dtype()) && implies_zero_factor(factors.is_skipped, factors) &&
                           term.is(product_unless(factors.is_skipped, factors.left, factors.right));
  return skips_zeros ? std::optional(factors) : std::nullopt;
}

ProductRoles::ProductRoles(Kernel& kernel, const ScheduleContext& context) : factors(factors_of(kernel.term).value()) {
  // Vectors run along the last axis that only one factor has, as the results do in memory.
  const auto [row_axes, column_axes] =
      std::minmax({only_in(factors.left, factors.right, kernel), only_in(factors.right, factors.left, kernel)});
  columns = axes_in(column_axes).back();
  rows = flatten_axes(kernel, row_axes);

  constexpr std::int64_t min_inner_depth = 4;
  const auto length_of = [&](int axis) { return context.estimate(kernel.extents[axis]); };
  depth = kernel.rank() - 1;
  if (length_of(depth) < min_inner_depth) depth = std::ranges::max(axes_in(kernel.inner), {}, length_of);
  if (kernel.inner != axis_bit(depth)) outer_depth = flatten_axes(kernel, kernel.inner & ~axis_bit(depth));

  factors = factors_of(kernel.term).value();
  if (contains(factors.left.axes(), columns)) std::swap(factors.left, factors.right);
  batches = kernel.outer() & ~row_axes & ~axis_bit(columns);
  const Division by_rows(kernel, context, rows);
  const Division by_columns(kernel, context, columns);
  divides_columns = by_columns.crossing() < by_rows.crossing();
  (divides_columns ? by_columns : by_rows).adopt();
}

std::optional<Kernel> as_product(const Kernel& reduction, const Estimator& estimate) {
  constexpr std::int64_t min_products = 512;
  if (reduction.kind != Kernel::Kind::Loops || reduction.stores.size() != 1) return std::nullopt;
  const Store& sum = reduction.stores.front();
  const bool inner_axes_are_last = std::has_single_bit(reduction.outer() + 1);
  if (sum.combine != Combine::Add || !is_float(sum.value.dtype()) || !inner_axes_are_last) return std::nullopt;

  const std::optional<Factors> factors = factors_of(sum.value);
  if (!factors || only_in(factors->left, factors->right, reduction) == 0 ||
      only_in(factors->right, factors->left, reduction) == 0 ||
      estimate(reduction.count(reduction.all_axes())) < min_products) {
    return std::nullopt;
  }
  const Store result{sum.buffer, sum.offset, reduction.pool().carried(sum.value.dtype())};
  return Kernel{Kernel::Kind::Product, reduction.extents, reduction.inner, {result}, sum.value};
}

}  // namespace kroton::codegen
