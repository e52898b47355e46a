// KROTON_FLAGS is read on the first use of config(), so this test needs a process to itself.

#include <cstdlib>

#include "support/helpers.h"

namespace kroton::testing {
namespace {

TEST_CASE("config() starts from KROTON_FLAGS") {
  setenv("KROTON_FLAGS", "floatX=float32, mode=quick", 1);
  CHECK_ERROR(vector("x"), ValueError, "KROTON_FLAGS", "'quick'", "FAST_RUN");

  setenv("KROTON_FLAGS", "floatX=float32, device=cpu, mode=FAST_COMPILE, threads=3", 1);
  const Variable x = vector("x");
  check_type(x, "float32[?]");
  CHECK(function({x}, x).mode() == Mode::FastCompile);
  CHECK(config().threads == 3);

  setenv("KROTON_FLAGS", "threads=4", 1);
  CHECK(config().threads == 3);
}

}  // namespace
}  // namespace kroton::testing
