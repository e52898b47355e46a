#pragma once

// `Shape`, a tensor's list of extents, and the limits on a tensor's rank and size.

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <string>
#include <vector>

namespace kroton {

/// The most axes that a tensor or a variable may have.
inline constexpr int max_rank = 16;

/// The most elements that a tensor may have.
inline constexpr std::int64_t max_elements = std::int64_t{1} << 48;

/// A list of extents, outermost first. It never allocates.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<std::int64_t> extents) : Shape(std::span(extents.begin(), extents.size())) {}
  Shape(const std::vector<std::int64_t>& extents) : Shape(std::span(extents)) {}
  explicit Shape(std::span<const std::int64_t> extents);

  int ndim() const { return ndim_; }
  /// `axis` is from 0 to `ndim() - 1`, and is not checked.
  std::int64_t operator[](int axis) const { return extents_[axis]; }
  std::int64_t& operator[](int axis) { return extents_[axis]; }
  const std::int64_t* begin() const { return extents_.data(); }
  const std::int64_t* end() const { return extents_.data() + ndim_; }

  /// Adds an innermost axis. Going past `max_rank` is a ShapeError.
  void push_back(std::int64_t extent);

  /// The product of the extents. A negative extent, or a product past `max_elements`, is a ShapeError.
  std::int64_t element_count() const;

  friend bool operator==(const Shape& a, const Shape& b) {
    // A plain loop: calls compare shapes every time, and memcmp costs more than these few extents.
    return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](auto x, auto y) { return x == y; });
  }

 private:
  int ndim_ = 0;
  std::array<std::int64_t, max_rank> extents_{};
};

/// "[2, 3]"
std::string to_string(const Shape& shape);
std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace kroton
