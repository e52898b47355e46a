// Profiles. Counts are exact; of times, only what must hold on any machine is checked.

#include "support/listings.h"

namespace kroton::testing {
namespace {

std::string line_of(const Variable& variable) {
  const std::string text = place(variable.node().origin().where);
  return text.substr(0, text.size() - 2);
}

const Profile::Kernel& kernel_at(const Profile& profile, const Variable& variable, int variant = 0) {
  const auto found = std::ranges::find_if(profile.kernels, [&](const Profile::Kernel& kernel) {
    return kernel.variant == variant && std::ranges::count(kernel.lines, line_of(variable)) == 1;
  });
  INFO(profile);
  REQUIRE(found != profile.kernels.end());
  return *found;
}

TEST_CASE("A profile has each kernel's calls, work and lines") {
  const Variable a = dmatrix("a"), b = dmatrix("b"), v = fvector("v");
  const Variable product = dot(a, b);
  const Variable map = exp(v);
  const Function f = function({a, b, v}, {product, map}, {.name = "two", .profile = true});
  for (int call = 0; call < 3; ++call) f(counting({20, 30}), counting({30, 40}), Tensor::zeros({1000}, DType::Float32));

  const Profile profile = f.profile();
  CHECK(profile.calls == 3);
  REQUIRE(profile.kernels.size() == 2);
  CHECK(kernel_at(profile, product).calls == 3);
  CHECK(kernel_at(profile, product).flops == 3 * 2 * 20 * 30 * 40);
  CHECK(kernel_at(profile, map).title == "map [1000]");
  CHECK(kernel_at(profile, map).bytes == 3 * 2 * 4 * 1000);

  const Profile::Kernel &slower = profile.kernels[0], &faster = profile.kernels[1];
  CHECK(faster.seconds > 0);
  CHECK(slower.seconds >= faster.seconds);
  CHECK(slower.seconds + faster.seconds <= profile.seconds);
  CHECK(std::abs(slower.share + faster.share - 1) < 1e-12);
  for (const std::string& part : std::vector<std::string>{"profile of two: 3 calls", "GFLOP/s", "GB/s", line_of(map)})
    CHECK_THAT(to_string(profile), ContainsSubstring(part));
}

TEST_CASE("A profile counts each kernel's tasks, and models no gain from cores where there is one task") {
  const Variable x = dvector("x"), large = exp(x);
  const Variable small = sin(x[slice(0, 8)]);
  const Function f = function({x}, {large, small}, {.profile = true}), alone = function({x}, small, {.profile = true});
  for (const Function& each : {f, f, alone}) each(Tensor::zeros({1 << 20}));
  CHECK(kernel_at(f.profile(), large).tasks == 2 * 64);
  CHECK(alone.profile().kernels.front().tasks == 1);
  CHECK(alone.profile().speedup_on_64_cores == 1);
  // Neither the longest task nor the time between the kernels can be shortened.
  CHECK(f.profile().speedup_on_16_cores <= 16);
  CHECK(f.profile().speedup_on_16_cores <= f.profile().speedup_on_64_cores);
  CHECK_THAT(to_string(f.profile()), ContainsSubstring("modelled speed-up") && ContainsSubstring("  64  "));
}

TEST_CASE("Each variant has rows of its own, and free extents are counted as they are") {
  const Variable x = dvector("x"), y = exp(x);
  const Function f = function({x}, y, {.profile = true});
  for (const int size : {10, 20, 300}) f(Tensor::zeros({size}, DType::Float64));
  const Profile profile = f.profile();
  CHECK(kernel_at(profile, y, 0).bytes == 16 * 10);
  CHECK(kernel_at(profile, y, 1).bytes == 16 * 320);
  CHECK_THAT(to_string(profile), ContainsSubstring("0 of variant 1: map [?]"));
}

TEST_CASE("A kernel in a loop counts every step, and one in a branch only the calls that take it") {
  const Variable x = dvector("x"), takes = scalar("takes", DType::Bool);
  Variable in_loop;
  const ScanResults loop = scan({.states = {x}, .steps = 7}, [&](const ScanStep& step) {
    in_loop = sin(step.states[0]);
    return StepResults{.next = {in_loop}};
  });
  const Variable in_branch = exp(x);
  const Function f = function({x, takes}, {loop.last[0], ifelse(takes, in_branch, x)}, {.profile = true});
  const Outputs profiled = f(counting({50}), true);
  f(counting({50}), false);

  const Profile profile = f.profile();
  CHECK(kernel_at(profile, in_loop).calls == 14);
  CHECK(kernel_at(profile, in_loop).loop_depth == 1);
  CHECK(kernel_at(profile, in_branch).calls == 1);
  CHECK(kernel_at(profile, in_branch).loop_depth == 0);
  CHECK_THAT(to_string(profile), ContainsSubstring("(in a loop): map [50]"));
  CHECK(profiled[0] == function({x}, loop.last[0])(counting({50}))[0]);
}

TEST_CASE("A profile times procedures and call-outs, and leaves out a call that fails") {
  const ExternalOp own({.name = "own", .results_like = std::identity(), .compute = [](auto, auto) {}});
  const Variable a = dmatrix("a"), root = cholesky(a) + own(a)[0];
  const Variable i = lscalar("i");
  const Function f = function({a, i}, root[i], {.profile = true});
  const Tensor four = doubles({4}).reshape({1, 1});
  f(four, 0);
  CHECK_ERROR(f(four, 5), IndexError, "5");
  const Profile profile = f.profile();
  CHECK(profile.calls == 1);
  const auto call_out = std::ranges::find(profile.kernels, "call out: own", &Profile::Kernel::title);
  REQUIRE(call_out != profile.kernels.end());
  CHECK(call_out->calls == 1);
  CHECK_THAT(to_string(profile), ContainsSubstring("cholesky [1, 1]"));
}

TEST_CASE("A profile says which schedule each kernel got") {
  const ScopedConfig narrow("vector_bits=128");
  const Variable m = fmatrix("m");
  const auto schedule_of = [&](const Variable& output) {
    const Function f = function({m}, output, {.profile = true});
    f(Tensor::ones({100, 100}, DType::Float32));
    const Profile profile = f.profile();
    CHECK_THAT(to_string(profile), ContainsSubstring("(" + profile.kernels.front().schedule + ")"));
    std::string all;
    for (const Profile::Kernel& kernel : profile.kernels) all += kernel.schedule + "\n";
    return all;
  };
  CHECK_THAT(schedule_of(m + 1), StartsWith("vectors of 16 along axis 0\n"));
  CHECK_THAT(schedule_of(sum(m)), ContainsSubstring("in blocks with partial sums"));
  CHECK_THAT(schedule_of(dot(m, m)), ContainsSubstring("register tiles of "));
  CHECK_THAT(schedule_of(softmax(m)), StartsWith("one nest, in blocks of "));
  CHECK_THAT(schedule_of(argsort(m)), ContainsSubstring("bitonic network"));
}

TEST_CASE("A profile gives the kernels of a region all of its time, whichever threads run its parts") {
  const ScopedConfig serial("threads=1");
  const Variable x = fmatrix("x");
  const Function f = function({x}, dot(softmax(dot(x, transpose(x))), x), {.profile = true});
  f(Tensor::ones({2048, 8}, DType::Float32));
  double seconds = 0;
  for (const Profile::Kernel& kernel : f.profile().kernels) seconds += kernel.seconds;
  CHECK_THAT(f.profile().kernels.front().title, StartsWith("in 32 parts: "));
  // The first part alone would give far less.
  CHECK(seconds > f.profile().seconds / 2);
}

TEST_CASE("A profile lists the passes of compilation in order") {
  const Variable x = dvector("x");
  const Function f = function({x}, exp(x), {.profile = true});
  f(counting({3}));
  f(counting({4}));
  std::vector<std::string> names;
  for (const Profile::Pass& pass : f.profile().passes) {
    names.push_back(pass.name);
    CHECK(pass.seconds > 0);
  }
  REQUIRE(names.size() > 4);
  CHECK(names[0] == "stabilising the graph");
  CHECK(names[1] == "optimising the graph");
  CHECK(std::ranges::count(names, "fusion") == 1);
  CHECK(names.back() == "LLVM");
}

TEST_CASE("Only a profiled function reads the clock") {
  const Variable x = dvector("x");
  const Function plain = function({x}, exp(x));
  CHECK_THAT(listing_after("scheduling", {x}, exp(x)), ContainsSubstring("exp(") && !ContainsSubstring("clock()"));
  {
    const ScopedConfig profiled("profile=true");
    CHECK_THAT(listing_after("scheduling", {x}, exp(x)), ContainsSubstring("clock()"));
  }
  CHECK_ERROR(plain.profile(), GraphError, "not profiled");
}

TEST_CASE("The flag profiles every function that does not say otherwise, and prints when it is freed") {
  const auto printed = [](const FunctionOptions& options) {
    return printed_by([&] {
      config().set_flags("profile=True");
      const Variable x = dvector("x");
      function({x}, exp(x), options)(counting({3}));
    });
  };
  CHECK_THAT(printed({}), ContainsSubstring("profile of profile_test.cpp:") && ContainsSubstring("map [3]"));
  CHECK_THAT(printed({.mode = Mode::FastCompile}), ContainsSubstring("stabilising the graph"));
  CHECK(printed({.profile = false}).empty());
  CHECK(printed({.profile = true}).empty());
  CHECK_ERROR(Config().set_flags("profile=maybe"), ValueError, "'maybe'", "true, false");
}

}  // namespace
}  // namespace kroton::testing
