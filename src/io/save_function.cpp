// `save_function`: writes a function's graph as JSON, and its leaves' values as tensors, into one safetensors file.

#include <kroton/saved_function.h>
#include <kroton/tensor_files.h>

#include <nlohmann/json.hpp>

#include "function/function_impl.h"
#include "graph/shared/shared_value.h"
#include "graph/traversal.h"
#include "io/formats/safetensors.h"
#include "io/function_format.h"
#include "ops/control/call.h"
#include "ops/core/loaders.h"
#include "ops/core/primitive.h"
#include "ops/core/unique_op.h"
#include "ops/effects/effect.h"

namespace kroton {
namespace {

using OrderedJson = nlohmann::ordered_json;
namespace format = function_format;

/// Variables are numbered as they are written: the inputs, the shared variables, then each node's results.
class FunctionWriter {
 public:
  FunctionWriter(const CompiledFunction& function, const NamedList& names) : function_(function) {
    for (const auto& [name, variable] : names) names_.emplace(variable, name);
  }

  void write(const FunctionGraph& graph, const std::filesystem::path& file) {
    for (int leaf = 0; leaf < std::ssize(graph.leaves); ++leaf)
      add(graph.leaves[leaf].node(), leaf < graph.input_count ? input_record(leaf) : shared_record(graph.leaves[leaf]));
    add_nodes(graph.results);
    OrderedJson updates = OrderedJson::array();
    for (int i = 0; i < graph.update_count(); ++i)
      updates.push_back({graph.leaf_of_update(i), numbers_.at(graph.results[graph.output_count + i])});

    OrderedJson whole{{"name", function_.name}, {"allow_input_downcast", function_.signature.allows_downcast()}};
    whole["origins"] = std::move(origins_);
    whole["nodes"] = std::move(nodes_);
    whole["outputs"] = numbers_of(std::span(graph.results).first(graph.output_count));
    whole["updates"] = std::move(updates);
    const std::string text = whole.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
    content_.tensors[format::graph_tensor] =
        Tensor::view(reinterpret_cast<const std::uint8_t*>(text.data()), {std::ssize(text)});
    content_.metadata = {{format::version_key, std::to_string(format::version)}};
    io::save_with_checksum(file, content_);
  }

 private:
  void add_nodes(std::span<const Variable> results) {
    for (const Apply* node : nodes_in_order(results)) {
      if (!numbers_.contains(node->output()))
        add(*node, as_call(*node) != nullptr ? call_record(*node) : record(*node));
    }
  }

  /// The nodes of a subgraph come before its first call.
  OrderedJson call_record(const Apply& node) {
    const Call& call = *as_call(node);
    if (subgraphs_.insert(&call).second) {
      for (const Variable& parameter : call.parameters()) {
        if (!numbers_.contains(parameter)) add(parameter.node(), leaf_record("parameter", parameter.type()));
      }
      add_nodes(call.results());
    }
    return {{"op", "call"},
            {"inputs", numbers_of(node.inputs())},
            {"fields",
             {{"name", call.name()},
              {"parameters", numbers_of(call.parameters())},
              {"outputs", numbers_of(call.results())},
              {"recomputation", call.options().is_recomputation}}}};
  }

  static OrderedJson leaf_record(std::string_view op, const Type& type) {
    return {{"op", op}, {"dtype", name_of(type.dtype)}, {"shape", std::vector(type.shape.begin(), type.shape.end())}};
  }

  std::vector<std::size_t> numbers_of(std::span<const Variable> variables) const {
    std::vector<std::size_t> numbers;
    for (const Variable& variable : variables) numbers.push_back(numbers_.at(variable));
    return numbers;
  }

  /// Stores the value of the variable that will be added next.
  void add_value(const Tensor& value) { content_.tensors[format::value_tensor(numbers_.size())] = value.view(); }

  OrderedJson input_record(int input) {
    const Signature::Parameter& parameter = function_.signature.parameters()[input];
    if (parameter.default_value) add_value(*parameter.default_value);
    OrderedJson record = leaf_record("input", parameter.type);
    record["free_axes"] = parameter.free_axes;
    return record;
  }

  OrderedJson shared_record(const Variable& variable) {
    add_value(storage_of(variable));
    return {{"op", "shared"}};
  }

  OrderedJson record(const Apply& node) {
    OrderedJson record{{"op", node.op().name()}};
    if (const Tensor* value = constant_value(node.output())) {
      add_value(*value);
      return record;
    }
    if (as_effect(node) != nullptr) {
      const Site site(node.origin());
      reject<GraphError>("a function with {} cannot be saved, because that belongs to this process", node.op().name());
    }
    record["inputs"] = numbers_of(node.inputs());
    for (const Attribute& attribute : primitive_of(node).attribute_list())
      std::visit([&](const auto& value) { record["fields"][std::string(attribute.name)] = value; }, attribute.value);
    const bool is_external = record.contains("fields") && record["fields"].contains(external_field);
    if (is_external) check_name_is_its_own(node);
    if (!is_external && !all_loaders().contains(node.op().name()))
      throw InternalError(fmt::format("the op {} has no loader, so it cannot be saved", node.op().name()));
    return record;
  }

  void check_name_is_its_own(const Apply& node) {
    const void* const identity = identity_of(node.op());
    external_ops_.try_emplace(node.op().name(), identity);
    if (external_ops_.at(node.op().name()) == identity) return;
    const Site site(node.origin());
    reject<GraphError>("two ops are called \"{}\", and a saved function knows them by name alone", node.op().name());
  }

  std::size_t number_of(const Origin& origin) {
    // Leave out the folder, which means nothing on another machine.
    const std::string file = std::filesystem::path(origin.where.file_name()).filename();
    const auto [entry, is_new] =
        origin_numbers_.try_emplace({file, origin.where.line(), origin.operation, origin.is_gradient}, origins_.size());
    if (is_new) {
      origins_.push_back({{"file", file},
                          {"line", origin.where.line()},
                          {"operation", origin.operation},
                          {"gradient", origin.is_gradient}});
    }
    return entry->second;
  }

  void add(const Apply& node, OrderedJson record) {
    record["origin"] = number_of(node.origin());
    std::vector<std::string> names;
    for (const Variable& result : node.outputs()) {
      numbers_.emplace(result, numbers_.size());
      names.push_back(names_.contains(result) ? names_.at(result) : result.name());
    }
    if (names != std::vector{std::string()}) record["results"] = names;
    nodes_.push_back(std::move(record));
  }

  const CompiledFunction& function_;
  VariableMap<std::string> names_;
  std::map<std::string_view, const void*> external_ops_;
  std::unordered_set<const Call*> subgraphs_;
  TensorFile content_;
  OrderedJson nodes_ = OrderedJson::array();
  OrderedJson origins_ = OrderedJson::array();
  VariableMap<std::size_t> numbers_;
  std::map<std::tuple<std::string, std::uint32_t, std::string_view, bool>, std::size_t> origin_numbers_;
};

}  // namespace

void save_function(const std::filesystem::path& file, const Function& function, const SaveOptions& options) {
  const Function::Impl& impl = function.impl();
  const ScopedLockSet lock_set(impl.shared_variables());
  FunctionWriter(*impl.compiled, options.variable_names).write(impl.own_graph(), file);
}

}  // namespace kroton
