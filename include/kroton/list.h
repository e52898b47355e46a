#pragma once

// The type of the API's list parameters, which lets callers pass braces, a range or a single item.

#include <concepts>
#include <initializer_list>
#include <iterator>
#include <vector>

namespace kroton {

/// A parameter type that accepts a braced list, any range of items that convert to `T`, or a single `T`.
template <class T>
class List : public std::vector<T> {
 public:
  List() = default;
  List(std::initializer_list<T> items) : std::vector<T>(items) {}
  List(const T& item) : std::vector<T>{item} {}

  template <std::ranges::input_range Range>
    requires std::convertible_to<std::ranges::range_reference_t<const Range>, T>
  List(const Range& items) {
    for (const auto& item : items) this->push_back(item);
  }
};

}  // namespace kroton
