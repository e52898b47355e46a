// Stockham's algorithm. Each pass goes from one scratch vector to the other, and leaves its results in order:
//
//   to[q + s (r p + k)] = w^(s p k) * butterfly(from[q + s (p + m j)] for j < r)[k]
//
// Here r is the radix, s is the product of the earlier radices, m = n / (r s), and w = e^(-2 pi i / n). Real and
// imaginary parts lie apart, and vectors run along q. In the first pass s is 1, so vectors run along p, and the
// results are transposed in registers.

#include "codegen/fourier/stockham.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "codegen/fourier/butterfly.h"
#include "codegen/linalg/matrix_code.h"
#include "codegen/math/angles.h"

namespace kroton::codegen::fourier {
namespace {

/// In order of preference.
constexpr std::array free_radices{8, 7, 5, 4, 3, 2};
constexpr std::array fixed_radices{8, 10, 9, 7, 6, 5, 4, 3, 2, 11, 13, 17, 19, 23, 29, 31};
/// A longer run of butterflies is divided among units of work.
constexpr int block_length = 256;

/// The radix for what is left of the length. It is 1 if none divides that.
Scalar radix_for(Scalar rest) {
  const std::span<const int> radices = rest.is_constant() ? std::span<const int>(fixed_radices) : free_radices;
  // A last pass of radix 2 would do little for its trip through memory.
  if (rest.as_integer() == 16 || rest.as_integer() == 12) return rest;
  Scalar radix = rest.like(1);
  for (const int candidate : std::views::reverse(radices)) radix = select(rest % candidate == 0, candidate, radix);
  return radix;
}

/// After the first pass, a run along q should fill a vector.
Scalar first_radix(Scalar length, int lanes) {
  const std::int64_t n = length.as_integer().value_or(0);
  if (n == 16 || n == 12) return length.like(4);
  return lanes >= 16 && n >= 256 && n % 16 == 0 ? length.like(16) : radix_for(length);
}

/// The places of a complex vector's elements, or their values.
using Line = std::function<Complex(Scalar)>;

struct Pass {
  int radix;
  Scalar stride;
  Line from;
  Line to;
};

class Transform {
 public:
  Transform(MatrixCode& code, bool is_backward)
      : code_(code),
        length_(code.input(0).rows),
        first_radix_(first_radix(length_, code.lanes())),
        twiddles_(code.input(1)),
        scratch_(code.scratch(4, length_ + 1)),
        is_backward_(is_backward) {}

  void write_complex() {
    if (length_.is_constant()) {
      write_fixed(line_in(code_.result(0)));
    } else {
      write_free();
    }
  }

  /// With Z the transform of the pairs, term k is (Z[k] + Z*[m - k]) / 2 - i w^k (Z[k] - Z*[m - k]) / 2.
  void write_real() {
    const Line pairs = write_fixed({});
    store({{pairs(length_), pairs(code_.integer(0))}});
    const Matrix roots = code_.input(2);
    const Line result = line_in(code_.result(0));
    in_blocks(code_.integer(1), length_ + 1, [&](Scalar, Range range) {
      in_vectors(range, length_ + 1, [&](Scalar k) {
        const Complex own = pairs(k);
        const Complex mirrored = pairs(length_ - k).conjugate();
        const Complex odd = ((own - mirrored) * Complex{roots(0, k), roots(1, k)}).times_minus_i();
        store({{result(k), (own + mirrored + odd) * 0.5}});
      });
    });
  }

 private:
  /// Exchanging the two parts on the way in and on the way out reverses the direction.
  Line line_in(const Matrix& pairs) const {
    return [pairs, real = is_backward_ ? 1 : 0](Scalar i) { return Complex{pairs(i, real), pairs(i, 1 - real)}; };
  }

  Line scratch_line(Scalar number) const {
    return [this, row = 2 * (number & 1)](Scalar i) { return Complex{scratch_(row, i), scratch_(row + 1, i)}; };
  }

  /// Neighbouring elements come one after the other, so that the emitter can join their stores.
  void store(const std::vector<std::pair<Complex, Complex>>& elements) {
    std::vector<std::pair<Scalar, ScalarOrNumber>> assignments;
    const bool are_pairs = elements.front().first.real.buffer() == code_.result(0)(0, 0).buffer();
    const auto parts = is_backward_ ? std::array{&Complex::imaginary, &Complex::real}
                                    : std::array{&Complex::real, &Complex::imaginary};
    for (std::size_t i = 0; i < 2 * elements.size(); ++i) {
      const auto& [place, value] = elements[are_pairs ? i / 2 : i % elements.size()];
      const auto part = parts.at(are_pairs ? i % 2 : i / elements.size());
      assignments.emplace_back(place.*part, value.*part);
    }
    code_.set(assignments);
  }

