#pragma once

// The builder with which every schedule writes its loops, conditions and vector stores, and helpers for dividing a
// range.

#include <functional>
#include <span>
#include <utility>

#include "codegen/ir/arithmetic.h"
#include "codegen/schedule/schedule.h"

namespace kroton::codegen {

struct Range {
  Scalar begin;
  Scalar end;
};

/// Builds one nest. Each body is a callback that runs once, while its statements are being collected.
class NestBuilder {
 public:
  using Body = std::function<void()>;
  using VectorBody = std::function<void(int lanes)>;

  NestBuilder(ScalarPool& pool, const ScheduleContext& context) : pool_(pool), context_(context) {}

  Scalar task() const { return pool_.index(task_axis); }
  Scalar lane() const { return pool_.index(lane_axis); }
  /// A new axis, for a loop that is not one of the kernel's own axes.
  int new_axis() { return ++last_axis_; }
  /// Frees the last such axis, once its loop has been written.
  void release_axis() { --last_axis_; }
  /// Memory that only one task sees.
  BufferId local(DType dtype, std::int64_t count);
  /// Reads what this nest writes.
  Scalar reload(BufferId buffer, Scalar offset) const;

  void loop(int axis, Range range, std::int64_t step, const Body& body);
  /// A loop along a new axis. The body gets the loop's index.
  void loop(Range range, std::int64_t step, const std::function<void(Scalar)>& body);
  /// The same, but it ends after the first run of the body that leaves `stop` true.
  void loop_until(Range range, Scalar stop, const std::function<void(Scalar)>& body);
  /// The same in vectors of `lanes`, of which the last is masked. See `Loop::is_masked`.
  void masked_loop(Range range, int lanes, const std::function<void(Scalar)>& body);
  void when(Scalar condition, const Body& body) { when_any(1, condition, body); }
  /// Runs the body if the condition holds in any of this many lanes.
  void when_any(int lanes, Scalar condition, const Body& body);
  /// Values are converted to their buffers' dtypes.
  void write(int lanes, std::vector<Assignment> assignments);
  /// See `Write::transposes`.
  void write_transposed(std::vector<Assignment> assignments);
  /// Hints that `count` elements, from the one that `load` reads, will be wanted.
  void prefetch(Scalar load, int count);
  /// Zeroes a local whose size is a multiple of `lanes`.
  void clear(BufferId local, int lanes);

  /// Covers a range of an axis with vectors. It uses the first width as far as it can, and then each further width in
  /// turn. Each width must divide the width before it. No access passes the end: the remainder is one short vector if
  /// the extent is a constant, and otherwise a masked vector or single lanes. The range must begin at a multiple of the
  /// first width, and end at such a multiple or at the extent.
  void sweep(int axis, Range range, Scalar extent, std::span<const int> widths, const VectorBody& body,
             bool suits_masks = true);
  bool is_empty() const { return block_.empty(); }
  /// Appends the nest to the program, and starts a new one.
  void finish(Scalar tasks, bool is_tiny);

 protected:
  void add(Statement statement) { block_.push_back(std::move(statement)); }
  Block take_statements() { return std::exchange(block_, {}); }

  ScalarPool& pool_;
  const ScheduleContext& context_;

 private:
  Block collect(const Body& body);

  Block block_;
  int last_axis_ = task_axis;
};

/// Removes duplicates from the list, and also the buffers that exist only within a nest or a GPU's kernel.
void keep_distinct_outer(std::vector<BufferId>& buffers, const Program& program);

/// The assignment for a store of a map or a scatter, with its expressions rewritten by `place`.
Assignment assignment_for(const Store& store, const std::function<Scalar(Scalar)>& place);

/// How many times 1 must be doubled to be at least `length`.
Scalar doublings_to_reach(Scalar length);

/// Divides `count` items into `parts` ranges as evenly as possible, and returns range number `part`.
Range even_part(Scalar count, Scalar parts, Scalar part);

}  // namespace kroton::codegen
