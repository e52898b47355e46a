#pragma once

// One compiled version of a function.

#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "codegen/jit.h"
#include "cuda/code.h"
#include "lower/ir/lowered_variant.h"

namespace kroton {

/// A function's code for some set of extents. It never changes.
class Variant {
 public:
  /// `lower` is called at most once, and only if more than the plan is needed, as for an error message.
  Variant(int own_number, CallPlan call_plan, std::string_view objects, std::function<LoweredVariant()> lower)
      : number(own_number), plan(std::move(call_plan)), code(objects), lower_(std::move(lower)) {}
  Variant(int own_number, LoweredVariant lowered, std::string_view objects)
      : number(own_number), plan(static_cast<const CallPlan&>(lowered)), code(objects), lowered_(std::move(lowered)) {}

  const LoweredVariant& lowered() const {
    if (!lower_) return lowered_.value();
    const std::scoped_lock lock(mutex_);
    if (!lowered_) lowered_ = lower_();
    return *lowered_;
  }

  /// How many variants the function has compiled before this one.
  int number;
  CallPlan plan;
  codegen::NativeCode code;

 private:
  std::function<LoweredVariant()> lower_;
  mutable std::mutex mutex_;
  mutable std::optional<LoweredVariant> lowered_;

 public:
  /// The GPU code that the commands of `code` run. It is null on the CPU. It refers to the lowered program.
  std::unique_ptr<const cuda::Code> gpu_code;
};

}  // namespace kroton
