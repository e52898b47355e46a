#include <ceres/solver.h>
#include <kroton/ceres.h>
#include <sys/mman.h>

#include "support/helpers.h"

namespace kroton::testing {
namespace {

using Pair = std::array<double, 2>;

struct Curve {
  Variable weights = input({DType::Float64, {2}}, "weights");
  Variable offset = dscalar("offset");
  Variable x = fscalar("x");
  CeresResiduals residuals{stack({weights[0] * exp(weights[1] * x) + offset, offset* offset}), {weights, offset}, {x}};
};

void check_block(const ceres::CostFunction& cost, const Pair& weights, double offset, double x) {
  const std::array parameters{weights.data(), static_cast<const double*>(&offset)};
  std::vector<double> values(2), by_weights(4), by_offset(2);
  std::array jacobians{by_weights.data(), by_offset.data()};
  const double growth = std::exp(weights[1] * x);
  REQUIRE(cost.Evaluate(parameters.data(), values.data(), jacobians.data()));
  check_close(values, doubles({weights[0] * growth + offset, offset * offset}));
  check_close(by_weights, doubles({growth, weights[0] * x * growth, 0, 0}));
  check_close(by_offset, doubles({1, 2 * offset}));
  jacobians[0] = nullptr;
  CHECK(cost.Evaluate(parameters.data(), values.data(), jacobians.data()));
}

TEST_CASE("a cost function gives the residuals at the parameters that it is given, whatever has been prepared") {
  Curve curve;
  std::array weights{Pair{2, 0.5}, Pair{3, -1}};
  double offset = 0.25;
  std::vector<std::unique_ptr<ceres::CostFunction>> costs;
  for (int i = 0; i < 50; ++i)
    costs.push_back(curve.residuals.cost_function({weights[i % 2].data(), &offset}, {i / 8.0}));
  CHECK(costs[0]->num_residuals() == 2);
  CHECK(costs[0]->parameter_block_sizes() == std::vector{2, 1});
  for (const int preparation : {-1, 0, 1, 0, 1}) {
    if (preparation >= 0) curve.residuals.PrepareForEvaluation(preparation == 1, true);
    for (int i = 0; i < 50; i += 7) check_block(*costs[i], weights[i % 2], offset, i / 8.0);
    check_block(*costs[3], {7, 0.125}, offset, 3 / 8.0);
    offset += 1;
  }
  const auto later = curve.residuals.cost_function({weights[0].data(), &offset}, {-1.0});
  check_block(*later, weights[0], offset - 1, -1);
}

TEST_CASE("a cost function sees a shared variable change after the blocks were prepared") {
  double memory = 2;
  const bool borrows = GENERATE(false, true);
  const Shared scale = shared(Tensor::view(&memory, {}), {.borrow = borrows});
  const Variable x = dscalar("x");
  CeresResiduals residuals(scale * x, {x});
  double value = 10;
  const auto cost = residuals.cost_function({&value});
  const auto after_preparing_and = [&](const std::function<void()>& change) {
    residuals.PrepareForEvaluation(false, true);
    change();
    const double* const block = &value;
    double residual = 0;
    CHECK(cost->Evaluate(&block, &residual, nullptr));
    return residual;
  };
  CHECK(after_preparing_and([&] { memory = 3; }) == (borrows ? 30 : 20));
  CHECK(after_preparing_and([&] { scale.set_value(4.0); }) == 40);
  CHECK(after_preparing_and([&] { function({}, {}, {.updates = {{scale, scale + 1}}})(); }) == 50);
  CHECK(after_preparing_and([&] {
          Tensor lent = scale.get_value({.borrow = true});
          lent.data<double>()[0] = 6;
        }) == 60);
}

TEST_CASE("a parameter block may be freed once it has been removed from the problem") {
  const Variable x = dscalar("x");
  CeresResiduals residuals(x - 1, {x});
  ceres::Problem::Options options;
  options.evaluation_callback = &residuals;
  ceres::Problem problem(options);
  double kept = 5;
  residuals.add_to(problem, {&kept});
  // Unlike freed memory, a protected page cannot be read unnoticed.
  void* const page = mmap(nullptr, sizeof(double), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  residuals.add_to(problem, {static_cast<double*>(page)});
  problem.RemoveParameterBlock(static_cast<double*>(page));
  REQUIRE(mprotect(page, sizeof(double), PROT_NONE) == 0);
  double cost = 0;
  CHECK(problem.Evaluate({}, &cost, nullptr, nullptr, nullptr));
  CHECK(cost == 8);
  munmap(page, sizeof(double));
}

TEST_CASE("Ceres fits a curve, with the callback and without") {
  const Variable weights = input({DType::Float64, {2}}, "weights"), point = input({DType::Float64, {2}}, "point");
  CeresResiduals residuals(weights[0] * exp(weights[1] * point[0]) - point[1], {weights}, {point});
  ceres::Problem::Options options;
  options.evaluation_callback = GENERATE(true, false) ? &residuals : nullptr;
  ceres::Problem problem(options);
  std::vector<double> fitted{1, 0};
  for (int i = 0; i < 100; ++i)
    residuals.add_to(problem, {fitted.data()}, {doubles({i / 50.0, 3 * std::exp(-i / 25.0)})});
  ceres::Solver::Options settings;
  settings.num_threads = 2;
  ceres::Solver::Summary summary;
  ceres::Solve(settings, &problem, &summary);
  CHECK(std::abs(fitted[0] - 3) + std::abs(fitted[1] + 2) < 1e-6);
}

TEST_CASE("the manual's sample fits its curve") {
  namespace kr = kroton;
#include "solvers-1.inc"
  CHECK(std::abs(fitted[0] - 3) + std::abs(fitted[1] + 2) < 1e-6);
}

TEST_CASE("a ValueError fails only the block that it comes from") {
  const Variable x = dscalar("x");
  CeresResiduals residuals(assert_that(x, x > 0, "not positive"), {x});
  Pair values{1, -1};
  const std::array costs{residuals.cost_function({values.data()}), residuals.cost_function({&values[1]})};
  residuals.PrepareForEvaluation(false, true);
  for (int i = 0; i < 2; ++i) {
    const double* const block = &values[i];
    double residual = 0;
    CHECK(costs[i]->Evaluate(&block, &residual, nullptr) == (i == 0));
  }
}

TEST_CASE("residuals and blocks that do not fit are refused") {
  Curve curve;
  Pair block{};
  const Variable open = dvector("open"), single = fscalar("single");
  CHECK_ERROR(CeresResiduals(open, {open}), ShapeError, "open", "unknown extent");
  CHECK_ERROR(CeresResiduals(single, {single}), TypeError, "single", "float64");
  CHECK_ERROR(curve.residuals.cost_function({block.data()}, {1.0}), ValueError, "2 parameter blocks");
  CHECK_ERROR(curve.residuals.cost_function({block.data(), block.data()}, {doubles({1, 2})}), ShapeError, "[2]");
}

TEST_CASE("a cost function that outlives its formula fails") {
  double value = 1;
  const Variable x = dscalar("x");
  const auto cost = CeresResiduals(x * x, {x}).cost_function({&value});
  const double* const block = &value;
  CHECK_FALSE(cost->Evaluate(&block, &value, nullptr));
}

TEST_CASE("blocks that come and go keep their own parameters and data") {
  Curve curve;
  std::array<Pair, 7> weights{};
  for (std::size_t i = 0; i < weights.size(); ++i) weights[i] = {1.0 + static_cast<double>(i), 0.25};
  double offset = 0.5;
  std::map<int, std::unique_ptr<ceres::CostFunction>> window;
  for (int i = 0; i < 40; ++i) {
    window[i] = curve.residuals.cost_function({weights[i % 7].data(), &offset}, {i / 8.0});
    window.erase(i % 3 == 0 ? i - 1 : i - 5);
    curve.residuals.PrepareForEvaluation(true, true);
    if (i % 4 == 0) window.erase(i - 6);
    for (const auto& [number, cost] : window) check_block(*cost, weights[number % 7], offset, number / 8.0);
  }
}

TEST_CASE("an evaluation changes no shared variable, and fails if one has changed the number of residuals") {
  const Shared table = shared(doubles({1, 3}), "table");
  table.set_default_update(table + 1);
  const Variable x = dscalar("x"), which = iscalar("which");
  CeresResiduals residuals(x - table + which, {x}, {which});
  double value = 10;
  CHECK_ERROR(residuals.cost_function({&value}, {2.7}), TypeError, "int32");
  const auto cost = residuals.cost_function({&value}, {0});
  const double* const block = &value;
  Pair got{};
  residuals.PrepareForEvaluation(false, true);
  CHECK(cost->Evaluate(&block, got.data(), nullptr));
  CHECK(got == Pair{9, 7});
  CHECK(table.get_value() == doubles({1, 3}));
  table.set_value(doubles({1}));
  residuals.PrepareForEvaluation(false, true);
  CHECK_FALSE(cost->Evaluate(&block, got.data(), nullptr));
  CHECK_THAT(residuals.last_error(), ContainsSubstring("number of residuals"));
  CHECK_ERROR(CeresResiduals(table, {table}), TypeError, "must be inputs");
}

}  // namespace
}  // namespace kroton::testing
