#include "lower/build/graph_lowering.h"

#include <kroton/shared.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "graph/substitution.h"
#include "interpreter/evaluator.h"
#include "ops/control/branch.h"
#include "ops/control/call.h"
#include "ops/control/loop.h"
#include "ops/core/primitive.h"
#include "ops/effects/effect.h"
#include "ops/index/subtensor.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

/// How much the elements grow along each axis, if they are int64s that do so evenly.
std::optional<std::vector<std::int64_t>> even_steps(const Tensor& value) {
  if (value.dtype() != DType::Int64 || value.size() < 3) return std::nullopt;
  const std::span<const std::int64_t> elements = value.data<std::int64_t>();
  const auto growth = [&](std::int64_t from, std::int64_t to) {
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(elements[to]) - elements[from]);
  };
  std::vector<std::int64_t> steps(value.ndim());
  std::int64_t stride = 1;
  for (int axis = value.ndim() - 1; axis >= 0; stride *= value.shape()[axis--]) {
    const std::int64_t extent = value.shape()[axis];
    if (extent > 1) steps[axis] = growth(0, stride);
    for (std::int64_t at = 0; at < value.size(); ++at) {
      if (at / stride % extent != 0 && growth(at - stride, at) != steps[axis]) return std::nullopt;
    }
  }
  return steps;
}

}  // namespace

GraphLowering::GraphLowering(const VariantRequest& request, StagedVariant& staged, const ExtentIdentities& known)
    : VariantShapes(request, staged, known),
      ArrayBuilder(staged),
      arrays_(nodes().variable_count()),
      needed_rows_(nodes()),
      shape_arithmetic_(staged, *this),
      is_written_to_(arrays_.size()) {
  find_scattered_sources();
}

GraphLowering::GraphLowering(GraphLowering& caller, const NodeOrder& order, std::vector<ExtentList> leaf_shapes)
    : VariantShapes(caller, order, std::move(leaf_shapes)),
      ArrayBuilder(caller.variant()),
      arrays_(nodes().variable_count()),
      needed_rows_(nodes()),
      shape_arithmetic_(variant(), *this),
      is_written_to_(arrays_.size()),
      subprograms_(caller.subprograms_) {
  find_scattered_sources();
}

void GraphLowering::find_scattered_sources() {
  for (int block = 0; block < nodes().block_count(); ++block) {
    for (const Entry& one : nodes().entries(block)) {
      if (one.needs_value && is_scatter(*one.node)) is_written_to_[one.inputs[0]] = true;
    }
  }
}

void GraphLowering::run() {
  add_leaves();
  lower_block(0);
  is_finished_ = true;
  for (std::size_t i = 0; i < nodes().result_numbers().size(); ++i)
    add_result(arrays_[nodes().result_numbers()[i]], request().updated_leaves[i]);
}

void GraphLowering::add_leaves() {
  std::vector<bool> changes(request().leaves.size());
  for (const int leaf : request().borrowed_leaves) changes[leaf] = true;
  for (const std::optional<int> leaf : request().updated_leaves) {
    if (leaf) changes[*leaf] = true;
  }
  for (int number = 0; number < std::ssize(changes); ++number) {
    const Variable& leaf = request().leaves[number];
    leaf_numbers_.emplace(leaf, number);
    const Array array = add_array(to_scalars(leaf_shape(number)), leaf.dtype());
    variant().put_in_table(array.id);
    variant().leaves.push_back({array.id, leaf.name(), is_shared(leaf) && !changes[number]});
    variant().lowered.leaf_shapes.push_back(array.shape);
    leaves_.emplace(leaf, array);
  }
}

Array GraphLowering::add_constant(const Tensor& value) {
  // Folding turns a short `arange` into a constant, which is worth more as a formula.
  if (const std::optional<std::vector<std::int64_t>> steps = even_steps(value)) {
    return view(result_shape(), [&](const Scalars& position) {
      Scalar element = pool().integer(value.data<std::int64_t>().front());
      for (std::size_t axis = 0; axis < position.size(); ++axis) element = element + position[axis] * (*steps)[axis];
      return element;
    });
  }
  Array array = add_array(result_shape(), value.dtype(), {.constant = &value});
  // A single element is always read as an immediate.
  if (value.size() == 1) return define(array.shape, [&](const Scalars& position) { return read(array, position); });
  variant().put_in_table(array.id);
  variant().lowered.constants.push_back(&value);
  return array;
}

