// Exports run for each target, against the reference evaluator. KROTON_TEST_SEEDS=500 searches further.

#include <kroton/nn.h>
#include <kroton/saved_function.h>

#include <bit>

#include "export_driver/exported_function.h"
#include "support/random_data.h"
#include "support/random_guards.h"
#include "support/random_loops.h"
#include "support/targets.h"

namespace kroton::testing {
namespace {

const std::vector<std::string> targets{"host", "aarch64", "cortex-m4", "x86-64", "cortex-m4-soft"};

void check_near(const Outputs& got, const Outputs& want, double tolerance) {
  REQUIRE(got.size() == want.size());
  for (std::size_t i = 0; i < got.size(); ++i) {
    INFO("output " << i << ": got " << got[i] << ", wanted " << want[i]);
    CHECK(got[i].shape() == want[i].shape());
    CHECK(std::ranges::equal(got[i].to_vector<double>(), want[i].to_vector<double>(),
                             [&](double a, double b) { return std::abs(a - b) <= tolerance * (1 + std::abs(b)); }));
  }
}

TEST_CASE("a network with a free batch runs on every target, with its weights baked in or supplied") {
  nn::Initializer init(5);
  nn::BatchNorm norm(init, 12);
  norm.running_var.set_value(Tensor::full({12}, 0.25F));
  const nn::Conv2d conv(init, 3, 12, 3, {.padding = 1});
  const nn::Linear head(init, 12 * 3 * 3, 10);
  const Variable x = input({DType::Float32, {unknown, 3, 7, 7}}, "x");
  const Function f =
      reference_function({x}, softmax(head(nn::flatten_each(max_pool2d(tanh(norm(conv(x), nn::evaluation)))))));
  for (std::size_t i = 0; i < targets.size(); ++i) {
    CAPTURE(targets[i]);
    const std::array<SharedSelection, 3> choices{false, SharedSelection{norm.running_var, head.bias}, true};
    ExportedFunction exported(f, {.target = targets[i], .supplied = choices[i % 3]});
    for (const int batch : {0, 1, 5}) {
      const std::vector arguments{Random(batch).fractions({batch, 3, 7, 7}, DType::Float32)};
      check_near(exported.call(arguments), f.call(arguments), 1e-5);
    }
  }
}

TEST_CASE("baked weights are stored once, packed") {
  const Variable x = input({DType::Float32, {64, 300}}, "x");
  const Shared w = shared(Random(0).fractions({320, 300}, DType::Float32));
  export_function(work_folder() / "packed.o", function({x}, dot(x, transpose(w))));
  CHECK(std::filesystem::file_size(work_folder() / "packed.o") < 1.2 * 320 * 300 * 4);
}

TEST_CASE("a CPU that is named gives its instructions") {
  const Variable x = fvector("x");
  const auto uses_wide_registers = [&](const std::string& cpu) {
    export_function(work_folder() / "wide.o", function({x}, x * x), {.target = "x86-64", .cpu = cpu});
    return std::system(("llvm-objdump-19 -d '" + (work_folder() / "wide.o").string() + "' | grep -q zmm").c_str()) == 0;
  };
  CHECK(uses_wide_registers("znver4"));
  CHECK_FALSE(uses_wide_registers("x86-64-v3"));
}

TEST_CASE("square roots are correctly rounded where there is no instruction for them") {
  Random random(0);
  std::vector<double> values{
      0.0, -0.0, -1, infinity, -infinity, not_a_number, 0x1p-1074, 0x1p-1022, std::numeric_limits<double>::max()};
  for (int i = 0; i < 5000; ++i) {
    values.push_back(std::bit_cast<double>(random.bits() >> (i % 50 == 0 ? 12 : 1)));
    values.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(random.bits() >> 33)));
    const auto whole = static_cast<double>(random.between(1, 1 << 26));
    values.insert(values.end(),
                  {whole * whole, std::nextafter(whole * whole, 0), std::nextafter(whole * whole, infinity)});
  }
  const Variable x = dvector("x");
  const Function f = reference_function({x}, {sqrt(x), sqrt(cast(x, DType::Float32))});
  const std::vector arguments{array(values)};
  const Outputs got = ExportedFunction(f, {.target = "cortex-m4-soft"}).call(arguments), want = f.call(arguments);
  for (const int i : {0, 1}) {
    CHECK(std::ranges::equal(got[i].to_vector<double>(), want[i].to_vector<double>(), [](double a, double b) {
      return std::isnan(b) ? std::isnan(a) : std::bit_cast<std::uint64_t>(a) == std::bit_cast<std::uint64_t>(b);
    }));
  }
}

