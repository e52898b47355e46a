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
      const bool is_loop = std::holds_alternative<codegen::Repeat>(work);
      nesting.add(is_loop || std::holds_alternative<codegen::If>(work), is_loop, std::holds_alternative<Ending>(work));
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

 private:
  struct Block {
    Span span;
    bool is_loop;
    int parent;
  };

  void add(bool opens, bool is_loop, bool ends);

  std::vector<Block> blocks_;
  /// By position, the innermost block around it; -1 for none.
  std::vector<int> around_;
  int open_ = -1;
};

}  // namespace kroton
