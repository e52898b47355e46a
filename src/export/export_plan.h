#pragma once

// The first part of an export: lowers the function to a single variant, and decides where each shared variable lives.

#include <kroton/export.h>

#include <set>

#include "codegen/abi.h"
#include "compile/function_graph.h"
#include "lower/lower.h"

namespace kroton {

/// The export's only variant, and the role of each of its leaves.
class ExportPlan {
 public:
  enum class LeafRole : std::uint8_t {
    Input,
    Baked,     ///< A shared variable that is only read, and whose value is in the object file.
    Supplied,  ///< A shared variable that is only read, and is given to `prepare`.
    State,     ///< A shared variable that is updated.
  };

  struct Leaf {
    LeafRole role = LeafRole::Input;
    /// Whether the caller gives the variable's value, or its initial value if the variable is state.
    bool is_supplied = false;
    /// Whether an update may change the variable's shape.
    bool changes_shape = false;
  };

  ExportPlan(const Function& function, const ExportOptions& options);

  /// The program steps of the call itself, and the program steps of each precompute block, which come before them.
  std::span<const codegen::Step> main_steps() const { return main_steps_; }
  std::span<const std::span<const codegen::Step>> precompute_steps() const { return precompute_steps_; }
  /// Whether a call needs dynamic memory, whose size is data-dependent.
  bool allocates() const;
  const Tensor& value_of(int leaf) const;

  const FunctionGraph graph;
  const codegen::Target target;
  std::vector<Leaf> leaves;
  LoweredVariant lowered;
  /// The precompute blocks have an arena of their own, since no call's extents are known when they run.
  std::int64_t precompute_arena_bytes = 0;

 private:
  void assign_roles(const SharedSelection& supplied);
  void lower_until_settled(std::vector<LeafExtent> extents, const Config& settings);
  bool free_what_changes(std::vector<LeafExtent>& extents);
  void split_off_precompute_blocks();

  /// The reports in `lowered` point into this order, so it must live as long as they do.
  NodeOrder order_;
  std::span<const codegen::Step> main_steps_;
  std::vector<std::span<const codegen::Step>> precompute_steps_;
};

/// The table slots that these program steps use.
std::set<int> slots_used(const codegen::Program& program, std::span<const codegen::Step> steps);

constexpr std::int64_t aligned(std::int64_t bytes, std::int64_t alignment = codegen::arena_alignment) {
  return (bytes + alignment - 1) / alignment * alignment;
}

}  // namespace kroton
