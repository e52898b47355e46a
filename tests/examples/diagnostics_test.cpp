#include "eight_schools/diagnostics.h"

#include "support/helpers.h"

namespace kroton::testing {
namespace {

TEST_CASE("R-hat and the effective sample size are those of an autoregressive chain") {
  RandomStreams random(1);
  const double memory = GENERATE(0.0, 0.8, -0.4);
  const ScanResults run =
      scan({.sequences = {random.normal({20'001, 4})}, .states = {zeros({4})}},
           [&](const ScanStep& at) { return StepResults{.next = memory * at.states[0] + at.slices[0]}; });
  const Variable draws = constant(transpose(run.states[0]).eval());
  CHECK(diagnose(draws).effective_size.eval().item<double>() ==
        Approx(80'000 * (1 - memory) / (1 + memory)).epsilon(0.1));
  CHECK(diagnose(draws).r_hat.eval().item<double>() == Approx(1).margin(0.002));
  CHECK(diagnose(draws + array({{0.}, {0.}, {0.}, {1.}})).r_hat.eval().item<double>() > 1.02);
}

}  // namespace
}  // namespace kroton::testing
