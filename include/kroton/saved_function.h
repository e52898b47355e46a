#pragma once

// Saving a function's graph and state to a file, and loading them as a new function.

#include <kroton/extend.h>
#include <kroton/function.h>

#include <filesystem>

namespace kroton {

struct SaveOptions {
  /// Names to use in place of the shared variables' own names, such as `model.state()`.
  NamedList variable_names{};
};

/// Writes the function's graph, with its updates and its shared variables' present values, atomically.
void save_function(const std::filesystem::path& file, const Function& function, const SaveOptions& options = {});

struct LoadOptions {
  /// `config().mode` by default.
  std::optional<Mode> mode{};
  /// The ops that your own C++ computes. They must be given again, since a file holds only their names.
  List<ExternalOp> external_ops{};
};

/// The loaded function has new shared variables, which `Function::shared_variables` lists.
/// A file that is damaged, or from a newer format version, is a FormatError.
Function load_function(const std::filesystem::path& file, const LoadOptions& options = {},
                       Location where = Location::current());

}  // namespace kroton
