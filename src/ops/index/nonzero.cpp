#include "ops/index/nonzero.h"

#include <kroton/indexing.h>
#include <kroton/reductions.h>

#include <algorithm>

#include "ops/core/loaders.h"
#include "ops/core/pass_through.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/shape/pad.h"

namespace kroton {
namespace {

/// Makes the count of a mask's true elements data-dependent, even if the mask follows from shapes alone. Otherwise each
/// shape would need a variant of its own.
class MaskCount final : public PassThrough {
 public:
  std::string_view name() const override { return "mask_count"; }
  bool always_depends_on_values() const override { return true; }
};

/// The mask is cut into rows. Once each row's true elements are counted, the rows can be compacted independently.
Array true_offsets(Lowering& lowering, const Array& mask, Scalar count) {
  constexpr std::int64_t max_width = 1024;
  codegen::ScalarPool& pool = lowering.pool();
  Scalar length = pool.integer(1);
  for (const Scalar extent : mask.shape) length = length * extent;
  const Scalar width = pool.integer(std::clamp<std::int64_t>(length.as_integer().value_or(max_width), 2, max_width));
  const Scalar height = ceil_div(length, width);

  const Array flat = lowering.view({length}, [&](const Scalars& at) { return lowering.read_flat(mask, at[0]); });
  const Array padded =
      lower_pad(lowering, flat, {pool.integer(0)}, {height * width - length}, pool.constant(DType::Bool, false));
  const Array rows =
      lowering.view({height, width}, [&](const Scalars& at) { return lowering.read(padded, {at[0] * width + at[1]}); });
  const Array counts = lowering.reduce(rows.shape, {false, true}, Combine::Add,
                                       [&](const Scalars& at) { return cast(lowering.read(rows, at), DType::Int16); });
  const auto count_in = [&](const Scalars& row) {
    return cast(lowering.read(counts, {row[0], pool.integer(0)}), DType::Int64);
  };
  const Array ends = lowering.recur({height}, 0, DType::Int64, DType::Int64,
                                    [&](const Scalars& row, Scalar before) { return before + count_in(row); });
  const Array starts =
      lowering.view({height}, [&](const Scalars& row) { return lowering.read(ends, row) - count_in(row); });
  return lowering.compact(rows, starts, count);
}

/// Inputs: a mask, and how many of its elements are true. It has one result for each axis of the mask.
class NonZero final : public Primitive {
 public:
  std::string_view name() const override { return "nonzero"; }
  Use use_of(int input) const override { return input == 0 ? Use::Value : Use::Extent; }
  std::vector<DType> result_dtypes(std::span<const Variable> inputs) const override {
    return std::vector(inputs[0].ndim(), DType::Int64);
  }
  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    return {context.shape(0).size(), context.extents_from(1)};
  }

  void evaluate(const Evaluation& evaluation) const override {
    const Tensor& mask = evaluation.input(0);
    const std::span<const bool> elements = mask.data<bool>();
    std::int64_t found = 0;
    for (std::int64_t offset = 0; offset < mask.size() && found < evaluation.result().size(); ++offset) {
      if (!elements[offset]) continue;
      std::int64_t rest = offset;
      for (int axis = mask.ndim() - 1; axis >= 0; --axis) {
        evaluation.results[axis].data<std::int64_t>()[found] = rest % mask.shape()[axis];
        rest /= mask.shape()[axis];
      }
      ++found;
    }
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    const Array& mask = lowering.input(0);
    const Scalars count = lowering.result_shape();
    const Array offsets = true_offsets(lowering, mask, count[0]);
    std::vector<Array> results(mask.shape.size());
    Scalar stride = lowering.pool().integer(1);
    for (std::size_t axis = results.size(); axis-- > 0;) {
      const Scalar extent = max(mask.shape[axis], 1);
      results[axis] = lowering.define(count, [&](const Scalars& at) {
        const Scalar steps = lowering.read(offsets, at) / stride;
        return axis == 0 ? steps : steps % extent;
      });
      lowering.note_bound(results[axis], mask.shape[axis]);
      stride = stride * extent;
    }
    return results;
  }

  std::vector<Derivative> pull_back(const Pullback& /*pullback*/) const override { return {}; }

  std::vector<Batched> batch(const Batching& /*batching*/) const override {
    // The count is an extent, and `vectorize` refuses an extent that differs between members.
    throw InternalError("nonzero has a batched mask, but not a batched count");
  }
};

Variable nonzero_node(const Variable& mask) { return apply<NonZero>({mask, apply<MaskCount>({sum(mask)})}); }

}  // namespace

std::vector<Variable> nonzero(const Operand& x) {
  const Site site(x, "nonzero");
  if (x.ndim() == 0) reject<TypeError>("{} has no axis to give positions along", x);
  std::vector<Variable> positions = nonzero_node(cast(x, DType::Bool)).node().outputs();
  for (int axis = 0; axis < x.ndim(); ++axis) positions[axis].named(fmt::format("nonzero({})[{}]", brief(x), axis));
  return positions;
}

Variable mask_behind(std::span<const Variable> positions) {
  const bool are_all = op_as<NonZero>(positions.front()) != nullptr &&
                       std::ranges::equal(positions, positions.front().node().outputs(),
                                          [](const Variable& a, const Variable& b) { return is(a, b); });
  return are_all ? positions.front().node().inputs().front() : Variable();
}

Loaders nonzero_loaders() {
  const auto load_nonzero = [](const SavedNode& node) {
    const Variable& mask = node.inputs(2)[0];
    SavedNode::require(mask.dtype() == DType::Bool && mask.ndim() > 0, "its input is not a mask");
    // Generated code relies on the count, so the count in the file is not used.
    return nonzero_node(mask);
  };
  return {{"mask_count", [](const SavedNode& node) { return apply<MaskCount>({node.only_input()}); }},
          {"nonzero", load_nonzero}};
}

}  // namespace kroton
