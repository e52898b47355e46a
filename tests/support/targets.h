#pragma once

#include <kroton/function.h>

#include <array>
#include <ostream>

#include "support/helpers.h"

namespace kroton::testing {

/// What native code is made for.
struct TargetSettings {
  const char* cpu = "native";
  int vector_bits = 0;
  int threads = 2;

  /// A FastRun function with these settings.
  Function compile(const List<In>& inputs, const Variables& outputs, const Updates& updates = {}) const {
    const ScopedConfig restored;
    config().cpu = cpu;
    config().vector_bits = vector_bits;
    config().threads = threads;
    return function(inputs, outputs, {.updates = updates, .on_unused_input = Policy::Ignore, .mode = Mode::FastRun});
  }

  friend std::ostream& operator<<(std::ostream& out, const TargetSettings& target) {
    return out << "cpu=" << target.cpu << ", vector_bits=" << target.vector_bits << ", threads=" << target.threads;
  }
};

/// Every vector width, and a CPU without FMA, rounding or masked instructions.
inline constexpr std::array every_target{
    TargetSettings{.vector_bits = 512},
    TargetSettings{.vector_bits = 256},
    TargetSettings{.vector_bits = 128},
#ifdef __x86_64__
    TargetSettings{.cpu = "x86-64"},
#endif
};

inline Function reference_function(const List<In>& inputs, const Variables& outputs) {
  return function(inputs, outputs, {.on_unused_input = Policy::Ignore, .mode = Mode::FastCompile});
}

}  // namespace kroton::testing
