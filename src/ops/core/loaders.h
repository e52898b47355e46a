#pragma once

// Loaders build a primitive's node again from what a saved function holds: the op's name, its inputs, and a field for
// each of its attributes. A loader trusts none of these. Wherever possible, it calls the same function that checks a
// user's operands.

#include <kroton/variable.h>

#include <functional>
#include <limits>
#include <map>
#include <span>
#include <string_view>

#include "ops/core/attributes.h"

namespace kroton {

using Fields = std::map<std::string, Field, std::less<>>;

/// A node as a file describes it. Asking for an input or a field that is missing, of another kind or out of range is a
/// FormatError.
class SavedNode {
 public:
  static constexpr int unbounded = std::numeric_limits<int>::max();

  SavedNode(Variables inputs, Fields fields) : inputs_(std::move(inputs)), fields_(std::move(fields)) {}

  /// The node must have exactly `count` inputs.
  const Variables& inputs(std::int64_t count) const;
  const Variable& only_input() const { return inputs(1).front(); }
  const Variable& input(int index) const;
  Variables inputs_from(int first) const;

  bool has(std::string_view name) const { return fields_.contains(name); }
  /// A missing flag is false.
  bool flag(std::string_view name) const { return has(name) && field<bool>(name); }
  int integer(std::string_view name, int min = 0, int max = unbounded) const;
  std::int64_t long_integer(std::string_view name) const { return field<std::int64_t>(name); }
  const std::vector<int>& integers(std::string_view name) const { return field<std::vector<int>>(name); }
  const std::string& text(std::string_view name) const { return field<std::string>(name); }

  static void require(bool condition, std::string_view complaint);

 private:
  template <class T>
  const T& field(std::string_view name) const {
    const T* value = std::get_if<T>(&any_field(name));
    if (value == nullptr) refuse_field(name);
    return *value;
  }
  const Field& any_field(std::string_view name) const;
  [[noreturn]] static void refuse_field(std::string_view name);

  Variables inputs_;
  Fields fields_;
};

/// Gives the node's first result.
using Loader = std::function<Variable(const SavedNode&)>;
using Loaders = std::map<std::string_view, Loader, std::less<>>;

/// Every loader, by the name of its op.
const Loaders& all_loaders();

struct ScalarOp;
/// For scalar ops that are in no table, because only their own file uses them.
Loaders loaders_for(const std::vector<const ScalarOp*>& ops);

// Each of these is defined beside its ops.
Loaders after_loaders();
Loaders assertion_loaders();
Loaders branch_loaders();
Loaders cast_loaders();
Loaders concatenate_loaders();
Loaders contraction_loaders();
Loaders convolution_loaders();
Loaders elementwise_loaders();
Loaders factorization_loaders();
Loaders fourier_loaders();
Loaders loop_loaders();
Loaders matrix_check_loaders();
Loaders nonzero_loaders();
Loaders pad_loaders();
Loaders pooling_loaders();
Loaders print_loaders();
Loaders random_loaders();
Loaders recurrence_loaders();
Loaders reduce_loaders();
Loaders running_loaders();
Loaders search_loaders();
Loaders shape_loaders();
Loaders solve_loaders();
Loaders sort_loaders();
Loaders sparse_loaders();
Loaders spread_loaders();
Loaders statistics_loaders();
Loaders subtensor_loaders();
Loaders surrogate_loaders();
Loaders triangle_loaders();
Loaders view_loaders();

}  // namespace kroton
