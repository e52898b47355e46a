#include "codegen/ir/scalar.h"

#include <algorithm>
#include <bit>
#include <memory>

#include "codegen/ir/simplify.h"

namespace kroton::codegen {

std::optional<std::int64_t> Scalar::as_integer() const {
  if (!is_constant() || is_float(dtype())) return std::nullopt;
  const int unused_bits = is_signed_integer(dtype()) ? 64 - 8 * size_of(dtype()) : 0;
  return static_cast<std::int64_t>(payload() << unused_bits) >> unused_bits;
}

std::optional<double> Scalar::as_float() const {
  if (!is_constant() || !is_float(dtype())) return std::nullopt;
  return detail::by_precision<double>(dtype(), std::bit_cast<float>(static_cast<std::uint32_t>(payload())),
                                      std::bit_cast<double>(payload()));
}

const Routine& Scalar::routine() const { return *std::bit_cast<const Routine*>(payload()); }
const Iteration& Scalar::iteration() const { return *std::bit_cast<const Iteration*>(payload()); }
const Table& Scalar::table() const { return *std::bit_cast<const Table*>(payload()); }

std::size_t ScalarPool::Structure::operator()(const ScalarNode* node) const {
  constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
  std::uint64_t hash = (static_cast<std::uint64_t>(node->opcode) << 8) | static_cast<std::uint64_t>(node->dtype);
  const auto mix = [&](std::uint64_t word) { hash = (std::rotl(hash, 29) ^ word) * golden_ratio; };
  mix(node->payload);
  for (const Scalar operand : node->operands) mix(operand.id());
  return hash;
}

bool ScalarPool::Structure::operator()(const ScalarNode* a, const ScalarNode* b) const {
  return a->opcode == b->opcode && a->dtype == b->dtype && a->payload == b->payload &&
         std::ranges::equal(a->operands, b->operands, &Scalar::is);
}

Scalar ScalarPool::from_bits(DType dtype, std::uint64_t bits) {
  const int width = dtype == DType::Bool ? 1 : 8 * size_of(dtype);
  return make(Opcode::Constant, dtype, {}, bits & (~std::uint64_t{0} >> (64 - width)));
}

Scalar ScalarPool::float_constant(DType dtype, double value) {
  if (is_float(dtype)) {
    return from_bits(dtype,
                     detail::by_precision<std::uint64_t>(dtype, std::bit_cast<std::uint32_t>(static_cast<float>(value)),
                                                         std::bit_cast<std::uint64_t>(value)));
  }
  if (dtype == DType::Bool) return from_bits(dtype, value != 0 ? 1 : 0);
  if (value >= 0 && value < 0x1p64) return from_bits(dtype, static_cast<std::uint64_t>(value));
  return constant(dtype, value >= -0x1p63 && value < 0 ? static_cast<std::int64_t>(value) : 0);
}

Scalar ScalarPool::make(Opcode opcode, DType dtype, std::span<const Scalar> operands, std::uint64_t payload) {
  ScalarNode node{opcode, dtype, false, 0, 0, 0, payload, operands, this};
  if (const Scalar simpler = simplify(Scalar(&node)); simpler.defined()) return simpler;

  node.reads_memory = Scalar(&node).accesses_buffer() || opcode == Opcode::Carried;
  if (opcode == Opcode::Index) node.axes = axis_bit(static_cast<int>(payload));
  if (opcode == Opcode::Reload) node.axes = axis_bit(time_axis);
  for (const Scalar operand : operands) {
    node.reads_memory = node.reads_memory || operand.reads_memory();
    node.depth = std::max(node.depth, operand.depth() + 1);
    node.axes |= operand.axes();
  }
  if (opcode == Opcode::LaneBits) node.axes &= ~axis_bit(lane_axis);
  return intern(node);
}

Scalar ScalarPool::intern(ScalarNode node) {
  if (const auto found = nodes_.find(&node); found != nodes_.end()) return Scalar(*found);
  std::pmr::polymorphic_allocator<> allocator(&memory_);
  auto* const operands = allocator.allocate_object<Scalar>(node.operands.size());
  std::uninitialized_copy(node.operands.begin(), node.operands.end(), operands);
  node.operands = {operands, node.operands.size()};
  node.id = static_cast<std::uint32_t>(nodes_.size());
  return Scalar(*nodes_.insert(allocator.new_object<ScalarNode>(node)).first);
}

}  // namespace kroton::codegen
