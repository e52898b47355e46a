// Products of pivots, and cofactors, whose partial results may lie far outside the range of their dtype.

#include <cmath>

#include "codegen/linalg/algorithms.h"
#include "codegen/linalg/blocks.h"
#include "codegen/math/floats.h"

namespace kroton::codegen {
namespace {

using namespace math;

/// fraction * 2^exponent. The exponent is an integer of the fraction's width.
struct WideNumber {
  Scalar fraction;
  Scalar exponent;
};

/// The fraction's magnitude is in [1, 2), unless `x` is 0, infinite or NaN.
WideNumber split(Scalar x) {
  const int digits = fraction_bits.of(x);
  const Scalar is_denormal = abs(x) < smallest_normal.of(x);
  const Scalar bits = bits_of(select(is_denormal, x * std::ldexp(1.0, digits), x));
  const Scalar mask = bits_of(x.like(infinity));
  const Scalar exponent = ((bits & mask) >> digits) - exponent_bias.of(x) - select(is_denormal, bits.like(digits), 0);
  const Scalar is_plain = (x != 0) & (abs(x) < infinity);
  return {select(is_plain, bitcast((bits & ~mask) | bits_of(x.like(1)), x.dtype()), x), select(is_plain, exponent, 0)};
}

WideNumber operator*(const WideNumber& number, Scalar factor) {
  const WideNumber own = split(factor);
  const Scalar product = number.fraction * own.fraction;
  const Scalar carries = abs(product) >= 2;
  return {select(carries, product / 2, product), number.exponent + own.exponent + cast(carries, own.exponent.dtype())};
}

/// Two powers of two reach from the smallest denormal to infinity.
Scalar value_of(const WideNumber& number) {
  const Scalar x = number.fraction;
  const int limit = 2 * (exponent_bias.of(x) - 1);
  const Scalar exponent = min(max(number.exponent, -limit), limit);
  const auto power = [&](Scalar n) { return bitcast((n + exponent_bias.of(x)) << fraction_bits.of(x), x.dtype()); };
  return x * power(exponent >> 1) * power(exponent - (exponent >> 1));
}

WideNumber product_of(MatrixCode& code, const Matrix& factors) {
  const WideNumber product{code.let(code.real(1)), code.let(bits_of(code.real(0)))};
  code.loop(0, factors.rows, [&](Scalar i) {
    const WideNumber next = product * factors(i);
    code.set({{product.fraction, next.fraction}, {product.exponent, next.exponent}});
  });
  return product;
}

/// While every partial product is a normal number, the plain product has the same bits as the wide one.
void write_product(MatrixCode& code) {
  const Matrix factors = code.input(0);
  const Scalar product = code.let(code.real(1));
  const Scalar smallest = code.let(code.real(1));
  code.loop(0, factors.rows, [&](Scalar i) {
    code.set({{product, product * factors(i)}, {smallest, min(abs(product * factors(i)), smallest)}});
  });
  code.when(~((smallest >= smallest_normal.of(product)) & (abs(product) < infinity)),
            [&] { code.set(product, value_of(product_of(code, factors))); });
  code.set(code.result(0)(0), product);
}

/// Gaussian elimination with complete pivoting, of the square at the left of `a`. The other columns take part in the
/// row operations. Returns the sign that the exchanges give the determinant.
Scalar eliminate(MatrixCode& code, const Matrix& a, const Matrix& column_order) {
  const Scalar side = a.rows;
  const Scalar sign = code.let(code.real(1));
  code.loop(0, side, [&](Scalar j) { code.set(column_order(j), j); });
  code.loop(0, side, [&](Scalar k) {
    const auto magnitude = [&](Scalar i, Scalar j) { return bits_of(abs(a(i, j))); };
    const Scalar row = code.let(k);
    const Scalar column = code.let(k);
    code.loop(k, side, [&](Scalar i) {
      code.loop(k, side, [&](Scalar j) {
        code.when(magnitude(i, j) > magnitude(row, column), [&] { code.set({{row, i}, {column, j}}); });
      });
    });
    exchange_rows(code, a, k, row);
    exchange_rows(code, a.transposed(), k, column);
    exchange_rows(code, column_order, k, column);
    code.set(sign, select((row == k) ^ (column == k), -sign, sign));
    code.loop(k + 1, side, [&](Scalar i) {
      const Scalar multiplier = code.let(select(a(k, k) == 0, 0, a(i, k) / a(k, k)));
      code.along(k + 1, a.columns, [&](Scalar j) { code.set(a(i, j), a(i, j) - multiplier * a(k, j)); });
    });
  });
  return sign;
}

// With complete pivoting only the last pivots can be 0. If two are, every cofactor is 0. Otherwise the adjugate is
// det(U) U^-1 L^-1 P, in which the last row of L^-1 P is the only one that would be divided by the last pivot. That
// row is taken apart, and its share is multiplied by the other pivots alone.
void write_cofactors_of(MatrixCode& code, const Matrix& a) {
  const Scalar side = a.rows;
  const Scalar last = side - 1;
  const Matrix all = code.scratch(side, 2 * side + 1);
  const Matrix u = all.columns_from(0, side);
  const Matrix x = all.columns_from(side, side + 1);
  const Matrix column_order = code.scratch_integers(side);
  const Matrix last_row = code.scratch_vector(side);
  code.loop(0, side, [&](Scalar i) { code.loop(0, side, [&](Scalar j) { code.set(u(i, j), a(i, j)); }); });
  copy(code, x, identity_like(code, x));
  const Scalar sign = eliminate(code, all, column_order);

  code.along(0, side, [&](Scalar j) { code.set({{last_row(j), x(last, j)}, {x(last, j), 0}}); });
  code.set(x(last, side), 1);
  code.loop(1, side, [&](Scalar back) {
    const Scalar i = last - back;
    code.loop(i + 1, side, [&](Scalar k) {
      code.along(0, x.columns, [&](Scalar j) { code.set(x(i, j), x(i, j) - u(i, k) * x(k, j)); });
    });
    code.along(0, x.columns, [&](Scalar j) { code.set(x(i, j), select(u(i, i) == 0, 0, x(i, j) / u(i, i))); });
  });

  const WideNumber leading = product_of(code, {last, last.like(1), [&](Scalar i, Scalar) { return u(i, i); }});
  const WideNumber whole = leading * u(last, last);
  const Scalar factor = code.let(select(abs(u(0, 0)) < infinity, sign, not_a_number));
  code.loop(0, side, [&](Scalar i) {
    code.loop(0, side, [&](Scalar j) {
      code.set(code.result(0)(i, column_order(j)),
               factor * (value_of(whole * x(j, i)) + value_of(leading * (x(j, side) * last_row(i)))));
    });
  });
}

void write_cofactors(MatrixCode& code) {
  code.when(code.input(1)(0), [&] { write_cofactors_of(code, code.input(0)); });
}

}  // namespace

const Algorithm algorithms::wide_product{
    .name = "product of pivots", .write = write_product, .max_side_in_lanes = Algorithm::any_side};
const Algorithm algorithms::cofactors{
    .name = "cofactors", .write = write_cofactors, .max_side_in_lanes = 0, .work = 0.05};

}  // namespace kroton::codegen
