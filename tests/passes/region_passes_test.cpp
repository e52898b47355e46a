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
  CHECK(stages_in(by_rows.after({tile_for_cache, expand_regions})) == R"(@)");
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
  CHECK(stages_in(made.after({tile_for_memory})) == R"(@)");
  CHECK(made.after({expand_regions}) == R"(@)");
}

TEST_CASE("A reader that must wait for all the rows gets a large array computed again") {
  HandMade made;
  const BufferId x = made.input("x", {4096, 8}), pairs = add_pairs(made, x), total = made.temporary({});
  made.variant.body.push_back(made.reduce(total, {4096, 4096}, made.at(pairs, {0, 1})));
  made.variant.body.push_back(
      made.reduce(made.result({4096}), {4096}, abs(made.at(pairs, {0, 1}) - made.at(total, {}))));
  CHECK(stages_in(made.after({tile_for_memory})) == R"(@)");
}

TEST_CASE("A large array whose sums are too long to come out the same twice is stored whole") {
  HandMade made;
  const BufferId x = made.input("x", {4096, 300}), pairs = made.temporary({4096, 4096}), total = made.temporary({});
  made.variant.body = {made.product(pairs, 300, made.at(x, {0, 2}) * made.at(x, {1, 2})),
                       made.reduce(total, {4096, 4096}, made.at(pairs, {0, 1})),
                       made.reduce(made.result({4096}), {4096}, abs(made.at(pairs, {0, 1}) - made.at(total, {})))};
  CHECK_THAT(made.after({tile_for_memory}), !ContainsSubstring("tile"));
}

TEST_CASE("Threads divide a sequence of small kernels once, and add up their partial sums afterwards") {
  HandMade made;
  const BufferId x = made.input("x", {100, 32}), w = made.input("w", {32, 32}), hidden = made.temporary({100, 32});
  made.variant.body = {made.product(hidden, 32, made.at(x, {0, 2}) * made.at(w, {2, 1})),
                       made.product(made.result({32, 32}), 100, made.at(x, {2, 0}) * made.at(hidden, {2, 1}))};
  CHECK(stages_in(made.after({tile_for_threads})) == R"(@)");
  CHECK(made.after({expand_regions}) == R"(@)");
}

TEST_CASE("Threads divide the blocks of a region, unless the target has no threads") {
  const bool has_threads = GENERATE(true, false);
  HandMade made;
  made.target.has_threads = has_threads;
  const BufferId pairs = add_pairs(made, made.input("x", {4096, 8}));
  made.variant.body.push_back(made.reduce(made.result({4096}), {4096}, made.at(pairs, {0, 1}), Combine::Max));
  CHECK_THAT(made.after({tile_for_memory, tile_for_threads}),
             ContainsSubstring(has_threads ? "tile rows in blocks of 64 in 8 parts:" : "tile rows in blocks of 64:"));
}

}  // namespace
}  // namespace kroton::testing
