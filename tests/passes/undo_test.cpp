// A few elements of a large shared variable change in place, and change back if the call fails later.

#include "export_driver/exported_function.h"
#include "support/helpers.h"

namespace kroton::testing {
namespace {

/// One step of a decoder: it writes two caches, and then reads as much of them as is filled.
struct Decoder {
  Shared keys = shared(counting({200, 4}), "keys");
  Shared values = shared(Tensor::ones({200, 4}), "values");
  Variable places = lvector("places"), filled = lscalar("filled"), picked = lscalar("picked");
  Variable new_keys = set_subtensor(keys[places], -1.0);
  Variable weight = sum(new_keys[slice(0, filled)] * new_keys[slice(0, filled)][picked]);
  Variable new_values = inc_subtensor(set_subtensor(values[0], weight)[places], 1.0);
  Variable result = sum(cumsum(new_values[slice(0, filled)], {0})[2 * picked]);

  Function compile(FunctionOptions options = {}) const {
    options.updates = {{keys, new_keys}, {values, new_values}};
    return function({places, filled, picked}, result, options);
  }
};

TEST_CASE("A cache that is written and then read is not copied") {
  const Decoder decoder, reference;
  const Function step = decoder.compile({.profile = true}), slowly = reference.compile({.mode = Mode::FastCompile});
  for (const int filled : {5, 6, 9})
    CHECK(step(integers({4, 2, 4}), filled, 2)[0] == slowly(integers({4, 2, 4}), filled, 2)[0]);
  CHECK(decoder.keys.get_value() == reference.keys.get_value());
  CHECK(decoder.values.get_value() == reference.values.get_value());
  for (const Profile::Kernel& kernel : step.profile().kernels) CHECK(kernel.bytes < 3 * 200 * 4 * 8);
}

TEST_CASE("A call that fails after it has written a cache leaves the cache as it was") {
  IN_EVERY_MODE();
  const Decoder decoder;
  const Function step = decoder.compile();
  step(integers({1, 3, 3}), 4, 1);
  const Tensor keys = decoder.keys.get_value(), values = decoder.values.get_value();
  // It fails at the first write, between the writes, and after them all.
  const auto [last_place, picked] = GENERATE(table<int, int>({{200, 1}, {7, 10}, {7, 6}}));
  CHECK_ERROR(step(integers({0, 0, last_place}), 10, picked), IndexError, "out of range");
  CHECK(decoder.keys.get_value() == keys);
  CHECK(decoder.values.get_value() == values);
}

TEST_CASE("An export that fails after it has written a cache leaves the cache as it was") {
  const Decoder decoder, reference;
  ExportedFunction exported(decoder.compile(), {});
  const Function slowly = reference.compile({.mode = Mode::FastCompile});
  const auto arguments = [](std::int64_t place, std::int64_t picked) {
    return std::vector{integers({0, place}), Tensor(std::int64_t{10}), Tensor(picked)};
  };
  for (const int picked : {10, 6}) {
    CHECK_THROWS(exported.call(arguments(3, picked)));
    CHECK(exported.call(arguments(5, 4))[0] == slowly.call(arguments(5, 4))[0]);
  }
}

}  // namespace
}  // namespace kroton::testing
