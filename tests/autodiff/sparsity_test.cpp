// Sparsity patterns, colouring, and sparse Jacobians and Hessians.

#include "autodiff/sparsity/coloring.h"
#include "support/helpers.h"

namespace kroton::testing {
namespace {

Variable fixed(const Shape& shape, const std::string& name = "x") { return input({DType::Float64, shape}, name); }

/// A row of 0s and 1s for each row of the pattern.
std::string picture(const SparseTensor& pattern) {
  const auto starts = pattern.row_starts.to_vector<int>();
  const auto columns = pattern.columns.to_vector<int>();
  std::string text;
  for (int row = 0; row < pattern.row_count(); ++row) {
    std::string line(pattern.column_count, '0');
    for (int at = starts[row]; at < starts[row + 1]; ++at) line[columns[at]] = '1';
    text += (row > 0 ? " " : "") + line;
  }
  return text;
}

TEST_CASE("a pattern follows indexing, products, batches, loops and branches") {
  const Variable x = fixed({4}), square = reshape(x, {2, 2}), which = lscalar("which"), member = fixed({2});
  const auto pattern = [&](const Variable& y) {
    return picture(jacobian_sparsity(y, x, {.disconnected_inputs = Policy::Ignore}));
  };
  CHECK(pattern(sin(x[slice(1, none)]) * x[slice(0, -1)]) == "1100 0110 0011");
  CHECK(pattern(x[constant(integers({3, 3, 0}))]) == "0001 0001 1000");
  CHECK(pattern(set_subtensor(x[1], x[3])) == "1000 0001 0010 0001");
  CHECK(pattern(pad(x[slice(0, 2)], {{1, 0}})) == "0000 1000 0100");
  CHECK(pattern(sum(square, {.axis = 0})) == "1010 0101");
  CHECK(pattern(max(square, {.axis = 1})) == "1100 0011");
  CHECK(pattern(cumsum(x)) == "1000 1100 1110 1111");
  CHECK(pattern(sort(square)) == "1100 1100 0011 0011");
  CHECK(pattern(square(slice(), which)) == "1100 0011");
  CHECK(pattern(dot(constant(array({{0., 2., 0., 1.}, {0., 0., 3., 0.}})), x)) == "0101 0010");
  CHECK(pattern(dot(square, fixed({2}, "other"))) == "1100 0011");
  CHECK(pattern(solve(fixed({2, 2}, "a"), square)) == "1010 0101 1010 0101");
  CHECK(pattern(vectorize(member[0] * member[1], {{member, square}})) == "1100 0011");
  CHECK(pattern(where(arange(4) < 2, x, x[0])) == "1000 0100 1000 1000");
  CHECK(pattern(ifelse(which > 0, x[0], x[2])) == "1010");
  CHECK(pattern(stack({stop_gradient(x[0]) * x[1], sum(x[x > 0])})) == "0100 1111");
  const auto delay = [](const ScanStep& at) {
    return StepResults{.next = at.slices[0], .collect = at.states[0] * at.slices[0]};
  };
  CHECK(pattern(scan({.sequences = {x}, .states = {1.0}}, delay).collected[0]) == "1000 1100 0110 0011");
  const auto shift = [](const ScanStep& at) {
    return StepResults{.next = concatenate({at.states[0][slice(1, none)], at.states[0][slice(-1, none)]}),
                       .until = at.states[0][0] > 0};
  };
  CHECK(pattern(scan({.states = {x}}, shift).last[0]) == "1111 0111 0011 0001");
  const auto crossed = [](const Variables&, const Variable&, const Variable& given) {
    return Variables(given[slice(none, none, -1)]);
  };
  CHECK(pattern(custom_grad(x, Variables(x), crossed)) == "0001 0010 0100 1000");
  CHECK(picture(hessian_sparsity(x[0] * x[1] + sin(x[2]) + x[3], x)) == "0100 1000 0010 0000");
}

TEST_CASE("the pattern of a convolution or a pooling is that of its dense Jacobian") {
  const JacobianOptions options{GENERATE(Direction::Forward, Direction::Reverse)};
  const Variable x = fixed({2, 4, 5, 6});
  const auto filters = [](const Shape& shape) { return constant(counting(shape)) + 1; };
  for (const Variable& y :
       {conv2d(x, filters({3, 4, 3, 2})),
        conv2d(x, filters({6, 2, 2, 3}), {.stride = {2, 1}, .padding = 1, .dilation = {1, 2}, .groups = 2}),
        avg_pool2d(x, {.window = 3, .stride = 2})}) {
    const Tensor dense = function({x}, jacobian(flatten(y), x) != 0)(counting({2, 4, 5, 6}))[0];
    const Tensor pattern = to_dense(constant(jacobian_sparsity(y, x, options))).eval();
    CHECK(pattern.to_vector<int>() == dense.to_vector<int>());
  }
}

Pattern pattern_where(int rows, int columns, const std::function<bool(int, int)>& has_entry) {
  Pattern pattern{columns};
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) {
      if (has_entry(row, column)) pattern.columns.push_back(column);
    }
    pattern.starts.push_back(static_cast<int>(pattern.columns.size()));
  }
  return pattern;
}

