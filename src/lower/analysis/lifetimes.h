#pragma once

// The one analysis of when memory is in use. It numbers the stages of a variant, or the steps of its program, in the
// order in which they run, and notes which of those *positions* read and write each array. A block has two positions:
// one for its start, and one for its end. The caller reads the results at a last position, after all others.

#include <span>
#include <unordered_map>
#include <vector>

#include "lower/ir/staged_variant.h"

namespace kroton {

class Lifetimes {
 public:
  /// From one position to another, both included.
  struct Span {
    bool contains(const Span& other) const { return first <= other.first && other.last <= last; }

    int first = -1;
    int last = -1;
  };

  /// For the variant's stages. It holds pointers to them, and knows the aliases as they are now.
  explicit Lifetimes(StagedVariant& variant);
  /// For some steps of the variant's program. Each access counts as a read.
  Lifetimes(StagedVariant& variant, std::span<const codegen::Step> steps);

  int after_all() const { return static_cast<int>(around_.size()) - 1; }
  /// Null at the end of a block, and after all.
  Stage* stage_at(int position) const { return stages_[position]; }
  /// The positions of a stage and of all that lies within it.
  Span span_of(const Stage& stage) const { return spans_.at(&stage); }

  /// In ascending order. A loop reads its states at its end.
  std::span<const int> reads_of(BufferId array) const { return reads_[array]; }
  std::span<const int> writes_of(BufferId array) const { return writes_[array]; }
  /// From the first access to the last, of all the arrays in an alias set. It is {-1, -1} if there is none.
  Span accesses_of(BufferId root) const { return accesses_[root]; }
  /// The same for its writes alone.
  Span changes_of(BufferId root) const { return changes_[root]; }
  /// For how long an alias set needs its memory. That is longer than its accesses if they repeat or overlap in time.
  Span live_range(BufferId root) const;

  /// How long memory that is used at `position` and at `other` must be kept for the use at `position`. That is through
  /// the outermost loop that repeats `position` and not `other`.
  Span repeated_span(int position, int other) const;
  /// The outermost tiling region or fork around the position. Its stages take turns, so whatever one of them uses is in
  /// use throughout. If there is no such block, it is just the position.
  Span concurrent_span(int position) const;
  /// Whether running `later` implies that `position` has run.
  bool always_precedes(int position, int later) const;
  /// Whether the two lie under opposite conditions.
  bool excludes(int position, int other) const;
  int loop_depth(int position) const;

 private:
  struct Block {
    enum class Kind : std::uint8_t { Conditional, Repeated, Concurrent };

    Kind kind;
    /// Defined for a conditional block.
    Scalar condition{};
    Span span{};
    int parent = -1;
  };

  Lifetimes(StagedVariant& variant, std::size_t arrays);
  void add_stages(StageList& stages);
  int add_position(Stage* stage = nullptr);
  void note(std::span<const BufferId> arrays, bool is_write);
  void open(Block block);
  void close();

  StagedVariant& variant_;
  std::vector<Block> blocks_;
  int open_ = -1;
  /// By position: the innermost block around it, or -1; and its stage. A block's end lies within the block.
  std::vector<int> around_;
  std::vector<Stage*> stages_;
  std::unordered_map<const Stage*, Span> spans_;
  /// By array.
  std::vector<std::vector<int>> reads_;
  std::vector<std::vector<int>> writes_;
  /// By root.
  std::vector<Span> accesses_;
  std::vector<Span> changes_;
};

}  // namespace kroton
