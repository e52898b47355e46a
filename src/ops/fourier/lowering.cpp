// Reduces a Fourier transform of any length to complex transforms of smooth lengths.

#include "codegen/fourier/butterfly.h"
#include "codegen/fourier/stockham.h"
#include "codegen/ir/analysis.h"
#include "codegen/schedule/nest_builder.h"
#include "ops/fourier/fourier.h"
#include "ops/matrix/matrix_batch.h"

namespace kroton {
namespace {

namespace fourier = codegen::fourier;
using fourier::Complex;
using At = const MatrixBatch::Member&;

/// The vectors of a batch, as matrices of two columns.
class Vectors {
 public:
  using Element = std::function<Complex(At at, Scalar i)>;

  Vectors(Lowering& lowering, const Scalars& shape)
      : lowering_(lowering), batch_(lowering, shape), dtype_(lowering.result_dtype()) {}

  static Complex element(At at, const Array& vectors, Scalar i) { return {at(vectors, i, 0), at(vectors, i, 1)}; }

  Array view(Scalar length, const Element& element) const {
    return batch_.view(length, length.like(2), [&](At at, Scalar i, Scalar part) { return element(at, i).part(part); });
  }

  /// A matrix that the whole batch reads.
  Array table(Scalar rows, Scalar columns, const std::function<Scalar(Scalar, Scalar)>& element) const {
    return lowering_.table({rows, columns}, [&](const Scalars& at) { return cast(element(at[0], at[1]), dtype_); });
  }

  /// For a real transform of twice this length.
  Array half_roots(Scalar length) const {
    return table(length.like(2), length + 1,
                 [&](Scalar part, Scalar k) { return fourier::root_of_unity(k, 2 * length, part); });
  }

  Array run(const codegen::Algorithm& algorithm, const Array& vectors) const {
    const Scalar length = MatrixBatch::rows_of(vectors);
    const int lanes = std::max(lowering_.target().lanes(dtype_), 1);
    std::vector inputs{vectors, table(length.like(fourier::twiddle_rows), fourier::twiddle_columns(length, lanes),
                                      [&](Scalar i, Scalar j) { return fourier::twiddle(length, lanes, i, j); })};
    const bool is_real = &algorithm == &fourier::real_forward;
    if (is_real) inputs.push_back(half_roots(length));
    return batch_.run(algorithm, inputs, {{is_real ? length + 1 : length, length.like(2), dtype_}}, false).front();
  }

  /// Bluestein's algorithm. Since j k = (j^2 + k^2 - (k - j)^2) / 2, a transform is a convolution between two products
  /// with a chirp. The convolution may have any length from 2 n - 1 up, and so a smooth one.
  ///
  /// If the length is free, the same stages serve a smooth length too: the chirp is then 1, the first transform gives
  /// the result, and the others have one element.
  Array transform(const Array& vectors, bool is_backward) const {
    const codegen::Algorithm& own_way = is_backward ? fourier::backward : fourier::forward;
    const Scalar n = MatrixBatch::rows_of(vectors);
    const Scalar is_smooth = settled(cast(fourier::is_smooth(n), DType::Int64)) != 0;
    if (is_smooth.as_integer() == 1) return run(own_way, vectors);

    const Scalar eighth = settled(1 << codegen::doublings_to_reach(ceil_div(2 * n - 1, 8)));
    const Scalar rounded_up = settled(max(ceil_div(2 * n - 1, eighth), 5) * eighth);
    const Scalar convolved = settled(select(is_smooth, 1, rounded_up));
    const Array chirps = table(n.like(2), n, [&](Scalar part, Scalar j) {
      const Scalar turns = select(is_smooth, 0, j * j % (2 * n));
      return fourier::root_of_unity(is_backward ? 2 * n - turns : turns, 2 * n, part);
    });
    const auto chirp = [&](Scalar j) {
      return Complex{lowering_.read(chirps, {n.like(0), j}), lowering_.read(chirps, {n.like(1), j})};
    };
    const auto zero_unless = [](Scalar holds, const Complex& x) {
      return Complex{select(holds, x.real, 0), select(holds, x.imaginary, 0)};
    };

    const Array signal = view(settled(select(is_smooth, n, rounded_up)), [&](At at, Scalar j) {
      return zero_unless(j < n, element(at, vectors, select(j < n, j, 0)) * chirp(select(j < n, j, 0)));
    });
    const Array spectra = run(own_way, signal);
    const Vectors alone(lowering_, {convolved, n.like(2)});
    const Array filter = lowering_.table({convolved, n.like(2)}, [&](const Scalars& at) {
      const Scalar distance = min(at[0], convolved - at[0]);
      return zero_unless(distance < n, chirp(min(distance, n - 1)).conjugate()).part(at[1]) / cast(convolved, dtype_);
    });
    const Array response = alone.run(own_way, filter);
    const Array products =
        view(convolved, [&](At at, Scalar k) { return element(at, spectra, k) * element(at, response, k); });
    const Array sums = run(is_backward ? fourier::forward : fourier::backward, products);
    return batch_.define(n, n.like(2), [&](At at, Scalar k, Scalar part) {
      return select(is_smooth, at(spectra, k, part),
                    (element(at, sums, select(is_smooth, 0, k)) * chirp(k)).part(part));
    });
  }

