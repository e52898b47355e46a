#pragma once

// Carries out matrix products with cuBLAS and convolutions with cuDNN. `codegen/ir/program.h` says what the frames of
// these commands hold.

#include "codegen/abi.h"
#include "cuda/gpu.h"

namespace kroton::cuda {

inline Address address_in(codegen::FrameWord word) { return static_cast<Address>(word.integer); }

class Blas {
 public:
  explicit Blas(Gpu& gpu);

  void multiply(const codegen::MatrixProduct& product, const codegen::FrameWord* frame, bool allows_tf32);

 private:
  Gpu& gpu_;
  BlasApi api_;
  /// Given a workspace, cuBLAS allocates nothing inside a CUDA graph.
  Memory workspace_;
  Handle handle_ = nullptr;
};

class Dnn {
 public:
  explicit Dnn(Gpu& gpu);

  void convolve(const codegen::LibraryConvolution& convolution, const codegen::FrameWord* frame, bool allows_tf32);

 private:
  Address workspace_of(std::size_t bytes);

  Gpu& gpu_;
  DnnApi api_;
  Handle handle_ = nullptr;
  /// Descriptors, which each call sets anew.
  Handle image_ = nullptr;
  Handle filter_ = nullptr;
  Handle output_ = nullptr;
  Handle convolution_ = nullptr;
  /// Each workspace is larger than the one before. The smaller workspaces stay allocated, since a CUDA graph may point
  /// at them.
  std::vector<std::unique_ptr<Memory>> workspaces_;
};

}  // namespace kroton::cuda
