#pragma once

#include <kroton/graph.h>

#include <span>
#include <string_view>

#include "ops/core/extent.h"

namespace kroton {

/// What an op says when one of its requirements does not hold.
struct Failure {
  enum class Kind : std::uint8_t { Shape, Index, Value };

  Kind kind;
  /// Text that outlives the node, with a "{}" for each value.
  std::string_view message;
  ExtentList values{};
  /// It is about one of Kroton's limits, and not about the op's meaning.
  bool is_a_limit = false;
};

/// The message at the current site, with a "?" for each value that is not a constant.
std::string text_of(const Failure& failure);

/// Throws the failure's error at the current site, naming each tensor among `operands` with its shape.
[[noreturn]] void raise(const Failure& failure, std::span<const Variable> operands, std::span<const Shape> shapes);

}  // namespace kroton
