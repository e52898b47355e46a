#include "function/debug_call.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "graph/diagnostics.h"
#include "graph/site.h"

namespace kroton {
namespace {

/// A run's results, or the error that its values or shapes caused.
struct Outcome {
  std::vector<Tensor> results;
  std::exception_ptr error;
  std::string message;
};

Outcome attempt(const std::function<std::vector<Tensor>()>& run) {
  try {
    return {run(), nullptr, ""};
  } catch (const CompilationError&) {
    throw;
  } catch (const MemoryError&) {
    throw;
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    return {{}, std::current_exception(), error.what()};
  }
}

/// Infinite where only one of them is finite, or they are different non-finite values.
double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : HUGE_VAL;
}

/// The element in which two tensors of one shape differ most, and by how much.
std::pair<std::int64_t, double> largest_difference(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape()) return {0, HUGE_VAL};
  std::pair<std::int64_t, double> worst{0, 0};
  const std::vector<double> x = a.to_vector<double>();
  const std::vector<double> y = b.to_vector<double>();
  for (std::int64_t i = 0; i < a.size(); ++i) {
    if (const double apart = distance(x[i], y[i]); apart > worst.second) worst = {i, apart};
  }
  // Integers too large for a double to tell apart.
  if (worst.second == 0 && !is_float(a.dtype()) && a != b) worst.second = 1;
  return worst;
}

double rounding_allowance(const Tensor& expected) {
  if (!is_float(expected.dtype())) return 0;
  const bool is_single = expected.dtype() == DType::Float32;
  double largest = 0;
  for (const double value : expected.to_vector<double>())
    largest = std::max(largest, std::isfinite(value) ? std::abs(value) : 0);
  const double smallest_normal = is_single ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min();
  return largest * (is_single ? 1e-5 : 1e-12) + smallest_normal;
}

/// Moves each float by up to a few units in the last place, as another order of operations might.
void jitter(Tensor& tensor, std::mt19937& random) {
  visit_dtype(tensor.dtype(), [&]<class T>(T) {
    if constexpr (std::is_floating_point_v<T>) {
      std::uniform_real_distribution<T> units(-8, 8);
      for (T& value : tensor.data<T>()) value *= 1 + units(random) * std::numeric_limits<T>::epsilon();
    }
  });
}

/// How far each result moves when every value in the graph is jittered: large if the graph is ill-conditioned.
std::vector<double> sensitivities(const ReferenceCall& reference, std::span<const Tensor* const> leaves,
                                  std::span<const Tensor> expected) {
  constexpr unsigned runs = 4;
  std::vector<double> moved(expected.size());
  for (unsigned seed = 1; seed <= runs; ++seed) {
    std::mt19937 random(seed);
    std::vector<Tensor> jittered;
    for (const Tensor* leaf : leaves) jitter(jittered.emplace_back(leaf->copy()), random);
    std::vector<const Tensor*> pointers;
    for (const Tensor& leaf : jittered) pointers.push_back(&leaf);
    const Outcome outcome =
        attempt([&] { return reference.run(pointers, [&](const Apply&, Tensor& value) { jitter(value, random); }); });
    for (std::size_t i = 0; i < moved.size(); ++i) {
      moved[i] =
          std::max(moved[i], outcome.error ? HUGE_VAL : largest_difference(outcome.results[i], expected[i]).second);
    }
  }
  return moved;
}

[[noreturn]] void report_mismatch(const FunctionGraph& graph, int result, const Tensor& native,
                                  const Tensor& expected) {
  const std::optional<int> leaf = graph.updated_leaves[result];
  const std::string what = leaf ? "the update of " + brief(graph.leaves[*leaf]) : fmt::format("output {}", result);
  if (native.shape() != expected.shape()) {
    reject<MismatchError>("{}, {}, has the shape {} in native code and {} in the reference", what,
                          graph.results[result], native.shape(), expected.shape());
  }
  const std::int64_t at = largest_difference(native, expected).first;
  reject<MismatchError>("element {} of {}, {}, is {} in native code and {} in the reference", at, what,
                        graph.results[result], native.to_vector<double>()[at], expected.to_vector<double>()[at]);
}

}  // namespace

void run_and_compare(const FunctionGraph& graph, NativeCall& native, const ReferenceCall& reference, CallState& state,
                     Outputs& outputs) {
  const std::vector<const Tensor*> leaves = state.leaves;
  const Outcome expected = attempt([&] { return reference.run(leaves); });
  Outcome found = attempt([&] {
    Outputs own;
    state.use_copies_of_targets();
    native.run(state, own);
    std::vector<Tensor> results(std::make_move_iterator(own.begin()), std::make_move_iterator(own.end()));
    for (Tensor* target : state.targets) results.push_back(std::move(*target));
    return results;
  });
  state.use_shared_values();

  if (found.error && expected.error) std::rethrow_exception(found.error);
  if (found.error || expected.error) {
    reject<MismatchError>("only {} fails: {}", found.error ? "native code" : "the reference",
                          found.message + expected.message);
  }
  constexpr double margin = 16;
  std::vector<double> sensitivity;
  for (int i = 0; i < std::ssize(found.results); ++i) {
    const double apart = largest_difference(found.results[i], expected.results[i]).second;
    if (apart <= rounding_allowance(expected.results[i])) continue;
    if (sensitivity.empty()) sensitivity = sensitivities(reference, leaves, expected.results);
    if (apart > margin * sensitivity[i]) report_mismatch(graph, i, found.results[i], expected.results[i]);
  }
  state.commit_all(std::move(found.results), outputs);
}

}  // namespace kroton
