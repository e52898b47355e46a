#pragma once

// Exporting a function as an object file and a C header, for programs that do not link Kroton.

#include <kroton/function.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace kroton {

struct ExportOptions {
  /// The header's name, and the prefix of every name that it declares. The default comes from the file's name: "net"
  /// for net.o or libnet.a.
  std::string name{};
  /// "host", "x86-64", "aarch64", "cortex-m4", or "cortex-m4-soft" for firmware that does without the FPU.
  std::string target = "host";
  /// LLVM's name for the CPU. The default is `config().cpu` for the host, and the family's baseline for any other
  /// target.
  std::string cpu{};
  /// The arguments' shapes, with `unknown` for each extent that stays free. The default is the shapes of the inputs'
  /// types.
  std::vector<Shape> shapes{};
  /// The arguments' shapes in a typical call. An axis that broadcasts in this example broadcasts in every call. By
  /// default, free extents are assumed to be large.
  std::vector<Shape> example{};
  /// The shared variables whose values the caller gives at run time. Every other shared variable has its present value
  /// baked into the export.
  SharedSelection supplied{};
  /// Names to use in place of the shared variables' own names, such as `model.state()`. The header lists the variables
  /// in this order.
  NamedList variable_names{};
  /// By default, the outputs' own names are used.
  std::vector<std::string> output_names{};
};

/// The layout on the target of a struct that the header declares.
struct ExportedStruct {
  std::int64_t bytes = 0;
  /// Each member's offset in bytes, by the member's name.
  std::map<std::string, std::int64_t> offsets{};
};

struct ExportedTensor {
  /// The name of the tensor's member in its struct.
  std::string name;
  /// With `unknown` for each extent that varies.
  Type type;
};

/// What the header declares, for a program that calls an export without a C compiler.
struct Exported {
  std::filesystem::path header;
  std::vector<ExportedTensor> inputs;
  std::vector<ExportedTensor> outputs;
  /// In the order of `Function::shared_variables`.
  std::vector<ExportedTensor> shared;
  /// The header does not declare a struct whose size is 0.
  ExportedStruct call;
  ExportedStruct state;
  ExportedStruct weights;
  /// The size of the `_prepared` struct; 0 if no weight is supplied.
  std::int64_t prepared_bytes = 0;
  /// The most stack that a call or a task uses.
  std::int64_t stack_bytes = 0;
};

/// Writes the function as an object file (".o") or a static library (".a") that needs no other code, and writes a C
/// header beside that file. An op that does not compile to generated code is an ExportError.
Exported export_function(const std::filesystem::path& file, const Function& function, const ExportOptions& options = {},
                         Location where = Location::current());

}  // namespace kroton
