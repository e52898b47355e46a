// A whole training step, followed through the listings of a trace.

#include "support/listings.h"

namespace kroton::testing {
namespace {

TEST_CASE("A two-layer training step can be followed from its graph to its loop nests") {
  const ScopedConfig narrow("vector_bits=128");
  const Variable x = fmatrix("x"), y = fmatrix("y");
  const Shared w1 = shared(Tensor::zeros({16, 32}, DType::Float32), "w1");
  const Shared w2 = shared(Tensor::zeros({32, 8}, DType::Float32), "w2");
  const Variable loss = sum(square(dot(tanh(dot(x, w1)), w2) - y));
  const Variables slopes = grad(loss, {w1, w2});
  const std::string trace = printed_by([&] {
    const Function step = function({x, y}, loss,
                                   {.updates = {{w1, w1 - 0.1 * slopes[0]}, {w2, w2 - 0.1 * slopes[1]}},
                                    .mode = Mode::FastRun,
                                    .trace_rewrites = {"all"}});
    step.compile({{64, 16}, {64, 8}});
  });
  INFO(trace);

  // Each of these must come after the one before it.
  std::size_t at = 0;
  for (const char* expected : {
           "[building stages]",
           "reduce i0 < 64, i1 < 32 over i2 < 16:",
           "+= w1(i2, i1) * x(i0, i2)",
           "[inlining]",
           "+= w1[i2 * 32 + i1] * x[i0 * 16 + i2]",
           "[fusion]",
           "product i0 < 64, i1 < 32 over i2 < 16:",
           "= tanh(carried)",
           "out1[i0 * 32 + i1] = w1[i0 * 32 + i1] - carried * 0.1",
           "[in-place memory]",
           "out1: float32[16, 32] in the memory of w1",
           "out2: float32[32, 8] in the memory of w2",
           "[scheduling]",
           "w1: float32[512] at table[2]",
           "in the arena",
           "nest",
           "# 4 lanes",
           "[memory plan]",
           "at arena + 0",
       }) {
    INFO(expected);
    at = trace.find(expected, at);
    REQUIRE(at != std::string::npos);
  }
}

TEST_CASE("A trace does not repeat a listing that a pass has left unchanged") {
  const Variable x = fvector("x");
  const std::string trace = listing_after("all", {x}, -x, {{8}});
  CHECK_THAT(trace, ContainsSubstring("in place)\n[ordering]") && ContainsSubstring("out0[i0] = -x[i0]"));
}

}  // namespace
}  // namespace kroton::testing
