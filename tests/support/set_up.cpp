// Settings for every test program. Each variant that a test compiles is verified after each pass.
//
// With KROTON_TEST_STAND_IN set, `device=cuda` in KROTON_FLAGS runs any test on the stand-in for a GPU.

#include <cstdlib>

#include "cuda/stand_in/stand_in.h"
#include "lower/lower.h"

namespace kroton::testing {
namespace {

bool set_up() {
  verifies_every_variant = true;
  if (std::getenv("KROTON_TEST_STAND_IN") != nullptr) use_stand_in();
  return true;
}

[[maybe_unused]] const bool is_set_up = set_up();

}  // namespace
}  // namespace kroton::testing
