#include "codegen/schedule/effort.h"

#include <algorithm>

#include "codegen/ir/analysis.h"

namespace kroton::codegen {
namespace {

/// A count of instructions, both with the math functions inlined and with them called.
struct CodeSize {
  std::int64_t inlined = 0;
  std::int64_t called = 0;

  void add(const Kernel& kernel) {
    // A free extent adds tails, and the arithmetic that divides it among tasks.
    const int for_loops = std::ranges::all_of(kernel.extents, &Scalar::is_constant) ? 10 : 50;
    inlined += for_loops;
    called += for_loops;
    for (const Scalar node : nodes_of(kernel.expressions())) {
      inlined += cost_of(node);
      ++called;
    }
  }

  /// LLVM's optimising back end takes some tens of microseconds per instruction, so each limit stands for about a
  /// second.
  Effort affordable() const {
    if (called > 20'000) return Effort::Minimal;
    return inlined > 10'000 ? Effort::Compact : Effort::Full;
  }
};

}  // namespace

EffortBudget::EffortBudget(std::span<const Kernel* const> kernels, int procedures, const Estimator& estimate)
    : estimate_(estimate) {
  constexpr std::int64_t per_unrolled_procedure = 150;
  CodeSize all{.inlined = procedures * per_unrolled_procedure};
  CodeSize heavy;
  for (const Kernel* kernel : kernels) {
    all.add(*kernel);
    if (is_heavy(*kernel)) heavy.add(*kernel);
  }
  overall_ = all.affordable();
  for_heavy_ = std::min(heavy.affordable(), Effort::Compact);
}

bool EffortBudget::is_heavy(const Kernel& kernel) const {
  constexpr std::int64_t min_points = 4096;
  return kernel.kind == Kernel::Kind::Product || estimate_(kernel.count(kernel.all_axes())) >= min_points;
}

}  // namespace kroton::codegen
