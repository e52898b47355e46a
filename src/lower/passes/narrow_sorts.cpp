// Narrowing of sorts. If all the readers of a sort take only a few neighbouring places of its lines, as in
// `argsort(x)[:10]` or for a median, the sort becomes a selection of just those places.

#include <bit>

#include "codegen/schedule/nest_builder.h"
#include "lower/passes/passes.h"

namespace kroton {
namespace {

using codegen::Range;

/// A selection pays if the line is at least this many times as long as what it selects.
constexpr std::int64_t min_ratio = 8;
/// A selection from the middle begins with a sample, which a shorter line is too short for.
constexpr std::int64_t min_length_for_middle = 1024;
/// A selection at an end sorts its best items again and again. For a larger share of a line, sampling is faster.
constexpr std::int64_t min_ratio_at_end_of_long_line = 100;

/// The values that a coordinate takes in a stage, if it has constant strides and shapes alone decide its ends.
std::optional<Range> range_of(StagedVariant& variant, const Stage& reader, Scalar coordinate) {
  if (reader.as<Procedure>() != nullptr) return std::nullopt;
  const int rank = reader.kernel() != nullptr ? reader.kernel()->rank() : 0;
  std::vector<Scalar> lowest(rank);
  std::vector<Scalar> highest(rank);
  for (const int axis : codegen::axes_in(coordinate.axes())) {
    const std::optional<Scalar> stride = stride_along(coordinate, axis);
    if (!stride || !stride->is_constant()) return std::nullopt;
    lowest[axis] = coordinate.like(0);
    highest[axis] = reader.kernel()->extents[axis] - 1;
    if (stride->as_integer() < 0) std::swap(lowest[axis], highest[axis]);
  }
  const Range range{codegen::index_replacer(lowest)(coordinate), codegen::index_replacer(highest)(coordinate) + 1};
  const bool is_known =
      !variant.symbols.is_data_dependent(range.begin) && !variant.symbols.is_data_dependent(range.end);
  return is_known ? std::optional(range) : std::nullopt;
}

/// A sort, and the places along its lines that the stages so far read.
struct NeededPlaces {
  Kernel* sort;
  Range places;
};

void narrow(StagedVariant& variant, Kernel& sort, const Range& places) {
  const Scalar length = sort.count(sort.inner);
  const auto within_line = [&](Scalar place) { return min(max(place, 0), length); };
  const auto are_few = [&](Scalar count, std::int64_t ratio) {
    return variant.symbols.estimate(count) * ratio <= variant.symbols.estimate(length);
  };
  const Scalar begin = within_line(places.begin);
  const Scalar end = within_line(places.end);
  const Scalar between = max(end - begin, 0);
  const bool can_sample = variant.symbols.estimate(length) >= min_length_for_middle;
  const std::int64_t ratio_at_end = can_sample ? min_ratio_at_end_of_long_line : min_ratio;
  if (are_few(length - begin, ratio_at_end)) {
    sort.selection = {variant.symbols.named(length - begin), true};
  } else if (are_few(end, ratio_at_end)) {
    sort.selection = {variant.symbols.named(end), false};
  } else if (can_sample && are_few(between, min_ratio)) {
    sort.selection = {variant.symbols.named(between), false, variant.symbols.named(begin)};
  }
}

}  // namespace

void narrow_sorts(StagedVariant& variant) {
  std::map<BufferId, NeededPlaces> sorts;
  variant.for_each_stage([&](Stage& stage) {
    for (const BufferId array : sorts.empty() ? std::vector<BufferId>() : stage.whole_reads()) sorts.erase(array);
    for (const Scalar access : sorts.empty() ? std::vector<Scalar>() : stage.accesses()) {
      const auto found = sorts.find(access.buffer());
      if (found == sorts.end()) continue;
      auto& [sort, places] = found->second;
      const std::optional<Range> read = access.opcode() == codegen::Opcode::Read
                                            ? range_of(variant, stage, access.operand(std::countr_zero(sort->inner)))
                                            : std::nullopt;
      if (read) {
        places = {variant.symbols.named(min(places.begin, read->begin)),
                  variant.symbols.named(max(places.end, read->end))};
      } else {
        sorts.erase(found);
      }
    }

    Kernel* kernel = stage.kernel();
    if (kernel == nullptr || kernel->kind != Kernel::Kind::Sort) return;
    const Scalar length = kernel->count(kernel->inner);
    if (!variant.symbols.is_data_dependent(length))
      sorts.emplace(kernel->stores.front().buffer, NeededPlaces{kernel, {length, length.like(0)}});
  });
  for (const StagedResult& result : variant.results) sorts.erase(result.array);
  for (const auto& [array, needed] : sorts) narrow(variant, *needed.sort, needed.places);
}

}  // namespace kroton
