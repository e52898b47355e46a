#pragma once

// The op of `with_update`, which attaches an update of a shared variable to a value.

#include <atomic>

#include "ops/core/pass_through.h"

namespace kroton {

/// Inputs: the value that it passes on, the target, and the target's next value.
class WithUpdate final : public PassThrough {
 public:
  std::string_view name() const override { return "with_update"; }
  Use use_of(int input) const override { return input == 1 ? Use::Shape : Use::Value; }

  /// Copies of a node have the same turn, and so make only one update between them.
  std::uint64_t turn() const { return turn_; }

 private:
  static inline std::atomic<std::uint64_t> next_turn = 0;
  std::uint64_t turn_ = next_turn++;
};

}  // namespace kroton
