#include "support/plot.h"

#include "files.h"
#include "support/helpers.h"

namespace kroton::testing {
namespace {

std::string svg_of(const examples::Panel& panel) {
  examples::write_svg({"a < b & c", "x", {panel}}, "plot_test.svg");
  return contents_of("plot_test.svg");
}

TEST_CASE("A plot's curve goes from corner to corner, and breaks where a point is missing") {
  const examples::Curve curve{"</text>", {0, 1, 2, 4}, {0, 1, not_a_number, 4}};
  const std::string svg = svg_of({"y", {curve}});
  CHECK_THAT(svg, ContainsSubstring("M76.0 296.0h0L222.0 236.0M660.0 56.0h0"));
  CHECK_THAT(svg, ContainsSubstring(">a &#60; b &#38; c<") && ContainsSubstring(">&#60;/text&#62;<"));
}

TEST_CASE("A plot of no points, of one, or of zeros on a logarithmic scale has finite coordinates") {
  const examples::Curve curve = GENERATE(examples::Curve{"none"}, examples::Curve{"one", {3}, {0}},
                                         examples::Curve{"wide", {0, 1, 2}, {0, 1e-9, infinity}});
  const bool log_y = GENERATE(false, true);
  CHECK_THAT(svg_of({"y", {curve}, log_y}), !ContainsSubstring("nan") && !ContainsSubstring("inf"));
}

}  // namespace
}  // namespace kroton::testing
