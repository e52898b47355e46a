// Native code against the reference evaluator, on random graphs. To repeat seed 17 alone, or to search further:
//
//   KROTON_TEST_FIRST_SEED=17 KROTON_TEST_SEEDS=1 build/bin/kroton-property-tests "random graphs*"
//   KROTON_TEST_SEEDS=5000 build/bin/kroton-property-tests "random graphs*"

#include <kroton/kroton.h>

#include "support/ballast.h"
#include "support/catch.h"
#include "support/exactness.h"
#include "support/guarded_memory.h"
#include "support/helpers.h"
#include "support/random_graph.h"
#include "support/targets.h"

namespace kroton::testing {
namespace {

/// How results were judged.
struct Tally {
  int equal = 0;
  /// Unequal, but rounding could explain it.
  int excused = 0;
  /// The reference refused the call, and so did native code.
  int refused = 0;
};

RandomGraph with_ballast(RandomGraph graph, Effort effort) {
  if (effort != Effort::Full) graph.outputs.push_back(ballast(effort));
  return graph;
}

class GraphTrial {
 public:
  GraphTrial(std::uint64_t seed, int rounds, Effort effort, Tally& tally)
      : random_(seed),
        rounds_(rounds),
        effort_(effort),
        target_(every_target[seed % every_target.size()]),
        graph_(with_ballast({random_, rounds, random_.pick({20, 300, 3000, 30'000, 200'000})}, effort)),
        has_extreme_data_(random_.percent(25)),
        native_(target_.compile(graph_.inputs, graph_.outputs, graph_.updates)),
        reference_(reference_function(graph_.inputs, graph_.results())),
        tally_(tally) {}

  void run() {
    for (int round = 0; round < rounds_; ++round) run_round(round);
    if (effort_ != Effort::Full) CHECK(effort_of(native_) == effort_);
  }

 private:
  void run_round(int round) {
    INFO(target_ << ", round " << round << "\n" << graph_.describe(round));
    GuardedMemory memory(random_.percent(70) ? Edge::Last : Edge::First);
    for (const Leaf& leaf : graph_.shared_leaves)
      Shared(leaf.variable).set_value(memory.copy_of(data_for(leaf, round)), {.borrow = random_.percent(50)});
    for (int call = 0; call < (graph_.updates.empty() ? 1 : 3); ++call) {
      CAPTURE(call);
      std::vector<Tensor> arguments;
      for (const Leaf& leaf : graph_.input_leaves) arguments.push_back(data_for(leaf, round));
      check_call(arguments, memory);
    }
  }

  Tensor data_for(const Leaf& leaf, int round) {
    Tensor data = random_.whole_numbers(leaf.shape_in(round), leaf.dtype(), leaf.spread);
    if (!has_extreme_data_ || data.size() == 0 || random_.percent(50)) return data;
    // For integers, the infinities become the ends of the range.
    data = data.astype(DType::Float64);
    const double special = random_.pick({not_a_number, not_a_number, infinity, -infinity});
    for (std::int64_t count = 1 + random_.below(2) * data.size() / 16; count > 0; --count)
      data.data<double>()[random_.below(data.size())] = special;
    return data.astype(leaf.dtype());
  }

  std::vector<Tensor> updated_values() const {
    std::vector<Tensor> values;
    for (const auto& [target, next] : graph_.updates) values.push_back(Shared(target).get_value());
    return values;
  }

  void set_updated_values(std::span<const Tensor> values) const {
    for (std::size_t i = 0; i < values.size(); ++i) Shared(graph_.updates[i].first).set_value(values[i]);
  }

  void check_call(const std::vector<Tensor>& arguments, GuardedMemory& memory) {
    const std::vector<Tensor> before = updated_values();
    Outputs expected;
    if (is_refused([&] { expected = reference_.call(arguments); })) {
      CHECK(is_refused([&] { memory.call(native_, arguments, {}); }));
      const std::vector<Tensor> after = updated_values();
      for (std::size_t i = 0; i < after.size(); ++i) CHECK(difference(after[i], before[i]).empty());
      tally_.refused += static_cast<int>(graph_.results().size());
      return;
    }

    const Outputs outputs = memory.call(native_, arguments, {expected.begin(), graph_.outputs.size()});
    std::vector<Tensor> found = updated_values();
    found.insert(found.begin(), outputs.begin(), outputs.end());
    for (std::size_t i = 0; i < found.size(); ++i) {
      const std::string problem = difference(found[i], expected[i]);
      ++(problem.empty() ? tally_.equal : tally_.excused);
      if (problem.empty()) continue;
      set_updated_values(before);
      INFO("result " << i << ": " << problem);
      CHECK_FALSE(is_exact(graph_.results()[i], graph_.inputs, arguments));
      set_updated_values(std::span(found).subspan(outputs.size()));
    }
  }

  Random random_;
  int rounds_;
  Effort effort_;
  TargetSettings target_;
  RandomGraph graph_;
  bool has_extreme_data_;
  Function native_;
  Function reference_;
  Tally& tally_;
};

void check_random_graphs(int count, int rounds, Effort effort = Effort::Full) {
  Tally tally;
  for (const std::uint64_t seed : seeds(count)) {
    CAPTURE(seed);
    CHECK_NOTHROW(GraphTrial(seed, rounds, effort, tally).run());
  }
  // Otherwise the graphs have drifted to where they show little.
  CHECK(tally.excused * 20 <= tally.equal);
  CHECK(tally.refused * 4 <= tally.equal);
}

TEST_CASE("random graphs with exact extents match the reference") { check_random_graphs(160, 1); }

TEST_CASE("random graphs match the reference as their extents change and stretch") { check_random_graphs(48, 4); }

TEST_CASE("random graphs match the reference in a function too large to inline its math") {
  check_random_graphs(8, 1, Effort::Compact);
}

TEST_CASE("random graphs match the reference in a function too large to optimise") {
  check_random_graphs(4, 1, Effort::Minimal);
}

TEST_CASE("a constant mask selects from a tensor that was written through a slice with a late bound") {
  // The mask's count is worked out before the call, when the bound has no value.
  const Variable x = fvector("x");
  const Variable n = iscalar("n");
  const Variable cleared = set_subtensor(x[slice(none, n)], 0);
  const Function f = TargetSettings{}.compile({x, n}, {cleared[bools({1, 0, 1})]});
  CHECK(f(floats({1, 2, 3}), 1)[0] == floats({0, 3}));
}

TEST_CASE("only rounding excuses a difference from the reference") {
  const Variable x = fvector("x");
  const auto is_exact_at = [&](const Variable& result, std::initializer_list<float> values) {
    return is_exact(result, {x}, std::vector{array(values)});
  };
  CHECK(is_exact_at(sum(x * x) / 2, {1, -2, 4}));
  CHECK(is_exact_at(rint(exp(x)), {1, -2, 3}));
  CHECK_FALSE(is_exact_at(exp(x) > 0, {1, -2, 3}));
  CHECK_FALSE(is_exact_at(sum(x) / 3, {1, 1}));
  CHECK_FALSE(is_exact_at(sum(x), {0x1p23, 0x1p23, 1, -0x1p23, -0x1p23}));
}

}  // namespace
}  // namespace kroton::testing
