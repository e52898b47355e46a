#include "nn/checks.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <kroton/shaping.h>

#include <cmath>

namespace kroton::nn {
namespace {

void require(bool holds, std::string_view name, double value, std::string_view rule) {
  if (!holds || !std::isfinite(value)) refuse<ValueError>("{} is {}, and must be {}", name, value, rule);
}

}  // namespace

void require_positive(std::string_view name, double value) { require(value > 0, name, value, "a number above 0"); }

void require_not_negative(std::string_view name, double value) {
  require(value >= 0, name, value, "a number from 0 up");
}

void require_fraction(std::string_view name, double value) {
  require(value >= 0 && value <= 1, name, value, "from 0 to 1");
}

void require_below_one(std::string_view name, double value) {
  require(value >= 0 && value < 1, name, value, "at least 0 and below 1");
}

void require_axes(const Variable& x, int min_rank) {
  if (x.ndim() < min_rank) refuse<TypeError>("{} needs {} or more axes", CallSite::describe(x), min_rank);
}

void require_layout(const Variable& x, std::initializer_list<std::string_view> axes) {
  if (x.ndim() != std::ssize(axes))
    refuse<TypeError>("{} is not [{}]", CallSite::describe(x), fmt::join(std::span(axes), ", "));
}

void require_float(const Variable& x) {
  if (!is_float(x.dtype())) refuse<TypeError>("{} is not a float", CallSite::describe(x));
}

void require_bool(const Variable& mask) {
  if (mask.dtype() != DType::Bool) refuse<TypeError>("the mask {} is not bool", CallSite::describe(mask));
}

void require_dtype_of(const Variable& parameter, const Variable& x) {
  if (x.dtype() == parameter.dtype()) return;
  refuse<TypeError>("the layer is {}, and {} is not; cast it, or give the Initializer another dtype",
                    name_of(parameter.dtype()), CallSite::describe(x));
}

Variable with_extent(const Variable& x, int axis, const Variable& extent) {
  Extents extents = std::vector(x.ndim(), unknown);
  extents.at(axis) = extent;
  return specify_shape(x, extents);
}

Variable with_shape(const Variable& x, const Extents& extents, std::string_view what) {
  if (x.ndim() != std::ssize(extents)) {
    refuse<TypeError>("{} must have the shape of {}, with {} axes", CallSite::describe(x), what, extents.size());
  }
  return specify_shape(x, extents);
}

}  // namespace kroton::nn
