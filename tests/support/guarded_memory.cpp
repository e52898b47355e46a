#include "support/guarded_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <system_error>

namespace kroton::testing {
namespace {

std::size_t page_bytes() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

std::span<std::byte> between_guards(std::span<std::byte> mapping) {
  return mapping.subspan(page_bytes(), mapping.size() - 2 * page_bytes());
}

void protect(std::span<std::byte> pages, int access) {
  if (mprotect(pages.data(), pages.size(), access) != 0)
    throw std::system_error(errno, std::generic_category(), "mprotect");
}

}  // namespace

GuardedMemory::~GuardedMemory() {
  for (const std::span<std::byte> mapping : mappings_) munmap(mapping.data(), mapping.size());
}

Tensor GuardedMemory::copy_of(const Tensor& value) {
  const std::span<const std::byte> bytes = value.bytes();
  const std::size_t mapped = ((bytes.size() + page_bytes() - 1) / page_bytes() + 2) * page_bytes();
  void* const start = mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  const std::span<std::byte> pages = between_guards(mappings_.emplace_back(static_cast<std::byte*>(start), mapped));
  protect(pages, PROT_READ | PROT_WRITE);

  std::byte* const place = edge_ == Edge::First ? pages.data() : pages.last(bytes.size()).data();
  std::memcpy(place, bytes.data(), bytes.size());
  return visit_dtype(value.dtype(),
                     [&]<class T>(T) { return Tensor::view(reinterpret_cast<T*>(place), value.shape()); });
}

Outputs GuardedMemory::call(const Function& f, std::span<const Tensor> arguments, std::span<const Tensor> expected) {
  std::vector<Tensor> views;
  for (const Tensor& argument : arguments) {
    views.push_back(copy_of(argument));
    protect(between_guards(mappings_.back()), PROT_READ);
  }
  Outputs outputs;
  outputs.resize(expected.size());
  for (std::size_t i = 0; i < expected.size(); ++i) {
    constexpr int rubbish = 0x5a;
    outputs[i] = copy_of(expected[i]);
    std::memset(outputs[i].bytes().data(), rubbish, outputs[i].bytes().size());
  }
  f.call_into(outputs, std::vector<Argument>(views.begin(), views.end()));
  return outputs;
}

}  // namespace kroton::testing
