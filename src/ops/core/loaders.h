#pragma once

// Building each primitive again from what a saved function holds of it: its name, its inputs and its `fields`.
// A loader trusts none of that. It goes through the functions that check a user's operands wherever there are any.

#include <kroton/variable.h>

#include <functional>
#include <limits>
#include <map>
#include <span>
#include <string_view>

#include "ops/core/fields.h"

namespace kroton {

/// Asking for what is missing, or is of another kind or out of range, is a FormatError.
class SavedNode {
 public:
  static constexpr int unbounded = std::numeric_limits<int>::max();

  SavedNode(Variables inputs, Fields fields) : inputs_(std::move(inputs)), fields_(std::move(fields)) {}

  /// There must be just so many.
  const Variables& inputs(std::int64_t count) const;
  const Variable& only_input() const { return inputs(1).front(); }
  const Variable& input(int index) const;
  Variables inputs_from(int first) const;

  bool has(std::string_view name) const;
  /// False if it is missing.
  bool flag(std::string_view name) const { return has(name) && field<bool>(name); }
  int integer(std::string_view name, int least = 0, int most = unbounded) const;
  std::int64_t long_integer(std::string_view name) const { return field<std::int64_t>(name); }
  const std::vector<int>& integers(std::string_view name) const { return field<std::vector<int>>(name); }
  std::array<int, 2> pair(std::string_view name, int least) const;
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

/// By the ops' names.
const Loaders& all_loaders();

struct ScalarOp;
/// For a scalar op that is in no table, since only its own file uses it.
Loaders loader_for(const ScalarOp& op);

// Each is defined beside its ops.
Loaders after_loaders();
Loaders assertion_loaders();
Loaders branch_loaders();
Loaders cast_loaders();
Loaders concatenate_loaders();
Loaders contraction_loaders();
Loaders convolution_loaders();
Loaders elementwise_loaders();
Loaders indexing_loaders();
Loaders linalg_loaders();
Loaders loop_loaders();
Loaders pad_loaders();
Loaders pooling_loaders();
Loaders print_loaders();
Loaders random_loaders();
Loaders recurrence_loaders();
Loaders reduce_loaders();
Loaders shape_loaders();
Loaders sort_loaders();
Loaders spread_loaders();
Loaders statistics_loaders();
Loaders subtensor_loaders();
Loaders surrogate_loaders();
Loaders view_loaders();

}  // namespace kroton
