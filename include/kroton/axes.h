#pragma once

// How an op is told which axes to work along.

#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

namespace kroton {

/// One axis, a list of axes, or by default all of them. Negative axes count from the end.
class Axes {
 public:
  Axes() = default;
  Axes(int axis) : listed_(std::vector{axis}) {}
  Axes(std::initializer_list<int> axes) : listed_(axes) {}
  /// An empty vector names no axis.
  Axes(std::vector<int> axes) : listed_(std::move(axes)) {}

  /// The listed axes, or `std::nullopt` if all axes are meant.
  const std::optional<std::vector<int>>& listed() const { return listed_; }

 private:
  std::optional<std::vector<int>> listed_;
};

/// For ops that work along one axis. Each op says what it does when no axis is given.
struct AxisOption {
  std::optional<int> axis{};
};

}  // namespace kroton
