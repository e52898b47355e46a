// The samples that build, differentiate and call graphs.

#include "graphs-1.inc"
#include "manual/sample.h"

namespace {

#include "errors-2.inc"

SAMPLE("tutorial") {
#include "tutorial-1.inc"
#include "tutorial-2.inc"
#include "tutorial-3.inc"
#include "tutorial-4.inc"
#include "tutorial-5.inc"
#include "tutorial-6.inc"
#include "tutorial-7.inc"
  CHECK_THAT(printed(), StartsWith("[1, 0.36"));
  const auto is_about = [](const kr::Tensor& got, const kr::Tensor& quoted) {
    return kr::max(kr::abs(kr::constant(got) - quoted)).eval().item<double>() < 5e-4;
  };
  CHECK(is_about(p.get_value(), doubles({2.003, 0.501})));
  CHECK(is_about(error_bars(times, values)[0], doubles({0.022, 0.011})));
  CHECK_THAT(printed(), ContainsSubstring("]\n10\ntutorial.md:") && ContainsSubstring("5 and 2"));
  CHECK(std::filesystem::exists("decay.h"));
}

SAMPLE("configuration") {
#include "configuration-1.inc"
#include "configuration-2.inc"
  check_type(kr::vector("x"), "float32[?]");
  CHECK(kr::function({kr::vector("x")}, {}, {.on_unused_input = kr::Policy::Warn}).mode() == kr::Mode::Debug);
  CHECK_THAT(printed(), StartsWith("model: "));
}

SAMPLE("debugging") {
  const auto x = kr::dvector("x");
  const auto guarded = [&] {
#include "debugging-1.inc"
  };
  CHECK_ERROR(guarded(), kr::NonFiniteError, "gradient of sqrt");

  const auto cost = kr::sum(x);
  const std::vector batches{doubles({1, 2}), doubles({3, 4})};
#include "debugging-2.inc"
  CHECK(f.profile().calls == 2);
}

SAMPLE("derivatives") {
#include "derivatives-1.inc"
#include "derivatives-3.inc"
  check_close(each.eval({{batch, kr::array({{1.0, 0.0}, {0.0, 1.0}})}}), kr::array({{2.0, 0.0}, {0.0, 4.0}}));
}

SAMPLE("derivatives by rules") {
#include "derivatives-2.inc"
  const auto y = kr::where(x > 0, root, 0);
  kr::testing::check_values({{x, doubles({0, 4})}},
                            {{kr::grad(kr::sum(y), x), doubles({0, 0.25})}, {kr::Rop(y, x, x), doubles({0, 1})}});
}

SAMPLE("derivatives as numbers") {
  const kr::Shared w = kr::shared(doubles({1, 2})), b = kr::shared(1.0);
  const auto cost = kr::sum(kr::exp(w)) + 3 * b;
#include "derivatives-4.inc"
  CHECK(value == 2);
  CHECK(gradient == std::vector<double>{1, 1, 3});
}

SAMPLE("sparse") {
#include "sparse-1.inc"
#include "sparse-2.inc"
  CHECK(columns.size() == 1998);
  CHECK(row_starts.at<int>({1}) == 2);
  CHECK(f(kr::Tensor::ones({1000}))[0].at<double>({1}) == 2);
  CHECK(result[0] == doubles({15, 20}));
}

SAMPLE("errors") {
#include "errors-1.inc"
  CHECK_THAT(printed(), ContainsSubstring("index 2 is out of range"));
  check_close(total.get_value(), 0.0);
  CHECK_ERROR_HERE(swish(kr::Variable()), kr::GraphError, "swish");
}

SAMPLE("extending") {
  const auto x = kr::dvector("x"), scale = kr::dscalar("scale");
#include "extending-1.inc"
#include "extending-2.inc"
#include "extending-3.inc"
#include "extending-4.inc"
#include "extending-5.inc"
  CHECK(printed() == "(mish(x) + 1)");
  const kr::Tensor at = doubles({0, 3});
  check_close(kr::grad(kr::sum(hypot(x, 0.0)), x).eval({{x, at}}), doubles({0, 1}));
  check_close(results[0].eval({{x, at}, {scale, 2.0}}), doubles({0, 6}));
  kr::verify_grad(
      [&](const kr::Variables& in) {
        const auto out = running_total(in[0], in[1]);
        return out[0] * out[1];
      },
      {at, 2.0});
  CHECK_THAT(kr::debugprint(f), !ContainsSubstring("cos"));
  CHECK_THAT(kr::debugprint(kr::function({x}, kr::sum(-x), {.rewrites = {negation_out}})),
             ContainsSubstring("neg : float64[]"));
}

SAMPLE("functions") {
#include "functions-1.inc"
  CHECK(first == 5);
  check_close(w.get_value(), doubles({1, 2}));
#include "threads-1.inc"
  replica(doubles({3, 4}), 0.5);
  check_close(own.get_value(), doubles({3, 4}));
  check_close(w.get_value(), doubles({1, 2}));
}

SAMPLE("functions with default updates") {
#include "functions-2.inc"
  check_close(seen.get_value(), 3.0);
  seen.set_default_update(seen + 1);
  CHECK_ERROR(kr::function({x}, y + seen), kr::GraphError, "both a default update and one from with_update");
}

SAMPLE("functions that do not allocate") {
#include "functions-3.inc"
  check_close(outputs[0], kr::Tensor::zeros({6}));
}

SAMPLE("gradients") {
  SECTION("of a cost") {
#include "gradients-1.inc"
    check_close(hessian_times_v.eval({{x, doubles({1, 2})}, {v, doubles({1, 0})}}), doubles({2, 4}));
  }
  SECTION("that are given") {
#include "gradients-2.inc"
    check_close(v_times_jacobian.eval({{x, doubles({0})}, {v, doubles({3})}}), doubles({3}));
    check_close(kr::grad(kr::sum(straight_through), x).eval({{x, doubles({0.3})}}), doubles({1}));
  }
  SECTION("through where") {
#include "gradients-3.inc"
    CHECK(printed() == "[0, 0, 0.25]");
  }
}

SAMPLE("graphs") {
#include "graphs-2.inc"
#include "graphs-3.inc"
#include "graphs-4.inc"
  check_type(x, "float32[?, ?]");
  check_type(mask, "bool[?]");
  check_type(images, "float32[?, 784]");
  check_close(copy, doubles({3, 4, 5}));
  kr::function({}, calls)();
  CHECK(calls.get_value().item<int>() == 1);
  CHECK(state == std::vector<double>{2, 4, 6});
}

SAMPLE("loops") {
  const auto i = kr::lscalar("i"), swaps = kr::lscalar("swaps");
  const kr::Variable first_two = integers({0, 1}), a = kr::constant(1.0), b = kr::constant(2.0);
#include "loops-1.inc"
#include "loops-2.inc"
#include "loops-3.inc"
  check_close(run.last[0].eval({{x, doubles({4, 8})}, {decay, 0.5}}), 5.0);
  CHECK(fibonacci.last[0].eval().item<int>() == 89);
  check_close(element.eval({{x, doubles({4})}, {i, std::int64_t{1}}}), -1.0);
  check_close(both[0].eval({{swaps, std::int64_t{1}}}), 2.0);
}

SAMPLE("ops") {
#include "ops-1.inc"
  check_close(kr::function({x}, by_shape)(doubles({1, 2, 3}))[0], doubles({2, 3, 4}));
  CHECK_THROWS_AS(kr::function({x, n}, by_value)(doubles({1, 2, 3}), 1), kr::ShapeError);
}

SAMPLE("printing") {
  const auto x = kr::dvector("x");
  const kr::Shared w = kr::shared(doubles({1, 2}), "w");
#include "printing-1.inc"
  CHECK_THAT(page("docs/printing.md"), ContainsSubstring("```\n" + printed()));
}

SAMPLE("random") {
#include "random-1.inc"
  CHECK(kr::mean(dropped).eval({{x, kr::Tensor::ones({100, 100})}}).item<double>() == Approx(1).margin(0.03));
}

SAMPLE("subgraphs") {
#include "subgraphs-1.inc"
#include "subgraphs-2.inc"
  check_close(gradients(kr::Tensor::ones({3, 4}))[49], kr::Tensor::full({4, 4}, 3.0));
  check_close(slope.eval({{a, doubles({0.2, 1.7})}}), doubles({3, 3}));
}

SAMPLE("equations") {
#include "equations-1.inc"
#include "equations-2.inc"
  const kr::Outputs found = f(1 - 0.6 * std::sin(1.0));
  CHECK(found[0].item<double>() == Approx(1));
  CHECK(found[1].item<double>() == Approx(1 / (1 - 0.6 * std::cos(1.0))));
  check_type(path, "float64[101, 2]");
  CHECK(sensitivity.eval({{damping, 0.0}}).item<double>() == Approx(std::sin(10.0) / 2 - 5 * std::cos(10.0)));
}

SAMPLE("fft") {
#include "fft-1.inc"
#include "fft-2.inc"
  check_close(f(doubles({3, 1, 3, 1, 3, 1, 3, 1}))[0], kr::Tensor::full({8}, 2.0));
  CHECK(first_harmonic == 4.0);
}

SAMPLE("rewrites") {
  const auto x = kr::dvector("x"), y = -(-x);
  const std::string trace = kr::testing::printed_by([&] {
#include "rewrites-1.inc"
  });
  CHECK_THAT(trace, ContainsSubstring("double negation"));
}

SAMPLE("linear algebra") {
#include "linalg-1.inc"
#include "linalg-2.inc"
  const kr::Tensor pair = doubles({1, -1}).reshape({2, 1, 1});
  check_close(log_density.eval({{covariances, pair}}), doubles({0, -HUGE_VAL}));
  check_close(kr::grad(kr::sum(log_density), covariances).eval({{covariances, pair}}),
              doubles({-0.5, 0}).reshape({2, 1, 1}));
  check_close(stiffness(0, 1, 1, 0).eval({{deformation, kr::eye(3).eval()}}), 1.0);
}

SAMPLE("stable forms") {
#include "stable-forms-1.inc"
  check_close(slope.eval({{x, -1000.0}}), 1.0);
  check_close(kr::grad(kr::log(p), p).eval({{x, 0.0}}), 2.0);
  CHECK_ERROR(kr::grad(slope, p), kr::GradientError, "skips");
  CHECK_ERROR(kr::function({p, x}, slope), kr::GraphError, "skips");
}

SAMPLE("tensors") {
  const void* seen = nullptr;
  const auto f = [&](const kr::Tensor& argument) { seen = argument.data<float>().data(); };
#include "tensors-1.inc"
#include "tensors-2.inc"
  check_type(s, "float64[]");
  check_type(m, "float32[2, 2]");
  check_type(v, "int32[3]");
  check_type(z, "float32[60, 784]");
  CHECK(seen == pixels.data());
}

}  // namespace
