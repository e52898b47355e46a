#include "export/c_interface.h"

#include <algorithm>

#include "export/c_names.h"
#include "graph/diagnostics.h"
#include "graph/traversal.h"

namespace kroton {
namespace {

using codegen::Scalar;
using LeafRole = ExportPlan::LeafRole;

constexpr std::array<std::string_view, 8> own_members{
    "state",        "prepared",         "workspace",        "workspace_bytes",
    "parallel_for", "parallel_context", "workspace_needed", "error"};
constexpr std::array<std::string_view, 3> suffixes{"_shape", "_capacity", "_needed"};

/// Writes types such as "float32[n, 35]". Free extents that must be equal get the same name, and an extent that is
/// derived from others is "?".
class TypeTexts {
 public:
  explicit TypeTexts(const LoweredVariant& lowered) {
    for (const std::vector<Scalar>& shape : lowered.leaf_shapes) {
      for (const Scalar extent : shape) {
        if (!extent.is_constant())
          names_.try_emplace(extent.node(), names_.empty() ? "n" : fmt::format("n{}", names_.size() + 1));
      }
    }
  }

  std::string operator()(DType dtype, std::span<const Scalar> shape) const {
    std::vector<std::string> texts;
    for (const Scalar extent : shape) {
      const auto name = names_.find(extent.node());
      texts.push_back(name != names_.end()   ? name->second
                      : extent.is_constant() ? std::to_string(*extent.as_integer())
                                             : "?");
    }
    return fmt::format("{}[{}]", dtype, join(texts));
  }

