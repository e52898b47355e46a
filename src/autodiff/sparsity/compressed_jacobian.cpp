#include "autodiff/sparsity/compressed_jacobian.h"

#include <kroton/elementwise.h>
#include <kroton/shaping.h>

#include <algorithm>
#include <ranges>

#include "autodiff/differentiation.h"
#include "autodiff/sparsity/dependences.h"
#include "graph/diagnostics.h"
#include "graph/leaves.h"
#include "graph/substitution.h"
#include "ops/core/unique_op.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/linalg/contraction.h"

namespace kroton {
namespace {

/// The same elements in the same order, in the shapes that they were computed in. Their colours then repeat by rows.
Variables unflattened(const Variables& ys, const Variables& wrt) {
  Variables pieces;
  for (std::vector<Variable> pending(ys.rbegin(), ys.rend()); !pending.empty();) {
    const Variable y = pending.back();
    pending.pop_back();
    const std::span<const Variable> inputs = y.node().inputs();
    const bool is_plain = y.ndim() == 1 && std::ranges::none_of(wrt, [&](const Variable& x) { return is(x, y); });
    if (is_plain && is_op(y.node(), "reshape")) {
      pending.push_back(inputs[0]);
    } else if (is_plain && is_op(y.node(), "concatenate") && pending.size() + pieces.size() + inputs.size() <= 32) {
      pending.insert(pending.end(), inputs.rbegin(), inputs.rend());
    } else {
      pieces.push_back(y);
    }
  }
  return pieces;
}

bool is_constant_with_zeros(const Variable& x) {
  const Variable* source = &x;
  while (is_op(source->node(), "dimshuffle") || is_op(source->node(), "cast")) source = source->node().inputs().data();
  const Tensor* value = constant_value(*source);
  return value != nullptr && std::ranges::count(value->to_vector<double>(), 0) != 0;
}

/// Leaves out each term of a derivative whose other factor is a constant 0. The pattern then lacks that entry, so an
/// infinite slope must not turn it into a NaN, which would fall on another entry of the same colour.
void drop_constant_zeros(LinearMap& map) {
  VariableSet derivatives(map.seeds.begin(), map.seeds.end());
  const auto without_zeros = [&](const Variable& y) {
    std::vector<Variable> factors(y.node().inputs().begin(), y.node().inputs().end());
    const Contraction* const product = as_contraction(y.node());
    for (int side = 0; side < 2 && (product != nullptr || is_op(y.node(), "masked_mul")); ++side) {
      if (!derivatives.contains(factors[1 - side]) || !is_constant_with_zeros(factors[side])) continue;
      if (product == nullptr) return select(factors[side] != 0, y, filler(y.dtype(), Masking::Lasting));
      Contraction labels = *product;
      if (std::exchange(labels.is_masked.at(side), true)) continue;
      factors[side] = with_zeros_absent(factors[side]);
      return contract(factors[0], factors[1], labels);
    }
    return y;
  };
  Substitution substitution({}, [&](const Variable& y) {
    bool is_derivative = false;
    for (int i = 0; i < std::ssize(y.node().inputs()); ++i) {
      is_derivative |= derivatives.contains(y.node().inputs()[i]) && primitive_of(y.node()).use_of(i) == Use::Value;
    }
    return is_derivative && is_float(y.dtype()) ? *derivatives.insert(without_zeros(y)).first : y;
  });
  map.images = substitution(map.images);
}

/// The colours as a tensor that broadcasts to the shape. It has a single row if all the rows are equal.
Tensor colors_in(const Shape& shape, std::span<const std::int32_t> colors) {
  Shape own = shape;
  const std::size_t row = shape.ndim() > 0 && !colors.empty() ? colors.size() / shape[0] : 0;
  if (row > 0 && std::equal(colors.begin() + static_cast<std::ptrdiff_t>(row), colors.end(), colors.begin()))
    own[0] = 1;
  return Tensor::view(colors.data(), own).copy();
}

/// `places` are positions among all the blocks, each of which begins at its entry of `starts`. A block that holds no
/// entry is left out, and so is never computed.
CompressedJacobian::Products join_used_blocks(const Variables& blocks, std::span<const std::int64_t> starts,
                                              std::vector<std::int64_t> places, DType dtype) {
  const auto block_of = [&](std::int64_t place) {
    return std::ranges::upper_bound(starts, place) - starts.begin() - 1;
  };
  std::vector<bool> is_used(blocks.size());
  for (const std::int64_t place : places) is_used[block_of(place)] = true;
  Variables used{zeros({0}, dtype)};
  std::vector<std::int64_t> left_out{0};
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    if (is_used[i]) used.push_back(cast(blocks[i], dtype));
    left_out.push_back(left_out.back() + (is_used[i] ? 0 : starts[i + 1] - starts[i]));
  }
  for (std::int64_t& place : places) place -= left_out[block_of(place)];
  return {concatenate(used), std::move(places)};
}

}  // namespace

