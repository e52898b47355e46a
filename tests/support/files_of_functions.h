#pragma once

#include <kroton/io.h>

#include "export_driver/exported_function.h"
#include "support/near.h"
#include "support/scratch_folder.h"

namespace kroton::testing {

/// A function with no updates gives the same results after saving and loading, and as an export.
inline void check_saved_and_exported(const Function& f, const std::vector<Tensor>& arguments, double tolerance = 1e-12,
                                     Location where = Location::current()) {
  const ScratchFolder folder;
  save_function(folder / "function", f);
  const Outputs wanted = f.call(arguments);
  for (const Outputs& got :
       {load_function(folder / "function").call(arguments), ExportedFunction(f, {}).call(arguments)}) {
    REQUIRE(got.size() == wanted.size());
    for (std::size_t i = 0; i < got.size(); ++i) check_near(got[i], wanted[i], tolerance, where);
  }
}

}  // namespace kroton::testing
