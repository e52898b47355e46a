#include "lower/build/shape_arithmetic.h"

#include <algorithm>
#include <set>

#include "codegen/ir/arithmetic.h"
#include "codegen/schedule/sort_keys.h"

namespace kroton {
namespace {

using codegen::Combine;

/// Room for several shapes of the highest rank, and for a product of two such tensors.
constexpr std::int64_t max_small_elements = 64;
constexpr std::int64_t max_points = 1024;

std::optional<std::int64_t> small_value(Scalar extent, std::int64_t max_value, const ShapeArithmetic::Pin& pin) {
  const std::optional<std::int64_t> value = extent.as_integer();
  if (value) return *value <= max_value ? value : std::nullopt;
  return pin ? pin(extent, max_value) : std::nullopt;
}

/// The points that differ from `start` along the given axes, in row-major order.
std::vector<std::vector<Scalar>> points_from(std::vector<Scalar> start, codegen::AxisSet axes,
                                             std::span<const std::int64_t> extents, codegen::ScalarPool& pool) {
  std::vector<std::vector<Scalar>> points{std::move(start)};
  for (const int axis : codegen::axes_in(axes)) {
    std::vector<std::vector<Scalar>> extended;
    for (std::vector<Scalar>& point : points) {
      for (std::int64_t i = 0; i < extents[axis]; ++i) {
        point[axis] = pool.integer(i);
        extended.push_back(point);
      }
    }
    points = std::move(extended);
  }
  return points;
}

}  // namespace

void ShapeArithmetic::note(const Stage& stage) {
  writers_.emplace(stage.stores().front().buffer, stages_.size());
  stages_.push_back({.work = stage.work, .continues = stage.continues});
}

Scalar ShapeArithmetic::expand(Scalar value, const Pin& pin) {
  std::set<BufferId> reached;
  std::set<std::size_t> needed;
  std::vector<BufferId> pending;
  for (const Scalar access : codegen::accesses_of({&value, 1})) pending.push_back(access.buffer());
  while (!pending.empty()) {
    const BufferId array = pending.back();
    pending.pop_back();
    if (elements_.contains(array) || !reached.insert(array).second) continue;
    for (auto [writer, end] = writers_.equal_range(array); writer != end; ++writer) {
      needed.insert(writer->second);
      std::ranges::copy(stages_[writer->second].reads(), std::back_inserter(pending));
    }
  }
  if (!std::ranges::all_of(needed, [&](std::size_t stage) { return run(stages_[stage], pin); })) {
    // Forget these arrays, because an array that is written in pieces may have received only some of its pieces.
    for (const BufferId array : reached) elements_.erase(array);
    return {};
  }
  const Scalar expanded = without_reads(value);
  return expanded.reads_memory() ? Scalar() : expanded;
}

bool ShapeArithmetic::run(const Stage& stage, const Pin& pin) {
  const Kernel& kernel = *stage.kernel();
  const codegen::Store& result = kernel.stores.front();
  std::vector<std::int64_t> extents;
  std::int64_t points = 1;
  for (const Scalar extent : kernel.extents) {
    const auto length = small_value(extent, std::min(max_points / points, max_small_elements), pin);
    if (!length) return false;
    extents.push_back(*length);
    points *= std::max<std::int64_t>(*length, 1);
  }
  const auto count = small_value(variant_.buffer(result.buffer).count, max_small_elements, pin);
  if (!count) return false;

  const Scalar identity = identity_of(result.combine, kernel.pool(), result.value.dtype());
  std::vector<Scalar>& elements = elements_.try_emplace(result.buffer, *count, identity).first->second;
  for (const BufferId base : stage.continues) elements = elements_.at(base);
  for (const Point& start : points_from(Point(kernel.rank()), kernel.outer(), extents, kernel.pool()))
    run_line(kernel, points_from(start, kernel.inner, extents, kernel.pool()), elements);
  return std::ranges::none_of(elements, &Scalar::reads_memory);
}

void ShapeArithmetic::run_line(const Kernel& kernel, const std::vector<Point>& line, std::vector<Scalar>& elements) {
  const auto at = [&](const Point& point, Scalar x) { return without_reads(codegen::index_replacer(point)(x)); };
  const codegen::Store& result = kernel.stores.front();
  if (kernel.kind == Kernel::Kind::Sort) {
    std::vector<Scalar> keys;
    for (const Point& point : line) keys.push_back(shortened(codegen::stable_sort_key(at(point, kernel.term))));
    for (std::size_t i = 0; i < keys.size(); ++i) {
      Scalar rank = kernel.pool().integer(0);
      for (std::size_t j = 0; j < keys.size(); ++j)
        rank = shortened(rank + cast(j < i ? keys[j] <= keys[i] : keys[j] < keys[i], DType::Int64));
      Point place = line[i];
      place[codegen::axes_in(kernel.inner).front()] = rank;
      store(elements, at(place, result.offset), kernel.sorts_values() ? at(line[i], kernel.term) : rank.like(i),
            Combine::Assign);
    }
    return;
  }
  Scalar carried = kernel.term.defined() ? kernel.term.like(0) : Scalar();
  for (const Point& point : line) {
    Scalar value = at(point, result.value);
    if (carried.defined()) {
      carried = shortened(codegen::carried_replacer(carried)(at(point, kernel.term)));
      value = codegen::carried_replacer(carried)(value);
    }
    store(elements, at(point, result.offset), value, result.combine);
  }
}

void ShapeArithmetic::store(std::vector<Scalar>& elements, Scalar offset, Scalar value, Combine combine) {
  // Floats are added up in float64, as the reference evaluator does it.
  const DType dtype = combine == Combine::Add && is_float(value.dtype()) ? DType::Float64 : value.dtype();
  for (std::int64_t i = 0; i < std::ssize(elements); ++i) {
    if (offset.as_integer().value_or(i) != i) continue;
    const Scalar before = cast(elements[i], dtype);
    elements[i] = shortened(select(offset == i, codegen::combine(combine, before, cast(value, dtype)), before));
  }
}

Scalar ShapeArithmetic::without_reads(Scalar value) {
  return codegen::ScalarRewriter([this](Scalar x) { return x.accesses_buffer() ? element_for(x) : x; },
                                 [](Scalar x) { return x.reads_memory(); })(value);
}

Scalar ShapeArithmetic::element_for(Scalar access) {
  const ArrayInfo& array = variant_.arrays[access.buffer()];
  const auto computed = elements_.find(access.buffer());
  if (array.constant == nullptr && computed == elements_.end()) return access;
  const std::int64_t count = array.constant != nullptr ? array.constant->size() : std::ssize(computed->second);
  const auto element = [&](std::int64_t i) {
    return array.constant != nullptr ? array.constant_at(access.pool().integer(i))
                                     : cast(computed->second[i], access.dtype());
  };

  const Scalar offset = access.opcode() == codegen::Opcode::Load
                            ? access.operand(0)
                            : row_major_offset(access.pool(), array.extents, access.operands());
  if (const auto known = offset.as_integer()) return *known >= 0 && *known < count ? element(*known) : access.like(0);
  if (count > max_small_elements) return access;
  Scalar chosen = access.like(0);
  for (std::int64_t i = 0; i < count; ++i) chosen = shortened(select(offset == i, element(i), chosen));
  return chosen;
}

Scalar ShapeArithmetic::shortened(Scalar value) {
  if (value.reads_memory()) return value;
  const Scalar bits = is_float(value.dtype()) ? bits_of(value) : value;
  const Scalar wide = cast(bits, DType::Int64);
  const Scalar name = shapes_.settle(Extent(wide)).in(value.pool());
  if (name.is(wide)) return value;
  return is_float(value.dtype()) ? bitcast(cast(name, bits.dtype()), value.dtype()) : cast(name, value.dtype());
}

}  // namespace kroton
