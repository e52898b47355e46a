// `blame_rule`: bisects the applications of rewrite rules to find the first application that changes the results.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "debug/mismatch/blame.h"
#include "ops/core/pass_through.h"
#include "ops/core/unique_op.h"
#include "rewrite/pipeline.h"

namespace kroton {
namespace {

/// Its inputs are a variable and the replacement that a rule proposes. It makes a run compute both, at every step of a
/// loop.
class Probe final : public PassThrough, public UniqueOp {
 public:
  std::string_view name() const override { return "probe"; }
  bool always_depends_on_values() const override { return true; }
};

/// Decides the result of each application of a rule. Applications are numbered from 0. See `RewriteControl::Reviewer`.
using Review = std::function<Variable(int number, const RewriteReport&)>;

/// Repeats the function's rewriting. Stabilisation is not reviewed, because the reference result includes it.
std::vector<Variable> rewritten(const FunctionGraph& graph, const Review& review) {
  const RewriteControl plain = graph.control.unobserved();
  RewriteControl reviewed = plain;
  int applications = 0;
  reviewed.set_reviewer([&](const RewriteReport& report) { return review(applications++, report); });
  return optimize(stabilize(apply_users_rules(graph.written, graph.users_rules, reviewed), plain), reviewed);
}

bool is_sound(const ReferenceResult& expected, const std::vector<Variable>& results) {
  const ReferenceCall call(expected.graph().leaves, results);
  return !expected.mismatch_with(attempt([&] { return call.run(expected.leaves()); }));
}

bool is_sound_after(const ReferenceResult& expected, int applications) {
  return is_sound(expected, rewritten(expected.graph(), [&](int number, const RewriteReport& report) {
                    return number < applications ? report.after : Variable();
                  }));
}

struct Gap {
  /// The relative difference. It is infinite if the shapes differ, or if the values differ and one is not finite.
  double size = 0;
  std::int64_t element = 0;
};

/// A gap replaces an earlier gap in the message only if it is this many times wider. So the message shows the first
/// real difference, and not the rounding errors before it.
constexpr double much_wider = 1024;

Gap gap_between(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape()) return {HUGE_VAL};
  const std::vector<double> xs = a.to_vector<double>();
  const std::vector<double> ys = b.to_vector<double>();
  Gap gap;
  for (std::int64_t i = 0; i < std::ssize(xs); ++i) {
    const double x = xs[i];
    const double y = ys[i];
    if (x == y || (std::isnan(x) && std::isnan(y))) continue;
    const bool are_finite = std::isfinite(x) && std::isfinite(y);
    const double size = are_finite ? std::abs(x - y) / std::max(std::abs(x), std::abs(y)) : HUGE_VAL;
    if (size > much_wider * gap.size) gap = {size, i};
  }
  return gap;
}

std::string accusation(const ReferenceResult& expected, int culprit) {
  std::string charge;
  Origin origin;
  const std::vector<Variable> probed = rewritten(expected.graph(), [&](int number, const RewriteReport& report) {
    if (number != culprit) return number < culprit ? report.after : Variable();
    const Apply& node = report.before.node();
    origin = node.origin();
    charge = fmt::format("the rewrite \"{}\" turns {} into {}", report.name, brief(report.before), brief(report.after));
    // Probe a copy of the variable, because the rewriter is about to record the probe as the variable's replacement.
    return apply<Probe>({node.with_inputs(node.inputs())->output(report.before.index()), report.after});
  });

  const Site site(origin);
  std::string text = at_current_site(charge);
  double widest = 0;
  const auto watch = [&](const Apply& node, const Evaluation& evaluation) {
    primitive_of(node).evaluate(evaluation);
    if (op_as<Probe>(node.output()) == nullptr) return;
    const Tensor& before = evaluation.input(0);
    const Tensor& after = evaluation.input(1);
    const Gap gap = gap_between(before, after);
    if (gap.size <= much_wider * widest) return;
    widest = gap.size;
    text =
        at_current_site(charge + ", and " + difference_text("it", gap.element, after, "afterwards", before, "before"));
  };
  attempt([&] { return ReferenceCall(expected.graph().leaves, probed).run(expected.leaves(), watch); });
  return text;
}

}  // namespace

std::optional<std::string> blame_rule(const ReferenceResult& expected) {
  int unsound = 0;
  const std::vector<Variable> whole = rewritten(expected.graph(), [&](int number, const RewriteReport& report) {
    unsound = number + 1;
    return report.after;
  });
  int sound = 0;
  if (is_sound(expected, whole) || !is_sound_after(expected, sound)) return std::nullopt;
  while (unsound - sound > 1) {
    const int middle = std::midpoint(sound, unsound);
    if (is_sound_after(expected, middle)) {
      sound = middle;
    } else {
      unsound = middle;
    }
  }
  return accusation(expected, sound);
}

}  // namespace kroton
