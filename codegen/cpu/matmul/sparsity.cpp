#include "codegen/cpu/matmul/sparsity.h"

#include <algorithm>

#include "codegen/ir/analysis.h"
#include "codegen/schedule/axes.h"

namespace kroton::codegen {
namespace {

/// A smaller product would take longer to compile than it can save.
constexpr std::int64_t min_products = 1 << 21;
/// The depth is searched in steps of this length, which is a multiple of any vector's.
constexpr std::int64_t step_length = 32;

bool reads_carried(std::span<const Scalar> expressions) {
  return std::ranges::any_of(nodes_of(expressions), [](Scalar x) { return x.opcode() == Opcode::Carried; });
}

Scalar condition_for_use(const Kernel& kernel) {
  std::vector<Scalar> values;
  for (const Store& store : kernel.stores) values.push_back(store.value);
  for (const Scalar choice : nodes_of(values)) {
    if (choice.opcode() != Opcode::Select || choice.operand(0).reads_memory() ||
        reads_carried(choice.operands().first(1)))
      continue;
    for (const bool holds : {false, true}) {
      const Scalar condition = choice.operand(0);
      ScalarRewriter assume([&](Scalar x) { return x.is(condition) ? x.like(holds) : x; }, [](Scalar) { return true; });
      std::vector<Scalar> assumed;
      std::ranges::transform(values, std::back_inserter(assumed), std::ref(assume));
      if (!reads_carried(assumed)) return holds ? ~condition : condition;
    }
  }
  return {};
}

bool is_implied_by(Scalar condition, Scalar cause) {
  return condition.is(cause) || (condition.opcode() == Opcode::Or && (is_implied_by(condition.operand(0), cause) ||
                                                                      is_implied_by(condition.operand(1), cause)));
}

}  // namespace

ProductSparsity::ProductSparsity(const Kernel& kernel, const ProductRoles& roles, const ScheduleContext& context)
    : roles_(roles), extents_(kernel.extents), lanes_(context.target.lanes(kernel.term.dtype())) {
  if (context.estimate(kernel.count(kernel.all_axes())) < min_products) return;
  is_used_ = condition_for_use(kernel);

  const auto& [left, right, is_skipped] = roles.factors;
  if (!is_skipped.defined() || roles.outer_depth) return;
  for (const auto& [factor, own, other] :
       {std::tuple(left, roles.rows, roles.columns), {right, roles.columns, roles.rows}}) {
    if (factor.opcode() != Opcode::Load || !is_implied_by(is_skipped, is_absent(factor))) continue;
    const bool is_in_order = is_contiguous(factor.operand(0), own) || is_contiguous(factor.operand(0), roles.depth);
    if (is_in_order && context.estimate(extents_[other]) >= step_length) masked_factor_ = factor;
  }
}

Scalar ProductSparsity::is_any_result_used(Range rows, Range columns) const {
  return is_used_.defined() ? may_hold(is_used_, rows, columns) : rows.begin.like(0) == 0;
}

/// A comparison of linear functions that holds anywhere in a rectangle holds at one of its corners.
Scalar ProductSparsity::may_hold(Scalar condition, Range rows, Range columns) const {
  const auto part = [&](int i) { return may_hold(condition.operand(i), rows, columns); };
  if (condition.opcode() == Opcode::And) return part(0) & part(1);
  if (condition.opcode() == Opcode::Or) return part(0) | part(1);
  const bool is_negated = condition.opcode() == Opcode::Xor && condition.operand(1).is(condition.like(true));
  const Scalar comparison = is_negated ? condition.operand(0) : condition;
  const auto is_linear = [&](Scalar side) {
    // With larger factors, as in a hash, the arithmetic could wrap around.
    constexpr std::int64_t max_factor = 1 << 12;
    return side.dtype() == DType::Int64 && std::ranges::all_of(std::array{roles_.rows, roles_.columns}, [&](int axis) {
             const std::optional<std::int64_t> factor = constant_stride(side, axis);
             return factor >= -max_factor && factor <= max_factor;
           });
  };
  const bool is_ordering = comparison.opcode() == Opcode::Lt || comparison.opcode() == Opcode::Le;
  if (!is_ordering || !std::ranges::all_of(comparison.operands(), is_linear)) return condition.like(true);

  Scalar holds = condition.like(false);
  std::vector<Scalar> corner(extents_.size());
  for (const Scalar row : {rows.begin, rows.end - 1}) {
    for (const Scalar column : {columns.begin, columns.end - 1}) {
      corner[roles_.rows] = row;
      corner[roles_.columns] = column;
      holds = holds | index_replacer(corner)(condition);
    }
  }
  return holds;
}

Range ProductSparsity::without_absent_end(NestBuilder& nest, Range depth, Range rows, Range columns,
                                          const std::vector<Scalar>& batch) const {
  if (!masked_factor_.defined()) return depth;
  const bool is_left = masked_factor_.is(roles_.factors.left);
  const bool goes_along_depth = is_contiguous(masked_factor_.operand(0), roles_.depth);
  const Scalar zero = depth.begin.like(0);
  const Scalar end = nest.reload(nest.local(DType::Int64, 1), zero);
  const Scalar is_found = end > depth.begin;
  const Scalar steps = ceil_div(depth.end - depth.begin, step_length);
  nest.write(1, {{end.buffer(), zero, depth.begin}});
  nest.loop_until({zero, steps}, is_found, [&](Scalar from_the_end) {
    const Scalar first = depth.begin + (steps - 1 - from_the_end) * step_length;
    const Range step{first, min(first + step_length, depth.end)};
    std::array sides{std::pair(is_left ? roles_.rows : roles_.columns, is_left ? rows : columns),
                     std::pair(roles_.depth, step)};
    if (!goes_along_depth) std::swap(sides[0], sides[1]);
    const int vector_axis = sides[1].first;
    const Scalar extent = extents_[vector_axis];
    // The last vector of a line may overlap the one before it, or another block, which can only find more.
    nest.when(extent < lanes_, [&] { nest.write(1, {{end.buffer(), zero, step.end}}); });
    nest.loop_until({sides[0].second.begin, select(extent < lanes_, zero, sides[0].second.end)}, is_found,
                    [&](Scalar line) {
                      nest.loop(sides[1].second, lanes_, [&](Scalar position) {
                        std::vector<Scalar> positions = batch;
                        positions[sides[0].first] = line;
                        positions[vector_axis] = min(position, extent - lanes_) + nest.lane();
                        nest.when_any(lanes_, ~is_absent(index_replacer(positions)(masked_factor_)),
                                      [&] { nest.write(1, {{end.buffer(), zero, step.end}}); });
                      });
                    });
  });
  return {depth.begin, end};
}

}  // namespace kroton::codegen
