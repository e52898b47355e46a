#pragma once

// The commands that cuBLAS and cuDNN carry out. `codegen/ir/program.h` says what their frames hold.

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
  /// With one of its own, cuBLAS allocates nothing within a graph.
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
  /// Each is larger than the one before. Those are kept, since a graph may point at them.
  std::vector<std::unique_ptr<Memory>> workspaces_;
};

}  // namespace kroton::cuda
