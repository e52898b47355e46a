#include "compile/variant_entries.h"

#include <fmt/ranges.h>
#include <kroton/shared.h>

#include <nlohmann/json.hpp>

#include "codegen/fingerprint.h"
#include "graph/leaves.h"
#include "ops/control/loop.h"
#include "ops/core/primitive.h"
#include "ops/core/unique_op.h"

namespace kroton {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ResultPlan, slot, first_symbol, is_data_dependent, in_place, constant_extents)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PrecomputeBlock, stale_symbol, leaves)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CachedArray, slot, bytes)
// The other members point into the graph, and are stored as the numbers of variables.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CallPlan, symbol_count, table_size, arena_bytes_symbol, kernel_count, results,
                                   precompute_blocks, cached, broadcast_extents)

namespace {

using Json = nlohmann::json;

/// BLAKE3 takes a few milliseconds for this much.
constexpr std::size_t max_constant_bytes = 8 << 20;

/// Writes down all that lowering can see of a graph. Names and source locations are left out, as no code depends on
/// them.
class GraphText {
 public:
  GraphText(const FunctionGraph& graph, const NodeOrder& order) {
    for (int leaf = 0; leaf < std::ssize(graph.leaves); ++leaf) {
      leaves_.emplace(graph.leaves[leaf], leaf);
      add_type(graph.leaves[leaf]);
      add("{};", is_shared(graph.leaves[leaf]));
    }
    for (int block = 0; block < order.block_count(); ++block) {
      add("block;");
      for (const NodeOrder::Entry& entry : order.entries(block)) {
        add("{} {} {} {} {};", entry.first_result, entry.inputs, entry.blocks, entry.region, entry.needs_value);
        add_node(*entry.node);
      }
    }
    add("{}", order.result_numbers());
    for (const std::optional<int> leaf : graph.updated_leaves) add(" {}", leaf.value_or(-1));
  }

  std::string text;
  bool is_complete = true;

 private:
  template <class... Arguments>
  void add(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    fmt::format_to(std::back_inserter(text), format, std::forward<Arguments>(arguments)...);
  }

  void add_type(const Variable& variable) {
    const Shape& shape = variable.type().shape;
    add("{}[{}]", name_of(variable.dtype()), fmt::join(shape.begin(), shape.end(), ","));
  }

  void add_node(const Apply& node) {
    for (const Variable& result : node.outputs()) add_type(result);
    if (const auto leaf = leaves_.find(node.output()); leaf != leaves_.end()) return add("leaf {};", leaf->second);
    if (const Tensor* value = constant_value(node.output())) return add_constant(node.output(), value->bytes());
    // Each loop has a step op of its own. Any other unique op does something that its attributes do not say.
    if (is_step(node)) add("loop {};", loops_.try_emplace(&node.op(), loops_.size()).first->second);
    is_complete = is_complete && (is_step(node) || identity_of(node.op()) == nullptr);
    text += key_of_kind(primitive_of(node));
  }

  void add_constant(const Variable& constant, std::span<const std::byte> bytes) {
    constant_bytes_ += bytes.size();
    is_complete = is_complete && constant_bytes_ <= max_constant_bytes;
    add("constant {} {};", is_literal(constant), irreplaceable_value(constant) != nullptr);
    if (is_complete) text.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }

  VariableMap<int> leaves_;
  std::unordered_map<const Op*, std::size_t> loops_;
  std::size_t constant_bytes_ = 0;
};

}  // namespace

std::optional<VariantEntries> VariantEntries::of(const FunctionGraph& graph, const NodeOrder& order,
                                                 const codegen::Target& target, const Config& settings) {
  const GraphText graph_text(graph, order);
  if (!graph_text.is_complete) return std::nullopt;
  const std::string choices =
      fmt::format("{} {} {} {} {} {} {}", target.triple, target.cpu, target.features, target.vector_bytes,
                  settings.threads, settings.nan_guard, settings.disable_rewrites);
  return VariantEntries(order, codegen::fingerprint({choices, graph_text.text}));
}

std::string VariantEntries::key(std::span<const LeafExtent> extents, std::span<const int> borrowed_leaves) const {
  std::string key = fmt::format("variant {} {}", function_key_, fmt::join(borrowed_leaves, ","));
  for (const LeafExtent& extent : extents)
    key += fmt::format(";{} {} {}", extent.value.value_or(unknown), extent.is_free, extent.is_declared_free);
  return key;
}

std::string VariantEntries::write(const CallPlan& plan, std::string_view objects) const {
  // A constant is found by its value's address, and any other node by its own.
  std::unordered_map<const void*, int> numbers;
  for (int number = 0; number < order_->variable_count(); ++number) {
    const Variable variable = order_->variable(number);
    const void* const value = constant_value(variable);
    numbers.try_emplace(value != nullptr ? value : &variable.node(), number);
  }
  Json record = plan;
  record["constants"] = record["call_outs"] = Json::array();
  for (const Tensor* value : plan.constants) record["constants"].push_back(numbers.at(value));
  for (const NodeAtSteps& call : plan.call_outs) record["call_outs"].push_back({numbers.at(call.node), call.steps});
  return record.dump().append("\n").append(objects);
}

VariantEntries::Contents VariantEntries::read(std::string_view entry) const {
  const std::size_t line_end = entry.find('\n');
  const Json record = Json::parse(entry.substr(0, line_end));
  auto plan = record.get<CallPlan>();
  for (const int number : record.at("constants")) plan.constants.push_back(constant_value(order_->variable(number)));
  for (const Json& call : record.at("call_outs"))
    plan.call_outs.push_back({order_->entry_of(call[0]).node, call[1].get<std::vector<int>>()});
  return {std::move(plan), entry.substr(line_end + 1)};
}

}  // namespace kroton
