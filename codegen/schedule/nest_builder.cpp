#include "codegen/schedule/nest_builder.h"

#include <algorithm>
#include <utility>

#include "codegen/ir/analysis.h"

namespace kroton::codegen {

BufferId NestBuilder::local(DType dtype, std::int64_t count) {
  return context_.program.add_buffer(dtype, pool_.integer(count), Buffer::Storage::Local);
}

Scalar NestBuilder::reload(BufferId buffer, Scalar offset) const {
  return pool_.make(Opcode::Reload, context_.program.buffers[buffer].dtype, {&offset, 1}, buffer);
}

Block NestBuilder::collect(const Body& body) {
  Block outer = std::exchange(block_, {});
  body();
  return std::exchange(block_, std::move(outer));
}

void NestBuilder::loop(int axis, Range range, std::int64_t step, const Body& body) {
  if ((range.begin < range.end).as_integer() == 0) return;
  Block statements = collect(body);
  block_.emplace_back(Loop{axis, range.begin, range.end, step, std::move(statements)});
}

void NestBuilder::loop(Range range, std::int64_t step, const std::function<void(Scalar)>& body) {
  const int axis = new_axis();
  loop(axis, range, step, [&] { body(pool_.index(axis)); });
  last_axis_ = axis - 1;
}

void NestBuilder::loop_until(Range range, Scalar stop, const std::function<void(Scalar)>& body) {
  const std::size_t before = block_.size();
  loop(range, 1, body);
  if (block_.size() > before) std::get<Loop>(block_.back()).stop = stop;
}

void NestBuilder::masked_loop(Range range, int lanes, const std::function<void(Scalar)>& body) {
  const std::size_t before = block_.size();
  loop(range, lanes, body);
  if (block_.size() > before) std::get<Loop>(block_.back()).is_masked = true;
}

void NestBuilder::when_any(int lanes, Scalar condition, const Body& body) {
  if (!condition.is_constant()) {
    Block statements = collect(body);
    block_.emplace_back(When{condition, std::move(statements), lanes});
  } else if (condition.as_integer() != 0) {
    body();
  }
}

void NestBuilder::write(int lanes, std::vector<Assignment> assignments) {
  for (Assignment& assignment : assignments)
    assignment.value = cast(assignment.value, context_.program.buffers[assignment.buffer].dtype);
  block_.emplace_back(Write{lanes, std::move(assignments)});
}

void NestBuilder::write_transposed(std::vector<Assignment> assignments) {
  const auto lanes = static_cast<int>(assignments.size());
  write(lanes, std::move(assignments));
  std::get<Write>(block_.back()).transposes = true;
}

void NestBuilder::prefetch(Scalar load, int count) {
  // Go backwards from the last element. If that misses the first element's cache line, the prefetch for the preceding
  // elements has brought the line in.
  for (int i = count - 1; i >= 0; i -= cache_line_bytes / size_of(load.dtype())) {
    block_.emplace_back(Prefetch{load.buffer(), load.operand(0) + i});
  }
}

void NestBuilder::clear(BufferId local, int lanes) {
  const Buffer buffer = context_.program.buffers[local];
  loop({pool_.integer(0), buffer.count}, lanes,
       [&](Scalar first) { write(lanes, {{local, first + lane(), pool_.constant(buffer.dtype, 0)}}); });
}

void NestBuilder::sweep(int axis, Range range, Scalar extent, std::span<const int> widths, const VectorBody& body,
                        bool suits_masks) {
  const auto run = [&](Scalar begin, Scalar end, int width) { loop(axis, {begin, end}, width, [&] { body(width); }); };
  const auto length = extent.as_integer();
  if (!length && suits_masks && widths.back() > 1 && context_.target.has_masked_loads &&
      context_.effort != Effort::Minimal) {
    const Scalar whole_end = range.end - range.end % widths.front();
    run(range.begin, whole_end, widths.front());
    add(Loop{axis, whole_end, range.end, widths.back(), collect([&] { body(widths.back()); }), {}, true});
    return;
  }
  // LLVM's fast instruction selection cannot handle vectors of odd lengths.
  if (!length || context_.effort == Effort::Minimal) {
    Scalar begin = range.begin;
    for (const int width : widths) {
      const Scalar end = range.end - range.end % width;
      run(begin, end, width);
      begin = end;
    }
    if (widths.back() > 1) run(begin, range.end, 1);
    return;
  }

  std::int64_t done = *length - *length % widths.front();
  if (done > 0) run(range.begin, done == *length ? range.end : min(range.end, done), widths.front());
  if (done == *length) return;
  when(range.end == extent, [&] {
    for (const int width : widths.subspan(1)) {
      const std::int64_t end = *length - *length % width;
      run(pool_.integer(done), pool_.integer(end), width);
      done = end;
    }
    if (done < *length) run(pool_.integer(done), extent, static_cast<int>(*length - done));
  });
}

void keep_distinct_outer(std::vector<BufferId>& buffers, const Program& program) {
  std::erase_if(buffers, [&](BufferId id) {
    const Buffer::Storage storage = program.buffers[id].storage;
    return storage == Buffer::Storage::Local || storage == Buffer::Storage::Shared;
  });
  std::ranges::sort(buffers);
  buffers.erase(std::unique(buffers.begin(), buffers.end()), buffers.end());
}

void NestBuilder::finish(Scalar tasks, bool is_tiny) {
  Block body = take_statements();
  if (tasks.as_integer() == 0) return;
  const std::set<BufferId> used = contents_of(body).buffers;
  std::vector<BufferId> buffers(used.begin(), used.end());
  keep_distinct_outer(buffers, context_.program);
  context_.program.steps.emplace_back(Nest{tasks, std::move(body), std::move(buffers), is_tiny, context_.effort});
}

Assignment assignment_for(const Store& store, const std::function<Scalar(Scalar)>& place) {
  return {store.buffer, place(store.offset), place(store.value), store.combine == Combine::Add};
}

Scalar doublings_to_reach(Scalar length) {
  // The number of bits in length - 1, by bisection.
  Scalar rest = max(length - 1, 0);
  Scalar doublings = cast(rest > 0, DType::Int64);
  for (int bits = 32; bits > 0; bits /= 2) {
    const Scalar shift = cast((rest >> bits) > 0, DType::Int64) * bits;
    doublings = doublings + shift;
    rest = rest >> shift;
  }
  return doublings;
}

Range even_part(Scalar count, Scalar parts, Scalar part) {
  if (parts.as_integer() == 1) return {count.like(0), count};
  return {count * part / parts, count * (part + 1) / parts};
}

}  // namespace kroton::codegen
