// The driver. An address has a high bit set, so that the host cannot use it, and each allocation ends at a guard page.

#include <sys/mman.h>

#include <cstring>
#include <list>
#include <map>
#include <mutex>
#include <optional>

#include "machine.h"

namespace kroton::testing::stand_in {
namespace {

constexpr Address mark = Address{1} << 62;
constexpr std::size_t page = 4096;
constexpr int invalid_value = 1;
constexpr int invalid_context = 201;
constexpr int not_while_capturing = 900;

using Graph = std::vector<std::function<void()>>;

struct LoadedModule {
  Module module;
  std::list<std::pair<const Module*, int>> functions{};
};

struct State {
  std::map<Address, std::size_t> allocations;
  std::optional<Graph> capture;
  /// Kroton compiles outside its turn.
  std::mutex modules_mutex;
  std::map<std::string, std::unique_ptr<LoadedModule>> modules;
  int modules_made = 0;
};

State& state() {
  static auto* const only = new State;
  return *only;
}

thread_local int contexts_pushed = 0;

/// For what cannot be part of a graph.
int may_act_now() {
  if (contexts_pushed == 0) return invalid_context;
  return state().capture ? not_while_capturing : 0;
}

std::size_t rounded_up(std::size_t bytes, std::size_t unit) { return (bytes + unit - 1) / unit * unit; }

int allocate(Address* memory, std::size_t bytes, Handle /*stream*/) {
  if (may_act_now() != 0 || bytes == 0) return std::max(may_act_now(), invalid_value);
  if (bytes > options().memory_bytes - std::min<std::size_t>(counts.bytes_held, options().memory_bytes))
    return cuda::driver_out_of_memory;
  const std::size_t usable = rounded_up(bytes, page);
  void* const start = mmap(nullptr, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return cuda::driver_out_of_memory;
  mprotect(static_cast<std::byte*>(start) + usable, page, PROT_NONE);
  // All ones are a NaN. Filling all of a library's large workspace would only take time.
  std::memset(start, 0xFF, std::min<std::size_t>(usable, 1 << 22));
  *memory = (reinterpret_cast<Address>(start) + usable - rounded_up(bytes, 8)) | mark;
  state().allocations.emplace(*memory, bytes);
  ++counts.allocations;
  counts.bytes_held += static_cast<std::int64_t>(bytes);
  return 0;
}

int release(Address memory, Handle /*stream*/) {
  const auto entry = state().allocations.extract(memory);
  if (entry.empty()) return invalid_value;
  munmap(reinterpret_cast<void*>((memory & ~mark) / page * page), rounded_up(entry.mapped(), page) + page);
  counts.bytes_held -= static_cast<std::int64_t>(entry.mapped());
  return 0;
}

int copy_now(void* to, const void* from, std::size_t bytes, std::int64_t& count) {
  if (may_act_now() != 0 || to == nullptr || from == nullptr) return std::max(may_act_now(), invalid_value);
  std::memcpy(to, from, bytes);
  ++count;
  return 0;
}

void add_contexts(cuda::DriverApi& api) {
  api.init = [](unsigned flags) { return flags != 0 ? invalid_value : options().gpus > 0 ? 0 : cuda::no_device; };
  api.get_version = [](int* version) { return *version = 13000, 0; };
  api.count_devices = [](int* count) { return *count = options().gpus, 0; };
  api.get_device = [](int* device, int ordinal) {
    return *device = ordinal, ordinal < options().gpus ? 0 : invalid_value;
  };
  api.get_attribute = [](int* value, int attribute, int /*device*/) {
    *value = attribute == cuda::capability_major ? options().capability / 10 : options().capability % 10;
    return 0;
  };
  api.retain_context = [](Handle* context, int device) { return *context = &counts, counts.last_gpu = device, 0; };
  api.push_context = [](Handle /*context*/) { return ++contexts_pushed, 0; };
  api.pop_context = [](Handle* /*context*/) { return --contexts_pushed, 0; };
  api.get_error_name = [](int /*status*/, const char** name) { return *name = "STAND_IN_ERROR", 0; };
  api.create_stream = [](Handle* stream, unsigned /*flags*/) { return *stream = &state(), may_act_now(); };
  api.wait = [](Handle /*stream*/) { return ++counts.waits, may_act_now(); };
}

void add_memory(cuda::DriverApi& api) {
  api.get_pool = [](Handle* pool, int /*device*/) { return *pool = &state().allocations, 0; };
  api.set_pool_attribute = [](Handle pool, int /*attribute*/, void* /*value*/) {
    return pool == &state().allocations ? 0 : invalid_value;
  };
  api.allocate = allocate;
  api.free = release;
  api.upload = [](Address to, const void* from, std::size_t bytes, Handle /*stream*/) {
    return copy_now(real(to, static_cast<std::int64_t>(bytes)), from, bytes, counts.uploads);
  };
  api.download = [](void* to, Address from, std::size_t bytes, Handle /*stream*/) {
    return copy_now(to, real(from, static_cast<std::int64_t>(bytes)), bytes, counts.downloads);
  };
  api.copy = [](Address to, Address from, std::size_t bytes, Handle /*stream*/) {
    const auto size = static_cast<std::int64_t>(bytes);
    return copy_now(real(to, size), real(from, size), bytes, counts.commands);
  };
  api.fill = [](Address to, unsigned char value, std::size_t bytes, Handle stream) {
    std::byte* const memory = real(to, static_cast<std::int64_t>(bytes));
    return memory == nullptr ? invalid_value : enqueue(stream, [=] { std::memset(memory, value, bytes); });
  };
}

void add_kernels(cuda::DriverApi& api) {
  api.load_module = [](Handle* module, const void* image) {
    const std::scoped_lock lock(state().modules_mutex);
    *module = state().modules.extract(static_cast<const char*>(image)).mapped().release();
    return may_act_now();
  };
  api.unload_module = [](Handle module) {
    delete static_cast<LoadedModule*>(module);
    return 0;
  };
  api.get_function = [](Handle* function, Handle module, const char* name) {
    auto& loaded = *static_cast<LoadedModule*>(module);
    *function = &loaded.functions.emplace_back(&loaded.module, std::stoi(name));
    return 0;
  };
  api.launch = [](Handle function, unsigned blocks, unsigned blocks_y, unsigned blocks_z, unsigned threads,
                  unsigned threads_y, unsigned threads_z, unsigned /*shared_bytes*/, Handle stream, void** parameters,
                  void** extra) {
    const auto [module, kernel] = *static_cast<std::pair<const Module*, int>*>(function);
    std::function<void()> work = module->bind(kernel, blocks, threads, parameters);
    const bool is_plain = blocks_y * blocks_z * threads_y * threads_z == 1 && extra == nullptr;
    return work && is_plain ? enqueue(stream, std::move(work)) : invalid_value;
  };
}

void add_graphs(cuda::DriverApi& api) {
  api.begin_capture = [](Handle /*stream*/, int /*mode*/) {
    const int status = may_act_now();
    state().capture.emplace();
    return status;
  };
  api.end_capture = [](Handle /*stream*/, Handle* graph) {
    *graph = new Graph(std::exchange(state().capture, std::nullopt).value());
    return 0;
  };
  api.instantiate = [](Handle* executable, Handle graph, unsigned long long /*flags*/) {
    if (!options().can_make_graphs) return cuda::driver_out_of_memory;
    *executable = new Graph(*static_cast<Graph*>(graph));
    return may_act_now();
  };
  api.destroy_graph = api.destroy_executable = [](Handle graph) {
    delete static_cast<Graph*>(graph);
    return 0;
  };
  api.launch_graph = [](Handle executable, Handle /*stream*/) {
    ++counts.graph_launches;
    counts.commands_in_graphs += std::ssize(*static_cast<Graph*>(executable));
    for (const std::function<void()>& work : *static_cast<Graph*>(executable)) work();
    return may_act_now();
  };
}

}  // namespace

std::byte* real(Address address, std::int64_t bytes) {
  const auto after = state().allocations.upper_bound(address);
  if (after == state().allocations.begin()) return nullptr;
  const auto [start, size] = *std::prev(after);
  return bytes >= 0 && address + bytes <= start + size ? reinterpret_cast<std::byte*>(address & ~mark) : nullptr;
}

int enqueue(Handle stream, std::function<void()> work) {
  if (contexts_pushed == 0 || stream != &state()) return invalid_context;
  if (!options().runs_commands) work = [] {};
  if (state().capture) {
    state().capture->push_back(std::move(work));
  } else {
    ++counts.commands;
    work();
  }
  return 0;
}

std::string register_module(const codegen::Program& program) {
  auto loaded = std::make_unique<LoadedModule>(LoadedModule{Module(program)});
  const std::scoped_lock lock(state().modules_mutex);
  return state().modules.emplace(std::to_string(state().modules_made++), std::move(loaded)).first->first;
}

cuda::DriverApi driver_api() {
  cuda::DriverApi api;
  for (const auto add : {add_contexts, add_memory, add_kernels, add_graphs}) add(api);
  return api;
}

}  // namespace kroton::testing::stand_in
