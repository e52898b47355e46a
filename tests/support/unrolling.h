#pragma once

// `scan` and `ifelse`, and the same two done by hand.

#include <kroton/kroton.h>

#include <functional>
#include <utility>
#include <vector>

namespace kroton::testing {

using ScanBody = std::function<StepResults(const ScanStep&)>;
using BranchSide = std::function<Variables()>;

/// Builds loops and branches into the graph.
class ControlFlow {
 public:
  virtual ~ControlFlow() = default;

  /// `like_rows` has a tensor of the shape of each value that the body collects.
  virtual ScanResults loop(const ScanOptions& options, const Variables& /*like_rows*/, const ScanBody& body) const {
    return scan(options, body);
  }
  virtual Variables branch(const Variable& condition, const BranchSide& if_true, const BranchSide& if_false) const {
    return ifelse(condition, if_true(), if_false());
  }
};

/// Follows the course that given values take, in C++, so that the graph has neither loops nor branches.
class Unrolling final : public ControlFlow {
 public:
  Unrolling(Variables leaves, std::vector<Tensor> values) : leaves_(std::move(leaves)), values_(std::move(values)) {}

  ScanResults loop(const ScanOptions& options, const Variables& like_rows, const ScanBody& body) const override;
  Variables branch(const Variable& condition, const BranchSide& if_true, const BranchSide& if_false) const override {
    return value_of(condition) != 0 ? if_true() : if_false();
  }

 private:
  std::int64_t value_of(const Variable& integer) const;
  /// No gradient goes through the steps before `first_with_gradient`.
  ScanResults take_steps(const ScanOptions& options, const Variables& like_rows, const ScanBody& body,
                         std::int64_t first_with_gradient) const;

  Variables leaves_;
  std::vector<Tensor> values_;
};

}  // namespace kroton::testing
