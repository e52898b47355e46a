#pragma once

// A variant between the graph and its loop nests: arrays, and the stages that compute them.

#include <set>
#include <variant>
#include <vector>

#include "codegen/schedule/schedule.h"
#include "lower/ir/symbols.h"

namespace kroton {

using codegen::BufferId;
using codegen::Kernel;

/// Axes of extent 1 are left out of everything here, so that shapes which differ only by them are one domain.
struct ArrayInfo {
  /// An element of a constant, if its offset is a constant too. Otherwise it is undefined.
  Scalar constant_at(Scalar offset) const;

  std::vector<Scalar> extents{};
  /// If defined, an element in terms of the indices along the array's own axes. No stage computes a view.
  Scalar view{};
  /// If not null, the values.
  const Tensor* constant = nullptr;
  /// It may not be inlined into its readers.
  bool is_pinned = false;
  /// Several stages write it, or one that does not simply write each element at its own point.
  bool is_pieced = false;
  /// It is where a loop keeps a state.
  bool is_state = false;
  /// See `Lowering::lead_layout`.
  bool leads_layout = false;
  /// It changes only with shared variables that the function does not update.
  bool is_cached = false;
  /// Some reads of it stay in bounds only because of a barrier's check, though they may name no symbol of that check.
  /// A kernel that reads it must stay in its epoch.
  bool is_read_behind_check = false;
};

/// A call-out, with a load of each input and a store to each result that stand for all that it does to them.
struct External {
  codegen::CallOut call;
  std::vector<Scalar> loads;
  std::vector<codegen::Store> stores;
};

/// The end of a block, with a load of each state that the next step may read.
struct Closing {
  codegen::End end{};
  std::vector<Scalar> keeps{};
};

/// That of the stages which compute steady arrays. They run only in a call that finds a shared variable changed.
inline constexpr int preparation_epoch = -1;

struct Stage {
  std::variant<Kernel, codegen::Bind, codegen::Check, External, codegen::If, codegen::Repeat, codegen::Fork, Closing>
      work;
  /// A barrier ends an epoch, and nothing of a later one may run before it: it binds or checks a late extent, opens
  /// or ends a block, or is an effect.
  int epoch = 0;
  bool is_barrier = false;
  /// The innermost loop that it is in, by the symbol of its step; -1 if there is none.
  int loop = -1;
  /// The graph's variables that it computes.
  std::vector<Variable> computes{};
  /// The arrays whose memory it goes on to change.
  std::vector<BufferId> continues{};
  /// How many of the stages after it go over the same rows with it, a block at a time.
  int passes_after = 0;

  Kernel* kernel() { return std::get_if<Kernel>(&work); }
  const Kernel* kernel() const { return std::get_if<Kernel>(&work); }
  std::span<const codegen::Store> stores() const;

  std::vector<Scalar> expressions() const;
  void transform_expressions(codegen::ScalarRewriter& rewriter);
  /// Each distinct read or load.
  std::vector<Scalar> accesses() const { return codegen::accesses_of(expressions()); }
  /// The arrays that must be complete before it runs; some may be listed twice.
  std::vector<BufferId> dependencies() const;
};

/// Those that a scheduled step reads or writes.
std::vector<BufferId> buffers_of(const codegen::Step& step);

/// A loop's state, and the array that each step ends by copying into it.
struct Carried {
  BufferId state;
  BufferId next;
};

/// The passes of `lower` work on this in turn. An array and its buffer in the program have the same number.
struct StagedVariant {
  explicit StagedVariant(const VariantRequest& variant_request);

  codegen::ScalarPool& pool() const { return *lowered.pool; }
  codegen::Buffer& buffer(BufferId id) { return lowered.program.buffers[id]; }
  codegen::Estimator estimator() {
    return [this](Scalar extent) { return symbols.estimate(extent); };
  }
  /// The array whose memory this one lives in.
  BufferId root_of(BufferId id);
  std::set<BufferId> roots_read(const Stage& stage);
  std::set<BufferId> roots_written(const Stage& stage);
  /// Marks the array, or if it is a view those that it reads.
  void mark_read_behind_check(BufferId id);
  BufferId add_temporary(DType dtype, Scalar count);
  /// It stays apart from what kernels outside its loop use, so that it can live in registers.
  bool is_small_state(BufferId id);
  /// Passes over the same rows take turns, so what one of them uses is in use until the stage after the last.
  int end_of_turns(int stage) const;
  /// For each buffer, whether it is the home of an update or of a state's next value.
  std::vector<bool> update_roots() const;
  /// Whether a call could end at this stage: it is a check or a call-out, or it asks for memory.
  bool may_fail(const Stage& stage);
  /// Whether the kernel may become a preparation: it reads some arrays, all steady and behind no check, and no symbol.
  bool is_cached(const Kernel& kernel) const;

  const VariantRequest& request;
  LoweredVariant lowered;
  Symbols symbols;
  std::vector<ArrayInfo> arrays;
  /// Each after those that it depends on.
  std::vector<Stage> stages;
  std::vector<Carried> carried;
  /// The array of each leaf and of each result.
  std::vector<BufferId> leaves;
  std::vector<BufferId> results;
};

}  // namespace kroton
