// Transforms of every kind of length against the definition, and complex arithmetic. tests/cases has the edge cases.

#include <complex>
#include <numbers>

#include "support/near.h"
#include "support/targets.h"

namespace kroton::testing {
namespace {

using Complex = std::complex<double>;

Tensor chirp(const Shape& shape, DType dtype) { return cast(sin(square(constant(counting(shape)))), dtype).eval(); }

Tensor by_definition(const Tensor& z) {
  const std::int64_t n = z.shape()[1];
  const Tensor wide = z.astype(DType::Float64);
  const auto terms = complex_data<double>(wide);
  std::vector<Complex> roots(n), result(terms.size());
  for (std::int64_t k = 0; k < n; ++k)
    roots[k] = std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(n));
  for (std::int64_t at = 0; at < std::ssize(terms); ++at) {
    for (std::int64_t j = 0; j < n; ++j) result[at] += terms[at - at % n + j] * roots[j * (at % n) % n];
  }
  return complex_view(result.data(), {z.shape()[0], n}).copy();
}

TEST_CASE("A transform of any length agrees with the definition, whether the length is known or free") {
  const DType dtype = GENERATE(DType::Float32, DType::Float64);
  const double tolerance = dtype == DType::Float32 ? 2e-6 : 2e-14;
  const Variable z = input({dtype, {unknown, unknown, 2}}, "z"), x = real(z);
  const Variables outputs{fft(z),  ifft(fft(z)),
                          rfft(x), irfft(rfft(x), shape(x, 1)),
                          x,       fft(to_complex(x))(slice(), slice(0, floor_div(shape(x, 1), 2) + 1))};
  const Function free = TargetSettings().compile({{z, {.free_axes = {0, 1}}}}, outputs);
  const Function reference = reference_function({z}, outputs);
  const std::vector<Shape> shapes{{2, 1, 2},  {1, 2, 2},   {70, 12, 2}, {3, 15, 2},  {1, 49, 2},  {19, 64, 2},
                                  {2, 67, 2}, {5, 286, 2}, {1, 360, 2}, {2, 509, 2}, {1, 1024, 2}};
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    CAPTURE(shapes[i]);
    const Tensor given = chirp(shapes[i], dtype), wanted = by_definition(given);
    const Function known = every_target.at(i % every_target.size()).compile({z}, outputs);
    for (const Function& f : {known, free, reference}) {
      const Outputs got = f(given);
      check_near(got[0], wanted, tolerance);
      check_near(got[1], given, tolerance);
      check_near(got[2], got[5], tolerance);
      check_near(got[3], got[4], tolerance);
    }
  }
}

TEST_CASE("Long transforms, of a prime length too, find a pure tone") {
  const std::int64_t n = GENERATE(1 << 17, 100'003, 3 * 5 * 7 * 11 * 13 * 8);
  const Variable positions = arange(n), angles = 2 * std::numbers::pi * (positions * 4321 % n) / n;
  const Variable error =
      fft(to_complex(cos(angles), sin(angles))) / n - to_complex(cast(positions == 4321, DType::Float64));
  CHECK(function({}, max(abs(error)))()[0].item<double>() < 1e-14);
}

TEST_CASE("std::complex goes in and comes out without a copy") {
  IN_EVERY_MODE();
  const std::vector<Complex> given{{3, 4}, {0, -2}};
  const Tensor view = complex_view(given), odd = doubles({1, 2, 3});
  CHECK(complex_data<double>(view).data() == given.data());
  const Variable z = dmatrix("z");
  const Outputs got = function({z}, {complex_mul(z, conj(z) + to_complex(1.0, 1.0)), complex_abs(z), complex_angle(z),
                                     imag(z)})(complex_view(given));
  CHECK(std::ranges::equal(complex_data<double>(got[0]), std::vector<Complex>{{24, 7}, {6, -2}}));
  check_close(got[1], doubles({5, 2}));
  check_close(got[2], doubles({std::arg(given[0]), std::arg(given[1])}));
  check_close(got[3], doubles({4, -2}));

  std::vector<Complex> spectrum(2);
  Outputs into;
  into.resize(1);
  into[0] = complex_view(spectrum);
  function({z}, fft(z)).into(into, complex_view(given));
  CHECK(spectrum == std::vector<Complex>{{3, 2}, {3, 6}});
  CHECK_ERROR(complex_data<double>(odd), ShapeError, "2");
  CHECK_ERROR_HERE(function({z}, fft(z))(counting({4, 3})), ShapeError, "2");
}

TEST_CASE("A magnitude neither overflows nor underflows") {
  IN_EVERY_MODE();
  check_close(complex_abs(array({{3e200, 4e200}, {-3e-200, 4e-200}})).eval(), doubles({5e200, 5e-200}));
}

}  // namespace
}  // namespace kroton::testing
