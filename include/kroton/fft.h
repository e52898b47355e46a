#pragma once

// Fourier transforms, and complex arithmetic. A complex array is a real one with a further last axis of extent 2: the
// real part, and then the imaginary part.

#include <kroton/variable.h>

#include <complex>
#include <ranges>
#include <span>

namespace kroton {

// Each transform runs along the last axis, not counting that of the two parts. It takes n log n time for any length n
// from 1 up. `fft` and `rfft` are not scaled, and their inverses divide by the length of their result.

Variable fft(const Operand& z);
Variable ifft(const Operand& z);
/// The terms from 0 to n / 2 of a real array's transform.
Variable rfft(const Operand& x);
/// The real array of this length whose `rfft` is `z`. `z` is first cut, or filled with zeros, to length / 2 + 1 terms.
/// The length is 2 (terms - 1) by default.
Variable irfft(const Operand& z, const Variable& length = {});

/// The two parts broadcast.
Variable to_complex(const Operand& real_part, const Operand& imaginary_part = 0);
Variable real(const Operand& z);
Variable imag(const Operand& z);
Variable conj(const Operand& z);
/// The elementwise product. To add, subtract or scale by a number, use the ordinary operators.
Variable complex_mul(const Operand& a, const Operand& b);
/// The magnitudes, and the angles from -pi to pi. Neither has the axis of the parts.
Variable complex_abs(const Operand& z);
Variable complex_angle(const Operand& z);

/// A view of `std::complex` numbers as a complex array, with no copy. `shape` leaves out the axis of the parts.
template <class Number>
  requires std::same_as<std::remove_const_t<Number>, std::complex<typename Number::value_type>>
Tensor complex_view(Number* numbers, Shape shape) {
  using Part =
      std::conditional_t<std::is_const_v<Number>, const typename Number::value_type, typename Number::value_type>;
  shape.push_back(2);
  return Tensor::view(reinterpret_cast<Part*>(numbers), shape);
}

/// The same for a vector, an array or a span of them.
template <std::ranges::contiguous_range Numbers>
  requires std::ranges::borrowed_range<Numbers>
Tensor complex_view(Numbers&& numbers) {
  return complex_view(std::ranges::data(numbers), {std::ranges::ssize(numbers)});
}

namespace detail {
/// Throws a ShapeError unless the last extent is 2.
void require_complex(const Shape& shape);
}  // namespace detail

/// The elements of a complex array of `float` or `double`, with no copy.
template <std::floating_point Part>
std::span<const std::complex<Part>> complex_data(const Tensor& z) {
  detail::require_complex(z.shape());
  const std::span<const Part> parts = z.data<Part>();
  return {reinterpret_cast<const std::complex<Part>*>(parts.data()), parts.size() / 2};
}

/// The span would outlive the tensor.
template <std::floating_point Part>
void complex_data(const Tensor&&) = delete;

}  // namespace kroton
