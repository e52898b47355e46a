// Householder's reduction of a symmetric matrix, from its last row up.
//
// A step changes the matrix to A - v w' - w v', where w follows from A v. Both the product and the update are limited
// by memory traffic, so one pass over the triangle makes one step's update and the next step's product.

#include "codegen/linalg/tridiagonal.h"

namespace kroton::codegen {
namespace {

/// Each further pair of tasks needs this many more rows to repay a fork in every step.
constexpr int rows_per_pair_of_parts = 256;
constexpr int max_pairs_of_parts = 8;

class Reduction {
 public:
  Reduction(MatrixCode& code, const Matrix& symmetric, const Reflections& reflections)
      : code_(code),
        side_(symmetric.rows),
        taus_(reflections.taus),
        a_(code.scratch(side_, side_)),
        v_(code.scratch_vector(side_)),
        old_v_(code.scratch_vector(side_)),
        w_(code.scratch_vector(side_)),
        row_sums_(code.scratch_vector(side_)),
        column_sums_(code.scratch(parts_for(side_), side_)),
        result_{code.scratch_vector(side_), code.scratch_vector(side_)} {
    load(symmetric);
  }

  Tridiagonal run() {
    code_.steps(side_, [&](Scalar step) {
      const Scalar row = side_ - 1 - step;
      code_.when(step > 0, [&] { finish_step(taus_(step), row); });
      code_.set({{result_.diagonal(step), a_(row, row)}, {result_.off_diagonal(step), 0}});
      code_.when(row > 0, [&] {
        const Reflection reflection = make_reflection(code_, a_(row, row - 1), a_.row(row).rows_from(0, row - 1));
        code_.set({{taus_(step + 1), reflection.tau}, {result_.off_diagonal(step), reflection.head}});
        copy(code_, v_.rows_from(0, row), a_.row(row));
      });
      code_.set(v_(row), 0);
      const Scalar parts = parts_for(row);
      code_.parallel(parts, row * row * 4, [&](Scalar part) { update_and_multiply(row, part, parts); });
    });
    return result_;
  }

  /// Column k is the vector of reflection k, for the matrix with its axes reversed. Reflection 0 does nothing.
  Matrix vectors() const {
    return a_.with([*this](Scalar i, Scalar k) { return select(k > 0, a_(side_ - max(k, 1), side_ - 1 - i), 0); });
  }

 private:
  Scalar parts_for(Scalar rows) const {
    return code_.is_threaded() ? max(2 * min(rows / rows_per_pair_of_parts, max_pairs_of_parts), 1) : rows.like(1);
  }
  Scalar in_blocks(Scalar count) const { return round_up(count, code_.block()); }
  void clear(const Matrix& vector, Scalar count) const {
    copy(code_, vector.rows_from(0, count), zeros_like(code_, vector));
  }

  /// The passes go over whole vectors and groups of rows, so the padding must be finite.
  void load(const Matrix& symmetric) {
    constexpr int height = MatrixCode::row_multiple;
    code_.parallel(ceil_div(side_, height), 4 * side_ * side_, [&](Scalar strip) {
      code_.loop(strip * height, (strip + 1) * height, [&](Scalar i) {
        const Scalar known = select(i < side_, i + 1, 0);
        code_.along(0, known, [&](Scalar j) { code_.set(a_(i, j), symmetric(i, j)); });
        clear(a_.row(i).rows_from(known), in_blocks(i + 1) - known);
      });
    });
    for (const Matrix& vector : {v_, old_v_, w_}) clear(vector, in_blocks(side_));
    code_.set(taus_(0), 0);
  }

  /// Finds w, and brings the last remaining row up to date. The next pass does so for the others.
  void finish_step(Scalar tau, Scalar row) {
    const Scalar count = row + 1;
    code_.along(0, count, [&](Scalar j) {
      const Scalar total = code_.let(row_sums_(j));
      code_.loop(0, parts_for(count), [&](Scalar part) { code_.set(total, total + column_sums_(part, j)); });
      code_.set(w_(j), tau * total);
    });
    const Scalar share = code_.let(tau / -2 * code_.dot(w_.rows_from(0, count), v_));
    const Scalar own_v = code_.let(v_(row));
    const Scalar own_w = code_.let(mul_add(share, own_v, w_(row)));
    code_.along(0, count, [&](Scalar j) {
      const Scalar w = mul_add(share, v_(j), w_(j));
      code_.set({{a_(row, j), mul_add(-own_w, v_(j), mul_add(-own_v, w, a_(row, j)))},
                 {w_(j), select(j < row, w, 0)},
                 {old_v_(j), select(j < row, v_(j), 0)}});
    });
  }

