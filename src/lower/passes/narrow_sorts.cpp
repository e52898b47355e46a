// Narrowing of sorts. If all the readers of a sort take places near one end of its lines, as in `argsort(x)[:10]`, the
// sort becomes a selection of just those places.

#include <bit>

#include "codegen/schedule/nest_builder.h"
#include "lower/passes/passes.h"

namespace kroton {
namespace {

using codegen::Range;

/// A selection pays if the line is at least this many times as long as what it selects.
constexpr std::int64_t min_ratio = 8;

/// The values that a coordinate takes in a stage, if it has constant strides and shapes alone decide its ends.
std::optional<Range> range_of(StagedVariant& variant, const Stage& reader, Scalar coordinate) {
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
  for (const bool is_at_end : {false, true}) {
    const Scalar count = min(max(is_at_end ? length - places.begin : places.end, 0), length);
    if (variant.symbols.estimate(count) * min_ratio <= variant.symbols.estimate(length))
      sort.selection = {variant.symbols.named(count), is_at_end};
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
