#include <algorithm>

#include "graph/substitution.h"
#include "lower/array_builder.h"
#include "lower/variant_shapes.h"
#include "ops/evaluator.h"
#include "ops/primitive.h"
#include "ops/shape_ops.h"

namespace kroton {
namespace {

/// Goes through the graph, and is both of the contexts that a primitive talks to.
class GraphLowering final : public VariantShapes, ArrayBuilder {
 public:
  GraphLowering(StagedVariant& staged, const ExtentIdentities& known)
      : VariantShapes(staged, known), ArrayBuilder(staged), arrays_(staged.request.order.variable_count()) {}

  void run() {
    add_leaves();
    for (const NodeOrder::Entry& entry : GraphShapes::order().entries()) lower_node(entry);
    entry_ = nullptr;
    for (const Variable& result : GraphShapes::order().results()) add_result(arrays_[number_of(result)]);
  }

 private:
  int number_of(const Variable& variable) const { return GraphShapes::order().number_of(variable); }

  void put_in_table(BufferId id) {
    codegen::Buffer& buffer = variant().buffer(id);
    buffer.storage = codegen::Buffer::Storage::Table;
    buffer.slot = variant().lowered.program.table_size++;
  }

  void add_leaves() {
    for (int number = 0; const Variable& leaf : variant().request.leaves) {
      leaf_numbers_.emplace(leaf, number);
      const Array array = add_array(to_scalars(leaf_shape(number++)), leaf.dtype());
      put_in_table(array.id);
      variant().leaves.push_back(array.id);
      variant().leaf_shapes.push_back(array.shape);
      if (GraphShapes::order().contains(leaf)) arrays_[number_of(leaf)] = array;
    }
  }

  void lower_node(const NodeOrder::Entry& entry) {
    const Apply& node = *entry.node;
    const Site site(node.origin());
    entry_ = &entry;
    const Tensor* value = constant_value(node.output());
    if (entry.inputs.empty() && value == nullptr) {
      set_leaf_shape(entry, leaf_shape(leaf_numbers_.at(node.output())));
      return;
    }
    infer(entry);
    if (!entry.needs_value) return;
    if (value != nullptr) {
      arrays_[entry.first_result] = add_constant(*value);
    } else {
      std::ranges::move(primitive_of(node).lower(*this), arrays_.begin() + entry.first_result);
    }
  }

  Array add_constant(const Tensor& value) {
    Array array = add_array(result_shape(), value.dtype(), {.constant = &value});
    // A single element is always read as an immediate.
    if (value.size() == 1) return define(array.shape, [&](const Scalars& position) { return read(array, position); });
    put_in_table(array.id);
    variant().lowered.constants.push_back(&value);
    return array;
  }

  void add_result(const Array& value) {
    const codegen::Buffer& home = variant().buffer(variant().buffer(value.id).home);
    const bool is_unclaimed =
        !variant().arrays[value.id].view.defined() && home.storage != codegen::Buffer::Storage::Table;
    const Array array = is_unclaimed ? snapshot(value) : copy(value);
    put_in_table(variant().buffer(array.id).home);
    variant().results.push_back(array.id);
    variant().result_shapes.push_back(array.shape);

    const auto is_late = [&](Scalar extent) { return variant().symbols.is_late(extent); };
    const ResultPlan plan{variant().lowered.program.table_size - 1, variant().lowered.program.symbol_count,
                          std::ranges::any_of(array.shape, is_late)};
    for (const Scalar extent : array.shape) {
      if (is_late(extent)) {
        bind_late(extent);
      } else {
        variant().symbols.derive(extent);
      }
    }
    variant().lowered.results.push_back(plan);
  }

  Extent integer_value(const Variable& variable, bool decided_by_values) override {
    const auto [known, is_new] = integers_.try_emplace(number_of(variable));
    if (!is_new) return known->second;
    const Scalar value = read(arrays_[number_of(variable)], {});
    if (!value.reads_memory()) return known->second = settle(Extent(value));
    const bool has_call =
        std::ranges::all_of(variant().request.extents, [](const LeafExtent& x) { return x.value.has_value(); });
    return known->second = !decided_by_values && has_call ? Extent(evaluate_now(variable)) : Extent(bind_late(value));
  }

