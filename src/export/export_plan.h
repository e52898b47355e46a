#pragma once

#include <kroton/export.h>

#include <set>

#include "codegen/abi.h"
#include "compile/function_graph.h"
#include "lower/lower.h"

namespace kroton {

/// The one variant that an export is, and where its shared variables live.
class ExportPlan {
 public:
  enum class Role : std::uint8_t {
    Input,
    Baked,     ///< A shared variable that is only read, and whose value is in the object file.
    Supplied,  ///< One that is only read, and is given to `prepare`.
    State,     ///< One that is updated.
  };

  struct Leaf {
    Role role = Role::Input;
    /// Whether the caller gives its value, or its first one.
    bool is_supplied = false;
    /// Whether an update may change its shape.
    bool changes_shape = false;
  };

  ExportPlan(const Function& function, const ExportOptions& options);

  /// The steps of the call itself, and those of each preparation before them.
  std::span<const codegen::Step> main_steps() const { return main_steps_; }
  std::span<const std::span<const codegen::Step>> preparation_steps() const { return preparation_steps_; }
  /// Whether values decide how much memory a call needs.
  bool allocates() const;
  const Tensor& value_of(int leaf) const;

  const FunctionGraph graph;
  const codegen::Target target;
  std::vector<Leaf> leaves;
  LoweredVariant lowered;
  /// The preparations have an arena of their own, since no call's extents are at hand when they run.
  std::int64_t preparation_arena_bytes = 0;

 private:
  void assign_roles(const SharedSelection& supplied);
  void lower_until_settled(std::vector<LeafExtent> extents, const Config& settings);
  bool free_what_changes(std::vector<LeafExtent>& extents);
  void split_off_precompute_blocks();

  /// The reports of `lowered` point into it.
  NodeOrder order_;
  std::span<const codegen::Step> main_steps_;
  std::vector<std::span<const codegen::Step>> preparation_steps_;
};

/// The entries of the table that some steps use.
std::set<int> slots_used(const codegen::Program& program, std::span<const codegen::Step> steps);

constexpr std::int64_t aligned(std::int64_t bytes, std::int64_t alignment = codegen::arena_alignment) {
  return (bytes + alignment - 1) / alignment * alignment;
}

}  // namespace kroton
