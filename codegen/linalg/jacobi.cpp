#include "codegen/linalg/jacobi.h"

#include <cmath>

#include "codegen/linalg/algorithms.h"

namespace kroton::codegen {
namespace {

/// Convergence is quadratic, and takes about ten sweeps at most.
constexpr int max_sweeps = 40;
/// A column that is this many times shorter than the longest counts as short. The dot product of two columns is about
/// epsilon times the longest column's square. That is negligible if either column is long.
constexpr double short_ratio = 16;

struct Rotation {
  Scalar tangent;
  Scalar cosine;
  Scalar sine;
};

/// The smaller rotation that makes [[first, off], [off, second]] diagonal, or none where it is not wanted.
Rotation rotation_for(MatrixCode& code, Scalar is_wanted, Scalar first, Scalar second, Scalar off) {
  const Scalar ratio = code.let((second - first) / (2 * off));
  const Scalar tangent = code.let(select(is_wanted, 1 / (ratio + copysign(sqrt(mul_add(ratio, ratio, 1)), ratio)), 0));
  const Scalar cosine = code.let(1 / sqrt(mul_add(tangent, tangent, 1)));
  return {tangent, cosine, code.let(tangent * cosine)};
}

void rotate(MatrixCode& code, const Rotation& by, const Matrix& x, const Matrix& y) {
  code.along(0, x.rows, [&](Scalar i) {
    code.set({{x(i), mul_add(by.cosine, x(i), -(by.sine * y(i)))}, {y(i), mul_add(by.cosine, y(i), by.sine * x(i))}});
  });
}

/// Goes over all pairs in a range, again and again, until `visit` says for no pair that it has rotated.
void sweep(MatrixCode& code, Scalar begin, Scalar end, const std::function<Scalar(Scalar, Scalar)>& visit) {
  code.repeat_while(max_sweeps, [&](Scalar) {
    const Scalar has_rotated = code.let(end != end);
    code.loop(begin, end, [&](Scalar p) {
      code.loop(p + 1, end, [&](Scalar q) { code.set(has_rotated, visit(p, q) | has_rotated); });
    });
    return has_rotated;
  });
}

void orthogonalize(MatrixCode& code, bool only_short_columns) {
  const Matrix w = copy_by_columns(code, code.input(0));
  const Matrix v = copy_by_columns(code, code.input(1));
  const Scalar count = w.columns;
  const double epsilon = code.epsilon();
  const Scalar first = only_short_columns ? code.let(count) : code.integer(0);
  const Scalar longest = only_short_columns ? code.let(sqrt(code.dot(w.column(0), w.column(0)))) : Scalar();
  if (only_short_columns) {
    code.loop(1, count, [&](Scalar j) {
      const Scalar is_short = sqrt(code.dot(w.column(j), w.column(j))) * short_ratio < longest;
      code.set(first, select(is_short, min(first, j), first));
    });
  }

  sweep(code, first, count, [&](Scalar p, Scalar q) {
    const std::vector<Scalar> gram = code.reduce_each(Combine::Add, 0, w.rows, [&](Scalar i) {
      return std::vector{w(i, p) * w(i, p), w(i, q) * w(i, q), w(i, p) * w(i, q)};
    });
    const Scalar smaller = min(gram[0], gram[1]);
    // A small matrix is worth the relative accuracy of its small singular values.
    const Scalar bound = sqrt(max(gram[0], gram[1])) * (only_short_columns ? longest : sqrt(smaller));
    const Scalar is_wanted = code.let((abs(gram[2]) > 2 * epsilon * bound) & (smaller > std::pow(epsilon, 3)));
    code.when(is_wanted, [&] {
      const Rotation rotation = rotation_for(code, is_wanted, gram[0], gram[1], gram[2]);
      for (const Matrix& matrix : {w, v}) rotate(code, rotation, matrix.column(p), matrix.column(q));
    });
    return is_wanted;
  });

  // The sum of magnitudes stands in for a length whose square has underflowed.
  const Matrix keys = code.scratch_vector(count);
  code.loop(0, count, [&](Scalar j) {
    const std::vector<Scalar> sums = code.reduce_each(
        Combine::Add, 0, w.rows, [&](Scalar i) { return std::vector{w(i, j) * w(i, j), abs(w(i, j))}; });
    code.set(keys(j), -select(sums[0] > std::pow(epsilon, 4), sqrt(sums[0]), min(sums[1], epsilon * epsilon)));
  });
  const Matrix order = code.scratch_integers(count);
  sort_positions(code, order, keys);
  code.loop(0, count, [&](Scalar j) {
    const Scalar source = code.let(order(j));
    const Scalar sign = sign_of_largest(code, v.column(source));
    for (const int number : {0, 1}) {
      const Matrix from = (number == 0 ? w : v).column(source);
      copy(code, code.result(number).row(j), from.with([&](Scalar i, Scalar) { return from(i) * sign; }));
    }
  });
}

}  // namespace

void diagonalize(MatrixCode& code, const Matrix& a, const Matrix& vectors) {
  const Matrix symmetric = a.with([&](Scalar i, Scalar j) { return a(max(i, j), min(i, j)); });
  const double negligible = code.epsilon() * code.epsilon();
  sweep(code, code.integer(0), a.rows, [&](Scalar p, Scalar q) {
    const Scalar first = code.let(a(p, p));
    const Scalar second = code.let(a(q, q));
    const Scalar off = code.let(a(q, p));
    const Scalar is_wanted = code.let((off * off > negligible / 4 * abs(first * second)) & (abs(off) > negligible));
    code.when(is_wanted, [&] {
      const Rotation rotation = rotation_for(code, is_wanted, first, second, off);
      rotate(code, rotation, symmetric.column(p), symmetric.column(q));
      code.set({{a(p, p), mul_add(-rotation.tangent, off, first)},
                {a(q, q), mul_add(rotation.tangent, off, second)},
                {a(q, p), select(is_wanted, 0, off)}});
      rotate(code, rotation, vectors.column(p), vectors.column(q));
    });
    return is_wanted;
  });
}

const Algorithm algorithms::orthogonalize{.name = "Jacobi rotations",
                                          .write = [](MatrixCode& code) { codegen::orthogonalize(code, false); },
                                          .max_side_in_lanes = 16,
                                          .max_side_unrolled = 2,
                                          .work = 30};
const Algorithm algorithms::orthogonalize_short_columns{
    .name = "Jacobi rotations of short columns",
    .write = [](MatrixCode& code) { codegen::orthogonalize(code, true); },
    .max_side_in_lanes = 0,
    .work = 1};

}  // namespace kroton::codegen
