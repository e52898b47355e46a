#include "lower/passes/row_split.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "codegen/ir/arithmetic.h"

namespace kroton {
namespace {

using codegen::Combine;
using codegen::Opcode;
using codegen::Store;

constexpr unsigned reads_own_rows = 1;
constexpr unsigned writes_own_rows = 2;
constexpr unsigned reads_anywhere = 4;
/// Each element from one point, as a stack's rows are written.
constexpr unsigned writes_anywhere = 8;
constexpr unsigned reads_shares = 16;
constexpr unsigned writes_shares = 32;
constexpr unsigned writes_repeatedly = 64;

bool can_coexist(unsigned kinds) {
  const auto is_within = [&](unsigned allowed) { return (kinds & ~allowed) == 0; };
  return is_within(reads_own_rows | writes_own_rows) || is_within(writes_anywhere) ||
         is_within(reads_shares | writes_shares) || is_within(reads_own_rows | reads_anywhere | writes_repeatedly);
}

bool have_a_load_in_common(Scalar a, Scalar b) {
  const auto loads = [](std::vector<Scalar> roots) { return codegen::accesses_of(roots).size(); };
  return loads({a, b}) < loads({a}) + loads({b});
}

/// Whether `x` can be computed for each share of its loads, and added up afterwards. It may not magnify them, since
/// shares that cancel could then overflow.
bool is_linear(Scalar x) {
  const auto is_shrinking = [](double factor) { return std::isnormal(factor) && std::abs(factor) <= 1; };
  switch (x.opcode()) {
    case Opcode::Load:
      return !x.operand(0).reads_memory();
    case Opcode::Add:
    case Opcode::Sub:
      return is_linear(x.operand(0)) && is_linear(x.operand(1)) && !have_a_load_in_common(x.operand(0), x.operand(1));
    case Opcode::Mul:
      return is_linear(x.operand(0)) && is_shrinking(x.operand(1).as_float().value_or(0));
    case Opcode::Div:
      return is_linear(x.operand(0)) && is_shrinking(1 / x.operand(1).as_float().value_or(0));
    default:
      return false;
  }
}

}  // namespace

RowSplit::Role RowSplit::role_of(BufferId root) const {
  const unsigned kinds = touches(root) ? uses_.at(root).kinds : 0;
  if ((kinds & (reads_shares | writes_shares)) != 0) return Role::Shares;
  return (kinds & writes_repeatedly) != 0 ? Role::Repeated : Role::Common;
}

bool RowSplit::writes(BufferId root) const { return touches(root) && uses_.at(root).last_written >= 0; }

/// An access that steps by a row's size, and stays in bounds over all the rows, touches only its own.
bool RowSplit::stays_in_its_row(BufferId array, Scalar offset, int axis) const {
  const std::optional<Scalar> stride = stride_along(offset, axis);
  return stride && same_product(*stride * rows_, variant_->buffer(array).count);
}

bool RowSplit::has_data_dependent_extent(const Kernel& kernel) const {
  return std::ranges::any_of(kernel.extents,
                             [&](Scalar extent) { return variant_->symbols.is_data_dependent(extent); });
}

bool RowSplit::note(BufferId array, unsigned kind) {
  Use& use = uses_[variant_->buffer(array).root];
  if (kind == writes_anywhere && use.last_written >= 0 && use.last_written != array) return false;
  if ((kind & (reads_own_rows | reads_anywhere | reads_shares)) == 0) use.last_written = array;
  // A part cannot ask for memory.
  return can_coexist(use.kinds |= kind) && !variant_->symbols.is_data_dependent(variant_->buffer(array).count);
}

bool RowSplit::try_axis(const Stage& stage, int axis) {
  const Kernel& kernel = *stage.kernel();
  const bool is_inner = codegen::contains(kernel.inner, axis);
  const bool is_plain = kernel.kind == Kernel::Kind::Loops;
  if (!kernel.extents[axis].is(rows_) || (is_inner && !is_plain)) return false;
  RowSplit tried = *this;
  for (const Scalar load : stage.accesses()) {
    if (!tried.note(load.buffer(),
                    stays_in_its_row(load.buffer(), load.operand(0), axis) ? reads_own_rows : reads_anywhere))
      return false;
  }
  for (const Store& store : kernel.stores) {
    const bool is_sum_over_rows = is_inner && store.combine != Combine::Assign;
    const bool is_in_own_rows = stays_in_its_row(store.buffer, store.offset, axis);
    if (is_sum_over_rows ? store.combine != Combine::Add || store.value.dtype() == DType::Bool
                         : !is_in_own_rows && kernel.kind == Kernel::Kind::Scatter)
      return false;
    if (!tried.note(store.buffer, is_sum_over_rows ? writes_shares
                                  : is_in_own_rows ? writes_own_rows
                                                   : writes_anywhere))
      return false;
  }
  *this = std::move(tried);
  axes_.emplace_back(axis);
  return true;
}

bool RowSplit::add_kernel(const Stage& stage) {
  if (has_data_dependent_extent(*stage.kernel())) return false;
  for (int axis = 0; axis < stage.kernel()->rank(); ++axis) {
    if (try_axis(stage, axis)) return true;
  }
  return false;
}

bool RowSplit::add_loop(std::span<const Stage> body) {
  RowSplit tried = *this;
  std::vector<const Stage*> rowless;
  for (const Stage& stage : body) {
    if (stage.kernel() == nullptr) return false;
    if (tried.add_kernel(stage)) continue;
    tried.axes_.emplace_back();
    rowless.push_back(&stage);
  }
  if (!tried.add_rowless(rowless)) return false;
  *this = std::move(tried);
  return true;
}

bool RowSplit::add_rowless(std::span<const Stage* const> stages) {
  const auto is_shares = [&](Scalar load) { return role_of(variant_->buffer(load.buffer()).root) == Role::Shares; };
  const auto loads_of = [](const Store& store) { return codegen::accesses_of(std::array{store.offset, store.value}); };
  // A state passes its shares on to stages before it.
  std::set<const Store*> adding;
  for (std::size_t known = -1; std::exchange(known, adding.size()) != adding.size();) {
    for (const Stage* stage : stages) {
      for (const Store& store : stage->stores()) {
        const std::vector<Scalar> loads = loads_of(store);
        if (std::ranges::none_of(loads, is_shares) || !adding.insert(&store).second) continue;
        if (store.combine != Combine::Assign || store.offset.reads_memory() || !is_linear(store.value)) return false;
        const auto notes_shares = [&](Scalar load) { return note(load.buffer(), reads_shares); };
        if (!note(store.buffer, writes_shares) || !std::ranges::all_of(loads, notes_shares)) return false;
      }
    }
  }
  for (const Stage* stage : stages) {
    const Kernel& kernel = *stage->kernel();
    if (kernel.kind != Kernel::Kind::Loops || has_data_dependent_extent(kernel)) return false;
    for (const Store& store : kernel.stores) {
      if (adding.contains(&store)) continue;
      const auto notes_read = [&](Scalar load) { return note(load.buffer(), reads_anywhere); };
      if (!note(store.buffer, writes_repeatedly) || !std::ranges::all_of(loads_of(store), notes_read)) return false;
    }
  }
  return true;
}

}  // namespace kroton
