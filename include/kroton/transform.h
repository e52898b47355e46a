#pragma once

// Making new graphs from existing graphs, by replacing variables or by batching. As with `grad`, one variable gives one
// result and a list gives a list.

#include <kroton/variable.h>

#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

namespace kroton {

using Replacements = List<std::pair<Variable, Variable>>;

/// The outputs, with the first variable of each pair replaced by the second. The replacements are made everywhere in
/// the graph, and all at once.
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

/// How `vectorize` treats a random draw that depends on no mapped variable. A draw that does depend on a mapped
/// variable is always separate for each member of the batch.
enum class Draws : std::uint8_t {
  Ambiguous,  ///< Such a draw is a GraphError.
  Shared,     ///< All members see the same numbers.
  PerMember,  ///< Each member gets its own numbers.
};

struct VectorizeOptions {
  Draws draws = Draws::Ambiguous;
};

/// The outputs for a whole batch. Each pair is a variable and its batch, which has one more axis in front. Each result
/// also has one more axis in front. No extent may depend on the batches' values.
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
