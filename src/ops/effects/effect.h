#pragma once

// Ops that act on the world beyond the call, such as an exchange with other processes.

#include <exception>
#include <functional>
#include <vector>

#include "ops/core/primitive.h"
#include "ops/core/unique_op.h"

namespace kroton {

/// An effect runs wherever its node is reached, even if only its shape is used. Effects run in the order of their
/// turns, as far as their inputs allow. So all processes that build the same effects run them in the same order,
/// whatever their variants are.
class Effect : public Primitive, public UniqueOp {
 public:
  Effect();

  /// An effect that was made later has a greater turn.
  std::int64_t turn() const { return turn_; }
  bool always_depends_on_values() const final { return true; }
  std::vector<Array> lower(Lowering& lowering) const final { return lowering.call_out(); }

  /// Is called when this op's call cannot begin, because another call holds its shared variables and has long been
  /// waiting for `awaited` (the value given to `LockSet::Pause`). If the two calls may be waiting for each other
  /// through other processes, this op gives up and returns the error that says why.
  virtual std::exception_ptr give_up_behind(const void* awaited) const = 0;

 private:
  std::int64_t turn_;
};

/// Null unless the node's op is an effect.
inline const Effect* as_effect(const Apply& node) { return dynamic_cast<const Effect*>(&node.op()); }

/// Records the answers that the effects of one call on this thread receive. Runs that repeat the call in order to check
/// it replay those answers.
class Recording {
 public:
  Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

  static bool is_on();
  /// Calls `ask`. Under a `Silence` it does not, and returns the answer that was recorded for this op at this step. If
  /// several were recorded, it returns the answer whose input was most similar.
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
