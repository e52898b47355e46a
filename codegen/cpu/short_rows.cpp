#include "codegen/cpu/short_rows.h"

#include <algorithm>

#include "codegen/ir/analysis.h"
#include "codegen/schedule/axes.h"

namespace kroton::codegen {
namespace {

constexpr std::int64_t max_width = 24;
constexpr int max_side = 16;
constexpr std::size_t max_arrays = 4;
/// For fewer rows, the transposes would take longer to compile than they save in thousands of calls.
constexpr std::int64_t min_rows = 1024;

Scalar column_of(Scalar offset) { return index_replacer({offset.like(0)})(offset); }

/// Whether the access stays in the row that the first axis names, and goes along it in fixed steps.
bool stays_in_row(const Kernel& kernel, Scalar offset, std::int64_t width) {
  const std::vector<Scalar> origin(kernel.rank(), offset.like(0));
  const std::optional<std::int64_t> first = index_replacer(origin)(offset).as_integer();
  if (!first) return false;
  std::int64_t lowest = *first;
  std::int64_t highest = *first;
  for (const int axis : axes_in(kernel.all_axes() & ~axis_bit(0))) {
    const std::optional<std::int64_t> stride = constant_stride(offset, axis);
    if (!stride) return false;
    (*stride < 0 ? lowest : highest) += *stride * (kernel.extents[axis].as_integer().value() - 1);
  }
  return lowest >= 0 && highest < width;
}

}  // namespace

ShortRows::ShortRows(std::vector<Kernel>& kernels, std::span<const BufferId> locals, const ScheduleContext& context,
                     NestBuilder& nest, Range block, std::int64_t block_rows)
    : context_(context), nest_(nest), block_(block), block_rows_(block_rows) {
  const auto reduces_each_row = [](const Kernel& kernel) { return kernel.inner != 0 && !contains(kernel.inner, 0); };
  const bool suits = context.effort == Effort::Full && context.estimate(kernels.front().extents[0]) >= min_rows &&
                     std::ranges::any_of(kernels, reduces_each_row) && find_arrays(kernels, locals);
  if (!suits) arrays_.clear();

  for (Array& array : arrays_) {
    const DType dtype = context.program.buffers[array.whole].dtype;
    // A square reaches past the last column, and so past the last row.
    array.by_rows = nest.local(dtype, block_rows * array.width + max_side);
    array.by_columns = nest.local(dtype, block_rows * (array.width + max_side));
    const auto moved = [&](Scalar offset) {
      return column_of(offset) * block_rows + (offset.pool().index(0) - block.begin);
    };
    for (Kernel& kernel : kernels) {
      kernel.transform_expressions(ScalarRewriter(
          [&](Scalar x) {
            const bool is_own = x.accesses_buffer() && x.buffer() == array.whole;
            return is_own ? x.pool().load(dtype, array.by_columns, moved(x.operand(0))) : x;
          },
          [](Scalar x) { return x.reads_memory(); }));
      for (Store& store : kernel.stores) {
        if (store.buffer == array.whole) store = {array.by_columns, moved(store.offset), store.value, store.combine};
      }
    }
  }
}

bool ShortRows::find_arrays(std::span<const Kernel> kernels, std::span<const BufferId> locals) {
  const std::vector<Buffer>& buffers = context_.program.buffers;
  std::vector<BufferId> others;
  const auto add = [&](const Kernel& kernel, BufferId buffer, Scalar offset, bool is_written) {
    if (std::ranges::count(locals, buffer) != 0) return true;
    if (!contains(offset.axes(), 0) || constant_stride(offset, 0) == 1) {
      others.push_back(buffers[buffer].root);
      return true;
    }
    const std::int64_t width = constant_stride(offset, 0).value_or(0);
    if (width < 2 || width > max_width || size_of(buffers[buffer].dtype) < 4 || !stays_in_row(kernel, offset, width))
      return false;
    // The whole block is copied, so the array must have every element of it, and a store must write every element.
    const std::int64_t stored = kernel.count(offset.axes() & ~axis_bit(0)).as_integer().value();
    const bool has_whole_rows = (buffers[buffer].count % width).as_integer() == 0 ||
                                same_product(buffers[buffer].count, kernel.extents[0] * width);
    if (!has_whole_rows || (is_written && stored != width)) return false;
    const auto known = std::ranges::find(arrays_, buffer, &Array::whole);
    if (known != arrays_.end()) return known->width == width && !is_written;
    arrays_.push_back({buffer, width, is_written});
    return true;
  };
  for (const Kernel& kernel : kernels) {
    for (const Scalar load : accesses_of(kernel.expressions())) {
      if (!add(kernel, load.buffer(), load.operand(0), false)) return false;
    }
    for (const Store& store : kernel.stores) {
      if (!add(kernel, store.buffer, store.offset, true)) return false;
    }
  }

  // An array in the memory of one that an earlier kernel wrote must see what that kernel wrote.
  for (const BufferId local : locals) others.push_back(buffers[local].root);
  for (const Array& array : arrays_) {
    const BufferId root = buffers[array.whole].root;
    if (std::ranges::count(others, root) != 0) return false;
    if (array.is_written) others.push_back(root);
  }
  const auto is_wide = [&](const Array& array) { return !is_near(block_.begin.pool().index(0) * array.width, 0); };
  const auto fills_squares = [&](const Array& array) { return side_for(array) >= 4; };
  return arrays_.size() <= max_arrays && std::ranges::any_of(arrays_, is_wide) &&
         std::ranges::all_of(arrays_, fills_squares);
}

int ShortRows::side_for(const Array& array) const {
  return std::min(context_.target.lanes(context_.program.buffers[array.whole].dtype), max_side);
}

void ShortRows::copy(const Array& array, bool is_outward) {
  const Scalar count = (block_.end - block_.begin) * array.width;
  const int axis = 0;
  const Scalar own = count.pool().index(axis) + nest_.lane();
  const Scalar in_whole = block_.begin * array.width + own;
  nest_.sweep(axis, {count.like(0), count}, count, std::array{side_for(array)}, [&](int lanes) {
    nest_.write(lanes, {is_outward ? Assignment{array.whole, in_whole, nest_.reload(array.by_rows, own)}
                                   : Assignment{array.by_rows, own, nest_.reload(array.whole, in_whole)}});
  });
}

void ShortRows::load_block() {
  const Scalar lane = nest_.lane();
  for (const Array& array : arrays_) {
    if (array.is_written) continue;
    copy(array, false);
    const int side = side_for(array);
    nest_.loop({lane.like(0), block_.end - block_.begin}, side, [&](Scalar row) {
      nest_.loop({lane.like(0), lane.like(array.width)}, side, [&](Scalar column) {
        std::vector<Assignment> square;
        for (int i = 0; i < side; ++i) {
          square.push_back({array.by_columns, (column + i) * block_rows_ + row + lane,
                            nest_.reload(array.by_rows, (row + i) * array.width + column + lane)});
        }
        nest_.write_transposed(std::move(square));
      });
    });
  }
}

void ShortRows::store_block() {
  const Scalar lane = nest_.lane();
  for (const Array& array : arrays_) {
    if (!array.is_written) continue;
    const int side = side_for(array);
    const std::int64_t squares = (array.width + side - 1) / side;
    // What a square writes past the end of a row falls on the next row, which is written later: by the same square,
    // or by a square further left.
    nest_.loop({lane.like(0), block_.end - block_.begin}, side, [&](Scalar row) {
      nest_.loop({lane.like(0), lane.like(squares)}, 1, [&](Scalar turn) {
        const Scalar column = (squares - 1 - turn) * side;
        std::vector<Assignment> square;
        for (int i = 0; i < side; ++i) {
          square.push_back({array.by_rows, (row + i) * array.width + column + lane,
                            nest_.reload(array.by_columns, (column + i) * block_rows_ + row + lane)});
        }
        nest_.write_transposed(std::move(square));
      });
    });
    copy(array, true);
  }
}

}  // namespace kroton::codegen
