#include "support/random_loops.h"

#include <array>

#include "support/random_data.h"

namespace kroton::testing {
namespace {

enum Kind : std::uint8_t { Scalar, Vector, Matrix, Square, Integer, Condition, KindCount };
using Kinds = std::vector<Kind>;

/// No value lands on it by algebra, so rounding decides no condition.
constexpr double threshold = 0.1371;
constexpr int deepest = 3;

/// Values along a first axis. Those with one `length` are equally long.
struct Rows {
  Variable values;
  Kind kind;
  std::uint64_t length;
};

/// The values in reach at one place in a program. A body or a side works on a copy, so each time that it is built it
/// makes the same choices. No choice is an operand of another, since C++ leaves their order open.
class Scope {
 public:
  Scope(std::uint64_t seed, const ProgramLeaves& leaves, const ControlFlow& flow)
      : random_(seed),
        flow_(flow),
        values_{{{leaves.scalar},
                 {leaves.vector, leaves.other_vector},
                 {leaves.matrix},
                 {leaves.square},
                 {leaves.integer},
                 {leaves.scalar > threshold}}},
        rows_{{leaves.scalars, Scalar, 0}, {leaves.vectors, Vector, 0}, {leaves.matrix, Vector, 1}} {}

  Variables program() {
    add_operations();
    random_.percent(80) ? add_loop() : add_branch();
    add_statements();
    if (has_squares()) add(Matrix, sin(dot(values_[Matrix].back(), values_[Square].back())));
    return {pick(Scalar) + values_[Scalar].back(), values_[Vector].back(), values_[Matrix].back()};
  }

 private:
  Scope inner() {
    Scope scope = *this;
    scope.random_ = Random(random_.bits());
    ++scope.depth_;
    return scope;
  }

  void add(Kind kind, const Variable& value) { values_[kind].push_back(value); }

  /// Mostly one of the latest.
  Variable pick(Kind kind) {
    const Variables& values = values_[kind];
    return random_.percent(60) ? values.back()
                               : values.rbegin()[random_.below(std::min<std::size_t>(values.size(), 4))];
  }

  Variables pick(const Kinds& kinds) {
    Variables values;
    for (const Kind kind : kinds) values.push_back(pick(kind));
    return values;
  }

  bool has_squares() const { return values_[Square].front().defined(); }

  Kind float_kind() {
    if (has_squares() && random_.percent(70)) return Square;
    return random_.pick({Scalar, Scalar, Vector, Vector, Vector, Matrix});
  }

  Kinds some_kinds(int least, int most) {
    Kinds kinds(random_.between(least, most));
    for (Kind& kind : kinds) kind = random_.percent(10) ? random_.pick({Integer, Condition}) : float_kind();
    return kinds;
  }

  void add_statements() {
    add_operations();
    if (has_squares() && depth_ == 1 && random_.percent(60)) {
      add_loop();
      return add_product();
    }
    if (depth_ >= deepest || !random_.percent(depth_ == 0 ? 50 : 40 / depth_)) return;
    random_.percent(45) ? add_loop() : add_branch();
    if (random_.percent(25)) add_branch();
    add_operations();
  }

  void add_operations() {
    for (int count = random_.below(4); count > 0; --count)
      has_squares() && random_.percent(65) ? add_product() : add_operation();
  }

  /// One operand may come from any enclosing scope, so that it stays the same through some of the loops around it.
  void add_product() {
    Variable latest = pick(Square), any = random_.pick(values_[Square]);
    if (random_.percent(30)) any = transpose(any);
    if (random_.percent(50)) std::swap(latest, any);
    const Kind kind = random_.pick({Square, Square, Square, Square, Matrix, Vector});
    const Variable left = kind == Square ? latest : pick(kind);
    add(kind, sin(left + dot(left, any) / shape(any, 0)));
  }

