// Recurrences on a GPU. In general one thread takes each line. A running sum can be taken in any grouping, so its lines
// are also cut into pieces: a reduction finds the pieces' totals, their own running sum gives each piece its start, and
// the pieces then run side by side. A block works together on a piece whose elements are neighbours in memory.

#include <algorithm>

#include "codegen/gpu/schedules.h"

namespace kroton::codegen::gpu {
namespace {

/// A block takes a tile of a line at a time. Each thread adds up a run of the tile, and groups of threads add up runs.
constexpr int run_length = 8;
constexpr int group_size = 16;

class Recurrence {
 public:
  Recurrence(const Kernel& kernel, const ScheduleContext& context)
      : kernel_(kernel),
        context_(context),
        pool_(kernel.pool()),
        axis_(axes_in(kernel.inner).front()),
        lines_(kernel.count(kernel.outer())),
        length_(kernel.extents[axis_]),
        summand_(summand_of(kernel.term)),
        threads_(std::max(power_of_two(context.estimate(length_) / run_length, 256), warp)),
        is_by_blocks_(summand_.defined() && axis_ == kernel.rank() - 1 && context.estimate(length_) >= 2 * warp) {}

  void schedule(bool may_cut) {
    if (may_cut && summand_.defined() && !context_.is_in_fork) cut_into_pieces();
    is_by_blocks_ ? schedule_by_blocks() : schedule_by_threads();
  }

  bool is_by_blocks() const { return is_by_blocks_; }

 private:
  void cut_into_pieces() {
    const std::int64_t pieces_wanted = is_by_blocks_ ? 1024 : 1 << 17;
    const std::int64_t unit = is_by_blocks_ ? threads_ * run_length : 32;
    const Scalar affordable = min(pieces_wanted / max(lines_, 1), length_ / unit);
    const Scalar wanted = select(affordable >= 4, affordable, 1);
    if (wanted.as_integer() == 1) return;
    piece_length_ = max(ceil_div(length_, wanted * unit), 1) * unit;
    pieces_ = ceil_div(length_, piece_length_);

    // The line's axis becomes the place within a piece, and a new first axis counts the pieces.
    Kernel totals{.extents = kernel_.extents, .inner = kernel_.inner << 1};
    totals.extents[axis_] = min(piece_length_, length_);
    totals.extents.insert(totals.extents.begin(), pieces_);
    std::vector<Scalar> positions;
    for (int axis = 0; axis < kernel_.rank(); ++axis) positions.push_back(pool_.index(axis + 1));
    const Scalar step = pool_.index(0) * piece_length_ + positions[axis_];
    positions[axis_] = min(step, length_ - 1);
    const DType dtype = summand_.dtype();
    const BufferId own_totals = context_.program.add_buffer(dtype, pieces_ * lines_);
    totals.stores = {{own_totals,
                      pool_.index(0) * lines_ + index_replacer(positions)(kernel_.position(kernel_.outer())),
                      select(step < length_, index_replacer(positions)(summand_), 0), Combine::Add}};
    simplify_axes(totals);
    gpu::schedule_reduction(totals, context_);

    ends_ = context_.program.add_buffer(dtype, pieces_ * lines_);
    const Scalar offset = pool_.index(0) * lines_ + pool_.index(1);
    Kernel ends{Kernel::Kind::Recurrence,
                {pieces_, lines_},
                axis_bit(0),
                {{*ends_, offset, pool_.carried(dtype)}},
                pool_.carried(dtype) + pool_.load(dtype, own_totals, offset)};
    simplify_axes(ends);
    Recurrence(ends, context_).schedule(false);
  }

  /// One piece of one line.
  struct Piece {
    std::vector<Scalar> positions;
    Range steps;
    /// The value that is carried into it.
    Scalar start;
  };

  Piece piece_of(Scalar number) const {
    const Scalar nothing = kernel_.term.like(0);
    if (!ends_) return {locate(kernel_, kernel_.outer(), number), {number.like(0), length_}, nothing};
    const Scalar piece = number / max(lines_, 1);
    const Scalar before = pool_.load(nothing.dtype(), *ends_, max(number - lines_, 0));
    return {locate(kernel_, kernel_.outer(), number - piece * lines_),
            {piece * piece_length_, min((piece + 1) * piece_length_, length_)},
            select(piece == 0, nothing, before)};
  }

  Scalar at(const Piece& piece, Scalar step, Scalar expression) const {
    return index_replacer(locate(kernel_, kernel_.inner, step, piece.positions))(expression);
  }

  Assignment result_at(const Piece& piece, Scalar step, Scalar carried) const {
    return assignment_for(kernel_.stores.front(),
                          [&](Scalar x) { return carried_replacer(carried)(at(piece, step, x)); });
  }

