// What Kroton leaves alone in the process that hosts it. Each case needs a process of its own, since much happens only
// at first use.

#include <fcntl.h>
#include <kroton/io.h>
#include <unistd.h>
#include <xmmintrin.h>

#include <cfenv>
#include <clocale>
#include <csignal>
#include <locale>
#include <sstream>

#include "support/helpers.h"
#include "support/scratch_folder.h"

// glibc's newlocale leaks its copy of LOCPATH.
// NOLINTNEXTLINE(readability-identifier-naming): LeakSanitizer's name
extern "C" const char* __lsan_default_suppressions() { return "leak:__argz_add_sep"; }

namespace kroton::testing {
namespace {

/// Uses each part that reads or writes numbers as text, and returns all that they wrote. Its arithmetic is exact.
std::string transcript() {
  const ScopedConfig flags("cache=false, cache_megabytes=12345, threads=2");
  const ScratchFolder folder;
  const Variable x = dmatrix("x");
  const Shared w = shared(Tensor::ones({1234}), "w");
  const Variable cost = sum(pad(dot(x, w) * 1024.5, {{1, 1}}, {0.25}));
  const Function step = function({x}, cost, {.updates = {{w, w - 0.5 * grad(cost, w)}}});
  std::ostringstream out;
  out << cost << debugprint(cost) << to_dot(step) << Shape{1234, 5678} << doubles({1234.5, -0.125});

  save_function(folder / "step", step);
  save_npy(folder / "w.npy", w.get_value());
  out << bytes_in(folder / "step") << bytes_in(folder / "w.npy") << load_npy(folder / "w.npy");
  out << bytes_in(export_function(folder / "step.o", step).header);
  for (const Mode mode : {Mode::FastRun, Mode::FastCompile, Mode::Debug})
    out << load_function(folder / "step", {.mode = mode})(Tensor::ones({2000, 1234}))[0];
  try {
    step(Tensor::ones({1000, 1000}));
  } catch (const ShapeError& error) {
    out << error.what();
  }
  return out.str();
}

std::vector<void (*)(int)> signal_handlers() {
  std::vector<void (*)(int)> handlers;
  for (int number = 1; number <= SIGSYS; ++number) {
    struct sigaction action{};
    REQUIRE(sigaction(number, nullptr, &action) == 0);
    handlers.push_back(action.sa_handler);
  }
  return handlers;
}

Variable countdown() {
  return scan({.states = {10.0}, .steps = 3}, [](const ScanStep& at) { return StepResults{.next = at.states[0] - 1}; })
      .last[0];
}

/// Made before anything of Kroton's, and so destroyed after all of it. Each of its calls would compile.
struct CalledAtExit {
  CalledAtExit() = default;
  CalledAtExit(const CalledAtExit&) = delete;
  CalledAtExit& operator=(const CalledAtExit&) = delete;
  ~CalledAtExit() {
    if (!total) return;
    if ((*total)(Tensor::ones({1 << 20}))[0] != Tensor(double{1 << 20})) std::abort();
    if (countdown().eval() != Tensor(7.0)) std::abort();
    const Shared count = shared(1.0);
    function({}, {}, {.updates = {{count, count + 1}}, .mode = Mode::Debug})();
    if (count.get_value() != Tensor(2.0)) std::abort();
  }

  std::optional<Function> total;
} called_at_exit;

TEST_CASE("Kroton sets no signal handler", "[signals]") {
  const auto before = signal_handlers();
  transcript();
  CHECK(signal_handlers() == before);
}

TEST_CASE("Kroton prints nothing unasked", "[silence]") {
  const ScratchFolder folder;
  const int file = open((folder / "printed").c_str(), O_WRONLY | O_CREAT, 0600);
  const int out = dup(STDOUT_FILENO), error = dup(STDERR_FILENO);
  std::fflush(nullptr);
  REQUIRE(std::min(dup2(file, STDOUT_FILENO), dup2(file, STDERR_FILENO)) > 0);
  transcript();
  std::fputs("the end", stdout);
  std::fflush(nullptr);
  dup2(out, STDOUT_FILENO);
  dup2(error, STDERR_FILENO);
  for (const int descriptor : {file, out, error}) close(descriptor);
  CHECK(bytes_in(folder / "printed") == "the end");
}

TEST_CASE("Kroton keeps the caller's floating-point mode", "[float_mode]") {
  constexpr unsigned sticky_flags = 0x3f, denormals_are_zero = 0x8040;
  std::fenv_t before;
  std::fegetenv(&before);
  std::fesetround(FE_UPWARD);
  _mm_setcsr(_mm_getcsr() | denormals_are_zero);
  const unsigned chosen = _mm_getcsr() | sticky_flags;
  const std::string unusual = transcript();
  const unsigned left = _mm_getcsr() | sticky_flags;
  const int rounding = std::fegetround();
  std::fesetenv(&before);
  CHECK(left == chosen);
  CHECK(rounding == FE_UPWARD);
  CHECK(unusual == transcript());
}

TEST_CASE("A locale with decimal commas changes nothing, and is kept", "[locale]") {
  std::locale::global(std::locale("de_DE"));
  const std::string german = transcript();
  const std::string decimal_point = std::localeconv()->decimal_point;
  const std::string name = std::locale::global(std::locale::classic()).name();
  CHECK(decimal_point == ",");
  CHECK(name == "de_DE");
  CHECK(german == transcript());
}

TEST_CASE("A function in a static can be called until the process ends", "[exit]") {
  const Variable x = dvector("x");
  called_at_exit.total = function({x}, sum(x * shared(1.0)));
  CHECK((*called_at_exit.total)(doubles({1, 2}))[0] == Tensor(3.0));
  CHECK(countdown().eval() == Tensor(7.0));
}

}  // namespace
}  // namespace kroton::testing