  void add_operation() {
    const Kind kind = float_kind();
    const Variable a = pick(kind), b = pick(kind), s = pick(Scalar), v = pick(Vector), w = pick(Vector);
    const Variable m = pick(Matrix), i = pick(Integer), c = pick(Condition);
    const Variable n = shape(v, 0), at = i % n;
    switch (random_.below(22)) {
      case 0:
        return add(kind, sin(a + b));
      case 1:
        return add(kind, tanh(a * b) + 0.5 * s);
      case 2:
        return add(kind, 0.75 * a - 0.5 * b);
      case 3:
        return add(kind, where(c, cos(a), b));
      case 4:
        return add(Scalar, dot(v, w) / n);
      case 5:
        return add(Scalar, 0.5 * (v[at] + v[-1]));
      case 6:
        return add(Scalar, sin(sum(v[slice(0, i + 1)] * s)));
      case 7:
        return add(Vector, tanh(dot(dot(m, v) / n, m)));
      case 8:
        return add(Vector, sin(dot(dot(values_[Matrix].front(), v), values_[Matrix].front()) / n));
      case 9:
        return add(Vector, v[slice(none, none, -1)]);
      case 10:
        return add(Vector, set_subtensor(v[at], sin(v[at - 1] + s)));
      case 11:
        return add(Vector, inc_subtensor(v[at], 0.5 * s));
      case 12:
        return add(Vector, set_subtensor(v[slice(i, i + 2)], cos(w[slice(i, i + 2)])));
      case 13:
        return add(Vector, softmax(v + w));
      case 14:
        return add(Vector, 0.5 * (m[i % shape(m, 0)] + v));
      case 15:
        return add(Matrix, set_subtensor(m[i % shape(m, 0)], v));
      case 16:
        return add(Matrix, sin(m + outer(dot(m, w) / n, v)));
      case 17:
        return add(Integer, (3 * i + 1 + c) % 5);
      case 18:
        return add(Condition, mean(a) > threshold);
      case 19:
        return add(Condition, i % 2 == 0);
      case 20: {
        // The sides that are not taken would be out of range, and NaN.
        const Variable x = flow_.branch(i < n, [&] { return Variables(v[i]); }, [&] { return Variables(s); })[0];
        const auto root = [&] { return Variables(sqrt(x)); };
        return add(Scalar, flow_.branch(x > threshold, root, [&] { return Variables(s); })[0]);
      }
      default: {
        const Variable half = 0.5 * a;
        return add(kind, grad(sum(sin(half * b)), half));
      }
    }
  }

  void add_branch() {
    const Kinds kinds = some_kinds(1, 2);
    const Variable condition = pick(Condition);
    const auto side = [&]() -> BranchSide {
      return [&kinds, start = inner()] {
        Scope scope = start;
        scope.add_statements();
        return scope.pick(kinds);
      };
    };
    const BranchSide if_true = side();
    const Variables results = flow_.branch(condition, if_true, side());
    for (std::size_t i = 0; i < kinds.size(); ++i) add(kinds[i], results[i]);
  }

  /// A loop's options, and the kinds of what its body is given and gives.
  struct LoopPlan {
    ScanOptions options;
    Kinds slices;
    Kinds tapped_states;
    Kinds states;
    Kinds collected;
    bool has_until = false;
  };

  void plan_sequences(LoopPlan& plan) {
    const Rows first = random_.pick(rows_);
    const auto taps = random_.pick<std::vector<int>>({{0}, {0}, {0}, {0}, {-1, 0}, {1, -1}});
    for (const Rows& rows : {first, random_.pick(rows_)}) {
      if (rows.length != first.length) continue;
      plan.options.sequences.emplace_back(random_.percent(30) ? sin(rows.values) : rows.values, taps);
      plan.slices.insert(plan.slices.end(), taps.size(), rows.kind);
    }
    plan.options.go_backwards = random_.percent(30);
    if (taps.size() == 1 && random_.percent(20)) plan.options.steps = minimum(pick(Integer), shape(first.values, 0));
  }

  void plan_state(LoopPlan& plan, Kind kind) {
    const Variables initial = pick(Kinds(2, kind));
    const auto taps = random_.percent(15) ? random_.pick<std::vector<int>>({{-2, -1}, {-2}}) : std::vector<int>();
    plan.options.states.push_back(taps.empty() ? ScanState(initial[0]) : ScanState(stack(initial), taps));
    plan.tapped_states.insert(plan.tapped_states.end(), std::max<std::size_t>(taps.size(), 1), kind);
  }

