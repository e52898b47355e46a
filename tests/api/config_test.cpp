// Settings, as members and in the spelling of KROTON_FLAGS.

#include <sched.h>

#include "support/helpers.h"
#include "system/cpus.h"

namespace kroton::testing {
namespace {

Config with_flags(std::string_view flags) {
  Config settings;
  settings.set_flags(flags);
  return settings;
}

TEST_CASE("The defaults are float64, FastRun, this CPU and all its usable cores") {
  const Config settings;
  CHECK(settings.floatX == DType::Float64);
  CHECK(settings.device == Device::Cpu);
  CHECK(settings.mode == Mode::FastRun);
  CHECK(settings.cpu == "native");

  cpu_set_t usable, one;
  REQUIRE(sched_getaffinity(0, sizeof usable, &usable) == 0);
  const std::optional<CpuQuota> quota = cpu_quota();
  CHECK(settings.threads == std::min(CPU_COUNT(&usable), quota ? quota->threads() : max_threads));
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
  CHECK(Config().threads == 1);
  REQUIRE(sched_setaffinity(0, sizeof usable, &usable) == 0);
}

TEST_CASE("Flags are read in Theano's spelling") {
  const Config settings = with_flags("floatX=float32, device=cpu, mode=FAST_COMPILE,threads=5, vector_bits=256");
  CHECK(settings.floatX == DType::Float32);
  CHECK(settings.mode == Mode::FastCompile);
  CHECK(settings.threads == 5);
  CHECK(settings.vector_bits == 256);
  CHECK(with_flags(" ,\tthreads = 3 ,,\r\n").threads == 3);
  CHECK(with_flags("threads=3,threads=4").threads == 4);
  CHECK(with_flags("").mode == Mode::FastRun);
}

TEST_CASE("Modes are read in any letter case") {
  const std::vector<std::pair<std::string, Mode>> spellings{
      {"FAST_RUN", Mode::FastRun}, {"fast_run", Mode::FastRun},        {"Fast_Compile", Mode::FastCompile},
      {"DebugMode", Mode::Debug},  {"DEBUGMODE", Mode::Debug},         {"debug", Mode::Debug},
      {"FastRun", Mode::FastRun},  {"FastCompile", Mode::FastCompile}, {"fastcompile", Mode::FastCompile},
  };
  for (const auto& [text, mode] : spellings) {
    CAPTURE(text);
    CHECK(parse_mode(text) == mode);
    CHECK(parse_mode(name_of(mode)) == mode);
    CHECK(with_flags("mode=" + text).mode == mode);
  }
}

TEST_CASE("An unknown key or value is an error that lists the right ones") {
  CHECK_ERROR(with_flags("flotX=float32"), ValueError, "'flotX'", "floatX, device, allow_tf32, mode, threads, cpu");
  CHECK_ERROR(with_flags("floatX=float16"), ValueError, "'float16'", "float32, float64");
  CHECK_ERROR(with_flags("floatX"), ValueError, "floatX", "float32, float64");
  CHECK_ERROR(with_flags("device=gpu"), ValueError, "'gpu'", "cpu, cuda");
  CHECK_ERROR(with_flags("mode=fast"), ValueError, "'fast'", "FAST_RUN, FAST_COMPILE, DebugMode, Debug");
  CHECK_ERROR(with_flags("cpu=abacus"), ValueError, "'abacus'", "native, ");
  CHECK_ERROR(with_flags("vector_bits=64"), ValueError, "'64'", "128, 256, 512");
  for (const std::string count : {"0", "-1", "two", "2.5", "", "1025", "99999999999999999999"}) {
    CHECK_ERROR(with_flags("threads=" + count), ValueError, "threads", "1 to 1024", "'" + count + "'");
  }
}

TEST_CASE("Flags with a mistake change nothing") {
  Config settings;
  CHECK_ERROR(settings.set_flags("floatX=float32, mode=slow"), ValueError, "'slow'");
  CHECK(settings.floatX == DType::Float64);
}

TEST_CASE("A variable takes floatX, and a function its mode, when it is made") {
  const ScopedConfig flags("floatX=float32, mode=FAST_COMPILE");
  const Variable x = vector("x");
  const Function f = function({x}, x + ones({1}));
  check_type(dvector(), "float64[?]");
  check_type(shared(1.0), "float64[]");

  config().set_flags("floatX=float64, mode=FAST_RUN");
  check_type(vector(), "float64[?]");
  CHECK(f.mode() == Mode::FastCompile);
  check_close(f(floats({1}))[0], floats({2}));
}

TEST_CASE("A member that is set to nonsense is refused when a function is made") {
  const ScopedConfig restored;
  SECTION("threads") {
    config().threads = GENERATE(0, max_threads + 1);
    CHECK_ERROR(function({}, constant(1)), ValueError, "threads", "from 1 to 1024");
  }
  SECTION("cpu") {
    config().cpu = "abacus";
    CHECK_ERROR(function({}, constant(1)), ValueError, "'abacus'");
  }
  SECTION("vector_bits") {
    config().vector_bits = 100;
    CHECK_ERROR(function({}, constant(1)), ValueError, "vector_bits", "100");
  }
}

}  // namespace
}  // namespace kroton::testing