TEST_CASE("an export serves shapes that a branch which is not taken would refuse") {
  const Variable a = dvector("a"), b = dvector("b");
  const Variable long_enough = shape(b, 0) > 2;
  const Function f = reference_function(
      {a, b},
      {ifelse(shape(a, 0) == shape(b, 0), a + b, ifelse(sum(a) > 0, a, b)),
       ifelse(shape(b, 0) > 0, b[-1] + max(b), 0.0), sort(a),
       ifelse(long_enough, sum(sort(arange(100 * shape(b, 0) - 300) * -1 + zeros({100 * shape(b, 0) - 300}))), 0.0)});
  ExportedFunction exported(f, {});
  for (const std::vector<Tensor>& arguments :
       {std::vector{doubles({1, 2}), doubles({3, 4})}, std::vector{doubles({1, 2}), doubles({3, 4, 5})},
        std::vector{doubles({-1, -2}), doubles({3, 4, 5, 6})}, std::vector{doubles({2, 1}), doubles({})}})
    check_near(exported.call(arguments), f.call(arguments), 0);
}

TEST_CASE("a loop without steps collects the extents of the branch that shapes choose") {
  const Variable v = dvector("v"), table = dvector("table"), n = lscalar("n");
  const Variable is_short = shape(table, 0) < shape(v, 0);
  const auto body = [&](const ScanStep& at) {
    const Variable s = at.states[0], chosen = ifelse(is_short, s, table * s[0]);
    return StepResults{.next = 2 * s,
                       .collect = {chosen, concatenate({chosen, s}), ifelse(is_short, v, table),
                                   ifelse(shape(table, 0) == 0, chosen, tile(s, {2})),
                                   ifelse(any(stack({shape(v, 0), shape(table, 0)}) == 0), s, table)}};
  };
  const Variables stacks = scan({.states = {v}, .steps = n}, body).collected;
  const Function reference = reference_function({v, table, n}, stacks);
  const Function native = TargetSettings{}.compile({v, table, n}, stacks);
  ExportedFunction exported(reference, {});
  for (const auto& [width, length] : {std::pair(1, 0), {2, 3}, {3, 2}, {4, 4}, {5, 0}, {2, 6}}) {
    CAPTURE(width, length);
    std::vector arguments{counting({width}), counting({length}), Tensor(std::int64_t{2})};
    const Outputs with_steps = reference.call(arguments);
    check_near(native.call(arguments), with_steps, 0);
    check_near(exported.call(arguments), with_steps, 0);
    arguments.back() = Tensor(std::int64_t{0});
    const Outputs without = reference.call(arguments);
    for (std::size_t i = 0; i < stacks.size(); ++i) CHECK(without[i].shape() == Shape{0, with_steps[i].shape()[1]});
    check_near(native.call(arguments), without, 0);
    check_near(exported.call(arguments), without, 0);
  }
}

