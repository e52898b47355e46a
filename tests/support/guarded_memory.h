#pragma once

#include <kroton/function.h>

#include <cstdint>
#include <span>
#include <vector>

namespace kroton::testing {

/// Which end of a tensor touches a page that cannot be read or written.
enum class Edge : std::uint8_t { First, Last };

/// Holds tensors where a step beyond one end of them is a segmentation fault.
class GuardedMemory {
 public:
  explicit GuardedMemory(Edge edge) : edge_(edge) {}
  GuardedMemory(const GuardedMemory&) = delete;
  GuardedMemory& operator=(const GuardedMemory&) = delete;
  ~GuardedMemory();

  /// A writable view of a copy.
  Tensor copy_of(const Tensor& value);

  /// Calls `f` with its arguments in read-only guarded pages, and its outputs, which should have the shapes of
  /// `expected`, in guarded pages full of rubbish.
  Outputs call(const Function& f, std::span<const Tensor> arguments, std::span<const Tensor> expected);

 private:
  Edge edge_;
  /// Each starts and ends with a guard page.
  std::vector<std::span<std::byte>> mappings_;
};

}  // namespace kroton::testing