  /// The last vector overlaps the one before it, which is harmless because no pass works in place. `extent` is the
  /// length of the whole run that the range is a block of.
  void in_vectors(Range range, Scalar extent, const MatrixCode::Body& body) {
    if (code_.is_small() || code_.lanes() == 1) return code_.loop(range.begin, range.end, body);
    const auto in_width = [&](int width) {
      code_.loop(range.begin, range.end, width, [&](Scalar first) {
        const Scalar start = (extent % width).as_integer() == 0 ? first : min(first, range.end - width);
        code_.in_lanes(width, [&](Scalar lane) { body(start + lane); });
      });
    };
    if (const auto known = extent.as_integer())
      return in_width(static_cast<int>(std::bit_floor<std::uint64_t>(std::min<std::int64_t>(*known, code_.lanes()))));
    const int width = std::min(code_.lanes(), free_radices.front());
    code_.when(extent >= width, [&] { in_width(width); });
    code_.when(extent < width, [&] { in_width(1); });
  }

  /// Calls `body` for blocks of each of several runs. The last block of a run takes what is left over.
  void in_blocks(Scalar runs, Scalar extent, const std::function<void(Scalar run, Range range)>& body) {
    const Scalar zero = code_.integer(0);
    if (!code_.is_threaded()) return code_.loop(0, runs, [&](Scalar run) { body(run, {zero, extent}); });
    const Scalar units = code_.integer(32);
    code_.parallel(units, length_ * 16, [&](Scalar unit) {
      const Scalar blocks = max(extent / block_length, 1);
      const Range own = even_part(runs * blocks, units, unit);
      code_.loop(own.begin, own.end, [&](Scalar number) {
        const Scalar block = number % blocks;
        body(number / blocks, {block * block_length, select(block + 1 == blocks, extent, (block + 1) * block_length)});
      });
    });
  }

  void write_butterflies(const Pass& pass, Scalar p, Scalar q, const std::vector<Complex>& factors) {
    std::vector<Complex> terms;
    for (int j = 0; j < pass.radix; ++j) terms.push_back(pass.from(q + pass.stride * p + length_ / pass.radix * j));
    terms = butterfly(terms);
    std::vector<std::pair<Complex, Complex>> elements;
    for (int k = 0; k < pass.radix; ++k) {
      const Complex place = pass.to(q + pass.stride * pass.radix * p + pass.stride * k);
      elements.emplace_back(place, k == 0 || factors.empty() ? terms[k] : terms[k] * factors[k]);
    }
    store(elements);
  }

  /// The factors are powers of one that is loaded, since the others would not be neighbours in memory.
  void write_first_pass(const Pass& pass, Range range) {
    in_vectors(range, length_ / pass.radix, [&](Scalar p) {
      std::vector<Complex> factors(2, {twiddles_(0, p), twiddles_(1, p)});
      for (int k = 2; k < pass.radix; ++k) factors.push_back(factors[k / 2] * factors[k - k / 2]);
      if (length_.as_integer() == pass.radix) factors.clear();
      write_butterflies(pass, p, code_.integer(0), factors);
    });
  }

  void write_later_pass(const Pass& pass, Scalar p, Range range) {
    std::vector<Complex> factors;
    for (int k = 0; k < pass.radix && p.as_integer() != 0; ++k) {
      const Scalar column = pass.stride / first_radix_ * p * k;
      factors.push_back({code_.let(twiddles_(2, column)), code_.let(twiddles_(3, column))});
    }
    in_vectors(range, pass.stride, [&](Scalar q) { write_butterflies(pass, p, q, factors); });
  }

  /// The last pass writes to `result`, if there is one. Returns where the transform is.
  Line write_fixed(const Line& result) {
    Pass pass{1, code_.integer(1), {}, line_in(code_.input(0))};
    for (int number = 0; number == 0 || !pass.stride.is(length_); ++number) {
      const Scalar radix = number == 0 ? first_radix_ : radix_for(length_ / pass.stride);
      const Scalar runs = length_ / (pass.stride * radix);
      const bool is_last = runs.as_integer() == 1;
      pass = {static_cast<int>(radix.as_integer().value()), pass.stride, pass.to,
              is_last && result ? result : scratch_line(code_.integer(number))};
      if (number == 0) {
        in_blocks(code_.integer(1), runs, [&](Scalar, Range range) { write_first_pass(pass, range); });
      } else {
        in_blocks(runs, pass.stride,
                  [&](Scalar p, Range range) { write_later_pass(pass, is_last ? p.like(0) : p, range); });
      }
      pass.stride = pass.stride * radix;
    }
    return pass.to;
  }

