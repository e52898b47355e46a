// Gradient descent on Rosenbrock's function, whose minimum at (1, 1) lies in a long, curved valley.

#include <fmt/format.h>
#include <kroton/kroton.h>

#include <CLI/CLI.hpp>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <iostream>
#include <vector>

#include "picture.h"

namespace kr = kroton;

namespace {

struct Settings {
  Point start{2, 2};
  double rate = 0.001;
  int steps = 10'000;
  std::string folder = ".";
};

Point position(const kr::Shared& x) {
  const kr::Tensor value = x.get_value();
  return {value.at<double>({0}), value.at<double>({1})};
}

bool is_finite(Point point) { return std::isfinite(point.x) && std::isfinite(point.y); }

/// Every position on the way, up to the first that is not finite.
std::vector<Point> descend(const kr::Function& step, const kr::Shared& x, int steps) {
  std::vector<Point> path{position(x)};
  for (int i = 0; i < steps && is_finite(path.back()); ++i) {
    step();
    path.push_back(position(x));
  }
  return path;
}

double nanoseconds_a_step(const kr::Function& step, int steps) {
  kr::Outputs outputs;
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < steps; ++i) step.into(outputs);
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / steps;
}

int run(const Settings& settings) {
  const auto [start_x, start_y] = settings.start;
  const kr::Shared x = kr::shared(kr::array({start_x, start_y}), "x");
  const kr::Variable z = kr::pow(1 - x[0], 2) + 100 * kr::pow(x[1] - kr::pow(x[0], 2), 2);
  const kr::Variable slope = kr::grad(z, x);
  const kr::Function step = kr::function({}, z, {.updates = {{x, x - settings.rate * slope}}});

  fmt::print("The function:\n{}\n\nIts gradient:\n{}\n\n", kr::pp(z), kr::pp(slope));
  fmt::print("One step, optimised:\n{}\n", kr::debugprint(step));
  fmt::print("At ({}, {}) the gradient is {}.\n", start_x, start_y, kr::to_string(slope.eval()));

  const std::vector<Point> path = descend(step, x, settings.steps);
  const Point end = path.back();
  if (!is_finite(end)) {
    fmt::print("From ({}, {}) the descent diverges: step {} overflows. Try a --rate below {}.\n", start_x, start_y,
               path.size() - 1, settings.rate);
    return 1;
  }
  const std::string summary = fmt::format("{} steps at rate {} from ({}, {}) end at ({:.3f}, {:.3f})", settings.steps,
                                          settings.rate, start_x, start_y, end.x, end.y);
  fmt::print("{}, where the function is {:.3g}.\n", summary, z.eval().item<double>());

  // The same steps again, now that they are compiled, and with nobody noting the path.
  x.set_value(kr::array({start_x, start_y}));
  fmt::print("A step takes {:.0f} ns.\n", nanoseconds_a_step(step, settings.steps));

  std::filesystem::create_directories(settings.folder);
  const std::filesystem::path file = std::filesystem::path(settings.folder) / "rosenbrock.svg";
  draw_path(path, summary, file);
  fmt::print("The path is drawn in {}.\n", file.string());
  return 0;
}

}  // namespace

int main(int argc, char** argv) try {
  Settings settings;
  CLI::App app("Gradient descent on Rosenbrock's function. The exit status is 1 if it diverges.", "rosenbrock");
  app.option_defaults()->always_capture_default();
  app.add_option("X", settings.start.x, "Where to start");
  app.add_option("Y", settings.start.y);
  app.add_option("--rate", settings.rate, "The step, as a multiple of the gradient");
  app.add_option("--steps", settings.steps, "How many steps to take")->check(CLI::Range(1, 10'000'000));
  app.add_option("--out", settings.folder, "The folder for rosenbrock.svg");
  CLI11_PARSE(app, argc, argv);
  if (!is_finite(settings.start)) throw std::invalid_argument("X and Y must be finite");
  if (!std::isfinite(settings.rate) || settings.rate <= 0) throw std::invalid_argument("--rate must be above 0");
  return run(settings);
} catch (const std::exception& error) {
  std::cerr << "rosenbrock: " << error.what() << '\n';
  return 2;
}
