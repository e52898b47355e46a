#pragma once

// The workloads of peers/workloads.py, with the same formulas, dtypes, layouts and values.

#include <kroton/kroton.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sizes.h"

namespace kroton::bench {

using Arrays = std::vector<std::pair<std::string, Tensor>>;
using Symbols = std::map<std::string, Variable>;

/// How far results may be from the expected ones, relatively. These are the limits of peers/compare.
struct Tolerance {
  double check = 1e-4;
  double moved = 1e-4;
};

struct Workload {
  /// Shared variables.
  Arrays params;
  /// Arguments of every call.
  Arrays data;
  std::function<Variable(const Symbols& params, const Symbols& data)> loss;
  /// If set, each call also does p -= rate * d loss / d p for every parameter.
  std::optional<double> rate{};
  /// If set, that takes the velocity v = momentum * v + d loss / d p in place of the gradient.
  std::optional<double> momentum{};
  Tolerance tolerance{};
  /// The work of a step, in a unit of the workload's own: only ratios between its sizes mean anything.
  double work = 1;
  /// For each argument that has one, the axis of the batch.
  std::map<std::string, int> batch_axes{};
};

Workload gomoku_infer(Size size);
Workload gomoku_train(Size size);
Workload transformer(Size size);
Workload heat(Size size);
Workload nbody(Size size);

/// The twelve that run by default, in the order of peers/workloads.py.
std::vector<std::string> workload_names();
/// Those that run only when they are named.
std::vector<std::string> extra_workload_names();
/// An unknown name is an error that lists the right ones.
Workload make_workload(const std::string& name, Size size = Size::Default);

/// Unlike any of the above: its first call pays for one-time set-up.
Workload trivial_workload();

}  // namespace kroton::bench