  /// The code has a pass of each radix, and runs those that the length needs.
  void write_free() {
    const Scalar one = code_.integer(1);
    // Entry 0 is the stride, and entry 1 the number of the scratch vector that is up to date.
    const Matrix progress = code_.scratch_integers(2);
    const auto copy = [&](const Line& from, const Line& to) {
      in_blocks(one, length_,
                [&](Scalar, Range range) { in_vectors(range, length_, [&](Scalar i) { store({{to(i), from(i)}}); }); });
    };
    const auto for_radix = [&](Scalar radix, const std::function<void(int)>& body) {
      for (const int candidate : free_radices) code_.when(radix == candidate, [&] { body(candidate); });
    };
    copy(line_in(code_.input(0)), scratch_line(one));
    in_blocks(one, length_ / first_radix_, [&](Scalar, Range range) {
      for_radix(first_radix_,
                [&](int radix) { write_first_pass({radix, one, scratch_line(one), scratch_line(one + 1)}, range); });
    });
    code_.set({{progress(0), first_radix_}, {progress(1), cast(length_ == 1, DType::Int64)}});

    const Scalar stride = progress(0);
    const Scalar radix = radix_for(length_ / stride);
    code_.steps(doublings_to_reach(length_), [&](Scalar) {
      in_blocks(select(radix > 1, length_ / (stride * radix), 0), stride, [&](Scalar p, Range range) {
        const Scalar current = code_.let(progress(1));
        const Scalar own_stride = code_.let(stride);
        for_radix(code_.let(radix), [&](int chosen) {
          write_later_pass({chosen, own_stride, scratch_line(current), scratch_line(current + 1)}, p, range);
        });
      });
      code_.set({{progress(0), stride * radix}, {progress(1), progress(1) + cast(radix > 1, DType::Int64)}});
    });
    copy(scratch_line(progress(1)), line_in(code_.result(0)));
  }

  MatrixCode& code_;
  Scalar length_;
  Scalar first_radix_;
  Matrix twiddles_;
  /// Two complex vectors, each as a row of real parts and a row of imaginary parts.
  Matrix scratch_;
  bool is_backward_;
};

constexpr Algorithm algorithm(std::string_view name, void (*write)(MatrixCode&)) {
  return {.name = name, .write = write, .max_side_in_lanes = 16, .max_side_unrolled = 16, .work = 2};
}

}  // namespace

Scalar is_smooth(Scalar length) {
  if (length.is_constant()) {
    while (length.as_integer() > 1 && radix_for(length).as_integer() > 1) length = length / radix_for(length);
    return length == 1;
  }
  // The odd part must divide a power of each small prime.
  Scalar rest = length / max(length & -length, 1);
  for (const std::int64_t prime : {3, 5, 7}) {
    const std::int64_t fourth = prime * prime * prime * prime;
    for (const std::int64_t power : {fourth * fourth, fourth, prime * prime, prime})
      rest = select(rest % power == 0, rest / power, rest);
  }
  return rest == 1;
}

Scalar root_of_unity(Scalar turns, Scalar whole, Scalar part) {
  const Scalar nearest = select(2 * turns > whole, whole - turns, -turns);
  const auto angle = math::Angle::from_half_turns(cast(2 * nearest, DType::Float64) / cast(whole, DType::Float64));
  return Complex{angle.cosine(), angle.sine()}.part(part);
}

Scalar twiddle_columns(Scalar length, int lanes) { return length / first_radix(length, lanes); }

// The first two rows are for the first pass, and the other two for the shorter transforms that it leaves.
Scalar twiddle(Scalar length, int lanes, Scalar row, Scalar column) {
  return root_of_unity(column, select(row < 2, length, twiddle_columns(length, lanes)), row & 1);
}

const Algorithm forward = algorithm("fft", [](MatrixCode& code) { Transform(code, false).write_complex(); });
const Algorithm backward = algorithm("backward fft", [](MatrixCode& code) { Transform(code, true).write_complex(); });
const Algorithm real_forward = algorithm("real fft", [](MatrixCode& code) { Transform(code, false).write_real(); });

}  // namespace kroton::codegen::fourier
