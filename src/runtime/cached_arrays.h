#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/shared/shared_value.h"
#include "lower/lower.h"

namespace kroton {

/// What one variant keeps between the calls of one workspace, and the versions that it was computed from.
class CachedArrays {
 public:
  CachedArrays(const LoweredVariant& lowered, std::span<const Variable> leaves);

  /// Tells a run which of its preparations are out of date. It must then take place.
  void mark_stale(std::span<std::int64_t> symbols);
  /// For a run that may not have got through them.
  void forget();

  /// In the order of the variant's list, for the workspace to set aside on its own device.
  std::vector<Tensor> memory;
  /// How many calls in a row other variants have served.
  int idle_calls = 0;

 private:
  struct Watch {
    int symbol;
    const Tensor* value;
    const Version* version;
    std::uint64_t seen;
  };

  const LoweredVariant& lowered_;
  std::vector<Watch> watches_;
};

}  // namespace kroton
