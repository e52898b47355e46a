#include "support/random_guards.h"

#include <array>
#include <functional>

namespace kroton::testing {
namespace {

enum GuardKind : std::uint8_t { ScalarKind, VectorKind, GuardKindCount };

/// No value lands on it by algebra, so rounding decides no condition.
constexpr double guard_threshold = 0.1371;
constexpr int deepest_guard = 3;

/// Smooth and bounded like `sin`, and far quicker to compile.
Variable squashed(const Variable& x) { return x / (0.5 + x * x); }

/// A value that exists only where some condition holds, given a vector of the program.
struct Hazard {
  GuardKind kind;
  std::function<Variable(const Variable& vector)> value;
};

struct Guard {
  Variable condition;
  /// What may be computed on the side on which the condition has the value `allows_if`.
  std::vector<Hazard> hazards{};
  bool allows_if = true;
};

std::vector<Guard> guards_of(const GuardedLeaves& leaves) {
  const Variable table = leaves.table, rows = leaves.rows, i = leaves.index;
  const Variable length = shape(table, 0), width = shape(leaves.vector, 0);
  using V = const Variable&;
  return {
      {length > 0,
       {{ScalarKind, [=](V) { return table[0]; }},
        {ScalarKind, [=](V) { return max(table); }},
        {ScalarKind, [=](V) { return table[i % length]; }},
        {VectorKind, [=](V v) { return table[arange(width) % length] + v; }}}},
      {i < length,
       {{ScalarKind, [=](V) { return table[i]; }},
        {ScalarKind, [=](V v) { return sum(inc_subtensor(table[i], sum(v)) * table); }}}},
      {width == 0,
       {{ScalarKind, [=](V v) { return v[-1]; }},
        {ScalarKind, [=](V v) { return mean(v); }},
        {VectorKind, [=](V v) { return set_subtensor(v[i % width], leaves.scalar); }}},
       false},
      {shape(rows, 0) > 0,
       {{VectorKind, [=](V) { return rows[0]; }}, {VectorKind, [=](V) { return max(rows, {.axis = 0}); }}}},
      {length == width,
       {{VectorKind, [=](V v) { return v + table; }},
        {ScalarKind, [=](V v) { return dot(v, table); }},
        {VectorKind, [=](V) { return reshape(table, {width}); }}}},
      {length == 1, {{VectorKind, [=](V v) { return v * specify_shape(table, {1}); }}}},
  };
}

/// The values in reach at one place in a program. A body or a side works on a copy, so each time that it is built it
/// makes the same choices. No choice is an operand of another, since C++ leaves their order open.
class GuardScope {
 public:
  GuardScope(std::uint64_t seed, const GuardedLeaves& leaves, const ControlFlow& flow)
      : random_(seed), leaves_(leaves), flow_(flow), values_{{{leaves.scalar}, {leaves.vector}}} {
    // With few conditions, each is used several times.
    const std::vector<Guard> all = guards_of(leaves);
    for (int count = random_.between(1, 2); count > 0; --count) guards_.push_back(random_.pick(all));
    guards_.push_back({random_.pick({leaves.scalar > guard_threshold, leaves.steps > 0})});
  }

  Variables program(int chained_loops) {
    add_operation();
    random_.percent(65) ? add_branch(guards_.front()) : add_loop();
    if (random_.percent(30)) add_branch(random_.pick(guards_));
    const Variable factor = squashed(values_[VectorKind].back() + values_[ScalarKind].back());
    const auto body = [&](const ScanStep& at) { return StepResults{.next = squashed(at.states[0] + factor)}; };
    for (int link = 0; link < chained_loops; ++link) {
      const Variable start = link == 0 ? leaves_.vector : values_[VectorKind].back();
      add(VectorKind, flow_.loop({.states = {start}, .steps = leaves_.steps + link}, {}, body).last[0]);
    }
    return {values_[ScalarKind].back(), values_[VectorKind].back()};
  }

 private:
  GuardScope inner() {
    GuardScope scope = *this;
    scope.random_ = Random(random_.bits());
    ++scope.depth_;
    return scope;
  }

  void add(GuardKind kind, const Variable& value) { values_[kind].push_back(value); }
  GuardKind any_kind() { return random_.pick({ScalarKind, VectorKind, VectorKind}); }
  Variable pick(GuardKind kind) { return random_.percent(65) ? values_[kind].back() : random_.pick(values_[kind]); }

  void add_hazard(const Hazard& hazard) { add(hazard.kind, hazard.value(pick(VectorKind))); }

  void add_operation() {
    if (!hazards_.empty() && random_.percent(30)) return add_hazard(random_.pick(hazards_));
    const GuardKind kind = any_kind();
    const Variable a = pick(kind), b = pick(kind), s = pick(ScalarKind), v = pick(VectorKind);
    switch (random_.below(5)) {
      case 0:
        return add(kind, squashed(a + s));
      case 1:
        return add(kind, 0.75 * a * b + 0.25);
      case 2:
        return add(ScalarKind, 0.5 * s + 0.25 * sum(v));
      case 3:
        return add(VectorKind, v[slice(none, none, -1)] * s);
      default:
        return add(kind, 0.5 * a - s);
    }
  }

