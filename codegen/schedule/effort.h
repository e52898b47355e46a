#pragma once

// Limits how much code a large program gets, since LLVM's time would otherwise grow too fast.

#include <algorithm>

#include "codegen/schedule/schedule.h"

namespace kroton::codegen {

/// Decides how much code each kernel may take, so that compile time stays about linear in a program's size. Heavy
/// kernels, where a call spends its time, have a separate budget and are always optimised.
class EffortBudget {
 public:
  EffortBudget(std::span<const Kernel* const> kernels, int procedures, const Estimator& estimate);

  /// The effort for the entries and the light kernels.
  Effort overall() const { return overall_; }
  Effort of(const Kernel& kernel) const { return is_heavy(kernel) ? for_heavy_ : overall_; }
  Effort of_procedures() const { return std::min(overall_, Effort::Compact); }

 private:
  bool is_heavy(const Kernel& kernel) const;

  Estimator estimate_;
  Effort overall_;
  Effort for_heavy_;
};

}  // namespace kroton::codegen
