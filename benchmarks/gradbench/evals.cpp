#include "evals.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <stdexcept>

#include "maths.h"

namespace gradbench {
namespace {

using kr::unknown;

std::int64_t extent(const V& x, int axis) { return x.type().shape[axis]; }

Task hello(const std::string& function, Input& input) {
  const V x = input.argument("", {}), y = kr::square(x);
  return function == "square" ? y : kr::grad(y, x);
}

// The logarithm of the multivariate gamma function.
double log_gamma(std::int64_t dimensions, double a) {
  double sum = 0;
  for (double j = 0; j < static_cast<double>(dimensions); ++j) {
    sum += j / 2 * std::log(std::numbers::pi) + std::lgamma(a - j / 2);
  }
  return sum;
}

Task gmm(const std::string& function, Input& input) {
  const std::int64_t d = input.count("d"), k = input.count("k"), n = input.count("n"), m = input.count("m", 0);
  const V x = input.argument("x", {n, d}), gamma = input.argument("gamma", {});
  const Mixture mixture{.alpha = input.argument("alpha", {k}),
                        .mu = input.argument("mu", {k, d}),
                        .q = input.argument("q", {k, d}),
                        .l = input.argument("l", {k, d * (d - 1) / 2})};
  const V factors = gmm_factors(mixture, d);
  const V likelihood =
      gmm_likelihood(mixture, factors, x, n) - static_cast<double>(n * d) / 2 * std::log(2 * std::numbers::pi);

  // Each precision matrix has a Wishart prior.
  const auto freedom = static_cast<double>(d + m + 1);
  const V normaliser = d * (freedom * kr::log(gamma / std::numbers::sqrt2)) - log_gamma(d, freedom / 2);
  const V prior = k * normaliser - kr::square(gamma) / 2 * kr::sum(kr::square(factors)) + m * kr::sum(mixture.q);

  if (function == "objective") return likelihood + prior;
  const auto encode = [](const kr::Outputs& by) {
    return Json{{"alpha", to_nested_lists(by[0])},
                {"mu", to_nested_lists(by[1])},
                {"q", to_nested_lists(by[2])},
                {"l", to_nested_lists(by[3])}};
  };
  return {kr::grad(likelihood + prior, {mixture.alpha, mixture.mu, mixture.q, mixture.l}), encode};
}

// `count` copies of `row`, along a new first axis.
kr::Tensor repeated(const kr::Tensor& row, std::int64_t count) {
  kr::Shape shape{count};
  for (const std::int64_t length : row.shape()) shape.push_back(length);
  kr::Tensor rows = kr::Tensor::empty(shape);
  double* next = rows.data<double>().data();
  for (std::int64_t i = 0; i < count; ++i) next = std::ranges::copy(row.data<double>(), next).out;
  return rows;
}

// 0, 1, ..., period - 1, 0, 1, ...
kr::Tensor cycle(std::int64_t period, std::int64_t count) {
  kr::Tensor indices = kr::Tensor::empty({count}, kr::DType::Int32);
  std::int64_t position = 0;
  for (std::int32_t& index : indices.data<std::int32_t>()) index = static_cast<std::int32_t>(position++ % period);
  return indices;
}

// The eval wants only the first 30 elements of each array of the Jacobian, and the last element.
template <class T>
Json abridged(const kr::Tensor& array) {
  const auto all = array.data<T>();
  std::vector<T> kept(all.begin(), all.begin() + std::min<std::int64_t>(30, array.size()));
  kept.push_back(all.back());
  return kept;
}

// The message has one camera, one point and one observation. The eval requires the work to be done for every copy.
Task ba(const std::string& function, Input& input) {
  const std::int64_t cameras = input.count("n"), points = input.count("m"), observations = input.count("p");
  const Bundle bundle{.camera_count = cameras,
                      .point_count = points,
                      .observation_count = observations,
                      .cameras = input.argument(repeated(input.reals("cam", {11}), cameras)),
                      .points = input.argument(repeated(input.reals("x", {3}), points)),
                      .weights = input.argument(repeated(input.reals("w", {}), observations)),
                      .features = input.argument(repeated(input.reals("feat", {2}), observations)),
                      .which_camera = input.argument(cycle(cameras, observations)),
                      .which_point = input.argument(cycle(points, observations))};
  if (function == "objective") {
    const auto encode = [observations](const kr::Outputs& errors) {
      const Json first = {errors[0].at<double>({0, 0}), errors[0].at<double>({0, 1})};
      return Json{{"reproj_error", {{"elements", first}, {"repeated", observations}}},
                  {"w_err", {{"element", errors[1].at<double>({0})}, {"repeated", observations}}}};
    };
    return {{ba_reprojection_errors(bundle), ba_weight_errors(bundle)}, encode};
  }
  const auto encode = [](const kr::Outputs& sparse) {
    return Json{{"vals", abridged<double>(sparse[0])},
                {"cols", abridged<std::int32_t>(sparse[1])},
                {"rows", abridged<std::int32_t>(sparse[2])}};
  };
  return {ba_jacobian(bundle), encode};
}

Hand read_hand(Input& input) {
  const std::string model = "data/model/";
  const V mesh = input.argument(model + "base_positions", {unknown, 4});
  return {.parents = input.argument(input.integers(model + "parents", {Hand::bones})),
          .rest = input.argument(model + "base_relatives", {Hand::bones, 4, 4}),
          .unbind = input.argument(model + "inverse_base_absolutes", {Hand::bones, 4, 4}),
          .mesh = mesh,
          .skin = input.argument(model + "weights", {extent(mesh, 0), Hand::bones}),
          .is_mirrored = input.flag(model + "is_mirrored")};
}

Task ht(const std::string& function, Input& input) {
  const V theta = input.argument("theta", {Hand::parameters}), vertices = ht_vertices(read_hand(input), theta);
  const V targets = input.argument("data/points", {unknown, 3});
  const V matches = input.argument(input.integers("data/correspondences", {extent(targets, 0)}));

  // In the eval's "simple" variant, each target is matched with a vertex and not with a point in a triangle.
  if (input.at("us").empty()) {
    const V errors = kr::flatten(targets - vertices[matches]);
    return function == "objective" ? errors : kr::jacobian(errors, theta, {.direction = kr::Direction::Forward});
  }
  const V us = input.argument("us", {extent(targets, 0), 2});
  const V triangles = input.argument(input.integers("data/model/triangles", {unknown, 3}));
  const V errors = kr::flatten(targets - ht_surface_points(vertices, triangles[matches], us));
  return function == "objective" ? errors : ht_jacobian(errors, us, theta);
}

Task lstm(const std::string& function, Input& input) {
  const V state = input.argument("state", {unknown, unknown});
  const std::int64_t rows = extent(state, 0), width = extent(state, 1);
  if (rows % 2 != 0) throw std::invalid_argument("\"state\" must have two rows for each layer");
  const V weights = input.argument("main_params", {rows, 4 * width}),
          extra = input.argument("extra_params", {3, width});
  const V loss =
      lstm_loss(weights, extra, state, input.argument("sequence", {unknown, width}), static_cast<int>(rows / 2));
  if (function == "objective") return loss;
  const std::vector<V> by = kr::grad(loss, {weights, extra});
  return kr::concatenate({kr::flatten(by[0]), kr::flatten(by[1])});
}

Task kmeans(const std::string& function, Input& input) {
  const V points = input.argument("points", {unknown, unknown});
  const V centres = input.argument("centroids", {unknown, extent(points, 1)});
  if (function == "cost") return kmeans_cost(points, centres);
  const std::vector<V> derivatives = kmeans_derivatives(points, centres);
  return derivatives[0] / derivatives[1];
}

Task llsq(const std::string& function, Input& input) {
  // With a constant `n`, the powers of the points would be constants too.
  const V x = input.argument("x", {unknown}), n = input.argument(input.count("n", 2));
  const V cost = llsq_cost(x, 2 * kr::cast(kr::arange(n), kr::DType::Float64) / (n - 1) - 1);
  return function == "primal" ? cost : kr::grad(cost, x);
}

Task lse(const std::string& function, Input& input) {
  const V x = input.argument("x", {unknown}), y = log_sum_exp(x);
  return function == "primal" ? y : kr::grad(y, x);
}

Task det(const std::string& function, Input& input) {
  const std::int64_t n = input.count("ell");
  const V a = input.argument(input.reals("A", {n * n}).reshape({n, n})), y = det_by_minors(a, static_cast<int>(n));
  return function == "primal" ? y : kr::flatten(kr::grad(y, a));
}

Task ode(const std::string& function, Input& input) {
  const V x = input.argument("x", {unknown}), y = ode_solution(x, input.count("s"));
  return function == "primal" ? y : kr::grad(y[-1], x);
}

// The function "fr" uses forward mode for the outer derivative and reverse mode for the inner derivative.
Directions directions_of(const std::string& function) {
  const auto direction = [](char letter) { return letter == 'f' ? kr::Direction::Forward : kr::Direction::Reverse; };
  return {.outer = direction(function[0]), .inner = direction(function[1])};
}

Task particle(const std::string& function, Input& input) {
  return particle_control(input.argument("w", {}), directions_of(function));
}

Task saddle(const std::string& function, Input& input) {
  return saddle_point(input.argument("start", {2}), directions_of(function));
}

}  // namespace

V Input::argument(kr::Tensor value) {
  V variable = kr::input({value.dtype(), value.shape()});
  variables.emplace_back(variable);
  values.push_back(std::move(value));
  return variable;
}

V Input::argument(const std::string& path, const kr::Shape& shape) { return argument(reals(path, shape)); }

const std::vector<Eval>& all_evals() {
  static const std::vector<Eval> evals{
      {"hello", {"square", "double"}, hello},
      {"gmm", {"objective", "jacobian"}, gmm},
      {"ba", {"objective", "jacobian"}, ba},
      {"ht", {"objective", "jacobian"}, ht},
      {"lstm", {"objective", "jacobian"}, lstm},
      {"kmeans", {"cost", "dir"}, kmeans},
      {"llsq", {"primal", "gradient"}, llsq},
      {"lse", {"primal", "gradient"}, lse},
      {"det", {"primal", "gradient"}, det},
      {"ode", {"primal", "gradient"}, ode},
      {"particle", {"ff", "fr", "rf", "rr"}, particle},
      {"saddle", {"ff", "fr", "rf", "rr"}, saddle},
  };
  return evals;
}

}  // namespace gradbench
