#pragma once

// The proof that a tiling region is legal: no block of rows needs anything that another block writes.
//
// A kernel may read any array that the region does not write. Of an array that the region does write, the kernel may
// touch only the elements of its *own rows*. What a kernel reduces along its row axis is a *partial* result, which is
// complete only after the region. In a loop, a kernel with no row axis is *repeated* by each part, unless all that it
// does is add up partial sums.

#include <map>
#include <optional>
#include <set>

#include "lower/ir/staged_variant.h"

namespace kroton {

/// How an access divides an array among the rows: the element at offset `k` belongs to row `k / stride % rows`.
struct RowLayout {
  Scalar stride;
  /// The kernel's axes whose strides are greater than the row axis's, from the smallest stride up.
  std::vector<int> outer_axes;
};

/// Nothing unless each row of the kernel can be shown to touch only elements that no other row touches. `count` is the
/// size of the array.
std::optional<RowLayout> row_layout(const Kernel& kernel, int row_axis, Scalar offset, Scalar count);

/// What the kernels of one region do with each alias set.
class RowAccesses {
 public:
  enum class Sharing : std::uint8_t {
    Common,    ///< All parts use the one array.
    Partial,   ///< Each part leaves a partial result.
    Repeated,  ///< Each part computes the same values for itself.
  };

  explicit RowAccesses(StagedVariant& variant) : variant_(&variant) {}
  /// For a whole region, which has `depth` other regions around it.
  RowAccesses(StagedVariant& variant, const TiledBlock& region, std::size_t depth);

  /// Whether the stages so far can be a region. Once that fails, it stays false.
  bool is_legal() const { return is_legal_; }
  void add(const Stage& stage, int row_axis);
  /// Adds the kernels of a loop that have no row axis, after those that have one.
  void add_rowless(std::span<const Stage* const> stages);

  bool touches(BufferId root) const { return uses_.contains(root); }
  bool writes(BufferId root) const { return touches(root) && uses_.at(root).last_written >= 0; }
  /// Whether the region writes it, and every access is to the kernel's own rows.
  bool is_written_by_rows(BufferId root) const;
  Sharing sharing_of(BufferId root) const;
  /// How a partial result's parts are put together.
  codegen::Combine combine_of(BufferId root) const { return uses_.at(root).combine; }
  std::vector<BufferId> roots() const;

 private:
  struct Accesses {
    unsigned kinds = 0;
    /// Of the accesses to own rows.
    Scalar stride{};
    codegen::Combine combine = codegen::Combine::Add;
    BufferId last_written = -1;
  };

  void note(BufferId array, unsigned kind);
  /// Notes the access as one to own rows, if it is.
  bool try_own_rows(const Kernel& kernel, int row_axis, BufferId array, Scalar offset, unsigned kind);
  std::set<const codegen::Store*> add_sums_of_partials(std::span<const Stage* const> stages);

  StagedVariant* variant_;
  bool is_legal_ = true;
  /// By root.
  std::map<BufferId, Accesses> uses_;
};

/// The extent that the row axes of a region's kernels have. The region has `depth` other regions around it.
Scalar rows_of(const TiledBlock& region, std::size_t depth);
/// The kernels in a region, however deep.
std::vector<const Stage*> kernels_in(const TiledBlock& region);

}  // namespace kroton
