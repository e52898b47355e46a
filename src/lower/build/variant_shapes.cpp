#include "lower/build/variant_shapes.h"

#include <algorithm>
#include <utility>

#include "codegen/ir/arithmetic.h"
#include "ops/control/loop.h"

namespace kroton {
namespace {

constexpr int max_extent_depth = 12;
/// In place of a check's number, for a condition that is tested before the program starts.
constexpr int required_by_guard = -1;

int representative(const ExtentIdentities& identities, int symbol) {
  while (identities.same_as.contains(symbol)) symbol = identities.same_as.at(symbol);
  return symbol;
}

}  // namespace

VariantShapes::VariantShapes(const VariantRequest& request, StagedVariant& variant, const ExtentIdentities& known)
    : GraphShapes(request.order), request_(request), staged_(variant) {
  int symbol = 0;
  for (const Variable& leaf : request.leaves) {
    ExtentList& shape = leaf_shapes_.emplace_back();
    for (int axis = 0; axis < leaf.ndim(); ++axis, ++symbol) {
      const Scalar extent = leaf_extent(symbol, known);
      variant.symbols.guard(variant.pool().symbol(symbol) == extent);
      shape.emplace_back(extent);
      sound_extents_.insert(extent.node());
    }
  }
}

VariantShapes::VariantShapes(const VariantShapes& caller, const NodeOrder& order, std::vector<ExtentList> leaf_shapes)
    : GraphShapes(order),
      is_sure_to_run_(caller.is_sure_to_run_),
      request_(caller.request_),
      staged_(caller.staged_),
      leaf_shapes_(std::move(leaf_shapes)),
      discovered_(caller.discovered_),
      is_subgraph_(true),
      ones_(caller.ones_) {}

Scalar VariantShapes::leaf_extent(int symbol, const ExtentIdentities& known) {
  const LeafExtent& extent = request_.extents[symbol];
  if (!extent.is_free) return staged_.pool().integer(extent.value.value());
  const int same = representative(known, symbol);
  return known.constant.contains(same) ? staged_.pool().integer(known.constant.at(same)) : staged_.pool().symbol(same);
}

std::optional<int> VariantShapes::as_leaf_extent(Scalar expression) const {
  if (expression.opcode() != codegen::Opcode::Symbol || expression.payload() >= request_.extents.size()) return {};
  return representative(*discovered_, static_cast<int>(expression.payload()));
}

void VariantShapes::guard(Scalar condition) {
  staged_.symbols.guard(condition);
  if (condition.opcode() != codegen::Opcode::Eq) return;
  const std::optional<int> a = as_leaf_extent(condition.operand(0));
  const std::optional<int> b = as_leaf_extent(condition.operand(1));
  if (!a) return;
  if (const auto constant = condition.operand(1).as_integer()) discovered_->constant.emplace(*a, *constant);
  if (!b || *a == *b) return;
  const auto [kept, merged] = std::minmax(*a, *b);
  discovered_->same_as.emplace(merged, kept);
  if (discovered_->constant.contains(merged)) discovered_->constant.emplace(kept, discovered_->constant.at(merged));
}

void VariantShapes::require_expression(Scalar condition, const Failure& failure) {
  const bool is_only = request_.is_the_only_one;
  const Scalar broadcasts = std::exchange(would_broadcast_, {});
  if (is_only && asks_for_sound_extent(condition)) return;
  const bool is_shape_derived = !staged_.symbols.is_data_dependent(condition);
  // The only variant has no other variant to fall back on. So there, a block that may not run gets a run-time check in
  // place of a guard.
  if (is_shape_derived && (!is_only || is_sure_to_run_ || failure.is_a_limit)) {
    if (!guard_present_answer(condition)) fail(failure);
    if (is_only && checked_.emplace(std::pair(0, condition.node()), required_by_guard).second)
      staged_.lowered.requirements.push_back({condition, add_report(failure)});
    return;
  }
  if (is_shape_derived && !checked_.contains({0, condition.node()}))
    unguarded_.push_back({condition, broadcasts.defined() ? condition | broadcasts : condition});
  const int* const earlier = find_in_scope(checked_, condition.node());
  const int check = earlier != nullptr ? *earlier : check_at_run_time(condition, failure);
  if (earlier == nullptr) checked_[{region(), condition.node()}] = check;
  if (check != required_by_guard) rely_on(check, condition);
}

bool VariantShapes::asks_for_sound_extent(Scalar condition) const {
  return std::ranges::any_of(condition.operands(), [&](Scalar extent) {
    return sound_extents_.contains(extent.node()) && condition.is(0 <= extent);
  });
}

void VariantShapes::infer_with_conditions() {
  unguarded_.clear();
  would_broadcast_ = {};
  infer();
  shape_conditions_.add(entry(), std::exchange(unguarded_, {}));
}

/// The arena is laid out before any block's checks run, and loops pass their bodies' extents on. So if an extent
/// depends on a condition that no guard covers, the extent is made 0 wherever that condition fails.
void VariantShapes::settle_results(std::vector<ExtentList>& shapes) {
  if (!request_.is_the_only_one) return;
  if (const Loop* loop = as_loop(*entry().node)) empty_unfit_rows(*loop, shapes);
  Scalar condition;
  for (const auto& [required, with_any_broadcasting] : unguarded_) {
    if (required.opcode() != codegen::Opcode::Eq) condition = condition.defined() ? condition & required : required;
  }
  for (ExtentList& shape : shapes) {
    for (Extent& extent : shape) {
      const Scalar value = extent.expression();
      if (!value.defined() || staged_.symbols.is_data_dependent(value)) continue;
      if (condition.defined() && !sound_extents_.contains(value.node()))
        extent = settle(Extent(select(condition, value, 0)).decided_at(extent.decided_at()));
      sound_extents_.insert(extent.in(staged_.pool()).node());
    }
  }
}

/// If a loop takes no step and its body's shapes do not fit, the stacks' shapes come from their types alone, as in any
/// other variant. So each extent that a type leaves unknown becomes 0.
void VariantShapes::empty_unfit_rows(const Loop& loop, std::vector<ExtentList>& shapes) {
  for (int i = 0; i < loop.stack_count; ++i) {
    const Extent fits(shape_condition(entry().inputs[loop.collected(i)]).with_any_broadcasting);
    const Shape declared = entry().node->output(loop.stack(i)).type().shape;
    for (int axis = 1; axis < declared.ndim(); ++axis) {
      Extent& extent = shapes[loop.stack(i)][axis];
      if (declared[axis] == unknown) extent = choose(fits, extent, 0);
    }
  }
}

bool VariantShapes::decide_expression(Scalar condition) {
  return !staged_.symbols.is_data_dependent(condition) && !request_.is_the_only_one && guard_present_answer(condition);
}

bool VariantShapes::may_guard_for_speed() const {
  return !request_.is_the_only_one && std::ranges::none_of(request_.extents, &LeafExtent::is_declared_free);
}

bool VariantShapes::prefer_expression(Scalar condition, Gain gain) {
  const bool may_guard = gain == Gain::Memory ? !request_.is_the_only_one : may_guard_for_speed();
  if (may_guard || staged_.symbols.is_data_dependent(condition)) return decide_expression(condition);
  return staged_.symbols.likely(condition) != 0;
}

bool VariantShapes::guard_present_answer(Scalar condition) {
  const bool holds = staged_.symbols.hint(condition) != 0;
  guard(holds ? condition : ~condition);
  return holds;
}

bool VariantShapes::expression_broadcasts(const Extent& from, const Extent& to) {
  const Scalar extent = from.expression();
  if (is_held_at_one(extent)) return true;
  if (extent.is(to.expression()) || staged_.symbols.is_data_dependent(extent)) return false;
  const bool is_one = staged_.symbols.likely(extent) == 1;
  if (request_.is_the_only_one && !is_one)
    would_broadcast_ = would_broadcast_.defined() ? would_broadcast_ | (extent == 1) : extent == 1;
  if (to.is_data_dependent()) {
    // The check that the two extents are equal happens during the run, when it is too late to choose another variant.
    if (!is_one && !request_.is_the_only_one) guard(extent != 1);
  } else if (staged_.symbols.likely(to.in(staged_.pool())) == 1) {
    return false;
  }
  if (!is_one) return false;
  would_broadcast_ = {};
  guard(extent == 1);
  ones_.insert(extent.node());
  if (as_leaf_extent(extent)) discovered_->broadcast_extents.push_back(static_cast<int>(extent.payload()));
  return true;
}

Extent VariantShapes::in_this_call(const Extent& extent) {
  const auto value = extent.expression().defined() ? staged_.symbols.hint(extent.expression()) : extent.constant();
  return value ? Extent(*value) : Extent();
}

std::optional<std::int64_t> VariantShapes::pin(const Extent& extent) {
  const std::optional<std::int64_t> value = (request_.is_the_only_one ? extent : in_this_call(extent)).constant();
  if (value) guard(extent.in(staged_.pool()) == *value);
  return value;
}

Extent VariantShapes::settle(const Extent& extent) {
  const Scalar value = extent.expression();
  if (!value.defined() || value.depth() <= max_extent_depth) return extent;
  const bool is_data_dependent = staged_.symbols.is_data_dependent(value);
  // The caller needs the results' extents before the subprogram could bind a symbol.
  if (is_data_dependent && is_subgraph_) return extent;
  // This extent was decided in an outer region. A symbol that is bound here would be valid only within the current
  // region.
  if (is_data_dependent && extent.is_data_dependent() && extent.decided_at() < depth()) return extent;
  if (const Scalar* known = find_in_scope(settled_, value.node()))
    return Extent(*known).decided_at(extent.decided_at());
  const Scalar name =
      is_data_dependent ? bind_at_run_time(value) : staged_.pool().symbol(staged_.symbols.derive(value));
  settled_[{is_data_dependent ? region() : 0, value.node()}] = name;
  return Extent(name).decided_at(extent.decided_at());
}

}  // namespace kroton
