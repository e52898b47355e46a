#include "lower/passes/region_builder.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace kroton {

using codegen::AxisSet;

bool RegionBuilder::can_overtake(const Stage& stage) const {
  if (after_.empty()) return true;
  const auto is_written_after = [&](BufferId root) { return written_after_.contains(root); };
  const auto is_used_after = [&](BufferId root) { return written_after_.contains(root) || read_after_.contains(root); };
  return std::ranges::none_of(variant_.roots_read(stage), is_written_after) &&
         std::ranges::none_of(variant_.roots_written(stage), is_used_after);
}

bool RegionBuilder::can_go_before(const Stage& stage) const {
  return can_overtake(stage) &&
         std::ranges::none_of(variant_.roots_read(stage), [&](BufferId root) { return accesses_.writes(root); }) &&
         std::ranges::none_of(variant_.roots_written(stage), [&](BufferId root) { return accesses_.touches(root); });
}

void RegionBuilder::put_after(Stage stage) {
  read_after_.merge(variant_.roots_read(stage));
  written_after_.merge(variant_.roots_written(stage));
  after_.push_back(std::move(stage));
}

void RegionBuilder::put_outside(Stage stage) {
  if (can_go_before(stage)) return put_before(std::move(stage));
  put_after(std::move(stage));
}

/// Adds the kernel to `accesses`, if some axis keeps the region legal.
std::optional<int> RegionBuilder::find_row_axis(const Stage& stage, AxisSet axes, RowAccesses& accesses) const {
  const Kernel& kernel = *stage.kernel();
  const auto outer_row_axes = std::span(stage.row_axes).first(depth_);
  for (const int axis : codegen::axes_in(axes & kernel.all_axes())) {
    if (!kernel.extents[axis].is(rows_) || std::ranges::count(outer_row_axes, axis) != 0) continue;
    RowAccesses tried = accesses;
    tried.add(stage, axis);
    if (!tried.is_legal()) continue;
    accesses = std::move(tried);
    return axis;
  }
  return std::nullopt;
}

void RegionBuilder::set_row_axis(Stage& stage, std::optional<int> axis) const {
  stage.row_axes.insert(stage.row_axes.begin() + static_cast<std::ptrdiff_t>(depth_), axis);
}

bool RegionBuilder::give_row_axes(Stage& stage, AxisSet axes, RowAccesses& accesses) const {
  if (auto* loop = stage.as<LoopBlock>()) return give_row_axes_in(*loop, accesses);
  if (auto* region = stage.as<TiledBlock>()) {
    // Its kernels take turns along their first axis, so they must all be narrowed along that one.
    const auto fits = [&](Stage& inner) { return give_row_axes(inner, codegen::axis_bit(0), accesses); };
    return region->blocking == TiledBlock::Blocking::InOneNest && std::ranges::all_of(region->body, fits);
  }
  const std::optional<int> axis = stage.kernel() != nullptr ? find_row_axis(stage, axes, accesses) : std::nullopt;
  if (axis) set_row_axis(stage, axis);
  return axis.has_value();
}

bool RegionBuilder::give_row_axes_in(LoopBlock& loop, RowAccesses& accesses) const {
  if (loop.stop.defined()) return false;
  // The few rows of one part are in the cache as it is, so the regions in the loop are dissolved.
  for (StageList* list : {&loop.body, &loop.commit}) {
    for (Stage& stage : std::exchange(*list, {})) {
      auto* region = stage.as<TiledBlock>();
      if (region == nullptr || region->blocking != TiledBlock::Blocking::InOneNest) {
        list->push_back(std::move(stage));
        continue;
      }
      for (Stage& inner : region->body) inner.row_axes.pop_back();
      append(*list, std::move(region->body));
    }
  }
  std::vector<const Stage*> rowless;
  bool has_rows = false;
  for (StageList* list : {&loop.body, &loop.commit}) {
    for (Stage& stage : *list) {
      if (stage.kernel() == nullptr) return false;
      const std::optional<int> axis = find_row_axis(stage, ~AxisSet{0}, accesses);
      set_row_axis(stage, axis);
      if (!axis) rowless.push_back(&stage);
      has_rows = has_rows || axis.has_value();
    }
  }
  accesses.add_rowless(rowless);
  return has_rows && accesses.is_legal();
}

bool RegionBuilder::try_whole(Stage stage, AxisSet axes, const std::function<bool(const Stage&)>& accepts) {
  RowAccesses tried = accesses_;
  if (!can_overtake(stage) || !give_row_axes(stage, axes, tried) || (accepts && !accepts(stage))) return false;
  accesses_ = std::move(tried);
  inside_.push_back(std::move(stage));
  return true;
}

/// A product that sums over the rows has only partial sums inside the region. So there it stores just those, and a new
/// kernel after the region runs the product's own stores.
bool RegionBuilder::try_sum_alone(const Stage& stage, AxisSet axes) {
  const Kernel& product = *stage.kernel();
  const auto is_summed_row_axis = [&](int axis) { return product.extents[axis].is(rows_); };
  if (product.kind != Kernel::Kind::Product ||
      std::ranges::none_of(codegen::axes_in(product.inner & axes), is_summed_row_axis))
    return false;
  const DType dtype = product.term.dtype();
  const std::vector<Scalar> extents(product.extents.begin(), product.extents.begin() + std::popcount(product.outer()));
  const BufferId sums = variant_.add_array(dtype, {.extents = extents});
  const Scalar position = product.position(product.outer());

  Stage sum = stage;
  sum.kernel()->stores = {{sums, position, variant_.pool().carried(dtype)}};
  if (!try_whole(std::move(sum), product.inner & axes)) return false;
  Stage stores = stage;
  *stores.kernel() = {.extents = extents, .stores = product.stores};
  stores.kernel()->transform_expressions(codegen::carried_replacer(variant_.pool().load(dtype, sums, position)));
  put_after(std::move(stores));
  return true;
}

bool RegionBuilder::try_inside(const Stage& stage, AxisSet axes) {
  return try_whole(stage, axes) || (stage.kernel() != nullptr && try_sum_alone(stage, axes));
}

RegionBuilder::Result RegionBuilder::finish(TiledBlock::Blocking blocking, Scalar parts) {
  TiledBlock region{.blocking = blocking, .parts = parts, .body = std::move(inside_)};
  return {std::move(before_), {std::move(region)}, std::move(after_)};
}

bool has_dynamic_size(StagedVariant& variant, const Stage& stage) {
  const auto is_dynamic = [&](Scalar size) { return variant.symbols.is_data_dependent(size); };
  const auto is_dynamic_array = [&](BufferId array) { return is_dynamic(variant.buffer(array).count); };
  bool found = false;
  inspect_stages(stage, [&](const Stage& one) {
    found = found || std::ranges::any_of(one.reads(), is_dynamic_array) ||
            std::ranges::any_of(one.writes(), is_dynamic_array) ||
            (one.kernel() != nullptr && std::ranges::any_of(one.kernel()->extents, is_dynamic));
  });
  return found;
}

}  // namespace kroton
