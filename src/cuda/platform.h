#pragma once

// Loads NVIDIA's libraries at run time, so that Kroton links without CUDA and tests can supply a GPU of their own.

#include <memory>

#include "codegen/gpu/image.h"
#include "cuda/api.h"

namespace kroton::cuda {

/// Supplies a GPU's libraries, and compiles kernels into the form that its driver loads. This base class uses NVIDIA's
/// libraries. The tests override it with the stand-in.
class Platform {
 public:
  Platform() = default;
  Platform(const Platform&) = delete;
  Platform& operator=(const Platform&) = delete;
  virtual ~Platform() = default;

  /// Each of these loads its library, or throws a DeviceError that names what is missing.
  virtual DriverApi load_driver();
  virtual BlasApi load_blas(int cuda_version);
  virtual DnnApi load_dnn();

  virtual codegen::gpu::Image compile(const codegen::Program& program, codegen::ObjectCache* cache) {
    return codegen::gpu::compile_to_ptx(program, cache);
  }
};

}  // namespace kroton::cuda
