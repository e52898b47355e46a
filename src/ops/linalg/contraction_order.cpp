#include "ops/linalg/contraction_order.h"

#include <algorithm>

#include "ops/linalg/contraction.h"

namespace kroton {
namespace {

/// Each candidate is a part of the graph, and so of its derivatives too.
constexpr std::size_t max_candidates = 6;
/// With more terms, trying every order would take too long, so the cheapest step comes first.
constexpr std::size_t max_terms_in_search = 5;
/// With more terms still, they are taken from the left.
constexpr std::size_t max_terms_to_order = 32;

using Sizes = std::map<char, double>;

double cost_of(ContractionProblem problem, const ContractionOrder& order, const Sizes& sizes) {
  double cost = 0;
  for (const std::pair<int, int>& step : order) {
    double points = 1;
    for (const char label : problem.take(step)) points *= sizes.at(label);
    cost += points;
  }
  return cost;
}

ContractionOrder best_order(const ContractionProblem& problem, const Sizes& sizes) {
  if (problem.terms.size() < 2) return {};
  const auto completed = [&](const ContractionOrder& first_step) {
    ContractionProblem rest = problem;
    rest.take(first_step.front());
    ContractionOrder order = best_order(rest, sizes);
    order.insert(order.begin(), first_step.front());
    return order;
  };
  const bool searches = problem.terms.size() <= max_terms_in_search;
  std::vector<ContractionOrder> orders;
  for (int second = 1; second < std::ssize(problem.terms); ++second) {
    for (int first = 0; first < second; ++first) {
      // An outer product may be cheap by itself, but it makes the later steps expensive.
      const bool is_outer = problem.terms[first].find_first_of(problem.terms[second]) == std::string::npos;
      if (searches || !is_outer)
        orders.push_back(searches ? completed({{first, second}}) : ContractionOrder{{first, second}});
    }
  }
  if (orders.empty()) orders.push_back({{0, 1}});
  const ContractionOrder best =
      std::ranges::min(orders, {}, [&](const ContractionOrder& order) { return cost_of(problem, order, sizes); });
  return searches ? best : completed(best);
}

}  // namespace

std::string ContractionProblem::needed_after(std::pair<int, int> step) const {
  std::string needed = result;
  for (int i = 0; i < std::ssize(terms); ++i) {
    if (i != step.first && i != step.second) needed += terms[i];
  }
  return needed;
}

std::string ContractionProblem::take(std::pair<int, int> step) {
  std::string labels = terms[step.first] + terms[step.second];
  std::ranges::sort(labels);
  labels.erase(std::unique(labels.begin(), labels.end()), labels.end());
  const std::string needed = needed_after(step);
  terms[step.first] = labels;
  std::erase_if(terms[step.first], [&](char label) { return !has_label(needed, label); });
  terms.erase(terms.begin() + step.second);
  return labels;
}

std::vector<ContractionOrder> candidate_orders(const ContractionProblem& problem,
                                               const std::map<char, std::int64_t>& known) {
  const ContractionOrder written(problem.terms.size() - 1, {0, 1});
  if (problem.terms.size() < 3 || problem.terms.size() > max_terms_to_order) return {written};
  constexpr double usual = 100;
  Sizes sizes;
  for (const std::string& term : problem.terms) {
    for (const char label : term) sizes[label] = known.contains(label) ? static_cast<double>(known.at(label)) : usual;
  }
  std::vector<ContractionOrder> orders;
  const auto add = [&](const ContractionOrder& order) {
    if (std::ranges::count(orders, order) == 0) orders.push_back(order);
  };
  const auto add_best = [&] {
    const ContractionOrder best = best_order(problem, sizes);
    add(cost_of(problem, best, sizes) * min_gain_of_reordering < cost_of(problem, written, sizes) ? best : written);
  };
  add_best();
  if (known.size() < sizes.size()) add(written);
  // Then each unknown extent in turn is far smaller than the others, or far larger.
  for (const double unusual : {2.0, 100'000.0}) {
    for (auto& [label, size] : sizes) {
      if (known.contains(label) || orders.size() == max_candidates) continue;
      size = unusual;
      add_best();
      size = usual;
    }
  }
  return orders;
}

}  // namespace kroton
