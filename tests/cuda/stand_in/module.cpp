#include "machine.h"

namespace kroton::testing::stand_in {
namespace {

using namespace codegen;

/// Every buffer is in the table under its own number. Two more symbols say which kernel runs, and in how many blocks.
Program for_the_host(const Program& program) {
  ScalarPool& pool = program.buffers.front().count.pool();
  Program host;
  host.buffers = program.buffers;
  host.symbol_count = program.symbol_count + 2;
  host.effort = Effort::Minimal;
  for (BufferId id = 0; Buffer & buffer : host.buffers) {
    const bool is_inner = buffer.storage == Buffer::Storage::Local || buffer.storage == Buffer::Storage::Shared;
    buffer.storage = is_inner ? Buffer::Storage::Local : Buffer::Storage::Table;
    buffer.slot = id++;
    buffer.part_stride = {};
  }
  for (int number = 0; number < std::ssize(program.commands); ++number) {
    const auto* kernel = std::get_if<DeviceKernel>(&program.commands[number]);
    if (kernel == nullptr) continue;
    Nest nest{.tasks = pool.symbol(program.symbol_count + 1), .effort = kernel->effort};
    nest.body = wrap_phases(kernel->body, [&](Block phase) {
      return Loop{thread_axis, pool.integer(0), pool.integer(kernel->threads), 1, std::move(phase)};
    });
    host.steps.insert(host.steps.end(), {If{pool.symbol(program.symbol_count) == number}, std::move(nest), End()});
  }
  return host;
}

/// A GPU keeps no order among blocks, so a kernel that relied on the obvious one must fail here.
void last_first(void* /*context*/, Task task, void* frame, std::int64_t count) {
  while (count > 0) task(frame, --count, 0);
}

}  // namespace

Module::Module(const Program& program)
    : commands_(program.commands),
      buffer_count_(program.buffers.size()),
      symbol_count_(program.symbol_count),
      code_(std::make_shared<NativeCode>(for_the_host(program), host_target("native", 0))) {}

std::function<void()> Module::bind(int kernel, unsigned blocks, unsigned threads, void** parameters) const {
  const auto& own = std::get<DeviceKernel>(commands_.at(kernel));
  constexpr std::size_t max_parameters = 4096 / 8;
  if (own.buffers.size() + own.symbols.size() > max_parameters) return {};
  if (blocks == 0 || threads > 1024 || std::cmp_not_equal(threads, own.threads)) return {};
  std::vector<void*> table(buffer_count_);
  std::vector<std::int64_t> symbols(symbol_count_);
  for (const BufferId id : own.buffers) table[id] = real(*static_cast<const Address*>(*parameters++), 0);
  for (const int symbol : own.symbols) symbols[symbol] = *static_cast<const std::int64_t*>(*parameters++);
  symbols.insert(symbols.end(), {kernel, blocks});
  return [code = code_, table = std::move(table), symbols = std::move(symbols)]() mutable {
    const Services services{nullptr, last_first, nullptr, nullptr};
    code->run(table.data(), symbols.data(), nullptr, &services);
  };
}

}  // namespace kroton::testing::stand_in
