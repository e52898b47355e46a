#pragma once

// Ops that act on the world beyond the call, such as an exchange with other processes.

#include <exception>
#include <functional>
#include <vector>

#include "ops/core/primitive.h"
#include "ops/core/unique_op.h"

namespace kroton {

/// It runs wherever its node is reached, even if only its shape is used, and effects run in the order of their turns as
/// far as their inputs allow. So every process that builds the same ones runs them alike, whatever its variants are.
class Effect : public Primitive, public UniqueOp {
 public:
  Effect();

  /// Later ops have greater ones.
  std::int64_t turn() const { return turn_; }
  bool always_depends_on_values() const final { return true; }
  std::vector<Array> lower(Lowering& lowering) const final { return lowering.call_out(); }

  /// This op's call cannot begin, since another call has its variables and has long been waiting for `awaited`, as told
  /// to `LockSet::Pause`. If the two may be waiting for each other through other processes, this gives up and says why.
  virtual std::exception_ptr give_up_behind(const void* awaited) const = 0;

 private:
  std::int64_t turn_;
};

/// Null unless the node is one.
inline const Effect* as_effect(const Apply& node) { return dynamic_cast<const Effect*>(&node.op()); }

/// Keeps what the world has told one call on this thread, for the runs that repeat the call in order to check it.
class Recording {
 public:
  Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

  static bool is_on();
  /// Calls `ask`; or, under a `Silence`, gives what it gave this op at this step, for the most similar input.
  static Tensor once(const Effect& op, const Tensor& input, const std::function<Tensor()>& ask);

 private:
  struct Answer {
    const Effect* op;
    std::vector<std::int64_t> steps;
    Tensor input;
    Tensor value;
  };

  std::vector<Answer> answers_;
  Recording* outer_;
};

}  // namespace kroton
