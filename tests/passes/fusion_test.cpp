// What FastRun makes of a graph: its kernels, its in-place updates and its vector code.

#include <regex>

#include "codegen/target.h"
#include "function/description.h"
#include "support/ballast.h"
#include "support/helpers.h"
#include "support/listings.h"
#include "support/targets.h"

namespace kroton::testing {
namespace {

int kernels(const List<In>& inputs, const Variables& outputs, const std::vector<Shape>& shapes) {
  const Function f = function(inputs, outputs);
  f.compile(shapes);
  UNSCOPED_INFO(debugprint(f));
  return f.stats().kernels;
}

TEST_CASE("Elementwise work, views and a reduction make one kernel") {
  const Variable m = fmatrix("m"), v = fvector("v");
  const std::vector<Shape> shapes{{100, 100}, {100}};
  CHECK(kernels({m, v}, tanh(m * v + 1) / (2 + exp(-m)), shapes) == 1);
  CHECK(kernels({m, v}, transpose(m)[slice(none, none, -1)] + dimshuffle(v, {0, 'x'}), shapes) == 1);
  CHECK(kernels({m, v}, {exp(m + v), 2 * exp(m + v)}, shapes) == 1);
  CHECK(kernels({m, v}, sum(square(m - v)), shapes) == 1);
}

TEST_CASE("Reductions over the same rows share a pass") {
  const Variable m = fmatrix("m");
  CHECK(kernels({m}, {sum(m, {.axis = 1}), max(m, {.axis = 1})}, {{100, 100}}) == 1);
  CHECK(kernels({m}, {sum(m), sum(square(m))}, {{100, 100}}) == 1);
  CHECK(kernels({m}, m / sum(m, {.axis = 1, .keepdims = true}), {{100, 100}}) == 1);
}

TEST_CASE("A reduction in which only one term counts is a map") {
  const Variable m = fmatrix("m"), v = fvector("v");
  const std::string listing = listing_after("ordering", {m, v}, jacobian(tanh(matmul(m, v)), v), {{200, 100}, {100}});
  CHECK(listing.find("product") == std::string::npos);
}

TEST_CASE("An array whose readers take different columns of it is not stored") {
  const Variable points = ftensor3("points"), raised = exp(points);
  CHECK(kernels({points}, raised(ellipsis, 0) * raised(ellipsis, 1), {{50, 50, 2}}) == 1);
  CHECK(kernels({points}, prod(raised, {.axis = 2}), {{50, 50, 3}}) == 1);
}

TEST_CASE("The gradient of a stencil needs no scatter where loads can be masked") {
  if (!codegen::host_target(config().cpu, 0).has_masked_loads) return;
  const Variable u = fvector("u"), slope = grad(sum(square(u[slice(1, none)] - u[slice(none, -1)])), u);
  CHECK(listing_after("ordering", {u}, slope, {{5000}}).find("scatter") == std::string::npos);
}

TEST_CASE("An index that steps evenly is checked at its ends alone") {
  const Variable x = fvector("x"), windows = x[10 * arange(50)(slice(), newaxis) + arange(30)];
  CHECK(listing_after("ordering", {x}, windows, {{520}}).find("check") == std::string::npos);
  CHECK_THROWS_AS(function({x}, windows)(Tensor::zeros({519}, DType::Float32)), IndexError);
  // The last position wraps round to 4, but the one before it is far out of range.
  const Variable wrapping = x[arange(5) * ((std::int64_t{1} << 62) + 1)];
  CHECK_THROWS_AS(function({x}, wrapping)(Tensor::zeros({10}, DType::Float32)), IndexError);
}

TEST_CASE("A sum of a few terms for each of many points is part of its reader") {
  const Variable points = fmatrix("points");
  CHECK(kernels({points}, max(sum(square(points), {.axis = 1})), {{1000, 3}}) == 1);
}

TEST_CASE("An index that is the same in every step of a loop is checked before the loop") {
  const Variable x = dvector("x"), order = lvector("order");
  const Variable last = scan({.states = {x}, .steps = 5}, [&](const ScanStep& at) {
                          return StepResults{.next = specify_shape(at.states[0][order], shape(x))};
                        }).last[0];
  const std::string listing = listing_after("ordering", {x, order}, last, {{100}, {100}});
  CHECK(listing.find("reduce") < listing.find("for s"));
  CHECK_THROWS_AS(function({x, order}, last)(array({1.0, 2.0}), array<std::int64_t>({0, 2})), IndexError);
}

TEST_CASE("Scatters by the same positions share a pass, unless one needs the other") {
  const Variable a = dvector("a"), b = dvector("b"), x = dvector("x"), group = lvector("group");
  const Variable first = inc_subtensor(a[group], x);
  const auto scatters = [&](const Variables& outputs) {
    const List<In> inputs{a, b, x, group};
    const Function f = function(inputs, outputs);
    const std::vector arguments{array({1.0, 2.0, 3.0}), array({4.0, 5.0, 6.0}), Tensor(std::vector(50, 0.5)),
                                Tensor(std::vector<std::int64_t>(50, 1))};
    const Outputs got = f.call(arguments), want = reference_function(inputs, outputs).call(arguments);
    CHECK(std::ranges::equal(got, want));
    return std::ranges::count_if(describe(f).kernels,
                                 [](const auto& kernel) { return kernel.title.starts_with("scatter"); });
  };
  CHECK(scatters({first, inc_subtensor(b[group], 2 * x)}) == 1);
  CHECK(scatters({first, set_subtensor(b[group], x)}) == 1);
  CHECK(scatters({inc_subtensor((first + b)[group], x)}) == 2);
  CHECK(scatters({inc_subtensor(b[group], first[group])}) == 2);
}

TEST_CASE("Elementwise work after a product goes into its kernel") {
  const Variable x = fmatrix("x"), w = fmatrix("w"), b = fvector("b");
  const std::vector<Shape> shapes{{64, 64}, {64, 64}, {64}};
  const Variable layer = tanh(dot(x, w) + b);
  CHECK(kernels({x, w, b}, layer, shapes) == 1);
  CHECK(kernels({x, w, b}, relu(dot(layer, transpose(w)) + b), shapes) == 2);
}

/// The titles of a compiled function's kernels, in order.
std::vector<std::string> titles_of(const Function& f) {
  std::vector<std::string> titles;
  for (const auto& kernel : describe(f).kernels) titles.push_back(kernel.title);
  return titles;
}

TEST_CASE("A convolutional network stays channels-last, with its elementwise work in the tiles' stores") {
  const Variable x = ftensor4("x"), w = ftensor4("w"), scale = fvector("scale");
  const auto layer = [&](const Variable& in) {
    return conv2d(in, w, {.padding = 1}) * dimshuffle(scale, {0, 'x', 'x'});
  };
  const Variable first = relu(layer(x));
  const Function f = function({x, w, scale}, max_pool2d(relu(first + layer(relu(layer(first)))), {.window = 2}));
  f.compile({{2, 16, 10, 12}, {16, 16, 3, 3}, {16}});
  const std::vector<std::string> titles = titles_of(f);
  INFO(debugprint(f));
  CHECK(std::ranges::count(titles, "product [2, 10, 12, 16] over [3, 3, 16]") == 3);
  CHECK(std::ranges::count(titles, "map [2, 10, 12, 16]") == 1);  // The argument's, into its margins.
  CHECK(std::ranges::count(titles, "map [2, 16, 10, 12]") == 0);
}

TEST_CASE("Joined, padded and upsampled images stay channels-last, and go straight into the next convolution") {
  const Variable x = ftensor4("x"), w = ftensor4("w"), wide = ftensor4("wide");
  const Variable skip = relu(conv2d(x, w, {.padding = 1}));
  const Variable up = repeat(repeat(max_pool2d(skip), 2, {.axis = 2}), 2, {.axis = 3});
  const Variable joined = pad(concatenate({up, skip}, {.axis = 1}), {{0, 0}, {0, 0}, {0, 1}, {0, 1}});
  const Variable cost = sum(square(conv2d(joined, wide, {.padding = 1})));
  const Function f = function({x, w, wide}, {cost, grad(cost, w)});
  f.compile({{2, 16, 10, 12}, {16, 16, 3, 3}, {8, 32, 3, 3}});
  INFO(debugprint(f));
  for (const std::string& title : titles_of(f)) {
    CAPTURE(title);
    // No kernel has its channels first, and none copies all 32 channels.
    CHECK_FALSE(std::regex_search(title, std::regex(R"(map \[2, (16|32), |map \[2, 1[01], 1[23], 32\])")));
  }
}

TEST_CASE("A repeat of rows is not stored, and what it repeats is computed once") {
  const Variable x = fmatrix("x"), y = fmatrix("y");
  CHECK(kernels({x, y}, repeat(x, 4, {.axis = 0}) + y, {{50, 64}, {200, 64}}) == 1);
  CHECK(kernels({x, y}, tile(x, {4, 1}) + y, {{50, 64}, {200, 64}}) == 1);
  CHECK(kernels({x, y}, repeat(erf(x), 4, {.axis = 0}) + y, {{50, 64}, {200, 64}}) == 2);
}

TEST_CASE("A recurrent layer's input products and weight gradients are one product each, and its loop runs once") {
  const Variable x = ftensor3("x"), u = fmatrix("u"), w = fmatrix("w"), h = fmatrix("h");
  const auto body = [&](const ScanStep& at) {
    return StepResults{.next = tanh(dot(at.slices[0], u) + dot(at.states[0], w))};
  };
  const Variable cost = sum(scan({.sequences = {x}, .states = {h}}, body).states[0]);
  const std::vector<Variable> slopes = grad(cost, {u, w, x});
  const Function f = function({x, u, w, h}, {cost, slopes[0], slopes[1], slopes[2]});
  f.compile({{7, 8, 24}, {24, 32}, {32, 32}, {8, 32}});
  const std::vector<std::string> titles = titles_of(f);
  INFO(debugprint(f));
  for (const char* once : {"product [7, 8, 32] over [24]", "product [24, 32] over [7, 8]",
                           "product [32, 32] over [7, 8]", "product [7, 8, 24] over [32]"})
    CHECK(std::ranges::count(titles, once) == 1);
  CHECK(std::ranges::count(titles, "product [8, 32] over [32]") == 2);
}

TEST_CASE("An update goes in place unless its old value is still needed") {
  const Shared w = shared(counting({40, 40}), "w");
  const Variable x = dmatrix("x");
  struct Row {
    Variable update;
    bool in_place;
  };
  const std::vector<Row> rows{
      {w - 0.5 * x, true},
      {w - 0.5 * dot(transpose(x), x), true},
      {w - grad(sum(square(dot(x, w))), w), true},
      {inc_subtensor(w[3], x[0]), true},
      {transpose(w) + x, false},
      {dot(x, w), false},
      {concatenate({w, x}), false},
  };
  for (const Row& row : rows) {
    INFO(pp(row.update));
    const Tensor before = counting({40, 40});
    w.set_value(before);
    const Tensor expected = function({x}, row.update, {.mode = Mode::FastCompile})(before)[0];
    const Function step = function({x}, {}, {.updates = {{w, row.update}}});
    const auto address = [&] {
      const Tensor view = w.get_value({.borrow = true});
      return static_cast<const void*>(view.bytes().data());
    };
    const void* const old_address = address();
    step(before);
    check_close(w.get_value(), expected);
    CHECK((address() == old_address) == row.in_place);
    CHECK_THAT(debugprint(step), ContainsSubstring(row.in_place ? "'w', in place" : "'w', not in place"));
  }
}

TEST_CASE("Maps, math, reductions and products are explicit vectors at any width") {
  const int bits = GENERATE(128, 256, 512);
  const ScopedConfig width("vector_bits=" + std::to_string(bits));
  const auto check_lanes = [&](const Variable& input, const Variable& output, const std::string& operation) {
    const std::regex line(".*" + operation + ".*# " + std::to_string(bits / 8 / size_of(input.dtype())) + " lanes");
    std::istringstream lines(listing_after("scheduling", {input}, output));
    int found = 0;
    for (std::string one; std::getline(lines, one);) found += one.size() < 200 && std::regex_match(one, line) ? 1 : 0;
    INFO(operation);
    CHECK(found > 0);
  };
  const Variable x = fvector("x"), m = fmatrix("m"), y = dvector("y");
  check_lanes(x, x + 1, R"(\+ 1\.0)");
  check_lanes(y, y + 1, R"(\+ 1\.0)");
  check_lanes(x, exp(x), R"(exp\(x\[)");
  check_lanes(x, sum(x), R"(= x\[.*\+ t)");
  check_lanes(m, dot(m, m), R"(= m\[)");
}

TEST_CASE("Generated code calls no library, and sets no fast-math flag") {
  const Variable x = dvector("x");
  // This is about the LLVM IR itself, so it is the one test that reads that.
  const std::string ir =
      function({x}, exp(x) + log(x) + tanh(x) + sin(x) + erf(x) + pow(x, x) + floor(x) + dot(x, x)).llvm_ir();
  int declarations = 0;
  for (std::size_t at = ir.find("\ndeclare "); at != std::string::npos; at = ir.find("\ndeclare ", at + 1)) {
    CHECK_THAT(ir.substr(ir.find('@', at), 40), StartsWith("@llvm."));
    ++declarations;
  }
  CHECK(declarations > 0);
  for (const char* const banned :
       {"@llvm.exp", "@llvm.log", "@llvm.sin", "@llvm.pow", " fast ", " reassoc ", " nnan "}) {
    CHECK(ir.find(banned) == std::string::npos);
  }
}

#ifdef __x86_64__
TEST_CASE("A product uses FMA and the widest vectors where the CPU has them") {
  const Variable m = fmatrix("m");
  if (__builtin_cpu_supports("fma")) {
    const ScopedConfig host("cpu=native, vector_bits=0");
    const bool is_wide = __builtin_cpu_supports("avx512f");
    const Function product = function({m}, dot(m, m));
    CHECK_THAT(listing_after("scheduling", {m}, dot(m, m)),
               ContainsSubstring("fma(") && ContainsSubstring(is_wide ? "# 16 lanes" : "# 8 lanes"));
    CHECK_THAT(product.assembly(), ContainsSubstring("vfmadd") && ContainsSubstring(is_wide ? "zmm" : "ymm"));
  }
  const ScopedConfig oldest("cpu=x86-64");
  const Function product = function({m}, floor(dot(m, m)));
  CHECK_THAT(product.assembly(),
             ContainsSubstring("mulps") && !ContainsSubstring("fma") && !ContainsSubstring("floorf"));
  check_close(product(floats({0.5, 1, 2, 3}).reshape({2, 2}))[0], floats({2, 3, 7, 11}).reshape({2, 2}));
}
#endif

TEST_CASE("Only work that pays for threads is handed to them") {
  const ScopedConfig threads("threads=2");
  const Variable x = fvector("x");
  CHECK_THAT(listing_after("scheduling", {x}, tanh(x), {{1'000'000}}), ContainsSubstring("nest, for task < "));
  CHECK_THAT(listing_after("scheduling", {x}, tanh(x), {{100}}),
             ContainsSubstring("nest:") && !ContainsSubstring("task"));
}

TEST_CASE("Kernels over the same rows make one kernel") {
  const Variable m = fmatrix("m"), v = fvector("v");
  CHECK(kernels({m}, softmax(m), {{100, 100}}) == 1);
  CHECK(kernels({m, v}, grad(sum(tanh(dot(m, v))), v), {{400, 300}, {300}}) == 1);
}

TEST_CASE("A product stays optimised in a program too large to optimise") {
  const Variable m = fmatrix("m");
  const Function f = function({m}, {dot(m, m), ballast(Effort::Minimal)});
  f.compile({{48, 48}});
  REQUIRE(effort_of(f) == Effort::Minimal);
  f.impl().inspect([](const LoweredVariant& variant, const auto&) {
    const auto is_optimised = [](const codegen::Step& step) {
      const auto* nest = std::get_if<codegen::Nest>(&step);
      return nest != nullptr && nest->effort != Effort::Minimal;
    };
    CHECK(std::ranges::count_if(variant.program.steps, is_optimised) == 1);
  });
}

}  // namespace
}  // namespace kroton::testing