  /// A value of the kind that depends on the latest of both kinds.
  Variable mixed(GuardKind kind) {
    const Variable s = values_[ScalarKind].back(), v = values_[VectorKind].back();
    return kind == VectorKind ? 0.5 * v + 0.25 * s : 0.5 * s + 0.125 * sum(v);
  }

  void add_statements() {
    if (random_.percent(60)) add_operation();
    if (depth_ >= deepest_guard || !random_.percent(depth_ == 1 ? 60 : 12)) return;
    if (random_.percent(30)) return add_loop();
    const Guard guard = random_.pick(guards_);
    add_branch(guard);
    if (random_.percent(40)) random_.percent(70) ? add_branch(guard) : add_loop();
  }

  /// Only some blocks read it, so the graph computes it in the first of them, and the others find it there.
  void add_lazy_value() { lazy_ = squashed(pick(VectorKind)); }

  void add_branch(const Guard guard) {
    const GuardKind kind = any_kind();
    if (!lazy_.defined() || random_.percent(30)) add_lazy_value();
    const auto side = [&](bool holds) -> BranchSide {
      return [&guard, kind, holds, start = inner()] {
        GuardScope scope = start;
        if (holds != guard.allows_if) return Variables(scope.pick(kind));
        if (scope.random_.percent(60)) scope.add(VectorKind, scope.pick(VectorKind) * scope.lazy_);
        scope.hazards_.insert(scope.hazards_.end(), guard.hazards.begin(), guard.hazards.end());
        if (!guard.hazards.empty()) scope.add_hazard(scope.random_.pick(guard.hazards));
        scope.add_statements();
        return Variables(scope.mixed(kind));
      };
    };
    const BranchSide if_true = side(true);
    add(kind, flow_.branch(guard.condition, if_true, side(false))[0]);
  }

  StepResults step(const ScanStep& at, GuardKind state, std::size_t collected, bool has_until) {
    add(state, at.states[0]);
    const Variable table = leaves_.table, rows = leaves_.rows;
    if (!at.slices.empty()) {
      add(VectorKind, at.slices[0] + pick(VectorKind));
      hazards_.push_back({VectorKind, [=](const Variable& v) { return rows[-1] * v; }});
      hazards_.push_back({ScalarKind, [=](const Variable&) { return max(sum(rows, {.axis = 1})); }});
    }
    if (random_.percent(40))
      guards_.push_back(
          {at.number < shape(table, 0), {{ScalarKind, [=](const Variable&) { return table[at.number]; }}}});
    if (lazy_.defined() && random_.percent(50)) add(VectorKind, pick(VectorKind) * lazy_);
    add_statements();
    StepResults results{.next = squashed(mixed(state) + at.states[0])};
    if (collected > 0) results.collect = {pick(VectorKind)};
    if (has_until) results.until = at.number >= leaves_.index;
    return results;
  }

  void add_loop() {
    const GuardKind state = any_kind();
    ScanOptions options{.states = {pick(state)}};
    if (random_.percent(45)) {
      options.sequences.emplace_back(leaves_.rows);
    } else {
      options.steps = random_.pick({leaves_.steps, leaves_.steps, shape(leaves_.table, 0)});
    }
    const Variables like_rows = random_.percent(30) ? Variables(leaves_.vector) : Variables();
    const bool has_until = random_.percent(12);
    const ScanResults run = flow_.loop(options, like_rows, [&, start = inner()](const ScanStep& at) {
      return GuardScope(start).step(at, state, like_rows.size(), has_until);
    });
    add(state, run.last[0]);
    if (!like_rows.empty()) add(VectorKind, values_[VectorKind].back() + 0.25 * sum(run.collected[0], {.axis = 0}));
  }

  Random random_;
  const GuardedLeaves& leaves_;
  const ControlFlow& flow_;
  std::array<Variables, GuardKindCount> values_;
  std::vector<Guard> guards_;
  /// Those that the conditions around this place allow.
  std::vector<Hazard> hazards_;
  Variable lazy_;
  int depth_ = 0;
};

}  // namespace

Variables random_guarded_program(std::uint64_t seed, const GuardedLeaves& leaves, const ControlFlow& flow,
                                 int chained_loops) {
  return GuardScope(seed, leaves, flow).program(chained_loops);
}

std::vector<Tensor> random_guarded_arguments(Random& random) {
  const auto extent = [&] { return random.pick<std::int64_t>({0, 0, 1, 2, 3, 5}); };
  const std::int64_t width = random.percent(5) ? 19 : extent(), height = extent();
  const std::int64_t length = random.percent(25) ? width : extent();
  std::vector<Tensor> arguments;
  for (const Shape& shape : {Shape(), Shape{width}, Shape{length}, Shape{height, width}})
    arguments.push_back(random.fractions(shape, DType::Float64, 1));
  arguments.emplace_back(random.between(0, 3));
  arguments.emplace_back(random.between(0, 3));
  return arguments;
}

}  // namespace kroton::testing
