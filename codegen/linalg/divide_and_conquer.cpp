// The eigenpairs of a symmetric tridiagonal matrix, by Cuppen's divide and conquer with Gu and Eisenstat's vectors.
//
// Taking out an off-diagonal element splits the matrix into two halves and a matrix of rank one. In the basis of the
// halves' eigenvectors, the whole is then D + rho z z' with a diagonal D. Its eigenvalues are the roots of the *secular
// equation* 1 / rho + sum(z^2 / (d - x)) = 0, one between each two neighbouring *poles* d. An element with a negligible
// z, or with nearly the same d as another, is *deflated*: it is an eigenvalue as it stands.
//
// The code goes from segments of one row up, and doubles their length in each round.

#include <numbers>

#include "codegen/linalg/tridiagonal.h"

namespace kroton::codegen {
namespace {

/// Most roots take five iterations. One that lies very near a pole may need a bisection for each bit.
constexpr int max_iterations = 200;

class DivideAndConquer {
 public:
  DivideAndConquer(MatrixCode& code, const Tridiagonal& matrix)
      : code_(code),
        side_(matrix.diagonal.rows),
        values_(matrix.diagonal),
        off_diagonal_(matrix.off_diagonal),
        padded_side_(round_up(side_, MatrixCode::row_multiple)),
        both_bases_(code.scratch(2 * padded_side_, side_)),
        changes_(code, side_, side_) {}

  Matrix run() {
    split();
    const Scalar rounds = doublings_to_reach(side_);
    code_.steps(rounds, [&](Scalar round) {
      half_ = round.like(1) << round;
      const Scalar work = side_ * half_;
      code_.parallel(ceil_div(side_, 2 * half_), 4 * work + 200 * side_,
                     [&](Scalar segment) { deflate(basis(round), segment * 2 * half_); });
      code_.parallel(changes_.count(), 60 * work + 1000 * side_,
                     [&](Scalar panel) { for_each_vector(panel, &DivideAndConquer::find_roots); });
      code_.parallel(changes_.count(), 10 * work,
                     [&](Scalar panel) { for_each_vector(panel, &DivideAndConquer::fit_weights); });
      code_.parallel(changes_.count(), 2 * work * (half_ + 32),
                     [&](Scalar panel) { change_basis(panel, basis(round), basis(round + 1)); });
    });
    return basis(rounds);
  }

 private:
  /// The rows that one merge works on. The first `kept - begin` of its new columns are for the roots.
  struct Segment {
    Scalar begin;
    Scalar kept;
    Scalar end;
  };

  /// The eigenvectors of all the segments before a round, as the blocks of a block-diagonal matrix.
  Matrix basis(Scalar round) const { return both_bases_.rows_from((round & 1) * padded_side_, side_); }

  void split() {
    const Scalar norm =
        code_.reduce(Combine::Max, 0, side_, [&](Scalar i) { return max(abs(values_(i)), abs(off_diagonal_(i))); });
    code_.set(tolerance_(0), 2 * code_.epsilon() * norm);
    code_.loop(0, padded_side_, [&](Scalar i) {
      code_.in_lanes(code_.block(), [&](Scalar lane) {
        const Scalar j = (i & -code_.block()) + lane;
        code_.set(basis(i.like(0))(i, j), select(i == j, code_.real(1), 0));
      });
    });
    code_.loop(0, side_, [&](Scalar i) {
      code_.set(values_(i), values_(i) - abs(off_diagonal_(i)) - select(i > 0, abs(off_diagonal_(max(i - 1, 0))), 0));
    });
    // The lanes past the last root compute on these too.
    code_.along(side_, side_ + code_.block(), [&](Scalar i) { code_.set(poles_(i), 0); });
  }

