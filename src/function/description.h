#pragma once

// A plain description of a function, so that code which prints functions need not know how they are compiled.

#include <kroton/function.h>

#include <string>
#include <vector>

namespace kroton {

/// What a function's optimised graph looks like, for printing.
struct FunctionDescription {
  struct Update {
    Variable shared;
    Variable value;
    bool in_place = false;
  };
  struct Kernel {
    /// The kernel's kind and loop extents, such as "product [60, 500] over [784]".
    std::string title;
    /// The variables that the kernel computes. A cheap variable may be in several kernels. A view is only index
    /// arithmetic, and is in no kernel.
    std::vector<Variable> computes;
    /// How many loops enclose the kernel.
    int loop_depth = 0;
  };

  std::string name;
  Mode mode = Mode::FastRun;
  Device device = Device::Cpu;
  bool has_outputs_on_device = false;
  std::vector<Variable> inputs;
  std::vector<Variable> outputs;
  std::vector<Update> updates;
  /// In the order that they run in the newest variant. FastCompile has none.
  std::vector<Kernel> kernels;
};

FunctionDescription describe(const Function& function);

}  // namespace kroton