TEST_CASE("colouring takes the cheaper direction, and no dense line forces a colour for each variable") {
  const auto counts = [](const Compression& plan) { return std::pair(plan.columns.count, plan.rows.count); };
  const auto cheapest = [&](const Pattern& pattern) { return counts(compress(pattern, Direction::Cheaper)); };
  const Pattern band = pattern_where(500, 500, [](int i, int j) { return std::abs(i - j) <= 1; });
  const Pattern arrow = pattern_where(500, 500, [](int i, int j) { return i == j || i == 7 || j == 7; });
  CHECK(cheapest(band) == std::pair(3, 0));
  CHECK(cheapest(pattern_where(50, 500, [](int i, int j) { return j / 10 == i; })) == std::pair(0, 1));
  CHECK(cheapest(pattern_where(500, 50, [](int i, int j) { return i / 10 == j; })) == std::pair(1, 0));
  CHECK(cheapest(arrow) == std::pair(2, 1));
  CHECK(cheapest(pattern_where(300, 200, [](int, int) { return true; })) == std::pair(200, 0));
  CHECK(counts(compress(arrow, Direction::Reverse)) == std::pair(0, 500));
  CHECK(counts(compress_symmetric(arrow)) == std::pair(2, 0));
}

TEST_CASE("sparse Jacobians and Hessians have the dense ones' values, in every direction") {
  const Direction direction = GENERATE(Direction::Cheaper, Direction::Forward, Direction::Reverse);
  const Variable x = fixed({70}), hub = dscalar("hub");
  const Variable y = concatenate({sin(x[slice(1, none)] * hub) * x[slice(0, -1)], expand_dims(sum(exp(x / 70)), 0)});
  const Variable cost = sum(y[slice(0, -1)]) + hub * y[-1];
  // Its "Hessian" has a symmetric pattern, and is not symmetric.
  const Variable bent = cost + stop_gradient(hub) * sum(square(x));
  const auto joined = [&](const Variable& of) {
    const std::vector<Variable> blocks = jacobian(of, {x, hub});
    return concatenate({blocks[0], expand_dims(blocks[1], 1)}, {.axis = 1});
  };
  const auto slopes = [&](const Variable& of) { return concatenate({grad(of, x), expand_dims(grad(of, hub), 0)}); };
  const Function f = function({x, hub}, {to_dense(sparse_jacobian(y, {x, hub}, {direction})), joined(y),
                                         to_dense(sparse_hessian(cost, {x, hub}, {direction})), joined(slopes(cost)),
                                         to_dense(sparse_hessian(bent, {x, hub}, {direction})), joined(slopes(bent))});
  const Outputs got = f(cos(constant(counting({70}))).eval(), 0.75);
  for (int i = 0; i < 6; i += 2) check_close(got[i], got[i + 1]);
}

TEST_CASE("the derivatives of a formula over gathered rows are assembled from those of one row") {
  const Direction direction = GENERATE(Direction::Cheaper, Direction::Forward, Direction::Reverse);
  const Variable points = fixed({30, 2}), stiffness = dscalar("stiffness"), edge = fixed({2, 2});
  // Each point has many springs, and some springs join a point to itself.
  const Variable ends = constant((reshape(square(arange(200)), {100, 2}) % 30).eval());
  const Variable force = vectorize(sin(edge[0] * edge[1][slice(none, none, -1)]) * stiffness, {{edge, points[ends]}});
  const Variable y = concatenate({flatten(force), points[3]}), cost = sum(exp(y));
  const SparseMatrix slopes = sparse_jacobian(y, points, {direction}),
                     curvatures = sparse_hessian(cost, points, {direction});
  const Variable dense = reshape(jacobian(y, points), {-1, 60});
  const Outputs got = function(
      {points, stiffness}, {to_dense(slopes) - dense, to_dense(curvatures) - reshape(hessian(cost, points), {60, 60}),
                            grad(sum(square(slopes.values)) - sum(square(dense)), points)})(
      cos(constant(counting({30, 2}))).eval(), 0.75);
  for (const Tensor& difference : got) CHECK(max(abs(constant(difference))).eval().item<double>() < 1e-12);
  CHECK(curvatures.columns.eval() == hessian_sparsity(cost, points, {direction}).columns);
}

