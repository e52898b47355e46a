#pragma once

// Fourier transforms of *smooth* lengths, which are those that have only small prime factors. A complex vector is a
// matrix of two columns. No transform is scaled.

#include "codegen/ir/procedure.h"

namespace kroton::codegen::fourier {

/// A constant length may have larger factors than a free one, whose code must hold every radix.
Scalar is_smooth(Scalar length);

/// The two parts of e^(-2 pi i turns / whole), in float64. `turns` must be from 0 to `whole`.
Scalar root_of_unity(Scalar turns, Scalar whole, Scalar part);

/// The transforms read their factors from a matrix of this many rows.
inline constexpr int twiddle_rows = 4;
Scalar twiddle_columns(Scalar length, int lanes);
Scalar twiddle(Scalar length, int lanes, Scalar row, Scalar column);

/// From a complex vector and the twiddles for its length to its transform. `backward` turns the other way round.
extern const Algorithm forward;
extern const Algorithm backward;
/// For a real vector of a constant length 2 m, which is given as m complex numbers. A third input has two rows, with
/// `root_of_unity(k, 2 m)` for k up to m. It gives the terms from 0 to m.
extern const Algorithm real_forward;

}  // namespace kroton::codegen::fourier
