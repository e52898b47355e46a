// Random programs of small vectors and matrices: their unrolled code, and the sparse forms of their derivatives.

#include "property/trial.h"
#include "support/random_graph.h"
#include "support/random_loops.h"

namespace kroton::testing {
namespace {

/// A small vector, computed from `pool`'s by one of the ops that geometry is written in. Whole numbers stay whole.
Variable random_vector(Random& random, const std::vector<Variable>& pool) {
  const Variable& a = pool[random.below(pool.size())];
  const Variable& b = pool[random.below(pool.size())];
  const std::int64_t length = a.type().shape[0];
  const auto element = [&](const Variable& x) { return x[random.below(x.type().shape[0])]; };
  const auto positions = [&] {
    std::vector<std::int64_t> list(random.between(2, 5));
    for (std::int64_t& position : list) position = random.below(length);
    return constant(Tensor(list));
  };
  switch (random.below(10)) {
    case 0:
      return stack({element(a) * element(b), element(b), -element(a)});
    case 1:
      return concatenate({a[slice(0, 1)], b[slice(0, 2)], zeros({1}, a.dtype())});
    case 2:
      return a[positions()];
    case 3:
      return inc_subtensor(a[positions()], element(b));
    case 4:
      return set_subtensor(a[random.below(length)], sum(b));
    case 5:
      return dot(clip(outer(a, b), -3, 3), constant(random.whole_numbers(b.type().shape, a.dtype(), 1)));
    case 6:
      return where(a > element(b), a, element(b) * 2);
    case 7:
      return a[slice(none, none, -1)] - sum(abs(b));
    case 8:
      return sum(reshape(tile(a, {2}) * element(b), {2, length}), {.axis = 0});
    default:
      return pad(a[slice(0, 2)], {{1, 1}}) + element(b);
  }
}

TEST_CASE("random programs of small vectors, and their Jacobians, keep their values in a batch and alone") {
  check_trials(30, "vectors of", "", [](Trial& trial) {
    Random& random = trial.random;
    const std::int64_t rows = random.pick({0, 0, 33, 64, 100, 1031}), length = random.between(2, 6);
    const Variable x = rows == 0 ? trial.whole_numbers({length}, DType::Float64) : input({DType::Float64, {length}});
    std::vector<Variable> pool{x, trial.whole_numbers({3}, DType::Float64)};
    for (int count = random.between(3, 12); count > 0; --count) {
      const Variable next = random_vector(random, pool);
      const Function measure =
          function({x, pool[1]}, next, {.on_unused_input = Policy::Ignore, .mode = Mode::FastCompile});
      pool.push_back(clip(specify_shape(next, measure.compile({{length}, {3}})[0].shape()), -9, 9));
    }
    const Variable y = concatenate({pool.back(), pool.end()[-2]});
    const JacobianOptions options{random.pick({Direction::Forward, Direction::Reverse}), Policy::Ignore};
    const Variables outputs{y, jacobian(y, x, options), hessian(sum(y * y), x, options)};
    return trial.check(rows == 0
                           ? outputs
                           : Variables(vectorize(outputs, {{x, trial.whole_numbers({rows, length}, DType::Float64)}})));
  });
}

TEST_CASE("random sparse products equal the dense ones") {
  check_trials(16, "threads within a matrix", "", [](Trial& trial) {
    Random& random = trial.random;
    const std::int64_t rows = random.pick({1, 7, 5000}), columns = random.pick({1, 9, 300});
    const DType dtype = random.pick({DType::Float32, DType::Float64, DType::Int32});
    std::vector<std::int32_t> starts{0}, places;
    for (std::int64_t row = 0; row < rows; ++row) {
      for (int count = random.pick({0, 1, 3, 20}); count > 0; --count) places.push_back(random.below(columns));
      starts.push_back(static_cast<std::int32_t>(places.size()));
    }
    const SparseMatrix a{trial.argument(starts), trial.argument(places),
                         trial.whole_numbers({std::ssize(places)}, dtype), columns};
    const Variable b =
        trial.whole_numbers(random.percent(40) ? Shape{columns} : Shape{columns, random.pick({2, 16, 37, 270})}, dtype);
    return trial.check({dot(a, b), dot(to_dense(a), b) - dot(a, b)});
  });
}

/// The sparse matrix must hold every element of the dense one that is not 0.
void check_sparse(const Variables& leaves, const std::vector<Tensor>& arguments, const SparseMatrix& sparse,
                  const Variable& dense) {
  const Outputs got = reference_function(leaves, {to_dense(sparse), dense}).call(arguments);
  const double tolerance = dense.dtype() == DType::Float32 ? 1e-5 : 1e-9;
  const auto is_close = [&](double a, double b) {
    return a == b || (std::isnan(a) && std::isnan(b)) || (a != 0 && std::abs(a - b) <= tolerance * (1 + std::abs(b)));
  };
  INFO("got " << got[0] << ", wanted " << got[1]);
  CHECK(std::ranges::equal(got[0].to_vector<double>(), got[1].to_vector<double>(), is_close));
}

TEST_CASE("random loops have the values of their dense Jacobians and Hessians in the sparse ones") {
  for (const std::uint64_t seed : seeds(16)) {
    CAPTURE(seed);
    Random random(seed);
    const std::int64_t width = random.pick({1, 2, 5}), length = random.between(0, 4);
    Variables leaves;
    std::vector<Tensor> arguments;
    for (const Shape& shape :
         {Shape(), Shape{width}, Shape{width}, Shape{2, width}, Shape{length}, Shape{length, width}}) {
      leaves.push_back(input({DType::Float64, shape}));
      arguments.push_back(random.fractions(shape, DType::Float64, 1));
    }
    leaves.push_back(lscalar());
    arguments.emplace_back(random.between(0, 4));
    const Variables results = random_program(
        random.bits(), {leaves[0], leaves[1], leaves[2], leaves[3], leaves[4], leaves[5], leaves[6]}, ControlFlow());
    const Variable y = concatenate({flatten(results[0]), results[1], flatten(results[2])});
    const Variable x = leaves[random.pick({1, 3, 5})];
    const JacobianOptions options{random.pick({Direction::Cheaper, Direction::Reverse}), Policy::Ignore};
    check_sparse(leaves, arguments, sparse_jacobian(y, x, options), jacobian(y, x, options));
    if (seed % 2 == 0)
      check_sparse(leaves, arguments, sparse_hessian(sum(sin(y)), x, options), hessian(sum(sin(y)), x, options));
  }
}

TEST_CASE("random graphs have every nonzero of their dense Jacobians and Hessians in the sparse ones") {
  int tried = 0;
  int checked = 0;
  for (const std::uint64_t seed : seeds(300)) {
    Random random(seed);
    const RandomGraph graph(random, 1, random.pick({12, 40}));
    CAPTURE(seed, graph.describe(0));
    // A pattern needs every extent.
    Replacements fixed;
    Variables leaves, wrt;
    std::vector<Tensor> arguments;
    for (const std::vector<Leaf>* list : {&graph.input_leaves, &graph.shared_leaves}) {
      for (const Leaf& leaf : *list) {
        const Variable own = leaves.emplace_back(input({leaf.dtype(), leaf.shape_in(0)}));
        fixed.emplace_back(leaf.variable, own);
        arguments.push_back(random.whole_numbers(leaf.shape_in(0), leaf.dtype(), leaf.spread));
        if (is_float(leaf.dtype()) && arguments.back().size() > 0) wrt.push_back(own);
      }
    }
    if (wrt.empty() || !is_float(graph.outputs.front().dtype())) continue;
    ++tried;
    const Variable x = random.pick(wrt), y = flatten(clone_replace(graph.outputs.front(), fixed));
    const JacobianOptions options{random.pick({Direction::Forward, Direction::Reverse}), Policy::Ignore};
    try {
      const auto check = [&] {
        check_sparse(leaves, arguments, sparse_jacobian(y, x, options), jacobian(y, x, options));
        check_sparse(leaves, arguments, sparse_hessian(sum(y * y), x, options), hessian(sum(y * y), x, options));
      };
      checked += is_refused(check) ? 0 : 1;
    } catch (const ShapeError& error) {
      CHECK_THAT(error.what(), ContainsSubstring("not known before the call"));
    }
  }
  CHECK(2 * checked > tried);
}

}  // namespace
}  // namespace kroton::testing
