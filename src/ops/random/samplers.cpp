// A seed must give the same draws in every mode, so each method is one template. On `Scalar` it is generated code with
// Kroton's own math, and on `double` it is the reference, with the math of <cmath> and Boost.

#include "ops/random/samplers.h"

#include <bit>
#include <cmath>
#include <tuple>

#include "codegen/math/floats.h"
#include "codegen/math/math.h"
#include "codegen/math/special.h"
#include "ops/elementwise/boost_references.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/random/threefry.h"

namespace kroton {
namespace {

namespace math = codegen::math;
using codegen::select;
using math::exp;
using math::log;
using math::log1p;
using math::ndtri;
using reference::ndtri;
using std::abs;
using std::exp;
using std::floor;
using std::log;
using std::log1p;
using std::sqrt;

double select(bool condition, double x, double y) { return condition ? x : y; }
bool both(bool a, bool b) { return a && b; }
Scalar both(Scalar a, Scalar b) { return a & b; }

/// Uniform number `index` of the seed's sequence, as an odd multiple of 2^-53.
double fraction(double seed, double index) {
  const std::uint64_t bits = threefry_bits(std::bit_cast<std::uint64_t>(seed), std::bit_cast<std::uint64_t>(index));
  return (static_cast<double>(bits >> 12) + 0.5) * 0x1p-52;
}

Scalar fraction(Scalar seed, Scalar index) {
  const Scalar bits = threefry_bits(math::unsigned_bits(seed), math::unsigned_bits(index));
  return bitcast((bits >> 12) | math::unsigned_bits(seed.like(1)), DType::Float64) - (1 - 0x1p-53);
}

Scalar log_poisson(Scalar k, Scalar mean) { return math::log_gamma_factor(k, mean); }
double log_poisson(double k, double mean) { return log(reference::gamma_density(k + 1, mean)); }

/// Up to a term that does not depend on `k`.
Scalar log_binomial(Scalar k, Scalar n, Scalar p) { return log_poisson(k, n * p) + log_poisson(n - k, n * (1 - p)); }
double log_binomial(double k, double n, double p) { return log(reference::beta_density(k + 1, n - k + 1, p)); }

/// A method is a step on a state, which returns whether another step follows. This is the state of one that rejects.
template <class T>
struct State {
  explicit State(std::span<T> all) : result(all[0]), count(all[1]), seed(all[2]), parameters(all.subspan(3)) {}

  /// Two new uniform numbers.
  std::pair<T, T> next_fractions() {
    count = count + 2;
    return {fraction(seed, count - 1), fraction(seed, count)};
  }

  /// NaN is never accepted, so the trials have a limit.
  auto is_rejected(auto is_accepted) const { return select(is_accepted, max_count, count) < max_count; }

  static constexpr double max_count = 1000;
  T& result;
  T& count;
  T& seed;
  std::span<T> parameters;
};

/// Marsaglia and Tsang's method. The parameter is the shape.
template <class T>
auto gamma_trial(std::span<T> all) {
  State<T> state(all);
  const auto [u, v] = state.next_fractions();
  const T d = state.parameters[0] - 1.0 / 3;
  const T x = ndtri(u);
  const T w = x / sqrt(9 * d);
  const T excess = w * (3 + w * (3 + w));
  state.result = d * ((1 + w) * (1 + w) * (1 + w));
  // The first two terms of the logarithm would cancel for a huge shape.
  const T bound = select(abs(w) < 0x1p-16, -0.75 * d * (w * w) * (w * w), 0.5 * x * x + d * (3 * log1p(w) - excess));
  return state.is_rejected(log(v) < bound);
}

/// Inversion, by a search from 0 up. `rest` is what is left of the uniform number, and `probability` is that of `k`.
template <class T>
auto search_step(std::span<T> all) {
  const auto [k, rest, probability, first_ratio, decline] = std::tie(all[0], all[1], all[2], all[3], all[4]);
  const auto goes_on = both(rest > probability, probability > 0x1p-70);
  rest = rest - probability;
  probability = probability * (first_ratio - decline * k) / (k + 1);
  k = select(both(goes_on, probability > 0), k + 1, k);
  return goes_on;
}

/// Hörmann's transformed rejection, PTRS. `a` and `b` are the paper's names for the shape of the hat.
template <class T>
auto poisson_trial(std::span<T> all) {
  State<T> state(all);
  const T mean = state.parameters[0];
  const auto [first, v] = state.next_fractions();
  const T u = first - 0.5;
  const T edge = 0.5 - abs(u);
  const T b = 0.931 + 2.53 * sqrt(mean);
  const T a = 0.02483 * b - 0.059;
  const T k = state.result = floor((2 * a / edge + b) * u + mean + 0.43);
  const T height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b);
  return state.is_rejected(both(k >= 0, log(height) <= log_poisson(k, mean)));
}

/// His BTRS, for `n` trials of probability `p`.
template <class T>
auto binomial_trial(std::span<T> all) {
  State<T> state(all);
  const auto [n, p, log_at_mode] = std::tie(state.parameters[0], state.parameters[1], state.parameters[2]);
  const auto [first, v] = state.next_fractions();
  const T u = first - 0.5;
  const T edge = 0.5 - abs(u);
  const T spread = sqrt(n * p * (1 - p));
  const T b = 1.15 + 2.53 * spread;
  const T a = 0.0248 * b + 0.01 * p - 0.0873;
  const T k = state.result = floor((2 * a / edge + b) * u + n * p + 0.5);
  const T height = v * (2.83 + 5.1 / b) * spread / (a / (edge * edge) + b);
  return state.is_rejected(both(both(k >= 0, k <= n), log(height) <= log_binomial(k, n, p) - log_at_mode));
}

template <Scalar (*Generated)(std::span<Scalar>), bool (*Reference)(std::span<double>)>
struct Method {
  static Scalar run(const std::vector<Scalar>& state) {
    static constexpr codegen::Iteration iteration{"draw", Generated, 600};
    return iterate(iteration, state);
  }

