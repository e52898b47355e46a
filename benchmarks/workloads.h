#pragma once

// The workloads of peers/workloads.py, with the same formulas, dtypes, layouts and values.

#include <kroton/kroton.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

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
};

Workload gomoku_infer();
Workload gomoku_train();

/// In the order of peers/workloads.py.
std::vector<std::string> workload_names();
/// An unknown name is an error that lists the right ones.
Workload make_workload(const std::string& name);

/// Unlike any of the above: its first call pays for one-time set-up.
Workload trivial_workload();

}  // namespace kroton::bench