  Array real_forward(const Array& x) const {
    const Scalar n = x.shape.back();
    const Array column = batch_.as_column(x);
    if (halves(n)) {
      return run(fourier::real_forward,
                 view(n / 2, [&](At at, Scalar j) { return Complex{at(column, 2 * j), at(column, 2 * j + 1)}; }));
    }
    const Array terms =
        transform(view(n, [&](At at, Scalar j) { return Complex{at(column, j), at(column, j).like(0)}; }), false);
    return batch_.view(n / 2 + 1, n.like(2), [&](At at, Scalar k, Scalar part) { return at(terms, k, part); });
  }

  Array real_backward(const Array& terms, const Scalars& shape) const {
    const Scalar n = shape.back();
    const auto term = [&](At at, Scalar k) {
      return Complex{at(terms, k, 0), select((k == 0) | (2 * k == n), 0, at(terms, k, 1))};
    };
    if (!halves(n)) {
      const Array whole = view(n, [&](At at, Scalar k) {
        const Complex stored = term(at, min(k, n - k));
        return Complex{stored.real, select(2 * k > n, -stored.imaginary, stored.imaginary)};
      });
      return batch_.without_axes(transform(whole, true), 1);
    }
    // The even and the odd elements are the two parts of a transform of half the length.
    const Array roots = half_roots(n / 2);
    const Array pairs = run(fourier::backward, view(n / 2, [&](At at, Scalar k) {
                              const Complex mirrored = term(at, n / 2 - k).conjugate();
                              const Complex root{at(roots, 0, k), -at(roots, 1, k)};
                              return term(at, k) + mirrored - ((term(at, k) - mirrored) * root).times_minus_i();
                            }));
    return lowering_.view(shape, [&](const Scalars& at) {
      return lowering_.read_flat(pairs, row_major_offset(lowering_.pool(), shape, at));
    });
  }

 private:
  static bool halves(Scalar n) {
    return n.is_constant() && ((n % 2 == 0) & fourier::is_smooth(n / 2)).as_integer() == 1;
  }
  Scalar settled(Scalar extent) const { return lowering_.shapes().settle(Extent(extent)).in(lowering_.pool()); }

  Lowering& lowering_;
  MatrixBatch batch_;
  DType dtype_;
};

}  // namespace

Array lower_fourier(FourierKind kind, Lowering& lowering) {
  const Array& input = lowering.input(0);
  const Scalars shape = lowering.result_shape();
  if (kind == FourierKind::RealBackward) return Vectors(lowering, input.shape).real_backward(input, shape);
  const Vectors vectors(lowering, shape);
  if (kind == FourierKind::RealForward) return vectors.real_forward(input);
  return vectors.transform(
      vectors.view(shape.end()[-2], [&](At at, Scalar i) { return Vectors::element(at, input, i); }),
      kind == FourierKind::Backward);
}

}  // namespace kroton
