// A chain of 100,000 ops goes through every stage on a stack too small for any of them to recurse along it.

#include <kroton/kroton.h>
#include <pthread.h>

#include <cmath>
#include <cstdint>
#include <future>
#include <limits>
#include <random>
#include <vector>

#include "support/catch.h"

namespace kroton {
namespace {

constexpr std::size_t chain_length = 100'000;
constexpr std::size_t stack_bytes = std::size_t{1} << 20;
constexpr double start = 0.3;

struct Link {
  enum class Kind : std::uint8_t { Add, Multiply, Tanh, Sin };

  template <class T>
  T operator()(const T& x) const {
    using std::sin;
    using std::tanh;
    if (kind == Kind::Add) return x + constant;
    if (kind == Kind::Multiply) return x * constant;
    return kind == Kind::Tanh ? tanh(x) : sin(x);
  }

  double slope(double x) const {
    if (kind == Kind::Add) return 1;
    if (kind == Kind::Multiply) return constant;
    return kind == Kind::Tanh ? 1 - std::tanh(x) * std::tanh(x) : std::cos(x);
  }

  double curvature(double x) const {
    if (kind == Kind::Tanh) return -2 * std::tanh(x) * slope(x);
    return kind == Kind::Sin ? -std::sin(x) : 0;
  }

  Kind kind;
  double constant;
};

/// A chain, with its value and slope at `start` from a plain loop, and first-order bounds on what rounding can change.
struct Chain {
  void append(Link link) {
    // Up to 4 units in the last place for the library's function, and 1 for the loop's.
    constexpr double rounding = 5 * std::numeric_limits<double>::epsilon();
    const double factor = link.slope(value);
    relative_slope_error += (std::abs(link.curvature(value)) * value_error + 2 * rounding) / std::abs(factor);
    slope *= factor;
    value = link(value);
    value_error = std::abs(factor) * value_error + rounding * std::abs(value);
    links.push_back(link);
  }

  std::vector<Link> links;
  double value = start;
  double slope = 1;
  double value_error = 0;
  double relative_slope_error = 0;
};

/// Left to chance the slope would underflow, so additions steer the value towards 0 and products the slope towards 1.
Chain random_chain() {
  std::mt19937_64 random(1);
  const auto fraction = [&] { return std::ldexp(static_cast<double>(random() >> 11), -53); };
  Chain chain;
  while (chain.links.size() < chain_length) {
    const auto kind = std::abs(chain.value) > 0.75 ? Link::Kind::Add : static_cast<Link::Kind>(random() % 4);
    const double factor = chain.slope < 1 ? 1 + fraction() : 1 - fraction() / 2;
    chain.append({kind, kind == Link::Kind::Add ? fraction() - 0.5 - chain.value : factor});
  }
  return chain;
}

struct Findings {
  double value;
  double slope;
  double forward_slope;
  std::vector<std::size_t> dump_sizes;
};

Findings build_print_and_call(const Chain& chain) {
  const Variable x = dscalar("x");
  Variable y = x;
  for (const Link& link : chain.links) y = link(y);
  const Variable slope = grad(y, x);
  const Function f = function({x}, {y, slope}, {.mode = Mode::FastRun});
  const Outputs results = f(start);
  return {results[0].item<double>(),
          results[1].item<double>(),
          function({x}, Rop(y, x, 1.0), {.mode = Mode::FastCompile})(start)[0].item<double>(),
          {pp(y).size(), pp(slope).size(), debugprint(slope).size(), to_dot(slope).size(), debugprint(f).size(),
           to_dot(f).size()}};
}

/// std::thread cannot choose its stack.
Findings run_on_small_stack(std::packaged_task<Findings()> task) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  REQUIRE(pthread_attr_setstacksize(&attributes, stack_bytes) == 0);
  const auto run = [](void* given) -> void* {
    (*static_cast<decltype(task)*>(given))();
    return nullptr;
  };
  pthread_t thread{};
  REQUIRE(pthread_create(&thread, &attributes, run, &task) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  return task.get_future().get();
}

TEST_CASE("a chain of 100,000 ops is built, differentiated, printed, compiled, called and freed on a 1 MB stack") {
  const Chain chain = random_chain();
  REQUIRE(chain.slope > 1e-3);
  REQUIRE(chain.value_error < 1e-8);
  REQUIRE(chain.relative_slope_error < 1e-4);

  const Findings found =
      run_on_small_stack(std::packaged_task<Findings()>([&] { return build_print_and_call(chain); }));
  CHECK_THAT(found.value, WithinAbs(chain.value, chain.value_error));
  CHECK_THAT(found.forward_slope, WithinRel(chain.slope, chain.relative_slope_error));
  CHECK_THAT(found.slope, WithinRel(chain.slope, chain.relative_slope_error));
  for (const std::size_t size : found.dump_sizes) {
    CHECK(size > chain_length);
    CHECK(size < 2000 * chain_length);
  }
}

}  // namespace
}  // namespace kroton
