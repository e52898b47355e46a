#include "export/entry_builder.h"

#include "codegen/cpu/schedules.h"
#include "codegen/ir/arithmetic.h"

namespace kroton {

using codegen::Buffer;

Scalar aligned(Scalar number) { return (number + (aligned(1) - 1)) & -aligned(1); }

Scalar is_usable(Scalar address, std::int64_t alignment) { return (address != 0) & ((address & (alignment - 1)) == 0); }

EntryBuilder::EntryBuilder(ExportPlan& plan, BakedData& data)
    : program_(plan.lowered.program),
      pool_(*plan.lowered.pool),
      target_(plan.target),
      data_(data),
      pointer_dtype_(integer_dtype(target_.pointer_bytes, false)),
      module_{program_, {}, {}, new_symbol(), program_.table_size++, new_symbol(), new_symbol()},
      source_slot_(program_.table_size++),
      destination_slot_(program_.table_size++),
      byte_count_(pool_.symbol(new_symbol())),
      copy_(fill_with(pool_.load(DType::UInt8, buffer_at(source_slot_, DType::UInt8), pool_.index(0)))),
      clear_(fill_with(pool_.constant(DType::UInt8, 0))) {}

std::vector<Scalar> EntryBuilder::begin(std::string name, int argument_count) {
  module_.entries.push_back({std::move(name), {}, {}});
  error_ = {};
  std::vector<Scalar> arguments;
  for (int i = 0; i < argument_count; ++i) {
    arguments.push_back(pool_.symbol(module_.entries.back().arguments.emplace_back(new_symbol())));
    require(arguments.back() != 0, Status::Argument);
  }
  return arguments;
}

codegen::Standalone EntryBuilder::finish() {
  module_.data = data_.bytes();
  return std::move(module_);
}

void EntryBuilder::when(Scalar condition, const std::function<void()>& work) {
  if (condition.as_integer() == 0) return;
  add(codegen::If{condition});
  work();
  add(codegen::End());
}

void EntryBuilder::repeat(std::int64_t count, const std::function<void(Scalar)>& work) {
  if (count == 0) return;
  const int symbol = new_symbol();
  add(codegen::Repeat{symbol, integer(count), false});
  work(pool_.symbol(symbol));
  add(codegen::End());
}

void EntryBuilder::require(Scalar condition, Status status, const std::string& message) {
  when(~condition, [&] {
    if (error_.defined()) write(error_, cast(baked(data_.add_text(message)), pointer_dtype_));
    add(codegen::Check{pool_.constant(DType::Bool, false), static_cast<int>(status)});
  });
}

void EntryBuilder::report_to(Scalar address) {
  error_ = address;
  write(error_, pool_.constant(pointer_dtype_, 0));
}

void EntryBuilder::use_threads(Scalar parallel_for, Scalar context) {
  add(codegen::Bind{module_.parallel_for_symbol, parallel_for});
  add(codegen::Bind{module_.context_symbol, context});
}

Scalar EntryBuilder::variable(Scalar value) {
  const Scalar symbol = pool_.symbol(new_symbol());
  set(symbol, value);
  return symbol;
}

std::function<Scalar(Scalar)> EntryBuilder::list(std::span<const Scalar> values) {
  const codegen::BufferId id = program_.add_buffer(DType::Int64, integer(std::ssize(values)), Buffer::Storage::Stack);
  for (int i = 0; i < std::ssize(values); ++i) add(codegen::Assignment{id, integer(i), values[i]});
  return [this, id](Scalar position) { return pool_.load(DType::Int64, id, position); };
}

codegen::BufferId EntryBuilder::buffer_at(int slot, DType dtype) {
  const auto [entry, is_new] = buffers_.try_emplace({slot, dtype});
  if (is_new) {
    entry->second = program_.add_buffer(dtype, byte_count_, Buffer::Storage::Table);
    program_.buffers.back().slot = slot;
  }
  return entry->second;
}

Scalar EntryBuilder::read(Scalar address, DType dtype) {
  add(codegen::Point{source_slot_, address});
  return variable(cast(pool_.load(dtype, buffer_at(source_slot_, dtype), integer(0)), DType::Int64));
}

void EntryBuilder::write(Scalar address, Scalar value) {
  add(codegen::Point{destination_slot_, address});
  add(codegen::Assignment{buffer_at(destination_slot_, value.dtype()), integer(0), value});
}

codegen::Nest EntryBuilder::fill_with(Scalar byte) {
  const codegen::Estimator estimate = [](Scalar extent) { return extent.as_integer().value_or(1024); };
  codegen::Divisions divisions;
  std::vector<std::string> choices;
  codegen::Kernel kernel{.extents = {byte_count_},
                         .stores = {{buffer_at(destination_slot_, DType::UInt8), pool_.index(0), byte}}};
  // Set the program's own steps aside while the kernel is scheduled. Their storage must not move, since the plan points
  // into it.
  std::vector<codegen::Step> own = std::exchange(program_.steps, {});
  codegen::schedule(std::move(kernel), {target_, estimate, program_, divisions, choices, codegen::Effort::Compact, {}});
  codegen::Nest nest = std::get<codegen::Nest>(std::move(program_.steps.front()));
  program_.steps = std::move(own);
  return nest;
}

void EntryBuilder::copy(Scalar to, Scalar from, Scalar bytes) {
  if (bytes.as_integer() == 0) return;
  add(codegen::Point{source_slot_, from});
  add(codegen::Point{destination_slot_, to});
  set(byte_count_, bytes);
  add(copy_);
}

void EntryBuilder::clear(Scalar to, Scalar bytes) {
  add(codegen::Point{destination_slot_, to});
  set(byte_count_, bytes);
  add(clear_);
}

Scalar EntryBuilder::baked(std::int64_t offset) const { return pool_.symbol(module_.data_symbol) + offset; }

}  // namespace kroton
