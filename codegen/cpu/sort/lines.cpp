#include "codegen/cpu/sort/lines.h"

#include <bit>

#include "codegen/ir/analysis.h"
#include "codegen/schedule/axes.h"
#include "codegen/schedule/cost.h"
#include "codegen/schedule/sort_keys.h"

namespace kroton::codegen {

SortLines::SortLines(Kernel kernel, const ScheduleContext& context)
    : kernel_(std::move(kernel)),
      context_(context),
      axis_(std::countr_zero(kernel_.inner)),
      line_axis_(kernel_.outer() != 0 ? flatten_axes(kernel_, kernel_.outer()) : -1),
      count_(kernel_.count(kernel_.outer())),
      length_(kernel_.extents[axis_]),
      form_(choose_form()),
      dtype_(form_ == Form::Key ? sort_key(kernel_.term).dtype() : DType::Int64) {
  const std::int64_t max_length = std::max<std::int64_t>(length_.as_integer().value_or(1 << 20), 2);
  block_ = static_cast<int>(std::min<std::uint64_t>(std::bit_ceil(static_cast<std::uint64_t>(max_length)),
                                                    std::int64_t{vectors_per_block} * context.target.lanes(dtype_)));
  lanes_ = std::min(block_, context.target.lanes(dtype_));
}

SortLines::Form SortLines::choose_form() const {
  if (kernel_.sorts_values() && (!kernel_.selection || kernel_.selection->skipped.defined())) return Form::Key;
  const bool is_short = !kernel_.sorts_values() || (length_ <= max_narrow_sort_length).as_integer() == 1;
  return size_of(kernel_.term.dtype()) <= 4 && is_short ? Form::Packed : Form::Pair;
}

Scalar SortLines::at(Scalar line, Scalar place, Scalar expression) const {
  std::vector<Scalar> positions(kernel_.rank());
  if (line_axis_ >= 0) positions[line_axis_] = line;
  positions[axis_] = place;
  return index_replacer(std::move(positions))(expression);
}

Item SortLines::item_at(Scalar line, Scalar position) const {
  const Scalar element = at(line, position, kernel_.term);
  if (form_ == Form::Key) return {sort_key(element)};
  const Scalar key = cast(stable_sort_key(element), DType::Int64);
  return form_ == Form::Packed ? Item{(key << 32) | position} : Item{key, position};
}

Assignment SortLines::result_at(Scalar line, Scalar place, const Item& item) const {
  const Scalar offset = at(line, place, result().offset);
  if (form_ == Form::Key) return {result().buffer, offset, element_with_key(item.key, kernel_.term.dtype())};
  const Scalar position = form_ == Form::Packed ? item.key & max_narrow_sort_length : item.tie_breaker;
  return {result().buffer, offset, kernel_.sorts_values() ? at(line, position, kernel_.term) : position};
}

Items SortLines::add_items(Scalar count, Buffer::Storage storage) const {
  const auto add = [&] { return context_.program.add_buffer(dtype_, count, storage); };
  const Scalar zero = count.like(0);
  return {add(), form_ == Form::Pair ? std::optional(add()) : std::nullopt, zero, zero, zero};
}

Items SortLines::add_items_per_task(const NestBuilder& nest, Scalar tasks, Scalar capacity) const {
  Items items = add_items(tasks * (capacity + lanes_), Buffer::Storage::Arena);
  items.first = nest.task() * (capacity + lanes_);
  items.spare = items.first + capacity;
  return items;
}

void SortLines::sweep(NestBuilder& nest, Range places, const std::function<void(int lanes, Scalar place)>& body) const {
  nest.sweep(
      axis_, places, length_, std::array{lanes_}, [&](int lanes) { body(lanes, kernel_.pool().index(axis_)); }, false);
}

Scalar SortLines::tasks_for(Scalar units, double cycles) const {
  return min(affordable_tasks(count_ * length_, cycles), units) * cast(length_ > 0, DType::Int64);
}

/// A whole line needs restoring if it has a -0 or a NaN. A selection does not show whether the line has a -0.
Scalar SortLines::may_be_out_of_order(NestBuilder& nest, Scalar line) const {
  const Scalar zero = line.like(0);
  const BufferId found = nest.local(DType::Bool, 1);
  const auto sorted_at = [&](Scalar place) { return nest.reload(result().buffer, at(line, place, result().offset)); };
  if (kernel_.selection) {
    const Scalar first = kernel_.selection->skipped;
    nest.write(1, {{found, zero, zero}});
    nest.loop({first, first + kernel_.selection->count}, 1, [&](Scalar place) {
      nest.write(1, {{found, zero, (sorted_at(place) == 0) | is_nan(sorted_at(place)), true}});
    });
  } else {
    nest.write(1, {{found, zero, is_nan(sorted_at(length_ - 1))}});
    sweep(nest, {zero, length_}, [&](int lanes, Scalar place) {
      nest.when_any(lanes, is_absent(sorted_at(place + nest.lane())),
                    [&] { nest.write(1, {{found, zero, line.like(1)}}); });
    });
  }
  return nest.reload(found, zero);
}

void SortLines::restore_zeros_and_nans() const {
  if (has_positions() || !is_float(kernel_.term.dtype())) return;
  NestBuilder nest(kernel_.pool(), context_);
  const Scalar zero = length_.like(0);
  const Scalar one = length_.like(1);
  const Scalar tasks = tasks_for(count_, 1.0 / lanes_);
  // The places of the next zero and of the next NaN.
  const BufferId next = nest.local(DType::Int64, 2);
  nest.loop(even_part(count_, tasks, nest.task()), 1, [&](Scalar line) {
    const auto for_each_element = [&](const std::function<void(Scalar)>& body) {
      nest.loop({zero, length_}, 1, [&](Scalar position) { body(at(line, position, kernel_.term)); });
    };
    nest.when(may_be_out_of_order(nest, line), [&] {
      nest.write(1, {{next, zero, zero}, {next, one, zero}});
      for_each_element([&](Scalar element) {
        nest.write(1, {{next, zero, element < 0, true}, {next, one, ~is_nan(element), true}});
      });
      for_each_element([&](Scalar element) {
        const Scalar which = cast(is_nan(element), DType::Int64);
        nest.when((element == 0) | is_nan(element), [&] {
          nest.write(1, {{result().buffer, at(line, nest.reload(next, which), result().offset), element},
                         {next, which, one, true}});
        });
      });
    });
  });
  nest.finish(tasks, false);
}

}  // namespace kroton::codegen
