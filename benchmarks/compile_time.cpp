// kroton-bench-compile [NODES...]: how compile time grows with the size of a graph.

#include <fmt/format.h>
#include <kroton/kroton.h>

#include <charconv>
#include <cstdio>
#include <limits>
#include <stdexcept>
#include <string_view>

#include "noise.h"
#include "timing.h"

namespace kroton::bench {
namespace {

/// "About linear": a node costs at most this many times what it does in any smaller graph.
constexpr double threshold = 2;
/// A graph that would take longer even at linear cost is a miss without being tried.
constexpr double most_seconds = 120;

/// Three nodes, with a constant of their own so that no two terms merge. It contracts, so errors do not grow.
Variable term(const Variable& x, const Variable& shift, int i) { return tanh(x * (0.5 + 0.4 * std::sin(i)) + shift); }

/// One chain.
Variable deep(const Variable& x, int nodes) {
  Variable y = x;
  for (int i = 0; i < nodes / 3; ++i) y = term(y, x, i);
  return y;
}

/// Independent terms, added in a balanced tree.
Variable wide(const Variable& x, int nodes) {
  std::vector<Variable> queue;
  for (int i = 0; i < nodes / 4; ++i) queue.push_back(term(x, x, i));
  for (std::size_t i = 0; i + 1 < queue.size(); i += 2) queue.push_back(queue[i] + queue[i + 1]);
  return queue.back();
}

/// One chain with a sum in every link, which keeps it from becoming one elementwise kernel.
Variable layered(const Variable& x, int nodes) {
  Variable y = x;
  for (int i = 0; i < nodes / 6; ++i) y = term(y, x + 0.001 * sum(y), i);
  return y;
}

using Graph = Variable (*)(const Variable&, int);

struct Result {
  double seconds;
  int kernels;
  bool agrees;
};

/// From building the graph to the end of the first call, whose value must be the reference evaluator's.
Result measure(Graph graph, int nodes) {
  const Tensor values = noise({64}, 1, 1, DType::Float64);
  const auto start = Clock::now();
  const Variable x = dvector("x"), y = graph(x, nodes);
  const Function f = function({x}, y, {.mode = Mode::FastRun});
  const Outputs got = f(values);
  const double seconds = seconds_since(start);

  const Outputs want = function({x}, y, {.mode = Mode::FastCompile})(values);
  const auto close = [](double a, double b) { return std::abs(a - b) <= 1e-9 * (1 + std::abs(b)); };
  return {seconds, f.stats().kernels, std::ranges::equal(got[0].data<double>(), want[0].data<double>(), close)};
}

bool report(std::string_view name, Graph graph, const std::vector<int>& sizes) {
  bool all_pass = true;
  double least = std::numeric_limits<double>::infinity(), last = 0;  // Seconds a node.
  for (const int nodes : sizes) {
    fmt::print("{:8}{:8}", name, nodes);
    std::fflush(stdout);
    if (last * nodes > most_seconds) {
      fmt::print("  MISS: not tried, since it would take over {:.0f} s\n", last * nodes);
      all_pass = false;
      continue;
    }
    const Result result = measure(graph, nodes);
    last = result.seconds / nodes;
    least = std::min(least, last);
    const bool is_linear = last <= threshold * least;
    const char* const verdict = is_linear ? "ok" : "MISS";
    fmt::print("{:9}{:10.3f}{:11.1f}{:8.2f}  {}\n", result.kernels, result.seconds, 1e6 * last, last / least,
               result.agrees ? verdict : "WRONG");
    all_pass = all_pass && is_linear && result.agrees;
  }
  return all_pass;
}

int parse_nodes(std::string_view text) {
  int nodes = 0;
  if (std::from_chars(text.begin(), text.end(), nodes).ptr != text.end() || nodes < 10) {
    throw std::invalid_argument("usage: kroton-bench-compile [NODES...], each at least 10");
  }
  return nodes;
}

bool report_all(std::vector<int> sizes) {
  if (sizes.empty()) sizes = {1000, 10'000, 100'000};
  std::ranges::sort(sizes);
  config().cache = false;
  measure(deep, 10);  // This pays for one-time set-up.
  fmt::print("Growth is the cost of a node over its least so far, and must be at most {}\n", threshold);
  fmt::print("{:8}{:>8}{:>9}{:>10}{:>11}{:>8}\n", "graph", "nodes", "kernels", "seconds", "us a node", "growth");
  const std::array passes{report("deep", deep, sizes), report("wide", wide, sizes), report("layered", layered, sizes)};
  return std::ranges::count(passes, false) == 0;
}

}  // namespace
}  // namespace kroton::bench

int main(int argc, char** argv) try {
  std::vector<int> sizes;
  for (int i = 1; i < argc; ++i) sizes.push_back(kroton::bench::parse_nodes(argv[i]));
  return kroton::bench::report_all(sizes) ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "kroton-bench-compile: %s\n", error.what());
  return 1;
}
