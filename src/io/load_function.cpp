// `load_function`: builds a function again from a saved file. The file is not trusted, so any mistake in it must become
// a FormatError.

#include <kroton/saved_function.h>
#include <kroton/scan.h>

#include <nlohmann/json.hpp>

#include "function/function_impl.h"
#include "graph/diagnostics.h"
#include "graph/lasting_text.h"
#include "graph/site.h"
#include "graph/traversal.h"
#include "io/formats/safetensors.h"
#include "io/function_format.h"
#include "ops/control/call.h"
#include "ops/core/loaders.h"

namespace kroton {
namespace {

using Json = nlohmann::json;
namespace format = function_format;

/// Checks the kind and the range, because the JSON library would silently convert any number to any type.
template <std::integral T>
T integer_in(const Json& json) {
  const bool fits = json.is_number_unsigned() ? std::in_range<T>(json.get<std::uint64_t>())
                                              : json.is_number_integer() && std::in_range<T>(json.get<std::int64_t>());
  if (!fits) throw FormatError("an integer is out of range, or is none");
  return json.get<T>();
}

const Json::array_t& list_in(const Json& json) { return json.get_ref<const Json::array_t&>(); }

template <std::integral T>
std::vector<T> integers_in(const Json& json) {
  std::vector<T> numbers;
  for (const Json& item : list_in(json)) numbers.push_back(integer_in<T>(item));
  return numbers;
}

[[noreturn]] void refuse(const io::Input& file, std::string_view cause) {
  throw FormatError(fmt::format("cannot load a function from {}: {}", file.name(), cause));
}

void check_format(const io::Input& file, const std::map<std::string, std::string>& metadata) {
  const auto version = metadata.find(format::version_key);
  if (version == metadata.end()) refuse(file, "it holds tensors, and no saved function");
  if (version->second != std::to_string(format::version))
    refuse(file, fmt::format("its format version is {:.20}, and this Kroton reads up to {}", version->second,
                             format::version));
}

Field field_in(const Json& json) {
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_string()) return json.get<std::string>();
  if (json.is_array()) return integers_in<int>(json);
  return integer_in<std::int64_t>(json);
}

Type type_in(const Json& record) {
  return {parse_dtype(record.at("dtype").get<std::string>()), integers_in<std::int64_t>(record.at("shape"))};
}

Fields fields_of(const Json& record) {
  Fields fields;
  if (!record.contains("fields")) return fields;
  for (const auto& [name, value] : record["fields"].get_ref<const Json::object_t&>())
    fields.emplace(name, field_in(value));
  return fields;
}

class FunctionReader {
 public:
  FunctionReader(std::map<std::string, Tensor> tensors, const LoadOptions& options)
      : tensors_(std::move(tensors)), options_(options) {}

  Function read(Location where) {
    const Tensor text = take(format::graph_tensor);
    const std::span<const std::uint8_t> characters = text.data<std::uint8_t>();
    const Json whole = Json::parse(characters.begin(), characters.end());
    for (const Json& origin : list_in(whole.at("origins"))) add_origin(origin);
    for (int number = 0; const Json& record : list_in(whole.at("nodes"))) add_node(record, number++);
    if (!tensors_.empty())
      throw FormatError(fmt::format("the tensor \"{}\" belongs to no node", tensors_.begin()->first));

    FunctionOptions options{.no_default_updates = true,
                            .allow_input_downcast = whole.at("allow_input_downcast").get<bool>(),
                            .on_unused_input = Policy::Ignore,
                            .name = whole.at("name").get<std::string>(),
                            .mode = options_.mode};
    for (const Json& update : list_in(whole.at("updates")))
      options.updates.emplace_back(variable_at(update.at(0)), variable_at(update.at(1)));
    return Function(
        std::make_shared<Function::Impl>(inputs_, variables_at(whole.at("outputs")), options, where, shared_));
  }

 private:
  Tensor take(const std::string& name) {
    auto entry = tensors_.extract(name);
    if (entry.empty()) throw FormatError(fmt::format("the tensor \"{}\" is missing", name));
    return std::move(entry.mapped());
  }

  const Variable& variable_at(const Json& number) const {
    const auto index = integer_in<std::size_t>(number);
    if (index >= variables_.size()) throw FormatError(fmt::format("variable {} is used before it is defined", index));
    return variables_[index];
  }

  Variables variables_at(const Json& numbers) const {
    Variables variables;
    for (const Json& number : list_in(numbers)) variables.push_back(variable_at(number));
    return variables;
  }

  void add_origin(const Json& record) {
    const Place place(lasting_text(record.at("file").get<std::string>()).c_str(),
                      integer_in<std::uint32_t>(record.at("line")));
    origins_.push_back(
        {place, lasting_text(record.at("operation").get<std::string>()), record.at("gradient").get<bool>()});
  }

