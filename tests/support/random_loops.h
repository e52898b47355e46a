#pragma once

#include <kroton/kroton.h>

#include <cstdint>

#include "support/unrolling.h"

namespace kroton::testing {

/// What a random program starts from. Its vectors have one extent, and its matrices have a few rows of that extent.
struct ProgramLeaves {
  Variable scalar;
  Variable vector;
  Variable other_vector;
  Variable matrix;
  /// Sequences of one length.
  Variable scalars;
  Variable vectors;
  /// An int64 that is not negative.
  Variable integer;
  /// A square matrix of the vectors' extent. If it is defined, much of the program is products of such matrices.
  Variable square{};
};

/// A scalar, a vector and a matrix, computed through loops and branches. One seed is one program, whatever `flow` is.
/// Its values stay near 1 and are smooth, except where a condition changes.
Variables random_program(std::uint64_t seed, const ProgramLeaves& leaves, const ControlFlow& flow);

}  // namespace kroton::testing
