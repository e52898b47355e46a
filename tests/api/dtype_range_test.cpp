// The table of dtypes. A number that was cast to DType, and names none, is refused wherever it enters.

#include <kroton/nn.h>

#include <sstream>

#include "support/helpers.h"

namespace kroton::testing {
namespace {

TEST_CASE("a DType out of range is a ValueError from tensors and from the functions on dtypes") {
  const int number = GENERATE(11, 200, 255);
  const auto bad = static_cast<DType>(number);
  const std::string cause = "DType(" + std::to_string(number) + ") is out of range; the dtypes are bool, int8";
  CHECK_ERROR(size_of(bad), ValueError, cause);
  CHECK_ERROR(name_of(bad), ValueError, cause);
  CHECK_ERROR(promote(bad, DType::Bool), ValueError, cause);
  CHECK_ERROR(promote(DType::Float32, bad), ValueError, cause);
  CHECK_ERROR(visit_dtype(bad, [](auto zero) { return sizeof zero; }), ValueError, cause);
  CHECK_ERROR(std::ostringstream() << bad, ValueError, cause);
  CHECK_ERROR(to_string(Type{bad}), ValueError, cause);
  CHECK_ERROR(is_float(bad), ValueError, cause);

  CHECK_ERROR(Tensor::empty({0}, bad), ValueError, cause);
  CHECK_ERROR(Tensor::zeros({2}, bad), ValueError, cause);
  CHECK_ERROR(Tensor::ones({2}, bad), ValueError, cause);
  Tensor tensor = doubles({1, 2});
  CHECK_ERROR(tensor.astype(bad), ValueError, cause);
  CHECK_ERROR(tensor.resize({3}, bad), ValueError, cause);
  CHECK(tensor == doubles({1, 2}));
  CHECK_ERROR(nn::Initializer(1, bad), ValueError, cause);
}

TEST_CASE("a DType out of range is a ValueError at the line that builds a node with it") {
  const auto bad = static_cast<DType>(200);
  const Variable x = lvector("x");
  RandomStreams streams;
  CHECK_ERROR_HERE(cast(x, bad), ValueError, "cast: DType(200)");
  CHECK_ERROR_HERE(cast(1, bad), ValueError, "cast: DType(200)");
  CHECK_ERROR_HERE(input({bad, {2}}), ValueError, "input: DType(200)");
  CHECK_ERROR_HERE(matrix("m", bad), ValueError, "DType(200)");
  CHECK_ERROR_HERE(matrix.of(bad)("m"), ValueError, "DType(200)");
  CHECK_ERROR_HERE(zeros({2}, bad), ValueError, "zeros: DType(200)");
  CHECK_ERROR_HERE(ones({2}, bad), ValueError, "ones: DType(200)");
  CHECK_ERROR_HERE(eye(2, bad), ValueError, "eye: DType(200)");
  CHECK_ERROR_HERE(streams.uniform({2}, bad), ValueError, "uniform: DType(200)");
  CHECK_ERROR_HERE(streams.normal({2}, bad), ValueError, "normal: DType(200)");
  CHECK_ERROR_HERE(nn::one_hot(x, 3, bad), ValueError, "one_hot: DType(200)");

  const ScopedConfig restored;
  config().floatX = bad;
  CHECK_ERROR_HERE(vector("v"), ValueError, "DType(200)");
  CHECK_ERROR_HERE(zeros({2}), ValueError, "DType(200)");
}

TEST_CASE("each dtype's traits agree with its C++ type, and only the two floats have a precision") {
  for (const DType dtype : all_dtypes) {
    INFO(dtype);
    visit_dtype(dtype, [&]<class T>(T) {
      CHECK(size_of(dtype) == sizeof(T));
      CHECK(is_float(dtype) == std::is_floating_point_v<T>);
      CHECK(is_signed_integer(dtype) == (std::is_integral_v<T> && std::is_signed_v<T>));
      if constexpr (std::is_floating_point_v<T>) {
        CHECK(detail::by_precision(dtype, 24, 53) == std::numeric_limits<T>::digits);
      } else {
        CHECK_ERROR(detail::by_precision(dtype, 24, 53), InternalError, std::string(name_of(dtype)));
      }
    });
  }
}

}  // namespace
}  // namespace kroton::testing