TEST_CASE("a sparse Jacobian's values differentiate, and an infinite slope stays in its own entry") {
  IN_EVERY_MODE();
  const Variable x = fixed({3});
  const SparseMatrix slopes = sparse_jacobian(sqrt(x), x);
  check_values({{x, doubles({0, 1, 4})}}, {{slopes.values, doubles({infinity, 0.5, 0.25})},
                                           {grad(sum(slopes.values), x), doubles({-infinity, -0.25, -1.0 / 32})},
                                           {sparse_hessian(sum(x), x).values, Tensor::zeros({0})}});
}

TEST_CASE("a constant's zeros keep an infinite slope from the other entries") {
  IN_EVERY_MODE();
  const Variable x = fixed({3}), identity = constant(eye(3).eval());
  for (const Direction direction : {Direction::Forward, Direction::Reverse}) {
    for (const Variable& y : {dot(identity, sqrt(x)), sum(identity * sqrt(x), {.axis = 1}), sqrt(dot(x, identity))})
      check_values({{x, doubles({0, 1, 4})}},
                   {{sparse_jacobian(y, x, {direction}).values, doubles({infinity, 0.5, 0.25})}});
  }
}

TEST_CASE("positions that follow from an unknown extent may be anywhere") {
  const Variable x = fixed({50}), other = dvector("other"), y = square(x[arange(40) + shape(other, 0)]);
  const Outputs got =
      function({x, other}, {to_dense(sparse_jacobian(y, x)), jacobian(y, x)})(counting({50}), counting({7}));
  CHECK(got[0] == got[1]);
}

TEST_CASE("a pattern needs fixed shapes, and a size within the limit") {
  IN_EVERY_MODE();
  const Variable open = dvector("open"), x = fixed({100'000});
  CHECK_ERROR(sparse_jacobian(open * 2, open), ShapeError, "open", "not known");
  CHECK_ERROR(sparse_jacobian(x[x > 0], x), ShapeError, "not known");
  CHECK_THROWS_WITH(jacobian_sparsity(x * sum(x), x), ContainsSubstring("not sparse"));
  const Shared weights = shared(doubles({1, 2, 3}), "weights");
  const Function f = function({}, sparse_jacobian(square(weights), weights).values);
  CHECK(f()[0] == doubles({2, 4, 6}));
  weights.set_value(doubles({1, 2, 3, 4}));
  CHECK_THROWS_AS(f(), ShapeError);
}

TEST_CASE("Jacobians and Hessians of lists are those of each variable") {
  const Direction direction = GENERATE(Direction::Cheaper, Direction::Forward, Direction::Reverse);
  const Variable m = dmatrix("m"), v = dvector("v"), s = dscalar("s"), y = tanh(dot(m, v) * s), cost = sum(y * y);
  const Variables wrt{m, v, s};
  Variables together, apart;
  for (const Variable& block : jacobian(y, wrt, {direction})) together.push_back(block);
  for (const Variable& x : wrt) apart.push_back(jacobian(y, x));
  for (const std::vector<Variable>& row : hessian(cost, wrt, {direction}))
    together.insert(together.end(), row.begin(), row.end());
  for (const Variable& x : wrt) {
    for (const Variable& other : wrt) apart.push_back(jacobian(grad(cost, x), other));
  }
  const std::vector<Tensor> arguments{(constant(counting({23, 3})) / 100).eval(), doubles({0.5, -1, 0.25}),
                                      Tensor(0.75)};
  const Outputs got = function({m, v, s}, together).call(arguments);
  const Outputs want = function({m, v, s}, apart, {.mode = Mode::FastCompile}).call(arguments);
  for (std::size_t i = 0; i < want.size(); ++i) {
    REQUIRE(got[i].shape() == want[i].shape());
    // Some elements are small differences of larger terms.
    CHECK(all(abs(constant(got[i]) - constant(want[i])) <= 1e-14 * max(abs(constant(want[i])))).eval() == Tensor(true));
  }
}

}  // namespace
}  // namespace kroton::testing