Array GraphLowering::handed_out(const Array& value) {
  const codegen::Buffer& root = variant().buffer(variant().buffer(value.id).root);
  const bool is_free = !variant().arrays[value.id].view.defined() && root.storage != codegen::Buffer::Storage::Table;
  return is_free ? snapshot(value) : copy(value);
}

codegen::CallOut::Operand GraphLowering::as_operand(const Array& value) {
  const Array stored = variant().arrays[value.id].view.defined() ? copy(value) : snapshot(value);
  return {stored.id, stored.shape};
}

void GraphLowering::add_result(const Array& value, std::optional<int> updated_leaf) {
  const Array array = handed_out(value);
  variant().put_in_table(variant().buffer(array.id).root);
  variant().results.push_back({array.id, updated_leaf});
  variant().lowered.result_shapes.push_back(array.shape);

  const auto is_data_dependent = [&](Scalar extent) { return variant().symbols.is_data_dependent(extent); };
  ResultPlan plan{variant().lowered.program.table_size - 1, variant().lowered.program.symbol_count,
                  std::ranges::any_of(array.shape, is_data_dependent)};
  for (const Scalar extent : array.shape) {
    plan.constant_extents.push_back(extent.as_integer().value_or(0));
    if (is_data_dependent(extent)) {
      bind_at_run_time(extent);
    } else {
      variant().symbols.derive(extent);
    }
  }
  variant().lowered.results.push_back(plan);
}

void GraphLowering::lower_block(int block) {
  const std::span<const Entry> entries = nodes().entries(block);
  if (entries.empty()) return;
  const RegionScope scope(*this, entries.front().region);
  for (const Entry& next : entries) lower_entry(next);
}

void GraphLowering::lower_entry(const Entry& next) {
  const Site site(next.node->origin());
  turn_to(next);
  if (const Loop* loop = as_loop(*next.node)) return lower_loop(next, *loop);
  if (const Branch* branch = as_branch(*next.node)) return lower_branch(next, *branch);
  const Call* const call = as_call(*next.node);
  if (call != nullptr && !follows_failure()) return lower_call(*call);
  if (!follows_failure() && gets_through([this] { lower_primitive(); })) return;
  mark_failed();
  add_unreached_results();
}

bool GraphLowering::gets_through(const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const Error&) {
    if (!has_noted_failure_) throw;
    has_noted_failure_ = false;
    return false;
  }
}

void GraphLowering::add_unreached_results() {
  for (int i = 0; i < entry().node->output_count(); ++i) {
    const int number = entry().first_result + i;
    if (has_failed(number) || !nodes().needs_value(number)) continue;
    // The placeholder is read from memory, so that no shape rule mistakes it for a known number.
    const Array zero =
        copy(view({}, [&](const Scalars&) { return pool().constant(entry().node->output(i).dtype(), 0); }));
    arrays_[number] = view(to_scalars(shape_at(number)), [&](const Scalars&) { return read(zero, {}); });
  }
}

/// A shape error in a block that may not run must not fail the compilation. It becomes a check, which fails any call
/// that enters the block.
void GraphLowering::note_failure(const Failure& failure) {
  if (is_sure_to_run_ || !entry().blocks.empty()) return;
  check_at_run_time(pool().constant(DType::Bool, false), failure);
  has_noted_failure_ = true;
}

