// The part of `GraphLowering` that turns loops and branches into blocks of stages.

#include <algorithm>
#include <utility>

#include "lower/build/graph_lowering.h"
#include "ops/control/branch.h"
#include "ops/control/loop.h"

namespace kroton {

Scalar GraphLowering::condition_of(int number) {
  if (const Scalar* known = find_in_scope(conditions_, number)) return *known;
  const Scalar holds = element_of(number, {});
  const Scalar condition = holds.reads_memory() ? bind_at_run_time(cast(holds, DType::Int64)) != 0 : holds;
  conditions_[{region(), number}] = condition;
  return condition;
}

Scalar GraphLowering::extent_or_zero(int number, int axis) {
  return has_failed(number) ? pool().integer(0) : shape_at(number)[axis].in(pool());
}

Extent GraphLowering::without_running(const Extent& extent) const {
  const auto agreed = agreed_extents_.find(extent.expression().node());
  return agreed != agreed_extents_.end() && extent.decided_at() >= depth() ? agreed->second : extent;
}

Extent GraphLowering::side_fits(int side, int result) {
  const int input = as_branch(*entry().node)->input_for(side, result);
  return Extent(shape_condition(entry().inputs[input]).with_any_broadcasting);
}

Extent GraphLowering::takes_first_side(int result) {
  const int condition = entry().inputs[0];
  // A branch outside every block always runs, so nothing needs its extents beforehand.
  if (depth() == 1 || depends_on_values(condition)) return {};
  const Scalar element = element_of(condition, {});
  const Extent holds = element.reads_memory() ? value_through_tensors(condition) : Extent(element);
  if (holds.is_unknown() || variant().symbols.is_data_dependent(holds.in(pool()))) return {};
  // A call that takes a side whose shapes do not fit will fail. So if one side does not fit, the other side gives the
  // extents.
  const auto as_bool = [&](const Extent& x) { return cast(x.in(pool()), DType::Bool); };
  return Extent(as_bool(side_fits(0, result)) & (as_bool(holds) | ~as_bool(side_fits(1, result))));
}

Scalar GraphLowering::note_agreement(const Branch& branch, int result, int axis, Scalar taken) {
  const auto extent_of = [&](int side) { return without_running(shape(branch.input_for(side, result))[axis]); };
  const Extent first = extent_of(0), second = extent_of(1);
  if (!is_known_here(first) || !is_known_here(second)) return taken;
  const Extent if_both_fit = choose(equals(first, second), first, 0);
  const Extent agreed = settle(choose(side_fits(0, result), choose(side_fits(1, result), if_both_fit, first), second));
  // Another branch may choose between the same extents, with sides that fit under other conditions.
  const Extent& noted = agreed_extents_.emplace(taken.node(), agreed).first->second;
  if (!noted.in(pool()).is(agreed.in(pool()))) taken = bind_at_run_time(taken);
  agreed_extents_.emplace(taken.node(), agreed);
  return taken;
}

void GraphLowering::when(Scalar condition, const std::function<void()>& work) {
  if (condition.as_integer() == 1) return work();
  const bool holds_for_sure = !request().is_the_only_one && variant().symbols.hint(condition) == 1;
  const bool was_sure = std::exchange(is_sure_to_run_, is_sure_to_run_ && holds_for_sure);
  if (condition.as_integer() == 0) {
    without_stages(work);
  } else {
    add_control({IfBlock{condition, collect(work)}});
  }
  is_sure_to_run_ = was_sure;
}

void GraphLowering::lower_branch(const Entry& own, const Branch& branch) {
  const Scalar holds = condition_of(own.inputs[0]);
  const std::array sides{holds, ~holds};
  for (const int side : {0, 1}) {
    if (!nodes().entries(own.blocks[side]).empty()) when(sides[side], [&] { lower_block(own.blocks[side]); });
  }

  turn_to(own);
  const auto value_of_side = [&](int side, int result) { return own.inputs[branch.input_for(side, result)]; };
  outcome_ = [&](int result, int axis) {
    const Scalar first = extent_or_zero(value_of_side(0, result), axis);
    const Scalar taken = select(holds, first, extent_or_zero(value_of_side(1, result), axis));
    const bool is_a_choice = taken.opcode() == codegen::Opcode::Select && !holds.is_constant();
    return Extent(own.depth > 1 && is_a_choice ? note_agreement(branch, result, axis, taken) : taken);
  };
  infer_with_conditions();

  std::vector<int> results;
  for (int i = 0; i < branch.result_count; ++i) {
    if (nodes().needs_value(own.first_result + i) && !has_failed(own.first_result + i)) results.push_back(i);
  }
  const auto shape_of_result = [&](int i) { return to_scalars(shape_at(own.first_result + i)); };
  const auto element_of_side = [&](int side, int i) -> Body {
    const int number = value_of_side(side, i);
    const Scalar nothing = pool().constant(own.node->output(i).dtype(), 0);
    return [=, this](const Scalars& position) { return has_failed(number) ? nothing : element_of(number, position); };
  };
  if (const auto constant = holds.as_integer()) {
    for (const int i : results)
      arrays_[own.first_result + i] = view(shape_of_result(i), element_of_side(*constant == 1 ? 0 : 1, i));
    return;
  }
  for (const int i : results)
    arrays_[own.first_result + i] = add_array(shape_of_result(i), own.node->output(i).dtype(), {.is_pinned = true});
  for (const int side : {0, 1}) {
    when(sides[side], [&] {
      for (const int i : results) assign(arrays_[own.first_result + i], element_of_side(side, i));
    });
  }
}

void GraphLowering::lower_loop(const Entry& own, const Loop& loop) {
  const Scalar runs = condition_of(own.inputs[Loop::runs]);
  if (follows_failure()) {
    // The loop cannot be lowered, but later blocks with the same condition read the values that its first block
    // computes.
    when(runs, [&] { lower_block(own.blocks[0]); });
    turn_to(own);
    mark_failed();
    return add_unreached_results();
  }
  const Scalar count = integer_value(own.inputs[Loop::count]).in(pool());
  if (runs.as_integer() == 1 && count.is_constant() && should_unroll(own, loop, count.as_integer().value()))
    return unroll_loop(own, loop, count.as_integer().value());
  std::vector<Array> states(loop.state_count);
  for (int i = 0; i < loop.state_count; ++i) {
    if (!nodes().needs_value(own.inputs[loop.state(i)])) continue;
    states[i] = arrays_[own.inputs[loop.state(i)]] = copy(arrays_[own.inputs[Loop::initial(i)]]);
    variant().arrays[states[i].id].is_state = true;
  }

  std::vector<codegen::Bind> outcomes;
  when(runs, [&] {
    lower_block(own.blocks[0]);
    const int symbol = steps_.emplace_back(variant().symbols.add_data_dependent());
    const Scalar step = pool().symbol(symbol);
    arrays_[own.inputs[Loop::step]] = view({}, [&](const Scalars&) { return step; });
    LoopBlock block{{symbol, count, goes_backwards(own.node->inputs()[Loop::step])}, {}, {}};
    block.body = collect([&] {
      const StepNote first_to_fail(0);
      lower_block(own.blocks[1]);
      const RegionScope scope(*this, nodes().entry_of(own.inputs[Loop::step]).region);
      outcomes = end_step(own, loop, step, states, block);
    });
    add_control({std::move(block)});
    steps_.pop_back();
  });

  for (const auto& [symbol, without_steps] : outcomes) {
    if (runs.as_integer() != 1)
      add_control({codegen::Bind{symbol, select(runs, pool().symbol(symbol), without_steps)}});
  }
  refuse_other_broadcasting(own, loop, runs);
  // Each final state is copied, so that a small state can live in registers no matter what reads it afterwards. The
  // copy of a large state shares the state's memory. If the loop takes no step, `last` holds the initial value, because
  // `last` has the same root as the state.
  for (int i = 0; i < loop.state_count; ++i) {
    Array& last = arrays_[own.first_result + i];
    if (nodes().needs_value(own.first_result + i)) last = copy(runs.as_integer() == 0 ? states[i] : last);
  }
}

/// Fails a call in which the body's shapes fit only by broadcasting an extent of 1 that the export does not broadcast.
/// A step of the loop would reject such a call by itself. If the loop takes no step, the stacks would silently get the
/// extents from before the broadcast.
void GraphLowering::refuse_other_broadcasting(const Entry& own, const Loop& loop, Scalar runs) {
  for (int i = 0; i < loop.stack_count; ++i) {
    const auto [as_exported, with_any_broadcasting] = shape_condition(own.inputs[loop.collected(i)]);
    if (as_exported.is(with_any_broadcasting) || !nodes().needs_value(own.first_result + loop.stack(i))) continue;
    check_at_run_time(runs | as_exported | ~with_any_broadcasting,
                      {Failure::Kind::Shape, "an extent of 1 in the body does not stretch in this export"});
  }
}

std::vector<codegen::Bind> GraphLowering::end_step(const Entry& own, const Loop& loop, Scalar step,
                                                   const std::vector<Array>& states, LoopBlock& block) {
  turn_to(own);
  const Scalar count = integer_value(own.inputs[Loop::count]).in(pool());
  const Scalar is_first = step == (goes_backwards(own.node->inputs()[Loop::step]) ? count - 1 : count.like(0));
  std::vector<codegen::Bind> outcomes;
  outcome_ = [&](int result, int axis) {
    const int number = own.inputs[loop.next(0) + result];
    const Scalar now = axis == 0 ? step + 1 : extent_or_zero(number, axis - 1);
    const int symbol = variant().symbols.add_data_dependent();
    const Scalar before = pool().symbol(symbol);
    const Extent agreed = axis == 0 ? Extent() : without_running(shape_at(number)[axis - 1]);
    if (is_known_here(agreed)) agreed_extents_[before.node()] = agreed;
    outcomes.push_back({symbol, is_known_here(agreed) ? agreed.in(pool()) : count.like(0)});
    if (axis > 0) check_at_run_time(is_first | (now == before), changed_row(Extent(now), Extent(before)));
    add_control({codegen::Bind{symbol, now}});
    return Extent(before);
  };
  infer_with_conditions();
  for (int i = 0; i < loop.stack_count; ++i) {
    if (nodes().needs_value(own.first_result + loop.stack(i))) add_stack(own, loop, i, step);
  }

  carry_states(own, loop, states, block);
  if (loop.has_stop && !has_failed(own.inputs[loop.stop()]))
    block.stop = bind_at_run_time(cast(element_of(own.inputs[loop.stop()], {}), DType::Int64)) != 0;
  return outcomes;
}

void GraphLowering::carry_states(const Entry& own, const Loop& loop, const std::vector<Array>& states,
                                 LoopBlock& block) {
  // Where it can, `merge_copies` later puts a state and its next value in the same memory.
  std::vector<Array> next(loop.state_count);
  for (int i = 0; i < loop.state_count; ++i) {
    if (states[i].id < 0) continue;
    const int number = own.inputs[loop.next(i)];
    const Array& value = has_failed(number) ? states[i] : arrays_[number];
    next[i] = add_array(states[i].shape, value.dtype, {.is_pinned = true});
    assign(next[i], [&](const Scalars& position) { return read(value, position); });
  }
  block.commit = collect([&] {
    for (int i = 0; i < loop.state_count; ++i) {
      if (states[i].id < 0) continue;
      const Array last = add_array(states[i].shape, states[i].dtype, {.is_pinned = true, .is_state = true});
      arrays_[own.first_result + i] = last;
      variant().buffer(last.id).root = states[i].id;
      assign(last, [&](const Scalars& position) { return read(next[i], position); });
      block.states.push_back({states[i].id, next[i].id, last.id});
    }
  });
}

void GraphLowering::add_stack(const Entry& own, const Loop& loop, int stack, Scalar step) {
  const int number = own.first_result + loop.stack(stack);
  const int collected = own.inputs[loop.collected(stack)];
  const Scalars shape = to_scalars(shape_at(number));
  const Scalar count = integer_value(own.inputs[Loop::count]).in(pool());
  const auto window = goes_backwards(own.node->inputs()[Loop::step]) ? std::nullopt : needed_rows_.of(number);
  const auto slot_of = [&](Scalar row) { return window ? window->slot_of(row, count) : row; };

  Scalars stored = shape;
  // A row near the start may go to the window's last slot, so a loop that can stop needs all the slots from its first
  // step on.
  if (window) stored[0] = min(count, window->size());
  const Array rows = allocate(stored, nodes().variable(number).dtype());
  if (!has_failed(collected)) {
    place(rows, {shape.begin() + 1, shape.end()}, [&](const Scalars& position) {
      Scalars to = position;
      to.insert(to.begin(), slot_of(step));
      return Placement{to, element_of(collected, position)};
    });
  }
  arrays_[number] = !window ? rows : view(shape, [&](Scalars position) {
    position[0] = slot_of(position[0]);
    return read(rows, position);
  });
}

}  // namespace kroton
