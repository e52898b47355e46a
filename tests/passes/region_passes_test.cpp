// The passes that make tiling regions, and the one that expands them, each alone.

#include "passes/hand_made.h"

namespace kroton::testing {
namespace {

/// Divides each element by the sum of its row, or of its column.
void add_normalization(HandMade& made, bool by_columns) {
  const BufferId x = made.input("x", {100, 100}), sums = made.temporary({100});
  Stage summing = made.reduce(sums, {100}, made.at(x, {0, 1}));
  if (by_columns) {
    summing.kernel()->inner = codegen::axis_bit(0);
    summing.kernel()->stores.front().offset = made.variant.pool().index(1);
  }
  made.variant.body = {summing,
                       made.map(made.result({100, 100}), made.at(x, {0, 1}) / made.at(sums, {by_columns ? 1 : 0}))};
}

TEST_CASE("Kernels over the same rows become one nest, unless a row needs the other rows' results") {
  HandMade by_rows, by_columns;
  add_normalization(by_rows, false);
  add_normalization(by_columns, true);
  CHECK(stages_in(by_rows.after({tile_for_cache})) == R"(
tile rows in one nest:
  reduce i0 < 100 over i1 < 100:  # rows i0
    t1[i0] += x[i0 * 100 + i1]
  map i0 < 100, i1 < 100:  # rows i0
    out0[i0 * 100 + i1] = x[i0 * 100 + i1] / t1[i0]
)");
  CHECK_THAT(by_columns.after({tile_for_cache}), !ContainsSubstring("tile"));
}

/// Multiplies 4,096 points of 8 coordinates by their own transpose, and gives that table of all pairs.
BufferId add_pairs(HandMade& made, BufferId x) {
  const BufferId pairs = made.temporary({4096, 4096});
  made.variant.body = {made.product(pairs, 8, made.at(x, {0, 2}) * made.at(x, {1, 2}))};
  return pairs;
}

TEST_CASE("A large array exists one block of rows at a time, and a sum over its rows is added up block by block") {
  HandMade made;
  const BufferId x = made.input("x", {4096, 8}), pairs = add_pairs(made, x);
  made.variant.body.push_back(made.reduce(made.result({4096}), {4096}, made.at(pairs, {0, 1}), Combine::Max));
  made.variant.body.push_back(made.product(made.result({4096, 8}), 4096, made.at(pairs, {2, 0}) * made.at(x, {2, 1})));
  CHECK(stages_in(made.after({tile_for_memory})) == R"(
tile rows in blocks of 64:
  product i0 < 4096, i1 < 4096 over i2 < 8:  # rows i0
    carried += x[i0 * 8 + i2] * x[i1 * 8 + i2]
    t1[i0 * 4096 + i1] = carried
  reduce i0 < 4096 over i1 < 4096:  # rows i0
    out0[i0] max= t1[i0 * 4096 + i1]
  product i0 < 4096, i1 < 8 over i2 < 4096:  # rows i2
    carried += t1[i2 * 4096 + i0] * x[i2 * 8 + i1]
    out1[i0 * 8 + i1] = carried
)");
  CHECK(made.after({expand_regions}) == R"(
x: float32[4096, 8]
t1: float32[263168]
out0: float32[4096]
out1: float32[4096, 8]
t4: float32[32768]
for s0 < 64:
  product i0 < 64, i1 < 4096 over i2 < 8:
    carried += x[(s0 * 64 + i0) * 8 + i2] * x[i1 * 8 + i2]
    t1[i0 * 4112 + i1] = carried
  reduce i0 < 64 over i1 < 4096:
    out0[s0 * 64 + i0] max= t1[i0 * 4112 + i1]
  product i0 < 4096, i1 < 8 over i2 < 64:
    carried += x[(s0 * 64 + i2) * 8 + i1] * t1[i2 * 4112 + i0]
    t4[i0 * 8 + i1] = s0 == 0 ? carried : t4[i0 * 8 + i1] + carried
map i0 < 4096, i1 < 8, i2 < 1:
  out1[i0 * 8 + i1] = t4[i0 * 8 + i1]
)");
}

TEST_CASE("A reader that must wait for all the rows gets a large array computed again") {
  HandMade made;
  const BufferId x = made.input("x", {4096, 8}), pairs = add_pairs(made, x), total = made.temporary({});
  made.variant.body.push_back(made.reduce(total, {4096, 4096}, made.at(pairs, {0, 1})));
  made.variant.body.push_back(
      made.reduce(made.result({4096}), {4096}, abs(made.at(pairs, {0, 1}) - made.at(total, {}))));
  CHECK(stages_in(made.after({tile_for_memory})) == R"(
tile rows in blocks of 64:
  product i0 < 4096, i1 < 4096 over i2 < 8:  # rows i0
    carried += x[i0 * 8 + i2] * x[i1 * 8 + i2]
    t1[i0 * 4096 + i1] = carried
  reduce over i0 < 4096, i1 < 4096:  # rows i0
    t2[0] += t1[i0 * 4096 + i1]
tile rows in blocks of 64:
  product i0 < 4096, i1 < 4096 over i2 < 8:  # rows i0
    carried += x[i0 * 8 + i2] * x[i1 * 8 + i2]
    t4[i0 * 4096 + i1] = carried
  reduce i0 < 4096 over i1 < 4096:  # rows i0
    out0[i0] += abs(t4[i0 * 4096 + i1] - t2[0])
)");
}

TEST_CASE("A large array whose sums are too long to come out the same twice is stored whole") {
  HandMade made;
  const BufferId x = made.input("x", {4096, 300}), pairs = made.temporary({4096, 4096}), total = made.temporary({});
  made.variant.body = {made.product(pairs, 300, made.at(x, {0, 2}) * made.at(x, {1, 2})),
                       made.reduce(total, {4096, 4096}, made.at(pairs, {0, 1})),
                       made.reduce(made.result({4096}), {4096}, abs(made.at(pairs, {0, 1}) - made.at(total, {})))};
  CHECK_THAT(made.after({tile_for_memory}), !ContainsSubstring("tile"));
}

TEST_CASE("A large array with many readers that must each wait is stored whole") {
  HandMade made;
  const BufferId pairs = add_pairs(made, made.input("x", {4096, 8}));
  Scalar before = made.number(0);
  for (int reader = 0; reader < 10; ++reader) {
    const BufferId total = reader < 9 ? made.temporary({}) : made.result({});
    made.variant.body.push_back(made.reduce(total, {4096, 4096}, abs(made.at(pairs, {0, 1}) - before)));
    before = made.at(total, {});
  }
  CHECK_THAT(made.after({tile_for_memory}), !ContainsSubstring("tile"));
}

TEST_CASE("Threads divide a sequence of small kernels once, and add up their partial sums afterwards") {
  HandMade made;
  const BufferId x = made.input("x", {100, 32}), w = made.input("w", {32, 32}), hidden = made.temporary({100, 32});
  made.variant.body = {made.product(hidden, 32, made.at(x, {0, 2}) * made.at(w, {2, 1})),
                       made.product(made.result({32, 32}), 100, made.at(x, {2, 0}) * made.at(hidden, {2, 1}))};
  CHECK(stages_in(made.after({tile_for_threads})) == R"(
tile rows in 2 parts:
  product i0 < 100, i1 < 32 over i2 < 32:  # rows i0
    carried += w[i2 * 32 + i1] * x[i0 * 32 + i2]
    t2[i0 * 32 + i1] = carried
  product i0 < 32, i1 < 32 over i2 < 100:  # rows i2
    carried += t2[i2 * 32 + i1] * x[i2 * 32 + i0]
    out0[i0 * 32 + i1] = carried
)");
  CHECK(made.after({expand_regions}) == R"(
x: float32[100, 32]
w: float32[32, 32]
t2: float32[1600]
out0: float32[32, 32]
t4: float32[2048], 1024 for each part
parallel for s0 < 2:  # private t2
  product i0 < 50, i1 < 32 over i2 < 32:
    carried += x[(s0 * 50 + i0) * 32 + i2] * w[i2 * 32 + i1]
    t2[i0 * 32 + i1] = carried
  product i0 < 32, i1 < 32 over i2 < 50:
    carried += x[(s0 * 50 + i2) * 32 + i0] * t2[i2 * 32 + i1]
    t4[i0 * 32 + i1] = carried
map i0 < 1024:
  out0[i0] = t4[i0 + 1024] + t4[i0]
)");
}

TEST_CASE("Threads divide the blocks of a region, unless the target has no threads") {
  const bool has_threads = GENERATE(true, false);
  HandMade made;
  made.target.has_threads = has_threads;
  const BufferId pairs = add_pairs(made, made.input("x", {4096, 8}));
  made.variant.body.push_back(made.reduce(made.result({4096}), {4096}, made.at(pairs, {0, 1}), Combine::Max));
  CHECK_THAT(made.after({tile_for_memory, tile_for_threads}),
             ContainsSubstring(has_threads ? "tile rows in blocks of 64 in 24 parts:" : "tile rows in blocks of 64:"));
}

}  // namespace
}  // namespace kroton::testing
