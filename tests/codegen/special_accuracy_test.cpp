// The generated special functions against the reference, which is Boost.Math in long double.
// tests/cases has their slopes and their edge cases.

#include <random>

#include "support/targets.h"

namespace kroton::testing {
namespace {

using V = const Variable&;
using Formula = std::function<Variable(V x, V y, V z)>;

/// The magnitudes are spread evenly over the powers of ten between these two.
struct Spread {
  double lowest = 0;
  double highest = 0;
  bool has_both_signs = false;
};

struct Row {
  std::string name;
  Formula formula;
  std::array<Spread, 3> spreads;
  /// The relative error that is allowed, in units of the dtype's epsilon.
  double bound;
  /// Errors are relative to at least this. It is for functions that have roots.
  double least_scale = 0;
};

Formula unary(Variable (*f)(const Operand&)) {
  return [=](V x, V /*y*/, V /*z*/) { return f(x); };
}

std::vector<Row> rows() {
  const Spread any{-30, 30, true}, moderate{-6, 1.6, true}, share{-37, 0}, parameter{-6, 6};
  return {
      {"ndtr", unary(ndtr), {moderate}, 6},
      {"log_ndtr", unary(log_ndtr), {Spread{-6, 12, true}}, 6},
      {"log_ndtr near 0", unary(log_ndtr), {moderate}, 6},
      {"ndtri", unary(ndtri), {share}, 6},
      {"ndtri near 1", unary(ndtri), {Spread{-0.5, 0}}, 6},
      {"logit", unary(logit), {share}, 4},
      {"logit near 1", unary(logit), {Spread{-0.5, 0}}, 4},
      {"hypot", [](V x, V y, V) { return hypot(x, y); }, {any, any}, 2},
      {"i0e", unary(i0e), {any}, 6},
      {"i1e", unary(i1e), {any}, 6},
      {"i0e near 8", unary(i0e), {moderate}, 6},
      {"i1e near 8", unary(i1e), {moderate}, 6},
      {"j0", unary(j0), {Spread{-3, 1, true}}, 8, 1},
      {"j1", unary(j1), {Spread{-3, 1, true}}, 8, 1},
      {"j1 near 0", unary(j1), {Spread{-30, 0, true}}, 4},
      {"j0 far out", [](V x, V, V) { return j0(x) * sqrt(x); }, {Spread{1, 12}}, 8, 1},
      {"j1 far out", [](V x, V, V) { return j1(x) * sqrt(x); }, {Spread{1, 12}}, 8, 1},
      {"betaln", [](V x, V y, V) { return betaln(x, y); }, {parameter, parameter}, 64, 1},
      {"gammainc", [](V x, V y, V) { return gammainc(x, y); }, {parameter, parameter}, 4000},
      {"gammaincc", [](V x, V y, V) { return gammaincc(x, y); }, {parameter, parameter}, 4000},
      {"betainc", [](V x, V y, V z) { return betainc(x, y, z); }, {parameter, parameter, Spread{-6, 0}}, 8000},
  };
}

TEST_CASE("Each special function is within its stated error") {
  const DType dtype = GENERATE(DType::Float32, DType::Float64);
  const bool is_single = dtype == DType::Float32;
  const double epsilon = is_single ? 0x1p-23 : 0x1p-52, smallest_normal = is_single ? 0x1p-126 : 0x1p-1022;
  const Variable x = vector("x", dtype), y = vector("y", dtype), z = vector("z", dtype);
  std::mt19937_64 random(1);
  for (const Row& row : rows()) {
    std::vector<Tensor> arguments;
    for (const auto& [lowest, highest, has_both_signs] : row.spreads) {
      std::vector<double> values(1500);
      for (double& value : values)
        value = std::pow(10, std::uniform_real_distribution(lowest, highest)(random)) *
                (has_both_signs && random() % 2 == 0 ? -1 : 1);
      arguments.push_back(doubles(values).astype(dtype));
    }
    const Variable result = row.formula(x, y, z);
    const auto wanted = reference_function({x, y, z}, result).call(arguments)[0].to_vector<double>();
    for (const TargetSettings& target : {every_target.front(), every_target.back()}) {
      const auto got = target.compile({x, y, z}, result).call(arguments)[0].to_vector<double>();
      std::vector<double> errors;
      for (std::size_t i = 0; i < got.size(); ++i) {
        const double error =
            std::abs(got[i] - wanted[i]) / std::max({std::abs(wanted[i]), row.least_scale, smallest_normal});
        // As with `exp`, a result under the smallest normal number may be 0.
        errors.push_back(got[i] == wanted[i] || (got[i] == 0 && std::abs(wanted[i]) < smallest_normal) ? 0
                         : std::isnan(error)                                                           ? infinity
                                             : error / epsilon);
      }
      const auto worst = std::ranges::max_element(errors) - errors.begin();
      CAPTURE(row.name, dtype, target, wanted[worst]);
      INFO("at " << arguments[0].to_vector<double>()[worst] << ", " << arguments[1].to_vector<double>()[worst] << ", "
                 << arguments[2].to_vector<double>()[worst]);
      CHECK(errors[worst] <= row.bound);
    }
  }
}

}  // namespace
}  // namespace kroton::testing
