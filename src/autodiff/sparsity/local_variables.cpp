#include "autodiff/sparsity/local_variables.h"

#include <kroton/inputs.h>
#include <kroton/shaping.h>

#include <algorithm>
#include <numeric>

#include "autodiff/sparsity/dependences.h"
#include "graph/leaves.h"
#include "graph/substitution.h"
#include "ops/core/primitive.h"
#include "ops/core/unique_op.h"

namespace kroton {
namespace {

/// Fewer rows would not be compiled as a batch.
constexpr std::int64_t min_rows = 33;

/// The variables that only rearrange elements of `wrt`, in the same way in every call. They are in the graph's order.
Variables rearrangements(std::span<const Variable> graph, const Variables& wrt) {
  Variables found;
  VariableSet moved(wrt.begin(), wrt.end());
  VariableSet fixed;
  for (const Variable& variable : graph) {
    const Apply& node = variable.node();
    if (constant_value(variable) != nullptr) fixed.insert(variable);
    if (node.inputs().empty() || identity_of(node.op()) != nullptr) continue;
    const Primitive& op = primitive_of(node);
    const bool joins = is_op(node, "concatenate");
    bool moves = joins || is_op(node, "specify_shape") || (op.only_moves_elements() && !is_op(node, "broadcast_to"));
    bool is_fixed = !op.always_depends_on_values();
    for (int i = 0; i < std::ssize(node.inputs()); ++i) {
      const Variable& input = node.inputs()[i];
      const bool is_known =
          fixed.contains(input) || (op.use_of(i) == Use::Shape && (moved.contains(input) || input.owner() == nullptr));
      is_fixed = is_fixed && is_known;
      moves = moves && (i == 0 || joins ? moved.contains(input) : is_known);
    }
    if (is_fixed) fixed.insert(variable);
    if (moves && moved.insert(variable).second) found.push_back(variable);
  }
  return found;
}

}  // namespace

std::optional<LocalVariables> find_local_variables(const Variables& results, const Variables& wrt,
                                                   const std::vector<Shape>& shapes) {
  // A stable form may skip a variable that is computed, so nothing after such a variable may be cut off from it.
  if (std::ranges::any_of(wrt, [](const Variable& x) { return x.owner() != nullptr; })) return std::nullopt;
  const std::vector<Variable> graph = post_order(results);
  const Variables moved = rearrangements(graph, wrt);
  VariableMap<IndexSets> seeds;
  VariableMap<std::int64_t> rows;
  std::int64_t count = 0;
  for (std::size_t i = 0; i < wrt.size(); count += shapes[i++].element_count()) {
    seeds.emplace(wrt[i], IndexSets::counting(shapes[i], count));
    rows.emplace(wrt[i], shapes[i].ndim() > 0 ? shapes[i][0] : 0);
  }
  std::vector<Dependent> found;
  try {
    found = find_dependences(moved, seeds);
  } catch (const Error&) {
    return std::nullopt;  // An index is out of range, in a branch that may never be taken.
  }

  // A local variable has rows of its own. Whatever keeps those rows belongs to the formula.
  VariableMap<const Dependent*> candidates;
  for (std::size_t i = 0; i < moved.size(); ++i) {
    const Shape& shape = found[i].shape;
    const std::int64_t own = rows[moved[i]] = shape.ndim() > 0 ? shape[0] : 0;
    const auto has_same_rows = [&](const Variable& input) { return rows.contains(input) && rows.at(input) == own; };
    const bool is_gathered = moved[i].node().inputs().size() > 1 && moved[i].node().inputs()[1].ndim() > 0 &&
                             !is_op(moved[i].node(), "concatenate");
    // An index that follows from an unknown extent leaves a choice of several elements.
    const auto is_one_element = [](const IndexSet& set) { return set != nullptr && set->size() == 1; };
    if (own >= min_rows && std::ranges::count(shape, unknown) == 0 &&
        std::ranges::all_of(found[i].sets.sets(), is_one_element) &&
        (is_gathered || std::ranges::none_of(moved[i].node().inputs(), has_same_rows)))
      candidates.emplace(moved[i], &found[i]);
  }

  LocalVariables local{{}, wrt, std::vector<std::int32_t>(count), {}};
  std::iota(local.sources.begin(), local.sources.end(), 0);
  VariableMap<Variable> inputs;
  post_order(results, [&](const Variable& variable) -> std::span<const Variable> {
    const auto candidate = candidates.find(variable);
    if (candidate == candidates.end()) return variable.node().inputs();
    const Shape& shape = candidate->second->shape;
    const Variable& stand_in = local.wrt.emplace_back(input({variable.dtype(), shape}));
    inputs.emplace(variable, stand_in);
    local.meanings.emplace_back(stand_in, specify_shape(variable, shape));
    const IndexSets sets = candidate->second->sets.broadcast_to(shape);
    for (const IndexSet& set : sets.sets()) local.sources.push_back(set->front());
    return {};
  });
  if (inputs.empty()) return std::nullopt;
  local.results = Substitution(std::move(inputs))(results);
  return local;
}

}  // namespace kroton
