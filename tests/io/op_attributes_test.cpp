// Each attribute of an op must count when nodes are merged, and must survive saving and loading. The nodes are built
// through the loaders, which can set attributes that no public function exposes.

#include <kroton/io.h>

#include <nlohmann/json.hpp>

#include "ops/core/loaders.h"
#include "rewrite/matcher.h"
#include "rewrite/pipeline.h"
#include "support/helpers.h"
#include "support/scratch_folder.h"

namespace kroton::testing {
namespace {

using Ints = std::vector<int>;

struct Setting {
  std::string name;
  Field value;
  /// Another value that fits the same inputs, if there is one.
  std::optional<Field> other{};
};

struct Example {
  std::string op;
  Variables inputs;
  /// Every attribute of the op.
  std::vector<Setting> settings;
  std::string printed;

  Fields fields() const {
    Fields all;
    for (const Setting& setting : settings) all.emplace(setting.name, setting.value);
    return all;
  }

  Variable build(const Fields& chosen) const { return all_loaders().at(op)(SavedNode(inputs, chosen)); }
};

struct Examples {
  Variable x = dmatrix("x");
  Variable image = dtensor4("image");
  Variable n = lscalar("n");
  Variable flag = input({DType::Bool});

  std::vector<Example> all() const {
    const Variable folded = foldl([](const Variable& total, const Variable& row) { return total + row; }, x, x[0]);
    const Variable windows = reshape(image, {n, n, n, n, n, n});
    const std::vector<Setting> axis{{"axis", 0, 1}};
    const std::vector<Setting> index{
        {"index", "_:,:", ":_,:"}, {"positions_first", true, false}, {"labels", true, false}};
    const std::vector<Setting> pooling{{"window", Ints{2, 3}, Ints{2, 2}}, {"stride", Ints{1, 2}, Ints{2, 2}}};
    return {
        {"argsort", {x}, axis, "axis=0"},
        {"sort", {x}, axis, "axis=0"},
        {"assert_that", {x, flag}, {{"message", "this", "that"}}, "\"this\""},
        {"cast", {x}, {{"dtype", "int8", "int16"}}, "int8"},
        {"concatenate", {x, x}, axis, "axis=0"},
        {"conv2d",
         {image, image, n},
         {{"stride", Ints{1, 2}, Ints{2, 1}},
          {"padding", Ints{3, 4}, Ints{3, 0}},
          {"dilation", Ints{5, 6}, Ints{1, 6}},
          {"masked_left", true, false},
          {"masked_right", true, false}},
         "stride=[1, 2], padding=[3, 4], dilation=[5, 6], masked left, masked right"},
        {"conv",
         {image, image, n},
         {{"stride", Ints{1, 2}},
          {"padding", Ints{3, 4}},
          {"padding_after", Ints{3, 5}, Ints{0, 4}},
          {"dilation", Ints{5, 6}},
          {"masked_left", false},
          {"masked_right", false}},
         "stride=[1, 2], padding=[3, 4], padding_after=[3, 5], dilation=[5, 6]"},
        {"cummax", {x}, axis, "axis=0"},
        {"searchsorted", {x[0], x}, {{"right", true, false}}, "right"},
        {"windows",
         {image},
         {{"window", Ints{2}}, {"stride", Ints{1}}, {"dilation", Ints{2}, Ints{3}}},
         "window=[2], stride=[1], dilation=[2]"},
        {"dimshuffle", {x}, {{"pattern", Ints{1, -1, 0}, Ints{0, -1, 1}}}, "pattern=[1, x, 0]"},
        {"dot",
         {x, x},
         {{"left", Ints{'i', 'j'}, Ints{'j', 'i'}},
          {"right", Ints{'j', 'k'}, Ints{'k', 'j'}},
          {"result", Ints{'i', 'k'}, Ints{'k', 'i'}},
          {"stretching", true, false},
          {"masked_left", true, false},
          {"masked_right", true, false},
          {"masked_result", true, false}},
         "ij,jk->ik, stretching, masked left, masked right, masked result"},
        {"ifelse", {flag, x, x}, {{"guard", true, false}}, "guard"},
        {"inc_subtensor", {x, x, n}, index, "[_:], positions first, labels"},
        {"overlap_add", {windows, n, n, n, n}, pooling, "window=[2, 3], stride=[1, 2]"},
        {"pad", {x, n, n, n, n}, {{"value", "0", "-0"}}, "value=0"},
        {"recurrence",
         {x, x},
         {{"axis", 0, 1}, {"backwards", true, false}, {"masked", true, false}, {"absorbing", false}},
         "axis=0, backwards, masked"},
        {"recurrence",
         {x, x},
         {{"axis", 0}, {"backwards", false}, {"masked", false}, {"absorbing", true, false}},
         "axis=0, absorbing"},
        {"reshape", {x, n}, {{"inferred", 0, 1}}, "inferred=0"},
        {"scan",
         folded.node().inputs(),
         {{"states", 1},
          {"stacks", 2},
          {"until", false},
          {"truncate_gradient", 3, 4},
          {"checkpoint_every", 5, 6},
          {"recorded", 1, 0}},
         "states=1, stacks=2, truncate_gradient=3, checkpoint_every=5, recorded=1"},
        {"shape", {x}, axis, "axis=0"},
        {"solve",
         {x, x},
         {{"lower", true, false},
          {"upper", false},
          {"transposed", false, true},
          {"inverts", false},
          {"unchecked", true}},
         "lower"},
        {"solve",
         {x, x},
         {{"lower", false}, {"upper", true, false}, {"transposed", true}, {"inverts", false}, {"unchecked", true}},
         "upper, transposed"},
        {"check_matrices", {x, x[0] > 0, x}, {{"definite", true, false}}, "definite"},
        {"triangle", {x}, {{"lower", true, false}}, "lower"},
        {"specify_shape", {x, n}, {{"axes", Ints{0}, Ints{1}}, {"message", "{} or {}", "{} and {}"}}, "axes=[0]"},
        {"subtensor", {x, n}, index, "[_:], positions first, labels"},
        {"sum", {x}, {{"axes", Ints{0}, Ints{1}}, {"keepdims", true, false}}, "axis=[0], keepdims"},
        {"sum_to", {x, n}, {{"masked", true, false}}, "masked"},
        {"windows", {image}, pooling, "window=[2, 3], stride=[1, 2]"},
    };
  }
};

/// The example's own fields, and then those fields with each attribute changed in turn.
std::vector<Fields> variations_of(const Example& example) {
  std::vector<Fields> variations{example.fields()};
  for (const Setting& setting : example.settings) {
    if (!setting.other) continue;
    variations.push_back(example.fields());
    variations.back()[setting.name] = *setting.other;
  }
  return variations;
}

bool are_merged(const Variable& a, const Variable& b) {
  const std::vector<Variable> results = apply_users_rules(std::vector{a, b}, {}, RewriteControl());
  return is(results[0], results[1]);
}

/// The fields of the last node in a saved function. A flag that is false counts as missing.
nlohmann::json last_fields_in(const std::filesystem::path& file) {
  const auto graph = nlohmann::json::parse(load_safetensors(file).tensors.at("graph").to_vector<std::uint8_t>());
  const nlohmann::json all = graph["nodes"].back().value("fields", nlohmann::json::object());
  nlohmann::json fields;
  for (const auto& [name, value] : all.items()) {
    if (value != false) fields[name] = value;
  }
  return fields;
}

nlohmann::json as_json(const Fields& fields) {
  nlohmann::json json;
  for (const auto& field : fields) {
    if (field.second != Field(false)) std::visit([&](const auto& value) { json[field.first] = value; }, field.second);
  }
  return json;
}

TEST_CASE("an op prints its attributes") {
  for (const Example& example : Examples().all())
    CHECK(example.build(example.fields()).node().op().attributes() == example.printed);
}

TEST_CASE("nodes that differ in one attribute are never merged or matched") {
  const RewriteControl control;
  for (const Example& example : Examples().all()) {
    const Variable original = example.build(example.fields());
    for (const Fields& fields : variations_of(example)) {
      INFO(example.op << " " << as_json(fields).dump());
      const Variable node = example.build(fields);
      CHECK(are_merged(original, node) == (fields == example.fields()));
      CHECK(Matcher(control).same(original, node) == (fields == example.fields()));
    }
  }
}

TEST_CASE("each attribute survives saving and loading") {
  const ScratchFolder folder;
  const Examples examples;
  for (const Example& example : examples.all()) {
    for (const Fields& fields : variations_of(example)) {
      INFO(example.op);
      const Function saved = function({examples.x, examples.image, examples.n, examples.flag}, example.build(fields),
                                      {.on_unused_input = Policy::Ignore});
      save_function(folder / "saved", saved);
      save_function(folder / "again", load_function(folder / "saved"));
      CHECK(last_fields_in(folder / "again").dump() == as_json(fields).dump());
    }
  }
}

}  // namespace
}  // namespace kroton::testing
