#include "lower/analysis/overwriting.h"

#include <algorithm>

namespace kroton {
namespace {

/// Whether the kernel has one point, at which it stores every element of the array. A point's loads come before all of
/// its stores.
bool writes_all_at_once(const StagedVariant& variant, const Kernel& kernel, BufferId array) {
  const auto is_element = [&](const codegen::Store& store) {
    return store.buffer == array && store.offset.is_constant();
  };
  const std::int64_t elements = std::ranges::count_if(kernel.stores, is_element);
  return kernel.kind == Kernel::Kind::Loops && kernel.rank() == 0 &&
         variant.buffer(array).count.as_integer() == elements;
}

}  // namespace

bool is_plain_copy(const Kernel& kernel, const codegen::Store& store) {
  return kernel.kind != Kernel::Kind::Scatter && store.combine == codegen::Combine::Assign &&
         store.value.accesses_buffer() && store.value.operand(0).is(store.offset);
}

bool is_copy_onto_itself(StagedVariant& variant, const Kernel& kernel, const codegen::Store& store) {
  return is_plain_copy(kernel, store) && variant.root_of(store.value.buffer()) == variant.root_of(store.buffer);
}

bool reads_before_writing(const StagedVariant& variant, const Stage& stage, const codegen::Store& store,
                          const std::function<bool(BufferId)>& is_overwritten) {
  const Kernel* kernel = stage.kernel();
  if (kernel != nullptr && writes_all_at_once(variant, *kernel, store.buffer)) return true;
  const bool is_pointwise = kernel != nullptr &&
                            (kernel->kind == Kernel::Kind::Loops || kernel->kind == Kernel::Kind::Product) &&
                            store.combine == codegen::Combine::Assign && !variant.arrays[store.buffer].is_pieced;
  if (!is_pointwise) return false;
  const auto is_of_source = [&](Scalar load) { return is_overwritten(load.buffer()); };
  if (kernel->term.defined() && std::ranges::any_of(codegen::accesses_of({&kernel->term, 1}), is_of_source))
    return false;
  return std::ranges::all_of(stage.accesses(),
                             [&](Scalar load) { return !is_of_source(load) || load.operand(0).is(store.offset); });
}

}  // namespace kroton
