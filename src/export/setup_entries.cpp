// Builds the entries that a program uses before its first call: `prepare` for the weights, and `init` for the state.

#include <algorithm>

#include "codegen/ir/arithmetic.h"
#include "export/entries.h"

namespace kroton {

using LeafRole = ExportPlan::LeafRole;

Scalar stamp_for(Scalar prepared, const PersistentMemory& persistent) {
  constexpr std::int64_t arbitrary = 0x4b726f746f6e0000;
  return (prepared & (aligned(1) - 1)) + (arbitrary ^ (persistent.prepared_bytes * aligned(1)));
}

void add_prepare(EntryBuilder& builder, const ExportParts& parts) {
  const auto& [plan, interface, persistent] = parts;
  const std::vector<Scalar> arguments = builder.begin(interface.name + "_prepare", 2);
  const Scalar weights = arguments[0];
  const Scalar prepared = arguments[1];
  const auto weight = [&, &interface = interface](int leaf) {
    return builder.read_pointer(weights + interface.leaves[leaf].data);
  };
  for (const auto& [leaf, name] : interface.weight_names) {
    if (plan.value_of(leaf).size() > 0)
      builder.require(is_usable(weight(leaf), size_of(interface.leaves[leaf].dtype)), Status::Argument);
  }

  const Scalar block = builder.variable(aligned(prepared));
  for (const auto& [slot, offset] : persistent.prepared) {
    if (slot < std::ssize(plan.leaves))
      builder.copy(block + offset, weight(slot), builder.integer(std::ssize(plan.value_of(slot).bytes())));
  }
  builder.use_arena(block + persistent.arena);
  for (const codegen::Step& step : persistent.steps) {
    for (const int slot : slots_used(plan.lowered.program, {&step, 1})) {
      const Scalar address = persistent.baked.contains(slot)      ? builder.baked(persistent.baked.at(slot))
                             : persistent.prepared.contains(slot) ? block + persistent.prepared.at(slot)
                                                                  : weight(slot);
      builder.add(codegen::Point{slot, address});
    }
    builder.add(step);
  }
  builder.write_integer(block, stamp_for(prepared, persistent));
}

void add_init(EntryBuilder& builder, const ExportParts& parts, BakedData& data) {
  const auto& [plan, interface, persistent] = parts;
  const Scalar state = builder.begin(interface.name + "_init", 1).front();
  builder.require(is_usable(state, interface.state.alignment()), Status::Argument);
  std::vector<int> baked;
  for (int leaf = 0; leaf < std::ssize(plan.leaves); ++leaf) {
    if (plan.leaves[leaf].role == LeafRole::State && !plan.leaves[leaf].is_supplied) baked.push_back(leaf);
  }

  for (const int leaf : baked) {
    if (const auto needed = interface.leaves[leaf].needed)
      builder.write_integer(state + *needed, builder.integer(plan.value_of(leaf).size()));
  }
  for (const int leaf : baked) {
    const CTensor& tensor = interface.leaves[leaf];
    const std::int64_t size = plan.value_of(leaf).size();
    if (!tensor.capacity || size == 0) continue;
    builder.require(builder.read_integer(state + *tensor.capacity) >= size, Status::Capacity);
    builder.require(is_usable(builder.read_pointer(state + tensor.data), size_of(tensor.dtype)), Status::Argument);
  }
  for (const int leaf : baked) {
    const CTensor& tensor = interface.leaves[leaf];
    const Tensor& value = plan.value_of(leaf);
    const Scalar address = tensor.shape ? builder.read_pointer(state + tensor.data) : state + tensor.data;
    const Scalar bytes = builder.integer(std::ssize(value.bytes()));
    // An optimiser's state starts as zeros, which need not take up room in the object file.
    if (std::ranges::all_of(value.bytes(), [](std::byte byte) { return byte == std::byte{0}; })) {
      builder.clear(address, bytes);
    } else {
      builder.copy(address, builder.baked(data.add(value.bytes())), bytes);
    }
    for (int axis = 0; tensor.shape && axis < value.ndim(); ++axis)
      builder.write_integer(state + (*tensor.shape + axis * size_of(DType::Int64)),
                            builder.integer(value.shape()[axis]));
  }
}

}  // namespace kroton
