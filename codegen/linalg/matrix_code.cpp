#include "codegen/linalg/matrix_code.h"

#include <fmt/format.h>

#include <algorithm>

#include "codegen/ir/analysis.h"
#include "codegen/linalg/algorithms.h"
#include "codegen/math/floats.h"
#include "codegen/schedule/axes.h"
#include "codegen/schedule/cost.h"

namespace kroton::codegen {
namespace {

/// Up to this side, scalar code for a lone matrix is quicker than vectors with their tails.
constexpr std::int64_t max_scalar_side = 12;
constexpr std::int64_t max_unrolled_count = 8;
/// With fewer matrices than this, or with smaller ones, threads do better to work on one matrix together.
constexpr std::int64_t min_matrices_for_tasks = 8;
constexpr std::int64_t min_threaded_elements = 96 * 96;
constexpr std::int64_t max_tasks = 64;

DType dtype_of(const Procedure& procedure) { return procedure.inputs.front().element.dtype(); }
Scalar side_of(const Procedure& procedure) {
  return max(procedure.inputs.front().rows, procedure.inputs.front().columns);
}

Scalar largest_result(const Procedure& procedure) {
  Scalar elements = side_of(procedure).like(0);
  for (const Procedure::Result& result : procedure.results) elements = max(elements, result.rows * result.columns);
  return elements;
}

}  // namespace

void choose_layout(Procedure& procedure, const Target& target, const Estimator& estimate) {
  const DType dtype = dtype_of(procedure);
  const int limit = procedure.algorithm->max_side_in_lanes;
  const std::int64_t side =
      limit == Algorithm::any_side ? 0 : side_of(procedure).as_integer().value_or(std::int64_t{limit} + 1);
  if (limit != Algorithm::any_side && side > limit) return;
  const Scalar count = procedure.count();
  const std::int64_t lanes = std::clamp<std::int64_t>(std::min<std::int64_t>(target.lanes(dtype), estimate(count)), 1,
                                                      std::numeric_limits<int>::max());
  const bool fills_lanes = lanes > 1 && 2 * lanes >= target.lanes(dtype);
  if (side > max_scalar_side && !fills_lanes) return;
  procedure.lanes = static_cast<int>(lanes);
  // The padding keeps two tasks from writing to one cache line.
  if (lanes > 1) procedure.batch_stride = round_up(count, procedure.lanes);
}

void schedule_procedure(const Procedure& procedure, const ScheduleContext& context) {
  MatrixCode(procedure, context).build();
}

MatrixCode::MatrixCode(const Procedure& procedure, const ScheduleContext& context)
    : procedure_(procedure),
      context_(context),
      pool_(side_of(procedure).pool()),
      nest_(pool_, context),
      dtype_(dtype_of(procedure)),
      lanes_(std::max(context.target.lanes(dtype_), 1)),
      tasks_(pool_.integer(1)) {}

double MatrixCode::epsilon() const { return math::epsilon.of(dtype_); }

Scalar MatrixCode::work_of_one() const {
  const Procedure::Input& first = procedure_.inputs.front();
  return max(largest_result(procedure_), first.rows) * (min(first.rows, first.columns) + 8);
}

void MatrixCode::build() {
  // A batch of empty matrices may be huge.
  const Scalar count = select(largest_result(procedure_) > 0, procedure_.count(), 0);
  if (count.as_integer() == 0) return;
  if (is_small()) return build_in_lanes(count);

  std::vector<Step>& program = context_.program.steps;
  const auto first_step = static_cast<std::ptrdiff_t>(program.size());
  const Procedure::Input& first = procedure_.inputs.front();
  is_threaded_ =
      target().has_threads && !context_.is_in_fork && context_.estimate(count) < min_matrices_for_tasks &&
      context_.estimate(max(first.rows * first.columns, largest_result(procedure_))) >= min_threaded_elements;
  context_.choices.emplace_back(is_threaded_ ? "vectors along rows, threads within a matrix" : "vectors along rows");
  if (is_threaded_) {
    steps(count, [&](Scalar number) { write_for(number); });
  } else {
    if (target().has_threads) tasks_ = affordable_tasks(count * work_of_one(), procedure_.algorithm->work / lanes_);
    tasks_ = min(tasks_, count);
    nest_.loop(even_part(count, tasks_, nest_.task()), 1, [&](Scalar number) { write_for(number); });
  }
  end_nest(tasks_);

  // Scratch memory carries values from one step to the next, so all of it must last as long as the procedure.
  for (auto step = program.begin() + first_step; step != program.end(); ++step) {
    auto* const nest = std::get_if<Nest>(&*step);
    if (nest == nullptr) continue;
    nest->buffers.insert(nest->buffers.end(), scratch_.begin(), scratch_.end());
    keep_distinct_outer(nest->buffers, context_.program);
  }
}

/// The last vector overlaps the one before it, and belongs to the same task. A batch that does not fill one vector
/// goes one matrix at a time.
void MatrixCode::build_in_lanes(Scalar count) {
  const int lanes = procedure_.lanes;
  const Algorithm& algorithm = *procedure_.algorithm;
  const bool unrolls = context_.effort == Effort::Full &&
                       side_of(procedure_).as_integer().value_or(max_unrolled_count + 1) <=
                           (count.as_integer() == lanes ? max_unrolled_count : algorithm.max_side_unrolled) &&
                       side_of(procedure_).as_integer() <= 2 * algorithm.max_side_unrolled;
  context_.choices.push_back(fmt::format("{}{}", lanes > 1 ? fmt::format("{} matrices in a vector", lanes) : "scalars",
                                         unrolls ? ", unrolled" : ""));
  const Scalar whole = count / lanes;
  const Scalar tasks = min(affordable_tasks(whole * work_of_one(), 2 * algorithm.work), max(whole, 1));
  nest_.when(whole > 0, [&] {
    Range groups = even_part(whole, tasks, nest_.task());
    groups.end = select(groups.end == whole, ceil_div(count, lanes), groups.end);
    const auto write_group = [&](Scalar group) {
      width_ = lanes;
      is_unrolled_ = unrolls;
      write_for(min(group * lanes, count - lanes) + own_lane());
    };
    if (count.as_integer() == lanes) return write_group(integer(0));
    nest_.loop(groups, 1, write_group);
  });
  width_ = 1;
  is_unrolled_ = false;
  if (lanes > 1) nest_.loop({integer(0), select(whole > 0, 0, count)}, 1, [&](Scalar number) { write_for(number); });
  end_nest(min(tasks, count), unrolls && count.as_integer() == lanes);
}

void MatrixCode::write_for(Scalar number) {
  number_ = number;
  procedure_.algorithm->write(*this);
}

void MatrixCode::end_nest(Scalar tasks, bool is_tiny) {
  if (!nest_.is_empty()) nest_.finish(tasks, is_tiny);
}

Matrix MatrixCode::input(int number) const {
  const Procedure::Input& input = procedure_.inputs[number];
  // The emitter may hoist a load out of a loop that never runs, but not a reload.
  const Scalar element = ScalarRewriter(
      [this](Scalar x) { return x.opcode() == Opcode::Load ? nest_.reload(x.buffer(), x.operand(0)) : x; },
      [](Scalar x) { return x.reads_memory(); })(input.element);
  std::vector<Scalar> batch(procedure_.batch.size());
  Scalar rest = number_;
  for (std::size_t axis = batch.size(); axis-- > 0; rest = rest / max(procedure_.batch[axis], 1))
    batch[axis] = axis == 0 ? rest : rest % max(procedure_.batch[axis], 1);
  return {input.rows, input.columns, [element, batch](Scalar i, Scalar j) {
            std::vector<Scalar> position = batch;
            position.insert(position.end(), {i, j});
            return index_replacer(std::move(position))(element);
          }};
}

Matrix MatrixCode::result(int number) const {
  const Procedure::Result& result = procedure_.results[number];
  return {result.rows, result.columns, [this, &result, matrix = number_](Scalar i, Scalar j) {
            const Scalar stride = procedure_.batch_stride;
            return nest_.reload(result.buffer, stride.defined() ? (i * result.columns + j) * stride + matrix
                                                                : (matrix * result.rows + i) * result.columns + j);
          }};
}

Matrix MatrixCode::allocate(DType dtype, Scalar rows, Scalar columns, Scalar row_stride, Scalar size) {
  if (is_small()) {
    const BufferId local =
        nest_.local(dtype, std::max<std::int64_t>((rows * columns).as_integer().value(), 1) * width_);
    return {rows, columns, [this, local, columns, width = width_, lane = own_lane()](Scalar i, Scalar j) {
              return nest_.reload(local, (i * columns + j) * width + lane);
            }};
  }
  const BufferId buffer = scratch_.emplace_back(context_.program.add_buffer(dtype, size * tasks_));
  const Scalar first = tasks_.as_integer() == 1 ? integer(0) : nest_.task() * size;
  return {rows, columns, [this, buffer, first, row_stride](Scalar i, Scalar j) {
            return nest_.reload(buffer, first + i * row_stride + j);
          }};
}

Matrix MatrixCode::scratch(ScalarOrNumber rows, ScalarOrNumber columns) {
  const Scalar height = rows.beside(tasks_);
  const Scalar width = columns.beside(tasks_);
  // An odd number of cache lines spreads a column over all the sets of the cache.
  const int skew = lanes_ > 1 ? cache_line_bytes / size_of(dtype_) : 0;
  const Scalar row_stride = round_up(width, block()) + select(width > block(), integer(skew), 0);
  return allocate(dtype_, height, width, row_stride, round_up(height, row_multiple) * row_stride);
}

Matrix MatrixCode::vector_of(DType dtype, ScalarOrNumber count) {
  const Scalar length = count.beside(tasks_);
  return allocate(dtype, length, integer(1), integer(1), round_up(length, block()) + block());
}

Matrix MatrixCode::local_block() {
  const BufferId local = nest_.local(dtype_, std::int64_t{block()} * block());
  return {integer(block()), integer(block()),
          [this, local](Scalar i, Scalar j) { return nest_.reload(local, i * block() + j); }};
}

Scalar MatrixCode::let(Scalar value) {
  const Scalar variable = nest_.reload(nest_.local(value.dtype(), width_), own_lane());
  set(variable, value);
  return variable;
}

void MatrixCode::set(const std::vector<std::pair<Scalar, ScalarOrNumber>>& assignments) {
  std::vector<Assignment> all;
  for (const auto& [place, value] : assignments) all.push_back({place.buffer(), place.operand(0), value.beside(place)});
  nest_.write(width_, std::move(all));
}

void MatrixCode::set_transposed(const std::vector<std::pair<Scalar, Scalar>>& assignments) {
  std::vector<Assignment> all;
  for (const auto& [place, value] : assignments) all.push_back({place.buffer(), place.operand(0), value});
  nest_.write_transposed(std::move(all));
}

void MatrixCode::loop(ScalarOrNumber begin, ScalarOrNumber end, int step, const Body& body) {
  const Range range{begin.beside(tasks_), end.beside(tasks_)};
  const std::optional<std::int64_t> first = range.begin.as_integer();
  const std::optional<std::int64_t> last = range.end.as_integer();
  if (!first || !last || *last - *first > (is_unrolled_ ? max_unrolled_count : step))
    return nest_.loop(range, step, body);
  for (std::int64_t i = *first; i < *last; i += step) body(integer(i));
}

void MatrixCode::repeat_while(int limit, const std::function<Scalar(Scalar)>& body) {
  const BufferId is_done = nest_.local(DType::Bool, 1);
  nest_.loop_until({integer(0), integer(limit)}, nest_.reload(is_done, integer(0)), [&](Scalar round) {
    const Scalar goes_on = body(round);
    nest_.write(1, {{is_done, integer(0), integer(1)}});
    when(goes_on, [&] { nest_.write(1, {{is_done, integer(0), integer(0)}}); });
  });
}

void MatrixCode::in_lanes(int lanes, const Body& body) {
  const int before = std::exchange(width_, lanes);
  body(own_lane());
  width_ = before;
}

/// Goes in vectors of `lanes`, and covers the rest with vectors of the target's own width.
void MatrixCode::cover(ScalarOrNumber begin, ScalarOrNumber end, int lanes, const Body& body) {
  if (is_small() || lanes_ == 1) return loop(begin, end, body);
  const Scalar first = begin.beside(tasks_);
  const Scalar last = end.beside(tasks_);
  const Scalar whole_end = first + (max(last - first, 0) & -lanes);
  const auto in_vectors = [&](int width) -> Body {
    return [&, width](Scalar i) { in_lanes(width, [&](Scalar lane) { body(i + lane); }); };
  };
  nest_.loop({first, whole_end}, lanes, in_vectors(lanes));
  if (!target().has_masked_loads) return nest_.loop({whole_end, last}, 1, body);
  nest_.masked_loop({whole_end, last}, lanes_, in_vectors(lanes_));
}

std::vector<Scalar> MatrixCode::reduce_each(Combine how, ScalarOrNumber begin, ScalarOrNumber end,
                                            const std::function<std::vector<Scalar>(Scalar)>& terms) {
  const std::vector<Scalar> samples = terms(pool_.index(0));
  // A second vector hides the latency of a lone sum.
  const int lanes = is_small() || lanes_ == 1 ? width_ : lanes_ * (samples.size() == 1 ? 2 : 1);
  std::vector<Scalar> totals;
  in_lanes(lanes, [&](Scalar) {
    for (const Scalar sample : samples) totals.push_back(let(identity_of(how, pool_, sample.dtype())));
  });
  cover(begin, end, lanes, [&](Scalar i) {
    std::vector<std::pair<Scalar, ScalarOrNumber>> assignments;
    for (const Scalar term : terms(i)) {
      const Scalar total = totals[assignments.size()];
      const bool is_product = how == Combine::Add && term.opcode() == Opcode::Mul;
      assignments.emplace_back(
          total, is_product ? mul_add(term.operand(0), term.operand(1), total) : combine(how, total, term));
    }
    set(assignments);
  });
  if (is_small()) return totals;
  for (Scalar& total : totals) total = combine_lanes(how, total);
  return totals;
}

Scalar MatrixCode::reduce(Combine how, ScalarOrNumber begin, ScalarOrNumber end,
                          const std::function<Scalar(Scalar)>& term) {
  return reduce_each(how, begin, end, [&](Scalar i) { return std::vector{term(i)}; }).front();
}

Scalar MatrixCode::dot(const Matrix& a, const Matrix& b) {
  return reduce(Combine::Add, 0, a.rows, [&](Scalar i) { return a(i) * b(i); });
}

Scalar MatrixCode::combine_lanes(Combine how, Scalar variable) {
  for (auto lanes = static_cast<int>(context_.program.buffers[variable.buffer()].count.as_integer().value()) / 2;
       lanes > 0; lanes /= 2) {
    in_lanes(lanes, [&](Scalar lane) {
      variable =
          let(combine(how, nest_.reload(variable.buffer(), lane), nest_.reload(variable.buffer(), lane + lanes)));
    });
  }
  return variable;
}

void MatrixCode::steps(Scalar count, const Body& body) {
  if (!is_threaded_ || count.as_integer().value_or(2) <= 1) return loop(0, count, body);
  end_nest(integer(1));
  const int symbol = context_.new_symbol();
  std::vector<Step>& program = context_.program.steps;
  program.emplace_back(If{count > 0});
  program.emplace_back(Repeat{symbol, count, false});
  body(pool_.symbol(symbol));
  end_nest(integer(1));
  program.insert(program.end(), 2, End());
}

void MatrixCode::parallel(Scalar count, Scalar work, const Body& body) {
  if (!is_threaded_ || count.as_integer().value_or(2) <= 1) return loop(0, count, body);
  end_nest(integer(1));
  const Scalar tasks = min(count, select(work >= min_parallel_cycles * lanes_, integer(max_tasks), 1));
  is_threaded_ = false;
  nest_.loop(even_part(count, tasks, nest_.task()), 1, body);
  is_threaded_ = true;
  end_nest(tasks);
}

}  // namespace kroton::codegen
