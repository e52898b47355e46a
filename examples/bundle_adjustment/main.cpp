// Bundle adjustment with Ceres: from where cameras have seen points, find the cameras and the points.
//
// The residual is written once, as a template. With `Variable` it builds a graph for Kroton, and with Ceres's own Jets
// it gives the solver to compare with.

#include <ceres/ceres.h>
#include <fmt/format.h>
#include <kroton/ceres.h>

#include <CLI/CLI.hpp>
#include <array>
#include <numbers>
#include <random>

#include "support/plot.h"

namespace {

namespace kr = kroton;

/// A rotation vector, a translation, a focal length, and two coefficients of distortion.
using Camera = std::array<double, 9>;
using Point = std::array<double, 3>;

template <class T>
std::array<T, 2> project(const T* camera, const T* point) {
  using std::cos, std::sin, std::sqrt;
  const T angle = sqrt(camera[0] * camera[0] + camera[1] * camera[1] + camera[2] * camera[2]);
  const std::array axis{camera[0] / angle, camera[1] / angle, camera[2] / angle};
  const T sine = sin(angle), cosine = cos(angle);
  const T along = (axis[0] * point[0] + axis[1] * point[1] + axis[2] * point[2]) * (1.0 - cosine);
  std::array<T, 3> seen;
  for (int i = 0; i < 3; ++i) {
    const int j = (i + 1) % 3, k = (i + 2) % 3;
    seen[i] = point[i] * cosine + (axis[j] * point[k] - axis[k] * point[j]) * sine + axis[i] * along + camera[3 + i];
  }
  const T x = seen[0] / seen[2], y = seen[1] / seen[2], r2 = x * x + y * y;
  const T scale = camera[6] * (1.0 + r2 * (camera[7] + camera[8] * r2));
  return {scale * x, scale * y};
}

struct Sighting {
  int camera;
  int point;
  std::array<double, 2> pixel;

  template <class T>
  bool operator()(const T* own_camera, const T* own_point, T* residuals) const {
    const std::array<T, 2> predicted = project(own_camera, own_point);
    for (int i = 0; i < 2; ++i) residuals[i] = predicted[i] - pixel[i];
    return true;
  }
};

struct Scene {
  std::vector<Camera> cameras;
  std::vector<Point> points;
  std::vector<Sighting> sightings;
};

/// Cameras on an arc look at a trefoil knot, with half a pixel of noise. The scene then has its parameters disturbed.
Scene make_scene(int camera_count, int point_count) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the scene is the same in every run.
  std::normal_distribution<double> noise;
  Scene scene;
  for (int i = 0; i < camera_count; ++i)
    scene.cameras.push_back({0.2, 2.0 * i / camera_count - 1, 0.1, 0, 0, 12, 800, 0.05, 0.01});
  for (int i = 0; i < point_count; ++i) {
    const double t = 2 * std::numbers::pi * i / point_count;
    scene.points.push_back({std::sin(t) + 2 * std::sin(2 * t), std::cos(t) - 2 * std::cos(2 * t), -std::sin(3 * t)});
    for (int camera = i % 2; camera < camera_count; camera += 2) {
      const auto [x, y] = project(scene.cameras[camera].data(), scene.points.back().data());
      scene.sightings.push_back({camera, i, {x + noise(random) / 2, y + noise(random) / 2}});
    }
  }
  for (Camera& camera : std::span(scene.cameras).subspan(2)) {
    for (double& x : std::span(camera).first(6)) x += 0.02 * noise(random);
  }
  for (Point& point : scene.points) {
    for (double& x : point) x += 0.2 * noise(random);
  }
  return scene;
}

/// Two cameras stay as they are, which fixes the scene's place and scale.
ceres::Solver::Summary solve(ceres::Problem& problem, Scene& scene) {
  problem.SetParameterBlockConstant(scene.cameras[0].data());
  problem.SetParameterBlockConstant(scene.cameras[1].data());
  ceres::Solver::Options options;
  options.linear_solver_type = ceres::DENSE_SCHUR;
  options.num_threads = kr::config().threads;
  ceres::Solver::Summary summary;
  ceres::Solve(options, &problem, &summary);
  return summary;
}

ceres::Solver::Summary solve_with_kroton(Scene& scene) {
  const kr::Variable camera = kr::input({kr::DType::Float64, {9}}, "camera");
  const kr::Variable point = kr::input({kr::DType::Float64, {3}}, "point");
  const kr::Variable pixel = kr::input({kr::DType::Float64, {2}}, "pixel");
  std::vector<kr::Variable> numbers;
  for (int i = 0; i < 12; ++i) numbers.push_back(i < 9 ? camera[i] : point[i - 9]);
  const auto [x, y] = project(numbers.data(), &numbers[9]);
  kr::CeresResiduals residuals(kr::stack({x, y}) - pixel, {camera, point}, {pixel});

  ceres::Problem::Options options;
  options.evaluation_callback = &residuals;
  ceres::Problem problem(options);
  for (const Sighting& one : scene.sightings)
    residuals.add_to(problem, {scene.cameras[one.camera].data(), scene.points[one.point].data()},
                     {kr::array(one.pixel)});
  // This compiles the code, which would otherwise count towards the first iteration.
  for (const bool with_jacobians : {false, true}) residuals.PrepareForEvaluation(with_jacobians, true);
  return solve(problem, scene);
}

ceres::Solver::Summary solve_with_jets(Scene& scene) {
  ceres::Problem problem;
  for (const Sighting& one : scene.sightings) {
    problem.AddResidualBlock(new ceres::AutoDiffCostFunction<Sighting, 2, 9, 3>(new Sighting(one)), nullptr,
                             scene.cameras[one.camera].data(), scene.points[one.point].data());
  }
  return solve(problem, scene);
}

void report(const char* name, const ceres::Solver::Summary& summary) {
  const auto error = [&](double cost) { return std::sqrt(2 * cost / summary.num_residuals); };
  fmt::print("{}: error {:.1f} -> {:.2f} pixels, {}; {:.2f} ms for each Jacobian\n", name, error(summary.initial_cost),
             error(summary.final_cost), summary.termination_type == ceres::CONVERGENCE ? "converged" : "not converged",
             1e3 * summary.jacobian_evaluation_time_in_seconds / summary.num_jacobian_evaluations);
}

examples::Curve from_the_front(const char* name, const Scene& scene) {
  examples::Curve curve{.name = name, .dots = true};
  const std::size_t step = scene.points.size() / 500 + 1;
  for (std::size_t i = 0; i < scene.points.size(); i += step) curve.add(scene.points[i][0], scene.points[i][1]);
  return curve;
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("Reconstructs a scene from pictures, with Kroton's derivatives and with Ceres's own.");
  int cameras = 16;
  int points = 4000;
  std::filesystem::path folder = ".";
  app.add_option("--cameras", cameras)->check(CLI::Range(6, 1000));
  app.add_option("--points", points)->check(CLI::Range(50, 1'000'000));
  app.add_option("--out", folder, "the folder for bundle_adjustment.svg")->check(CLI::ExistingDirectory);
  CLI11_PARSE(app, argc, argv);

  const Scene start = make_scene(cameras, points);
  Scene ours = start;
  Scene theirs = start;
  report("Kroton", solve_with_kroton(ours));
  report("Jets", solve_with_jets(theirs));
  examples::write_svg({"The points, seen from the front",
                       "x",
                       {{"y", {from_the_front("first guess", start), from_the_front("adjusted", ours)}}}},
                      folder / "bundle_adjustment.svg");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "bundle_adjustment: %s\n", error.what());
  return 1;
}