  /// Finds the segment's poles in ascending order, with their weights z. The deflated values go after them.
  void deflate(const Matrix& basis, Scalar begin) {
    const Scalar middle = min(begin + half_, side_);
    const Scalar end = min(begin + 2 * half_, side_);
    const Scalar link = code_.let(off_diagonal_(middle - 1));
    const Scalar rho = code_.let(2 * abs(link));
    sort_positions(code_, order_.rows_from(begin), values_.rows_from(begin, end - begin));
    const Scalar kept = code_.let(begin);
    const Scalar deflated = code_.let(end);
    code_.loop(begin, end, [&](Scalar turn) {
      const Scalar j = code_.let(begin + order_(turn));
      const Scalar value = code_.let(values_(j));
      const Scalar weight = code_.let(basis(select(j < middle, middle - 1, middle), j) *
                                      copysign(std::numbers::sqrt2 / 2, select(j < middle, 1, link)));
      const Scalar is_negligible = code_.let(rho * abs(weight) <= tolerance_(0));

      // A rotation can move the weight of the last pole to this one, if the two are close enough.
      const Scalar last = code_.let(max(kept - 1, begin));
      const Scalar gap = code_.let(value - poles_(last));
      const Scalar length = code_.let(sqrt(weights_(last) * weights_(last) + weight * weight));
      const Scalar cosine = code_.let(weight / length);
      const Scalar sine = code_.let(weights_(last) / length);
      const Scalar is_close = code_.let(~is_negligible & (kept > begin) & (abs(gap * cosine * sine) <= tolerance_(0)));
      code_.set(
          {{partners_(turn), select(is_close, sources_(last), -1)}, {cosines_(turn), cosine}, {sines_(turn), sine}});

      code_.when(is_negligible, [&] {
        code_.set({{sources_(deflated - 1), j}, {poles_(deflated - 1), value}, {deflated, deflated - 1}});
      });
      code_.when(is_close, [&] {
        code_.set({{sources_(deflated - 1), sources_(last)},
                   {poles_(deflated - 1), poles_(last) + gap * sine * sine},
                   {deflated, deflated - 1},
                   {sources_(last), j},
                   {poles_(last), poles_(last) + gap * cosine * cosine},
                   {weights_(last), length}});
      });
      code_.when(~is_negligible & ~is_close, [&] {
        code_.set({{sources_(kept), j}, {poles_(kept), value}, {weights_(kept), weight}, {kept, kept + 1}});
      });
    });
    code_.set({{kept_(begin), kept}, {rhos_(begin), rho}});
  }

  /// Calls `work` with each vector of a panel's columns, once for each segment that the vector has lanes in.
  void for_each_vector(Scalar panel, void (DivideAndConquer::*work)(const Segment&, Scalar column)) {
    const Scalar first = panel * code_.block();
    const Scalar last = min(first + code_.block(), side_);
    const Scalar length = 2 * half_;
    code_.loop(first / length, ceil_div(last, length), [&](Scalar number) {
      const Scalar begin = number * length;
      const Segment segment{begin, code_.let(kept_(begin)), min(begin + length, side_)};
      code_.loop(max(begin, first) & -code_.lanes(), min(segment.end, last), code_.lanes(), [&](Scalar column) {
        code_.in_lanes(code_.lanes(), [&](Scalar lane) { (this->*work)(segment, column + lane); });
      });
    });
  }

  static Scalar is_root(const Segment& segment, Scalar i) { return (segment.begin <= i) & (i < segment.kept); }

  /// The terms of the secular equation for the poles up to number i, and for those after it, with their slopes.
  struct Terms {
    Scalar left;
    Scalar left_slope;
    Scalar right;
    Scalar right_slope;
  };

  Terms secular_terms(const Segment& segment, Scalar i, Scalar origin, Scalar offset) {
    const Scalar zero = code_.real(0);
    const Terms terms{code_.let(zero), code_.let(zero), code_.let(zero), code_.let(zero)};
    code_.loop(segment.begin, segment.kept, [&](Scalar j) {
      const Scalar ratio = weights_(j) / (poles_(j) - origin - offset);
      const Scalar is_left = j <= i;
      code_.set({{terms.left, select(is_left, mul_add(weights_(j), ratio, terms.left), terms.left)},
                 {terms.left_slope, select(is_left, mul_add(ratio, ratio, terms.left_slope), terms.left_slope)},
                 {terms.right, select(is_left, terms.right, mul_add(weights_(j), ratio, terms.right))},
                 {terms.right_slope, select(is_left, terms.right_slope, mul_add(ratio, ratio, terms.right_slope))}});
    });
    return terms;
  }

