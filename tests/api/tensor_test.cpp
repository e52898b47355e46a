#include <kroton/outputs.h>
#include <kroton/tensor.h>

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <list>
#include <locale>
#include <numeric>
#include <span>
#include <sstream>
#include <utility>
#include <vector>

#include "support/catch.h"
#include "tensor/convert.h"

namespace kroton {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// 0, 1, 2, ... as int64.
Tensor counting_integers(const Shape& shape) {
  Tensor tensor = Tensor::empty(shape, DType::Int64);
  const std::span elements = tensor.data<std::int64_t>();
  std::iota(elements.begin(), elements.end(), 0);
  return tensor;
}

const void* address(const Tensor& tensor) { return tensor.bytes().data(); }

TEST_CASE("dtypes promote as in NumPy 2") {
  // numpy.promote_types, in the order of `all_dtypes`, as NumPy's type characters.
  constexpr std::string_view codes = "?bhilBHILfd";
  constexpr std::array table{"?bhilBHILfd", "bbhilhildfd", "hhhilhildfd", "iiiiliilddd", "llllllllddd", "BhhilBHILfd",
                             "HiiilHHILfd", "IllllIIILdd", "LddddLLLLdd", "fffddffddfd", "ddddddddddd"};
  for (std::size_t a = 0; a < codes.size(); ++a) {
    for (std::size_t b = 0; b < codes.size(); ++b) {
      CAPTURE(all_dtypes[a], all_dtypes[b]);
      CHECK(promote(all_dtypes[a], all_dtypes[b]) == all_dtypes[codes.find(table[a][b])]);
    }
  }
}

TEST_CASE("a dtype is parsed from its name") {
  for (const DType dtype : all_dtypes) CHECK(parse_dtype(name_of(dtype)) == dtype);
  CHECK_THROWS_AS(parse_dtype("float16"), ValueError);
  CHECK_THROWS_WITH(parse_dtype("float16"), ContainsSubstring("'float16'") && ContainsSubstring("float32, float64"));
}

TEST_CASE("a shape refuses what no tensor can have") {
  CHECK(Shape{}.element_count() == 1);
  CHECK(Shape{3, 0, 2}.element_count() == 0);
  CHECK(to_string(Shape{-1, 3}) == "[-1, 3]");
  CHECK_THROWS_WITH(Tensor::zeros({2, -1}), ContainsSubstring("[2, -1] has a negative extent"));
  CHECK_THROWS_AS(Tensor::zeros({1LL << 32, 1LL << 32}), ShapeError);
  CHECK_THROWS_AS(Tensor::zeros({0, 1LL << 40, 1LL << 40}), ShapeError);
  CHECK(Tensor::ones(std::vector<std::int64_t>(max_rank, 1)).ndim() == max_rank);
  CHECK_THROWS_AS(Shape(std::vector<std::int64_t>(max_rank + 1, 1)), ShapeError);
}

TEST_CASE("tensors are filled in every dtype") {
  for (const DType dtype : all_dtypes) {
    CHECK(Tensor::zeros({100}, dtype).to_vector<int>() == std::vector(100, 0));
    CHECK(Tensor::ones({2, 3}, dtype).to_vector<int>() == std::vector(6, 1));
    CHECK(Tensor::ones({}, dtype).dtype() == dtype);
  }
  CHECK(Tensor::full({2}, 1.5F) == array({1.5F, 1.5F}));
  CHECK_THROWS_AS(Tensor::full({2}, array({1, 2})), TypeError);
}

TEST_CASE("tensors convert from and to nested ranges") {
  const std::vector<std::vector<int>> rows{{1, 2, 3}, {4, 5, 6}};
  CHECK(array(rows) == array({{1, 2, 3}, {4, 5, 6}}));
  CHECK(array(rows).to_nested<int, 2>() == rows);
  CHECK(array(std::span(rows[1])) == array(std::list{4, 5, 6}));
  CHECK(array(std::vector{true, false}).to_vector<bool>() == std::vector{true, false});
  CHECK(array(std::vector<std::vector<float>>{}).shape() == Shape{0, 0});
  CHECK_THROWS_WITH(array({{1, 2}, {3}}), ContainsSubstring("ragged"));
  CHECK_THROWS_AS((array(rows).to_nested<int, 1>()), TypeError);
}

TEST_CASE("reading a tensor checks the position and the dtype") {
  const Tensor tensor = counting_integers({2, 3});
  CHECK(tensor.at<double>({1, -1}) == 5);
  CHECK_THROWS_WITH(tensor.at<int>({0, 3}), ContainsSubstring("index 3 is out of range for axis 1"));
  CHECK_THROWS_AS(tensor.at<int>({-3, 0}), IndexError);
  CHECK_THROWS_AS(tensor.at<int>({0}), IndexError);
  CHECK_THROWS_AS(tensor.item<int>(), ShapeError);
  CHECK_THROWS_WITH(tensor.data<float>(), ContainsSubstring("holds int64, not float32"));
}

TEST_CASE("reshape works out one extent") {
  CHECK(counting_integers({6}).reshape({-1, 2}) == counting_integers({3, 2}));
  CHECK(counting_integers({0}).reshape({3, -1}).shape() == Shape{3, 0});
  for (const Shape& wrong : {Shape{4}, Shape{4, -1}, Shape{-1, -1}, Shape{0, -1}, Shape{-2, -3}}) {
    CHECK_THROWS_AS(counting_integers({6}).reshape(wrong), ShapeError);
  }
}

TEST_CASE("astype wraps integers and saturates floats") {
  CHECK(array({300, -1}).astype(DType::UInt8) == array<std::uint8_t>({44, 255}));
  CHECK(array({-1.9, 1.9, 300.0, -infinity, not_a_number}).to_vector<std::int8_t>() ==
        std::vector<std::int8_t>{-1, 1, 127, -128, 0});
  CHECK(Tensor(0x1p63).item<std::int64_t>() == std::numeric_limits<std::int64_t>::max());
  CHECK(Tensor(0x1p63).item<std::uint64_t>() == std::uint64_t{1} << 63);
  CHECK(Tensor(0x1p31F).item<std::int32_t>() == std::numeric_limits<std::int32_t>::max());
  CHECK(Tensor(-5.0).item<std::uint32_t>() == 0);
  CHECK(std::isinf(Tensor(1e300).item<float>()));
  CHECK(array({0.0, -0.0, 0.5, 256.0, not_a_number}).astype(DType::Bool) == array({false, false, true, true, true}));
}

TEST_CASE("any nonzero byte is true") {
  Tensor flags = Tensor::zeros({2}, DType::Bool);
  flags.bytes()[0] = std::byte{2};
  CHECK(flags == array({true, false}));
  CHECK(flags.to_vector<int>() == std::vector{1, 0});
}

TEST_CASE("a conversion is known to be safe by dtype or by value") {
  CHECK(converts_safely(DType::Int16, DType::Float32));
  CHECK(converts_safely(DType::Int64, DType::Float64));
  CHECK_FALSE(converts_safely(DType::Int32, DType::Float32));
  CHECK_FALSE(converts_safely(DType::Int8, DType::UInt64));
  CHECK(fits(array({-128, 127}), DType::Int8));
  CHECK_FALSE(fits(array({0, 128}), DType::Int8));
  CHECK_FALSE(fits(-1, DType::UInt64));
  CHECK_FALSE(fits(std::uint64_t{1} << 63, DType::Int64));
  CHECK(fits(array({0, 1}), DType::Bool));
  CHECK_FALSE(fits(2, DType::Bool));
}

TEST_CASE("equality compares dtype, shape and values") {
  CHECK(Tensor(0.0) == Tensor(-0.0));
  CHECK(Tensor(not_a_number) != Tensor(not_a_number));
  CHECK(Tensor(1.0) != Tensor(1.0F));
  CHECK(counting_integers({2, 3}) != counting_integers({3, 2}));
}

TEST_CASE("a tensor is a value, inline or on the heap") {
  const std::int64_t size = GENERATE(2, 1000);
  const std::int64_t size_before = GENERATE(1, 2000);
  Tensor tensor = counting_integers({size});
  Tensor other = counting_integers({size_before});

  SECTION("a copy is independent") {
    other = tensor;
    tensor.data<std::int64_t>()[0] = 7;
    CHECK(other == counting_integers({size}));
  }
  SECTION("a move leaves an empty tensor that can be used again") {
    other = std::move(tensor);
    CHECK(tensor == Tensor());  // NOLINT(bugprone-use-after-move)
    tensor.resize({size}, DType::Int64);
    tensor.data<std::int64_t>().back() = -1;
    CHECK(other == counting_integers({size}));
  }
  SECTION("it can be assigned itself") {
    Tensor& alias = tensor;
    tensor = alias;
    tensor = std::move(alias);
    CHECK(tensor == counting_integers({size}));
  }
  SECTION("assigned a view of itself, it stays an owner") {
    tensor = tensor.view();
    CHECK(tensor == counting_integers({size}));
    const Tensor last = Tensor::view(&tensor.data<std::int64_t>().back(), {});
    tensor = last;
    CHECK_FALSE(tensor.is_view());
    CHECK(tensor == Tensor(size - 1));
  }
}

TEST_CASE("a view shares the user's memory") {
  std::vector<double> memory{1, 2, 3, 4};
  Tensor view = Tensor::view(memory.data(), {2, 2});
  CHECK(address(Tensor(view)) == memory.data());
  CHECK(address(view.reshape({4})) == memory.data());
  CHECK_FALSE(view.copy().is_view());
  view.resize({2, 2}, DType::Float64);
  view.data<double>()[0] = 9;

  Tensor read_only = Tensor::view(std::as_const(memory).data(), {4});
  read_only.data<double>()[1] = -1;
  CHECK(read_only == array({9.0, -1.0, 3.0, 4.0}));

  view.resize({3}, DType::Float64);
  CHECK_FALSE(view.is_view());
  view = Tensor::view(memory.data(), {4});
  view = read_only;
  CHECK(memory == std::vector<double>{9, 2, 3, 4});
}

TEST_CASE("a view needs a real, aligned pointer unless it is empty") {
  constexpr double* null = nullptr;
  CHECK(Tensor::view(null, {0, 3}).copy().shape() == Shape{0, 3});
  CHECK_THROWS_AS(Tensor::view(null, {3}), ValueError);
  alignas(8) std::array<char, 16> memory{};
  CHECK_THROWS_WITH(Tensor::view(reinterpret_cast<double*>(&memory[4]), {1}), ContainsSubstring("not aligned"));
}

TEST_CASE("resize keeps its aligned memory") {
  Tensor tensor = Tensor::empty({1000});
  const void* const memory = address(tensor);
  CHECK(reinterpret_cast<std::uintptr_t>(memory) % 64 == 0);
  tensor.resize({}, DType::Int8);
  tensor.resize({40, 50}, DType::Float32);
  CHECK(address(tensor) == memory);
}

TEST_CASE("running out of memory leaves a tensor as it was") {
  Tensor tensor = counting_integers({100});
  CHECK_THROWS_AS(tensor.resize({max_elements}, DType::Float64), MemoryError);
  CHECK(tensor == counting_integers({100}));
}

TEST_CASE("tensors print with the fewest digits that read back") {
  CHECK(to_string(array({{1, 2}, {3, 4}})) == "[[1, 2], [3, 4]]");
  CHECK(to_string(array({2.0, 0.1 + 0.2, -0.0, 1e300, -infinity, -not_a_number})) ==
        "[2, 0.30000000000000004, -0, 1e+300, -inf, nan]");
  CHECK(to_string(Tensor(0.1F)) == "0.1");
  CHECK(to_string(array<std::int8_t>({65, -3})) == "[65, -3]");
  CHECK(to_string(array({true, false})) == "[true, false]");
  CHECK(to_string(Tensor::empty({1LL << 40, 0})) == "[]");
}

TEST_CASE("printing ignores the locale") {
  struct DecimalComma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    std::string do_grouping() const override { return "\3"; }
  };
  std::ostringstream out;
  out.imbue({std::locale::classic(), new DecimalComma});
  out << Tensor(1234.5) << ' ' << Shape{1000} << ' ' << DType::UInt8;
  CHECK(out.str() == "1234.5 [1000] uint8");
}

