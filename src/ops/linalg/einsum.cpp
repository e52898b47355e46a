// Einstein summation, as diagonals, sums and contractions of two tensors at a time.

#include <kroton/elementwise.h>
#include <kroton/indexing.h>
#include <kroton/products.h>
#include <kroton/reductions.h>
#include <kroton/scan.h>

#include <algorithm>
#include <ranges>

#include "graph/diagnostics.h"
#include "graph/site.h"
#include "ops/core/axes.h"
#include "ops/core/promotion.h"
#include "ops/linalg/contraction.h"
#include "ops/linalg/contraction_order.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

constexpr std::string_view dots = "...";
/// Labels for the axes that "..." stands for, which no letter can collide with.
constexpr std::string_view dot_labels = "0123456789!#$%&*";
static_assert(dot_labels.size() == max_rank);

struct Term {
  Variable value;
  std::string labels;
};

/// One term of the spec, with "..." standing for the last `dot_count` of the dot labels.
std::string expand(std::string_view text, int dot_count, std::string_view spec) {
  std::string labels(text);
  const std::size_t at = labels.find(dots);
  if (at != std::string::npos) labels.erase(at, dots.size());
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  if (!std::ranges::all_of(labels, is_letter)) {
    reject<ValueError>("'{}' in the spec '{}' is not letters with at most one '...'", text, spec);
  }
  if (at != std::string::npos) labels.insert(at, dot_labels.substr(max_rank - dot_count));
  return labels;
}

std::vector<Term> parse_operands(std::string_view text, const Variables& operands, std::string_view spec) {
  const auto count = static_cast<std::size_t>(std::ranges::count(text, ',')) + 1;
  if (count != operands.size())
    reject<ValueError>("the spec '{}' is for {} operand(s), not {}", spec, count, operands.size());
  std::vector<Term> terms;
  for (const Variable& operand : promoted(operands)) {
    const std::string_view own = text.substr(0, text.find(','));
    text.remove_prefix(std::min(own.size() + 1, text.size()));
    const auto letters = std::ssize(expand(own, 0, spec));
    std::string labels = expand(own, static_cast<int>(std::max<std::int64_t>(operand.ndim() - letters, 0)), spec);
    if (std::ssize(labels) != operand.ndim()) reject<ShapeError>("'{}' does not name the axes of {}", own, operand);
    terms.push_back({operand, std::move(labels)});
  }
  return terms;
}

/// The result's labels. Without "->", they are the dots and then, in alphabetical order, the letters that occur once.
std::string parse_result(std::optional<std::string_view> text, const std::string& used, std::string_view spec) {
  const auto dot_count =
      static_cast<int>(std::ranges::count_if(dot_labels, [&](char c) { return has_label(used, c); }));
  if (!text) {
    std::string once = used;
    std::erase_if(once, [&](char c) { return has_label(dot_labels, c) || std::ranges::count(used, c) > 1; });
    std::ranges::sort(once);
    return expand(dots, dot_count, spec) + once;
  }
  if (dot_count > 0 && text->find(dots) == std::string_view::npos) {
    reject<ValueError>("the result in the spec '{}' needs a '...'", spec);
  }
  const std::string result = expand(*text, dot_count, spec);
  for (const char label : result) {
    if (!has_label(used, label)) reject<ValueError>("'{}' in the spec '{}' is in no operand", label, spec);
    if (std::ranges::count(result, label) > 1)
      reject<ValueError>("the result in the spec '{}' repeats '{}'", spec, label);
  }
  return result;
}

/// Leaves one axis for each label, by taking diagonals.
Term without_repeats(Term term) {
  for (int first = 0; first < std::ssize(term.labels); ++first) {
    const std::size_t second = term.labels.find(term.labels[first], first + 1);
    if (second == std::string::npos) continue;
    std::vector<int> order{first, static_cast<int>(second)};
    std::string labels(1, term.labels[first]);
    for (const int axis : other_axes(order, term.value.ndim())) {
      order.push_back(axis);
      labels += term.labels[axis];
    }
    const Variable moved = transpose(term.value, order);
    Extents square(std::vector<Variable>(order.size(), unknown));
    square[1] = shape(moved, 0);
    const Variable diagonal = arange(square[1]);
    const Variable checked =
        expect_shape(moved, square, Failure::Kind::Shape, "a repeated label has the extents {} and {}");
    return without_repeats({checked(diagonal, diagonal), labels});
  }
  return term;
}