  static double run(std::vector<double> state) {
    for (bool goes_on = true; goes_on;) goes_on = Reference(state);
    return state.front();
  }
};

template <class T>
std::vector<T> start(T seed, auto... parameters) {
  return {0 * seed, 0 * seed, seed, parameters...};
}

template <class T>
T gamma(T shape, T seed) {
  return Method<gamma_trial<Scalar>, gamma_trial<double>>::run(start(seed, shape));
}

/// Below this mean a search is quicker, and the rejection methods do not hold.
constexpr double min_mean_for_rejection = 10;

template <class T>
T by_search(T seed, T first_probability, T first_ratio, T decline) {
  return Method<search_step<Scalar>, search_step<double>>::run(
      std::vector<T>{0 * seed, seed, first_probability, first_ratio, decline});
}

template <class T>
T poisson_by_rejection(T mean, T seed) {
  // A lane that has no use for the result must end soon too.
  const T large = select(mean >= min_mean_for_rejection, mean, 100);
  return Method<poisson_trial<Scalar>, poisson_trial<double>>::run(start(seed, large));
}

template <class T>
T binomial_by_rejection(T trials, T probability, T seed) {
  const auto is_large = trials * probability >= min_mean_for_rejection;
  const T n = select(is_large, trials, 400);
  const T p = select(is_large, probability, 0.25);
  return Method<binomial_trial<Scalar>, binomial_trial<double>>::run(
      start(seed, n, p, log_binomial(floor((n + 1) * p), n, p)));
}

template <class T>
T poisson_by_search(T mean, T seed) {
  return by_search(seed, select(mean < min_mean_for_rejection, exp(-mean), 1), mean, 0 * seed);
}

template <class T>
T binomial_by_search(T n, T p, T seed) {
  const T odds = p / (1 - p);
  return by_search(seed, select(n * p < min_mean_for_rejection, exp(n * log1p(-p)), 1), n * odds, odds);
}

constexpr auto outlined = codegen::Routine::Emission::Outlined;
constexpr codegen::Routine gamma_routine{"gamma_draw", math::body<gamma<Scalar>>, 600, outlined};
constexpr codegen::Routine small_poisson{"small_poisson_draw", math::body<poisson_by_search<Scalar>>, 300, outlined};
constexpr codegen::Routine large_poisson{"large_poisson_draw", math::body<poisson_by_rejection<Scalar>>, 900, outlined};
constexpr codegen::Routine small_binomial{"small_binomial_draw", math::body<binomial_by_search<Scalar>>, 300, outlined};
constexpr codegen::Routine large_binomial{"large_binomial_draw", math::body<binomial_by_rejection<Scalar>>, 1800,
                                          outlined};

constexpr ScalarOp gamma_op{
    .name = "gamma_draw",
    .value = [](Scalar shape, Scalar seed) { return call(gamma_routine, {shape, seed}); },
    .slopes = {[](const Variable& shape, const Variable&, const Variable& z) {
      return -detail::elementwise("gammainc_by_a", {shape, z}) / detail::elementwise("gamma_density", {shape, z});
    }},
    .reference = [](double shape, double seed) { return gamma(shape, seed); },
};

constexpr ScalarOp poisson_op{
    .name = "poisson_draw",
    .value =
        [](Scalar mean, Scalar seed) {
          return rarely(mean >= min_mean_for_rejection, large_poisson, {mean, seed}, call(small_poisson, {mean, seed}));
        },
    .reference =
        [](double mean, double seed) {
          return mean >= min_mean_for_rejection ? poisson_by_rejection(mean, seed) : poisson_by_search(mean, seed);
        },
};

constexpr ScalarOp binomial_op{
    .name = "binomial_draw",
    .value =
        [](Scalar n, Scalar p, Scalar seed) {
          return rarely(n * p >= min_mean_for_rejection, large_binomial, {n, p, seed},
                        call(small_binomial, {n, p, seed}));
        },
    .reference =
        [](double n, double p, double seed) {
          return n * p >= min_mean_for_rejection ? binomial_by_rejection(n, p, seed) : binomial_by_search(n, p, seed);
        },
};

Variable sample(const ScalarOp& op, std::vector<Variable> operands) {
  for (Variable& operand : operands) operand = cast(operand, DType::Float64);
  return kroton::apply(op, std::move(operands));
}

}  // namespace

Variable sample_gamma(const Variable& shape, const Variable& seed) { return sample(gamma_op, {shape, seed}); }
Variable sample_poisson(const Variable& mean, const Variable& seed) { return sample(poisson_op, {mean, seed}); }

Variable sample_binomial(const Variable& trials, const Variable& probability, const Variable& seed) {
  return sample(binomial_op, {trials, probability, seed});
}

Loaders sampler_loaders() {
  Loaders loaders;
  for (const ScalarOp* op : {&gamma_op, &poisson_op, &binomial_op})
    loaders[op->name] = [op](const SavedNode& node) { return sample(*op, node.inputs(op->value.arity())); };
  return loaders;
}

}  // namespace kroton
