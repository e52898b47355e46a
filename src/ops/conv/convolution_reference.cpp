// The reference for convolutions: a matrix product for each tap of the filter, each image and each group.

#include <Eigen/Core>
#include <utility>

#include "ops/conv/convolution.h"
#include "ops/core/reference_helpers.h"

namespace kroton {
namespace {

using enum Convolution::Role;
using Matrix = Eigen::MatrixXd;

/// Some elements of a tensor, seen as a matrix. An element's offset is its row's offset plus its column's offset.
struct Section {
  std::vector<double>& elements;
  std::int64_t first;
  std::int64_t rows;
  std::int64_t row_stride;
  const Offsets& columns;
  bool is_masked;

  Matrix read() const {
    Matrix matrix = Matrix::Constant(rows, std::ssize(columns), is_masked ? -0.0 : 0.0);
    for_each([&](std::int64_t row, std::int64_t column, double element) { matrix(row, column) = element; });
    return matrix;
  }

  void add(const Matrix& matrix) const {
    for_each([&](std::int64_t row, std::int64_t column, double& element) { element += matrix(row, column); });
  }

  void for_each(const auto& action) const {
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t column = 0; column < std::ssize(columns); ++column) {
        if (columns[column] != in_padding) action(row, column, elements[first + row * row_stride + columns[column]]);
      }
    }
  }
};

Matrix multiply(const Matrix& a, bool a_is_masked, const Matrix& b, bool b_is_masked) {
  Matrix product = a * b;
  if ((!a_is_masked && !b_is_masked) || !product.hasNaN()) return product;
  const auto is_absent = [](double x, bool is_masked) { return is_masked && is_negative_zero(x); };
  product.setZero();
  for (Eigen::Index i = 0; i < a.rows(); ++i) {
    for (Eigen::Index j = 0; j < b.cols(); ++j) {
      for (Eigen::Index k = 0; k < a.cols(); ++k) {
        if (!is_absent(a(i, k), a_is_masked) && !is_absent(b(k, j), b_is_masked)) product(i, j) += a(i, k) * b(k, j);
      }
    }
  }
  return product;
}

void add_product(const Convolution& convolution, const Section& image, const Section& filter, const Section& output) {
  switch (convolution.solved) {
    case Image:
      return image.add(multiply(filter.read().transpose(), filter.is_masked, output.read(), output.is_masked));
    case Filter:
      return filter.add(multiply(output.read(), output.is_masked, image.read().transpose(), image.is_masked));
    case Output:
      return output.add(multiply(filter.read(), filter.is_masked, image.read(), image.is_masked));
  }
}

}  // namespace

Offsets pixels_under_tap(const Convolution& convolution, const Shape& image, const Shape& filter, const Shape& output,
                         std::int64_t tap) {
  const std::vector<std::int64_t> tap_strides = strides_of(filter);
  Offsets offsets{0};
  for (int axis = 2; const Sliding& sliding : convolution.sliding) {
    const std::int64_t first = tap / tap_strides[axis] % filter[axis] * sliding.dilation - sliding.padding;
    for (const std::int64_t outer : std::exchange(offsets, {})) {
      for (std::int64_t i = 0; i < output[axis]; ++i) {
        const std::int64_t place = first + i * sliding.stride;
        const bool is_inside = outer != in_padding && 0 <= place && place < image[axis];
        offsets.push_back(is_inside ? outer * image[axis] + place : in_padding);
      }
    }
    ++axis;
  }
  return offsets;
}

void evaluate_convolution(const Convolution& convolution, const Evaluation& evaluation) {
  std::array<Shape, 3> shapes;
  std::array<std::vector<double>, 3> values;
  for (const Convolution::Role role : {Image, Filter, Output}) {
    const bool is_solved = role == convolution.solved;
    const Tensor& tensor = is_solved ? evaluation.result() : evaluation.input(convolution.input_of(role));
    shapes[role] = tensor.shape();
    values[role] = is_solved ? std::vector<double>(tensor.size()) : tensor.to_vector<double>();
  }

  if (!values[Filter].empty() && !values[Output].empty()) {
    const auto& [image, filter, output] = shapes;
    const std::int64_t groups = evaluation.shapes.value(Convolution::groups_input).constant().value();
    const std::int64_t filters = filter[0] / groups;
    const std::int64_t channels = filter[1];
    const std::int64_t taps = pixels_in(filter);
    const std::int64_t image_pixels = pixels_in(image);
    const std::int64_t output_pixels = pixels_in(output);
    const Offsets every_channel = strided_offsets({channels}, std::array{taps});
    const Offsets every_pixel = strided_offsets({output_pixels}, std::array<std::int64_t, 1>{1});

    for (std::int64_t tap = 0; tap < taps; ++tap) {
      const Offsets under_tap = pixels_under_tap(convolution, image, filter, output, tap);
      // A run is one group's channels of one image.
      for (std::int64_t run = 0; run < image[0] * groups; ++run) {
        const std::int64_t first_filter = run % groups * filters;
        add_product(convolution,
                    {values[Image], run * channels * image_pixels, channels, image_pixels, under_tap,
                     convolution.is_masked[Image]},
                    {values[Filter], first_filter * channels * taps + tap, filters, channels * taps, every_channel,
                     convolution.is_masked[Filter]},
                    {values[Output], run * filters * output_pixels, filters, output_pixels, every_pixel,
                     convolution.is_masked[Output]});
      }
    }
  }
  store(values[convolution.solved], evaluation.result());
}

}  // namespace kroton
