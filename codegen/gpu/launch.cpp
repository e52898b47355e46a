#include "codegen/gpu/launch.h"

#include <algorithm>

#include "codegen/schedule/nest_builder.h"

namespace kroton::codegen::gpu {

void give(DeviceCommand command, Command step, Program& program) {
  step.number = static_cast<int>(program.commands.size());
  program.commands.push_back(std::move(command));
  program.steps.emplace_back(std::move(step));
}

void give(Launch launch, Program& program) {
  const BlockContents contents = contents_of(launch.body);
  DeviceKernel kernel{launch.threads, std::move(launch.body), {}, {}, launch.effort};
  // A kernel's parameters are limited, so it gets one address for each alias set.
  for (const BufferId id : contents.buffers) kernel.buffers.push_back(program.buffers[id].root);
  keep_distinct_outer(kernel.buffers, program);
  std::vector<Scalar> values{launch.blocks};
  for (const Scalar node : nodes_of(contents.expressions)) {
    if (node.opcode() != Opcode::Symbol) continue;
    kernel.symbols.push_back(static_cast<int>(node.payload()));
    values.push_back(node);
  }
  Command step{.buffers = kernel.buffers, .values = std::move(values)};
  give(std::move(kernel), std::move(step), program);
}

std::optional<Launch> take_launch(const Step& step, std::vector<DeviceCommand>& commands) {
  const auto* given = std::get_if<Command>(&step);
  auto* kernel = given != nullptr ? std::get_if<DeviceKernel>(&commands[given->number]) : nullptr;
  if (kernel == nullptr) return std::nullopt;
  return Launch{given->values.front(), kernel->threads, std::move(kernel->body), kernel->effort};
}

std::int64_t shared_bytes(const Block& block, const Program& program) {
  std::int64_t bytes = 0;
  for (const BufferId id : contents_of(block).buffers) {
    const Buffer& buffer = program.buffers[id];
    if (buffer.storage != Buffer::Storage::Shared) continue;
    const Scalar end = buffer.offset + ceil_div(buffer.count * size_of(buffer.dtype), 8) * 8;
    bytes = std::max(bytes, end.as_integer().value());
  }
  return bytes;
}

Block with_threads(Launch launch, int threads) {
  if (launch.threads == threads) return std::move(launch.body);
  const Scalar takes_part = launch.blocks.pool().index(thread_axis) < launch.threads;
  return wrap_phases(std::move(launch.body), [&](Block phase) { return When{takes_part, std::move(phase)}; });
}

Block in_one_block(Launch launch, int threads, int axis) {
  const Scalar blocks = launch.blocks;
  const bool has_turns = blocks.as_integer() != 1;
  Block body = with_threads(std::move(launch), threads);
  replace_task(body, has_turns ? blocks.pool().index(axis) : blocks.like(0));
  // The next turn uses the same shared memory.
  const bool waits_each_turn = std::ranges::any_of(body, has_barrier);
  if (waits_each_turn) body.emplace_back(Barrier());
  if (has_turns) body = {Loop{axis, blocks.like(0), blocks, 1, std::move(body)}};
  if (!waits_each_turn) body.emplace_back(Barrier());
  return body;
}

void rewrite(Block& block, ScalarRewriter& rewriter, const std::function<void(Assignment&)>& move) {
  for (Statement& statement : block) {
    if (auto* loop = std::get_if<Loop>(&statement)) {
      for (Scalar* x : {&loop->begin, &loop->end, &loop->stop}) *x = x->defined() ? rewriter(*x) : *x;
      rewrite(loop->body, rewriter, move);
    } else if (auto* when = std::get_if<When>(&statement)) {
      when->condition = rewriter(when->condition);
      rewrite(when->body, rewriter, move);
    } else if (auto* write = std::get_if<Write>(&statement)) {
      for (Assignment& one : write->assignments) {
        one.offset = rewriter(one.offset);
        one.value = rewriter(one.value);
        if (move) move(one);
      }
    }
  }
}

void replace_task(Block& block, Scalar task) {
  std::vector<Scalar> positions(task_axis + 1);
  positions.back() = task;
  ScalarRewriter replacer = index_replacer(std::move(positions));
  rewrite(block, replacer);
}

}  // namespace kroton::codegen::gpu