std::int32_t total_size(const std::vector<Shape>& shapes) {
  std::int64_t total = 0;
  for (const Shape& shape : shapes) check_entry_count(total += shape.element_count());
  return static_cast<std::int32_t>(total);
}

std::vector<Shape> fixed_shapes(const Variables& variables) {
  Variables stand_ins;
  for (const Variable& variable : variables) stand_ins.push_back(zeros_like(variable));
  std::vector<Shape> shapes;
  for (const Dependent& found : find_dependences(stand_ins, {})) {
    if (std::ranges::count(found.shape, unknown) != 0) {
      reject<ShapeError>("the extents of {} are not known before the call; give each input a type with all its extents",
                         variables[shapes.size()]);
    }
    shapes.push_back(found.shape);
  }
  return shapes;
}

CompressedJacobian::CompressedJacobian(const Variables& ys, const Variables& wrt, const JacobianOptions& options)
    : ys_(ys),
      wrt_(wrt),
      direction_(options.direction == Direction::Cheaper ? direction_between(ys, wrt) : options.direction) {
  if (wrt.empty()) reject<ValueError>("there is no variable to differentiate by");
  std::ranges::for_each(ys, require_float);
  std::ranges::for_each(wrt, require_float);
  column_shapes_ = fixed_shapes(wrt);
  ys_ = unflattened(ys, wrt);
  row_shapes_ = fixed_shapes(ys_);
  map(direction_ != Direction::Reverse, options.disconnected_inputs);
}

const LinearMap& CompressedJacobian::map(bool is_forward, Policy disconnected) {
  std::optional<LinearMap>& own = is_forward ? forward_ : reverse_;
  if (!own) drop_constant_zeros(own.emplace(ys_, wrt_, is_forward, disconnected));
  return *own;
}

Pattern CompressedJacobian::find_pattern() {
  const bool is_forward = direction_ != Direction::Reverse;
  const std::vector<Shape>& seed_shapes = is_forward ? column_shapes_ : row_shapes_;
  const std::vector<Shape>& image_shapes = is_forward ? row_shapes_ : column_shapes_;
  Pattern found{total_size(seed_shapes)};
  found.starts.reserve(total_size(image_shapes) + 1);
  VariableMap<IndexSets> seeds;
  for (std::int64_t i = 0, first = 0; i < std::ssize(seed_shapes); first += seed_shapes[i++].element_count())
    seeds.emplace(map(is_forward).seeds[i], IndexSets::counting(seed_shapes[i], first));
  const std::vector<Dependent> images = find_dependences(map(is_forward).images, seeds);
  for (std::size_t i = 0; i < images.size(); ++i) {
    check_entry_count(std::ssize(found.columns) + images[i].sets.entry_count(image_shapes[i].element_count()));
    const IndexSets rows = images[i].sets.broadcast_to(image_shapes[i]);
    for (const IndexSet& row : rows.sets()) {
      if (row != nullptr) found.columns.insert(found.columns.end(), row->begin(), row->end());
      found.starts.push_back(static_cast<std::int32_t>(found.columns.size()));
    }
  }
  return is_forward ? found : found.transposed();
}

