#pragma once

// Carries out matrix products with cuBLAS and convolutions with cuDNN. The commands' types say what their frames hold.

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
  using Role = codegen::LibraryConvolution::Role;
  /// By role.
  using Shapes = std::array<std::array<std::int64_t, 4>, 3>;

  void describe(const codegen::LibraryConvolution& convolution, const Shapes& shapes, std::int64_t groups,
                bool allows_tf32);
  Address workspace_of(std::size_t bytes);

  Gpu& gpu_;
  DnnApi api_;
  Handle handle_ = nullptr;
  /// Descriptors, which each call sets anew. Those of the tensors are by role.
  std::array<Handle, 3> tensors_{};
  Handle convolution_ = nullptr;
  /// Each workspace is larger than the one before. The smaller workspaces stay allocated, since a CUDA graph may point
  /// at them.
  std::vector<std::unique_ptr<Memory>> workspaces_;
};

}  // namespace kroton::cuda
