#include "ops/control/precomputed.h"

#include "ops/core/pass_through.h"

namespace kroton {
namespace {

constexpr int max_growth = 16;

class Precomputed final : public PassThrough {
 public:
  enum Input : std::uint8_t { Value, AllSteps, Step, Row };

  std::string_view name() const override { return "precomputed"; }
  std::string format(std::span<const std::string> inputs) const override { return inputs[0]; }
  Use use_of(int input) const override { return input == Row ? Use::Shape : Use::Value; }

  std::vector<Array> lower(Lowering& lowering) const override {
    ShapeContext& shapes = lowering.shapes();
    if (!shapes.prefer(product(shapes.shape(Value)) <= max_growth * product(shapes.shape(Row)),
                       ShapeContext::Gain::Memory))
      return {lowering.input(Value)};
    return {lowering.view(lowering.result_shape(), [&](Scalars position) {
      position.insert(position.begin(), lowering.read(lowering.input(Step), {}));
      return lowering.read(lowering.input(AllSteps), position);
    })};
  }
};

}  // namespace

Variable precomputed(const Variable& value, const Variable& all_steps, const Variable& step, const Variable& row) {
  return apply<Precomputed>({value, all_steps, step, row});
}

}  // namespace kroton
