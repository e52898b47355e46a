#include "fuzz/saved_graph.h"

#include <array>
#include <limits>
#include <numeric>

#include "ops/core/loaders.h"

namespace kroton::fuzz {
namespace {

using Json = nlohmann::json;

auto& any_of(auto& range, std::mt19937& random) { return *std::next(range.begin(), random() % range.size()); }

std::int64_t other_than(std::int64_t number, std::mt19937& random) {
  constexpr std::array<std::int64_t, 5> extremes{std::numeric_limits<std::int64_t>::min(), -(1LL << 31),
                                                 (1LL << 31) - 1, 1LL << 62, std::numeric_limits<std::int64_t>::max()};
  if (random() % 8 == 0) return any_of(extremes, random);
  return (random() % 2 == 0 ? number % 1000 : 2) + static_cast<std::int64_t>(random() % 7) - 4;
}

void mutate_text(std::string& text, std::mt19937& random) {
  constexpr std::array dtypes{"bool", "int8", "uint8", "int32", "int64", "uint64", "float32", "float64"};
  constexpr std::array pieces{"", "_", ":", ",", "newaxis", "-", "9"};
  if (random() % 3 == 0) {
    text = any_of(dtypes, random);
  } else {
    text.replace(random() % (text.size() + 1), random() % 3, any_of(pieces, random));
  }
}

void mutate_value(Json& value, std::mt19937& random) {
  if (value.is_boolean()) {
    value = !value.get<bool>();
  } else if (value.is_number()) {
    value = other_than(value.get<std::int64_t>(), random);
  } else if (value.is_string()) {
    mutate_text(value.get_ref<std::string&>(), random);
  } else if (value.is_array() && (value.empty() || random() % 8 == 0)) {
    value.push_back(value.empty() ? Json(0) : Json(any_of(value, random)));
  } else if (!value.empty() && random() % 8 == 0) {
    value.erase(std::next(value.begin(), static_cast<int>(random() % value.size())));
  } else if (!value.empty()) {
    mutate_value(any_of(value, random), random);
  }
}

void mutate_tensor(Tensor& tensor, std::mt19937& random) {
  std::vector<std::int64_t> elements = tensor.astype(DType::Int64).to_vector<std::int64_t>();
  if (elements.empty()) return;
  std::int64_t& element = any_of(elements, random);
  element = other_than(element, random);
  tensor = array(elements).astype(tensor.dtype()).reshape(random() % 8 == 0 ? Shape{tensor.size()} : tensor.shape());
}

}  // namespace

SavedGraph::SavedGraph(const std::filesystem::path& file)
    : content_(load_safetensors(file)), graph_(Json::parse(content_.tensors.at("graph").to_vector<std::uint8_t>())) {
  content_.tensors.erase("graph");
}

std::vector<Tensor> SavedGraph::arguments() const {
  constexpr std::int64_t free_extent = 3, most_elements = 100'000;
  std::vector<Tensor> arguments;
  for (const Json& node : graph_.at("nodes")) {
    if (node.at("op") != "input") continue;
    auto extents = node.at("shape").get<std::vector<std::int64_t>>();
    for (std::int64_t& extent : extents) extent = extent < 0 ? free_extent : extent;
    if (std::reduce(extents.begin(), extents.end(), 1.0, std::multiplies<double>()) > most_elements) return {};
    arguments.push_back(Tensor::ones(Shape(extents), parse_dtype(node.at("dtype").get<std::string>())));
  }
  return arguments;
}

void SavedGraph::mutate(std::mt19937& random) {
  const auto choice = random() % 10;
  Json& nodes = graph_.at("nodes");
  if (choice == 0 || nodes.empty()) return mutate_value(graph_, random);
  if (choice <= 2 && !content_.tensors.empty()) return mutate_tensor(any_of(content_.tensors, random).second, random);
  Json& node = any_of(nodes, random);
  if (choice == 3 && node.contains("inputs")) {
    node["op"] = any_of(all_loaders(), random).first;
    return;
  }
  mutate_value(choice <= 6 && node.contains("fields") ? node["fields"]
               : node.contains("inputs")              ? node["inputs"]
                                                      : node,
               random);
}

void SavedGraph::save(const std::filesystem::path& file) {
  const std::string text = graph_.dump();
  content_.tensors["graph"] = array(std::vector<std::uint8_t>(text.begin(), text.end()));
  save_safetensors(file, content_);
}

}  // namespace kroton::fuzz
