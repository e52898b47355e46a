#pragma once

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

/// One sweep from some roots back to the variables asked for.
///
/// It goes through the blocks that the roots would run in. What a block passes back to variables outside it leaves
/// through an `ifelse` on the block's condition, so the gradient of what does not run does not run either.
class ReverseSweep {
 public:
  ReverseSweep(std::vector<Variable> roots, StableForms& forms, const Variables& wrt, const Variables& constants,
               Gradients kind);

  /// Nothing else is added to a cotangent that is `known`.
  void seed(std::size_t root, const Derivative& cotangent, bool known);
  /// A gradient for each variable asked for; undefined for zero.
  std::vector<Derivative> run();

 private:
  using Entry = NodeOrder::Entry;
  /// By the variables' numbers.
  using Exports = std::map<int, Cotangent>;

  void find_paths(int block);
  void find_paths_in_loop(const Entry& entry, const Loop& loop);
  /// Notes whether a variable's gradient matters, given that of its sources. Returns whether that is news.
  bool mark(int number, bool source_leads);
  void note_what_lies_beyond(const Entry& entry);
  /// Returns whether there are any.
  bool find_mask_feeders();
  bool masks(const Entry& entry) const;

  void add(int number, const Derivative& term);
  /// Hands a variable's cotangent over, to be passed to its sources.
  Derivative take(int number);
  /// The variable that a number stands for; those after the order's own are the gradients asked for.
  Variable variable(int number) const;
  /// Does `work` one region further in, and returns what that passed to variables outside it.
  Exports within_region(const std::function<void()>& work);
  void add_either(const Variable& condition, const std::array<Exports, 2>& sides);

  void sweep(int block);
  void pull_back(const Entry& entry, std::vector<Derivative> cotangents);
  void pull_back(const Entry& entry, const Branch& branch, const std::vector<Derivative>& cotangents);
  void pull_back(const Entry& entry, const Loop& loop, const std::vector<Derivative>& cotangents);
  void pull_back_steps(const Entry& entry, const Loop& loop, const std::vector<Derivative>& cotangents);

  /// Which inputs of a node a cotangent is followed to: all that it may reach, or those that it reaches unmasked.
  enum class Paths : std::uint8_t { Possible, Certain };
  /// Adds what a cotangent comes to from a variable, up to the edge of the regions inside the one at hand.
  void reach_from(int start, Paths paths, std::unordered_set<int>& reached) const;

  /// The states that cotangents flow through, and how each is masked at the last step.
  struct Flow {
    std::vector<int> states;
    std::vector<Masking> maskings;
  };
  Flow flow_through(const Entry& entry, const Loop& loop, const std::vector<Derivative>& cotangents) const;

  StableForms& forms_;
  NodeOrder order_;
  std::vector<Variable> wrt_;
  /// Where each of them first stands in the list.
  VariableMap<int> wrt_positions_;
  VariableSet constants_;
  Gradients kind_;
  std::vector<bool> leads_to_wrt_;
  /// Whether a variable's gradient is multiplied by a slope on its way to those asked for. If not, it needs no mask.
  std::vector<bool> meets_slope_;
  /// Whether it gets a masked gradient from a `where` or its kin.
  std::vector<bool> feeds_mask_;
  /// Whether an op that drops elements, as indexing does, masks them here. It does so after an op that
  /// `has_separate_parts`, and where its zeros would otherwise end the mask of a variable that it depends on.
  std::vector<bool> masks_what_is_dropped_;
  std::vector<bool> is_known_;
  std::vector<Cotangent> cotangents_;
  /// The region at hand: its depth, and what it has passed out.
  int depth_ = 1;
  Exports exports_;
  /// By their steps, the loops whose bodies are being swept.
  std::vector<const Op*> entered_loops_;
};

}  // namespace kroton
