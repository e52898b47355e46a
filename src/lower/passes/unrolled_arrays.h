#pragma once

// Runs kernels on symbolic values, so that each element of a small array becomes an expression of its own. Constants
// then fold through indexing, stacking and sums, and an element that nothing reads is never computed.
//
// A kernel may have one long axis, of *rows*. That axis is not unrolled: it is axis 0 in every expression here.

#include <map>
#include <optional>
#include <unordered_set>

#include "codegen/ir/zero_signs.h"
#include "lower/ir/staged_variant.h"

namespace kroton {

/// The elements of an array, each as the store that would write it. They are keyed by their offsets' ids.
using Elements = std::map<std::uint32_t, codegen::Store>;
using ElementsByArray = std::map<BufferId, Elements>;

/// Some elements of an array that is computed elsewhere. An offset that varies by row holds only for that many rows.
struct KnownConstants {
  Scalar rows;
  Elements elements;
};

class UnrolledArrays {
 public:
  UnrolledArrays(StagedVariant& variant, const std::map<BufferId, KnownConstants>& constants)
      : variant_(variant), constants_(constants) {}

  /// Adds the kernel's results, unless that takes more new instructions than allowed, or unless it reads one of these
  /// arrays at a place that is not known to be in its own row. It then returns false, and changes nothing.
  bool try_add(const Kernel& kernel, std::optional<int> row_axis, double max_instructions);

  const ElementsByArray& arrays() const { return arrays_; }
  std::size_t node_count() const { return seen_.size(); }

 private:
  class KernelRun;

  /// Undefined if the element lies in one of these arrays and cannot be found there.
  Scalar element_for(Scalar load, Scalar offset, Scalar rows);
  Scalar in_normal_form(Scalar offset);

  StagedVariant& variant_;
  const std::map<BufferId, KnownConstants>& constants_;
  ElementsByArray arrays_;
  codegen::ZeroSigns zero_signs_;
  codegen::ScalarMap<Scalar> normal_forms_;
  /// The nodes of all the elements.
  std::unordered_set<const codegen::ScalarNode*> seen_;
};

}  // namespace kroton
