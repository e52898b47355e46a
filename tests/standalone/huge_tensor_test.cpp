// Tensors of over 2^31 elements, and ones that cannot exist. It needs 5 GB of memory.

#include <ranges>

#include "support/helpers.h"

namespace kroton::testing {
namespace {

constexpr std::int64_t rows = 65'537, columns = 32'771, count = rows * columns;
static_assert(count > std::numeric_limits<std::int32_t>::max());

/// Zeros, but for a 3 near the start and a 5 at the end.
const Tensor& huge() {
  static const Tensor tensor = [] {
    Tensor made = Tensor::zeros({rows, columns}, DType::Int8);
    made.data<std::int8_t>()[1] = 3;
    made.data<std::int8_t>().back() = 5;
    return made;
  }();
  return tensor;
}

std::int64_t last_of(const Tensor& tensor) { return tensor.to_vector<std::int64_t>().back(); }

TEST_CASE("Reductions, products and indexing reach past element 2^31") {
  const Variable x = bmatrix("x"), at = lvector("at");
  const bool is_free = GENERATE(false, true);
  const Function f = function({{x, {.free_axes = is_free ? std::vector{0, 1} : std::vector<int>()}}, at},
                              {sum(x), argmax(x), sum(x, {0}), max(x, {1}), flatten(x)[at], transpose(x)[-1],
                               dot(x, ones({columns}, DType::Int8)), size(x)});
  const Outputs got = f(huge(), integers({1, count - 1}));
  CHECK(last_of(got[0]) == 8);
  CHECK(last_of(got[1]) == count - 1);
  for (const int i : {2, 3, 4, 5, 6}) CHECK(last_of(got[i]) == 5);
  CHECK(last_of(got[7]) == count);
}

TEST_CASE("Maps and scatters write past element 2^31") {
  const Variable x = bmatrix("x"), at = lvector("at");
  const Outputs got = function({x, at}, inc_subtensor(flatten(x + 1)[at], 10))(huge(), integers({count - 2}));
  const std::span<const std::int8_t> elements = got[0].data<std::int8_t>();
  REQUIRE(std::ssize(elements) == count);
  CHECK(elements[1] == 4);
  CHECK(elements[count - 3] == 1);
  CHECK(elements[count - 2] == 11);
  CHECK(elements[count - 1] == 6);
}

TEST_CASE("Extents that overflow, or need more memory than there is, throw and change nothing") {
  IN_EVERY_MODE();
  const Variable n = lscalar("n");
  const Shared calls = shared(0.0, "calls");
  const Variable cube = ones({n, n, n, n}) * calls;
  const Variable result = GENERATE(false, true) ? cube : sum(sort(cube) * 2);
  const Function f = function({n}, result, {.updates = {{calls, calls + 1}}});
  f(2);
  CHECK_ERROR(f(std::int64_t{1} << 16), ShapeError, "elements");
  CHECK_ERROR(f(std::numeric_limits<std::int64_t>::max()), ShapeError, "elements");
  CHECK_ERROR(f(4000), MemoryError, "huge_tensor_test.cpp", "memory", "bytes");
  CHECK(calls.get_value() == Tensor(1.0));
  f(3);
  CHECK(calls.get_value() == Tensor(2.0));
}

TEST_CASE("Working memory whose size overflows, though each of its arrays' does not, is refused") {
  const Variable x = dvector("x"), n = shape(x, 0);
  const Variable base = x[0] * arange(n * n * n * n);
  // All are needed at once, and with 2^48 elements each they come to over 2^63 bytes.
  Variables arrays{cumsum(base)};
  while (arrays.size() < 4200) arrays.push_back(cumsum(arrays.back()));
  Variable total = 0.0;
  for (const Variable& array : arrays | std::views::reverse) total = sum(array * total + 1);
  CHECK_ERROR(function({x}, total)(Tensor::zeros({4096})), MemoryError, "working memory");
}

TEST_CASE("A loop's stack that cannot fit is refused before the loop has run") {
  IN_EVERY_MODE();
  const Variable n = lscalar("n");
  const auto halve = [](const ScanStep& at) { return StepResults{.next = at.states[0] / 2}; };
  const Function f = function({n}, scan({.states = {ones({4})}, .steps = n}, halve).states[0]);
  CHECK_ERROR(f(std::int64_t{1} << 42), MemoryError, "huge_tensor_test.cpp", "memory", "bytes");
  CHECK_ERROR(f(std::int64_t{1} << 47), ShapeError, "huge_tensor_test.cpp", "elements");
}

TEST_CASE("A result that does not fit in memory names its op") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  const Tensor long_one = Tensor::ones({1 << 22});
  const Shared table = shared(Tensor::zeros({1, 1}));
  CHECK_ERROR_HERE(function({x}, outer(x, x))(long_one), MemoryError, "outer: ", "[4194304, 4194304]");
  CHECK_ERROR_HERE(function({x}, {}, {.updates = {{table, outer(x, x)}}})(long_one), MemoryError, "outer: ");
}

TEST_CASE("Working memory that does not fit names the op that takes the most of it") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), n = lscalar("n"), image = dtensor4("image"), filter = dtensor4("filter");
  const Variable small = cumsum(x);
  const Tensor long_one = Tensor::ones({1 << 22});
  CHECK_ERROR_HERE(function({x}, sum(cumsum(outer(x, x))) + small[0])(long_one), MemoryError, "bytes");
  CHECK_ERROR_HERE(function({n}, sum(sort(-arange(n))))(std::int64_t{1} << 42), MemoryError, "bytes");

  const auto halve = [](const ScanStep& at) { return StepResults{.next = at.states[0] / 2}; };
  const Function stacking = function({n}, sum(scan({.states = {ones({4})}, .steps = n}, halve).states[0]));
  CHECK_ERROR(stacking(std::int64_t{1} << 42), MemoryError, "scan: ");

  const Function padded = function({image, filter}, sum(conv2d(image, filter, {.padding = 2'000'000})));
  CHECK_ERROR(padded(Tensor::ones({1, 1, 4, 4}), Tensor::ones({1, 1, 3, 3})), MemoryError, "conv2d: ");
}

}  // namespace
}  // namespace kroton::testing
