#include "codegen/schedule/partial_sums.h"

#include "codegen/ir/analysis.h"

namespace kroton::codegen {
namespace {

/// Combines many parts, by a reduction along a new first axis.
Kernel reduction_over_parts(Kernel combining, std::span<const PartialSums> sums, Scalar position) {
  ScalarPool& pool = position.pool();
  std::vector<Scalar> shifted;
  for (int axis = 0; axis < combining.rank(); ++axis) shifted.push_back(pool.index(axis + 1));
  ScalarRewriter shift = index_replacer(std::move(shifted));
  combining.extents.insert(combining.extents.begin(), sums.front().parts());
  combining.inner = axis_bit(0);
  for (std::size_t i = 0; i < sums.size(); ++i) {
    Store& store = combining.stores[i];
    store = {store.buffer, shift(store.offset), sums[i].load(pool.index(0), shift(position)), sums[i].combine()};
  }
  return combining;
}

}  // namespace

DType total_dtype(Combine combine, DType dtype) {
  return combine == Combine::Add && is_float(dtype) ? DType::Float64 : dtype;
}

Scalar whole_cache_lines(Scalar count, DType dtype) {
  const int line = cache_line_bytes / size_of(dtype);
  return round_up(count, line);
}

PartialSums::PartialSums(const AddBuffer& add_buffer, Combine combine, DType dtype, Scalar results, Scalar parts)
    : combine_(combine),
      dtype_(dtype),
      results_(results),
      parts_(parts),
      // With whole cache lines for each part, no two threads write to the same line.
      stride_(whole_cache_lines(results, dtype)),
      buffer_(add_buffer(dtype, parts * stride_)) {}

PartialSums::PartialSums(Program& program, Combine combine, DType dtype, Scalar results, Scalar parts)
    : PartialSums([&](DType own, Scalar count) { return program.add_buffer(own, count); }, combine, dtype, results,
                  parts) {}

Scalar PartialSums::accumulated(Scalar before, Scalar own, Scalar is_first) const {
  own = cast(own, dtype_);
  return select(is_first, own, codegen::combine(combine_, before, own));
}

bool PartialSums::has_few_parts() const {
  constexpr std::int64_t max_unrolled = 8;
  const std::int64_t parts = parts_.as_integer().value_or(0);
  return parts >= 1 && parts <= max_unrolled;
}

Scalar PartialSums::total(Scalar position) const {
  Scalar total = load(parts_.like(0), position);
  for (std::int64_t part = 1; part < parts_.as_integer().value(); ++part)
    total = codegen::combine(combine_, total, load(parts_.like(part), position));
  return total;
}

Kernel over_results(const Kernel& reduction) {
  Kernel kernel{.extents = reduction.extents};
  for (const int axis : axes_in(reduction.inner)) kernel.extents[axis] = reduction.pool().integer(1);
  return kernel;
}

Kernel combining_kernel(const Kernel& reduction, std::span<const PartialSums> sums) {
  Kernel combining = over_results(reduction);
  const Scalar position = reduction.position(reduction.outer());
  if (reduction.kind == Kernel::Kind::Product) {
    combining.stores = reduction.stores;
    combining.transform_expressions(carried_replacer(cast(sums.front().total(position), reduction.term.dtype())));
    return combining;
  }
  for (const Store& store : reduction.stores) {
    if (store.combine != Combine::Assign) combining.stores.push_back(store);
  }
  if (!sums.front().has_few_parts()) return reduction_over_parts(std::move(combining), sums, position);
  for (std::size_t i = 0; i < sums.size(); ++i) {
    Store& store = combining.stores[i];
    store = {store.buffer, store.offset, cast(sums[i].total(position), store.value.dtype())};
  }
  return combining;
}

}  // namespace kroton::codegen
