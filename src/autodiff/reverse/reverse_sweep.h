#pragma once

// Reverse mode: passes cotangents from the results back to the leaves, through ops, branches and loops.

#include <kroton/grad.h>

#include <array>
#include <functional>
#include <map>
#include <unordered_set>
#include <vector>

#include "analysis/node_order.h"
#include "autodiff/differentiation.h"
#include "autodiff/reverse/cotangent.h"
#include "autodiff/stable_forms.h"

namespace kroton {

class Branch;
class Loop;
struct BackwardStep;

/// One sweep from some roots back to `wrt`, the variables whose gradients are asked for.
///
/// The sweep follows the blocks that the roots would run in. Whatever a block passes back to variables outside it goes
/// through an `ifelse` on the block's condition. So if a block does not run, its gradient does not run either.
class ReverseSweep {
 public:
  ReverseSweep(std::vector<Variable> roots, StableForms& forms, const Variables& wrt, const Variables& constants,
               Gradients kind);

  /// If `known` is true, this is the root's whole cotangent, and no other term is added to it.
  void seed(std::size_t root, const Derivative& cotangent, bool known);
  /// Returns a gradient for each of `wrt`. A gradient that is zero is undefined.
  std::vector<Derivative> run();

 private:
  using Entry = NodeOrder::Entry;
  /// The cotangents that a region passes to variables outside it, by the variables' numbers.
  using Exports = std::map<int, Cotangent>;

  void find_paths(int block);
  void find_paths_in_loop(const Entry& entry, const Loop& loop);
  /// Records whether the variable leads to `wrt`, given whether one of its sources does. Returns whether that changed.
  bool mark(int number, bool source_leads);
  /// Works out `meets_slope_` and `masks_what_is_dropped_` for the entry's results, from those of its inputs.
  void find_mask_needs(const Entry& entry);
  /// Fills `feeds_mask_`, and returns whether it is true for any variable.
  bool find_mask_feeders();
  bool masks(const Entry& entry) const;

  void add(int number, const Derivative& term);
  /// Removes a variable's cotangent and returns its total, which the caller passes on to the variable's sources.
  Derivative take(int number);
  /// The variable with this number. The numbers after those of `order_` are for the final gradients of `wrt`.
  Variable variable(int number) const;
  /// Does `work` in a nested region, and returns the cotangents that it passed to variables outside that region.
  Exports within_region(const std::function<void()>& work);
  void add_either(const Variable& condition, const std::array<Exports, 2>& sides);

  void sweep(int block);
  void pull_back(const Entry& entry, std::vector<Derivative> cotangents);
  void pull_back(const Entry& entry, const Branch& branch, const std::vector<Derivative>& cotangents);
  void pull_back(const Entry& entry, const Loop& loop, const std::vector<Derivative>& cotangents);
  void pull_back_steps(const Entry& entry, const Loop& loop, const std::vector<Derivative>& cotangents);

  /// Which inputs of a node to follow: all inputs that a cotangent may reach, or only those that it is sure to reach
  /// unmasked.
  enum class Paths : std::uint8_t { Possible, Certain };
  /// Adds to `reached` the variables that a cotangent reaches from `start`. The search goes on only from variables that
  /// are nested deeper than the current region.
  void reach_from(int start, Paths paths, std::unordered_set<int>& reached) const;

  /// The states that cotangents flow through, and the masking of each state's cotangent at the last step.
  struct Flow {
    std::vector<int> states;
    std::vector<Masking> maskings;
  };
  Flow flow_through(const Entry& entry, const Loop& loop, const std::vector<Derivative>& cotangents) const;

  StableForms& forms_;
  NodeOrder order_;
  std::vector<Variable> wrt_;
  /// The first position of each variable in `wrt_`.
  VariableMap<int> wrt_positions_;
  VariableSet constants_;
  Gradients kind_;
  std::vector<bool> leads_to_wrt_;
  /// Whether a variable's gradient is multiplied by a slope on its way to `wrt`. If not, the gradient needs no mask.
  std::vector<bool> meets_slope_;
  /// Whether a variable gets a masked gradient from `where` or a similar op.
  std::vector<bool> feeds_mask_;
  /// Whether an op that drops elements, as indexing does, must mask the dropped elements here. It must do so after an
  /// op that `has_separate_parts`, and where its plain zeros would end the mask of a variable that it depends on.
  std::vector<bool> masks_what_is_dropped_;
  std::vector<bool> is_known_;
  std::vector<Cotangent> cotangents_;
  /// The depth of the current region, and the cotangents that it has passed outwards so far.
  int depth_ = 1;
  Exports exports_;
  /// The step ops of the loops whose bodies are being swept.
  std::vector<const Op*> entered_loops_;
};

}  // namespace kroton
