// `Shape`: the limits on its rank and its number of elements, and printing.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <kroton/errors.h>
#include <kroton/shape.h>

#include <ostream>

namespace kroton {

Shape::Shape(std::span<const std::int64_t> extents) {
  for (const std::int64_t extent : extents) push_back(extent);
}

void Shape::push_back(std::int64_t extent) {
  if (ndim_ == max_rank) throw ShapeError(fmt::format("a shape can have at most {} axes", max_rank));
  extents_[ndim_++] = extent;
}

std::int64_t Shape::element_count() const {
  // The limit also applies to the nonzero extents of an empty shape, so that no stride can overflow.
  std::int64_t nonzero_product = 1;
  bool is_empty = false;
  for (const std::int64_t extent : *this) {
    if (extent < 0) throw ShapeError(fmt::format("the shape {} has a negative extent", to_string(*this)));
    if (extent == 0) {
      is_empty = true;
    } else if (__builtin_mul_overflow(nonzero_product, extent, &nonzero_product) || nonzero_product > max_elements) {
      throw ShapeError(fmt::format("the shape {} is too large: a tensor can have at most {} elements", to_string(*this),
                                   max_elements));
    }
  }
  return is_empty ? 0 : nonzero_product;
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << to_string(shape); }

}  // namespace kroton
