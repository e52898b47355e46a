#include "codegen/cpu/matmul/register_tile.h"

namespace kroton::codegen {

void RegisterTile::multiply(NestBuilder& nest, const std::function<void(const NestBuilder::Body&)>& along_depth,
                            const Step& step, const Finish& finish) const {
  std::vector<Assignment> starts;
  std::vector<Assignment> steps;
  std::vector<Assignment> finishes;
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; column += lanes) {
      const BufferId accumulator = nest.local(dtype, lanes);
      const Scalar total = nest.reload(accumulator, nest.lane());
      starts.push_back({accumulator, nest.lane(), total.like(0)});
      steps.push_back({accumulator, nest.lane(), step(row, column, total)});
      finishes.push_back(finish(row, column, total));
    }
  }
  nest.write(lanes, std::move(starts));
  along_depth([&] { nest.write(lanes, std::move(steps)); });
  nest.write(lanes, std::move(finishes));
}

}  // namespace kroton::codegen
