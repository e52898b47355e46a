#include "lower/passes/single_term.h"

#include <algorithm>
#include <bit>

#include "codegen/schedule/axes.h"

namespace kroton {
namespace {

using codegen::Combine;

/// The one position along the axis at which a test holds. It is undefined unless the test is such an equation.
Scalar solution_of(Scalar test, int axis) {
  if (test.opcode() != codegen::Opcode::Eq || test.operand(0).dtype() != DType::Int64) return {};
  const Scalar difference = test.operand(0) - test.operand(1);
  const std::int64_t slope = stride_along(difference, axis).value_or(difference.like(0)).as_integer().value_or(0);
  if (slope != 1 && slope != -1) return {};
  const int side = codegen::contains(test.operand(0).axes(), axis) ? 0 : 1;
  if (test.operand(side).is(test.pool().index(axis))) return test.operand(1 - side);
  return codegen::replaced(difference, test.pool().index(axis), difference.like(0)) * -slope;
}

/// Whether combining the value twice has the same effect as combining it once.
bool is_idempotent(Combine how, Scalar value) {
  if (!value.is_constant() || how == Combine::Multiply) return false;
  return how != Combine::Add || (value == 0).as_integer() == 1;
}

}  // namespace

std::optional<Kernel> as_single_term(const Kernel& reduction, Scalar term) {
  if (reduction.kind != Kernel::Kind::Loops || !std::has_single_bit(reduction.inner)) return std::nullopt;
  const int axis = std::countr_zero(reduction.inner);
  const Scalar extent = reduction.extents[axis];
  const codegen::Store& store = reduction.stores.front();
  // The map reads one term even if there is none.
  const auto runs_along_axis = [&](Scalar load) { return codegen::contains(load.axes(), axis); };
  if (!extent.is_constant() && std::ranges::any_of(codegen::accesses_of({&term, 1}), runs_along_axis))
    return std::nullopt;

  for (const Scalar test : codegen::nodes_of({&term, 1})) {
    const Scalar position = solution_of(test, axis);
    if (!position.defined() || codegen::contains(position.axes(), axis)) continue;
    const Scalar other_terms = codegen::replaced(term, test, test.like(false));
    if (!is_idempotent(store.combine, other_terms)) continue;

    codegen::ScalarPool& pool = term.pool();
    const Scalar exists = cast(position, DType::UInt64) < cast(extent, DType::UInt64);
    const Scalar own = codegen::replaced(codegen::replaced(term, test, test.like(true)), pool.index(axis),
                                         select(exists, position, 0));
    const Scalar nothing = identity_of(store.combine, pool, term.dtype());
    const Scalar rest =
        combine(store.combine, nothing, select(extent > cast(exists, DType::Int64), other_terms, nothing));
    Kernel map{.extents = reduction.extents,
               .stores = {{store.buffer, store.offset, select(exists, combine(store.combine, rest, own), rest)}}};
    codegen::remove_axis(map, axis);
    return map;
  }
  return std::nullopt;
}

}  // namespace kroton
