#pragma once

// Checks of what the rest of the compiler takes for granted about scalars, kernels and programs. Each throws a
// `Malformed` that says which rule is broken, and where.

#include <stdexcept>
#include <string>

#include "codegen/ir/kernel.h"
#include "codegen/ir/program.h"

namespace kroton::codegen {

class Malformed : public std::logic_error {
 public:
  using logic_error::logic_error;
};

/// Throws a `Malformed` with the message unless the rule holds.
void require(bool holds, std::string_view message);

/// What may appear in the expressions at some place.
struct ScalarScope {
  const Program& program;
  /// The loop axes that have an index here.
  AxisSet axes = 0;
  /// Whether the expressions may read memory by coordinates, read what their nest writes, or use the carried value.
  bool allows_reads = false;
  bool allows_reloads = false;
  bool allows_carried = false;
};

void verify(std::span<const Scalar> expressions, const ScalarScope& scope);
/// The same for an expression that must have this dtype.
void verify(Scalar expression, DType dtype, const ScalarScope& scope);
void verify(const Kernel& kernel, const Program& program, bool allows_reads);
/// With `has_memory_plan`, each buffer that is used must have its place.
void verify(const Program& program, bool has_memory_plan);

}  // namespace kroton::codegen
