#pragma once

// The op of a shared variable, and the storage that holds the variable's value.

#include <kroton/graph.h>

#include <memory>
#include <mutex>

#include "graph/shared/lock_set.h"
#include "graph/shared/shared_value.h"

namespace kroton {

struct SharedStorage {
  explicit SharedStorage(Tensor initial) : value(std::move(initial)), dtype(value.dtype()), rank(value.ndim()) {}

  Tensor value;
  /// Copies of the value's dtype and rank, which can be read without a lock set.
  const DType dtype;
  const int rank;
  Version version;
  LockHolders holders;

  /// Guards transfers between the host and the device, which even readers start.
  std::mutex transfer_mutex;
  Tensor device_copy;
  /// If true, only the device has the current value. If false, the host has the current value, and the device has the
  /// value of `version_on_device`.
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
  /// Null unless the variable has a default update. See default_updates.cpp.
  mutable std::shared_ptr<UpdateGroup> group;
  /// Used only if the variable is the state of a random stream. See spawns.h.
  mutable std::vector<std::uint64_t> state_at_last_spawn;
  mutable std::uint64_t spawn_count = 0;
};

/// Throws a TypeError unless the variable is shared.
const SharedLeaf& leaf_of(const Variable& variable);

}  // namespace kroton
