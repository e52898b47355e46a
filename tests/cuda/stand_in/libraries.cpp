// cuBLAS and cuDNN, as their manuals define them. Arguments that those would refuse are refused here.

#include <bit>
#include <list>

#include "machine.h"

namespace kroton::testing::stand_in {
namespace {

constexpr int blas_invalid_value = 7;
constexpr int dnn_bad_parameter = 2000;
constexpr int dnn_not_supported = 3000;

/// Elements of float32 or float64, which are read and written as doubles.
struct Numbers {
  static Numbers at(Address address, std::int64_t count, bool is_wide, bool as_tf32 = false) {
    return {real(address, count * (is_wide ? 8 : 4)), is_wide, as_tf32};
  }
  static double scalar(const void* host, bool is_wide) {
    return is_wide ? *static_cast<const double*>(host) : *static_cast<const float*>(host);
  }

  double get(std::int64_t i) const {
    if (is_wide) return reinterpret_cast<const double*>(memory)[i];
    constexpr std::uint32_t tf32_bits = 0xFFFFE000;
    return std::bit_cast<float>(reinterpret_cast<const std::uint32_t*>(memory)[i] & (as_tf32 ? tf32_bits : ~0U));
  }
  /// With a beta of 0, what was there is not read.
  void blend(std::int64_t i, double value, double beta) const {
    if (beta != 0) value += beta * get(i);
    if (is_wide) {
      reinterpret_cast<double*>(memory)[i] = value;
    } else {
      reinterpret_cast<float*>(memory)[i] = static_cast<float>(value);
    }
  }

  std::byte* memory;
  bool is_wide;
  bool as_tf32;
};

/// A handle holds its stream.
int create_handle(Handle* handle) {
  static auto* const handles = new std::list<Handle>;
  *handle = &handles->emplace_back();
  return 0;
}

int set_stream(Handle handle, Handle stream) { return *static_cast<Handle*>(handle) = stream, 0; }

/// C = alpha op(A) op(B) + beta C, where op(A) is m x k, op(B) is k x n, and all are column-major.
int multiply(Handle blas, int a_op, int b_op, std::int64_t m, std::int64_t n, std::int64_t k, const void* alpha,
             Address a, int a_type, std::int64_t lda, cuda::Stride a_stride, Address b, int b_type, std::int64_t ldb,
             cuda::Stride b_stride, const void* beta, Address c, int c_type, std::int64_t ldc, cuda::Stride c_stride,
             std::int64_t batches, int arithmetic, int algorithm) {
  const bool is_wide = c_type == cuda::blas_float64;
  const bool a_turns = a_op == cuda::transposed;
  const bool b_turns = b_op == cuda::transposed;
  const auto matrices = [&](Address first, std::int64_t rows, std::int64_t columns, std::int64_t leading,
                            cuda::Stride stride, bool as_tf32) {
    const bool is_valid = rows > 0 && columns > 0 && batches > 0 && leading >= rows && stride >= 0;
    return Numbers::at(first, is_valid ? (batches - 1) * stride + (columns - 1) * leading + rows : -1, is_wide,
                       as_tf32);
  };
  const bool as_tf32 = arithmetic == cuda::compute_tf32;
  const Numbers left = matrices(a, a_turns ? k : m, a_turns ? m : k, lda, a_stride, as_tf32);
  const Numbers right = matrices(b, b_turns ? n : k, b_turns ? k : n, ldb, b_stride, as_tf32);
  const Numbers result = matrices(c, m, n, ldc, c_stride, false);
  if (left.memory == nullptr || right.memory == nullptr || result.memory == nullptr || a_type != c_type ||
      b_type != c_type || is_wide != (arithmetic == cuda::compute_float64) || algorithm != cuda::default_product ||
      c == a || c == b)
    return blas_invalid_value;

  return enqueue(*static_cast<Handle*>(blas),
                 [=, scale = Numbers::scalar(alpha, is_wide), kept = Numbers::scalar(beta, is_wide)] {
                   for (std::int64_t point = 0; point < batches * n * m; ++point) {
                     const std::int64_t batch = point / (n * m), j = point / m % n, i = point % m;
                     double sum = 0;
                     for (std::int64_t l = 0; l < k; ++l) {
                       sum += left.get(batch * a_stride + (a_turns ? l + i * lda : i + l * lda)) *
                              right.get(batch * b_stride + (b_turns ? j + l * ldb : l + j * ldb));
                     }
                     result.blend(batch * c_stride + i + j * ldc, scale * sum, kept);
                   }
                 });
}

/// Of a tensor, a filter or a convolution.
struct Descriptor {
  int type = 0, format = 0;
  std::int64_t n = 0, c = 0, h = 0, w = 0;
  int pad_h = 0, pad_w = 0, stride_h = 0, stride_w = 0, dilation_h = 0, dilation_w = 0, groups = 1,
      math = cuda::math_with_tf32;

