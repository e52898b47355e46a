#include "support/exactness.h"

#include <fmt/format.h>
#include <kroton/kroton.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>

#include "graph/traversal.h"
#include "support/targets.h"

namespace kroton::testing {
namespace {

/// Bounds every partial result within the op.
Variable magnitude_of(const Variable& x) {
  static const std::set<std::string_view> accumulating{"cumsum",     "dot", "inc_subtensor", "prod",
                                                       "recurrence", "sum", "sum_to"};
  if (!accumulating.contains(x.node().op().name())) return abs(x);
  std::vector<Variable> inputs = x.node().inputs();
  for (Variable& input : inputs) input = is_float(input.dtype()) ? abs(input) : input;
  return x.node().with_inputs(inputs)->output(x.index());
}

/// 1 if the finite elements are all whole, 1/16 if they are multiples of that, and otherwise 0.
Variable grain_of(const Variable& x) {
  const auto is_whole = [](const Variable& y) { return all(floor(y) == y || isnan(y)); };
  return where(is_whole(x), 1.0, where(is_whole(x * 16), 1.0 / 16, 0.0));
}

/// Whether every multiple of the inputs' grains up to the op's magnitude is a float.
Variable does_not_round(const Variable& x, std::span<const Variable> inputs) {
  Variable limit = x.dtype() == DType::Float32 ? 0x1p24 : 0x1p53;
  for (const Variable& input : inputs) {
    if (is_float(input.dtype())) limit *= grain_of(input);
  }
  const Variable magnitude = magnitude_of(x);
  return grain_of(x) > 0 && !any(isfinite(magnitude) && magnitude >= limit);
}

std::span<const Variable> examined_inputs(const Variable& x) {
  const Apply& node = x.node();
  return node.op().name() == "rint" ? node.inputs().front().node().inputs() : node.inputs();
}

}  // namespace

std::string difference(const Tensor& found, const Tensor& expected) {
  if (found.dtype() != expected.dtype() || found.shape() != expected.shape()) {
    return fmt::format("it is {}, not {}", to_string(Type{found.dtype(), found.shape()}),
                       to_string(Type{expected.dtype(), expected.shape()}));
  }
  if (found == expected) return {};
  return visit_dtype(found.dtype(), [&]<class T>(T) {
    const T* const x = found.data<T>().data();
    const T* const y = expected.data<T>().data();
    std::vector<std::int64_t> wrong;
    for (std::int64_t i = 0; i < found.size(); ++i) {
      if (x[i] != y[i] && !(std::isnan(x[i]) && std::isnan(y[i]))) wrong.push_back(i);
    }
    if (wrong.empty()) return std::string();
    return fmt::format("{} elements of {} differ; number {} is {}, not {}", wrong.size(), to_string(found.shape()),
                       wrong.front(), x[wrong.front()], y[wrong.front()]);
  });
}

bool is_exact(const Variable& result, const List<In>& inputs, std::span<const Tensor> arguments) {
  Variable exact = true;
  for (const Variable& x : post_order({&result, 1}, examined_inputs)) {
    if (is_float(x.dtype())) exact = exact && does_not_round(x, examined_inputs(x));
  }
  return reference_function(inputs, {exact}).call(arguments)[0].item<bool>();
}

}  // namespace kroton::testing