void GraphLowering::lower_primitive() {
  const Apply& node = *entry().node;
  const int first = entry().first_result;
  const Tensor* value = constant_value(node.output());
  if (node.inputs().empty() && value == nullptr) {
    set_leaf_shape(leaf_shape(leaf_numbers_.at(node.output())));
    arrays_[first] = leaves_.at(node.output());
    return;
  }
  infer_with_conditions();
  if (!entry().needs_value || is_step(node) || is_state(node)) return;
  if (value != nullptr) {
    arrays_[first] = add_constant(*value);
    return;
  }
  if (entry().feeds_extents && !depends_on_values(first)) {
    const std::size_t first_stage = stages().size();
    define_results();
    require_by_shapes(first_stage);
  } else if (!gets_through([this] { define_results(); })) {
    // The shape rule has passed, so only the values are missing. An index into an empty axis is an example.
    add_unreached_results();
  }
}

void GraphLowering::define_results() {
  const Apply& node = *entry().node;
  const int first = entry().first_result;
  const std::size_t first_stage = stages().size();
  std::ranges::move(primitive_of(node).lower(*this), arrays_.begin() + first);
  // Store the gathered elements now, so that reading them later does not keep a scatter from changing the source in
  // place.
  if (is_gather(node) && is_written_to_[entry().inputs[0]]) arrays_[first] = snapshot(arrays_[first]);
  // A gather or a scatter is noted even if it depends on values, because it may have stored positions that shape
  // arithmetic uses later.
  for (const Stage& stage : std::span(stages()).subspan(first_stage)) {
    if (stage.kernel() != nullptr && (!depends_on_values(first) || is_gather(node) || is_scatter(node)))
      shape_arithmetic_.note(stage);
  }
}

/// Without this, a division by 0 or an index out of range would first show as a senseless extent in a later node.
void GraphLowering::require_by_shapes(std::size_t first_stage) {
  for (std::size_t i = first_stage; i < stages().size();) {
    const auto* found = stages()[i].is_barrier() ? nullptr : stages()[i].as<codegen::Check>();
    const Scalar holds = found != nullptr ? shape_arithmetic_.expand(found->holds) : Scalar();
    if (!holds.defined()) {
      ++i;
      continue;
    }
    // `expand` may have added stages, so `found` may dangle.
    const codegen::Check check = *stages()[i].as<codegen::Check>();
    stages().erase(stages().begin() + static_cast<std::ptrdiff_t>(i));
    Failure failure = variant().lowered.checks[check.number].failure;
    if (!failure.values.empty()) failure.values.front() = Extent(shape_arithmetic_.expand(check.blame.value));
    require(Extent(holds), failure);
  }
}

Extent GraphLowering::integer_value(int number) {
  if (const Extent* known = find_in_scope(integers_, number)) return *known;
  const Scalar value = element_of(number, {});
  Extent extent = value.reads_memory() ? Extent() : Extent(value);
  if (extent.is_unknown() && !depends_on_values(number)) extent = value_through_tensors(number);
  extent = extent.is_unknown() ? Extent(bind_at_run_time(value)) : settle(extent);
  integers_[{region(), number}] = extent;
  return extent;
}

Extent GraphLowering::value_through_tensors(int number) {
  const auto pin_if_small = [this](Scalar extent, std::int64_t max_value) {
    return variant().symbols.hint(extent) <= max_value ? pin(Extent(extent)) : std::nullopt;
  };
  if (const Scalar value = shape_arithmetic_.expand(element_of(number, {}), pin_if_small); value.defined())
    return Extent(value);
  const std::optional<std::int64_t> now = evaluate_now(number);
  return now ? Extent(*now) : Extent();
}

