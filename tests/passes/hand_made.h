#pragma once

// Stages that a test writes by hand, so that it can run one pass alone: stages in, printed stages out.

#include <sstream>

#include "lower/analysis/verify.h"
#include "lower/ir/print.h"
#include "lower/passes/passes.h"
#include "lower/schedule/schedule.h"
#include "support/helpers.h"

namespace kroton::testing {

using codegen::Combine;
using Form = StagedVariant::Form;

class HandMade {
 public:
  /// It is for a CPU with vectors of 16 bytes, whatever the host is.
  explicit HandMade(Form form = Form::Ordered) { variant.form = form; }

  /// A float32 array.
  BufferId temporary(const Shape& shape, ArrayInfo info = {}) {
    for (const std::int64_t extent : shape) info.extents.push_back(integer(extent));
    return variant.add_array(DType::Float32, std::move(info));
  }

  BufferId input(const std::string& name, const Shape& shape, bool is_cacheable = false) {
    const BufferId array = temporary(shape);
    variant.put_in_table(array);
    variant.leaves.push_back({array, name, is_cacheable});
    variant.lowered.leaf_shapes.push_back(variant.arrays[array].extents);
    return array;
  }

  BufferId result(const Shape& shape, std::optional<int> updated_leaf = {}) {
    const BufferId array = temporary(shape, {.is_pinned = true});
    variant.put_in_table(array);
    variant.results.push_back({array, updated_leaf});
    variant.lowered.results.push_back({variant.buffer(array).slot});
    variant.lowered.result_shapes.push_back(variant.arrays[array].extents);
    return array;
  }

  Scalar integer(std::int64_t value) const { return variant.pool().integer(value); }
  Scalar number(double value) const { return variant.pool().constant(DType::Float32, value); }

  /// The element whose coordinates are the indices along these axes of a kernel.
  Scalar at(BufferId array, const std::vector<int>& axes) const {
    if (variant.form != Form::Built) return variant.pool().load(DType::Float32, array, offset(array, axes));
    return variant.pool().make(codegen::Opcode::Read, DType::Float32, indices(axes), array);
  }

  /// A kernel over the target's own axes.
  Stage map(BufferId target, Scalar value) const { return reduce(target, {}, value, Combine::Assign); }

  /// A kernel over the target's own axes and then some more, along which it combines the values.
  Stage reduce(BufferId target, const Shape& inner, Scalar value, Combine combine = Combine::Add) const {
    Kernel kernel{.extents = variant.arrays[target].extents};
    std::vector<int> own(kernel.rank());
    std::iota(own.begin(), own.end(), 0);
    for (const std::int64_t extent : inner) {
      kernel.inner |= codegen::axis_bit(kernel.rank());
      kernel.extents.push_back(integer(extent));
    }
    kernel.stores = {{target, offset(target, own), value, combine}};
    return {kernel};
  }

  /// The same for a sum of products, in the form that fusion gives it.
  Stage product(BufferId target, std::int64_t depth, Scalar term) const {
    Stage stage = reduce(target, {depth}, variant.pool().carried(DType::Float32), Combine::Assign);
    stage.kernel()->kind = Kernel::Kind::Product;
    stage.kernel()->term = term;
    return stage;
  }

  /// A loop of 10 steps that carries one state, whose next value `body` computes. Gives the last value too.
  std::pair<Stage, BufferId> loop(BufferId state, BufferId next, StageList body) {
    variant.arrays[state].is_state = true;
    const BufferId last = variant.add_array(DType::Float32, variant.arrays[state]);
    variant.buffer(last).root = state;
    std::vector<int> axes(variant.arrays[state].extents.size());
    std::iota(axes.begin(), axes.end(), 0);
    const codegen::Repeat steps{variant.symbols.add_data_dependent(), integer(10), false};
    return {{LoopBlock{steps, std::move(body), {map(last, at(next, axes))}, {{state, next, last}}}}, last};
  }

  /// Runs the passes, verifies the variant before and after each, and prints it.
  std::string after(std::initializer_list<void (*)(StagedVariant&)> passes) {
    verify(variant, "the test's own");
    for (const auto pass : passes) {
      pass(variant);
      verify(variant, "under test");
    }
    return "\n" + to_string(variant);
  }

  codegen::Target target;
  RewriteControl control;
  StagedVariant variant{{target, control}, {}};

 private:
  std::vector<Scalar> indices(const std::vector<int>& axes) const {
    std::vector<Scalar> list;
    for (const int axis : axes) list.push_back(variant.pool().index(axis));
    return list;
  }

  Scalar offset(BufferId array, const std::vector<int>& axes) const {
    return row_major_offset(variant.pool(), variant.arrays[array].extents, indices(axes));
  }
};

/// A listing without its declarations of arrays, for tests that are about the stages alone.
inline std::string stages_in(const std::string& listing) {
  std::string stages;
  std::istringstream lines(listing);
  for (std::string line; std::getline(lines, line);) {
    if (line.find(": float") == std::string::npos) stages += line + "\n";
  }
  return stages;
}

}  // namespace kroton::testing