  /// Finds root i as an offset from the nearer pole, so that its distance from every pole is accurate. Each iteration
  /// solves an equation with only the two neighbouring poles, which has the same value and slopes (Li's "middle way").
  /// If that leaves the bracket, it bisects.
  void find_roots(const Segment& segment, Scalar i) {
    const double epsilon = code_.epsilon();
    const Scalar rho = rhos_(segment.begin);
    const Scalar is_last = i + 1 == segment.kept;
    // The last root is at most rho past the last pole.
    const Scalar gap = code_.let(select(is_last, 2.02 * rho, poles_(i + 1) - poles_(i)));
    const Scalar origin = code_.let(poles_(i));
    const Scalar offset = code_.let(gap / 2);
    const Scalar low = code_.let(code_.real(0));
    const Scalar high = code_.let(offset);
    const Scalar goes_on = code_.let(is_root(segment, i));
    code_.repeat_while(max_iterations, [&](Scalar iteration) {
      const Terms terms = secular_terms(segment, i, origin, offset);
      const Scalar value = code_.let(1 / rho + terms.left + terms.right);
      const Scalar is_in_upper_half = (iteration == 0) & (value < 0) & ~is_last;
      code_.set({{origin, select(is_in_upper_half, poles_(i + 1), origin)},
                 {offset, select(is_in_upper_half, -offset, offset)},
                 {high, select(is_in_upper_half, 0, high)}});
      code_.set({{low, select(value < 0, offset, low)}, {high, select(value < 0, high, offset)}});

      // The model is constant + left_weight / (left_pole - x) + right_weight / (right_pole - x). One pole is 0.
      const Scalar left_pole = poles_(i) - origin;
      const Scalar right_pole = left_pole + gap;
      const Scalar left_term = (left_pole - offset) * terms.left_slope;
      const Scalar right_term = (right_pole - offset) * terms.right_slope;
      const Scalar constant = value - left_term - right_term;
      const Scalar left_weight = (left_pole - offset) * left_term;
      const Scalar right_weight = (right_pole - offset) * right_term;
      const Scalar a = constant * (left_pole + right_pole) + left_weight + right_weight;
      const Scalar b = left_weight * right_pole + right_weight * left_pole;
      const Scalar root = sqrt(abs(a * a - 4 * b * constant));
      const Scalar next = select(a <= 0, a - root, 2 * b) / select(a <= 0, 2 * constant, a + root);

      const Scalar is_noise = abs(value) <= 2 * epsilon * (1 / rho + terms.right - terms.left);
      const Scalar has_settled = min(abs(next - offset), high - low) <= 2 * epsilon * abs(offset);
      const Scalar moves = goes_on & ~is_noise & ~has_settled;
      code_.set({{offset, select(moves, select((low < next) & (next < high), next, (low + high) / 2), offset)},
                 {goes_on, moves}});
      return goes_on;
    });
    const Scalar is_own = (segment.begin <= i) & (i < segment.end);
    code_.set({{origins_(i), select(is_own, origin, origins_(i))},
               {offsets_(i), select(is_own, offset, offsets_(i))},
               {values_(i), select(is_root(segment, i), origin + offset, select(is_own, poles_(i), values_(i)))}});
  }

  /// Finds the weights for which the computed roots are exact. The vectors that follow from them are orthogonal.
  void fit_weights(const Segment& segment, Scalar i) {
    const Scalar pole = code_.let(poles_(i));
    const Scalar square = code_.let(code_.real(1));
    code_.loop(segment.begin, segment.kept, [&](Scalar j) {
      code_.set(square, square * ((origins_(j) - pole + offsets_(j)) / select(j == i, 1, poles_(j) - pole)));
    });
    code_.set(weights_(i), select(is_root(segment, i), copysign(sqrt(abs(square)), weights_(i)), weights_(i)));
  }