std::optional<std::int64_t> GraphLowering::evaluate_now(int number) {
  const auto measures = [](const Entry& one) {
    return !one.inputs.empty() && primitive_of(*one.node).use_of(0) == Use::Shape;
  };
  VariableMap<Variable> pinned;
  std::unordered_set<int> seen;
  for (std::vector pending{number}; !pending.empty();) {
    const Entry& reached = nodes().entry_of(pending.back());
    pending.pop_back();
    if (!seen.insert(reached.first_result).second) continue;
    if (!measures(reached)) {
      pending.insert(pending.end(), reached.inputs.begin(), reached.inputs.end());
      continue;
    }
    const std::optional<int> axis = measured_axis(*reached.node);
    Type type{reached.node->inputs().front().dtype()};
    for (const Extent& extent : shape_at(reached.inputs.front())) {
      const std::optional<std::int64_t> value = !axis || axis == type.ndim() ? pin(extent) : 1;
      if (!value) return std::nullopt;
      type.shape.push_back(*value);
    }
    pinned.emplace(reached.node->output(), reached.node->with_inputs({kroton::input(type)})->output());
  }
  const NodeOrder pinned_order({Substitution(std::move(pinned))(nodes().variable(number))});
  try {
    const auto shape_only = [](const Variable& leaf) { return LeafValue{leaf.type().shape}; };
    return evaluate(pinned_order, shape_only).front().item<std::int64_t>();
  } catch (const Error&) {
    if (is_sure_to_run_) throw;
    return std::nullopt;
  }
}

std::vector<Array> GraphLowering::call_out() {
  std::vector<NodeAtSteps>& calls = variant().lowered.call_outs;
  CallOutStage call{.number = static_cast<int>(calls.size()),
                    .inputs = {},
                    .results = {},
                    .is_effect = as_effect(*entry().node) != nullptr};
  calls.push_back({entry().node, steps_});
  for (const int number : std::span(entry().inputs).first(evaluated_inputs(*entry().node).size()))
    call.inputs.push_back(as_operand(arrays_[number]));
  std::vector<Array> results;
  for (int i = 0; i < entry().node->output_count(); ++i) {
    const Array& result =
        results.emplace_back(allocate(to_scalars(shape_at(entry().first_result + i)), entry().node->output(i).dtype()));
    call.results.push_back({result.id, result.shape});
  }
  add_stage({std::move(call)});
  return results;
}

Array GraphLowering::copy_once(int input, const Scalars& key, const std::function<Copy()>& make) {
  const int number = entry().inputs[input];
  std::vector<std::int64_t> whole_key{number};
  for (const Scalar part : key) whole_key.push_back(part.id());
  if (const Array* known = find_in_scope(copies_, whole_key)) return *known;
  const Copy made = make();
  if (nodes().entry_of(number).region == region()) arrays_[number] = made.input;
  copies_[{region(), whole_key}] = made.whole;
  return made.whole;
}

Scalar GraphLowering::bind_at_run_time(Scalar value) {
  const int symbol = variant().symbols.add_data_dependent();
  add_control({codegen::Bind{symbol, value}});
  return pool().symbol(symbol);
}

int GraphLowering::check_at_run_time(Scalar condition, const Failure& failure) {
  const int number = add_report(failure);
  add_control({codegen::Check{condition, number}});
  return number;
}

void GraphLowering::rely_on(int check, Scalar condition) {
  const auto is_data_dependent = [&](Scalar x) { return variant().symbols.is_data_dependent(x); };
  for (const int number : entry().inputs) {
    const Array& array = arrays_[number];
    // When two extents are checked to be equal, the shape-derived extent is the one that is kept. So a data-dependent
    // check protects only the reads of arrays whose shapes are data-dependent.
    if (array.id >= 0 && (!is_data_dependent(condition) || std::ranges::any_of(array.shape, is_data_dependent)))
      read_only_after(check, array.id);
  }
}

int GraphLowering::add_report(const Failure& failure) {
  CheckReport& report = variant().lowered.checks.emplace_back(CheckReport{{entry().node, steps_}, failure, {}, {}});
  // A loop's own inputs would say nothing to the user.
  if (entry().blocks.empty()) report.operands = entry().node->inputs();
  for (std::size_t i = 0; i < report.operands.size(); ++i) report.operand_shapes.push_back(shape_at(entry().inputs[i]));
  return static_cast<int>(variant().lowered.checks.size()) - 1;
}

ExtentIdentities build_stages(const VariantRequest& request, StagedVariant& variant, const ExtentIdentities& known) {
  GraphLowering lowering(request, variant, known);
  lowering.run();
  return lowering.discovered();
}

}  // namespace kroton
