#pragma once

// What the compiler makes of a function, as a trace prints it.

#include "support/helpers.h"

namespace kroton::testing {

/// The variant for arguments of these shapes, after the pass. With no shapes, every unknown extent is free.
inline std::string listing_after(const std::string& pass, const List<In>& inputs, const Variables& outputs,
                                 const std::vector<Shape>& shapes = {}) {
  return printed_by([&] {
    const Function f = function(inputs, outputs, {.mode = Mode::FastRun, .trace_rewrites = {pass}});
    if (shapes.empty()) {
      debugprint(f);
    } else {
      f.compile(shapes);
    }
  });
}

/// Whether a kernel's title in `debugprint` has this text.
inline bool has_kernel(const Function& function, const std::string& text) {
  return debugprint(function).find(text) != std::string::npos;
}

}  // namespace kroton::testing
