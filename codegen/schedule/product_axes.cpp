#include "codegen/schedule/product_axes.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "codegen/ir/analysis.h"
#include "codegen/ir/arithmetic.h"

namespace kroton::codegen {
namespace {

using Slide = ConvolutionAxes::Slide;

bool implies_zero_factor(Scalar condition, const Factors& factors) {
  const auto implies = [&](int i) { return implies_zero_factor(condition.operand(i), factors); };
  const auto reads_memory = [&](int i) { return condition.operand(i).reads_memory(); };
  if (condition.opcode() == Opcode::Or) return implies(0) && implies(1);
  if (condition.opcode() == Opcode::And) return (implies(0) && !reads_memory(1)) || (implies(1) && !reads_memory(0));
  return std::ranges::any_of(std::array{factors.left, factors.right}, [&](Scalar factor) {
    return condition.is(factor == 0) || condition.is(is_absent(factor));
  });
}

/// Treats the outer axis as the pixel's axis, and the inner axis as the tap's axis.
std::optional<Slide> slide_of(const Kernel& kernel, Scalar offset, int outer, int inner, const Estimator& estimate) {
  const std::optional<Scalar> by_outer = stride_along(offset, outer);
  const std::optional<Scalar> by_inner = stride_along(offset, inner);
  if (!by_outer || !by_inner || by_outer->as_integer().value_or(1) <= 0 || by_inner->as_integer().value_or(1) <= 0)
    return std::nullopt;
  const std::int64_t common = std::gcd(estimate(*by_outer), estimate(*by_inner));
  const std::int64_t outer_step = estimate(*by_outer) / common;
  const std::int64_t inner_step = estimate(*by_inner) / common;
  const bool overlaps = outer_step < estimate(kernel.extents[inner]) && inner_step < estimate(kernel.extents[outer]);
  if (!overlaps || !same_product(*by_outer * inner_step, *by_inner * outer_step)) return std::nullopt;
  return Slide{outer, inner, outer_step, inner_step, *by_outer / outer_step};
}

/// Finds at most two slides. The first slide is outermost both among the outer axes and among the inner axes.
std::vector<Slide> slides_of(const Kernel& kernel, Scalar image, AxisSet own_axes, const Estimator& estimate) {
  std::vector<Slide> slides;
  if (image.opcode() != Opcode::Load || image.operand(0).reads_memory()) return slides;
  for (const int outer : axes_in(own_axes)) {
    for (const int inner : axes_in(kernel.inner)) {
      if (slides.size() == 2 || (!slides.empty() && (outer == slides[0].pixel || inner <= slides[0].tap))) continue;
      if (const auto slide = slide_of(kernel, image.operand(0), outer, inner, estimate)) slides.push_back(*slide);
    }
  }
  return slides;
}

std::optional<ConvolutionAxes> with_image(const Kernel& kernel, const ProductAxes& axes, bool is_left,
                                          const Estimator& estimate) {
  const auto [image, other] =
      is_left ? std::pair(axes.factors.left, axes.factors.right) : std::pair(axes.factors.right, axes.factors.left);
  const auto [own, filters] = is_left ? std::pair(axes.left, axes.right) : std::pair(axes.right, axes.left);
  ConvolutionAxes found{image, other, false, slides_of(kernel, image, own, estimate), 0, 0, 0, 0, filters, axes.batch};
  if (found.slides.empty()) return std::nullopt;
  for (const Slide& slide : found.slides) {
    found.pixels |= axis_bit(slide.pixel);
    found.taps |= axis_bit(slide.tap);
  }
  found.images = own & ~found.pixels;
  found.channels = axes.summed & ~found.taps;

  // The kernel can be read as a convolution or as a filter's gradient, and both readings give the same sums. A
  // convolution's result has its images before its pixels, whereas a filter has its channels after its taps. If the
  // kernel has no such axes, the taps are taken to be the axes with fewer points.
  found.solves_filter = found.images != 0 ? axes_in(found.images).front() > found.slides.back().pixel
                                          : estimate(kernel.count(found.pixels)) < estimate(kernel.count(found.taps));
  if (!found.solves_filter) return found;
  std::swap(found.pixels, found.taps);
  std::swap(found.images, found.channels);
  for (Slide& slide : found.slides) {
    std::swap(slide.pixel, slide.tap);
    std::swap(slide.stride, slide.dilation);
  }
  return found;
}

}  // namespace

Scalar Factors::is_skipped_for(Scalar left_value, Scalar right_value,
                               const std::function<Scalar(Scalar)>& locate) const {
  for (const auto& [factor, value] : {std::pair(left, left_value), std::pair(right, right_value)}) {
    if (is_skipped.is(factor == 0)) return value == 0;
    if (is_skipped.is(is_absent(factor))) return is_absent(value);
  }
  const Opcode opcode = is_skipped.opcode();
  if (opcode != Opcode::And && opcode != Opcode::Or) return locate(is_skipped);
  const auto part = [&](int i) {
    return Factors{left, right, is_skipped.operand(i)}.is_skipped_for(left_value, right_value, locate);
  };
  return opcode == Opcode::And ? part(0) & part(1) : part(0) | part(1);
}

std::optional<Factors> factors_of(Scalar term) {
  const Scalar product = term.opcode() == Opcode::Select ? term.operand(2) : term;
  if (product.opcode() != Opcode::Mul) return std::nullopt;
  Factors factors{product.operand(0), product.operand(1), {}};
  if (product.is(term)) return factors;
  factors.is_skipped = term.operand(0);
  const bool skips_zeros = is_float(term.dtype()) && implies_zero_factor(factors.is_skipped, factors) &&
                           term.is(product_unless(factors.is_skipped, factors.left, factors.right));
  return skips_zeros ? std::optional(factors) : std::nullopt;
}

ProductAxes::ProductAxes(const Kernel& kernel, Factors either_way)
    : factors(either_way),
      left(factors.left.axes() & ~factors.right.axes() & kernel.outer()),
      right(factors.right.axes() & ~factors.left.axes() & kernel.outer()),
      batch(kernel.outer() & ~left & ~right),
      summed(kernel.inner) {
  if (left <= right) return;
  std::swap(left, right);
  std::swap(factors.left, factors.right);
}

std::optional<ConvolutionAxes> ConvolutionAxes::find(const Kernel& kernel, const Estimator& estimate) {
  const ProductAxes axes(kernel, factors_of(kernel.term).value());
  const std::optional<ConvolutionAxes> found = with_image(kernel, axes, true, estimate);
  return found ? found : with_image(kernel, axes, false, estimate);
}

std::optional<Kernel> as_product(const Kernel& reduction, const Target& target, const Estimator& estimate) {
  constexpr std::int64_t min_products = 512;
  if (reduction.kind != Kernel::Kind::Loops || reduction.stores.size() != 1) return std::nullopt;
  const Store& sum = reduction.stores.front();
  const bool inner_axes_are_last = std::has_single_bit(reduction.outer() + 1);
  // Few CPUs multiply vectors of 64-bit integers, and a GPU's library takes only floats.
  const DType dtype = sum.value.dtype();
  const bool has_tiles = is_float(dtype) || (is_integer(dtype) && size_of(dtype) <= 4 && !target.has_gpu);
  if (sum.combine != Combine::Add || !has_tiles || !inner_axes_are_last) return std::nullopt;

  const std::optional<Factors> factors = factors_of(sum.value);
  if (!factors || estimate(reduction.count(reduction.all_axes())) < min_products) return std::nullopt;
  if (!ProductAxes(reduction, *factors).has_both_sides(reduction.long_axes())) return std::nullopt;
  // Narrower integers are multiplied as int32, whose low bits are the same.
  const Scalar term =
      size_of(dtype) < 4 ? cast(factors->left, DType::Int32) * cast(factors->right, DType::Int32) : sum.value;
  const Store result{sum.buffer, sum.offset, cast(reduction.pool().carried(term.dtype()), dtype)};
  return Kernel{Kernel::Kind::Product, reduction.extents, reduction.inner, {result}, term, {}, reduction.library_call};
}

}  // namespace kroton::codegen
