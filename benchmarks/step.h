#pragma once

#include <kroton/kroton.h>

#include <map>
#include <string>
#include <vector>

#include "workloads.h"

namespace kroton::bench {

/// A workload as a function with default settings, ready to call. The workload must outlive it.
class Step {
 public:
  explicit Step(const Workload& workload, bool free_batch = false);

  /// What `into` does, for a list of arguments that is only known at run time.
  void operator()() { function_.call_into(outputs_, arguments_); }

  /// Compiles without running.
  void compile();

  /// The sum of the absolute values of the last call's output.
  double check() const;
  /// For each trained parameter, the sum of the absolute differences between its elements and their first values.
  std::map<std::string, double> moved() const;

 private:
  const Workload* workload_;
  std::vector<Shared> params_;
  Function function_;
  std::vector<Argument> arguments_;
  Outputs outputs_;
};

}  // namespace kroton::bench