 private:
  std::unordered_map<const codegen::ScalarNode*, std::string> names_;
};

bool varies(std::span<const Scalar> shape) { return !std::ranges::all_of(shape, &Scalar::is_constant); }

/// Adds the members that a tensor needs if calls write it and its shape varies.
void add_size_members(CStruct& owner, CTensor& tensor, int rank, std::string shape_comment) {
  tensor.capacity = owner.add_number(DType::Int64, tensor.name + "_capacity", "how many elements there is room for");
  tensor.needed = owner.add_number(DType::Int64, tensor.name + "_needed", "set to how many it has, or would have");
  tensor.shape = owner.add_array(DType::Int64, tensor.name + "_shape", rank, std::move(shape_comment));
}

/// The leaf number and the name of each shared variable. The variables in `listed` come first, in that order.
std::vector<std::pair<int, std::string>> named_shared(const FunctionGraph& graph, const NamedList& listed) {
  VariableMap<int> remaining;
  for (int leaf = graph.input_count; leaf < std::ssize(graph.leaves); ++leaf)
    remaining.emplace(graph.leaves[leaf], leaf);
  std::vector<std::pair<int, std::string>> named;
  const auto add = [&](const Variable& variable, const std::string& name) {
    if (const auto entry = remaining.extract(variable); !entry.empty()) named.emplace_back(entry.mapped(), name);
  };
  for (const Named& one : listed) add(one.variable, one.name);
  for (const Variable& leaf : graph.leaves) add(leaf, leaf.name());
  return named;
}

}  // namespace

std::string c_type(DType dtype) {
  if (is_float(dtype)) return detail::by_precision(dtype, "float", "double");
  return dtype == DType::Bool ? "bool" : fmt::format("{}_t", dtype);
}

std::int64_t CStruct::add(Member member, int element_bytes, std::int64_t count) {
  member.offset = aligned(end_, element_bytes);
  end_ = member.offset + element_bytes * count;
  alignment_ = std::max<std::int64_t>(alignment_, element_bytes);
  return members_.emplace_back(std::move(member)).offset;
}

std::int64_t CStruct::add_pointer(std::string_view type, const std::string& name, std::string comment) {
  return add({name, fmt::format("{} {}", type, name), std::move(comment), 0}, pointer_bytes_, 1);
}

std::int64_t CStruct::add_number(DType dtype, const std::string& name, std::string comment) {
  return add({name, fmt::format("{} {}", c_type(dtype), name), std::move(comment), 0}, size_of(dtype), 1);
}

std::int64_t CStruct::add_array(DType dtype, const std::string& name, std::int64_t count, std::string comment) {
  count = std::max<std::int64_t>(count, 1);  // C has no empty arrays.
  return add({name, fmt::format("{} {}[{}]", c_type(dtype), name, count), std::move(comment), 0}, size_of(dtype),
             count);
}

CInterface::CInterface(const ExportPlan& plan, std::string prefix, const ExportOptions& options)
    : name(std::move(prefix)),
      call(plan.target.pointer_bytes),
      state(plan.target.pointer_bytes),
      weights(plan.target.pointer_bytes),
      leaves(plan.leaves.size()),
      outputs(plan.graph.output_count) {
  const FunctionGraph& graph = plan.graph;
  if (!options.output_names.empty() && options.output_names.size() != outputs.size())
    reject<TypeError>("the function has {} outputs, and {} names are given", outputs.size(),
                      options.output_names.size());
  const TypeTexts type_text(plan.lowered);
  // In C++ a member may not take the name of a type that its struct uses.
  const std::array<std::string, 3> types{name + "_state", name + "_prepared", name + "_parallel_for"};
  std::vector<std::string_view> reserved(own_members.begin(), own_members.end());
  reserved.insert(reserved.end(), types.begin(), types.end());

  MemberNames call_names(reserved, suffixes);
  for (int i = 0; i < graph.input_count; ++i) {
    const std::vector<Scalar>& shape = plan.lowered.leaf_shapes[i];
    CTensor& input =
        leaves[i] = {call_names.take(graph.leaves[i].name(), fmt::format("input{}", i)), graph.leaves[i].dtype()};
    input.data =
        call.add_pointer("const " + c_type(input.dtype) + "*", input.name, "input, " + type_text(input.dtype, shape));
    if (varies(shape))
      input.shape = call.add_array(DType::Int64, input.name + "_shape", std::ssize(shape), "all of its extents");
  }
  for (int i = 0; i < graph.output_count; ++i) {
    const std::vector<Scalar>& shape = plan.lowered.result_shapes[i];
    const std::string given = options.output_names.empty() ? graph.results[i].name() : options.output_names[i];
    CTensor& output = outputs[i] = {call_names.take(given, fmt::format("output{}", i)), graph.results[i].dtype()};
    output.data =
        call.add_pointer(c_type(output.dtype) + "*", output.name, "output, " + type_text(output.dtype, shape));
    if (varies(shape)) add_size_members(call, output, graph.results[i].ndim(), "set to its extents");
  }

  MemberNames shared_names({}, suffixes);
  for (const auto& [leaf, given] : named_shared(graph, options.variable_names)) {
    const Tensor& value = plan.value_of(leaf);
    CTensor& shared =
        leaves[leaf] = {shared_names.take(given, fmt::format("variable{}", leaf - graph.input_count)), value.dtype()};
    std::string comment = type_text(shared.dtype, plan.lowered.leaf_shapes[leaf]);
    if (plan.leaves[leaf].role == LeafRole::Supplied) {
      shared.data = weights.add_pointer("const " + c_type(shared.dtype) + "*", shared.name, comment);
      weight_names.emplace_back(leaf, given);
    }
    if (plan.leaves[leaf].role != LeafRole::State) continue;
    if (plan.leaves[leaf].is_supplied) comment += ", whose first value you give";
    if (plan.leaves[leaf].changes_shape) {
      shared.data = state.add_pointer(c_type(shared.dtype) + "*", shared.name, comment);
      add_size_members(state, shared, value.ndim(), "its extents, which calls change");
    } else {
      shared.data = value.ndim() == 0 ? state.add_number(shared.dtype, shared.name, comment)
                                      : state.add_array(shared.dtype, shared.name, value.size(), comment);
    }
  }

  if (has_state()) at.state = call.add_pointer(name + "_state*", "state", "read, and updated if the call succeeds");
  if (has_weights()) at.prepared = call.add_pointer("const " + name + "_prepared*", "prepared", "only read");
  at.workspace = call.add_pointer("void*", "workspace", "at any alignment; it keeps nothing between calls");
  at.workspace_bytes = call.add_number(DType::Int64, "workspace_bytes", "its size");
  at.parallel_for = call.add_pointer(name + "_parallel_for", "parallel_for", "null to use the calling thread alone");
  at.context = call.add_pointer("void*", "parallel_context", "passed to it");
  at.workspace_needed = call.add_number(DType::Int64, "workspace_needed", "set to the bytes that the call needs");
  at.error = call.add_pointer("const char*", "error", "set to the cause of a failure, or to null");
}

}  // namespace kroton
