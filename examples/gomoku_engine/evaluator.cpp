#include "gomoku_engine/evaluator.h"

#include <algorithm>
#include <span>
#include <stdexcept>
#include <string>

#include "gomoku/resn_header.h"
#include "gomoku_engine/resn.h"
#include "gomoku_network.h"

namespace gomoku::engine {
namespace {

struct Weight {
  const float* gomoku_network_weights::* member;
  std::size_t count;
  std::string_view name;
};

#define LIST_WEIGHT(member, type, count, name) Weight{&gomoku_network_weights::member, count, name},
constexpr std::array weight_list{GOMOKU_NETWORK_WEIGHTS(LIST_WEIGHT)};
#undef LIST_WEIGHT

}  // namespace

Evaluator::Evaluator(const std::filesystem::path& file)
    : prepared_(std::make_shared_for_overwrite<gomoku_network_prepared>()), workspace_(GOMOKU_NETWORK_WORKSPACE_BYTES) {
  std::size_t total = 0;
  for (const Weight& weight : weight_list) total += weight.count;
  const std::vector<float> values = read_resn(file, {plane_count, block_count, total});

  gomoku_network_weights weights{};
  std::span<const float> rest = values;
  for (const Weight& weight : weight_list) {
    if (weight.name.ends_with("running_var") && std::ranges::min(rest.first(weight.count)) < 0)
      throw std::runtime_error(file.string() + ": " + std::string(weight.name) + " is negative");
    weights.*weight.member = rest.data();
    rest = rest.subspan(weight.count);
  }
  if (gomoku_network_prepare(&weights, prepared_.get()) != GOMOKU_NETWORK_OK)
    throw std::logic_error("a weight is missing");
}

Evaluation Evaluator::operator()(const Planes& planes) {
  Evaluation evaluation{};
  gomoku_network_call call{};
  call.board = planes.data();
  call.policy = evaluation.policy.data();
  call.value = &evaluation.value;
  call.prepared = prepared_.get();
  call.workspace = workspace_.data();
  call.workspace_bytes = std::ssize(workspace_);
  if (gomoku_network_run(&call) != GOMOKU_NETWORK_OK) throw std::logic_error(call.error);
  return evaluation;
}

}  // namespace gomoku::engine
