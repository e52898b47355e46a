#include "codegen/ir/program.h"

#include <algorithm>
#include <utility>

#include "codegen/ir/analysis.h"

namespace kroton::codegen {
namespace {

void add_contents(const Block& block, BlockContents& contents) {
  std::vector<Scalar>& expressions = contents.expressions;
  for (const Statement& statement : block) {
    if (const auto* loop = std::get_if<Loop>(&statement)) {
      expressions.insert(expressions.end(), {loop->begin, loop->end});
      if (loop->stop.defined()) expressions.push_back(loop->stop);
      add_contents(loop->body, contents);
    } else if (const auto* when = std::get_if<When>(&statement)) {
      expressions.push_back(when->condition);
      add_contents(when->body, contents);
    } else if (const auto* write = std::get_if<Write>(&statement)) {
      for (const Assignment& one : write->assignments) {
        expressions.insert(expressions.end(), {one.offset, one.value});
        contents.written.insert(one.buffer);
      }
    }
  }
}

std::vector<BufferId> buffers_read_by(std::initializer_list<Scalar> expressions) {
  std::vector<BufferId> buffers;
  for (const Scalar expression : expressions) {
    if (!expression.defined()) continue;
    for (const Scalar access : accesses_of({&expression, 1})) buffers.push_back(access.buffer());
  }
  return buffers;
}

}  // namespace

bool opens_block(const Step& step) {
  return std::holds_alternative<If>(step) || std::holds_alternative<Repeat>(step) || std::holds_alternative<Fork>(step);
}

std::span<const Step> whole_block(std::span<const Step> from_opening) {
  std::size_t count = 1;
  for (int depth = 1; depth > 0; ++count) {
    if (opens_block(from_opening[count])) ++depth;
    if (std::holds_alternative<End>(from_opening[count])) --depth;
  }
  return from_opening.first(count);
}

std::vector<BufferId> buffers_of(const Step& step) {
  if (const auto* nest = std::get_if<Nest>(&step)) return nest->buffers;
  if (const auto* command = std::get_if<Command>(&step)) return command->buffers;
  if (const auto* bind = std::get_if<Bind>(&step)) return buffers_read_by({bind->value});
  if (const auto* check = std::get_if<Check>(&step)) return buffers_read_by({check->holds, check->blame.value});
  std::vector<BufferId> buffers;
  if (const auto* repeat = std::get_if<Repeat>(&step)) {
    for (const auto& pair : repeat->swapped) buffers.insert(buffers.end(), pair.begin(), pair.end());
  }
  if (const auto* call = std::get_if<Call>(&step)) {
    buffers = call->arguments;
    buffers.push_back(call->arena);
  }
  if (const auto* call = std::get_if<CallOut>(&step)) {
    for (const CallOut::Operand& operand : call->operands) buffers.push_back(operand.buffer);
  }
  return buffers;
}

BlockContents contents_of(const Block& block) {
  BlockContents contents;
  add_contents(block, contents);
  contents.buffers = contents.written;
  for (const Scalar access : accesses_of(contents.expressions)) contents.buffers.insert(access.buffer());
  return contents;
}

bool has_barrier(const Statement& statement) {
  if (const auto* loop = std::get_if<Loop>(&statement)) return std::ranges::any_of(loop->body, has_barrier);
  if (const auto* when = std::get_if<When>(&statement)) return std::ranges::any_of(when->body, has_barrier);
  return std::holds_alternative<Barrier>(statement);
}

Block wrap_phases(Block block, const std::function<Statement(Block)>& wrap) {
  Block wrapped;
  Block phase;
  for (Statement& statement : block) {
    if (!has_barrier(statement)) {
      phase.push_back(std::move(statement));
      continue;
    }
    if (!phase.empty()) wrapped.push_back(wrap(std::exchange(phase, {})));
    if (auto* loop = std::get_if<Loop>(&statement)) loop->body = wrap_phases(std::move(loop->body), wrap);
    if (auto* when = std::get_if<When>(&statement)) when->body = wrap_phases(std::move(when->body), wrap);
    wrapped.push_back(std::move(statement));
  }
  if (!phase.empty()) wrapped.push_back(wrap(std::move(phase)));
  return wrapped;
}

}  // namespace kroton::codegen
