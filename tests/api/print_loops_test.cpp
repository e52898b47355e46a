// Loops and branches in formulas, trees and pictures.

#include <sstream>

#include "support/helpers.h"

namespace kroton::testing {
namespace {

/// A loop with a branch in its body, and an invariant outside both.
struct Model {
  Variable xs = dvector("xs"), h = dscalar("h"), w = dscalar("w");
  Variable last =
      foldl([this](const Variable& state, const Variable& x) { return ifelse(x > 0, sin(state), cos(state)) * exp(w); },
            xs, h);
};

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream in(text);
  for (std::string line; std::getline(in, line);) lines.push_back(line);
  return lines;
}

std::string line_with(const std::string& text, const std::string& part) {
  const std::vector<std::string> lines = lines_of(text);
  const auto found =
      std::ranges::find_if(lines, [&](const std::string& line) { return line.find(part) != std::string::npos; });
  REQUIRE(found != lines.end());
  return *found;
}

/// The first word of the label of each cluster around the op's box, outermost first.
std::string clusters_around(const std::string& dot, const std::string& op) {
  std::vector<std::string> open;
  for (const std::string& line : lines_of(dot)) {
    if (line.starts_with("  label=\"")) open.push_back(line.substr(9, line.find(' ', 9) - 9));
    if (line == "  }") open.pop_back();
    if (line.find("[label=\"" + op + "\"") == std::string::npos) continue;
    return std::accumulate(open.begin(), open.end(), std::string(),
                           [](const auto& a, const auto& b) { return a + "/" + b; });
  }
  return "not drawn";
}

TEST_CASE("A formula binds each loop's step and states, and marks what is defined for each step") {
  CHECK(pp(Model().last) ==
        "t1 = (ifelse((xs[step] > 0), sin(state), cos(state)) * exp(w))  for each step\n"
        "scan(step < shape(xs, axis=0), state = h -> t1, collect=[step, t1]).0");

  const Variable m = dmatrix("m"), c = scalar("c", DType::Bool);
  const auto total = [](const Variable& row) {
    return foldl([](const Variable& a, const Variable& b) { return a + b; }, row, constant(0.0));
  };
  CHECK_THAT(pp(map(total, m)), ContainsSubstring("m[step][step#2]"));
  CHECK(pp(ifelse(c, {m, -m}, {exp(m), m})[1]) == "ifelse(c, [m, (-m)], [exp(m), m]).1");
}

TEST_CASE("A tree marks each node's body or side, each operand's role, and each kernel's loop") {
  const Model model;
  const std::string tree = debugprint(model.last);
  const std::string loop = tree.substr(0, tree.find('.'));
  CHECK_THAT(line_with(tree, " mul"), ContainsSubstring("next 0: ") && ContainsSubstring("[body of " + loop + "]"));
  CHECK_THAT(line_with(tree, " sin"), ContainsSubstring("then: ") && ContainsSubstring("[then of #"));
  CHECK_THAT(line_with(tree, " cos"), ContainsSubstring("else: ") && ContainsSubstring("[else of #"));
  CHECK(line_with(tree, " exp").ends_with("exp : float64[]"));

  const std::string compiled = debugprint(function({model.xs, model.h, model.w}, model.last));
  const auto heading_of = [&](const std::string& op) {
    const std::size_t start = compiled.rfind("\nkernel", compiled.rfind(op));
    return compiled.substr(start, compiled.find(':', start) - start);
  };
  CHECK(heading_of(" sin").ends_with("(in a loop)"));
  CHECK_FALSE(heading_of(" exp").ends_with("(in a loop)"));
}

TEST_CASE("A picture nests kernels in sides, and sides in bodies") {
  const Model model;
  const std::string written = to_dot(model.last);
  CHECK(clusters_around(written, "mul") == "/body");
  CHECK(clusters_around(written, "sin") == "/body/then");
  CHECK(clusters_around(written, "cos") == "/body/else");
  CHECK(clusters_around(written, "exp").empty());

  const std::string compiled = to_dot(function({model.xs, model.h, model.w}, model.last));
  CHECK(clusters_around(compiled, "sin") == "/body/then/kernel");
  CHECK(clusters_around(compiled, "exp") == "/kernel");
}

TEST_CASE("Dumps do not depend on the loops that were made before, and two loops stay two") {
  const auto dumps = [] {
    const Model model;
    const Variable slope = grad(model.last, model.w);
    return pp(slope) + debugprint(slope) + to_dot(function({model.xs, model.h, model.w}, slope));
  };
  CHECK(dumps() == dumps());

  const Variable n = lscalar("n");
  const Variable table = scan({.steps = n}, [&](const ScanStep& outer) {
                           const auto body = [&](const ScanStep& inner) {
                             return StepResults{.collect = 10 * outer.number + inner.number};
                           };
                           return StepResults{.collect = scan({.steps = n}, body).collected[0]};
                         }).collected[0];
  check_close(function({n}, table)(2)[0], integers({0, 1, 10, 11}).reshape({2, 2}));
}

TEST_CASE("Dumps of loops and branches grow with the graph, and no faster") {
  const auto size_of_dumps = [](int count) {
    const Variable xs = dvector("xs");
    Variable value = dscalar("h");
    for (int i = 0; i < count; ++i) {
      const Variable folded =
          foldl([&](const Variable& state, const Variable& x) { return state * x + value; }, xs, value);
      value = ifelse(xs[0] > i, folded, xs[1]);
    }
    return pp(value).size() + debugprint(value).size() + to_dot(value).size();
  };
  CHECK(size_of_dumps(1200) < 5 * size_of_dumps(300));
}

}  // namespace
}  // namespace kroton::testing
