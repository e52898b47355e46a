#pragma once

// The errors that an op reports when its operands' shapes or values are wrong. A failure is plain data, so that a
// compiled check can keep it and report it during a later call.

#include <kroton/graph.h>

#include <optional>
#include <span>
#include <string_view>

#include "ops/core/extent.h"

namespace kroton {

/// What an op reports when one of its requirements does not hold.
struct Failure {
  enum class Kind : std::uint8_t { Shape, Index, Value };

  Kind kind;
  /// The text must outlive the node. It has a "{}" for each value.
  std::string_view message;
  ExtentList values{};
  /// Whether the failure comes from one of Kroton's size limits, and not from the op's meaning.
  bool is_a_limit = false;
  /// If set, the message names only this operand.
  std::optional<std::size_t> operand{};
};

/// The message at the current site, with a "?" for each value that is not a constant.
std::string text_of(const Failure& failure);

/// Throws the failure's error at the current site. The message names each tensor among `operands`, with its shape.
[[noreturn]] void raise(const Failure& failure, std::span<const Variable> operands, std::span<const Shape> shapes);

}  // namespace kroton
