#pragma once

#include "codegen/abi.h"
#include "cuda/gpu.h"

namespace kroton::cuda {

/// A program's kernels and constants on the GPU, for as long as the object lives.
class Code {
 public:
  /// Loads the libraries that the program needs.
  Code(Gpu& gpu, const codegen::Program& program, std::span<const Tensor* const> constants,
       codegen::ObjectCache* cache);

  /// Carries out one of the program's commands. It needs a turn.
  void give(std::int64_t number, codegen::FrameWord* frame, bool allows_tf32) const;

  const std::vector<Tensor>& constants() const { return constants_; }
  /// Whether a run gives the same commands for the same addresses and extents, and waits for none.
  bool can_be_replayed() const { return can_be_replayed_; }

 private:
  void launch(Handle function, const codegen::DeviceKernel& kernel, codegen::FrameWord* frame) const;

  Gpu& gpu_;
  const codegen::Program& program_;
  std::shared_ptr<void> module_;
  /// By the commands' numbers.
  std::vector<Handle> functions_;
  std::vector<Tensor> constants_;
  bool can_be_replayed_ = true;
  /// Of the launch under way, by whoever has the turn. It is kept so that a warm call allocates nothing.
  mutable std::vector<void*> parameters_;
};

}  // namespace kroton::cuda
