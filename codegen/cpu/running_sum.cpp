// A running sum of a few long lines would leave most lanes and threads idle. So each line is cut into pieces, which are
// summed side by side: once for their totals, and again for the results. Both times a piece's terms are added in order
// and from 0, so a running sum of positive terms never goes down from one piece to the next.

#include <bit>

#include "codegen/cpu/schedules.h"
#include "codegen/ir/analysis.h"

namespace kroton::codegen {
namespace {

/// A multiple of every vector's length, but of no high power of two, so that pieces fall in different sets of the
/// cache.
constexpr std::int64_t piece_length = 1040;
constexpr std::int64_t min_pieces = 32;

/// The recurrence over the whole pieces. A new axis, just before the line's axis, counts them.
Kernel over_pieces(Kernel kernel, Scalar pieces) {
  ScalarPool& pool = kernel.pool();
  const int axis = std::countr_zero(kernel.inner);
  std::vector<Scalar> positions(kernel.rank());
  for (int later = axis; later < kernel.rank(); ++later) positions[later] = pool.index(later + 1);
  positions[axis] = pool.index(axis) * piece_length + positions[axis];
  kernel.transform_expressions(index_replacer(positions));
  kernel.extents[axis] = pool.integer(piece_length);
  kernel.extents.insert(kernel.extents.begin() + axis, pieces);
  kernel.inner <<= 1;
  return kernel;
}

}  // namespace

bool try_schedule_sum_in_pieces(const Kernel& kernel, const ScheduleContext& context) {
  const int axis = std::countr_zero(kernel.inner);
  const Scalar lines = kernel.count(kernel.outer());
  const Scalar length = kernel.extents[axis];
  const DType dtype = kernel.term.dtype();
  if (!summand_of(kernel.term).defined() || kernel.stores.front().offset.reads_memory() ||
      context.estimate(lines) >= context.target.lanes(dtype) || context.estimate(length) < min_pieces * piece_length)
    return false;

  context.choices.emplace_back("lines in pieces");
  ScalarPool& pool = kernel.pool();
  const Scalar carried = pool.carried(dtype);
  const Scalar pieces = length / piece_length;
  // Each line has a 0, and then an entry for each piece.
  const Scalar entries = pieces + 1;
  const BufferId totals = context.program.add_buffer(dtype, lines * entries);
  const BufferId starts = context.program.add_buffer(dtype, lines * entries);
  const auto starting_at = [&](Kernel part, Scalar entry) {
    Scalar& value = part.stores.front().value;
    value = carried_replacer(pool.load(dtype, starts, entry) + carried)(value);
    schedule_recurrence(part, context);
  };

  const Kernel whole = over_pieces(kernel, pieces);
  const Scalar own_entry = whole.position(whole.outer() & ~axis_bit(axis)) * entries + pool.index(axis);
  Kernel adding = whole;
  adding.stores = {{totals, own_entry + 1, carried}};
  schedule_recurrence(adding, context);

  const Scalar entry = pool.index(0) * entries + pool.index(1);
  const Scalar total = select(pool.index(1) == 0, 0, pool.load(dtype, totals, entry));
  schedule_recurrence(
      {Kernel::Kind::Recurrence, {lines, entries}, axis_bit(1), {{starts, entry, carried}}, carried + total}, context);
  starting_at(whole, own_entry);

  Kernel rest = kernel;
  rest.extents[axis] = length - pieces * piece_length;
  rest.transform_expressions(index_replacer(locate(kernel, kernel.inner, pool.index(axis) + pieces * piece_length)));
  starting_at(rest, kernel.position(kernel.outer()) * entries + pieces);
  return true;
}

}  // namespace kroton::codegen
