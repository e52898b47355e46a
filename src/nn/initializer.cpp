// The random draws that initialise parameters. They run on the host, and build no graph.

#include <kroton/nn/initializer.h>

#include <cmath>
#include <numbers>

#include "nn/checks.h"

namespace kroton::nn {
namespace {

template <class Draw>
Tensor drawn(const Shape& shape, DType dtype, Draw draw) {
  Tensor values = Tensor::empty(shape, DType::Float64);
  std::ranges::generate(values.data<double>(), draw);
  return values.astype(dtype);
}

struct Fans {
  double in;
  double out;
};

Fans fans_of(const Shape& shape) {
  if (shape.ndim() < 2 || shape.element_count() == 0)
    refuse<ShapeError>("{} is not the shape of a weight, with outputs and inputs", to_string(shape));
  const auto count = static_cast<double>(shape.element_count());
  return {count / static_cast<double>(shape[0]), count / static_cast<double>(shape[1])};
}

}  // namespace

Initializer::Initializer(std::uint64_t seed, DType dtype, Location where) : state_(seed), dtype_(dtype) {
  const CallSite site(where, "Initializer");
  if (!is_float(dtype)) refuse<TypeError>("{} is not a float dtype", name_of(dtype));
}

// SplitMix64. The standard library's distributions are not used, since they differ between implementations.
std::uint64_t Initializer::bits() {
  std::uint64_t mixed = state_ += 0x9E3779B97F4A7C15;
  mixed = (mixed ^ (mixed >> 30)) * 0xBF58476D1CE4E5B9;
  mixed = (mixed ^ (mixed >> 27)) * 0x94D049BB133111EB;
  return mixed ^ (mixed >> 31);
}

double Initializer::fraction() { return (static_cast<double>(bits() >> 12) + 0.5) * 0x1p-52; }

Tensor Initializer::uniform(const Shape& shape, double bound, Location where) {
  const CallSite site(where, "uniform");
  require_not_negative("the bound", bound);
  return drawn(shape, dtype_, [&] { return bound * (2 * fraction() - 1); });
}

Tensor Initializer::normal(const Shape& shape, double deviation, Location where) {
  const CallSite site(where, "normal");
  require_not_negative("the deviation", deviation);
  return drawn(shape, dtype_, [&] {
    const double radius = deviation * std::sqrt(-2 * std::log(fraction()));
    return radius * std::cos(2 * std::numbers::pi * fraction());
  });
}

Tensor Initializer::glorot_uniform(const Shape& shape, Location where) {
  const CallSite site(where, "glorot_uniform");
  const Fans fans = fans_of(shape);
  return uniform(shape, std::sqrt(6 / (fans.in + fans.out)));
}

Tensor Initializer::he_normal(const Shape& shape, Location where) {
  const CallSite site(where, "he_normal");
  return normal(shape, std::sqrt(2 / fans_of(shape).in));
}

}  // namespace kroton::nn
