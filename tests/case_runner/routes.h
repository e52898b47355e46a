#pragma once

// The ways from a case's function to its outputs.

#include <kroton/function.h>

#include <filesystem>

#include "case.h"

namespace kroton::cases {

enum class Via : std::uint8_t { Direct, Saved, Object };

struct RunOptions {
  Mode mode = Mode::FastRun;
  /// Declare every extent of every input free.
  bool free_extents = false;
  Via via = Via::Direct;
  /// A folder in which to keep each saved function.
  std::filesystem::path keep;
  /// For an export.
  std::string target = "host";
  bool supplied = false;
};

/// The outputs of the last call. Whether or not one throws, the function's shared variables end as the calls left them.
Outputs call_repeatedly(const Function& function, const Case& test, const RunOptions& options);

}  // namespace kroton::cases
