// Copies of a function with other shared variables.

#include <kroton/io.h>

#include "export_driver/exported_function.h"
#include "support/helpers.h"
#include "support/scratch_folder.h"

namespace kroton::testing {
namespace {

TEST_CASE("a replica reads and updates its own variables, and shares the others") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x");
  const Shared w = shared(doubles({1, 2}), "w"), scale = shared(10.0, "scale"), calls = shared(0, "calls");
  calls.set_default_update(calls + 1);
  const Function f = function({x}, sum(w) * scale + calls, {.updates = {{w, w + x}}});
  CHECK(f(1.0)[0].item<double>() == 30);

  const Shared own = shared(doubles({5, 5})), own_calls = shared(100);
  const Function replica = f.copy({.swap = {{w, own}, {calls, own_calls}}});
  const int compilations = f.stats().compilations;
  scale.set_value(2.0);
  CHECK(replica(1.0)[0].item<double>() == 120);
  CHECK(replica.stats().compilations == compilations);
  CHECK(own.get_value() == doubles({6, 6}));
  CHECK(own_calls.get_value().item<int>() == 101);
  CHECK(w.get_value() == doubles({2, 3}));
  CHECK(calls.get_value().item<int>() == 1);
  CHECK(is(replica.shared_variables().front(), own));

  const Shared longer = shared(doubles({1, 1, 1}));
  CHECK(replica.copy({.swap = {{own, longer}}})(0.0)[0].item<double>() == 107);
  CHECK(f.copy()(0.0)[0].item<double>() == 11);
}

TEST_CASE("what is kept between calls follows a replica's own weights, borrowed ones too") {
  const Variable x = dmatrix("x");
  const Shared w = shared(Tensor::ones({32, 32}));
  const Function f = function({x}, sum(dot(x, square(w))));
  const Tensor ones = Tensor::ones({32, 32});
  CHECK(f(ones)[0].item<int>() == 32'768);
  Tensor memory = Tensor::full({32, 32}, 2.0);
  const Shared own = shared(memory.view(), {.borrow = true});
  const Function replica = f.copy({.swap = {{w, own}}});
  CHECK(replica(ones)[0].item<int>() == 4 * 32'768);
  std::ranges::fill(memory.data<double>(), 3);
  CHECK(replica(ones)[0].item<int>() == 9 * 32'768);
  CHECK(f(ones)[0].item<int>() == 32'768);
}

TEST_CASE("two variables can trade places, and a replica is saved and exported with its own") {
  const ScratchFolder folder;
  const Shared a = shared(5.0, "a"), b = shared(2.0, "b");
  const Function traded = function({}, a - b).copy({.swap = {{a, b}, {b, a}}});
  CHECK(traded()[0].item<double>() == -3);
  save_function(folder / "traded.safetensors", traded);
  CHECK(load_function(folder / "traded.safetensors")()[0].item<double>() == -3);
  CHECK(ExportedFunction(traded, {}).call({})[0].item<double>() == -3);
}

TEST_CASE("a swap that makes no sense is refused") {
  const Shared a = shared(1.0, "a"), b = shared(2.0, "b"), unused = shared(3.0, "unused");
  const Function f = function({}, a + b);
  CHECK_ERROR_HERE(f.copy({.swap = {{unused, a}}}), GraphError, "unused", "does not use it");
  CHECK_ERROR(f.copy({.swap = {{a, unused}, {a, unused}}}), GraphError, "swapped twice");
  CHECK_ERROR(f.copy({.swap = {{a, b}}}), GraphError, "would stand for two");
  CHECK_ERROR(f.copy({.swap = {{a, shared(1.0F, "narrow")}}}), TypeError, "narrow", "cannot take the place of a");
  CHECK_ERROR(f.copy({.swap = {{a, shared(doubles({1}))}}}), TypeError, "cannot take the place of a");
}

TEST_CASE("a replica prints and blames its own variables") {
  std::vector<double> memory{1, 2};
  const Shared first = shared(doubles({1}), "first");
  const Shared second = shared(Tensor::view(memory.data(), {2}), "second", {.borrow = true});
  const Function replica =
      function({}, {}, {.updates = {{first, concatenate({first, first})}}}).copy({.swap = {{first, second}}});
  CHECK_ERROR(replica(), ShapeError, "borrowed memory of second");
  CHECK_THAT(debugprint(replica), ContainsSubstring("'second'") && !ContainsSubstring("'first'"));
}

}  // namespace
}  // namespace kroton::testing
