#pragma once

// New graphs from old ones. As with `grad`, one variable gives one result and a list gives a list.

#include <kroton/variable.h>

#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

namespace kroton {

using Replacements = List<std::pair<Variable, Variable>>;

/// The outputs with each first variable of a pair replaced by the second, everywhere and all at once.
std::vector<Variable> clone_replace(const Variables& outputs, const Replacements& replacements,
                                    Location where = Location::current());

inline std::vector<Variable> clone_replace(std::initializer_list<Variable> outputs, const Replacements& replacements,
                                           Location where = Location::current()) {
  return clone_replace(Variables(outputs), replacements, where);
}

inline Variable clone_replace(const Variable& output, const Replacements& replacements,
                              Location where = Location::current()) {
  return clone_replace(Variables(output), replacements, where).front();
}

/// What `vectorize` makes of a random draw that depends on no mapped variable. Any other draw is each member's own.
enum class Draws : std::uint8_t {
  Ambiguous,  ///< It is a GraphError.
  Shared,     ///< All members see the same numbers.
  PerMember,  ///< Each member has its own.
};

struct VectorizeOptions {
  Draws draws = Draws::Ambiguous;
};

/// The outputs for a whole batch. Each pair is a variable and its batch, which has one more axis in front; so has each
/// result. No extent may depend on the batches' values.
std::vector<Variable> vectorize(const Variables& outputs, const Replacements& batches,
                                const VectorizeOptions& options = {}, Location where = Location::current());

inline std::vector<Variable> vectorize(std::initializer_list<Variable> outputs, const Replacements& batches,
                                       const VectorizeOptions& options = {}, Location where = Location::current()) {
  return vectorize(Variables(outputs), batches, options, where);
}

inline Variable vectorize(const Variable& output, const Replacements& batches, const VectorizeOptions& options = {},
                          Location where = Location::current()) {
  return vectorize(Variables(output), batches, options, where).front();
}

}  // namespace kroton
