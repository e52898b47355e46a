// Resizing, pooling, padding and convolutions of one to three axes, against figures from PyTorch 2.10.

#include "support/files_of_functions.h"

namespace kroton::testing {
namespace {

using V = const Variable&;
using enum Interpolation;

/// The op gets `wavy` numbers. `digest` is the sum of its results times `wavy` numbers, and `gradient_digest` is the
/// sum of that sum's gradient times the exponentials of the operand.
struct RecordedOp {
  Variable (*op)(V);
  Shape operand;
  Shape result;
  double digest;
  double gradient_digest;
};

TEST_CASE("Ops on signals, images and volumes have PyTorch's values and gradients") {
  const std::vector<RecordedOp> recorded_ops{
      {[](V x) { return resize(x, {12, 7}, {Nearest}); }, {1, 2, 7, 10}, {1, 2, 12, 7}, 3.251785283974, 3.593482503071},
      {[](V x) { return resize(x, {12, 7}, {Linear}); }, {1, 2, 7, 10}, {1, 2, 12, 7}, 0.4617877917802, 2.970698492104},
      {[](V x) { return resize(x, {5, 23}, {Linear, true}); },
       {1, 2, 7, 10},
       {1, 2, 5, 23},
       -0.00801447501544,
       0.5020267478466},
      {[](V x) { return resize(x, {12, 7}, {Cubic}); }, {1, 2, 7, 10}, {1, 2, 12, 7}, 0.8223672889443, 3.699085139069},
      {[](V x) { return resize(x, {5, 23}, {Cubic, true}); },
       {1, 2, 7, 10},
       {1, 2, 5, 23},
       0.5935075534846,
       1.279409123425},
      {[](V x) { return resize(x, {4}); }, {2, 2, 11}, {2, 2, 4}, 2.790489240189, 3.638461914484},
      {[](V x) { return resize(x, {7, 3, 8}); }, {1, 2, 4, 5, 6}, {1, 2, 7, 3, 8}, 1.824860400706, 2.093335594307},
      {[](V x) { return adaptive_avg_pool(x, {3, 5}); }, {1, 2, 7, 10}, {1, 2, 3, 5}, 0.2671428091362, 0.5568975859187},
      {[](V x) { return adaptive_avg_pool(x, {15}); }, {2, 2, 11}, {2, 2, 15}, 3.189052347338, 4.788958201268},
      {[](V x) { return adaptive_avg_pool(x, {2, 3, 4}); },
       {1, 2, 4, 5, 6},
       {1, 2, 2, 3, 4},
       1.926302484156,
       1.906950112417},
      {[](V x) { return avg_pool(x, {.window = 3, .stride = 2, .padding = 1}); },
       {1, 2, 7, 10},
       {1, 2, 4, 5},
       0.06060137353489,
       0.1333039835828},
      {[](V x) { return avg_pool(x, {.window = 3, .stride = 2, .padding = 1, .ceil_mode = true}); },
       {1, 2, 7, 10},
       {1, 2, 4, 6},
       0.127049094997,
       0.1059918444725},
      {[](V x) { return avg_pool(x, {.window = 3, .padding = 1, .count_include_pad = false}); },
       {1, 2, 4, 5, 6},
       {1, 2, 2, 2, 2},
       0.0172078706101,
       1.406525663727},
      {[](V x) { return max_pool(x, {.window = 3, .stride = 2, .padding = 1, .dilation = 2}); },
       {1, 2, 7, 10},
       {1, 2, 3, 4},
       1.027870961819,
       2.831719487823},
      {[](V x) { return max_pool(x, {.window = 3, .ceil_mode = true}); },
       {2, 2, 11},
       {2, 2, 4},
       -1.705462159436,
       -1.822277443329},
      {[](V x) { return conv_transpose(x, wavy({2, 3, 4}), {.stride = 3, .padding = 1, .output_padding = 2}); },
       {2, 2, 11},
       {2, 3, 34},
       1.374456434633,
       3.209803699875},
      {[](V x) { return conv_transpose(x, wavy({2, 1, 2, 3, 2}), {.stride = {2, 1, 2}, .dilation = 2}); },
       {1, 2, 4, 5, 6},
       {1, 1, 9, 9, 13},
       2.455286102248,
       2.608263163545},
      {[](V x) { return conv(x, wavy({3, 2, 3}), {.padding = 4, .padding_after = 0, .dilation = 2}); },
       {2, 2, 11},
       {2, 3, 11},
       -3.999569246157,
       -5.188237373349},
      {[](V x) { return pad(x, {{0, 0}, {0, 0}, {1, 2}, {3, 0}, {2, 4}}, {.mode = PadMode::Edge}); },
       {1, 2, 4, 5, 6},
       {1, 2, 7, 8, 12},
       -2.060017796126,
       1.935512563648},
      {[](V x) { return pad(x, {{0, 0}, {0, 0}, {1, 2}, {3, 0}, {2, 4}}, {.mode = PadMode::Reflect}); },
       {1, 2, 4, 5, 6},
       {1, 2, 7, 8, 12},
       -2.846338405372,
       -0.698118046391},
      {[](V x) { return pad(x, {{0, 0}, {0, 0}, {1, 2}, {3, 0}, {2, 4}}, {.mode = PadMode::Wrap}); },
       {1, 2, 4, 5, 6},
       {1, 2, 7, 8, 12},
       0.3515918463464,
       3.351544717203},
  };
  for (const RecordedOp& recorded : recorded_ops) {
    const Variable x = input({DType::Float64, std::vector(recorded.operand.ndim(), unknown)}, "x");
    const Variable y = recorded.op(x);
    INFO(recorded.result);
    const Variable digest = sum(y * wavy(recorded.result));
    const Function f = function({x}, {y, digest, sum(grad(digest, x) * exp(x))}, {.mode = Mode::FastRun});
    const Outputs got = f(wavy(recorded.operand));
    CHECK(got[0].shape() == recorded.result);
    check_near(got[1], Tensor(recorded.digest), 1e-11);
    check_near(got[2], Tensor(recorded.gradient_digest), 1e-11);
  }
}

TEST_CASE("A pixel of weight 0 takes no part in resizing") {
  const Variable x = dvector("x");
  check_values({{x, doubles({1, -infinity, 3})}},
               {{resize(x, {3}), doubles({1, -infinity, 3})}, {resize(x, {3}, {Cubic}), doubles({1, -infinity, 3})}});
}

TEST_CASE("A window that release 0.1.0 lacks is saved under another name") {
  const Variable x = dtensor4("x");
  const Variable y = max_pool(x, {.dilation = 2});
  const Function f = function({x}, {y, grad(sum(y), x)});
  CHECK((mentions(f, "nd_windows") && mentions(f, "nd_overlap_add")));
  CHECK(mentions(function({x}, max_pool(x)), "windows"));
  check_saved_and_exported(f, {wavy({1, 1, 5, 6})});
}

}  // namespace
}  // namespace kroton::testing