/// Sums over the labels that are not `needed`.
Term summed_down_to(Term term, std::string_view needed) {
  std::vector<int> axes = all_axes(term.value.ndim());
  std::erase_if(axes, [&](int axis) { return has_label(needed, term.labels[axis]); });
  std::erase_if(term.labels, [&](char label) { return !has_label(needed, label); });
  return {cast(sum(term.value, {axes}), term.value.dtype()), term.labels};
}

Term contracted(const Term& first, const Term& second, const std::string& needed) {
  const Term a = summed_down_to(first, needed + second.labels);
  const Term b = summed_down_to(second, needed + first.labels);
  std::string result;
  for (const char label : needed) {
    if (has_label(a.labels + b.labels, label) && !has_label(result, label)) result += label;
  }
  return {contract(a.value, b.value, {a.labels, b.labels, result, true}), result};
}

Variable contracted_in_order(std::vector<Term> terms, ContractionProblem problem, const ContractionOrder& order) {
  for (const std::pair<int, int>& step : order) {
    terms[step.first] = contracted(terms[step.first], terms[step.second], problem.needed_after(step));
    terms.erase(terms.begin() + step.second);
    problem.take(step);
  }
  const Term total = summed_down_to(terms.front(), problem.result);
  std::vector<int> axes;
  for (const char label : problem.result) axes.push_back(static_cast<int>(total.labels.find(label)));
  return transpose(total.value, axes);
}

/// The graph holds each candidate order, and the call's extents choose among them.
Variable contracted_in_best_order(const std::vector<Term>& terms, const std::string& result) {
  ContractionProblem problem{{}, result};
  std::map<char, std::int64_t> known;
  std::map<char, Variable> extents;
  for (const auto& [value, labels] : terms) {
    problem.terms.push_back(labels);
    for (int axis = 0; axis < value.ndim(); ++axis) {
      // An extent of 1 may broadcast.
      if (value.type().shape[axis] > 1) known[labels[axis]] = value.type().shape[axis];
      const Variable own = cast(shape(value, axis), DType::Float64);
      Variable& extent = extents[labels[axis]];
      extent = extent.defined() ? maximum(extent, own) : own;
    }
  }
  const auto cost_of = [&](const ContractionOrder& order) {
    ContractionProblem rest = problem;
    Variable total = constant(0.0);
    for (const std::pair<int, int>& step : order) {
      Variable points = constant(1.0);
      for (const char label : rest.take(step)) points *= extents.at(label);
      total += points;
    }
    return total;
  };

  const std::vector<ContractionOrder> orders = candidate_orders(problem, known);
  Variable best = contracted_in_order(terms, problem, orders.front());
  if (orders.size() == 1) return best;
  Variable best_cost = cost_of(orders.front());
  for (const ContractionOrder& order : orders | std::views::drop(1)) {
    const Variable cost = cost_of(order);
    const Variable is_better = preferred(cost * min_gain_of_reordering < best_cost);
    best = ifelse(is_better, contracted_in_order(terms, problem, order), best);
    best_cost = where(is_better, cost, best_cost);
  }
  return best;
}

}  // namespace

Variable einsum(std::string_view spec, const Variables& operands, Location where) {
  const Site site(where, "einsum");
  std::string text(spec);
  std::erase(text, ' ');
  const std::size_t arrow = text.find("->");
  std::vector<Term> terms = parse_operands(text.substr(0, arrow), operands, spec);
  std::string used;
  for (const Term& term : terms) used += term.labels;
  const std::string result = parse_result(
      arrow == std::string::npos ? std::nullopt : std::optional(std::string_view(text).substr(arrow + 2)), used, spec);

  std::ranges::transform(terms, terms.begin(), without_repeats);
  return contracted_in_best_order(terms, result);
}

}  // namespace kroton