  static Descriptor& at(Handle handle) { return *static_cast<Descriptor*>(handle); }
  std::int64_t size() const { return n * c * h * w; }
  /// It is -1 outside the tensor.
  std::int64_t offset(std::int64_t i, std::int64_t j, std::int64_t row, std::int64_t column) const {
    if (row < 0 || row >= h || column < 0 || column >= w) return -1;
    return format == cuda::channels_first ? ((i * c + j) * h + row) * w + column : ((i * h + row) * w + column) * c + j;
  }
};

int create_descriptor(Handle* handle) {
  static auto* const descriptors = new std::list<Descriptor>;
  *handle = &descriptors->emplace_back();
  return 0;
}

int set_tensor(Handle tensor, int format, int type, int n, int c, int h, int w) {
  Descriptor::at(tensor) = {type, format, n, c, h, w};
  return std::min({n, c, h, w}) > 0 ? 0 : dnn_bad_parameter;
}

using Role = codegen::LibraryConvolution::Role;

struct Problem {
  Role solved;
  Descriptor x, w, y, how;

  /// The tensors come as the entry points take them: the two operands, and then the result.
  Problem(Role role, Handle first, Handle second, Handle convolution, Handle result)
      : solved(role),
        x(Descriptor::at(role == Role::Image ? result : first)),
        w(Descriptor::at(role == Role::Image    ? first
                         : role == Role::Filter ? result
                                                : second)),
        y(Descriptor::at(role == Role::Output ? result : second)),
        how(Descriptor::at(convolution)) {}

  int plan(int algorithm, std::size_t* bytes) const {
    const auto places = [](std::int64_t pixels, std::int64_t taps, int pad, int stride, int dilation) {
      return 1 + (pixels + pad + pad - ((taps - 1) * dilation + 1)) / stride;
    };
    const bool fits = x.type == w.type && x.type == y.type && x.type == how.type && x.format == w.format &&
                      x.format == y.format && x.n == y.n && x.c == w.c * how.groups && y.c == w.n &&
                      w.n % how.groups == 0 && y.h == places(x.h, w.h, how.pad_h, how.stride_h, how.dilation_h) &&
                      y.w == places(x.w, w.w, how.pad_w, how.stride_w, how.dilation_w);
    if (!fits) return dnn_bad_parameter;
    *bytes = algorithm == cuda::plain_output ? 0 : w.size() * sizeof(int);
    if (solved != Role::Output)
      return algorithm == (solved == Role::Filter ? cuda::repeatable_filter : cuda::repeatable_image)
                 ? 0
                 : dnn_not_supported;
    const bool is_dilated = how.dilation_h > 1 || how.dilation_w > 1;
    return algorithm == cuda::plain_output || (algorithm == cuda::indexed_output && !is_dilated) ? 0
                                                                                                 : dnn_not_supported;
  }

  /// Calls `term` with each term's offsets in the image, the filter and the output.
  template <class Term>
  void for_each_term(const Term& term) const {
    for (std::int64_t out = 0; out < y.size(); ++out) {
      const std::int64_t q = out % y.w, p = out / y.w % y.h, k = out / (y.w * y.h) % y.c,
                         image = out / (y.w * y.h * y.c);
      const std::int64_t first_channel = k / (w.n / how.groups) * w.c;
      for (std::int64_t c = 0; c < w.c; ++c) {
        for (std::int64_t r = 0; r < w.h; ++r) {
          for (std::int64_t s = 0; s < w.w; ++s) {
            term(std::array{x.offset(image, first_channel + c, p * how.stride_h + r * how.dilation_h - how.pad_h,
                                     q * how.stride_w + s * how.dilation_w - how.pad_w),
                            w.offset(k, c, r, s), y.offset(image, k, p, q)});
          }
        }
      }
    }
  }

