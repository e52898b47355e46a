// The printers and the verifiers. Each test of a verifier plants one fault, and sees it named.

#include "codegen/ir/verify.h"

#include "codegen/ir/print.h"
#include "passes/hand_made.h"

namespace kroton::testing {
namespace {

TEST_CASE("A scalar prints as code, with a name for each long part that it repeats") {
  codegen::ScalarPool pool({.fused_multiply_add = true});
  const Scalar i = pool.index(0), n = pool.symbol(2), x = pool.load(DType::Float64, 1, i * n + 3),
               y = pool.load(DType::Float64, 4, i);
  CHECK(to_string((x + y) * (x - (y - 0.5))) == "(b1[i0 * s2 + 3] - (b4[i0] - 0.5)) * (b1[i0 * s2 + 3] + b4[i0])");
  CHECK(to_string(select((i < n) & ~(y == 0), min(y, 1), mul_add(y, y, cast(i, DType::Float64)))) ==
        "!(b4[i0] == 0.0) & (i0 < s2) ? min(b4[i0], 1.0) : fma(b4[i0], b4[i0], float64(i0))");
  Scalar doubling = x / y;
  for (int level = 0; level < 40; ++level) doubling = doubling * doubling;
  // Written out in full, it would have 2^40 terms.
  CHECK(to_string(doubling).size() < 1000);
  CHECK_THAT(to_string(doubling), StartsWith("let v0 = "));
}

TEST_CASE("A user's name stays a plain name in a listing, and is never taken for another") {
  HandMade made;
  const BufferId odd = made.input("a\nb: c", {4}), reserved = made.input("t3", {4}),
                 repeated = made.input("a b  c", {4});
  made.variant.body = {made.map(made.result({4}), made.at(odd, {0}) + made.at(reserved, {0}) + made.at(repeated, {0}))};
  CHECK_THAT(made.after({}), ContainsSubstring("out0[i0] = a_b__c[i0] + in1[i0] + in2[i0]"));
}

/// y = sqrt(-x), in two stages.
struct TwoStages : HandMade {
  TwoStages() { variant.body = {map(negated, -at(x, {0})), map(y, sqrt(at(negated, {0})))}; }

  Kernel& kernel(int stage) { return *variant.body[stage].kernel(); }

  BufferId x = input("x", {8}), negated = temporary({8}), y = result({8});
};

TEST_CASE("The verifier names the pass, the broken rule and the stage") {
  TwoStages made;
  CHECK_NOTHROW(verify(made.variant, "fusion"));
  std::swap(made.variant.body[0], made.variant.body[1]);
  CHECK_ERROR(verify(made.variant, "fusion"), InternalError, "the pass \"fusion\"",
              "reads an array before that is written", "map i0 < 8:\n  out0[i0] = sqrt(t1[i0])");
}

TEST_CASE("The verifier of stages finds each kind of fault") {
  const auto check_fault = [](const std::string& rule, void (*plant)(TwoStages&)) {
    TwoStages made;
    plant(made);
    CHECK_ERROR(verify(made.variant, "any"), InternalError, rule);
  };
  check_fault("no loop has this index", [](TwoStages& made) { made.kernel(0).stores[0].value = made.at(made.x, {1}); });
  check_fault("a store's dtype", [](TwoStages& made) { made.kernel(0).stores[0].value = made.integer(1); });
  check_fault("a load's dtype", [](TwoStages& made) { made.variant.buffer(made.x).dtype = DType::Float64; });
  check_fault("nothing is carried",
              [](TwoStages& made) { made.kernel(0).stores[0].value = made.variant.pool().carried(DType::Float32); });
  check_fault("no such symbol", [](TwoStages& made) { made.kernel(0).extents[0] = made.variant.pool().symbol(7); });
  check_fault("dtypes differ", [](TwoStages& made) {
    const std::array operands{made.at(made.x, {0}), made.variant.pool().index(0)};
    made.kernel(0).stores[0].value = made.variant.pool().make(codegen::Opcode::Add, DType::Float32, operands);
  });
  check_fault("left after inlining", [](TwoStages& made) {
    made.kernel(0).stores[0].value =
        made.variant.pool().make(codegen::Opcode::Read, DType::Float32, made.kernel(0).extents, made.x);
  });
  check_fault("several stores before fusion", [](TwoStages& made) {
    made.variant.form = Form::Inlined;
    made.kernel(0).stores.push_back(made.kernel(0).stores[0]);
  });
  check_fault("each with an axis of its own", [](TwoStages& made) {
    made.variant.body[0] = made.product(made.negated, 8, made.at(made.x, {0}) * made.at(made.x, {1}));
  });
  check_fault("inner axes are not its last", [](TwoStages& made) {
    made.variant.body[0] = made.product(made.negated, 8, made.at(made.x, {0}) * made.at(made.x, {1}));
    made.kernel(0).inner = codegen::axis_bit(0);
  });
  check_fault("not its own root", [](TwoStages& made) {
    made.variant.buffer(made.y).root = made.negated;
    made.variant.buffer(made.negated).root = made.x;
  });
  check_fault("before a check that it depends on",
              [](TwoStages& made) { made.variant.body[0].add_checked_read(made.x, 0); });
  check_fault("varies between calls", [](TwoStages& made) { made.variant.precompute = {made.variant.body[0]}; });
  check_fault("needs what another block writes", [](TwoStages& made) {
    made.kernel(1).stores[0].value =
        made.variant.pool().load(DType::Float32, made.negated, 7 - made.variant.pool().index(0));
    for (Stage& stage : made.variant.body) stage.row_axes = {0};
    made.variant.body = {{TiledBlock{.blocking = TiledBlock::Blocking::InOneNest, .body = made.variant.body}}};
  });
}

TEST_CASE("The verifier of programs finds each kind of fault") {
  const auto check_fault = [](const std::string& rule, void (*plant)(codegen::Program&, codegen::Nest&)) {
    TwoStages made;
    made.after({expand_regions, schedule_stages, plan_memory});
    codegen::Program& program = made.variant.lowered.program;
    plant(program, std::get<codegen::Nest>(program.steps[1]));
    CHECK_ERROR(verify(made.variant, "any"), InternalError, rule);
  };
  using codegen::Nest;
  using codegen::Program;
  check_fault("program step 1: the nest uses a buffer that it does not list",
              [](Program&, Nest& nest) { nest.buffers.clear(); });
  check_fault("does not advance", [](Program&, Nest& nest) { std::get<codegen::Loop>(nest.body[0]).step = 0; });
  check_fault("ends no block", [](Program& program, Nest&) { program.steps.emplace_back(codegen::End()); });
  check_fault("has no end",
              [](Program& program, Nest& nest) { program.steps.emplace_back(codegen::If{nest.tasks > 0}); });
  check_fault("no place in the arena",
              [](Program& program, Nest&) { program.buffers[1].storage = codegen::Buffer::Storage::Arena; });
  check_fault("a part of a fork", [](Program& program, Nest& nest) {
    const Scalar one = nest.tasks;
    program.steps = {codegen::Fork{0, one}, codegen::Check{one > 0, 0}, codegen::End()};
  });
}

}  // namespace
}  // namespace kroton::testing