TEST_CASE("a loop without steps gives the same empty shapes in an export as in the modes") {
  const Variable a = dvector("a"), b = dvector("b"), n = lscalar("n");
  const auto body = [&](const ScanStep& at) {
    const Variable s = at.states[0], is_first = at.number == 0;
    const Variable nested = map([&](const Variable& x) { return x * (s + b); }, s);
    return StepResults{.next = s + b,
                       .collect = {outer(s + b, b), s * b[0], s * max(b), s * dot(s, b), reshape(s, {-1, 2}),
                                   ifelse(is_first, s + b, s), 2 * ifelse(is_first, s, b),
                                   ifelse(is_first, s + b, b - s), zeros({shape(s, 0) - 3}), nested}};
  };
  const ScanResults run = scan({.states = {a}, .steps = n}, body);
  Variables outputs = run.collected;
  outputs.push_back(run.states[0]);
  const Function reference = reference_function({a, b, n}, outputs);
  const Function native = TargetSettings{}.compile({a, b, n}, outputs);
  ExportedFunction exported(reference, {});
  const auto arguments_for = [](std::int64_t first, std::int64_t second, std::int64_t steps) {
    return std::vector{counting({first}), counting({second}), Tensor(steps)};
  };
  for (const std::vector<Tensor>& arguments :
       {arguments_for(2, 3, 0), arguments_for(4, 4, 0), arguments_for(3, 0, 0), arguments_for(4, 4, 2),
        arguments_for(0, 0, 0), arguments_for(5, 2, 0)}) {
    CAPTURE(arguments);
    check_near(exported.call(arguments), reference.call(arguments), 0);
    check_near(native.call(arguments), reference.call(arguments), 0);
  }

  std::vector<Shape> shapes;
  for (const Tensor& output : exported.call(arguments_for(2, 3, 0))) shapes.push_back(output.shape());
  CHECK(shapes == std::vector<Shape>{
                      {0, 0, 0}, {0, 2}, {0, 2}, {0, 2}, {0, 1, 2}, {0, 2}, {0, 0}, {0, 0}, {0, 0}, {0, 2, 0}, {0, 0}});
  CHECK_ERROR(exported.call(arguments_for(1, 4, 0)), ShapeError, "does not stretch in this export");
}

TEST_CASE("random guarded programs run when exported with free extents") {
  for (const std::uint64_t seed : seeds(12)) {
    Random random(seed);
    const Variables x{dscalar("scalar"), dvector("vector"), dvector("table"),
                      dmatrix("rows"),   lscalar("index"),  lscalar("steps")};
    const Function f = reference_function(
        x, random_guarded_program(random.bits(), {x[0], x[1], x[2], x[3], x[4], x[5]}, ControlFlow(), 0));
    ExportedFunction exported(f, {});
    for (int call = 0; call < 8; ++call) {
      CAPTURE(seed, call);
      const std::vector<Tensor> arguments = random_guarded_arguments(random);
      CHECK_NOTHROW(check_near(exported.call(arguments), f.call(arguments), 1e-9));
    }
  }
}

TEST_CASE("random loops with gradients and an update run when saved and when exported with free extents") {
  for (const std::uint64_t seed : seeds(5)) {
    CAPTURE(seed);
    Random random(seed);
    const std::int64_t width = random.pick({2, 5, 19});
    const Shared state = shared(random.fractions({width}, DType::Float64, 1), "state");
    const Variables x{dscalar("scalar"),  dvector("vector"),  dmatrix("matrix"),
                      dvector("scalars"), dmatrix("vectors"), lscalar("integer")};
    Variables outputs = random_program(random.bits(), {x[0], x[1], state, x[2], x[3], x[4], x[5]}, ControlFlow());
    const Variable cost = sin(outputs[0]) + sum(sin(outputs[1])) + sum(sin(outputs[2]));
    if (seed % 2 == 0) outputs.push_back(grad(cost, x[1], {.disconnected_inputs = Policy::Ignore}));
    const Function f = function(
        x, outputs, {.updates = {{state, outputs[1]}}, .on_unused_input = Policy::Ignore, .mode = Mode::FastCompile});
    save_function(work_folder() / "loops", f);
    const Function loaded = load_function(work_folder() / "loops", {.mode = Mode::FastCompile});

    const Shape row{width}, rows{unknown, width};
    ExportedFunction exported(
        loaded, {.target = targets[seed % targets.size()], .shapes = {{}, row, {3, width}, {unknown}, rows, {}}});
    for (const std::int64_t length : {3, 0, 1, 6}) {
      CAPTURE(length);
      std::vector<Tensor> arguments;
      for (const Shape& shape : {Shape(), row, Shape{3, width}, Shape{length}, Shape{length, width}})
        arguments.push_back(random.fractions(shape, DType::Float64, 1));
      arguments.emplace_back(random.between(0, 4));
      check_near(exported.call(arguments), f.call(arguments), 1e-9);
    }
  }
}

}  // namespace
}  // namespace kroton::testing