Compression CompressedJacobian::plan_for(const Pattern& pattern, bool is_symmetric) const {
  return is_symmetric && pattern == pattern.transposed() ? compress_symmetric(pattern) : compress(pattern, direction_);
}

Variables CompressedJacobian::products_for(bool is_forward, const Coloring& coloring) {
  if (coloring.count == 0) return {};
  const LinearMap& own = map(is_forward);
  const auto seeds_for = [&](const Variable& numbers) {
    Variables seeds;
    std::span<const std::int32_t> rest = coloring.colors;
    for (const Shape& shape : is_forward ? column_shapes_ : row_shapes_) {
      Extents extents{kroton::shape(numbers, 0)};
      extents.insert(extents.end(), shape.begin(), shape.end());
      const Variable colors = constant(colors_in(shape, rest.first(shape.element_count())));
      seeds.push_back(broadcast_to(seeds_where(colors, numbers, own.seeded[seeds.size()].dtype()), extents));
      rest = rest.subspan(shape.element_count());
    }
    return seeds;
  };
  Variables blocks = products_in_chunks(own, constant(Tensor(std::int64_t{coloring.count})), seeds_for);
  for (Variable& block : blocks) block = flatten(block);
  return blocks;
}

CompressedJacobian::Products CompressedJacobian::products(const Pattern& pattern, const Compression& plan) {
  // For each element of the images, its position in the first product, and how far apart its products lie.
  using Layout = std::vector<std::pair<std::int64_t, std::int64_t>>;
  std::vector<std::int64_t> starts{0};
  const auto layout_of = [&](const std::vector<Shape>& shapes, std::int64_t count) {
    Layout layout;
    for (const Shape& shape : shapes) {
      const std::int64_t size = shape.element_count();
      for (std::int64_t i = 0; i < size; ++i) layout.emplace_back(starts.back() + i, size);
      if (count > 0) starts.push_back(starts.back() + count * size);
    }
    return layout;
  };
  const bool is_symmetric = plan.first == Compression::First::MirrorImage;
  const bool starts_forward = !is_symmetric || direction_ != Direction::Reverse;
  const Layout rows = layout_of(starts_forward ? row_shapes_ : column_shapes_, plan.columns.count);
  const Layout columns = layout_of(column_shapes_, plan.rows.count);
  const auto place = [](const Layout& layout, std::int32_t element, std::int32_t color) {
    return layout[element].first + color * layout[element].second;
  };

  std::vector<std::int64_t> places;
  for (std::int32_t row = 0; row < pattern.row_count(); ++row) {
    for (const std::int32_t column : pattern.row(row)) {
      const std::int32_t of_column = plan.columns.colors[column];
      const std::int32_t of_row = is_symmetric ? plan.columns.colors[row] : plan.rows.colors[row];
      if (is_symmetric && of_row >= plan.first_dense_color) {
        places.push_back(place(rows, column, of_row));
      } else if (is_symmetric ||
                 (plan.first == Compression::First::Columns ? of_column != Coloring::none : of_row == Coloring::none)) {
        places.push_back(place(rows, row, of_column));
      } else {
        places.push_back(place(columns, column, of_row));
      }
    }
  }
  Variables blocks = products_for(starts_forward, plan.columns);
  for (const Variable& block : products_for(false, plan.rows)) blocks.push_back(block);
  const bool is_wide = std::ranges::count(wrt_, DType::Float64, &Variable::dtype) != 0;
  return join_used_blocks(blocks, starts, std::move(places), is_wide ? DType::Float64 : DType::Float32);
}

}  // namespace kroton