  /// For an extent that follows from shapes and constants, but by way of whole tensors.
  std::int64_t evaluate_now(const Variable& variable) {
    VariableMap<Variable> pinned;
    post_order({&variable, 1}, [&](const Variable& reached) -> std::span<const Variable> {
      const Apply& node = reached.node();
      if (node.inputs().empty() || primitive_of(node).use_of(0) != Use::Shape) return node.inputs();
      const Variable& measured = node.inputs().front();
      const std::optional<int> axis = measured_axis(node);
      Type type{measured.dtype()};
      for (const Extent& extent : shape_of(measured)) {
        type.shape.push_back(!axis || axis == type.ndim() ? pin(extent) : 1);
      }
      pinned.emplace(reached, node.with_inputs({kroton::input(type)})->output());
      return {};
    });
    const NodeOrder pinned_order({Substitution(std::move(pinned))(variable)});
    return evaluate(pinned_order, [](const Variable& leaf) { return LeafValue{leaf.type().shape}; })
        .front()
        .item<std::int64_t>();
  }

  std::vector<Array> call_out() override {
    std::vector<const Apply*>& nodes = variant().lowered.call_outs;
    External external{{static_cast<int>(nodes.size()), {}}, {}, {}};
    nodes.push_back(entry_->node);
    const Scalar start = pool().integer(0);
    for (const int number : entry_->inputs) {
      const Array& value = arrays_[number];
      const Array stored = variant().arrays[value.id].view.defined() ? copy(value) : snapshot(value);
      external.call.operands.push_back({stored.id, stored.shape});
      external.loads.push_back(pool().load(stored.dtype, stored.id, start));
    }
    std::vector<Array> results;
    for (int i = 0; i < entry_->node->output_count(); ++i) {
      const Array& result = results.emplace_back(
          allocate(to_scalars(shape_at(entry_->first_result + i)), entry_->node->output(i).dtype()));
      external.call.operands.push_back({result.id, result.shape});
      external.stores.push_back({result.id, start, pool().constant(result.dtype, 0)});
    }
    add_stage({std::move(external)});
    return results;
  }

  Scalar bind_late(Scalar value) override {
    const int symbol = variant().symbols.add_late();
    add_barrier({codegen::Bind{symbol, value}});
    return pool().symbol(symbol);
  }

  void check_late(Scalar condition, const Failure& failure) override {
    add_barrier({codegen::Check{condition, add_report(failure)}});
  }

  int add_report(const Failure& failure) override {
    CheckReport& report = variant().lowered.checks.emplace_back(CheckReport{entry_->node, failure, {}});
    for (const int input : entry_->inputs) report.input_shapes.push_back(shape_at(input));
    return static_cast<int>(variant().lowered.checks.size()) - 1;
  }

  Variable variable_in_progress() override { return entry_ != nullptr ? entry_->node->output() : Variable(); }
  ShapeContext& shapes() override { return *this; }
  const Array& input(int index) override { return arrays_[entry_->inputs[index]]; }
  Scalars result_shape() override { return to_scalars(shape_at(entry_->first_result)); }
  DType result_dtype() override { return entry_->node->output().dtype(); }
  bool is_one(Scalar extent) override { return is_held_at_one(extent); }

  /// By the variables' numbers.
  std::vector<Array> arrays_;
  std::unordered_map<int, Extent> integers_;
  VariableMap<int> leaf_numbers_;
  const NodeOrder::Entry* entry_ = nullptr;
};

}  // namespace

ExtentIdentities build_stages(StagedVariant& variant, const ExtentIdentities& known) {
  GraphLowering lowering(variant, known);
  lowering.run();
  return lowering.discovered();
}

}  // namespace kroton
