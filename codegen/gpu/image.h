#pragma once

// Compiles a program's GPU kernels to the text that NVIDIA's driver loads. codegen/llvm/ptx.cpp implements it.

#include <string>
#include <vector>

#include "codegen/jit.h"

namespace kroton::codegen::gpu {

/// A program's kernels, as a driver loads them.
struct Image {
  std::string text;
  /// Each kernel's name, indexed by its command's number. Identical kernels have the same name.
  std::vector<std::string> names;
};

/// PTX for compute capability 7.5, which a driver translates for any later GPU.
Image compile_to_ptx(const Program& program, ObjectCache* cache = nullptr);

}  // namespace kroton::codegen::gpu
