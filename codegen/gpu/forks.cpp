// Turns each `Fork` into one kernel. A block runs all the steps of its part, with a barrier after each. The symbols
// that the steps bind move to shared memory, and so do the small arrays that no other step uses.

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "codegen/gpu/launch.h"
#include "codegen/gpu/merging.h"

namespace kroton::codegen::gpu {
namespace {

/// By root, how many steps use the alias set.
std::map<BufferId, int> count_users(std::span<const Step> steps, const Program& program) {
  std::map<BufferId, int> users;
  for (const Step& step : steps) {
    for (const BufferId id : buffers_of(step)) ++users[program.buffers[id].root];
  }
  return users;
}

class ForkKernel {
 public:
  ForkKernel(std::span<const Step> steps, Program& program)
      : steps_(steps), program_(program), fork_(std::get<Fork>(steps.front())), pool_(fork_.count.pool()) {
    for (const Step& step : steps) {
      if (std::holds_alternative<Bind>(step)) shared_bytes_ += sizeof(std::int64_t);
      const auto* given = std::get_if<Command>(&step);
      if (given == nullptr) continue;
      const auto& kernel = std::get<DeviceKernel>(program.commands[given->number]);
      launch_.threads = std::max(launch_.threads, kernel.threads);
      launch_.effort = std::max(launch_.effort, kernel.effort);
      // The steps' own shared memory comes first, and they take turns in it.
      next_slot_ = std::max(next_slot_, shared_bytes(kernel.body, program));
    }
    shared_bytes_ += next_slot_;
  }

  Launch build(const std::map<BufferId, int>& all_users) {
    for (const auto& [root, users] : count_users(steps_, program_)) {
      if (users == all_users.at(root)) try_in_shared_memory(program_.buffers[root]);
    }
    symbols_[fork_.symbol] = part();
    launch_.body = statements_of(steps_, 0);
    ScalarRewriter rewriter([&](Scalar x) { return replacement_of(x); }, [](Scalar x) { return !x.is_constant(); });
    rewrite(launch_.body, rewriter,
            [&](Assignment& one) { std::tie(one.buffer, one.offset) = in_own_part(one.buffer, one.offset); });
    return std::move(launch_);
  }

 private:
  bool has_parts() const { return fork_.count.as_integer() != 1; }
  Scalar part() const { return has_parts() ? pool_.index(task_axis) : pool_.integer(0); }

  void try_in_shared_memory(Buffer& buffer) {
    // With more than this, a multiprocessor would have room for too few blocks.
    const std::int64_t max_bytes = std::min<std::int64_t>(max_shared_bytes, std::max(launch_.threads, 256) * 96);
    const Scalar count = has_parts() ? buffer.part_stride : buffer.count;
    if (buffer.storage != Buffer::Storage::Arena || !count.defined() || !count.is_constant()) return;
    const std::int64_t bytes = (count.as_integer().value() * size_of(buffer.dtype) + 7) / 8 * 8;
    if (bytes == 0 || shared_bytes_ + bytes > max_bytes) return;
    buffer = {buffer.dtype, count, buffer.root, Buffer::Storage::Shared, 0, pool_.integer(shared_bytes_)};
    shared_bytes_ += bytes;
  }

  std::pair<BufferId, Scalar> in_own_part(BufferId id, Scalar offset) const {
    const Buffer& root = program_.buffers[program_.buffers[id].root];
    return {root.root, root.part_stride.defined() ? offset + part() * root.part_stride : offset};
  }

  Scalar replacement_of(Scalar x) const {
    if (x.opcode() == Opcode::Symbol) {
      const auto found = symbols_.find(static_cast<int>(x.payload()));
      return found != symbols_.end() ? found->second : x;
    }
    if (!x.accesses_buffer()) return x;
    const auto [root, offset] = in_own_part(x.buffer(), x.operand(0));
    return pool_.make(x.opcode(), x.dtype(), {&offset, 1}, root);
  }

  /// For the steps inside a block, which begins with its opening step. `depth` counts the loops around them.
  Block statements_of(std::span<const Step> block, int depth) {
    Block statements;
    for (auto steps = block.subspan(1, block.size() - 2); !steps.empty();) {
      const auto next = opens_block(steps.front()) ? whole_block(steps) : steps.first(1);
      std::ranges::move(statements_for(next, depth), std::back_inserter(statements));
      steps = steps.subspan(next.size());
    }
    return statements;
  }

  /// For a single step, or for a whole block. No kernel's own axes are left by now, so the loops use their numbers.
  Block statements_for(std::span<const Step> steps, int depth) {
    if (const auto* bind = std::get_if<Bind>(&steps.front())) return statements_for(*bind);
    if (const auto* branch = std::get_if<If>(&steps.front()))
      return {When{branch->condition, statements_of(steps, depth)}};
    const auto* repeat = std::get_if<Repeat>(&steps.front());
    if (repeat == nullptr)
      return in_one_block(take_launch(steps.front(), program_.commands).value(), launch_.threads, depth);

    // A symbol's replacement is not rewritten again, so a loop that goes backwards counts from -count up to 0.
    const Scalar zero = pool_.integer(0);
    symbols_[repeat->symbol] = repeat->backwards ? ~pool_.index(depth) : pool_.index(depth);
    Loop loop{depth, repeat->backwards ? -repeat->count : zero, repeat->backwards ? zero : repeat->count,
              1,     statements_of(steps, depth + 1),           std::get<End>(steps.back()).stop};
    // After a failed check, a loop whose length the data decide might never end.
    if (program_.status && !has_parts()) {
      const Scalar has_failed = pool_.load(DType::Int64, *program_.status, zero) != 0;
      loop.stop = loop.stop.defined() ? loop.stop | has_failed : has_failed;
    }
    if (!loop.stop.defined()) return {std::move(loop)};
    // No thread may change the condition while another has still to test it.
    loop.body.insert(loop.body.begin(), Barrier());
    return {std::move(loop), Barrier()};
  }

  Block statements_for(const Bind& bind) {
    const Scalar zero = pool_.integer(0);
    const BufferId slot = program_.add_buffer(DType::Int64, pool_.integer(1), Buffer::Storage::Shared);
    program_.buffers[slot].offset = pool_.integer(next_slot_);
    next_slot_ += sizeof(std::int64_t);
    symbols_[bind.symbol] = pool_.load(DType::Int64, slot, zero);
    return {Barrier(), When{pool_.index(thread_axis) == 0, {Write{1, {{slot, zero, bind.value}}}}}, Barrier()};
  }

  std::span<const Step> steps_;
  Program& program_;
  Fork fork_;
  ScalarPool& pool_;
  Launch launch_{fork_.count, 1, {}, Effort::Full};
  /// What stands for each symbol that the fork binds.
  std::map<int, Scalar> symbols_;
  /// Where in shared memory the next symbol goes.
  std::int64_t next_slot_ = 0;
  std::int64_t shared_bytes_ = 0;
};

}  // namespace

void launch_forks(Program& program) {
  const std::vector<Step> all = std::exchange(program.steps, {});
  const std::map<BufferId, int> users = count_users(all, program);
  for (std::span steps = all; !steps.empty();) {
    const bool is_fork = std::holds_alternative<Fork>(steps.front());
    const std::span<const Step> next = is_fork ? whole_block(steps) : steps.first(1);
    if (is_fork) {
      give(ForkKernel(next, program).build(users), program);
    } else {
      program.steps.push_back(next.front());
    }
    steps = steps.subspan(next.size());
  }
}

}  // namespace kroton::codegen::gpu