  /// Writes the new eigenvectors in terms of the old ones.
  void find_vectors(const Segment& segment, Scalar i) {
    const auto change = [&](Scalar row) { return changes_[panel_](row, i - panel_ * code_.block()); };
    const Scalar origin = code_.let(origins_(i));
    const Scalar offset = code_.let(offsets_(i));
    const Scalar squares = code_.let(code_.real(0));
    code_.loop(segment.begin, segment.kept, [&](Scalar j) {
      const Scalar element = weights_(j) / (poles_(j) - origin - offset);
      code_.set({{change(sources_(j)), element}, {squares, mul_add(element, element, squares)}});
    });
    const Scalar scale = code_.let(1 / sqrt(squares));
    code_.loop(segment.begin, segment.end, [&](Scalar j) {
      const Scalar element = change(sources_(j));
      code_.set(element, select(j < segment.kept, select(is_root(segment, i), element * scale, 0),
                                select(i == j, code_.real(1), 0)));
    });
    code_.loop(segment.begin, segment.end, [&](Scalar back) {
      const Scalar turn = segment.begin + segment.end - 1 - back;
      code_.when(partners_(turn) >= 0, [&] {
        const Scalar first = change(partners_(turn));
        const Scalar second = change(segment.begin + order_(turn));
        code_.set({{first, cosines_(turn) * first + sines_(turn) * second},
                   {second, cosines_(turn) * second - sines_(turn) * first}});
      });
    });
  }

  /// Several short segments share a panel or a register tile. The zeros around their blocks then take part.
  void change_basis(Scalar panel, const Matrix& old_basis, const Matrix& new_basis) {
    panel_ = panel;
    const Scalar span = max(2 * half_, code_.block());
    const Scalar first = panel * code_.block() & -span;
    const Scalar count = min(span, side_ - first);
    const Matrix columns = changes_.part_of(new_basis, panel);
    for (const Matrix& matrix : {changes_[panel], columns}) clear_rows(code_, matrix.rows_from(first, count));
    for_each_vector(panel, &DivideAndConquer::find_vectors);

    const Scalar length = max(half_, MatrixCode::row_multiple);
    code_.loop(0, ceil_div(count, length), [&](Scalar number) {
      const Scalar begin = first + number * length;
      const Scalar rows = min(length, side_ - begin);
      multiply(code_, Update::Add, columns.rows_from(begin, rows), old_basis.rows_from(begin).columns_from(begin, rows),
               changes_[panel].rows_from(begin, rows));
    });
  }

  MatrixCode& code_;
  Scalar side_;
  Matrix values_;
  Matrix off_diagonal_;
  Scalar padded_side_;
  Matrix both_bases_;
  /// Each new eigenvector, in the basis of the old ones.
  Panels changes_;
  /// The length of the segments that the present round merges, and the panel that the present task works on.
  Scalar half_;
  Scalar panel_;
  Matrix tolerance_ = code_.scratch_vector(1);
  // At the first row of each segment: its rho, and the end of its roots.
  Matrix rhos_ = code_.scratch_vector(side_);
  Matrix kept_ = code_.scratch_integers(side_);
  // By the turn in which deflation takes a value: the old column, and the rotation that the turn has made, if any.
  Matrix order_ = code_.scratch_integers(side_);
  Matrix partners_ = code_.scratch_integers(side_);
  Matrix cosines_ = code_.scratch_vector(side_);
  Matrix sines_ = code_.scratch_vector(side_);
  // By the new column: the old column that its pole comes from, the pole and its weight, and the root.
  Matrix sources_ = code_.scratch_integers(side_);
  Matrix poles_ = code_.scratch_vector(side_);
  Matrix weights_ = code_.scratch_vector(side_);
  Matrix origins_ = code_.scratch_vector(side_);
  Matrix offsets_ = code_.scratch_vector(side_);
};

}  // namespace

Matrix divide_and_conquer(MatrixCode& code, const Tridiagonal& matrix) { return DivideAndConquer(code, matrix).run(); }

}  // namespace kroton::codegen
