// Variables, types, nodes and constants: what is known before any call.

#include <array>

#include "support/helpers.h"

namespace kroton::testing {
namespace {

TEST_CASE("Theano's constructors give their dtype and their extents") {
  const std::array extents{"[]", "[?]", "[?, ?]", "[1, ?]", "[?, 1]", "[?, ?, ?]", "[?, ?, ?, ?]"};
  const std::vector<std::pair<std::string, std::vector<InputMaker>>> families{
      {"int8", {bscalar, bvector, bmatrix, brow, bcol, btensor3, btensor4}},
      {"int16", {wscalar, wvector, wmatrix, wrow, wcol, wtensor3, wtensor4}},
      {"int32", {iscalar, ivector, imatrix, irow, icol, itensor3, itensor4}},
      {"int64", {lscalar, lvector, lmatrix, lrow, lcol, ltensor3, ltensor4}},
      {"float32", {fscalar, fvector, fmatrix, frow, fcol, ftensor3, ftensor4}},
      {"float64", {dscalar, dvector, dmatrix, drow, dcol, dtensor3, dtensor4}},
      {"float64", {scalar, vector, matrix, row, col, tensor3, tensor4}},
  };
  for (const auto& [dtype, makers] : families) {
    for (std::size_t i = 0; i < extents.size(); ++i) check_type(makers[i](), dtype + extents[i]);
  }
  for (const DType dtype : all_dtypes) CHECK(matrix("x", dtype).dtype() == dtype);
}

TEST_CASE("An input may have any type within the limits") {
  check_type(input({DType::Float32, {unknown, 784}}), "float32[?, 784]");
  const Variable deepest = input({DType::Bool, std::vector(max_rank, unknown)}, "deepest");
  CHECK(deepest.ndim() == 16);
  CHECK_ERROR_HERE(expand_dims(deepest, 0), ShapeError, "17 axes", "16");
  CHECK_ERROR_HERE(input({DType::Float32, {-2}}), ShapeError, "negative");
  CHECK_ERROR_HERE(zeros({1 << 30, 1 << 30}), ShapeError, "2^48");
}

TEST_CASE("A node shows its op, its inputs and where it was built") {
  const Variable x = dvector("x"), y = dvector("y");
  const auto [product, where] = std::pair(x * y, Location::current());
  const Apply& node = *product.owner();
  CHECK(node.op().name() == "mul");
  REQUIRE(node.inputs().size() == 2);
  CHECK(is(node.inputs()[0], x));
  CHECK(is(node.inputs()[1], y));
  CHECK(node.output_count() == 1);
  CHECK(is(node.output(product.index()), product));
  CHECK(place(node.origin().where) == place(where));

  const Variable changed = node.with_inputs({y, y})->output();
  CHECK(is(changed.owner()->inputs()[0], y));
  CHECK(is(node.inputs()[0], x));
}

TEST_CASE("The nodes of a composed op go back to the user's call") {
  const auto [average, where] = std::pair(mean(dvector("x")), Location::current());
  const Apply& inner = *average.owner()->inputs()[0].owner();
  CHECK(inner.op().name() == "sum");
  CHECK(inner.origin().operation == "mean");
  CHECK(place(inner.origin().where) == place(where));
}

TEST_CASE("Leaves have no owner") {
  const std::vector<std::pair<Variable, std::string>> leaves{
      {dscalar(), "input"}, {constant(1.0), "constant"}, {shared(1.0), "shared"}};
  for (const auto& [leaf, op] : leaves) {
    CHECK(leaf.owner() == nullptr);
    CHECK(leaf.node().op().name() == op);
    CHECK(is_shared(leaf) == (op == "shared"));
    CHECK((constant_value(leaf) != nullptr) == (op == "constant"));
  }
}

TEST_CASE("A name is a label for every handle, and no identity") {
  const Variable x = dscalar("x");
  const Variable twice = 2 * x;
  CHECK(twice.name().empty());
  CHECK(is(Variable(twice).named("twice"), twice));
  CHECK(twice.name() == "twice");
  CHECK(constant(1.0, "one").name() == "one");

  const Variable namesake = dscalar("x");
  CHECK_FALSE(is(x, namesake));
  check_values({{x, 5.0}, {namesake, 3.0}}, {{x - namesake, 2.0}});
}

TEST_CASE("Compound assignment rebinds the handle and leaves the graph") {
  const Variable x = dscalar("x");
  Variable y = x;
  const Variable after_adding = y += 4;
  y -= 1;
  y *= 3;
  y /= 2;
  check_values({{x, 1.0}}, {{x, 1.0}, {after_adding, 5.0}, {y, 6.0}});
}

TEST_CASE("A constant holds a copy, even of a view") {
  std::vector memory{1.0, 2.0};
  const Variable fixed = constant(Tensor::view(memory.data(), {2}));
  memory[0] = 9;
  check_type(fixed, "float64[2]");
  check_close(*constant_value(fixed), doubles({1, 2}));
}

TEST_CASE("A literal never widens a tensor, and a constant does") {
  check_type(fvector() * 0.1, "float32[?]");
  check_type(fvector() * constant(0.1), "float64[?]");
  check_type(fvector() * Tensor(0.1), "float64[?]");
  check_type(bvector() + 1, "int8[?]");
  check_type(bvector() + std::int64_t{1}, "int8[?]");
  check_type(bvector() + constant(1), "int32[?]");
  check_type(bvector() + 1.0F, "float64[?]");
  check_type(vector("", DType::Bool) + 1, "int64[?]");
  check_type(where(dvector() > 0, 1, 0), "int64[?]");
  check_type(where(dvector() > 0, fvector(), 0.5), "float32[?]");

  const Variable bytes = vector("bytes", DType::UInt8);
  CHECK_ERROR_HERE(bytes + 300, ValueError, "300", "uint8");
  CHECK_ERROR_HERE(bytes + -1, ValueError, "-1", "uint8");
  check_type(bytes < 300, "bool[?]");
}

TEST_CASE("Types carry the extents that are known") {
  const Variable x = input({DType::Float32, {unknown, 784}}), w = input({DType::Float32, {784, 10}});
  check_type(dot(x, w), "float32[?, 10]");
  check_type(transpose(x), "float32[784, ?]");
  check_type(sum(x, {.axis = 0}), "float32[784]");
  check_type(sum(x, {.axis = 1, .keepdims = true}), "float32[?, 1]");
  check_type(concatenate({w, w}), "float32[1568, 10]");
  check_type(reshape(w, {-1, 20}), "float32[392, 20]");
  check_type(w(slice(1, 8, 2), newaxis), "float32[4, 1, 10]");
  check_type(specify_shape(x, {3, -1}), "float32[3, 784]");
  check_type(arange(6), "int64[6]");
  check_type(arange(0, 1, 0.25), "float64[4]");
  check_type(drow() + dcol(), "float64[?, ?]");
  check_type(drow() + drow(), "float64[1, ?]");
  check_type(fmatrix() + w, "float32[784, 10]");
}

TEST_CASE("Mistakes that the types reveal throw where the node is built") {
  const Variable a = input({DType::Float32, {2, 3}}, "a"), b = input({DType::Float32, {4, 5}}, "b");
  const Variable v = dvector("v"), flags = vector("flags", DType::Bool);
  CHECK_ERROR_HERE(a + b, ShapeError, "add", "a (float32[2, 3])", "b (float32[4, 5])");
  CHECK_ERROR_HERE(dot(a, b), ShapeError, "dot", "3 and 4", "a (float32[2, 3])", "b (float32[4, 5])");
  CHECK_ERROR_HERE(where(a > 0, a, b), ShapeError, "where", "b (float32[4, 5])");
  CHECK_ERROR_HERE(mean(a, {.axis = 2}), ShapeError, "mean", "axis 2", "a (float32[2, 3])");
  CHECK_ERROR_HERE(sum(a, {.axis = {0, -2}}), ShapeError, "sum", "twice");
  CHECK_ERROR_HERE(softmax(a, {.axis = -3}), ShapeError, "softmax", "axis -3");
  CHECK_ERROR_HERE(argmax(a, {.axis = {0, 1}}), ValueError, "argmax", "one axis");
  CHECK_ERROR_HERE(reshape(a, {4, 2}), ShapeError, "reshape", "6 elements");
  CHECK_ERROR_HERE(reshape(a, {-1, -1}), ShapeError, "reshape", "only one");
  CHECK_ERROR_HERE(reshape(a, {1.5, 4}), TypeError, "reshape", "not an integer");
  CHECK_ERROR_HERE(transpose(a, {0}), ShapeError, "transpose", "[0]");
  CHECK_ERROR_HERE(squeeze(a, 0), ShapeError, "squeeze", "extent 2");
  CHECK_ERROR_HERE(broadcast_to(a, {3}), ShapeError, "broadcast_to", "a (float32[2, 3])");
  CHECK_ERROR_HERE(specify_shape(a, {2, 4}), ShapeError, "specify_shape", "3 where 4");
  CHECK_ERROR_HERE(concatenate({a, b}), ShapeError, "concatenate", "3 and 5");
  CHECK_ERROR_HERE(concatenate({a, v}), ShapeError, "concatenate", "rank");
  CHECK_ERROR_HERE(stack({}), ValueError, "stack", "nothing");
  CHECK_ERROR_HERE(zeros({-3}), ShapeError, "zeros", "-3");
  CHECK_ERROR_HERE(arange(0, 5, 0), ValueError, "arange", "step");
  CHECK_ERROR_HERE(v & v, TypeError, "v (float64[?])", "bit");
  CHECK_ERROR_HERE(-flags, TypeError, "flags (bool[?])");
  CHECK_ERROR_HERE(flags - flags, TypeError, "flags (bool[?])");
  CHECK_ERROR_HERE(v + Variable(), GraphError, "default-constructed");
}

template <class V>
concept AssignsToAnElement = requires(V x) { x[0] = 1; } || requires(V x) { x[0] += 1; };
template <class V>
concept TakesBareAxes = requires(V x) { sum(x, {0, 1}); };

TEST_CASE("NumPy's spellings that would do something else here are refused") {
  STATIC_REQUIRE_FALSE(AssignsToAnElement<Variable>);
  STATIC_REQUIRE_FALSE(TakesBareAxes<Variable>);
  const Variable x = dvector("x");
  CHECK_ERROR_HERE(x(slice(), none), TypeError, "newaxis");
  CHECK_ERROR_HERE(x[slice(0, shape(x, 0) / 2)], TypeError, "floor_div");
}

}  // namespace
}  // namespace kroton::testing
