#include <algorithm>
#include <unordered_set>

#include "codegen/ir/arithmetic.h"
#include "lower/passes/passes.h"

namespace kroton {
namespace {

constexpr std::size_t max_passes = 16;
/// How many other stages a group may wait through for a further pass.
constexpr std::size_t max_postponed = 16;

std::optional<std::int64_t> row_stride(Scalar offset) {
  const std::optional<Scalar> stride = stride_along(offset, 0);
  return stride ? stride->as_integer() : std::nullopt;
}

/// Stages between a group's passes move before it if they can, and otherwise after it.
class RowGrouping {
 public:
  explicit RowGrouping(StagedVariant& variant) : variant_(variant), is_update_(variant.update_roots()) {}

  void run() {
    for (Stage& stage : std::exchange(variant_.stages, {})) take(std::move(stage));
    while (!passes_.empty()) close();
  }

 private:
  bool writes_update(const Stage& stage) const {
    return std::ranges::any_of(
        stage.stores(), [&](const codegen::Store& store) { return is_update_[variant_.buffer(store.buffer).root]; });
  }

  /// An update stays on its own, where it can go in place.
  bool is_eligible(const Stage& stage) const {
    return stage.kernel() != nullptr && !writes_update(stage) &&
           can_go_by_rows(*stage.kernel(), variant_.request.target, variant_.estimator());
  }

  /// A load that steps by the array's row size, and stays in bounds over as many rows, reads only its own row.
  bool can_join(const Stage& stage, std::span<const Scalar> loads) const {
    if (passes_.size() == max_passes || !is_eligible(stage)) return false;
    if (!stage.kernel()->extents[0].is(passes_.front().kernel()->extents[0])) return false;
    bool shares_rows = false;
    for (const Scalar load : loads) {
      const auto written = row_sizes_.find(load.buffer());
      if (written != row_sizes_.end() && written->second != row_stride(load.operand(0))) return false;
      if (written == row_sizes_.end() && unfinished_.contains(load.buffer())) return false;
      shares_rows = shares_rows || (codegen::contains(load.axes(), 0) && touched_.contains(load.buffer()));
    }
    return shares_rows;
  }

  void take(Stage stage) {
    while (!passes_.empty() &&
           (stage.epoch != passes_.front().epoch || stage.is_barrier || postponed_.size() == max_postponed))
      close();
    const std::vector<Scalar> loads = stage.accesses();
    if (passes_.empty() ? is_eligible(stage) : can_join(stage, loads)) {
      add_pass(std::move(stage), loads);
      return;
    }
    const auto is_unfinished = [&](BufferId array) { return unfinished_.contains(array); };
    const bool must_wait = std::ranges::any_of(stage.dependencies(), is_unfinished);
    // An update stays late, and a stage over other rows may start a group of its own.
    if (passes_.empty() || !(must_wait || is_eligible(stage) || writes_update(stage))) {
      variant_.stages.push_back(std::move(stage));
      return;
    }
    for (const codegen::Store& store : stage.stores()) unfinished_.insert(store.buffer);
    postponed_.push_back(std::move(stage));
  }

  void add_pass(Stage stage, std::span<const Scalar> loads) {
    for (const Scalar load : loads) {
      if (codegen::contains(load.axes(), 0)) touched_.insert(load.buffer());
    }
    const Scalar rows = stage.kernel()->extents[0];
    for (const codegen::Store& store : stage.stores()) {
      unfinished_.insert(store.buffer);
      touched_.insert(store.buffer);
      const bool is_by_rows =
          codegen::contains(store.offset.axes(), 0) && !variant_.arrays[store.buffer].is_pieced &&
          same_product(stride_along(store.offset, 0).value() * rows, variant_.buffer(store.buffer).count);
      if (is_by_rows) row_sizes_.emplace(store.buffer, row_stride(store.offset).value());
    }
    passes_.push_back(std::move(stage));
  }

  void close() {
    for (int left = static_cast<int>(passes_.size()); Stage & pass : std::exchange(passes_, {})) {
      pass.passes_after = --left;
      variant_.stages.push_back(std::move(pass));
    }
    row_sizes_ = {};
    unfinished_ = {};
    touched_ = {};
    for (Stage& stage : std::exchange(postponed_, {})) take(std::move(stage));
  }

  StagedVariant& variant_;
  std::vector<bool> is_update_;
  std::vector<Stage> passes_;
  std::vector<Stage> postponed_;
  /// The arrays that the passes and the postponed stages write, and the row size of those written row by row.
  std::unordered_set<BufferId> unfinished_;
  std::unordered_map<BufferId, std::int64_t> row_sizes_;
  /// The arrays whose rows the passes bring into the cache.
  std::unordered_set<BufferId> touched_;
};

}  // namespace

void group_rows(StagedVariant& variant) {
  if (!variant.request.target.has_gpu) RowGrouping(variant).run();
}

}  // namespace kroton
