// The part of `GraphLowering` that writes out a loop of a few steps. Each step then has a constant number, so that what
// it indexes can fold, and its kernels can fuse with those around it.

#include <algorithm>
#include <set>

#include "lower/build/graph_lowering.h"
#include "ops/control/loop.h"

namespace kroton {
namespace {

constexpr std::int64_t max_steps = 3;
/// Of all the copies of a body together.
constexpr std::int64_t max_nodes = 400;

/// Counts the nodes of a loop's body, and finds out whether its shapes or its control flow follow its values.
class BodySurvey {
 public:
  BodySurvey(const NodeOrder& order, int body) : order_(order) { add(body); }

  std::int64_t nodes = 0;
  bool is_static = true;

 private:
  void add(int block) {
    for (const NodeOrder::Entry& entry : order_.entries(block)) {
      if (++nodes > max_nodes) return;
      for (const int inner : entry.blocks) add(inner);
      bool varies = is_step(*entry.node) || is_state(*entry.node);
      for (int i = 0; i < std::ssize(entry.inputs); ++i)
        varies = varies || (primitive_of(*entry.node).use_of(i) != Use::Shape && varying_.contains(entry.inputs[i]));
      for (int i = 0; varies && i < entry.node->output_count(); ++i) varying_.insert(entry.first_result + i);
      is_static = is_static && !(varies && entry.feeds_extents);
    }
  }

  const NodeOrder& order_;
  std::set<int> varying_;
};

}  // namespace

bool GraphLowering::should_unroll(const Entry& own, const Loop& loop, std::int64_t count) const {
  if (loop.has_stop || count < 1 || count > max_steps || !variant().options.control.is_enabled(unrolling_name))
    return false;
  if (count == 1) return true;
  const BodySurvey body(nodes(), own.blocks[1]);
  return body.is_static && body.nodes * count * repeats_ <= max_nodes;
}

void GraphLowering::forget_block(int block) {
  for (const Entry& one : nodes().entries(block)) {
    for (const int inner : one.blocks) forget_block(inner);
  }
  if (nodes().entries(block).empty()) return;
  const int own = nodes().entries(block).front().region;
  forget_region(own);
  erase_region(integers_, own);
  erase_region(conditions_, own);
  erase_region(copies_, own);
}

void GraphLowering::unroll_loop(const Entry& own, const Loop& loop, std::int64_t count) {
  lower_block(own.blocks[0]);
  std::vector<Array> states(loop.state_count);
  for (int i = 0; i < loop.state_count; ++i) states[i] = arrays_[own.inputs[Loop::initial(i)]];
  // By step, and then by stack.
  std::vector rows(count, std::vector<Array>(loop.stack_count));
  repeats_ *= count;
  for (std::int64_t taken = 0; taken < count; ++taken) {
    const std::int64_t step = goes_backwards(own.node->inputs()[Loop::step]) ? count - 1 - taken : taken;
    if (taken > 0) forget_block(own.blocks[1]);
    arrays_[own.inputs[Loop::step]] = view({}, [&](const Scalars&) { return pool().integer(step); });
    for (int i = 0; i < loop.state_count; ++i) arrays_[own.inputs[loop.state(i)]] = states[i];
    steps_.push_back(variant().symbols.derive(pool().integer(step)));
    const StepNote note(step);
    lower_block(own.blocks[1]);
    steps_.pop_back();
    for (int i = 0; i < loop.state_count; ++i) {
      const int next = own.inputs[loop.next(i)];
      if (!nodes().needs_value(own.inputs[loop.state(i)]) || has_failed(next)) continue;
      states[i] = view(states[i].shape, [&](const Scalars& position) { return element_of(next, position); });
    }
    for (int i = 0; i < loop.stack_count; ++i) rows[step][i] = arrays_[own.inputs[loop.collected(i)]];
  }
  repeats_ /= count;

  turn_to(own);
  outcome_ = [&](int result, int axis) { return Extent(extent_or_zero(own.inputs[loop.next(0) + result], axis - 1)); };
  infer_with_conditions();
  std::ranges::copy(states, arrays_.begin() + own.first_result);
  for (int i = 0; i < loop.stack_count; ++i) {
    const int number = own.first_result + loop.stack(i);
    if (!nodes().needs_value(number)) continue;
    const Scalars shape = to_scalars(shape_at(number));
    const DType dtype = nodes().variable(number).dtype();
    const Scalars row_shape(shape.begin() + 1, shape.end());
    if (has_failed(own.inputs[loop.collected(i)])) {
      arrays_[number] = allocate(shape, dtype);
    } else if (count == 1) {
      arrays_[number] = view(shape, [&](const Scalars& at) { return read(rows[0][i], {at.begin() + 1, at.end()}); });
    } else {
      std::vector<Piece> pieces;
      for (std::int64_t step = 0; step < count; ++step) {
        Scalars position = position_in(row_shape);
        const Scalar value = read(rows[step][i], position);
        position.insert(position.begin(), pool().integer(step));
        pieces.push_back({row_shape, position, value});
      }
      arrays_[number] = assemble(shape, dtype, std::move(pieces));
    }
  }
}

}  // namespace kroton
