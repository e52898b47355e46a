#pragma once

// Compiles a program to machine code in this process, or to text for inspection, without exposing LLVM's headers.

#include <kroton/errors.h>

#include <functional>
#include <memory>
#include <string>

#include "codegen/abi.h"
#include "codegen/ir/program.h"
#include "codegen/target.h"

namespace kroton::codegen {

/// Caches object code. The key is everything that LLVM was given to make the code. Several threads may use it at once.
class ObjectCache {
 public:
  virtual ~ObjectCache() = default;

  /// The result of `compile`, or the cached result of an earlier compilation with the same input.
  virtual std::string object_for(std::string_view input, const std::function<std::string()>& compile) = 0;
};

/// Thrown in place of compiling once `main` has ended, since LLVM's statics are then being destroyed.
class TooLateToCompile : public CompilationError {
 public:
  TooLateToCompile() : CompilationError("nothing can be compiled while the process exits") {}
};

/// The object files of a program, joined into one string. Up to this many threads compile them.
std::string compile_objects(const Program& program, const Target& target, ObjectCache* cache = nullptr,
                            int threads = 1);

/// A program as machine code in this process, for as long as the object lives.
class NativeCode {
 public:
  /// Links what `compile_objects` has made.
  explicit NativeCode(std::string_view objects);
  NativeCode(const Program& program, const Target& target) : NativeCode(compile_objects(program, target)) {}
  NativeCode(const NativeCode&) = delete;
  NativeCode& operator=(const NativeCode&) = delete;
  ~NativeCode();

  ShapesEntry shapes = nullptr;
  RunEntry run = nullptr;

 private:
  class Library;
  std::unique_ptr<Library> library_;
};

std::string llvm_ir(const Program& program, const Target& target);
std::string assembly(const Program& program, const Target& target);

}  // namespace kroton::codegen
