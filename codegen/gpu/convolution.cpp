// Convolutions, for cuDNN. They are found in a product's index arithmetic, where an outer and an inner axis slide along
// one line of an image. The gradient in the image is a convolution too, whose groups are the phases of its stride.

#include <algorithm>
#include <numeric>

#include "codegen/gpu/library.h"

namespace kroton::codegen::gpu {
namespace {

/// Two axes that step along the same line, by so many pixels each.
struct Slide {
  int outer;
  int inner;
  std::int64_t outer_step;
  std::int64_t inner_step;
  /// From one pixel to the next, in memory.
  Scalar pixel;
};

std::optional<Slide> slide_of(const LibraryProduct& product, Scalar offset, int outer, int inner) {
  const std::optional<Scalar> by_outer = stride_along(offset, outer);
  const std::optional<Scalar> by_inner = stride_along(offset, inner);
  if (!by_outer || !by_inner || by_outer->as_integer().value_or(1) <= 0 || by_inner->as_integer().value_or(1) <= 0)
    return std::nullopt;
  const Estimator& estimate = product.context.estimate;
  const std::int64_t common = std::gcd(estimate(*by_outer), estimate(*by_inner));
  const std::int64_t outer_step = estimate(*by_outer) / common;
  const std::int64_t inner_step = estimate(*by_inner) / common;
  const bool overlaps =
      outer_step < estimate(product.kernel.extents[inner]) && inner_step < estimate(product.kernel.extents[outer]);
  if (!overlaps || !same_product(*by_outer * inner_step, *by_inner * outer_step)) return std::nullopt;
  return Slide{outer, inner, outer_step, inner_step, *by_outer / outer_step};
}

/// At most two, with the first outermost among the outer axes and among the inner.
std::vector<Slide> slides_of(const LibraryProduct& product, Scalar image, Scalar other) {
  std::vector<Slide> slides;
  if (image.opcode() != Opcode::Load || image.operand(0).reads_memory()) return slides;
  for (const int outer : axes_in(product.only_in(image, other))) {
    for (const int inner : axes_in(product.kernel.inner)) {
      if (slides.size() == 2 || (!slides.empty() && (outer == slides[0].outer || inner <= slides[0].inner))) continue;
      if (const auto slide = slide_of(product, image.operand(0), outer, inner)) slides.push_back(*slide);
    }
  }
  return slides;
}

/// The image with the sets of axes first, and then a row and a column.
BufferId pack_image(const LibraryProduct& product, Scalar image, std::initializer_list<AxisSet> order,
                    std::span<const Slide> slides) {
  const Kernel& kernel = product.kernel;
  ScalarPool& pool = kernel.pool();
  std::vector<Scalar> extents;
  std::vector<Scalar> positions(kernel.rank(), pool.integer(0));
  const auto add_axis = [&](Scalar extent) {
    extents.push_back(extent);
    return pool.index(static_cast<int>(extents.size()) - 1);
  };
  for (const AxisSet axes : order) {
    for (const int axis : axes_in(axes)) positions[axis] = add_axis(kernel.extents[axis]);
  }
  Scalar offset = index_replacer(positions)(image.operand(0));
  for (const Slide& slide : slides) {
    const Scalar last =
        (kernel.extents[slide.outer] - 1) * slide.outer_step + (kernel.extents[slide.inner] - 1) * slide.inner_step;
    offset = offset + add_axis(max(last + 1, 0)) * slide.pixel;
  }
  return product.pack(std::move(extents), pool.load(image.dtype(), image.buffer(), offset));
}

bool try_with_image(const LibraryProduct& product, Scalar image, Scalar other) {
  const Kernel& kernel = product.kernel;
  const std::vector<Slide> slides = slides_of(product, image, other);
  if (slides.empty()) return false;
  AxisSet outer = 0;
  AxisSet inner = 0;
  for (const Slide& slide : slides) {
    outer |= axis_bit(slide.outer);
    inner |= axis_bit(slide.inner);
  }
  const AxisSet own = product.only_in(image, other) & ~outer;
  const AxisSet summed = kernel.inner & ~inner;
  const AxisSet filters = product.only_in(other, image);
  const AxisSet groups = kernel.outer() & ~own & ~outer & ~filters;

  // Either reading gives the same sums, and cuDNN is quicker if the taps are the fewer.
  const bool solves_filter =
      product.context.estimate(kernel.count(outer)) < product.context.estimate(kernel.count(inner));
  const auto [images, channels] = solves_filter ? std::pair(summed, own) : std::pair(own, summed);
  Convolution convolution{kernel.term.dtype(), solves_filter};
  const Scalar one = kernel.pool().integer(1);
  std::vector<Scalar> values{
      kernel.count(images), kernel.count(groups), kernel.count(channels), kernel.count(filters), one, one, one, one};
  for (std::size_t axis = 2 - slides.size(); const Slide& slide : slides) {
    convolution.stride[axis] = solves_filter ? slide.inner_step : slide.outer_step;
    convolution.dilation[axis] = solves_filter ? slide.outer_step : slide.inner_step;
    values[4 + axis] = kernel.extents[solves_filter ? slide.inner : slide.outer];
    values[6 + axis++] = kernel.extents[solves_filter ? slide.outer : slide.inner];
  }

  const BufferId packed_image = pack_image(product, image, {images, groups, channels}, slides);
  const BufferId packed_other = solves_filter ? product.pack(other, {images, groups, filters, inner})
                                              : product.pack(other, {groups, filters, channels, inner});
  const auto compute = [&](BufferId sums) {
    give(convolution, {.buffers = {packed_image, packed_other, sums}, .values = values}, product.context.program);
  };
  if (solves_filter) {
    product.finish({groups, filters, channels, outer}, compute);
  } else {
    product.finish({images, groups, filters, outer}, compute);
  }
  return true;
}

}  // namespace

bool schedule_convolution(const LibraryProduct& product) {
  const auto& [left, right, is_skipped] = product.factors;
  return try_with_image(product, left, right) || try_with_image(product, right, left);
}

}  // namespace kroton::codegen::gpu
