#pragma once

#include <kroton/graph.h>

#include <memory>
#include <mutex>

#include "graph/shared/lock_set.h"
#include "graph/shared/shared_value.h"

namespace kroton {

struct SharedStorage {
  explicit SharedStorage(Tensor initial) : value(std::move(initial)), dtype(value.dtype()), rank(value.ndim()) {}

  Tensor value;
  /// The value's, which can be read without a claim.
  const DType dtype;
  const int rank;
  Version version;
  LockHolders holders;

  /// Readers, too, bring one side up to date.
  std::mutex transfer_mutex;
  Tensor device_copy;
  /// If it is set the device has the value. Otherwise the host has, and the device that of the version noted.
  std::atomic<bool> is_host_stale = false;
  std::uint64_t version_on_device = -1;
};

class UpdateGroup;

class SharedLeaf final : public Op {
 public:
  explicit SharedLeaf(std::shared_ptr<SharedStorage> kept) : storage(std::move(kept)) {}

  std::string_view name() const override { return "shared"; }
  std::vector<Type> result_types(std::span<const Variable> /*inputs*/) const override {
    return {{storage->dtype, std::vector(storage->rank, unknown)}};
  }

  const std::shared_ptr<SharedStorage> storage;
  /// Null unless it has a default update. See default_updates.cpp.
  mutable std::shared_ptr<UpdateGroup> group;
  /// For a random stream's state. See spawns.h.
  mutable std::vector<std::uint64_t> state_at_last_spawn;
  mutable std::uint64_t spawn_count = 0;
};

/// A TypeError unless the variable is shared.
const SharedLeaf& leaf_of(const Variable& variable);

}  // namespace kroton
