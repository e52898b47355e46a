// Inlining, caching, fusion and ordering, each alone.

#include "passes/hand_made.h"

namespace kroton::testing {
namespace {

TEST_CASE("Inlining moves a stage into its one reader, stores what is costly to repeat, and drops what is unread") {
  HandMade made(Form::Built);
  const BufferId x = made.input("x", {8}), once = made.temporary({8}), costly = made.temporary({8}),
                 unread = made.temporary({8});
  const BufferId first = made.result({8}), second = made.result({});
  made.variant.body = {made.map(once, made.at(x, {0}) + 1), made.map(costly, sqrt(made.at(once, {0}))),
                       made.map(unread, -made.at(x, {0})), made.map(first, made.at(costly, {0}) * 2),
                       made.reduce(second, {8}, made.at(costly, {0}))};
  CHECK(made.after({inline_stages}) == R"(
x: float32[8]
t2: float32[8]
out0: float32[8]
out1: float32[]
map i0 < 8:
  t2[i0] = sqrt(x[i0] + 1.0)
map i0 < 8:
  out0[i0] = t2[i0] * 2.0
reduce over i0 < 8:
  out1[0] += t2[i0]
)");
}

TEST_CASE("Inlining stores a small array that is broadcast, and not a large table that follows from two vectors") {
  const auto listing = [](std::int64_t side) {
    HandMade made(Form::Built);
    const BufferId x = made.input("x", {side}), table = made.temporary({side, side}), y = made.result({3, side, side});
    made.variant.body = {made.map(table, made.at(x, {0}) - made.at(x, {1})), made.map(y, abs(made.at(table, {1, 2})))};
    return stages_in(made.after({inline_stages}));
  };
  CHECK(listing(10) == R"(
map i0 < 10, i1 < 10:
  t1[i0 * 10 + i1] = x[i0] - x[i1]
map i0 < 3, i1 < 10, i2 < 10:
  out0[(i0 * 10 + i1) * 10 + i2] = abs(t1[i1 * 10 + i2])
)");
  CHECK(listing(1000) == R"(
map i0 < 3, i1 < 1000, i2 < 1000:
  out0[(i0 * 1000 + i1) * 1000 + i2] = abs(x[i1] - x[i2])
)");
}

TEST_CASE("A read that depends on a check still does after it is inlined, and is then not cached") {
  HandMade made(Form::Built);
  const BufferId w = made.input("w", {8}, true), doubled = made.temporary({8}),
                 checked = made.temporary({8}, {.is_pinned = true});
  const BufferId y = made.result({8});
  const Scalar length = made.variant.pool().symbol(made.variant.symbols.add_data_dependent());
  Stage reader = made.map(checked, -made.at(doubled, {0}));
  reader.add_checked_read(doubled, 0);
  made.variant.body = {made.map(doubled, made.at(w, {0}) * 2),
                       {codegen::Check{length == 8, 0}},
                       reader,
                       made.map(y, made.at(checked, {0}))};
  CHECK(made.after({inline_stages, cache_stages}) == R"(
w: float32[8] cached
t2: float32[8]
out0: float32[8]
check 0: s0 == 8
map i0 < 8:  # reads w after check 0
  t2[i0] = -(w[i0] * 2.0)
map i0 < 8:
  out0[i0] = t2[i0]
)");
}

TEST_CASE("Caching moves what follows from an unchanging variable, unless that is in a block") {
  HandMade made(Form::Inlined);
  const BufferId w = made.input("w", {4, 8}, true), x = made.input("x", {8, 4});
  const BufferId transposed = made.temporary({8, 4}), in_block = made.temporary({8, 4}), y = made.result({8, 4});
  const Scalar flag = made.variant.pool().symbol(made.variant.symbols.add_data_dependent());
  const StageList block{made.map(in_block, -made.at(transposed, {0, 1})),
                        made.map(y, made.at(in_block, {0, 1}) * made.at(x, {0, 1}))};
  made.variant.body = {made.map(transposed, made.at(w, {1, 0})), {IfBlock{flag != 0, block}}};
  CHECK(made.after({cache_stages}) == R"(
w: float32[4, 8] cached
x: float32[8, 4]
t2: float32[8, 4] cached
t3: float32[8, 4]
out0: float32[8, 4]
precompute:
  map i0 < 8, i1 < 4:
    t2[i0 * 4 + i1] = w[i1 * 8 + i0]
if s0 != 0:
  map i0 < 8, i1 < 4:
    t3[i0 * 4 + i1] = -t2[i0 * 4 + i1]
  map i0 < 8, i1 < 4:
    out0[i0 * 4 + i1] = t3[i0 * 4 + i1] * x[i0 * 4 + i1]
)");
}

TEST_CASE("Fusion joins reductions that read the same array, and puts elementwise work in a product's stores") {
  HandMade made(Form::Inlined);
  const BufferId x = made.input("x", {16, 8}), w = made.input("w", {8, 32}), sums = made.temporary({16, 32});
  const BufferId total = made.result({16}), largest = made.result({16}), y = made.result({16, 32});
  made.variant.body = {
      made.reduce(total, {8}, made.at(x, {0, 1})), made.reduce(sums, {8}, made.at(x, {0, 2}) * made.at(w, {2, 1})),
      made.reduce(largest, {8}, made.at(x, {0, 1}), Combine::Max), made.map(y, max(made.at(sums, {0, 1}), 0))};
  CHECK(stages_in(made.after({fuse_stages})) == R"(
reduce i0 < 16 over i1 < 8:
  out0[i0] += x[i0 * 8 + i1]
  out1[i0] max= x[i0 * 8 + i1]
product i0 < 16, i1 < 32 over i2 < 8:
  carried += w[i2 * 32 + i1] * x[i0 * 8 + i2]
  out2[i0 * 32 + i1] = max(carried, 0.0)
)");
}

TEST_CASE("Fusion does not reach across a barrier") {
  HandMade made(Form::Inlined);
  const BufferId x = made.input("x", {8}), first = made.result({8}), second = made.result({8});
  const codegen::Bind barrier{made.variant.symbols.add_data_dependent(), made.integer(3)};
  made.variant.body = {made.map(first, -made.at(x, {0})), {barrier}, made.map(second, abs(made.at(x, {0})))};
  CHECK(stages_in(made.after({fuse_stages})) == R"(
map i0 < 8:
  out0[i0] = -x[i0]
s0 = 3
map i0 < 8:
  out1[i0] = abs(x[i0])
)");
}

TEST_CASE("Ordering puts a kernel after its inputs, a fill just before its use, and an update last") {
  HandMade made(Form::Fused);
  const BufferId w = made.input("w", {8}), fill = made.temporary({8}), negated = made.temporary({8});
  const BufferId y = made.result({8}), update = made.result({8}, 0);
  made.variant.body = {made.map(fill, made.number(1)), made.map(update, made.at(w, {0}) * 2),
                       made.map(y, made.at(negated, {0}) + made.at(fill, {0})), made.map(negated, -made.at(w, {0}))};
  CHECK(stages_in(made.after({order_stages})) == R"(
map i0 < 8:
  t2[i0] = -w[i0]
map i0 < 8:
  t1[i0] = 1.0
map i0 < 8:
  out0[i0] = t1[i0] + t2[i0]
map i0 < 8:
  out1[i0] = w[i0] * 2.0
)");
}

}  // namespace
}  // namespace kroton::testing
