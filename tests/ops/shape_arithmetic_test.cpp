// Extents that are computed from other extents by way of small tensors.

#include "export_driver/exported_function.h"
#include "support/targets.h"

namespace kroton::testing {
namespace {

/// Each is an extent that follows from the shape of a tensor of three axes.
Variables extents_from(const Variable& x) {
  const Variable dims = stack(shape(x)), primes = constant(integers({2, 3, 5}));
  const Variable narrow = cast(dims, DType::Int32), real = cast(dims, DType::Float32);
  return {prod(dims),
          sum(dims[slice(1, none)] * 2 + 1),
          concatenate({dims, primes, dims[slice(none, none, -1)]})[-1],
          max(narrow) - min(narrow),
          cumsum(dims)[1],
          dot(dims, primes),
          sum(reshape(outer(dims, primes), {9})[slice(2, 7)]),
          sum(where(dims % 2 == 0, dims, floor_div(dims, 2))),
          primes[shape(x, 0) % 3],
          dims[argmax(dims)],
          sort(dims)[1],
          prod(set_subtensor(dims[shape(x, 0) % 3], 1)),
          sum(inc_subtensor(dims[constant(integers({0, 0, 2}))], dims)),
          sum(pad(dims, {{1, 1}}, {.value = 1})[slice(0, 3)]),
          cast(ceil(sqrt(prod(real))), DType::Int64),
          cast(mean(real * 0.1F) * 30, DType::Int64),
          sum(dims > 4) + any(dims == 0)};
}

TEST_CASE("Shape arithmetic through small tensors stops costing compilations after the second") {
  const Variable x = dtensor3("x");
  Variables outputs;
  for (const Variable& extent : extents_from(x)) outputs.push_back(arange(extent));
  outputs.push_back(reshape(x, {prod(stack(shape(x)))}));
  const Function native = TargetSettings{}.compile({x}, outputs), reference = reference_function({x}, outputs);
  ExportedFunction exported(reference, {});
  for (const std::int64_t rows : {2, 3, 0, 1, 4, 5, 6, 17, 40, 101}) {
    const std::vector arguments{counting({rows, 4, rows % 7 + 2})};
    const Outputs want = reference.call(arguments), got = native.call(arguments), there = exported.call(arguments);
    for (std::size_t i = 0; i < want.size(); ++i) {
      CAPTURE(rows, i);
      CHECK(got[i] == want[i]);
      CHECK(there[i] == want[i]);
    }
  }
  CHECK(native.stats().compilations == 2);
  CHECK(native(counting({2, 4, 5}))[0].shape() == Shape{40});
}

TEST_CASE("A mask over a shape costs a compilation for each count, and not for each shape") {
  const Variable x = dmatrix("x"), dims = stack(shape(x));
  const Function f = TargetSettings{}.compile({x}, zeros({sum(dims[dims > 3])}));
  for (std::int64_t rows = 1; rows < 30; ++rows)
    CHECK(f(Tensor::ones({rows, 5}))[0].shape() == Shape{rows > 3 ? rows + 5 : 5});
  CHECK(f.stats().compilations <= 3);
}

TEST_CASE("An extent from a small tensor stretches, and so does one from a large tensor") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), n = shape(x, 0);
  const Function f = function({x}, {ones({prod(stack({n, n})) - n * n + 1}) + doubles({1, 2}),
                                    ones({max(arange(n)) - n + 2}) + doubles({1, 2})});
  for (const std::int64_t length : {1, 3, 500}) {
    for (const Tensor& output : f(Tensor::ones({length}))) CHECK(output == doubles({2, 3}));
  }
}

TEST_CASE("A mistake in shape arithmetic is named where it is made") {
  IN_EVERY_MODE();
  const Variable x = dmatrix("x"), dims = stack(shape(x));
  const Function picks = function({x}, reshape(x, {dims[dims[0]], -1}));
  const Function divides = function({x}, reshape(dims, {sum(floor_div(dims, dims))}));
  const Function guarded = function({x}, ifelse(shape(x, 0) < 2, zeros({dims[dims[0]]}), zeros({1})));
  for (const std::int64_t columns : {3, 5, 7}) {
    CHECK(picks(Tensor::ones({1, columns}))[0].shape() == Shape{columns, 1});
    CHECK_ERROR(picks(Tensor::ones({columns, 2})), IndexError, "index " + std::to_string(columns) + " is out of range");
    CHECK(divides(Tensor::ones({columns, 2}))[0] == integers({columns, 2}));
    CHECK_ERROR(divides(Tensor::ones({0, columns})), ValueError, "floor_div");
    CHECK(guarded(Tensor::ones({1, columns}))[0].shape() == Shape{columns});
    CHECK(guarded(Tensor::ones({columns, 2}))[0].shape() == Shape{1});
  }
}

TEST_CASE("A long chain of shape arithmetic is followed without deep recursion") {
  const Variable x = dmatrix("x");
  Variable dims = stack(shape(x));
  for (int i = 0; i < 1000; ++i) dims = dims[slice(none, none, -1)] + 1;
  const Function f = TargetSettings{}.compile({x}, zeros({dims[0]}));
  for (const std::int64_t rows : {2, 3, 4}) CHECK(f(Tensor::ones({rows, 2}))[0].shape() == Shape{rows + 1000});
  CHECK(f.stats().compilations == 2);
}

}  // namespace
}  // namespace kroton::testing
