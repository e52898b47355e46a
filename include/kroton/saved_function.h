#pragma once

#include <kroton/extend.h>
#include <kroton/function.h>

#include <filesystem>

namespace kroton {

struct SaveOptions {
  /// Names for shared variables in place of their own, such as `model.state()`.
  NamedList variable_names{};
};

/// Writes the function's graph, with its updates and its shared variables' present values, atomically.
void save_function(const std::filesystem::path& file, const Function& function, const SaveOptions& options = {});

struct LoadOptions {
  /// `config().mode` by default.
  std::optional<Mode> mode{};
  /// A file holds only the names of the ops that your own C++ computes.
  List<ExternalOp> external_ops{};
};

/// The function has shared variables of its own: see `Function::shared_variables`.
/// A file that is damaged, or from a newer format version, is a FormatError.
Function load_function(const std::filesystem::path& file, const LoadOptions& options = {},
                       Location where = Location::current());

}  // namespace kroton
