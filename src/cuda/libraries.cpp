#include "cuda/libraries.h"

#include <fmt/format.h>

#include <algorithm>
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
  for (const int status :
       {api_.create(&handle_), api_.create_tensor(&tensors_[Role::Image]), api_.create_tensor(&tensors_[Role::Output]),
        api_.create_filter(&tensors_[Role::Filter]), api_.create_convolution(&convolution_)})
    check_dnn(status, "starting");
  check_dnn(api_.set_stream(handle_, gpu.stream), "starting");
}

Address Dnn::workspace_of(std::size_t bytes) {
  const std::size_t held = workspaces_.empty() ? 0 : workspaces_.back()->capacity();
  if (workspaces_.empty() || bytes > held) workspaces_.push_back(std::make_unique<Memory>(gpu_, bytes + bytes / 4));
  return workspaces_.back()->address();
}

void Dnn::describe(const codegen::LibraryConvolution& convolution, const Shapes& shapes, std::int64_t groups,
                   bool allows_tf32) {
  const auto as_int = [](std::int64_t number) {
    if (number > std::numeric_limits<int>::max())
      throw DeviceError(
          fmt::format("cuDNN takes tensors of under 2^31 elements, and a convolution has one of {}", number));
    return static_cast<int>(number);
  };
  const int type = detail::by_precision(convolution.dtype, dnn_float32, dnn_float64);
  const int format = convolution.is_channels_last ? channels_last : channels_first;
  for (const Role role : {Role::Image, Role::Filter, Role::Output}) {
    const auto [n, c, h, w] = shapes.at(role);
    as_int(n * c * h * w);
    check_dnn(role == Role::Filter
                  ? api_.set_filter(tensors_.at(role), type, format, as_int(n), as_int(c), as_int(h), as_int(w))
                  : api_.set_tensor(tensors_.at(role), format, type, as_int(n), as_int(c), as_int(h), as_int(w)),
              "describing a tensor");
  }
  const auto& [dtype, solved, is_channels_last, stride, padding, dilation] = convolution;
  for (const int status :
       {api_.set_convolution(convolution_, as_int(padding[0]), as_int(padding[1]), as_int(stride[0]), as_int(stride[1]),
                             as_int(dilation[0]), as_int(dilation[1]), cross_correlation, type),
        api_.set_groups(convolution_, as_int(groups)),
        api_.set_math(convolution_, allows_tf32 ? math_with_tf32 : math_by_fma)})
    check_dnn(status, "describing a convolution");
}

void Dnn::convolve(const codegen::LibraryConvolution& convolution, const codegen::FrameWord* frame, bool allows_tf32) {
  const auto [images, groups, channels, filters, height, width, tap_rows, tap_columns, rows, columns] =
      values_in<10>(frame);
  const Shapes shapes{{{images, groups * channels, height, width},
                       {groups * filters, channels, tap_rows, tap_columns},
                       {images, groups * filters, rows, columns}}};
  const auto count_of = [](const std::array<std::int64_t, 4>& shape) {
    return shape[0] * shape[1] * shape[2] * shape[3];
  };
  const Address result = address_in(frame[2]);
  if (std::ranges::count(shapes, 0, count_of) != 0)
    return gpu_.clear(result, count_of(shapes.at(convolution.solved)) * size_of(convolution.dtype));
  describe(convolution, shapes, groups, allows_tf32);

  // The three directions have entry points of the same form, which take two tensors and solve for the third.
  const auto [x, w, y] = tensors_;
  const auto solve = [&](auto plan, auto run, std::array<Handle, 3> tensors, std::initializer_list<int> algorithms) {
    std::size_t bytes = 0;
    int status = 0;
    for (const int algorithm : algorithms) {
      status = plan(handle_, tensors[0], tensors[1], convolution_, tensors[2], algorithm, &bytes);
      if (status != 0) continue;
      status = run(handle_, number_as(convolution.dtype, 1), tensors[0], address_in(frame[0]), tensors[1],
                   address_in(frame[1]), convolution_, algorithm, workspace_of(bytes), bytes,
                   number_as(convolution.dtype, 0), tensors[2], result);
      break;
    }
    check_dnn(status, "a convolution");
  };
  // These algorithms add up the terms themselves, in a fixed order: they repeat bit for bit, and spread no NaN.
  if (convolution.solved == Role::Image)
    return solve(api_.image_workspace, api_.solve_image, {w, y, x}, {repeatable_image});
  if (convolution.solved == Role::Filter)
    return solve(api_.filter_workspace, api_.solve_filter, {x, y, w}, {repeatable_filter});
  solve(api_.output_workspace, api_.solve_output, {x, w, y}, {indexed_output, plain_output});
}

}  // namespace kroton::cuda
