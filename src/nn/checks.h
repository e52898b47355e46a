#pragma once

// The checks that layers, losses and optimisers make on their arguments. An error names the `CallSite` that is open.

#include <fmt/format.h>
#include <kroton/call_site.h>
#include <kroton/errors.h>

#include <cstdint>
#include <string_view>

namespace kroton::nn {

template <class ErrorType, class... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw ErrorType(CallSite::message(fmt::format(format, std::forward<Arguments>(arguments)...)));
}

/// These check sizes and settings. Each also requires the value to be finite.
void require_positive(std::string_view name, double value);
void require_not_negative(std::string_view name, double value);
void require_fraction(std::string_view name, double value);
/// From 0 up to but not including 1.
void require_below_one(std::string_view name, double value);

void require_axes(const Variable& x, int min_rank);
/// Requires one axis for each name in `axes`.
void require_layout(const Variable& x, std::initializer_list<std::string_view> axes);
void require_float(const Variable& x);
void require_bool(const Variable& mask);
void require_dtype_of(const Variable& parameter, const Variable& x);

/// `x`, checked to have this extent along one axis, so that the axis cannot broadcast.
Variable with_extent(const Variable& x, int axis, const Variable& extent);
/// `x`, checked to have these extents. `what` describes the extents in the error for a wrong rank.
Variable with_shape(const Variable& x, const List<Variable>& extents, std::string_view what);

}  // namespace kroton::nn
