#include "lower/analysis/row_access.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace kroton {
namespace {

using codegen::Combine;
using codegen::Opcode;
using codegen::Store;

constexpr unsigned reads_own_rows = 1;
constexpr unsigned writes_own_rows = 2;
constexpr unsigned reads_anywhere = 4;
/// Each element is written from one point, as the rows of a loop's stack are.
constexpr unsigned writes_anywhere = 8;
constexpr unsigned reads_partial = 16;
constexpr unsigned writes_partial = 32;
constexpr unsigned writes_repeatedly = 64;
constexpr unsigned any_read = reads_own_rows | reads_anywhere | reads_partial;

bool can_coexist(unsigned kinds) {
  const auto is_within = [&](unsigned allowed) { return (kinds & ~allowed) == 0; };
  return is_within(reads_own_rows | writes_own_rows) || is_within(writes_anywhere) ||
         is_within(reads_partial | writes_partial) || is_within(reads_own_rows | reads_anywhere | writes_repeatedly);
}

std::vector<Scalar> loads_of(const Store& store) { return codegen::accesses_of(std::array{store.offset, store.value}); }

bool have_a_load_in_common(Scalar a, Scalar b) {
  const auto loads = [](std::vector<Scalar> roots) { return codegen::accesses_of(roots).size(); };
  return loads({a, b}) < loads({a}) + loads({b});
}

/// Whether `x` can be computed from each part's partial sums, and the results be added up afterwards. It may not
/// magnify the partial sums, since large ones that cancel could then overflow.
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

std::optional<RowLayout> row_layout(const Kernel& kernel, int row_axis, Scalar offset, Scalar count) {
  const std::optional<Scalar> stride = stride_along(offset, row_axis);
  if (!stride) return std::nullopt;
  // An access that steps by the size of a whole row, and stays in bounds over all the rows, cannot leave its own row.
  if (same_product(*stride * kernel.extents[row_axis], count)) return RowLayout{*stride, {}};

  // Otherwise the access must visit every element once: its axes must be the digits of the offset, in some order.
  RowLayout layout{*stride, {}};
  std::vector<int> left = codegen::axes_in(offset.axes() & kernel.all_axes());
  std::erase_if(left, [&](int axis) { return axis != row_axis && kernel.extents[axis].as_integer() == 1; });
  Scalar covered = count.like(1);
  bool has_passed_rows = false;
  while (!left.empty()) {
    const auto next = std::ranges::find_if(left, [&](int axis) {
      const std::optional<Scalar> own = stride_along(offset, axis);
      return own && same_product(*own, covered);
    });
    if (next == left.end()) return std::nullopt;
    covered = covered * kernel.extents[*next];
    if (has_passed_rows) layout.outer_axes.push_back(*next);
    if (*next == row_axis) has_passed_rows = true;
    left.erase(next);
  }
  return has_passed_rows && same_product(covered, count) ? std::optional(layout) : std::nullopt;
}

RowAccesses::RowAccesses(StagedVariant& variant, const TiledBlock& region, std::size_t depth) : variant_(&variant) {
  for (const Stage& child : region.body) {
    std::vector<const Stage*> rowless;
    inspect_stages(child, [&](const Stage& stage) {
      if (stage.kernel() == nullptr) return;
      if (const std::optional<int> axis = stage.row_axes.at(depth)) return add(stage, *axis);
      rowless.push_back(&stage);
    });
    add_rowless(rowless);
  }
}

bool RowAccesses::is_written_by_rows(BufferId root) const {
  return writes(root) && (uses_.at(root).kinds & ~(reads_own_rows | writes_own_rows)) == 0;
}

RowAccesses::Sharing RowAccesses::sharing_of(BufferId root) const {
  const unsigned kinds = touches(root) ? uses_.at(root).kinds : 0;
  if ((kinds & (reads_partial | writes_partial)) != 0) return Sharing::Partial;
  return (kinds & writes_repeatedly) != 0 ? Sharing::Repeated : Sharing::Common;
}

std::vector<BufferId> RowAccesses::roots() const {
  const auto keys = std::views::keys(uses_);
  return {keys.begin(), keys.end()};
}

void RowAccesses::note(BufferId array, unsigned kind) {
  Accesses& use = uses_[variant_->root_of(array)];
  // Two arrays in one memory would overwrite each other's elements in an order that the blocks change.
  const bool reuses_memory = use.last_written >= 0 && use.last_written != array;
  if ((kind & any_read) == 0) use.last_written = array;
  use.kinds |= kind;
  if (!can_coexist(use.kinds) || (kind == writes_anywhere && reuses_memory)) is_legal_ = false;
}

bool RowAccesses::try_own_rows(const Kernel& kernel, int row_axis, BufferId array, Scalar offset, unsigned kind) {
  const std::optional<RowLayout> layout = row_layout(kernel, row_axis, offset, variant_->buffer(array).count);
  Scalar& stride = uses_[variant_->root_of(array)].stride;
  if (!layout || (stride.defined() && !same_product(stride, layout->stride))) return false;
  stride = layout->stride;
  note(array, kind);
  return true;
}

void RowAccesses::add(const Stage& stage, int row_axis) {
  const Kernel& kernel = *stage.kernel();
  const bool is_inner = codegen::contains(kernel.inner, row_axis);
  const bool is_product = kernel.kind == Kernel::Kind::Product;
  // A product's stores may do more than store the sum only if the sum is complete.
  const bool only_sums = is_product && kernel.stores.size() == 1 && kernel.stores[0].value.opcode() == Opcode::Carried;
  if (is_inner && kernel.kind != Kernel::Kind::Loops && !only_sums) is_legal_ = false;

  for (const Scalar load : stage.accesses()) {
    if (!try_own_rows(kernel, row_axis, load.buffer(), load.operand(0), reads_own_rows))
      note(load.buffer(), reads_anywhere);
  }
  for (const Store& store : kernel.stores) {
    if (is_inner && (is_product || store.combine != Combine::Assign)) {
      Accesses& use = uses_[variant_->root_of(store.buffer)];
      const Combine combine = is_product ? Combine::Add : store.combine;
      if ((use.kinds != 0 && use.combine != combine) || variant_->arrays[store.buffer].is_pieced) is_legal_ = false;
      use.combine = combine;
      note(store.buffer, writes_partial);
    } else if (!try_own_rows(kernel, row_axis, store.buffer, store.offset, writes_own_rows)) {
      if (kernel.kind == Kernel::Kind::Scatter) is_legal_ = false;
      note(store.buffer, writes_anywhere);
    }
  }
}

/// Notes the stores that read partial sums, and returns them.
std::set<const Store*> RowAccesses::add_sums_of_partials(std::span<const Stage* const> stages) {
  const auto is_partial = [&](Scalar load) { return sharing_of(variant_->root_of(load.buffer())) == Sharing::Partial; };
  const auto note_sum = [&](BufferId array, unsigned kind) {
    note(array, kind);
    if (combine_of(variant_->root_of(array)) != Combine::Add) is_legal_ = false;
  };
  // A loop's state can carry partial sums to an earlier stage, so repeat until no new store is found.
  std::set<const Store*> adding;
  for (bool changed = true; changed;) {
    changed = false;
    for (const Stage* stage : stages) {
      for (const Store& store : stage->stores()) {
        const std::vector<Scalar> loads = loads_of(store);
        if (adding.contains(&store) || std::ranges::none_of(loads, is_partial)) continue;
        adding.insert(&store);
        changed = true;
        const bool is_plain = store.combine == Combine::Assign && !store.offset.reads_memory();
        if (!is_plain || store.value.dtype() == DType::Bool || !is_linear(store.value)) is_legal_ = false;
        note_sum(store.buffer, writes_partial);
        for (const Scalar load : loads) note_sum(load.buffer(), reads_partial);
      }
    }
  }
  return adding;
}

void RowAccesses::add_rowless(std::span<const Stage* const> stages) {
  const std::set<const Store*> adding = add_sums_of_partials(stages);
  for (const Stage* stage : stages) {
    if (stage->kernel()->kind != Kernel::Kind::Loops) is_legal_ = false;
    for (const Store& store : stage->stores()) {
      if (adding.contains(&store)) continue;
      note(store.buffer, writes_repeatedly);
      for (const Scalar load : loads_of(store)) note(load.buffer(), reads_anywhere);
    }
  }
}

std::vector<const Stage*> kernels_in(const TiledBlock& region) {
  std::vector<const Stage*> kernels;
  for (const Stage& child : region.body) {
    inspect_stages(child, [&](const Stage& stage) {
      if (stage.kernel() != nullptr) kernels.push_back(&stage);
    });
  }
  return kernels;
}

Scalar rows_of(const TiledBlock& region, std::size_t depth) {
  for (const Stage* stage : kernels_in(region)) {
    if (const std::optional<int> axis = stage->row_axes.at(depth)) return stage->kernel()->extents.at(*axis);
  }
  return {};
}

}  // namespace kroton
