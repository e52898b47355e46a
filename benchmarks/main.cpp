// kroton-bench: measures one workload, as peers/README.md defines it.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <nlohmann/json.hpp>

#include "step.h"
#include "timing.h"
#include "workloads.h"

namespace kroton::bench {
namespace {

using Json = nlohmann::ordered_json;

void measure(const std::string& name) {
  const Workload trivial = trivial_workload();
  Step set_up(trivial);
  set_up();
  const Workload workload = make_workload(name);

  const auto start = Clock::now();
  Step step(workload);
  step();
  const double first_seconds = seconds_since(start);

  step();
  step();
  Json result{{"first_ms", 1e3 * first_seconds}, {"step_us", 0}, {"check", step.check()}, {"moved", step.moved()}};
  result["step_us"] = 1e6 * median_seconds_per_call(step);
  fmt::print("{}\n", result.dump());
}

/// Compares the results of three steps with the expected ones, and prints both.
bool verify(const std::string& name, const Json& expected) {
  const Workload workload = make_workload(name);
  Step step(workload);
  for (int i = 0; i < 3; ++i) step();

  bool all_match = true;
  const auto compare = [&](const std::string& what, double got, double want, double tolerance) {
    const bool matches = std::abs(got - want) <= tolerance * want;
    fmt::print("{} {}: {}, expected {}{}\n", name, what, got, want, matches ? "" : "  WRONG");
    all_match = all_match && matches;
  };
  compare("check", step.check(), expected.at(name).at("check"), workload.tolerance.check);
  std::map<std::string, double> moved = step.moved();
  for (const auto& [param, want] : expected.at(name).at("moved").items()) {
    compare("moved " + param, moved[param], want, workload.tolerance.moved);
  }
  return all_match;
}

int verify_all(const std::string& file) {
  const Json expected = Json::parse(std::ifstream(file));
  int wrong = 0;
  for (const std::string& name : workload_names()) wrong += verify(name, expected) ? 0 : 1;
  for (const std::string& name : extra_workload_names()) {
    if (expected.contains(name)) wrong += verify(name, expected) ? 0 : 1;
  }
  return wrong == 0 ? 0 : 1;
}

}  // namespace
}  // namespace kroton::bench

int main(int argc, char** argv) try {
  namespace bench = kroton::bench;
  std::string workload;
  std::string expected_file;
  bool list = false;
  std::string compiled;
  CLI::App app("Times one workload, and prints the figures as a line of JSON.", "kroton-bench");
  app.add_option("WORKLOAD", workload,
                 fmt::format("One of {}, {}", fmt::join(bench::workload_names(), ", "),
                             fmt::join(bench::extra_workload_names(), ", ")));
  app.add_option("--compile", compiled, "Only get this workload ready to call, for timing the whole process");
  app.add_flag("--list", list, "Print the names of the twelve default workloads");
  app.add_option("--verify", expected_file, "Time nothing, and check every workload's results against expected.json")
      ->check(CLI::ExistingFile);
  app.require_option(1);
  CLI11_PARSE(app, argc, argv);

  if (!expected_file.empty()) return bench::verify_all(expected_file);
  if (list) {
    fmt::print("{}\n", fmt::join(bench::workload_names(), "\n"));
  } else if (!compiled.empty()) {
    const bench::Workload only = bench::make_workload(compiled);
    bench::Step(only).compile();
  } else {
    bench::measure(workload);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "kroton-bench: %s\n", error.what());
  return 1;
}
