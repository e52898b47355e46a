#pragma once

// Loads a variant's kernels onto the GPU, and carries out the commands that the variant's run entry gives.

#include "codegen/abi.h"
#include "cuda/gpu.h"

namespace kroton::cuda {

/// A program's kernels and constants on the GPU, for as long as the object lives.
class Code {
 public:
  /// Loads the libraries that the program needs.
  Code(Gpu& gpu, const codegen::Program& program, std::span<const Tensor* const> constants,
       codegen::ObjectCache* cache);

  /// Carries out one of the program's commands. The caller must hold a `Gpu::Turn`.
  void give(std::int64_t number, codegen::FrameWord* frame, bool allows_tf32) const;

  const std::vector<Tensor>& constants() const { return constants_; }
  /// Whether a run always gives the same commands for the same addresses and extents, and never waits for a command.
  /// Such a run can be recorded as a CUDA graph.
  bool can_be_replayed() const { return can_be_replayed_; }

 private:
  void launch(Handle function, const codegen::DeviceKernel& kernel, codegen::FrameWord* frame) const;

  Gpu& gpu_;
  const codegen::Program& program_;
  std::shared_ptr<void> module_;
  /// The loaded kernels, indexed by command number.
  std::vector<Handle> functions_;
  std::vector<Tensor> constants_;
  bool can_be_replayed_ = true;
  /// The parameters of the current launch, guarded by the `Gpu::Turn`. The vector is a member so that a warm call
  /// allocates nothing.
  mutable std::vector<void*> parameters_;
};

}  // namespace kroton::cuda
