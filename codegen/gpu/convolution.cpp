// Convolutions, for cuDNN. The gradient with respect to the image is a convolution too, whose groups are the phases of
// the stride.

#include "codegen/gpu/library.h"

namespace kroton::codegen::gpu {
namespace {

/// The image as [image, group, channel, row, column].
BufferId pack_image(const LibraryProduct& product, const ConvolutionAxes& axes) {
  const Kernel& kernel = product.kernel;
  ScalarPool& pool = kernel.pool();
  std::vector<Scalar> extents;
  std::vector<Scalar> positions(kernel.rank(), pool.integer(0));
  const auto add_axis = [&](Scalar extent) {
    extents.push_back(extent);
    return pool.index(static_cast<int>(extents.size()) - 1);
  };
  for (const AxisSet set : {axes.images, axes.groups, axes.channels}) {
    for (const int axis : axes_in(set)) positions[axis] = add_axis(kernel.extents[axis]);
  }
  Scalar offset = index_replacer(positions)(axes.image.operand(0));
  for (const ConvolutionAxes::Slide& slide : axes.slides) {
    const Scalar last =
        (kernel.extents[slide.pixel] - 1) * slide.stride + (kernel.extents[slide.tap] - 1) * slide.dilation;
    offset = offset + add_axis(max(last + 1, 0)) * slide.spacing;
  }
  return product.pack(std::move(extents), pool.load(axes.image.dtype(), axes.image.buffer(), offset));
}

void give_to_cudnn(const LibraryProduct& product, const ConvolutionAxes& axes) {
  const Kernel& kernel = product.kernel;
  LibraryConvolution convolution{kernel.term.dtype(), axes.solves_filter};
  // A convolution along one line has images of a single row.
  const Scalar one = kernel.pool().integer(1);
  std::array output_size{one, one};
  std::array filter_size{one, one};
  const std::size_t first = 2 - axes.slides.size();
  for (std::size_t i = 0; i < axes.slides.size(); ++i) {
    const ConvolutionAxes::Slide& slide = axes.slides[i];
    convolution.stride[first + i] = slide.stride;
    convolution.dilation[first + i] = slide.dilation;
    output_size[first + i] = kernel.extents[slide.pixel];
    filter_size[first + i] = kernel.extents[slide.tap];
  }
  const std::vector<Scalar> values{kernel.count(axes.images),
                                   kernel.count(axes.groups),
                                   kernel.count(axes.channels),
                                   kernel.count(axes.filters),
                                   output_size[0],
                                   output_size[1],
                                   filter_size[0],
                                   filter_size[1]};

  const std::initializer_list<AxisSet> output_order{axes.images, axes.groups, axes.filters, axes.pixels};
  const std::initializer_list<AxisSet> filter_order{axes.groups, axes.filters, axes.channels, axes.taps};
  const BufferId image = pack_image(product, axes);
  const BufferId other = product.pack(axes.other, axes.solves_filter ? output_order : filter_order);
  product.context.choices.emplace_back("cuDNN");
  product.finish(axes.solves_filter ? filter_order : output_order, [&](BufferId sums) {
    give(convolution, {.buffers = {image, other, sums}, .values = values}, product.context.program);
  });
}

}  // namespace

bool schedule_convolution(const LibraryProduct& product) {
  const std::optional<ConvolutionAxes> axes = ConvolutionAxes::find(product.kernel, product.context.estimate);
  if (axes) give_to_cudnn(product, *axes);
  return axes.has_value();
}

}  // namespace kroton::codegen::gpu