  void schedule_by_threads() {
    const Scalar zero = pool_.integer(0);
    const auto turns =
        static_cast<int>(std::min<std::int64_t>(points_at_once(kernel_, context_), context_.estimate(length_)));
    for_each_number(pieces_ * lines_, context_, [&](Grid& grid, Scalar number) {
      const Piece piece = piece_of(number);
      const BufferId state = grid.local(kernel_.term.dtype(), 1);
      grid.write(1, {{state, zero, piece.start}});
      grid.loop(piece.steps, turns, [&](Scalar first) {
        Scalar carried = grid.reload(state, zero);
        std::vector<Grid::Guarded> writes;
        for (int turn = 0; turn < turns; ++turn) {
          const Scalar exists = first + turn < piece.steps.end;
          const Scalar step = select(exists, first + turn, first);
          carried = carried_replacer(carried)(at(piece, step, kernel_.term));
          writes.push_back({exists, {result_at(piece, step, carried)}});
        }
        writes.push_back({pool_.constant(DType::Bool, true), {{state, zero, carried}}});
        grid.write_guarded(std::move(writes));
      });
    });
  }

  /// Has each of the first `count` threads turn `length` consecutive elements into their running sums, and store the
  /// last of those in `totals`.
  static void add_up_runs(Grid& grid, BufferId elements, int count, int length, BufferId totals, Scalar start = {}) {
    grid.barrier();
    grid.when(grid.thread() < count, [&] {
      std::vector<Assignment> sums;
      Scalar sum = start;
      for (int i = 0; i < length; ++i) {
        const Scalar place = spread(grid.thread() * length + i);
        sum = sum.defined() ? sum + grid.reload(elements, place) : grid.reload(elements, place);
        sums.push_back({elements, place, sum});
      }
      sums.push_back({totals, spread(grid.thread()), sum});
      grid.write(1, std::move(sums));
    });
  }

  /// Leaves a gap after each run, so that the threads' runs begin in different banks of shared memory.
  static Scalar spread(Scalar place) { return place + (place >> 3); }

  void schedule_by_blocks() {
    Grid grid(pool_, context_, threads_);
    const Scalar zero = pool_.integer(0);
    const int tile = threads_ * run_length;
    const int groups = threads_ / group_size;
    const auto room_for = [&](int count) { return grid.shared(summand_.dtype(), count + count / 8); };
    const auto [elements, runs, group_sums, total, start] =
        std::array{room_for(tile), room_for(threads_), room_for(groups), room_for(1), room_for(1)};
    const Piece piece = piece_of(grid.task());
    grid.when(grid.thread() == 0, [&] { grid.write(1, {{total, zero, piece.start}}); });
    grid.loop(piece.steps, tile, [&](Scalar first) {
      const auto place_at = [&](int turn) { return grid.thread() + turn * threads_; };
      const auto exists = [&](int turn) { return first + place_at(turn) < piece.steps.end; };
      const auto step_at = [&](int turn) { return select(exists(turn), first + place_at(turn), first); };
      std::vector<Assignment> loads;
      for (int turn = 0; turn < run_length; ++turn)
        loads.push_back(
            {elements, spread(place_at(turn)), select(exists(turn), at(piece, step_at(turn), summand_), 0)});
      grid.write(1, std::move(loads));
      grid.when(grid.thread() == 0, [&] { grid.write(1, {{start, zero, grid.reload(total, zero)}}); });
      add_up_runs(grid, elements, threads_, run_length, runs);
      add_up_runs(grid, runs, groups, group_size, group_sums);
      add_up_runs(grid, group_sums, 1, groups, total, grid.reload(start, zero));
      grid.barrier();

      std::vector<Grid::Guarded> writes;
      for (int turn = 0; turn < run_length; ++turn) {
        const Scalar run = place_at(turn) / run_length;
        const Scalar group = run / group_size;
        const auto before = [&](BufferId sums, Scalar number) { return grid.reload(sums, spread(max(number - 1, 0))); };
        Scalar sum = select(group == 0, grid.reload(start, zero), before(group_sums, group));
        sum = select((run & (group_size - 1)) == 0, sum, sum + before(runs, run)) +
              grid.reload(elements, spread(place_at(turn)));
        writes.push_back({exists(turn), {result_at(piece, step_at(turn), sum)}});
      }
      grid.write_guarded(std::move(writes));
      grid.barrier();
    });
    grid.launch(pieces_ * lines_);
  }

  const Kernel& kernel_;
  const ScheduleContext& context_;
  ScalarPool& pool_;
  int axis_;
  Scalar lines_;
  Scalar length_;
  Scalar summand_;
  int threads_;
  bool is_by_blocks_;
  Scalar pieces_ = pool_.integer(1);
  Scalar piece_length_;
  /// If the lines are cut: the running sum at the end of each piece, by piece and line.
  std::optional<BufferId> ends_;
};

}  // namespace

void schedule_recurrence(const Kernel& kernel, const ScheduleContext& context) {
  Recurrence recurrence(kernel, context);
  context.choices.emplace_back(recurrence.is_by_blocks() ? "a block for each piece of a line"
                                                         : "a thread for each line");
  recurrence.schedule(true);
}

}  // namespace kroton::codegen::gpu
