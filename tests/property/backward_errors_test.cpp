// The backward errors of the factorisations, against the bound of LAPACK's own tests: 30 times the side times epsilon.
// Eigen computes the residuals, in float64.

#include <Eigen/Core>
#include <cmath>
#include <limits>

#include "export_driver/exported_function.h"
#include "support/guarded_memory.h"
#include "support/random_data.h"
#include "support/targets.h"

namespace kroton::testing {
namespace {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

enum class Kind : std::uint8_t { Random, Graded, BadlyScaled, RankDeficient, Clustered, Tridiagonal };
constexpr std::array kinds{Kind::Random,        Kind::Graded,    Kind::BadlyScaled,
                           Kind::RankDeficient, Kind::Clustered, Kind::Tridiagonal};

double epsilon_of(DType dtype) { return dtype == DType::Float32 ? 0x1p-23 : 0x1p-52; }

class Generator {
 public:
  Generator(std::uint64_t seed, DType dtype) : engine_(seed), dtype_(dtype) {}

  Matrix noise(std::int64_t rows, std::int64_t columns) {
    return Matrix::NullaryExpr(rows, columns, [&] { return uniform_(engine_); });
  }

  /// A symmetric matrix is definite if `least` is positive.
  Matrix matrix(Kind kind, std::int64_t rows, std::int64_t columns, bool is_symmetric, double least = 0) {
    Matrix a = Matrix::Zero(rows, columns);
    const std::int64_t count = std::min(rows, columns);
    for (std::int64_t i = 0; i < count; ++i) {
      const double value = spectrum(kind, i, count);
      a(i, i) = least > 0 ? std::abs(value) + least : value;
    }
    if (kind == Kind::Tridiagonal) {
      // Wilkinson's matrix, whose eigenvalues come in very close pairs.
      for (std::int64_t i = 0; i < count; ++i)
        a(i, i) = std::abs(static_cast<double>(2 * i + 1 - count)) / 2 + (least > 0 ? 3 : 0);
      for (std::int64_t i = 1; i < count; ++i) a(i, i - 1) = a(i - 1, i) = 1;
      return a;
    }
    for (int turn = 0; turn < 3; ++turn) {
      const Eigen::VectorXd left = noise(rows, 1).normalized();
      const Eigen::VectorXd right = is_symmetric ? left : Eigen::VectorXd(noise(columns, 1).normalized());
      a -= 2 * left * (left.transpose() * a);
      a -= 2 * (a * right) * right.transpose();
    }
    if (kind == Kind::Random && least == 0) a = noise(rows, columns);
    if (kind == Kind::BadlyScaled) {
      const double range = dtype_ == DType::Float32 ? 8 : 60;
      const Eigen::VectorXd scales = (noise(rows, 1) * range).array().exp();
      a = scales.asDiagonal() * a * std::exp(2 * range * uniform_(engine_));
      if (is_symmetric) a = a * scales.asDiagonal();
    }
    return is_symmetric ? Matrix(a.selfadjointView<Eigen::Lower>()) : a;
  }

 private:
  double spectrum(Kind kind, std::int64_t i, std::int64_t count) {
    const double epsilon = epsilon_of(dtype_);
    if (kind == Kind::Graded) return std::pow(epsilon, static_cast<double>(i) / static_cast<double>(count));
    if (kind == Kind::RankDeficient) return 2 * i < count ? uniform_(engine_) : 0;
    if (kind == Kind::Clustered)
      return (i % 3 == 0 ? -1 : 1) * (1 + std::pow(epsilon, i % 2 == 0 ? 1 : 0.5) * uniform_(engine_));
    return 1.5 + uniform_(engine_);
  }

  std::mt19937_64 engine_;
  std::uniform_real_distribution<double> uniform_{-1, 1};
  DType dtype_;
};

/// Matrix number `i` of a batch. A vector becomes a row.
Matrix member(const Tensor& batch, std::int64_t i) {
  const std::int64_t columns = batch.shape()[batch.ndim() - 1];
  const std::int64_t rows = batch.ndim() == 3 ? batch.shape()[1] : 1;
  const std::vector<double> all = batch.to_vector<double>();
  return Eigen::Map<const Matrix>(all.data() + i * rows * columns, rows, columns);
}

/// One matrix's operands and results.
struct Sample {
  Matrix a;
  Matrix b;
  std::vector<Matrix> results;
  double bound;

