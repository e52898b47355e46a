#include "cuda/libraries.h"

#include <fmt/format.h>

#include <array>
#include <limits>

namespace kroton::cuda {
namespace {

/// The size that NVIDIA recommends for Hopper, the architecture that needs the most.
constexpr std::size_t blas_workspace_bytes = std::size_t{32} << 20;

void check_blas(int status, std::string_view doing) {
  if (status == blas_out_of_memory) throw MemoryError("the GPU has too little memory for cuBLAS");
  if (status != 0) throw DeviceError(fmt::format("cuBLAS failed in {}, with status {}", doing, status));
}

void check_dnn(int status, std::string_view doing) {
  if (status == dnn_out_of_memory) throw MemoryError("the GPU has too little memory for cuDNN");
  if (status != 0) throw DeviceError(fmt::format("cuDNN failed in {}, with status {}", doing, status));
}

/// Both libraries take their factors alpha and beta in the dtype of the result.
const void* number_as(DType dtype, int zero_or_one) {
  static constexpr std::array floats{0.0F, 1.0F};
  static constexpr std::array doubles{0.0, 1.0};
  return detail::by_precision<const void*>(dtype, &floats.at(zero_or_one), &doubles.at(zero_or_one));
}

/// The values in a command's frame, which follow the addresses of its two operands and its result.
template <std::size_t Count>
std::array<std::int64_t, Count> values_in(const codegen::FrameWord* frame) {
  constexpr int buffer_count = 3;
  std::array<std::int64_t, Count> values{};
  for (std::size_t i = 0; i < Count; ++i) values[i] = frame[buffer_count + i].integer;
  return values;
}

}  // namespace

Blas::Blas(Gpu& gpu)
    : gpu_(gpu), api_(gpu.platform.load_blas(gpu.cuda_version)), workspace_(gpu, blas_workspace_bytes) {
  check_blas(api_.create(&handle_), "starting");
  check_blas(api_.set_stream(handle_, gpu.stream), "starting");
  check_blas(api_.set_workspace(handle_, workspace_.address(), workspace_.capacity()), "starting");
}

void Blas::multiply(const codegen::MatrixProduct& product, const codegen::FrameWord* frame, bool allows_tf32) {
  const auto [batches, rows, depth, columns, a_first, a_row, a_batch, b_first, b_row, b_batch] = values_in<10>(frame);
  const std::int64_t size = size_of(product.dtype);
  const Address a = address_in(frame[0]);
  const Address b = address_in(frame[1]);
  const Address result = address_in(frame[2]);
  if (batches * rows * depth * columns == 0) return gpu_.clear(result, batches * rows * columns * size);

  const bool is_wide = detail::by_precision(product.dtype, false, true);
  const int type = is_wide ? blas_float64 : blas_float32;
  const int arithmetic = is_wide ? compute_float64 : allows_tf32 ? compute_tf32 : compute_float32;
  // cuBLAS is column-major, so it is asked for the transposed result: B^T times A^T.
  check_blas(api_.multiply(handle_, product.transposes_b ? transposed : as_stored,
                           product.transposes_a ? transposed : as_stored, columns, rows, depth,
                           number_as(product.dtype, 1), b + b_first * size, type, b_row, b_batch, a + a_first * size,
                           type, a_row, a_batch, number_as(product.dtype, 0), result, type, columns, rows * columns,
                           batches, arithmetic, default_product),
             "a matrix product");
}

Dnn::Dnn(Gpu& gpu) : gpu_(gpu), api_(gpu.platform.load_dnn()) {
  for (const int status : {api_.create(&handle_), api_.create_tensor(&image_), api_.create_tensor(&output_),
                           api_.create_filter(&filter_), api_.create_convolution(&convolution_)})
    check_dnn(status, "starting");
  check_dnn(api_.set_stream(handle_, gpu.stream), "starting");
}

Address Dnn::workspace_of(std::size_t bytes) {
  const std::size_t held = workspaces_.empty() ? 0 : workspaces_.back()->capacity();
  if (workspaces_.empty() || bytes > held) workspaces_.push_back(std::make_unique<Memory>(gpu_, bytes + bytes / 4));
  return workspaces_.back()->address();
}

void Dnn::convolve(const codegen::LibraryConvolution& convolution, const codegen::FrameWord* frame, bool allows_tf32) {
  const auto [images, groups, channels, filters, rows, columns, tap_rows, tap_columns] = values_in<8>(frame);
  const auto& [dtype, solves_filter, stride, dilation] = convolution;
  const std::int64_t outputs = images * groups * filters * rows * columns;
  const std::int64_t taps = groups * filters * channels * tap_rows * tap_columns;
  const Address image_data = address_in(frame[0]);
  // The filters, or the outputs if the command solves for the filters.
  const Address other_data = address_in(frame[1]);
  const Address result = address_in(frame[2]);
  if (outputs == 0 || taps == 0) return gpu_.clear(result, (solves_filter ? taps : outputs) * size_of(dtype));

  const std::int64_t height = (rows - 1) * stride[0] + (tap_rows - 1) * dilation[0] + 1;
  const std::int64_t width = (columns - 1) * stride[1] + (tap_columns - 1) * dilation[1] + 1;
  if (const auto largest_count = std::max({outputs, taps, images * groups * channels * height * width});
      largest_count > std::numeric_limits<int>::max())
    throw DeviceError(
        fmt::format("cuDNN takes tensors of under 2^31 elements, and a convolution has one of {}", largest_count));
  const auto as_int = [](std::int64_t extent) { return static_cast<int>(extent); };
  const int type = detail::by_precision(dtype, dnn_float32, dnn_float64);
  for (const int status : {api_.set_tensor(image_, channels_first, type, as_int(images), as_int(groups * channels),
                                           as_int(height), as_int(width)),
                           api_.set_tensor(output_, channels_first, type, as_int(images), as_int(groups * filters),
                                           as_int(rows), as_int(columns)),
                           api_.set_filter(filter_, type, channels_first, as_int(groups * filters), as_int(channels),
                                           as_int(tap_rows), as_int(tap_columns)),
                           api_.set_convolution(convolution_, 0, 0, as_int(stride[0]), as_int(stride[1]),
                                                as_int(dilation[0]), as_int(dilation[1]), cross_correlation, type),
                           api_.set_groups(convolution_, as_int(groups)),
                           api_.set_math(convolution_, allows_tf32 ? math_with_tf32 : math_by_fma)})
    check_dnn(status, "describing a convolution");

  // These algorithms add up the terms themselves, in a fixed order: they repeat bit for bit, and spread no NaN.
  std::size_t bytes = 0;
  if (solves_filter) {
    check_dnn(api_.filter_workspace(handle_, image_, output_, convolution_, filter_, repeatable_filter, &bytes),
              "planning a convolution's gradient");
    check_dnn(api_.solve_filter(handle_, number_as(dtype, 1), image_, image_data, output_, other_data, convolution_,
                                repeatable_filter, workspace_of(bytes), bytes, number_as(dtype, 0), filter_, result),
              "a convolution's gradient");
    return;
  }
  const auto plan = [&](int algorithm) {
    return api_.output_workspace(handle_, image_, filter_, convolution_, output_, algorithm, &bytes);
  };
  const int algorithm = plan(indexed_output) == 0 ? indexed_output : plain_output;
  if (algorithm == plain_output) check_dnn(plan(algorithm), "planning a convolution");
  check_dnn(api_.solve_output(handle_, number_as(dtype, 1), image_, image_data, filter_, other_data, convolution_,
                              algorithm, workspace_of(bytes), bytes, number_as(dtype, 0), output_, result),
            "a convolution");
}

}  // namespace kroton::cuda