  LoopPlan plan_loop() {
    LoopPlan plan;
    plan.states = some_kinds(0, has_squares() ? 1 : 3);
    if (has_squares()) plan.states.push_back(Square);
    plan.collected = some_kinds(plan.states.empty() ? 1 : 0, 2);
    if (random_.percent(55)) {
      plan_sequences(plan);
    } else {
      plan.options.steps = random_.percent(50) ? pick(Integer) % 5 : Variable(random_.pick({0, 1, 2, 3, 3, 4}));
    }
    for (const Kind kind : plan.states) plan_state(plan, kind);
    plan.has_until = random_.percent(25);
    if (random_.percent(15)) plan.options.checkpoint_every = random_.between(1, 3);
    if (random_.percent(12)) plan.options.truncate_gradient = random_.between(1, 3);
    return plan;
  }

  StepResults step(const LoopPlan& plan, const ScanStep& at) {
    add(Integer, at.number);
    for (std::size_t i = 0; i < at.slices.size(); ++i) add(plan.slices[i], at.slices[i]);
    for (std::size_t i = 0; i < at.states.size(); ++i) add(plan.tapped_states[i], at.states[i]);
    if (random_.percent(60)) add(Condition, random_.percent(50) ? at.number != 1 : mean(pick(Vector)) > threshold);
    add_operations();
    add_statements();
    // Picked as they are, states get swapped, repeated and left unchanged.
    StepResults results{.next = pick(plan.states), .collect = pick(plan.collected)};
    for (std::size_t i = 0; i < plan.states.size(); ++i) {
      if (plan.states[i] < Integer && random_.percent(40)) results.next[i] = sin(results.next[i] + pick(Scalar));
    }
    if (plan.has_until) results.until = random_.percent(50) ? pick(Condition) : at.number >= 2;
    return results;
  }

  void add_loop() {
    const LoopPlan plan = plan_loop();
    const Variables like_rows = pick(plan.collected);
    const ScanResults run = flow_.loop(
        plan.options, like_rows, [&plan, start = inner()](const ScanStep& at) { return Scope(start).step(plan, at); });
    const std::uint64_t length = random_.bits();
    if (random_.percent(20)) add(Integer, run.steps);
    for (std::size_t i = 0; i < plan.states.size(); ++i) {
      add(plan.states[i], run.last[i]);
      if (random_.percent(40)) read({run.states[i], plan.states[i], length});
    }
    for (std::size_t i = 0; i < plan.collected.size(); ++i) read({run.collected[i], plan.collected[i], length});
  }

  /// Mixes some of the rows into the latest value of their kind.
  void read(const Rows& rows) {
    if (rows.kind >= Integer) return add(Integer, sum(rows.values) % 5);
    if (random_.percent(40)) rows_.push_back(rows);
    const Variable latest = values_[rows.kind].back();
    if (random_.percent(20)) {
      const int row = random_.pick({0, -1});
      const bool is_known_empty = rows.values.type().shape[0] == 0;
      const Variable has_rows = shape(rows.values, 0) > 0;
      const auto mixed = [&] { return Variables(is_known_empty ? latest : 0.5 * (latest + rows.values[row])); };
      return add(rows.kind, flow_.branch(has_rows, mixed, [&] { return Variables(latest); })[0]);
    }
    const Variable some =
        rows.values[random_.pick({slice(), slice(), slice(-1, none), slice(-2, none), slice(0, 1), slice(1, 3)})];
    const Variable weights = cos(cast(arange(shape(some, 0)), DType::Float64));
    add(rows.kind, sin(latest + transpose(sum(transpose(some) * weights, {.axis = -1}))));
  }

  Random random_;
  const ControlFlow& flow_;
  std::array<Variables, KindCount> values_;
  std::vector<Rows> rows_;
  int depth_ = 0;
};

}  // namespace

Variables random_program(std::uint64_t seed, const ProgramLeaves& leaves, const ControlFlow& flow) {
  return Scope(seed, leaves, flow).program();
}

}  // namespace kroton::testing