  void check_small(const char* what, const Matrix& residual, double size) const {
    INFO(what);
    CHECK(residual.stableNorm() <= bound * size);
  }
  void check_product(const Matrix& product) const { check_small("the residual", product - a, a.stableNorm()); }
  void check_orthonormal(const Matrix& columns) const {
    check_small("orthogonality", columns.transpose() * columns - Matrix::Identity(columns.cols(), columns.cols()), 1);
  }
  void check_solution(const Matrix& matrix, const Matrix& x) const {
    check_small("the solution's residual", matrix * x - b, matrix.stableNorm() * x.stableNorm());
  }
};

struct Problem {
  const char* name;
  enum Needs : std::uint8_t { Any, Square, Symmetric, Definite } needs;
  Variables (*build)(const Variable& a, const Variable& b);
  void (*check)(const Sample&);
};

const std::array problems{
    Problem{"cholesky", Problem::Definite, [](const Variable& a, const Variable&) { return Variables(cholesky(a)); },
            [](const Sample& s) {
              CHECK(s.results[0].isLowerTriangular(0));
              s.check_product(s.results[0] * s.results[0].transpose());
            }},
    Problem{"lu", Problem::Square,
            [](const Variable& a, const Variable&) {
              const LuFactors factors = lu(a);
              return Variables{factors.order, factors.lower, factors.upper};
            },
            [](const Sample& s) {
              const Matrix product = s.results[1] * s.results[2];
              Matrix unordered = Matrix::Zero(s.a.rows(), s.a.cols());
              for (int i = 0; i < s.a.rows(); ++i) unordered.row(std::lround(s.results[0](i))) = product.row(i);
              CHECK(s.results[1].cwiseAbs().maxCoeff() <= 1);
              s.check_product(unordered);
            }},
    Problem{"solves", Problem::Definite,
            [](const Variable& a, const Variable& b) {
              const Variable shuffled = a(slice(), slice(none, none, -1));
              const Variable x = solve(shuffled, b);
              return Variables{x, Lop(x, b, b), solve_triangular(a, b, {.lower = true}), solve_triangular(a, b),
                               solve_triangular(matrix_transpose(a), b, {.lower = true})};
            },
            [](const Sample& s) {
              s.check_solution(s.a.colwise().reverse(), s.results[0]);
              s.check_solution(s.a.colwise().reverse().transpose(), s.results[1]);
              for (const int i : {2, 4}) s.check_solution(s.a.triangularView<Eigen::Lower>(), s.results[i]);
              s.check_solution(s.a.triangularView<Eigen::Upper>(), s.results[3]);
            }},
    Problem{"qr", Problem::Any,
            [](const Variable& a, const Variable&) {
              const QrFactors factors = qr(a);
              return Variables{factors.q, factors.r};
            },
            [](const Sample& s) {
              CHECK(s.results[1].isUpperTriangular(0));
              CHECK(s.results[1].diagonal().minCoeff() >= 0);
              s.check_orthonormal(s.results[0]);
              s.check_product(s.results[0] * s.results[1]);
            }},
    Problem{"eigh", Problem::Symmetric,
            [](const Variable& a, const Variable&) {
              const Eigenpairs pairs = eigh(a);
              return Variables{pairs.values, pairs.vectors};
            },
            [](const Sample& s) {
              const Matrix& vectors = s.results[1];
              CHECK(std::is_sorted(s.results[0].data(), s.results[0].data() + s.a.rows()));
              CHECK((vectors.colwise().maxCoeff() + vectors.colwise().minCoeff()).minCoeff() >= 0);
              s.check_orthonormal(vectors);
              s.check_product(vectors * s.results[0].row(0).asDiagonal() * vectors.transpose());
            }},
    Problem{"svd", Problem::Any,
            [](const Variable& a, const Variable&) {
              const SingularDecomposition factors = svd(a);
              return Variables{factors.u, factors.s, factors.vt};
            },
            [](const Sample& s) {
              const Matrix& values = s.results[1];
              CHECK(std::is_sorted(values.data(), values.data() + values.size(), std::greater()));
              CHECK(values.minCoeff() >= 0);
              s.check_orthonormal(s.results[0]);
              s.check_orthonormal(s.results[2].transpose());
              s.check_product(s.results[0] * values.row(0).asDiagonal() * s.results[2]);
            }},
};

struct ProblemSizes {
  std::int64_t batch;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t sides;
};

/// A batch whose members are of each kind in turn, from `first_kind` on.
std::vector<Tensor> make_arguments(const Problem& problem, DType dtype, ProblemSizes sizes, std::size_t first_kind) {
  if (problem.needs != Problem::Any) sizes.columns = sizes.rows;
  Generator generator(first_kind * 1000 + sizes.rows, dtype);
  const double least =
      problem.needs == Problem::Definite ? 100 * epsilon_of(dtype) * static_cast<double>(sizes.rows) : 0;
  Matrix a(sizes.batch * sizes.rows, sizes.columns);
  for (std::int64_t i = 0; i < sizes.batch; ++i) {
    a.middleRows(i * sizes.rows, sizes.rows) = generator.matrix(
        kinds[(first_kind + i) % kinds.size()], sizes.rows, sizes.columns, problem.needs >= Problem::Symmetric, least);
  }
  const Matrix b = generator.noise(sizes.batch * sizes.rows, sizes.sides);
  return {Tensor::view(a.data(), {sizes.batch, sizes.rows, sizes.columns}).copy().astype(dtype),
          Tensor::view(b.data(), {sizes.batch, sizes.rows, sizes.sides}).copy().astype(dtype)};
}

void check_results(const Problem& problem, const std::vector<Tensor>& arguments, std::span<const Tensor> results) {
  const Shape& shape = arguments[0].shape();
  for (std::int64_t i = 0; i < shape[0]; ++i) {
    CAPTURE(problem.name, arguments[0].dtype(), shape, arguments[1].shape(), i);
    const double bound = 30 * epsilon_of(arguments[0].dtype()) * static_cast<double>(std::max(shape[1], shape[2]));
    Sample sample{member(arguments[0], i), member(arguments[1], i), {}, bound};
    for (const Tensor& result : results) sample.results.push_back(member(result, i));
    problem.check(sample);
  }
}

/// `free_axes` applies to both inputs.
std::pair<List<In>, Variables> graph_of(const Problem& problem, DType dtype, const std::vector<int>& free_axes) {
  const Variable a = tensor3("a", dtype), b = tensor3("b", dtype);
  return {{In(a, {.free_axes = free_axes}), In(b, {.free_axes = free_axes})}, problem.build(a, b)};
}

TEST_CASE("Code for free extents factorises matrices of every kind, at every size to 40") {
  for (const Problem& problem : problems) {
    for (const DType dtype : {DType::Float32, DType::Float64}) {
      const auto [inputs, outputs] = graph_of(problem, dtype, {0, 1, 2});
      const Function f = function(inputs, outputs, {.on_unused_input = Policy::Ignore, .mode = Mode::FastRun});
      for (std::int64_t side = 1; side <= 40; ++side) {
        const std::vector<Tensor> arguments =
            make_arguments(problem, dtype, {6, side, 1 + side * 7 % 41, 2 + side % 5}, 0);
        const Outputs results = f.call(arguments);
        check_results(problem, arguments, {results.begin(), results.end()});
      }
    }
  }
}

/// Between guard pages, with the same bits on 1, 2 and 5 threads, and now and then in an export.
void check_fixed_sizes(const Problem& problem, ProblemSizes sizes, std::size_t turn, bool has_free_batch = false) {
  const DType dtype = turn % 2 == 0 ? DType::Float64 : DType::Float32;
  const std::vector<Tensor> arguments = make_arguments(problem, dtype, sizes, turn / 2);
  const auto [inputs, outputs] = graph_of(problem, dtype, has_free_batch ? std::vector{0} : std::vector<int>());
  TargetSettings target = every_target[turn / 2 % every_target.size()];
  CAPTURE(target, has_free_batch);
  target.threads = 1;
  const Outputs first = target.compile(inputs, outputs).call(arguments);
  check_results(problem, arguments, {first.begin(), first.end()});
  target.threads = turn % 3 == 0 ? 5 : 2;
  GuardedMemory memory(turn % 4 < 2 ? Edge::First : Edge::Last);
  const auto again = memory.call(target.compile(inputs, outputs), arguments, {first.begin(), first.size()});
  for (std::size_t i = 0; i < first.size(); ++i) CHECK(std::ranges::equal(first[i].bytes(), again[i].bytes()));
  if (turn % 7 != 0) return;
  const auto exported = ExportedFunction(reference_function(inputs, outputs), {}).call(arguments);
  check_results(problem, arguments, {exported.begin(), exported.end()});
}

TEST_CASE("Code for small fixed sizes factorises lone matrices and batches") {
  std::size_t turn = 0;
  for (const Problem& problem : problems) {
    for (const std::int64_t side : {1, 2, 3, 4, 5, 7, 8, 9, 12, 13, 16, 17, 32, 33}) {
      ++turn;
      const std::int64_t batch = std::array{1, 19, 6, 1, 35}[turn % 5];
      check_fixed_sizes(
          problem, {batch, side, std::array{side, side / 2 + 1, side + 3}[turn % 3], std::array{1, 3, 7, 9}[turn % 4]},
          turn, turn % 6 == 1);
    }
    ++turn;
  }
}

TEST_CASE("Blocked code factorises matrices across the boundaries of its blocks") {
  std::size_t turn = 0;
  for (const Problem& problem : problems) {
    for (const std::int64_t side : {63, 64, 97, 129, 257}) {
      ++turn;
      check_fixed_sizes(
          problem,
          {side < 100 ? 9 : 2, side, std::array{side, side / 3, side + 31}[turn % 3], std::array{1, 40, 7}[turn % 3]},
          turn);
    }
    check_fixed_sizes(problem, {1, 600, 530, 33}, turn);
  }
}

TEST_CASE("Every fixed size to 40, and many to 600, in both float types", "[.]") {
  for (const Problem& problem : problems) {
    for (std::int64_t side = 1; side <= 600; side += side < 40 ? 1 : 31) {
      for (const std::size_t parity : {0, 1}) {
        const std::size_t turn = 2 * side + parity;
        check_fixed_sizes(problem, {side <= 40 ? 18 : 6, side, 1 + side * 7 % 601 % (2 * side), 1 + side % 9}, turn);
        if (side <= 40) check_fixed_sizes(problem, {1, side, side, 1 + side % 9}, turn);
      }
    }
  }
}

}  // namespace
}  // namespace kroton::testing
