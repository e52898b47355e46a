#include "debug/mismatch/agreement.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "ops/core/primitive.h"
#include "ops/effects/side_effects.h"
#include "ops/reduce/reduce.h"

namespace kroton {
namespace {

/// Both are in units in the last place: the error that any element may have, and how far jitter moves a value.
constexpr double plain_rounding = 64;
constexpr double jitter_size = 8;
/// A difference is explained if it is at most this many times the change that jitter causes.
constexpr double margin = 16;
constexpr unsigned jittered_pairs = 4;

/// The distance between a non-finite value and any different value is infinite.
double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : HUGE_VAL;
}

/// The distance between each pair of elements, or 0 if it is within `units_allowed`. If the shapes differ, the result
/// is a single infinite distance.
std::vector<double> distances(const Tensor& found, const Tensor& expected, double units_allowed) {
  if (found.shape() != expected.shape()) return {HUGE_VAL};
  std::vector<double> apart(found.size());
  visit_dtype(found.dtype(), [&]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    const std::span<const T> a = found.data<T>();
    const std::span<const T> b = expected.data<T>();
    for (std::size_t i = 0; i < apart.size(); ++i) {
      if constexpr (std::is_floating_point_v<T>) {
        const double allowed =
            std::isfinite(b[i]) ? units_allowed * Limits::epsilon() * std::abs(b[i]) + Limits::min() : 0;
        apart[i] = distance(a[i], b[i]) <= allowed ? 0 : distance(a[i], b[i]);
      } else {
        apart[i] = a[i] == b[i] ? 0 : std::max(distance(static_cast<double>(a[i]), static_cast<double>(b[i])), 1.0);
      }
    }
  });
  return apart;
}

/// An op that only picks elements is exact. It must not be jittered, because `argmax` looks for the maximum among the
/// elements by equality.
bool rounds(const Apply& node) { return !primitive_of(node).only_moves_elements() && !is_extreme(node); }

/// Returns nothing if the jitter makes the run fail.
std::optional<std::vector<Tensor>> run_jittered(const ReferenceCall& reference, std::span<const Tensor* const> leaves,
                                                unsigned seed, double direction) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<double> units(-jitter_size, jitter_size);
  const auto jitter = [&](Tensor& tensor, bool in_norm = false) {
    visit_dtype(tensor.dtype(), [&]<class T>(T) {
      if constexpr (std::is_floating_point_v<T>) {
        T largest = 0;
        for (const T value : tensor.data<T>())
          largest = in_norm && std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
        for (T& value : tensor.data<T>()) {
          const double change = direction * units(random) * std::numeric_limits<T>::epsilon();
          value = in_norm ? value + static_cast<T>(change) * largest : value * static_cast<T>(1 + change);
        }
      }
    });
  };
  std::vector<Tensor> jittered;
  for (const Tensor* leaf : leaves) jitter(jittered.emplace_back(leaf->copy()));
  try {
    return reference.run(pointers_to(jittered), [&](const Apply& node, const Evaluation& evaluation) {
      const Primitive& op = primitive_of(node);
      std::vector<const Tensor*> operands(evaluation.inputs.begin(), evaluation.inputs.end());
      // A factorisation is that of a nearby matrix, whose factors are quite different where they are not unique.
      Tensor nearby;
      if (op.errs_in_norm()) {
        nearby = operands[0]->copy();
        jitter(nearby, true);
        operands[0] = &nearby;
      }
      op.evaluate({evaluation.shapes, operands, evaluation.results});
      if (!rounds(node)) return;
      for (Tensor& result : evaluation.results) jitter(result, op.errs_in_norm());
    });
  } catch (const Error&) {
    return std::nullopt;
  } catch (const CallbackFailure&) {
    return std::nullopt;
  }
}

std::optional<Disagreement> first_in(std::span<const std::vector<double>> unexplained) {
  for (int result = 0; result < std::ssize(unexplained); ++result) {
    const auto worst = std::ranges::max_element(unexplained[result]);
    if (worst != unexplained[result].end() && *worst > 0)
      return Disagreement{result, worst - unexplained[result].begin()};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Disagreement> find_disagreement(std::span<const Tensor> found, std::span<const Tensor> expected,
                                              const ReferenceCall& reference, std::span<const Tensor* const> leaves) {
  std::vector<std::vector<double>> unexplained;
  for (std::size_t i = 0; i < found.size(); ++i)
    unexplained.push_back(distances(found[i], expected[i], plain_rounding));

  // The runs come in pairs with opposite jitter. If rounding could flip a comparison, one run of the pair flips it.
  for (unsigned run = 0; run < 2 * jittered_pairs && first_in(unexplained); ++run) {
    const auto jittered = run_jittered(reference, leaves, run / 2, run % 2 == 0 ? 1 : -1);
    for (std::size_t i = 0; i < found.size() && jittered; ++i) {
      const std::vector<double> moved = distances((*jittered)[i], expected[i], 0);
      const bool changes_shape = (*jittered)[i].shape() != expected[i].shape();
      if (!changes_shape && found[i].shape() != expected[i].shape()) continue;
      for (std::size_t k = 0; k < unexplained[i].size(); ++k) {
        if (changes_shape || unexplained[i][k] <= margin * moved[k]) unexplained[i][k] = 0;
      }
    }
  }
  return first_in(unexplained);
}

}  // namespace kroton
