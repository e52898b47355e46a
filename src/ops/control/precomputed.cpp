#include "ops/control/precomputed.h"

#include "ops/core/pass_through.h"

namespace kroton {
namespace {

constexpr int max_growth = 16;

class Precomputed final : public PassThrough {
 public:
  std::string_view name() const override { return "precomputed"; }
  std::string format(std::span<const std::string> inputs) const override { return inputs[0]; }
  Use use_of(int input) const override { return input == 3 ? Use::Shape : Use::Value; }

  std::vector<Array> lower(Lowering& lowering) const override {
    ShapeContext& shapes = lowering.shapes();
    if (!shapes.prefer(product(shapes.shape(0)) <= max_growth * product(shapes.shape(3)))) return {lowering.input(0)};
    return {lowering.view(lowering.result_shape(), [&](Scalars position) {
      position.insert(position.begin(), lowering.read(lowering.input(2), {}));
      return lowering.read(lowering.input(1), position);
    })};
  }
};

}  // namespace

Variable precomputed(const Variable& value, const Variable& all_steps, const Variable& step, const Variable& row) {
  return apply<Precomputed>({value, all_steps, step, row});
}

}  // namespace kroton
