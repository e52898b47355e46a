#include "ops/core/loaders.h"

#include <fmt/format.h>
#include <kroton/errors.h>

#include <algorithm>

namespace kroton {

const Variables& SavedNode::inputs(std::int64_t count) const {
  if (std::ssize(inputs_) != count) throw FormatError(fmt::format("it has {} inputs, not {}", inputs_.size(), count));
  return inputs_;
}

const Variable& SavedNode::input(int index) const {
  require(index < std::ssize(inputs_), "it has too few inputs");
  return inputs_[index];
}

Variables SavedNode::inputs_from(int first) const {
  require(first <= std::ssize(inputs_), "it has too few inputs");
  return std::span(inputs_).subspan(first);
}

const Field& SavedNode::any_field(std::string_view name) const {
  const auto found = fields_.find(name);
  if (found == fields_.end()) throw FormatError(fmt::format("it lacks the field \"{}\"", name));
  return found->second;
}

void SavedNode::refuse_field(std::string_view name) {
  throw FormatError(fmt::format("its field \"{}\" is of the wrong kind or out of range", name));
}

int SavedNode::integer(std::string_view name, int min, int max) const {
  const std::int64_t value = long_integer(name);
  if (value < min || value > max) refuse_field(name);
  return static_cast<int>(value);
}

void SavedNode::require(bool condition, std::string_view complaint) {
  if (!condition) throw FormatError(std::string(complaint));
}

const Loaders& all_loaders() {
  static const Loaders& all = *[] {
    auto* const merged = new Loaders;
    for (const auto family :
         {after_loaders,        assertion_loaders,   branch_loaders,      cast_loaders,       concatenate_loaders,
          contraction_loaders,  convolution_loaders, elementwise_loaders, nonzero_loaders,    factorization_loaders,
          matrix_check_loaders, solve_loaders,       triangle_loaders,    loop_loaders,       pad_loaders,
          pooling_loaders,      print_loaders,       random_loaders,      recurrence_loaders, reduce_loaders,
          shape_loaders,        sort_loaders,        spread_loaders,      statistics_loaders, subtensor_loaders,
          sparse_loaders,       surrogate_loaders,   view_loaders,        fourier_loaders,    running_loaders,
          search_loaders}) {
      merged->merge(family());
    }
    return merged;
  }();
  return all;
}

}  // namespace kroton