  /// The parts have equal areas. The rows past `count` are unchanged and add nothing, since all three vectors are 0
  /// there.
  void update_and_multiply(Scalar count, Scalar part, Scalar parts) {
    const int height = code_.target().vector_registers >= 32 ? 4 : 2;
    const auto boundary = [&](Scalar number) {
      const Scalar share = sqrt(cast(number, DType::Float32) / cast(parts, DType::Float32));
      const Scalar row = cast(cast(share * cast(count, DType::Float32), DType::Int32), DType::Int64);
      return select(number == parts, count, row & -height);
    };
    const Matrix column_sums = column_sums_.row(part);
    clear(column_sums, in_blocks(count));
    const bool is_whole = parts.as_integer() == 1;
    code_.loop(is_whole ? count.like(0) : boundary(part), is_whole ? count : boundary(part + 1), height,
               [&](Scalar first) { update_and_multiply_rows(first, height, column_sums); });
  }

  void update_and_multiply_rows(Scalar first, int height, const Matrix& column_sums) {
    const int lanes = code_.lanes();
    std::vector<std::array<Scalar, 3>> of_row;
    for (int i = 0; i < height; ++i)
      of_row.push_back({code_.let(-old_v_(first + i)), code_.let(-w_(first + i)), code_.let(v_(first + i))});
    std::vector<Scalar> totals;
    code_.in_lanes(lanes, [&](Scalar lane) {
      for (int i = 0; i < height; ++i) totals.push_back(code_.let(code_.real(0)));
      const auto pass = [&](Scalar j, bool meets_diagonal) {
        std::vector<std::pair<Scalar, ScalarOrNumber>> assignments;
        Scalar column_sum = column_sums(j);
        for (int i = 0; i < height; ++i) {
          const auto& [minus_old_v, minus_w, v] = of_row[i];
          const Scalar element = mul_add(minus_w, old_v_(j), mul_add(minus_old_v, w_(j), a_(first + i, j)));
          const auto kept = [&](Scalar holds) { return meets_diagonal ? select(holds, element, 0) : element; };
          assignments.emplace_back(a_(first + i, j), kept(j <= first + i));
          assignments.emplace_back(totals[i], mul_add(kept(j <= first + i), v_(j), totals[i]));
          column_sum = mul_add(kept(j < first + i), v, column_sum);
        }
        assignments.emplace_back(column_sums(j), column_sum);
        code_.set(assignments);
      };
      code_.loop(0, first & -lanes, lanes, [&](Scalar j) { pass(j + lane, false); });
      code_.loop(first & -lanes, first + height, lanes, [&](Scalar j) { pass(j + lane, true); });
    });
    for (int i = 0; i < height; ++i) code_.set(row_sums_(first + i), code_.combine_lanes(Combine::Add, totals[i]));
  }

  MatrixCode& code_;
  Scalar side_;
  Matrix taus_;
  /// Each finished row holds the vector of its reflection.
  Matrix a_;
  /// The vector that the pass multiplies by, and the two vectors of the update that it makes first.
  Matrix v_;
  Matrix old_v_;
  Matrix w_;
  /// A v is the sum of these: the lower triangle's share, and for each part the share of its rows' mirror image.
  Matrix row_sums_;
  Matrix column_sums_;
  Tridiagonal result_;
};

}  // namespace

Tridiagonal tridiagonalize(MatrixCode& code, const Matrix& symmetric, const Reflections& reflections,
                           bool wants_vectors) {
  Reduction reduction(code, symmetric, reflections);
  Tridiagonal result = reduction.run();
  if (!wants_vectors) return result;
  const Matrix vectors = reduction.vectors();
  code.parallel(reflections.panel_count(), vectors.rows * vectors.rows * code.block(), [&](Scalar panel) {
    const Scalar first = panel * code.block();
    reflections.set_panel(panel, vectors.rows_from(first).columns_from(first, code.block()));
  });
  return result;
}

}  // namespace kroton::codegen
