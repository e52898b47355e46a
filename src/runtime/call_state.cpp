#include "runtime/call_state.h"

#include <algorithm>

#include "graph/diagnostics.h"
#include "graph/shared/shared_value.h"
#include "tensor/convert.h"

namespace kroton {
namespace {

std::uintptr_t address_of(const Tensor& tensor) { return reinterpret_cast<std::uintptr_t>(tensor.bytes().data()); }

void copy_into(const Tensor& source, Tensor& destination) {
  if (source.device() != Device::Cpu) {
    destination = source;
    return;
  }
  destination.resize(source.shape(), source.dtype());
  convert_elements(source, destination);
}

}  // namespace

CallState::CallState(const FunctionGraph& graph, std::span<const Variable> variables, MemoryTrimmer& trimmer)
    : leaves(graph.leaves.size()),
      targets(graph.update_count()),
      graph_(graph),
      variables_(variables),
      trimmer_(trimmer),
      staged_(graph.leaves.size()),
      is_updated_(graph.leaves.size()) {
  for (int i = 0; i < graph.update_count(); ++i) is_updated_[graph.leaf_of_update(i)] = true;
  writes_.reserve(graph.results.size());
  for (std::size_t leaf = graph.input_count; leaf < graph.leaves.size(); ++leaf) {
    shared_values_.push_back(&host_side_of(variables[leaf]));
    if (is_updated_[leaf]) updated_versions_.push_back(&version_of(variables[leaf]));
  }
}

void CallState::unstage_shared_values() {
  has_staged_shared_ = false;
  std::ranges::copy(shared_values_, leaves.begin() + graph_.input_count);
  for (int i = 0; i < std::ssize(targets); ++i)
    targets[i] = shared_values_[graph_.leaf_of_update(i) - graph_.input_count];
}

void CallState::use_copies_of_targets() {
  has_staged_shared_ = true;
  target_copies_.resize(targets.size());
  for (int i = 0; i < std::ssize(targets); ++i) {
    copy_into(*targets[i], target_copies_[i]);
    targets[i] = &target_copies_[i];
    leaves[graph_.leaf_of_update(i)] = targets[i];
  }
}

void CallState::list_writes(const Outputs& outputs) {
  writes_.clear();
  const auto add = [&](const Tensor& tensor, int result) {
    if (tensor.size() > 0 && !tensor.is_read_only())
      writes_.push_back({address_of(tensor), address_of(tensor) + tensor.bytes().size(), result});
  };
  const auto first_update = static_cast<int>(outputs.size());
  for (int i = 0; i < first_update; ++i) add(outputs[i], i);
  for (int i = 0; i < std::ssize(targets); ++i) add(*targets[i], first_update + i);
  std::ranges::sort(writes_, {}, &Write::begin);

  const auto clash =
      std::ranges::adjacent_find(writes_, [](const Write& a, const Write& b) { return b.begin < a.end; });
  if (clash == writes_.end()) return;
  const int result = std::max(clash[0].result, clash[1].result);
  if (result < first_update) reject<ValueError>("output {} shares its memory with another", result);
  reject<ValueError>("{} is updated, and shares its memory with another update or an output",
                     variables_[graph_.leaf_of_update(result - first_update)]);
}

bool CallState::overlaps_a_write(const Tensor& tensor) const {
  if (tensor.device() != Device::Cpu) return false;
  const auto first_after = std::ranges::upper_bound(writes_, address_of(tensor), {}, &Write::end);
  return first_after != writes_.end() && first_after->begin < address_of(tensor) + tensor.bytes().size();
}

void CallState::stage_aliases(const Outputs& outputs) {
  list_writes(outputs);
  for (int leaf = 0; leaf < std::ssize(leaves); ++leaf) {
    const Tensor& value = *leaves[leaf];
    // An empty output has no memory to overlap, and yet the call may resize it.
    const bool is_a_write = is_updated_[leaf] && !value.is_read_only();
    if (!is_a_write && (is_among(&value, outputs) || overlaps_a_write(value))) copy_into(value, stage(leaf));
  }
}

void CallState::review_memory() {
  for (std::size_t leaf = 0; leaf < staged_.size(); ++leaf) {
    Tensor& copy = staged_[leaf];
    trimmer_.review(copy, leaves[leaf] == &copy ? own_bytes(copy) : 0, {.varies = true});
  }
}

void CallState::check_fits(int update, const Shape& shape) const {
  const Tensor& target = *targets[update];
  if (!is_writable_view(target) || target.shape() == shape) return;
  reject<ShapeError>("an update of shape {} cannot land in the borrowed memory of {}", shape,
                     describe(variables_[graph_.leaf_of_update(update)], target.shape()));
}

void CallState::commit(int update, Tensor& value) {
  Tensor& target = *targets[update];
  if (is_writable_view(target)) {
    convert_elements(value, target);
  } else {
    std::swap(target, value);
  }
}

void CallState::commit_all(std::vector<Tensor> results, Outputs& outputs) {
  const std::span<Tensor> updates = std::span(results).subspan(graph_.output_count);
  for (int i = 0; i < std::ssize(updates); ++i) check_fits(i, updates[i].shape());
  outputs.resize(graph_.output_count);
  for (int i = 0; i < graph_.output_count; ++i) {
    const bool has_memory_to_reuse = outputs[i].size() > 0;
    if (has_memory_to_reuse || results[i].is_view()) {
      copy_into(results[i], outputs[i]);
    } else {
      outputs[i] = std::move(results[i]);
    }
  }
  for (int i = 0; i < std::ssize(updates); ++i) commit(i, updates[i]);
}

}  // namespace kroton
