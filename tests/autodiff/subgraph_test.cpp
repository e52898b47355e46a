// A subgraph means what its graph would mean written out, whether it is inlined or called.

#include "support/files_of_functions.h"
#include "support/heap.h"
#include "support/listings.h"
#include "support/random_graph.h"
#include "support/targets.h"

namespace kroton::testing {
namespace {

using V = const Variable&;
using Block = std::function<Variables(const Variables&)>;

/// Large enough to be worth calling. It has two results, and a shared variable that is no input.
struct Model {
  Variables block(const Variables& in) const {
    Variable h = in[0];
    for (int i = 0; i < 6; ++i) h = h + 0.1 * tanh(dot(h - mean(h, {.axis = -1, .keepdims = true}), in[1]) + bias);
    return {h, sum(square(h))};
  }

  Block as_subgraph(SubgraphOptions options = {}) const { return Subgraph({x, w}, block({x, w}), std::move(options)); }
  Block written_out() const { return std::bind_front(&Model::block, this); }

  Variable loss(const Block& apply, int count = 24) const {
    Variable h = x, total = 0.0;
    for (int i = 0; i < count; ++i) {
      const Variables results = apply({h, w * (1 + 0.01 * i)});
      h = results[0];
      if (i % 5 == 0) total += results[1];
    }
    return total + sum(sin(h));
  }

