// Shared variables: creating them, reading and replacing their values, and keeping the host's copy and the device's
// copy in step.

#include <memory>

#include "graph/diagnostics.h"
#include "graph/leaves.h"
#include "graph/shared/lock_set.h"
#include "graph/shared/shared_leaf.h"
#include "graph/site.h"
#include "tensor/convert.h"
#include "tensor/device_memory.h"

namespace kroton {
namespace {

std::span<const Variable> alone(const Variable& variable) { return {&variable, 1}; }

Tensor to_store(Tensor value, BorrowOption option) {
  if (option.borrow && !value.is_view()) reject<ValueError>("only a view can be borrowed: pass tensor.view()");
  return (value.is_view() && !option.borrow) || value.device() != Device::Cpu ? value.copy() : std::move(value);
}

}  // namespace

const SharedLeaf& leaf_of(const Variable& variable) {
  const auto* leaf = op_as<SharedLeaf>(variable);
  if (leaf == nullptr) reject<TypeError>("{} is not a shared variable", variable);
  return *leaf;
}

Shared::Shared(const Variable& variable) : Variable(variable) { leaf_of(variable); }

Tensor Shared::get_value(BorrowOption option) const {
  const ScopedLockSet lock_set(alone(*this));
  Tensor& value = storage_of(*this);
  if (option.borrow) version_of(*this).lend();
  return option.borrow ? value.view() : value.copy();
}

Shape Shared::get_shape() const {
  const ScopedLockSet lock_set(alone(*this));
  return host_side_of(*this).shape();
}

std::uint64_t Shared::version() const { return version_of(*this).number(); }

bool Shared::is_borrowed() const {
  const ScopedLockSet lock_set(alone(*this));
  return version_of(*this).is_lent() || host_side_of(*this).is_view();
}

void Shared::set_value(Tensor value, BorrowOption option) const {
  const Site site(Origin{.operation = "set_value"});
  if (value.ndim() == ndim() && value.dtype() != dtype() && !option.borrow) {
    if (converts_safely(value.dtype(), dtype())) {
      value = value.astype(dtype());
    } else if (ndim() == 0) {
      value = convert_literal(value, dtype()).value_or(value);
    }
  }
  if (value.dtype() != dtype() || value.ndim() != ndim()) {
    reject<TypeError>("{} cannot hold a {}{}{}", *this, value.dtype(), value.shape(),
                      value.ndim() == ndim() ? "; convert it with astype" : "");
  }
  value = to_store(std::move(value), option);
  const ScopedLockSet lock_set({}, alone(*this));
  leaf_of(*this).storage->is_host_stale = false;
  host_side_of(*this) = std::move(value);
  version_of(*this).advance();
  // Borrowing a view of the variable's own memory leaves the variable as the owner, but the user still has the view.
  if (option.borrow && !host_side_of(*this).is_view()) version_of(*this).lend();
}

Shared shared(Tensor value, std::string name, BorrowOption option, Location where) {
  const Site site(where, "shared");
  return Shared(
      make_node(std::make_shared<SharedLeaf>(std::make_shared<SharedStorage>(to_store(std::move(value), option))), {})
          .named(std::move(name)));
}

Shared shared(Tensor value, BorrowOption option, Location where) { return shared(std::move(value), "", option, where); }

bool is_shared(const Variable& variable) { return op_as<SharedLeaf>(variable) != nullptr; }

LockHolders& holders_of(const Variable& shared) { return leaf_of(shared).storage->holders; }

Version& version_of(const Variable& shared) { return leaf_of(shared).storage->version; }

Tensor& host_side_of(const Variable& shared) { return leaf_of(shared).storage->value; }

Tensor& storage_of(const Variable& shared) {
  SharedStorage& storage = *leaf_of(shared).storage;
  if (!storage.is_host_stale) return storage.value;
  const std::scoped_lock lock(storage.transfer_mutex);
  if (storage.is_host_stale) {
    DeviceMemory::of(storage.device_copy)->download(storage.value.bytes());
    storage.version.is_still(storage.version_on_device);  // Records that both sides have the current version.
    storage.is_host_stale = false;
  }
  return storage.value;
}

Tensor& device_copy_of(const Variable& shared, const std::function<void(Tensor& copy)>& upload) {
  SharedStorage& storage = *leaf_of(shared).storage;
  const std::scoped_lock lock(storage.transfer_mutex);
  if (storage.is_host_stale) return storage.device_copy;
  std::uint64_t version = storage.version_on_device;
  const bool is_unchanged = storage.version.is_still(version);
  // The owner of borrowed memory can write to it without changing the version.
  if (!is_unchanged || storage.value.is_view()) upload(storage.device_copy);
  storage.version_on_device = version;  // Only now, because the upload can fail.
  return storage.device_copy;
}

void mark_changed_on_device(const Variable& shared) { leaf_of(shared).storage->is_host_stale = true; }

void overwrite(const Variable& shared, Tensor value) {
  Tensor& storage = host_side_of(shared);
  leaf_of(shared).storage->is_host_stale = false;
  if (is_writable_view(storage) && storage.shape() == value.shape()) {
    convert_elements(value, storage);
  } else {
    storage = std::move(value);
  }
  version_of(shared).advance();
}

}  // namespace kroton