  int solve(Handle dnn, int algorithm, std::array<Address, 3> data, Address workspace, std::size_t bytes,
            const void* alpha, const void* beta) const {
    std::size_t needed = 0;
    if (const int status = plan(algorithm, &needed); status != 0) return status;
    const bool is_wide = x.type == cuda::dnn_float64;
    const bool as_tf32 = how.math != cuda::math_by_fma;
    const std::array sizes{x.size(), w.size(), y.size()};
    const Role first_role = solved == Role::Image ? Role::Filter : Role::Image;
    const Role second_role = solved == Role::Output ? Role::Filter : Role::Output;
    const Numbers first = Numbers::at(data[0], sizes.at(first_role), is_wide, as_tf32);
    const Numbers second = Numbers::at(data[1], sizes.at(second_role), is_wide, as_tf32);
    const Numbers result = Numbers::at(data[2], sizes.at(solved), is_wide);
    if (first.memory == nullptr || second.memory == nullptr || result.memory == nullptr || bytes < needed ||
        real(workspace, static_cast<std::int64_t>(bytes)) == nullptr)
      return dnn_bad_parameter;
    return enqueue(*static_cast<Handle*>(dnn),
                   [=, *this, scale = Numbers::scalar(alpha, is_wide), kept = Numbers::scalar(beta, is_wide)] {
                     std::vector<double> sums(sizes.at(solved));
                     // An image's gradient meets every tap, if only with a zero.
                     double of_zeros = 0;
                     for_each_term([&](const std::array<std::int64_t, 3>& at) {
                       const double factor = at[first_role] >= 0 ? first.get(at[first_role]) : 0;
                       if (solved == Role::Image) of_zeros += 0 * factor;
                       if (at[solved] >= 0) sums[at[solved]] += factor * second.get(at[second_role]);
                     });
                     for (std::int64_t i = 0; i < std::ssize(sums); ++i)
                       result.blend(i, scale * (sums[i] + of_zeros), kept);
                   });
  }
};

template <Role Solved>
int plan(Handle /*dnn*/, Handle first, Handle second, Handle convolution, Handle result, int algorithm,
         std::size_t* bytes) {
  return Problem(Solved, first, second, convolution, result).plan(algorithm, bytes);
}

template <Role Solved>
int solve(Handle dnn, const void* alpha, Handle first, Address first_data, Handle second, Address second_data,
          Handle convolution, int algorithm, Address workspace, std::size_t bytes, const void* beta, Handle result,
          Address result_data) {
  return Problem(Solved, first, second, convolution, result)
      .solve(dnn, algorithm, {first_data, second_data, result_data}, workspace, bytes, alpha, beta);
}

}  // namespace

cuda::BlasApi blas_api() {
  return {.create = create_handle,
          .set_stream = set_stream,
          .set_workspace =
              [](Handle /*blas*/, Address memory, std::size_t bytes) {
                return real(memory, static_cast<std::int64_t>(bytes)) != nullptr && memory % 256 == 0
                           ? 0
                           : blas_invalid_value;
              },
          .multiply = multiply};
}

cuda::DnnApi dnn_api() {
  cuda::DnnApi api{.create = create_handle, .set_stream = set_stream, .set_tensor = set_tensor};
  api.create_tensor = api.create_filter = api.create_convolution = create_descriptor;
  api.set_filter = [](Handle filter, int type, int format, int k, int c, int h, int w) {
    return set_tensor(filter, format, type, k, c, h, w);
  };
  api.set_convolution = [](Handle convolution, int pad_h, int pad_w, int stride_h, int stride_w, int dilation_h,
                           int dilation_w, int mode, int type) {
    Descriptor::at(convolution) = {.type = type,
                                   .pad_h = pad_h,
                                   .pad_w = pad_w,
                                   .stride_h = stride_h,
                                   .stride_w = stride_w,
                                   .dilation_h = dilation_h,
                                   .dilation_w = dilation_w};
    const bool is_plain = std::min(pad_h, pad_w) >= 0 && mode == cuda::cross_correlation;
    return is_plain && std::min({stride_h, stride_w, dilation_h, dilation_w}) > 0 ? 0 : dnn_bad_parameter;
  };
  api.set_groups = [](Handle convolution, int groups) {
    return (Descriptor::at(convolution).groups = groups) > 0 ? 0 : dnn_bad_parameter;
  };
  api.set_math = [](Handle convolution, int math) { return Descriptor::at(convolution).math = math, 0; };
  api.output_workspace = plan<Role::Output>;
  api.filter_workspace = plan<Role::Filter>;
  api.image_workspace = plan<Role::Image>;
  api.solve_output = solve<Role::Output>;
  api.solve_filter = solve<Role::Filter>;
  api.solve_image = solve<Role::Image>;
  return api;
}

}  // namespace kroton::testing::stand_in
