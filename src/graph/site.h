#pragma once

// Tracks which line of the user's program, and which public function, the node under construction comes from.

#include <kroton/graph.h>

#include <memory>
#include <vector>

namespace kroton {

/// While a site is open, every node that this thread builds and every error that it reports gets the site's origin.
class Site {
 public:
  /// For a public function. When public functions nest, the outermost site wins, because it is the call that the user
  /// wrote.
  Site(Location where, std::string_view operation);
  Site(const Operand& operand, std::string_view operation) : Site(operand.where(), operation) {}
  /// For work on behalf of an existing node, such as its gradient or its replacement.
  explicit Site(const Origin& origin);
  Site(const Site&) = delete;
  Site& operator=(const Site&) = delete;
  ~Site();

  static Origin current();

 private:
  Origin origin_;
  const Origin* outer_;
};

/// While a note is open, errors name this step of a loop, together with the steps of the enclosing loops.
class StepNote {
 public:
  explicit StepNote(std::span<const std::int64_t> steps);
  explicit StepNote(std::int64_t step) : StepNote({&step, 1}) {}
  StepNote(const StepNote&) = delete;
  StepNote& operator=(const StepNote&) = delete;
  ~StepNote();

  /// The steps of the open notes, outermost loop first.
  static std::span<const std::int64_t> current();

 private:
  std::span<const std::int64_t> outer_;
  std::vector<std::int64_t> steps_;
};

/// The first result of a new node at the current site.
Variable make_node(std::shared_ptr<const Op> op, std::vector<Variable> inputs);

/// The op of the variable's node if that op is a `Kind`, and null otherwise.
template <class Kind>
const Kind* op_as(const Variable& variable) {
  return dynamic_cast<const Kind*>(&variable.node().op());
}

}  // namespace kroton
