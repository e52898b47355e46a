// The passes that decide where arrays live, and the analysis that they use.

#include "lower/analysis/lifetimes.h"
#include "passes/hand_made.h"

namespace kroton::testing {
namespace {

/// A loop whose state of 100 elements is replaced by `next_value` of it.
void add_loop(HandMade& made, Scalar (*next_value)(HandMade& made, BufferId state)) {
  const BufferId x = made.input("x", {100}), state = made.temporary({100}), next = made.temporary({100});
  auto [loop, last] = made.loop(state, next, {made.map(next, next_value(made, state))});
  made.variant.body = {made.map(state, made.at(x, {0})), loop, made.map(made.result({100}), made.at(last, {0}))};
}

Scalar doubled(HandMade& made, BufferId state) { return made.at(state, {0}) * 2; }
Scalar reversed(HandMade& made, BufferId state) {
  return made.variant.pool().load(DType::Float32, state, 99 - made.variant.pool().index(0));
}

TEST_CASE("A state and its next value become one memory, unless a step reads elements that it has overwritten") {
  HandMade pointwise, reversing;
  add_loop(pointwise, doubled);
  add_loop(reversing, reversed);
  CHECK_THAT(pointwise.after({merge_copies}), ContainsSubstring("t2: float32[100] in the memory of t1\n"));
  CHECK_THAT(reversing.after({merge_copies}), ContainsSubstring("t2: float32[100]\n"));
  CHECK(pointwise.after({reuse_memory}) == R"(
x: float32[100]
t1: float32[100] state in the memory of out0
t2: float32[100] in the memory of out0
t3: float32[100] state in the memory of out0
map i0 < 100:
  t1[i0] = x[i0]
for s0 < 10:
  map i0 < 100:
    t2[i0] = t1[i0] * 2.0
)");
}

TEST_CASE("A large state that cannot be overwritten swaps its memory with its next value") {
  HandMade made(Form::Expanded);
  const BufferId x = made.input("x", {300}), state = made.temporary({300}), next = made.temporary({300});
  const Scalar mirrored = made.variant.pool().load(DType::Float32, state, 299 - made.variant.pool().index(0));
  auto [loop, last] = made.loop(state, next, {made.map(next, mirrored)});
  made.variant.body = {made.map(state, made.at(x, {0})), loop, made.map(made.result({300}), made.at(last, {0}))};
  CHECK(stages_in(made.after({double_buffer_states})) == R"(
map i0 < 300:
  t1[i0] = x[i0]
for s0 < 10, swapping t1 and t2:
  map i0 < 300:
    t2[i0] = t1[299 - i0]
  commit:
    if ((s0 & 1) == 0) & (s0 == 9):
      map i0 < 300:
        t3[i0] = t2[i0]
map i0 < 300:
  out0[i0] = t3[i0]
)");
}

TEST_CASE("The pieces of an array are written where it would be copied to, unless something else reads it") {
  const auto listing = [](bool is_read_again) {
    HandMade made;
    const BufferId x = made.input("x", {8}), part = made.temporary({8}, {.is_pieced = true}), whole = made.result({20});
    made.variant.arrays[whole].is_pieced = true;
    Stage copy = made.map(part, made.at(part, {0}));
    copy.kernel()->stores.front().buffer = whole;
    copy.kernel()->stores.front().offset = made.variant.pool().index(0) + 12;
    made.variant.body = {made.map(part, -made.at(x, {0})), copy};
    if (is_read_again) made.variant.body.push_back(made.map(made.result({8}), made.at(part, {0})));
    return stages_in(made.after({forward_pieces}));
  };
  CHECK(listing(false) == "\nmap i0 < 8:\n  out0[i0 + 12] = -x[i0]\n");
  CHECK_THAT(listing(true), ContainsSubstring("out0[i0 + 12] = t1[i0]"));
}

TEST_CASE("A result reuses the memory of what it is the last to read, and an update that of its variable") {
  const auto listing = [](bool can_fail_afterwards) {
    HandMade made;
    const BufferId w = made.input("w", {100}), first = made.temporary({100}), y = made.result({100}),
                   update = made.result({100}, 0);
    made.variant.body = {made.map(first, sqrt(made.at(w, {0}))), made.map(y, -made.at(first, {0})),
                         made.map(update, made.at(w, {0}) * 2)};
    const Scalar length = made.variant.pool().symbol(made.variant.symbols.add_data_dependent());
    if (can_fail_afterwards) made.variant.body.push_back({codegen::Check{length == 1, 0}});
    return made.after({reuse_memory});
  };
  CHECK(listing(false) == R"(
w: float32[100]
t1: float32[100] in the memory of out0
out0: float32[100]
out1: float32[100] in the memory of w
map i0 < 100:
  t1[i0] = sqrt(w[i0])
map i0 < 100:
  out0[i0] = -t1[i0]
map i0 < 100:
  out1[i0] = w[i0] * 2.0
)");
  CHECK_THAT(listing(true), ContainsSubstring("out1: float32[100]\n"));
}

TEST_CASE("An array that a loop reads is live until the loop ends") {
  HandMade made;
  const BufferId x = made.input("x", {100}), scale = made.temporary({100}), state = made.temporary({100});
  const BufferId product = made.temporary({100}), next = made.temporary({100});
  auto [loop, last] =
      made.loop(state, next,
                {made.map(product, made.at(state, {0}) * made.at(scale, {0})), made.map(next, -made.at(product, {0}))});
  made.variant.body = {made.map(scale, -made.at(x, {0})), made.map(state, made.at(x, {0})), loop,
                       made.map(made.result({100}), made.at(last, {0}))};
  const Lifetimes lifetimes(made.variant);
  const auto range_of = [&](BufferId root) {
    return std::pair(lifetimes.live_range(root).first, lifetimes.live_range(root).last);
  };
  // The loop starts at 2, has its body at 3 and 4 and its commit at 5, and ends at 6.
  CHECK(range_of(scale) == std::pair(0, 6));
  CHECK(range_of(product) == std::pair(3, 4));
  CHECK(range_of(state) == std::pair(1, 7));
  CHECK(lifetimes.loop_depth(4) == 1);
}

TEST_CASE("The memory plan lets arrays take turns in the arena, and puts tiny ones on the stack") {
  HandMade made;
  const BufferId x = made.input("x", {64});
  const std::array chain{x, made.temporary({64}), made.temporary({64}), made.temporary({64})};
  for (std::size_t i = 1; i < chain.size(); ++i)
    made.variant.body.push_back(made.map(chain[i], -made.at(chain[i - 1], {0})));
  const BufferId total = made.temporary({});
  made.variant.body.push_back(made.reduce(total, {64}, made.at(chain.back(), {0})));
  made.variant.body.push_back(made.map(made.result({}), sqrt(made.at(total, {}))));
  const std::string program = made.after({expand_regions, schedule_stages, plan_memory});
  for (const char* place : {"t1: float32[64] at arena + 0\n", "t2: float32[64] at arena + 256\n",
                            "t3: float32[64] at arena + 0\n", "t4: float32[1] on the stack\n", "s0 = 512\n"})
    CHECK_THAT(program, ContainsSubstring(place));
}

TEST_CASE("Scheduling writes vector loops with a short tail, and drops a block that is left empty") {
  HandMade made;
  const BufferId x = made.input("x", {10});
  const Scalar flag = made.variant.pool().symbol(made.variant.symbols.add_data_dependent());
  made.variant.body = {{IfBlock{flag != 0, {}}},
                       {IfBlock{flag == 0, {made.map(made.result({10}), made.at(x, {0}) + 1)}}}};
  CHECK(made.after({expand_regions, schedule_stages}) == R"(
x: float32[10] at table[0]
out0: float32[10] at table[1]
if s0 == 0:
  nest:
    for i0 from 0 to 8 by 4:
      out0[lane + i0] = x[lane + i0] + 1.0  # 4 lanes
    for i0 from 8 to 10 by 2:
      out0[lane + i0] = x[lane + i0] + 1.0  # 2 lanes
)");
}

TEST_CASE("Scheduling packs a loop's unchanging matrix before the loop, unless a check guards its reads") {
  const auto first_title = [](bool is_checked) {
    HandMade made;
    const BufferId w = made.input("w", {16, 16}), state = made.temporary({16, 16}), next = made.temporary({16, 16});
    StageList body{made.product(next, 16, made.at(state, {0, 2}) * made.at(w, {2, 1}))};
    if (is_checked) {
      body.front().add_checked_read(w, 0);
      body.insert(body.begin(),
                  {codegen::Check{made.variant.pool().symbol(made.variant.symbols.add_data_dependent()) == 16, 0}});
    }
    auto [loop, last] = made.loop(state, next, body);
    made.variant.body = {made.map(state, made.number(1)), loop, made.map(made.result({16, 16}), made.at(last, {0, 1}))};
    made.after({expand_regions, schedule_stages});
    return made.variant.lowered.kernels.at(1).title;
  };
  CHECK(first_title(false) == "pack for a product");
  CHECK(first_title(true) == "product [16, 16] over [16]");
}

}  // namespace
}  // namespace kroton::testing
