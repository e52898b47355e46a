#include "debug/nan/taint.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "ops/effects/side_effects.h"
#include "ops/elementwise/scalar_op.h"

namespace kroton {
namespace {

template <class T>
struct Floats {
  using Limits = std::numeric_limits<T>;
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

  static constexpr std::array<T, 3> non_finite{Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity()};
  static constexpr Bits first_taint = std::bit_cast<Bits>(Limits::quiet_NaN()) + 0x2B7A1C;

  static bool is_tainted(T x) { return std::bit_cast<Bits>(x) - first_taint < non_finite.size(); }
  static T tainted(T x) { return std::bit_cast<T>(first_taint + (std::isnan(x) ? 0 : x > 0 ? 1 : 2)); }
  static T untainted(T x) { return is_tainted(x) ? non_finite[std::bit_cast<Bits>(x) - first_taint] : x; }

  /// Works in blocks without a branch, which compilers vectorise, because every call under `nan_guard` pays for this.
  static bool are_finite(std::span<const T> values) {
    constexpr std::size_t block = 64;
    constexpr auto exponent = std::bit_cast<Bits>(Limits::infinity());
    constexpr auto one_in_exponent = std::bit_cast<Bits>(Limits::min());
    Bits sums = 0;
    for (; values.size() >= block; values = values.subspan(block)) {
      for (std::size_t i = 0; i < block; ++i) sums |= (std::bit_cast<Bits>(values[i]) & exponent) + one_in_exponent;
    }
    // Only an exponent of all ones carries into the sign.
    return !std::signbit(std::bit_cast<T>(sums)) && std::ranges::all_of(values, [](T x) { return std::isfinite(x); });
  }
};

/// Calls `action` with a value of the tensor's element type, if that is a float.
template <class Action>
void if_floats(const Tensor& tensor, Action action) {
  if (!is_float(tensor.dtype())) return;
  if (detail::by_precision(tensor.dtype(), true, false)) return action(float());
  action(double());
}

template <class T, class Predicate>
std::optional<std::int64_t> first_in(std::span<const T> values, Predicate holds) {
  const auto found = std::ranges::find_if(values, holds);
  return found != values.end() ? std::optional(found - values.begin()) : std::nullopt;
}

/// Which non-finite elements to keep. The others become 1, for which nearly every op has a result.
enum class Keep : std::uint8_t { All, Tainted, None };

Tensor keeping(Keep keep, const Tensor& tensor) {
  Tensor copy = tensor.copy();
  if_floats(copy, [&]<class T>(T) {
    for (T& x : copy.data<T>()) {
      const bool stays = std::isfinite(x) || keep == Keep::All || (keep == Keep::Tainted && Floats<T>::is_tainted(x));
      x = stays ? Floats<T>::untainted(x) : 1;
    }
  });
  return copy;
}

void evaluate_keeping(Keep keep, const Apply& node, const Evaluation& evaluation, std::span<Tensor> results) {
  std::vector<Tensor> copies(evaluation.inputs.size());
  std::vector<const Tensor*> inputs(copies.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (evaluation.inputs[i] == nullptr) continue;
    copies[i] = keeping(keep, *evaluation.inputs[i]);
    inputs[i] = &copies[i];
  }
  primitive_of(node).evaluate({evaluation.shapes, inputs, results});
}

/// The node's results for inputs that are altered as `keep` says. Returns nothing if the op rejects those inputs.
std::optional<std::vector<Tensor>> results_keeping(Keep keep, const Apply& node, const Evaluation& evaluation) {
  std::vector<Tensor> results;
  for (const Tensor& result : evaluation.results) results.push_back(result.copy());
  try {
    evaluate_keeping(keep, node, evaluation, results);
    return results;
  } catch (const Error&) {
    return std::nullopt;
  } catch (const CallbackFailure&) {
    return std::nullopt;
  }
}

/// Taints each non-finite element that the tainted inputs alone are enough to cause. Exception: an element stays
/// untainted if the op gives the same value without those inputs, as in a division by 0 beside a NaN. `with` and
/// `without` are the op's results with and without the tainted inputs.
void pass_on_taint(const Apply& node, Tensor& result, const Tensor& with, const Tensor& without) {
  // If a factorisation gives NaN without the tainted inputs, the likely cause is that the substituted 1s have made its
  // matrix singular.
  const bool ones_may_fail = scalar_op_of(node) == nullptr;
  if_floats(result, [&]<class T>(T) {
    const std::span<T> values = result.data<T>();
    for (std::size_t i = 0; i < values.size(); ++i) {
      const T a = with.data<T>()[i];
      const T b = without.data<T>()[i];
      const bool is_own = a == b || (std::isnan(a) && std::isnan(b) && !ones_may_fail);
      if (!std::isfinite(values[i]) && !std::isfinite(a) && !is_own) values[i] = Floats<T>::tainted(values[i]);
    }
  });
}

}  // namespace

std::optional<std::int64_t> first_non_finite(const Tensor& tensor) {
  std::optional<std::int64_t> first;
  if_floats(tensor, [&]<class T>(T) {
    if (!Floats<T>::are_finite(tensor.data<T>()))
      first = first_in(tensor.data<T>(), [](T x) { return !std::isfinite(x); });
  });
  return first;
}

std::optional<std::int64_t> first_tainted(const Tensor& tensor) {
  std::optional<std::int64_t> first;
  if_floats(tensor, [&]<class T>(T) { first = first_in(tensor.data<T>(), Floats<T>::is_tainted); });
  return first;
}

void taint_non_finite(Tensor& tensor) {
  if_floats(tensor, [&]<class T>(T) {
    for (T& x : tensor.data<T>()) x = std::isfinite(x) ? x : Floats<T>::tainted(Floats<T>::untainted(x));
  });
}

Tensor untainted(const Tensor& tensor) { return keeping(Keep::All, tensor); }

void evaluate_with_taint(const Apply& node, const Evaluation& evaluation) {
  const auto is_tainted = [](const Tensor* input) { return input != nullptr && first_tainted(*input).has_value(); };
  if (std::ranges::none_of(evaluation.inputs, is_tainted)) return primitive_of(node).evaluate(evaluation);

  evaluate_keeping(Keep::All, node, evaluation, evaluation.results);
  const auto with = results_keeping(Keep::Tainted, node, evaluation);
  const auto without = results_keeping(Keep::None, node, evaluation);
  for (std::size_t i = 0; i < evaluation.results.size(); ++i) {
    if (with && without) {
      pass_on_taint(node, evaluation.results[i], (*with)[i], (*without)[i]);
    } else {
      taint_non_finite(evaluation.results[i]);
    }
  }
}

}  // namespace kroton
