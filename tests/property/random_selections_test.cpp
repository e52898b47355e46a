// Comparisons, signs and selections of floats, at the values where they have special cases. LLVM has many rules for
// these forms, and some of its rules are wrong.

#include "support/random_data.h"
#include "support/targets.h"

namespace kroton::testing {
namespace {

using V = const Variable&;

constexpr auto landmarks =
    std::to_array<double>({0, -0.0, 1, -1, 2.5, -2.5, 0x1p-126, -0x1p-130, infinity, -infinity, not_a_number});

struct Formulas {
  Variable number() const { return random.percent(50) ? 0.0 : random.pick(landmarks); }

  Variable condition(int depth) const {
    const Variable a = value(depth - 1), b = random.percent(75) ? number() : value(depth - 1);
    Variable simple = random.pick<Variable>({(a < b), a <= b, (a > b), a >= b, a == b, a != b, isnan(a), isfinite(a)});
    if (depth == 0 || random.percent(60)) return simple;
    const Variable other = condition(depth - 1);
    return random.pick<Variable>({simple && other, simple || other, !simple});
  }

  Variable value(int depth) const {
    if (depth <= 0) return random.pick<Variable>({x, x, abs(x), -abs(x)});
    const Variable a = value(depth - 1), b = random.percent(70) ? number() : value(depth - 1);
    if (random.percent(30))
      return random.percent(50) ? where(condition(depth - 1), a, b) : where(condition(depth - 1), b, a);
    const Variable other_width = cast(a, x.dtype() == DType::Float32 ? DType::Float64 : DType::Float32);
    return random.pick<Variable>({abs(a), -a, 0 - a, maximum(a, b), maximum(b, a), minimum(a, b), fmax(a, b),
                                  fmin(a, b), relu(a), sign(a), where(a > b, a, b), where(a <= 0, 0 - a, a),
                                  cast(maximum(other_width, 0), x.dtype())});
  }

  Random& random;
  Variable x;
};

TEST_CASE("A maximum keeps a magnitude, and a selection after a maximum still drops NaN") {
  const Variable x = dvector("x");
  check_values({{x, doubles({-1, 2, not_a_number})}}, {{maximum(abs(x), 0), doubles({1, 2, not_a_number})},
                                                       {maximum(abs(x[0] * 3), 0), Tensor(3.0)},
                                                       {where(relu(x) > 0, relu(x), 0), doubles({0, 2, 0})}});
}

TEST_CASE("Random selections agree with the reference at every special value") {
  constexpr std::int64_t count = 60;
  for (const std::uint64_t seed : seeds(12)) {
    Random random(seed);
    // Each formula has its own row, since a rule may apply only to what has a single use.
    const Variable rows = matrix("rows", random.pick({DType::Float32, DType::Float64}));
    Variables formulas;
    for (std::int64_t i = 0; i < count; ++i)
      formulas.push_back(Formulas{random, rows[i]}.value(random.pick({1, 2, 2, 3})));
    const Tensor given = cast(broadcast_to(array(landmarks), {count, std::ssize(landmarks)}), rows.dtype()).eval();
    const Outputs got = random.pick(every_target).compile({rows}, formulas)(given),
                  wanted = reference_function({rows}, formulas)(given);
    for (std::int64_t i = 0; i < count; ++i) {
      INFO("seed " << seed << ": " << pp(formulas[i]));
      check_close(got[i], wanted[i]);
    }
  }
}

}  // namespace
}  // namespace kroton::testing