  Variable x = dmatrix("x");
  Variable w = dmatrix("w");
  Shared bias = shared(wavy({4}), "bias");
};

bool has_calls(const Function& f) { return debugprint(f).find(" gives:") != std::string::npos; }

void check_same(const Outputs& got, const Outputs& wanted, Location where = Location::current()) {
  for (std::size_t i = 0; i < wanted.size(); ++i) check_near(got[i], wanted[i], 1e-11, where);
}

TEST_CASE("A subgraph has the values and the derivatives of its graph") {
  IN_EVERY_MODE();
  const Model model;
  const auto with = [&](const Block& block) {
    const Variable loss = model.loss(block);
    Variables outputs = grad(loss, Variables{model.x, model.w, model.bias});
    outputs.insert(outputs.end(), {loss, Rop(loss, model.w, cos(model.w))});
    return outputs;
  };
  const Function reference = reference_function({model.x, model.w}, with(model.written_out()));
  const Function f = function({model.x, model.w}, with(model.as_subgraph({.recompute = GENERATE(false, true)})));
  // The third shape makes an extent free.
  for (const std::int64_t rows : {3, 5, 6})
    check_same(f(wavy({rows, 4}), wavy({4, 4})), reference(wavy({rows, 4}), wavy({4, 4})));
  CHECK_ERROR(f(wavy({3, 4}), wavy({5, 4})), ShapeError, "subgraph_test.cpp");
}

TEST_CASE("A subgraph has second derivatives, and works in a batch, a loop, a branch and another subgraph") {
  const Model model;
  const Variable xs = dtensor3("xs");
  const auto with = [&](const Block& block, bool nests) {
    const Variable loss = model.loss(block);
    const Block twice = [&](const Variables& in) { return block({block(in)[0], in[1]}); };
    const Variable looped = scan({.states = {model.x}, .steps = 3}, [&](const ScanStep& at) {
                              Variable h = at.states[0];
                              for (int i = 0; i < 20; ++i) h = block({h, model.w})[0];
                              return StepResults{.next = h};
                            }).last[0];
    const Variable nested = model.loss(nests ? Subgraph({model.x, model.w}, twice({model.x, model.w})) : twice, 12);
    return Variables{hessian_vector_product(loss, model.w, cos(model.w)),
                     grad(sum(vectorize(loss, {{model.x, xs}})), xs), grad(sum(looped), model.w), grad(nested, model.x),
                     ifelse(sum(model.x) > 100, block({model.x(slice(), 7)(slice(), newaxis), model.w})[1], loss)};
  };
  const List<In> inputs{model.x, model.w, xs};
  const std::vector arguments{wavy({3, 4}), wavy({4, 4}), wavy({2, 3, 4})};
  check_same(function(inputs, with(model.as_subgraph(), true)).call(arguments),
             reference_function(inputs, with(model.written_out(), false)).call(arguments));
}

TEST_CASE("Only a large subgraph that is applied often is called, and it prints, saves and exports") {
  const Model model;
  const Block block = model.as_subgraph({.name = "residual"});
  const Variable loss = model.loss(block);
  const Function f = function({model.x, model.w}, {loss, grad(loss, model.w)}, {.mode = Mode::FastRun});
  CHECK(has_calls(f));
  CHECK(!has_calls(function({model.x, model.w}, model.loss(block, 2), {.mode = Mode::FastRun})));
  const Block small = Subgraph({model.x, model.w}, {dot(model.x, model.w), sum(model.x)});
  CHECK(!has_calls(function({model.x, model.w}, model.loss(small, 100), {.mode = Mode::FastRun})));
  CHECK_THAT(debugprint(model.loss(block, 2)), ContainsSubstring("residual") && ContainsSubstring("tanh"));
  const Variable shorter = model.loss(block, 3);
  check_saved_and_exported(function({model.x, model.w}, {shorter, grad(shorter, model.w)}),
                           {wavy({3, 4}), wavy({4, 4})});
  const ScratchFolder folder;
  save_function(folder / "model", f);
  CHECK(has_calls(load_function(folder / "model")));
}

TEST_CASE("Random graphs and their gradients mean the same as subgraphs that are called") {
  int called = 0;
  for (const std::uint64_t seed : seeds(25)) {
    Random random(seed);
    const RandomGraph graph(random, 1, 2000);
    INFO("seed " << seed << "\n" << graph.describe(0));
    Variables leaves, floats;
    std::vector<Tensor> arguments;
    for (const Leaf& leaf : graph.shared_leaves)
      Shared(leaf.variable).set_value(random.whole_numbers(leaf.shape_in(0), leaf.dtype(), leaf.spread));
    for (const Leaf& leaf : graph.input_leaves) {
      leaves.push_back(leaf.variable);
      if (is_float(leaf.dtype())) floats.push_back(leaf.variable);
      arguments.push_back(random.whole_numbers(leaf.shape_in(0), leaf.dtype(), leaf.spread));
    }
    // A recomputation is called however small it is.
    const auto with_gradients = [&](Variables results) {
      Variable total = 0.0;
      for (V result : results) total += sum(square(cast(result, DType::Float64)));
      std::ranges::copy(grad(total, floats, {.disconnected_inputs = Policy::Ignore}), std::back_inserter(results));
      return results;
    };
    Outputs wanted;
    if (leaves.empty()) continue;
    if (is_refused([&] { wanted = reference_function(graph.inputs, with_gradients(graph.outputs)).call(arguments); }))
      continue;
    const Subgraph subgraph(leaves, graph.outputs, {.recompute = true});
    const Function f = TargetSettings().compile(graph.inputs, with_gradients(subgraph(leaves)));
    const Outputs got = f.call(arguments);
    for (std::size_t i = 0; i < got.size(); ++i) check_near(got[i], wanted[i], 1e-5);
    called += has_calls(f) ? 1 : 0;
  }
  CHECK(called >= 3);
}

TEST_CASE("Either rule of a subgraph gives both modes") {
  IN_EVERY_MODE();
  const Variable a = dvector("a"), b = dvector("b");
  // The rules are not the true derivatives, so that the results show that they were used.
  const SubgraphRule gradient = [](const Variables& in, const Variables& /*out*/, const Variables& given) {
    return Variables{10 * given[0] * in[1], given[0] + 2 * given[1]};
  };
  const SubgraphRule forward = [](const Variables& in, const Variables& /*out*/, const Variables& given) {
    return Variables{10 * given[0] * in[1] + given[1], 2 * given[1]};
  };
  const Subgraph pair(
      {a, b}, {a * b, a + b},
      GENERATE(false, true) ? SubgraphOptions{.gradient = gradient} : SubgraphOptions{.forward = forward});
  const Variables y = pair({a, b});
  check_values({{a, doubles({1, 2})}, {b, doubles({3, 4})}}, {{y[0], doubles({3, 8})},
                                                              {grad(sum(y[0] + y[1]), a), doubles({30, 40})},
                                                              {grad(sum(y[0] + y[1]), b), doubles({3, 3})},
                                                              {Rop(y[0], a, a), doubles({30, 80})}});
}

TEST_CASE("A subgraph's derivatives and its batched form are made once") {
  const Model model;
  const Variable xs = dtensor3("xs");
  const auto lines_for = [&](int count) {
    const Variable loss = model.loss(model.as_subgraph(), count);
    const std::string text =
        debugprint(Variables{grad(loss, model.w), Rop(loss, model.x, model.x), vectorize(loss, {{model.x, xs}})});
    return std::ranges::count(text.substr(text.find("\nwhere ")), '\n');
  };
  CHECK(lines_for(8) == lines_for(28));
}

TEST_CASE("Recomputing keeps only the inputs of each application") {
  const Model model;
  const auto megabytes = [&](bool recompute) {
    const Function f =
        function({model.x, model.w}, grad(model.loss(model.as_subgraph({.recompute = recompute}), 100), model.w),
                 {.mode = Mode::FastRun});
    const std::int64_t before = heap_bytes_in_use();
    f.compile({{10'000, 4}, {4, 4}});
    return static_cast<double>(heap_bytes_in_use() - before) / 1e6;
  };
  const double recomputed = megabytes(true);
  CHECK(recomputed > 100 * 0.32);
  CHECK(recomputed < megabytes(false) / 5);
}

TEST_CASE("A subgraph checks its inputs and its arguments") {
  const Variable x = dvector("x");
  const Subgraph doubled({x}, {2 * x});
  CHECK_ERROR_HERE(doubled({x, x}), TypeError, "1", "2");
  CHECK_ERROR_HERE(doubled({dmatrix("m")}), TypeError, "rank");
  CHECK_ERROR_HERE(Subgraph({x, x}, {x}), GraphError, "twice");
}

TEST_CASE("A subgraph's rule leaves the mixed derivatives in what it has captured right") {
  const Variable x = dscalar("x"), w = dscalar("w");
  const SubgraphRule rule = [](const Variables& /*in*/, const Variables& out, const Variables& given) {
    return Variables{given[0] * out[0]};
  };
  const Variable y =
      Subgraph({x}, {exp(x + w)},
               GENERATE(false, true) ? SubgraphOptions{.gradient = rule} : SubgraphOptions{.forward = rule})({x})[0];
  const Variables derivatives{grad(grad(y, w), x), grad(grad(y, x), w), grad(grad(y, w), w),
                              grad(Rop(y, w, 1 + 0 * w), x)};
  for (const Tensor& got : function({x, w}, derivatives)(0.2, 0.3)) check_near(got, Tensor(std::exp(0.5)), 1e-14);
}

TEST_CASE("A result of a subgraph that a condition guards is not computed") {
  const Model model;
  const Variable i = lscalar("i");
  const Subgraph block({model.x, i}, {model.block({model.x, model.w})[0], model.x(i, 0)});
  Variable h = model.x, total = 0.0;
  for (int application = 0; application < 40; ++application) {
    const Variables results = block({h, i});
    h = results[0];
    total += ifelse(i < 3, results[1], 0.0);
  }
  const Function f = function({model.x, model.w, i}, {total, h}, {.mode = Mode::FastRun});
  CHECK(has_calls(f));
  CHECK(f(wavy({3, 4}), wavy({4, 4}), 7)[0] == Tensor(0.0));
}

TEST_CASE("Stable forms reach across the edges of a subgraph, inlined or called") {
  using Unary = Variable (*)(V);
  const auto [inner, outer] = GENERATE(values<std::pair<Unary, Unary>>({
      {[](V z) { return sigmoid(z); }, [](V p) { return log(p) + log(1 - p); }},
      {[](V z) { return 1 / (1 + exp(-z)); }, [](V p) { return log(p); }},
      {[](V z) { return exp(z); }, [](V e) { return log(1 + e); }},
      {[](V z) { return 1 + exp(z); }, [](V e) { return log(e); }},
      {[](V z) { return softmax(z)(slice(), 1); }, [](V p) { return log(p); }},
      {[](V z) { return mean(exp(z), {1}); }, [](V e) { return log(e); }},
      {[](V z) { return ndtr(z); }, [](V p) { return log(1 - p); }},
  }));
  const int count = GENERATE(1, 24);
  const Model model;
  const auto with = [&](bool has_subgraphs) {
    const auto made = [&](const Variables& inputs, const Block& block) {
      return has_subgraphs ? Block(Subgraph(inputs, block(inputs))) : block;
    };
    const Variable given = input(inner(model.x).type());
    const Block ending = made({model.x}, [&](const Variables& in) {
      const Variable h = model.block({in[0], model.w})[0];
      return Variables{h, inner(2000 * h)};
    });
    const Block beginning = made({model.x, given}, [&](const Variables& in) {
      return Variables{model.block({in[0], model.w})[0], sum(outer(in[1])) * in[0](0, 0)};
    });
    Variable h = model.x, total = 0.0;
    for (int i = 0; i < count; ++i) {
      const Variables first = ending({h});
      const Variables second = beginning({first[0], inner(2000 * h)});
      total += sum(outer(first[1])) + second[1];
      h = second[0];
    }
    return function({model.x, model.w}, {total, grad(total, model.w)}, {.mode = Mode::FastCompile});
  };
  const Function f = with(true);
  CHECK(has_calls(f) == (count > 1));
  const Outputs wanted = with(false)(wavy({3, 4}), wavy({4, 4}));
  CHECK(all(isfinite(constant(wanted[1]))).eval() == Tensor(true));
  check_same(f(wavy({3, 4}), wavy({4, 4})), wanted);
}

TEST_CASE("An extent that a subgraph gives is the same for a whole batch") {
  const Variable v = dvector("v"), vs = dmatrix("vs");
  const Variables results = Subgraph({v}, {cos(v), shape(v, 0)})({v});
  const Variable batch = vectorize(results[0] * arange(results[1]), {{v, vs}});
  check_values({{vs, Tensor::zeros({2, 3})}}, {{batch, array({{0.0, 1.0, 2.0}, {0.0, 1.0, 2.0}})}});
}

}  // namespace
}  // namespace kroton::testing
