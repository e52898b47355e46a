#pragma once

// Gives values other derivatives than those of their graph. `custom_grad`, subgraphs and the solvers all do it this
// way.

#include <kroton/variable.h>

#include <functional>

namespace kroton {

/// Turns a derivative for each output into one for each input, or the other way round. An undefined result is zero.
/// `varies` says which inputs the derivative is taken in.
using DerivativeRule = std::function<Variables(const Variables& inputs, const Variables& outputs,
                                               const Variables& given, const std::vector<bool>& varies)>;

struct DerivativeRules {
  DerivativeRule gradient;
  /// If it is empty, forward mode uses the transpose of `gradient`.
  DerivativeRule forward{};
  /// See `UserRules::are_built_in`.
  bool are_built_in = false;
};

/// The values of `outputs`, whose derivatives go to and from `inputs` by the rules and in no other way.
Variables with_rules(const Variables& outputs, const Variables& inputs, DerivativeRules rules);

/// A built-in rule made from one that knows nothing of masks. Its results are absent if all that it is given is absent.
DerivativeRule with_whole_masks(DerivativeRule rule);

}  // namespace kroton
