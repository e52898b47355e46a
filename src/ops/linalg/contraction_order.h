#pragma once

// The order in which `einsum` contracts its operands, two at a time.

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace kroton {

/// A list of terms starts as the operands. Each step names two terms by their places in the list. It removes both, and
/// puts their contraction in the place of the first.
using ContractionOrder = std::vector<std::pair<int, int>>;

/// An order replaces an earlier candidate only if it is this many times cheaper. A near tie then costs no compilation.
inline constexpr double min_gain_of_reordering = 2;

struct ContractionProblem {
  /// The labels of each term.
  std::vector<std::string> terms;
  std::string result;

  /// The labels that the step must keep, because the result or some other term has them.
  std::string needed_after(std::pair<int, int> step) const;
  /// Returns the labels that the step loops over. The product of their extents is its cost.
  std::string take(std::pair<int, int> step);
};

/// A few orders, one of which is good whatever the unknown extents turn out to be. `known` has the other extents. If
/// any extent is unknown, the order that is written is among them.
std::vector<ContractionOrder> candidate_orders(const ContractionProblem& problem,
                                               const std::map<char, std::int64_t>& known);

}  // namespace kroton
