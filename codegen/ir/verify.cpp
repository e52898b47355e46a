#include "codegen/ir/verify.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "codegen/ir/analysis.h"
#include "codegen/ir/print.h"

namespace kroton::codegen {
namespace {

bool all_have_dtype(std::span<const Scalar> scalars, DType dtype) {
  return std::ranges::all_of(scalars, [&](Scalar x) { return x.dtype() == dtype; });
}

const Buffer& checked_buffer(BufferId id, const Program& program) {
  require(id >= 0 && id < std::ssize(program.buffers), "there is no such buffer");
  return program.buffers[id];
}

void verify_access(Scalar node, const ScalarScope& scope) {
  require(node.opcode() != Opcode::Read || scope.allows_reads, "a read by coordinates is left after inlining");
  require(node.opcode() != Opcode::Reload || scope.allows_reloads, "a reload is outside a nest");
  require(checked_buffer(node.buffer(), scope.program).dtype == node.dtype(), "a load's dtype is not its buffer's");
  require(all_have_dtype(node.operands(), DType::Int64), "an offset is not an int64");
}

void verify_arithmetic(Scalar node) {
  const Opcode opcode = node.opcode();
  const DType dtype = node.operands().back().dtype();
  const bool is_comparison = opcode >= Opcode::Lt && opcode <= Opcode::Ne;
  const bool has_condition = opcode == Opcode::Select;
  require(detail::traits_of(dtype).computed_in == dtype, "it computes in a dtype that is only for storage");
  require(all_have_dtype(node.operands().subspan(has_condition ? 1 : 0), dtype), "its operands' dtypes differ");
  require(node.dtype() == (is_comparison ? DType::Bool : dtype), "its dtype does not follow from its operands'");
  require(!has_condition || node.operand(0).dtype() == DType::Bool, "a condition is not a bool");
  if (opcode >= Opcode::Abs && opcode <= Opcode::Rint) require(is_float(dtype), "its operand is not a float");
  if (opcode == Opcode::Rem || (opcode >= Opcode::And && opcode <= Opcode::Shr))
    require(!is_float(dtype), "its operands are floats");
}

void verify_node(Scalar node, const ScalarScope& scope) {
  const Opcode opcode = node.opcode();
  if (opcode == Opcode::Symbol)
    require(std::cmp_less(node.payload(), scope.program.symbol_count), "there is no such symbol");
  if (opcode == Opcode::Index)
    require(contains(scope.axes, static_cast<int>(node.payload())), "no loop has this index");
  if (opcode == Opcode::Carried) require(scope.allows_carried, "nothing is carried here");
  if (opcode == Opcode::Bitcast)
    require(size_of(node.dtype()) == size_of(node.operand(0).dtype()), "a bitcast changes the size");
  if (node.accesses_buffer()) verify_access(node, scope);
  if (opcode >= Opcode::Add && opcode <= Opcode::Select) verify_arithmetic(node);
}

class ProgramVerifier {
 public:
  ProgramVerifier(const Program& program, bool has_memory_plan)
      : program_(program), has_memory_plan_(has_memory_plan) {}

  void run() {
    for (const Buffer& buffer : program_.buffers)
      require(checked_buffer(buffer.root, program_).root == buffer.root, "a buffer's root is not its own root");
    for (const Bind& bind : program_.derived) verify_bind(bind);
    for (const Scalar guard : program_.guards) verify(guard, DType::Bool, outside_nests());
    for (std::size_t i = 0; i < program_.steps.size(); ++i) {
      try {
        verify_step(program_.steps[i]);
      } catch (const Malformed& error) {
        throw Malformed(fmt::format("program step {}: {}", i, error.what()));
      }
    }
    require(open_.empty(), "a block has no end");
  }

 private:
  ScalarScope outside_nests() const { return {program_}; }

  bool is_in_fork() const {
    return std::ranges::any_of(open_, [](const Step* step) { return std::holds_alternative<Fork>(*step); });
  }

  void verify_bind(const Bind& bind) const {
    require(bind.symbol >= 0 && bind.symbol < program_.symbol_count, "there is no such symbol");
    verify(bind.value, DType::Int64, outside_nests());
  }

  void verify_step(const Step& step) {
    const bool needs_the_caller = std::holds_alternative<Check>(step) || std::holds_alternative<Allocate>(step) ||
                                  std::holds_alternative<CallOut>(step) || std::holds_alternative<Call>(step) ||
                                  std::holds_alternative<Fork>(step);
    require(!needs_the_caller || !is_in_fork(), "a part of a fork can neither fail, allocate, call out nor fork");
    if (const auto* nest = std::get_if<Nest>(&step)) verify_nest(*nest);
    if (const auto* bind = std::get_if<Bind>(&step)) verify_bind(*bind);
    if (const auto* check = std::get_if<Check>(&step)) verify(check->holds, DType::Bool, outside_nests());
    if (const auto* branch = std::get_if<If>(&step)) {
      verify(branch->condition, DType::Bool, outside_nests());
      require(!branch->undoes || open_.empty(), "a block that undoes is inside another");
    }
    if (const auto* repeat = std::get_if<Repeat>(&step)) verify_bind({repeat->symbol, repeat->count});
    if (const auto* fork = std::get_if<Fork>(&step)) verify_bind({fork->symbol, fork->count});
    if (const auto* command = std::get_if<Command>(&step)) verify_command(*command);
    if (const auto* end = std::get_if<End>(&step)) {
      require(!open_.empty(), "it ends no block");
      require(!end->stop.defined() || std::holds_alternative<Repeat>(*open_.back()), "only a loop can stop");
      open_.pop_back();
    }
    if (opens_block(step)) open_.push_back(&step);
    for (const BufferId id : buffers_of(step)) {
      const Buffer& root = program_.buffers[checked_buffer(id, program_).root];
      require(!has_memory_plan_ || root.storage != Buffer::Storage::Arena || root.offset.defined(),
              "a buffer has no place in the arena");
    }
  }

