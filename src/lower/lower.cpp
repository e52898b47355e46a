#include "lower/lower.h"

#include "lower/passes.h"

namespace kroton {

LoweredVariant lower(const VariantRequest& request) {
  std::optional<StagedVariant> variant(request);
  // Extents that turn out equal must be one symbol from the start, or stages over them would not fuse.
  const ExtentIdentities identities = build_stages(*variant, {});
  if (!identities.empty()) build_stages(variant.emplace(request), identities);
  variant->lowered.stretched = identities.stretched;

  constexpr std::array passes{inline_stages, fuse_stages,     order_stages, group_rows,
                              share_memory,  schedule_stages, plan_memory};
  for (const auto pass : passes) pass(*variant);
  return std::move(variant->lowered);
}

std::vector<Shape> result_shapes(const NodeOrder& order, const std::vector<Variable>& leaves,
                                 std::span<const Shape> leaf_shapes) {
  const codegen::Target any_target;
  const std::vector<std::optional<int>> no_updates(order.results().size());
  VariantRequest request{order, any_target, leaves, {}, no_updates};
  for (const Shape& shape : leaf_shapes) {
    for (const std::int64_t extent : shape) request.extents.push_back({extent});
  }
  StagedVariant variant(request);
  build_stages(variant, {});
  std::vector<Shape> shapes;
  for (const std::vector<Scalar>& extents : variant.result_shapes) {
    Shape& shape = shapes.emplace_back();
    for (const Scalar extent : extents) shape.push_back(extent.as_integer().value_or(0));
  }
  return shapes;
}

}  // namespace kroton
