// Files that Kroton 0.1.0 wrote must open for ever, and give the values that they gave then.
// tools/record_version_1.cpp shows what they compute. If a test here fails, mend the library and never the files.

#include <kroton/io.h>
#include <kroton/nn.h>

#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "support/helpers.h"

namespace kroton::testing {
namespace {

const std::vector<std::string> recorded_functions{"arrays",   "elementwise", "images",  "loops",
                                                  "products", "state",       "training"};

std::filesystem::path version_1_file(const std::string& stem) {
  return KROTON_RECORDED_FILES "/version_1/" + stem + ".safetensors";
}

/// Integers, infinities and NaNs must be the same. Other numbers may be rounded differently.
void check_as_recorded(const Tensor& got, const Tensor& want) {
  INFO("got " << got << ", recorded " << want);
  REQUIRE(Type{got.dtype(), got.shape()} == Type{want.dtype(), want.shape()});
  const double tolerance = want.dtype() == DType::Float32 ? 1e-6 : 1e-13;
  const auto is_close = [&](double a, double b) {
    if (!std::isfinite(b)) return a == b || (std::isnan(a) && std::isnan(b));
    return std::abs(a - b) <= tolerance * std::max(1.0, std::abs(b));
  };
  CHECK((is_float(want.dtype()) ? std::ranges::equal(got.to_vector<double>(), want.to_vector<double>(), is_close)
                                : got == want));
}

/// `values` has each output of each call, as "call.output".
void check_calls(const Function& function, const std::vector<Tensor>& arguments, std::map<std::string, Tensor> values) {
  for (int call = 0; !values.empty(); ++call) {
    const Outputs got = function.call(arguments);
    for (std::size_t output = 0; output < got.size(); ++output) {
      CAPTURE(call, output);
      const auto want = values.extract(std::to_string(call) + "." + std::to_string(output));
      REQUIRE_FALSE(want.empty());
      check_as_recorded(got[output], want.mapped());
    }
  }
}

TEST_CASE("functions that 0.1.0 saved give the values that they gave then") {
  IN_EVERY_MODE();
  const std::string name = GENERATE(from_range(recorded_functions));
  CAPTURE(name);
  const ExternalOp reversal({.name = "reversal",
                             .results_like = [](const Variables& inputs) { return inputs; },
                             .compute =
                                 [](std::span<const Tensor> inputs, std::span<Tensor> results) {
                                   std::ranges::reverse_copy(inputs[0].data<double>(),
                                                             results[0].data<double>().begin());
                                 }});
  const std::string printed = printed_by([&] {
    check_calls(load_function(version_1_file(name), {.external_ops = {reversal}}), {},
                load_safetensors(version_1_file(name + ".values")).tensors);
  });
  CHECK(printed == (name == "arrays" ? "picks: [1, 0, 1]\npicks: [1, 0, 1]\n" : ""));
}

TEST_CASE("the recorded functions use every op of format version 1, and set every flag") {
  // The ops that 0.1.0 had a loader for, less stop_gradient, which it removed from every graph before saving.
  // Ops that later releases add do not belong here.
  std::istringstream ops(
      "abs absorbing_mul acos acosh add after all any arange argsort asin asinh assert_that atan atan2 atanh "
      "bitwise_and "
      "bitwise_or bitwise_xor broadcast_to cast cbrt ceil check_mask cholesky clip cofactors concatenate conv2d "
      "conv2d_filter_gradient conv_transpose2d cos cosh cumsum det digamma dimshuffle div dot eigh eq erf erfc erfinv "
      "exp exp2 expm1 exponent_shift first_max floor floor_div fmod ge gt ifelse inc_subtensor invert isfinite isinf "
      "isnan le lgamma log log10 log1p log2 log_of_total logabsdet logaddexp lt mask_count max max_or_lowest maximum "
      "min "
      "minimum mod mul neg neq ones_like overlap_add pad polygamma pow print prod reciprocal recurrence relu reshape "
      "rint round row scaled_logistic scan select set_subtensor shape sigmoid sign sin sinh softplus softsign solve "
      "specify_shape sqrt square state step sub subtensor sum sum_to tan tanh threefry trunc where windows zeros_like "
      "constant input shared "
      "conv2d.absorbing conv2d_filter_gradient.absorbing conv_transpose2d.absorbing cumsum.backwards dot.absorbing "
      "dot.stretching recurrence.absorbing recurrence.backwards reshape.inferred reversal.external_inputs "
      "scan.checkpoint_every scan.truncate_gradient scan.until solve.lower solve.upper step.backwards "
      "subtensor.labels subtensor.positions_first sum.keepdims");
  std::set<std::string> unused(std::istream_iterator<std::string>(ops), {});
  for (const std::string& name : recorded_functions) {
    const TensorFile file = load_safetensors(version_1_file(name));
    CHECK(file.metadata == std::map<std::string, std::string>{{"kroton.function", "1"}});
    const auto graph = nlohmann::json::parse(file.tensors.at("graph").to_vector<std::uint8_t>());
    for (const nlohmann::json& node : graph.at("nodes")) {
      const auto op = node.at("op").get<std::string>();
      unused.erase(op);
      for (const auto& [field, value] : node.value("fields", nlohmann::json::object_t())) {
        if (value != false) unused.erase(std::string(op).append(".").append(field));
      }
    }
  }
  CHECK(unused == std::set<std::string>());
}

TEST_CASE("a run goes on from a checkpoint of 0.1.0 as it did then") {
  IN_EVERY_MODE();
  nn::Initializer init(1, DType::Float64);
  const nn::Sequential model{nn::Linear(init, 3, 4), nn::BatchNorm(init, 4), nn::relu, nn::Dropout(init, 0.3),
                             nn::Linear(init, 4, 2)};
  const nn::Adam adam(model.parameters());
  RandomStreams noise(2);
  const Shared examples = shared(std::int64_t{0});
  const LoadedState loaded = load_checkpoint(
      version_1_file("checkpoint"), {{"model", model}, {"optimizer", adam}, {"noise", noise}, {"examples", examples}});
  CHECK(loaded.metadata == std::map<std::string, std::string>{{"epoch", "3"}});
  const TensorFile stored = load_safetensors(version_1_file("checkpoint"));
  for (const auto& [name, variable] : model.state()) CHECK(variable.get_value() == stored.tensors.at("model/" + name));

  const Variable x = dmatrix("x"), loss = mean(square(model(x, nn::evaluation) - 1));
  Updates updates = adam.minimize(loss);
  updates.emplace_back(examples, examples + shape(x, 0));
  std::map<std::string, Tensor> values = load_safetensors(version_1_file("checkpoint.values")).tensors;
  const Tensor batch = values.extract("batch").mapped();
  check_calls(function({x}, {loss, noise.bits({2}), examples}, {.updates = updates}), {batch}, values);
}

}  // namespace
}  // namespace kroton::testing