  void verify_nest(const Nest& nest) const {
    verify(nest.tasks, DType::Int64, outside_nests());
    verify_block(nest.body, axis_bit(task_axis));
    for (const BufferId id : contents_of(nest.body).buffers) {
      require(program_.buffers[id].storage == Buffer::Storage::Local || std::ranges::count(nest.buffers, id) != 0,
              "the nest uses a buffer that it does not list");
    }
  }

  void verify_command(const Command& command) const {
    require(command.number < std::ssize(program_.commands), "there is no such command");
    verify(command.values, outside_nests());
    const auto* kernel = std::get_if<DeviceKernel>(&program_.commands[command.number]);
    require(kernel != nullptr || !is_in_fork(), "a block of threads cannot give commands");
    if (kernel != nullptr) verify_block(kernel->body, axis_bit(task_axis) | axis_bit(thread_axis));
  }

  void verify_block(const Block& block, AxisSet axes) const {
    for (const Statement& statement : block) {
      // All the threads of a block must reach a barrier, so the way to it cannot depend on the thread.
      const AxisSet usable = has_barrier(statement) ? axes & ~axis_bit(thread_axis) : axes;
      const ScalarScope one_lane{.program = program_, .axes = usable, .allows_reloads = true};
      const ScalarScope all_lanes{.program = program_, .axes = usable | axis_bit(lane_axis), .allows_reloads = true};
      if (const auto* loop = std::get_if<Loop>(&statement)) {
        require(loop->step > 0, "a loop does not advance");
        for (const Scalar bound : {loop->begin, loop->end}) verify(bound, DType::Int64, one_lane);
        if (loop->stop.defined()) verify(loop->stop, DType::Bool, one_lane);
        verify_block(loop->body, axes | axis_bit(loop->axis));
      } else if (const auto* when = std::get_if<When>(&statement)) {
        verify(when->condition, DType::Bool, all_lanes);
        verify_block(when->body, axes);
      } else if (const auto* write = std::get_if<Write>(&statement)) {
        require(write->lanes > 0, "a write has no lanes");
        require(!write->transposes || std::ssize(write->assignments) == write->lanes, "a transpose is not square");
        for (const Assignment& one : write->assignments) {
          verify(one.offset, DType::Int64, all_lanes);
          verify(one.value, checked_buffer(one.buffer, program_).dtype, all_lanes);
        }
      }
    }
  }

  const Program& program_;
  bool has_memory_plan_;
  /// The steps that open the blocks around the present step.
  std::vector<const Step*> open_;
};

}  // namespace

void require(bool holds, std::string_view message) {
  if (!holds) throw Malformed(std::string(message));
}

void verify(std::span<const Scalar> expressions, const ScalarScope& scope) {
  require(std::ranges::all_of(expressions, &Scalar::defined), "an expression is missing");
  for (const Scalar node : nodes_of(expressions)) {
    try {
      verify_node(node, scope);
    } catch (const Malformed& error) {
      throw Malformed(fmt::format("in `{}`, {}", to_string(node), error.what()));
    }
  }
}

void verify(Scalar expression, DType dtype, const ScalarScope& scope) {
  verify({&expression, 1}, scope);
  if (expression.dtype() == dtype) return;
  throw Malformed(fmt::format("`{}` is {}, where {} is needed", to_string(expression), name_of(expression.dtype()),
                              name_of(dtype)));
}

void verify(const Kernel& kernel, const Program& program, bool allows_reads) {
  using enum Kernel::Kind;
  require(!kernel.stores.empty(), "a kernel stores nothing");
  require(kernel.rank() < first_schedule_axis && (kernel.inner & ~kernel.all_axes()) == 0,
          "a kernel's axes are out of range");
  for (const Scalar extent : kernel.extents) {
    verify(extent, DType::Int64, {program});
    require(!extent.reads_memory(), "an extent reads memory");
  }
  const bool has_term = kernel.kind != Loops && kernel.kind != Scatter;
  require(kernel.term.defined() == has_term,
          "a product, a recurrence and a sort have a term, and no other kernel does");
  if (kernel.kind == Product)
    require(std::has_single_bit(kernel.outer() + 1), "a product's inner axes are not its last");
  if (kernel.kind == Recurrence || kernel.kind == Sort)
    require(std::has_single_bit(kernel.inner) && kernel.stores.size() == 1, "it needs one inner axis and one store");

  if (kernel.selection) {
    require(kernel.kind == Sort, "only a sort can select");
    verify(kernel.selection->count, DType::Int64, {program});
  }
  verify(kernel.expressions(), {program, kernel.all_axes(), allows_reads, false, has_term});
  for (const Store& store : kernel.stores) {
    const DType stored = checked_buffer(store.buffer, program).dtype;
    const bool reduces = kernel.kind == Loops && store.combine != Combine::Assign;
    require(store.offset.dtype() == DType::Int64, "an offset is not an int64");
    require(store.value.dtype() == stored || (reduces && is_float(stored)), "a store's dtype is not its buffer's");
    require(!has_term || store.combine == Combine::Assign, "only a reduction or a scatter can combine");
    if (reduces || kernel.kind == Product)
      require((store.offset.axes() & kernel.inner) == 0, "a result's offset varies along an axis that is summed");
  }
}

void verify(const Program& program, bool has_memory_plan) { ProgramVerifier(program, has_memory_plan).run(); }

}  // namespace kroton::codegen