TEST_CASE("a large tensor prints without its middle") {
  CHECK_THAT(to_string(counting_integers({1000})), !ContainsSubstring("..."));
  CHECK(to_string(counting_integers({2, 1000})) ==
        "[[0, 1, 2, ..., 997, 998, 999], [1000, 1001, 1002, ..., 1997, 1998, 1999]]");
  CHECK(to_string(counting_integers(std::vector<std::int64_t>(max_rank, 2))).size() < 10'000);
}

TEST_CASE("outputs keep their tensors as they grow, shrink and move") {
  const int before = GENERATE(0, 2, 4, 7);
  const int after = GENERATE(0, 3, 4, 5, 9);
  const auto numbered = [](int count) {
    Outputs outputs;
    outputs.resize(count);
    for (int i = 0; i < count; ++i) outputs[i] = i;
    return outputs;
  };

  Outputs source = numbered(before);
  source.resize(after);
  Outputs outputs = numbered(4);
  outputs = std::move(source);
  CHECK(source.empty());  // NOLINT(bugprone-use-after-move)
  CHECK_THROWS_AS(outputs[after], IndexError);

  outputs.resize(after + 1);
  for (int i = 0; i <= after; ++i) CHECK(outputs[i] == (i < before && i < after ? Tensor(i) : Tensor()));
}

}  // namespace
}  // namespace kroton
