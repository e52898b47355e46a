// kroton-bench-products LIBOPENBLAS [WORD...]: matrix products of many shapes, beside OpenBLAS's.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <kroton/kroton.h>

#include <cstdio>
#include <stdexcept>

#include "idle.h"
#include "noise.h"
#include "openblas.h"

namespace kroton::bench {
namespace {

constexpr double threshold = 0.8;

/// With one row or one column, that operand is a vector.
struct Product {
  const char* kind;
  int rows, depth, columns;
};

constexpr auto products = std::to_array<Product>({
    {"tiny", 4, 4, 4},
    {"tiny", 16, 16, 16},
    {"tiny", 23, 37, 29},
    {"square", 64, 64, 64},
    {"square", 256, 256, 256},
    {"square", 1024, 1024, 1024},
    {"odd", 1000, 1023, 513},
    {"tall", 20'000, 64, 64},
    {"tall", 4096, 512, 8},
    {"wide", 64, 64, 20'000},
    {"wide", 8, 512, 4096},
    {"deep", 32, 100'000, 32},
    {"deep", 128, 8192, 128},
    {"shallow", 1024, 8, 1024},
    {"vector", 256, 256, 1},
    {"vector", 2048, 2048, 1},
    {"vector", 1, 1024, 4096},
});

struct Result {
  double seconds, blas_seconds;
  bool agrees;

  double ratio() const { return blas_seconds / seconds; }
};

Tensor operand(int rows, int columns, bool transposed, std::uint64_t seed, DType dtype) {
  if (rows == 1 || columns == 1) return noise({std::int64_t{rows} * columns}, seed, 1, dtype);
  return noise(transposed ? Shape{columns, rows} : Shape{rows, columns}, seed, 1, dtype);
}

/// Within the rounding of two sums in different orders, whose terms are at most 1.
bool agree(const Tensor& got, const Tensor& want, int depth) {
  const double tolerance = depth * (got.dtype() == DType::Float32 ? 1e-6 : 1e-14);
  return std::ranges::equal(got.to_vector<double>(), want.to_vector<double>(),
                            [&](double x, double y) { return std::abs(x - y) <= tolerance; });
}

template <class Call>
double seconds_alone(Call& call) {
  wait_for_quiet();
  mean_seconds_per_call(call, 0.01);
  return mean_seconds_per_call(call, 0.03);
}

/// Of three rounds, in each of which both take a turn, the one with the median ratio.
Result measure(const OpenBlas& blas, const Product& product, DType dtype, Transposed transposed) {
  const bool left = transposed == Transposed::Left, right = transposed == Transposed::Right;
  const Tensor a = operand(product.rows, product.depth, left, 1, dtype);
  const Tensor b = operand(product.depth, product.columns, right, 2, dtype);
  const Variable x = (a.ndim() == 1 ? vector : matrix)("x", dtype), y = (b.ndim() == 1 ? vector : matrix)("y", dtype);
  const Function f = function({x, y}, dot(left ? transpose(x) : x, right ? transpose(y) : y));
  Outputs outputs = f(a, b);
  Tensor expected = Tensor::zeros(outputs[0].shape(), dtype);

  const auto ours = [&] { f.into(outputs, a, b); };
  const auto theirs = blas.product(a, b, transposed, expected);
  std::array<Result, 3> rounds{};
  for (Result& round : rounds)
    round = {seconds_alone(ours), seconds_alone(theirs), agree(outputs[0], expected, product.depth)};
  const bool all_agree = std::ranges::all_of(rounds, &Result::agrees);
  std::ranges::sort(rounds, {}, &Result::ratio);
  return {rounds[1].seconds, rounds[1].blas_seconds, all_agree};
}

/// Prints a row with a cell for each layout, and returns whether all pass.
bool report(const OpenBlas& blas, const Product& product, DType dtype) {
  std::string verdict = "ok";
  for (const Transposed transposed : {Transposed::Neither, Transposed::Left, Transposed::Right}) {
    if ((transposed == Transposed::Left && product.rows == 1) ||
        (transposed == Transposed::Right && product.columns == 1)) {
      fmt::print("{:>21}", "-");
      continue;
    }
    const Result result = measure(blas, product, dtype, transposed);
    const double gigaflops = 2e-9 * product.rows * product.depth * product.columns;
    fmt::print("{:9.1f} {:6.1f} {:4.2f}", gigaflops / result.seconds, gigaflops / result.blas_seconds, result.ratio());
    if (!result.agrees) verdict = "WRONG";
    if (result.ratio() < threshold && verdict == "ok") verdict = "MISS";
  }
  fmt::print("  {}\n", verdict);
  std::fflush(stdout);
  return verdict == "ok";
}

/// Runs the rows whose labels contain every word.
bool sweep(const std::string& library, const std::vector<std::string>& words) {
  config().cache = false;
  const OpenBlas blas(library, config().threads);
  fmt::print("{}, on {} threads\n", blas.description(), config().threads);
  fmt::print("GFLOP/s of Kroton and of OpenBLAS, and their ratio, which must be at least {}\n", threshold);
  fmt::print("{:31}{:>21}{:>21}{:>21}\n", "rows x depth x columns", "plain", "left transposed", "right transposed");
  int rows = 0, passed = 0;
  for (const Product& product : products) {
    for (const DType dtype : {DType::Float32, DType::Float64}) {
      const std::string extents = fmt::format("{}x{}x{}", product.rows, product.depth, product.columns);
      const std::string label = fmt::format("{:8}{:16}{}", product.kind, extents, name_of(dtype));
      if (std::ranges::any_of(words, [&](const std::string& word) { return label.find(word) == label.npos; })) continue;
      fmt::print("{}", label);
      ++rows;
      passed += report(blas, product, dtype) ? 1 : 0;
    }
  }
  if (rows == 0) throw std::invalid_argument(fmt::format("no row has all of: {}", fmt::join(words, ", ")));
  return passed == rows;
}

}  // namespace
}  // namespace kroton::bench

int main(int argc, char** argv) try {
  if (argc < 2) throw std::invalid_argument("usage: kroton-bench-products LIBOPENBLAS [WORD...], as in: tall float32");
  return kroton::bench::sweep(argv[1], {argv + 2, argv + argc}) ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "kroton-bench-products: %s\n", error.what());
  return 1;
}