  void add_node(const Json& record, int number) try {
    const auto origin = integer_in<std::size_t>(record.at("origin"));
    SavedNode::require(origin < origins_.size(), "its origin is not listed");
    const Site site(origins_[origin]);
    const Variable first = build(record.at("op").get<std::string>(), record);
    if (std::ssize(first.node().open_loops()) > max_nesting)
      throw FormatError(fmt::format("loops may lie at most {} deep", max_nesting));
    const auto names =
        record.contains("results") ? record["results"].get<std::vector<std::string>>() : std::vector{std::string()};
    SavedNode::require(names.size() == 1 || std::ssize(names) == first.node().output_count(),
                       "it has another number of results");
    for (int i = 0; i < std::ssize(names); ++i) {
      const Variable& result = variables_.emplace_back(i == 0 ? first : first.node().output(i));
      if (!names[i].empty()) result.named(names[i]);
    }
  } catch (const MemoryError&) {
    throw;
  } catch (const Error& error) {
    throw FormatError(fmt::format("node {}: {}", number, error.what()));
  }

  Variable build(const std::string& op, const Json& record) {
    const std::string value = format::value_tensor(variables_.size());
    if (op == "constant" && !record.contains("inputs")) return constant(take(value));
    if (op == "shared" && !record.contains("inputs")) return shared_.emplace_back(shared(take(value)));
    if (op == "input" && !record.contains("inputs")) {
      In& in = inputs_.emplace_back(input(type_in(record)),
                                    InOptions{.free_axes = integers_in<int>(record.at("free_axes"))});
      if (tensors_.contains(value)) in.options.value = take(value);
      return in.variable;
    }
    if (op == "parameter" && !record.contains("inputs")) return *parameters_.insert(input(type_in(record))).first;
    const SavedNode node(variables_at(record.at("inputs")), fields_of(record));
    if (node.has(external_field)) return apply_external(op, node);
    if (op == "call") return apply_call(node);
    const auto loader = all_loaders().find(op);
    if (loader == all_loaders().end())
      throw FormatError(fmt::format("the op \"{}\" is unknown; a later Kroton may have it", op));
    return loader->second(node);
  }

  Variable apply_call(const SavedNode& node) {
    std::shared_ptr<const Call>& call = calls_[{node.integers("parameters"), node.integers("outputs")}];
    if (call == nullptr) call = new_call(node);
    const Variables& arguments = node.inputs(std::ssize(call->parameters()));
    const auto fit = [](const Variable& a, const Variable& b) {
      return a.dtype() == b.dtype() && a.ndim() == b.ndim();
    };
    SavedNode::require(std::ranges::equal(arguments, call->parameters(), fit), "its inputs do not fit its parameters");
    return (*call)(arguments).front();
  }

  std::shared_ptr<const Call> new_call(const SavedNode& node) const {
    const Variables parameters = variables_at(node.integers("parameters"));
    const Variables outputs = variables_at(node.integers("outputs"));
    const VariableSet own(parameters.begin(), parameters.end());
    const auto is_parameter = [&](const Variable& x) { return parameters_.contains(x); };
    const auto is_inside = [&](const Variable& x) {
      return x.owner() != nullptr || own.contains(x) || constant_value(x) != nullptr;
    };
    const auto is_in_no_loop = [](const Variable& x) { return x.node().open_loops().empty(); };
    SavedNode::require(!parameters.empty() && !outputs.empty() && own.size() == parameters.size() &&
                           std::ranges::all_of(parameters, is_parameter) &&
                           std::ranges::all_of(outputs, is_in_no_loop) &&
                           std::ranges::all_of(post_order(outputs), is_inside),
                       "its subgraph is not closed");
    return std::make_shared<const Call>(
        std::make_shared<const Parameters>(parameters), outputs,
        CallOptions{.name = node.text("name"), .is_recomputation = node.flag("recomputation")});
  }

  Variable apply_external(const std::string& name, const SavedNode& node) const {
    const auto op = std::ranges::find(options_.external_ops, name, &ExternalOp::name);
    if (op == options_.external_ops.end())
      throw FormatError(fmt::format("the op \"{}\" is computed by C++ of your own; pass it in `.external_ops`", name));
    if (std::ranges::count(options_.external_ops, name, &ExternalOp::name) > 1)
      throw FormatError(fmt::format("`.external_ops` has more than one op called \"{}\"", name));
    Variables inputs = node.inputs_from(0);
    inputs.resize(node.integer(external_field, 0, static_cast<int>(inputs.size())));
    return op->call(inputs).front();
  }

  /// The tensors that no node has taken yet.
  std::map<std::string, Tensor> tensors_;
  const LoadOptions& options_;
  std::vector<Origin> origins_;
  Variables variables_;
  VariableSet parameters_;
  /// By the numbers of their parameters and of their outputs.
  std::map<std::pair<std::vector<int>, std::vector<int>>, std::shared_ptr<const Call>> calls_;
  List<In> inputs_;
  std::vector<Shared> shared_;
};

}  // namespace

Function load_function(const std::filesystem::path& file, const LoadOptions& options, Location where) {
  config();  // Read KROTON_FLAGS now, so that a mistake in them is not blamed on the file.
  const io::InputFile input(file);
  const io::SafetensorsHeader header = io::read_safetensors_header(input);
  check_format(input, header.metadata);
  FunctionReader reader(io::read_tensors(header), options);
  try {
    return reader.read(where);
  } catch (const Json::exception& error) {
    refuse(input, fmt::format("its graph is damaged: {}", error.what()));
  } catch (const MemoryError&) {
    throw;
  } catch (const Error& error) {
    refuse(input, error.what());
  }
}

}  // namespace kroton
