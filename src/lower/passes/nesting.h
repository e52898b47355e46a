#pragma once

#include <functional>
#include <variant>
#include <vector>

#include "codegen/ir/program.h"

namespace kroton {

/// Where the blocks of a flat list of stages or steps open and end. An end lies within its block.
class Nesting {
 public:
  /// `work_of` gives an item's variant, in which an `Ending` ends a block.
  template <class Ending, class Item, class WorkOf>
  static Nesting of(const std::vector<Item>& items, WorkOf work_of) {
    Nesting nesting;
    for (const Item& item : items) {
      const auto& work = std::invoke(work_of, item);
      nesting.around_.push_back(nesting.open_);
      if (const auto* branch = std::get_if<codegen::If>(&work)) nesting.open(branch->condition);
      if (std::holds_alternative<codegen::Repeat>(work) || std::holds_alternative<codegen::Fork>(work))
        nesting.open({});
      if (std::holds_alternative<Ending>(work)) nesting.close();
    }
    return nesting;
  }

  struct Span {
    int first;
    int last;
  };

  /// How long memory that is used at `position` and at `other` must be kept for the former: through the outermost loop
  /// that repeats the one and not the other.
  Span kept_for(int position, int other) const;
  /// Whether running `later` implies that `position` has run.
  bool always_precedes(int position, int later) const;
  /// Whether the two lie under opposite conditions.
  bool excludes(int position, int other) const;
  int loops_around(int position) const;

 private:
  struct Block {
    Span span;
    /// Undefined for a loop.
    codegen::Scalar condition;
    int parent;

    bool is_loop() const { return !condition.defined(); }
  };

  void open(codegen::Scalar condition);
  void close();

  std::vector<Block> blocks_;
  /// By position, the innermost block around it; -1 for none.
  std::vector<int> around_;
  int open_ = -1;
};

}  // namespace kroton
