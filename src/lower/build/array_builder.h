#pragma once

// The implementation of `Lowering`, the vocabulary in which primitives define their results.

#include "lower/ir/staged_variant.h"
#include "ops/core/lowering.h"

namespace kroton {

/// Turns the primitives' definitions into arrays and stages. The subclass keeps track of which node is being lowered.
class ArrayBuilder : public Lowering {
 public:
  explicit ArrayBuilder(StagedVariant& variant) : variant_(variant), stages_(&variant.body) {}

  codegen::ScalarPool& pool() final { return variant_.pool(); }
  const codegen::Target& target() final { return variant_.options.target; }
  std::int64_t estimate(Scalar extent) final { return variant_.symbols.estimate(extent); }

  Scalars position_in(const Scalars& shape) final;
  Scalar read(const Array& array, const Scalars& position) final;
  Scalar read_flat(const Array& array, Scalar offset) final;
  Array view(const Scalars& shape, const Body& body) final;
  Array define(const Scalars& shape, const Body& body) final;
  Array table(const Scalars& shape, const Body& body) final;
  Array reduce(const Scalars& domain, const std::vector<bool>& reduced, Combine combine, const Body& body) final;
  void offer_library_call(const Array& sums, Kernel::LibraryCall call) final;
  Array recur(const Scalars& shape, int axis, DType dtype, DType carried_dtype,
              const std::function<Scalar(const Scalars&, Scalar)>& step) final;
  Array sort(const Scalars& shape, int axis, const Body& body) final;
  Array argsort(const Scalars& shape, int axis, const Body& body) final;
  Array compact(const Array& rows, const Array& starts, Scalar count) final;
  Array allocate(const Scalars& shape, DType dtype) final;
  void place(const Array& target, const Scalars& domain, const PlacementBody& body) final;
  Array assemble(const Scalars& shape, DType dtype, std::vector<Piece> pieces) final;
  std::vector<Piece> pieces_of(const Array& array) final;
  Array scatter(const Array& source, const Scalars& domain, Combine combine, const std::vector<bool>& meeting,
                const PlacementBody& body, bool has_sorted_places) final;
  Array snapshot(const Array& array) final;
  void lead_layout(const Array& array) final;
  bool leads_layout(const Array& array) final;
  void note_bound(const Array& array, Scalar extent) final;
  bool has_bound(const Array& array, Scalar extent) final;
  bool is_fill(const Array& array) final;
  bool is_formula(const Array& array) final;
  bool is_constant_and_ascending(const Array& array) final;
  void check(const Scalars& domain, const std::function<Violation(const Scalars&)>& body, const Failure& failure) final;
  void run_procedure(codegen::Procedure procedure) final { add_stage({std::move(procedure)}); }

 protected:
  StagedVariant& variant() const { return variant_; }

  /// An array that no stage computes yet.
  Array add_array(const Scalars& shape, DType dtype, ArrayInfo info = {});
  /// A copy of the array that is stored in memory.
  Array copy(const Array& array);
  /// Has a stage write every element of an array that `add_array` made.
  void assign(const Array& target, const Body& body);
  /// Adds a stage that computes part of the current node.
  void add_stage(Stage stage);
  /// Adds a stage that belongs to no node, such as a block or a check.
  void add_control(Stage stage);
  /// The list that stages are being added to.
  StageList& stages() { return *stages_; }
  /// Runs `work`, and returns the stages that it adds in place of appending them to the current list.
  StageList collect(const std::function<void()>& work);
  /// Runs `work`, and drops the stages that it adds. This is for a block that never runs, but whose shapes are needed.
  void without_stages(const std::function<void()>& work);
  /// Records that, from now on, reads of the array are in bounds only if this check has passed. For a view, the same
  /// goes for the arrays that the view reads.
  void read_only_after(int check, BufferId array);

  /// The variable that the stages now being added help to compute. It is undefined if there is none.
  virtual Variable variable_in_progress() = 0;
  /// Records what to report if a check of the current node fails, and returns the check's number.
  virtual int add_report(const Failure& failure) = 0;

 private:
  /// Has `make` define the array with its axes permuted into the order that `followed_order` chooses, and returns a
  /// view that restores the original order. The axes that `stays` marks do not move.
  Array in_followed_order(const Scalars& shape, const std::vector<bool>& stays, Scalar element,
                          const std::function<Array(const Scalars& shape, Scalar element)>& make);
  /// The stored array that the array is, or that it takes all its elements from. It is null for a view that computes.
  ArrayInfo* storage_of(const Array& array);
  Array store_everywhere(const Scalars& shape, Scalar value);
  codegen::Store store_at(const Array& target, const Scalars& position, Scalar value,
                          Combine combine = Combine::Assign);
  void add_kernel(Kernel::Kind kind, const Scalars& domain, codegen::AxisSet inner, const codegen::Store& store,
                  Scalar term = {});

  StagedVariant& variant_;
  StageList* stages_;
  /// The number of the list that `stages_` points at, and the highest such number so far.
  int block_ = 0;
  int last_block_ = 0;
  /// For some arrays, the last check that their reads depend on.
  std::map<BufferId, int> bounds_checks_;

  struct Assembly {
    /// The pieces' values may be computed again only in the block that has the assembly's own stages.
    int block;
    /// Their positions are coordinates of the stored array.
    std::vector<Piece> pieces;
  };
  std::map<BufferId, Assembly> assemblies_;
};

}  // namespace kroton
