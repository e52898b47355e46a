#include "ops/linalg/contraction.h"

#include <kroton/products.h>
#include <kroton/shaping.h>

#include <Eigen/Core>
#include <algorithm>
#include <map>

#include "ops/core/loaders.h"
#include "ops/core/presence.h"
#include "ops/core/primitive.h"
#include "ops/core/promotion.h"
#include "ops/core/reference_helpers.h"
#include "ops/core/sum_over.h"
#include "ops/elementwise/scalar_op.h"

namespace kroton {
namespace {

/// The labels that are in `other` if `present`, and otherwise the labels that are not.
std::string filter(std::string labels, std::string_view other, bool present) {
  std::erase_if(labels, [&](char label) { return has_label(other, label) != present; });
  return labels;
}

using LabelExtents = std::map<char, Extent>;

Shape shape_along(std::string_view labels, const LabelExtents& extents) {
  Shape shape;
  for (const char label : labels) shape.push_back(extents.at(label).constant().value());
  return shape;
}

/// The offsets that visit a tensor whose axes are `labels` in the order of the labels `wanted`.
Offsets offsets_in_order(const Shape& shape, std::string_view labels, std::string_view wanted,
                         const LabelExtents& extents) {
  const std::vector<std::int64_t> own = strides_of(shape);
  std::vector<std::int64_t> strides;
  for (const char label : wanted) {
    const auto axis = static_cast<int>(labels.find(label));
    strides.push_back(shape[axis] == 1 ? 0 : own[axis]);
  }
  return strided_offsets(shape_along(wanted, extents), strides);
}

/// c += a b, for row-major matrices.
template <class Wide>
void multiply(const Wide* a, const Wide* b, Wide* c, std::array<std::int64_t, 3> extents, const Contraction& labels) {
  const auto [rows, depth, columns] = extents;
  if constexpr (std::is_floating_point_v<Wide>) {
    using Matrix = Eigen::Matrix<Wide, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
    Eigen::Map<Matrix> product(c, rows, columns);
    product.noalias() += Eigen::Map<const Matrix>(a, rows, depth) * Eigen::Map<const Matrix>(b, depth, columns);
    if (labels.is_masked == std::array{false, false} || (!labels.masks_result && !product.hasNaN())) return;
    product.setConstant(labels.masks_result ? -0.0 : 0.0);
  }
  for (std::int64_t i = 0; i < rows; ++i) {
    for (std::int64_t k = 0; k < depth; ++k) {
      const Wide x = a[i * depth + k];
      if (labels.is_masked[0] && is_negative_zero(x)) continue;
      for (std::int64_t j = 0; j < columns; ++j) {
        const Wide y = b[k * columns + j];
        if (!labels.is_masked[1] || !is_negative_zero(y)) c[i * columns + j] += x * y + 0;
      }
    }
  }
}

class Contract final : public Primitive {
 public:
  explicit Contract(Contraction contraction)
      : labels_(std::move(contraction)), summed_(filter(labels_.left, labels_.result, false)) {}

  const Contraction& labels() const { return labels_; }
  std::string_view name() const override { return "dot"; }
  Masking masking() const override { return has_masks() ? Masking::Lasting : Masking::None; }
  bool has_separate_parts() const override { return has_masks(); }
  Linearity linearity(int /*input*/) const override { return Linearity::Factor; }

  Attributes attribute_list() const override {
    const auto codes = [](std::string_view labels) { return std::vector<int>(labels.begin(), labels.end()); };
    return {{"left", codes(labels_.left), fmt::format("{},{}->{}", labels_.left, labels_.right, labels_.result)},
            {"right", codes(labels_.right), not_shown},
            {"result", codes(labels_.result), not_shown},
            {"stretching", labels_.summed_axes_broadcast},
            {"masked_left", labels_.is_masked[0]},
            {"masked_right", labels_.is_masked[1]},
            {"masked_result", labels_.masks_result}};
  }

  std::string format(std::span<const std::string> inputs) const override {
    const bool is_plain = summed_.size() == 1 && labels_.left.size() <= 2 && labels_.right.size() <= 2 &&
                          labels_.left.back() == labels_.right.front() && !has_masks() &&
                          labels_.result == filter(labels_.left + labels_.right, summed_, false);
    return is_plain ? fmt::format("dot({}, {})", inputs[0], inputs[1]) : Op::format(inputs);
  }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    const LabelExtents extents = label_extents(context);
    ExtentList shape;
    for (const char label : labels_.result) shape.push_back(extents.at(label));
    return {shape};
  }

  void evaluate(const Evaluation& evaluation) const override {
    if (is_float(evaluation.result().dtype())) {
      evaluate_as<double>(evaluation);
    } else {
      evaluate_as<std::uint64_t>(evaluation);
    }
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    const Array sums = sum_terms(lowering, [&](Scalar left, Scalar right) {
      return product_unless(is_term_absent(left, right, labels_.is_masked), left, right);
    });
    if (!labels_.masks_result) return {sums};
    const Lowering::Body has_terms = find_terms(lowering);
    return {lowering.define(sums.shape, [&](const Scalars& position) {
      return absent_unless(has_terms(position), lowering.read(sums, position));
    })};
  }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    const auto gradient = [&](int input) {
      if (!pullback.wanted[input]) return Derivative();
      const Variable& own = pullback.input(input);
      const Contraction labels{labels_.result, labels_of(1 - input), labels_of(input)};
      Derivative product =
          contract(pullback.cotangent(), operand(pullback.node, 1 - input), labels, pullback.meets_slope[input]);
      // If the other operand was the one that broadcast along a summed axis, the product must broadcast in the same
      // way.
      if (labels_.summed_axes_broadcast) product.value = product.value - zeros_like(own);
      return sum_to(product, shape(own));
    };
    return {gradient(0), gradient(1)};
  }

  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    // If any term of the total is not masked, the total is not masked either, so no term needs marks.
    std::array<std::array<Derivative, 2>, 2> terms;
    bool masks_result = true;
    for (const int input : {0, 1}) {
      const Derivative& tangent = pushforward.tangents[input];
      if (!tangent.defined()) continue;
      terms[input][input] =
          labels_.is_masked[input] ? only_where(!is_absent(pushforward.input(input)), tangent) : tangent;
      terms[input][1 - input] = operand(pushforward.node, 1 - input);
      masks_result = masks_result && std::ranges::any_of(terms[input], &Derivative::is_masked);
    }
    Derivative total;
    for (const auto& [left, right] : terms) {
      if (left.defined()) total = total + contract(left, right, labels_, masks_result);
    }
    return {total};
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    const Contraction labels = with_leading_axis(labels_, batching.is_batched[0], batching.is_batched[1], true);
    return {{contract(batching.inputs[0], batching.inputs[1], labels)}};
  }

 private:
  bool has_masks() const { return labels_.is_masked[0] || labels_.is_masked[1]; }
  const std::string& labels_of(int input) const { return input == 0 ? labels_.left : labels_.right; }

  Derivative operand(const Apply& node, int input) const {
    return {node.inputs()[input], labels_.is_masked[input] ? Masking::Lasting : Masking::None};
  }

  /// An operand's position at a point whose axes are the result's and then the summed ones.
  Scalars position_in(int input, const Scalars& point) const {
    const std::string all = labels_.result + summed_;
    Scalars position;
    for (const char label : labels_of(input)) position.push_back(point[all.find(label)]);
    return position;
  }

  Array sum_terms(Lowering& lowering, const std::function<Scalar(Scalar, Scalar)>& term) const {
    const LabelExtents extents = label_extents(lowering.shapes());
    Scalars summed;
    for (const char label : summed_) summed.push_back(extents.at(label).in(lowering.pool()));
    return sum_over(lowering, lowering.result_shape(), summed, [&](Scalars point, const Scalars& over) {
      point.insert(point.end(), over.begin(), over.end());
      const Scalar left = lowering.read_broadcast(lowering.input(0), position_in(0, point));
      return term(left, lowering.read_broadcast(lowering.input(1), position_in(1, point)));
    });
  }

  /// Whether the sum at a position has a term that is present.
  Lowering::Body find_terms(Lowering& lowering) const {
    if (labels_.is_masked[0] && labels_.is_masked[1]) {
      const auto presence = [](Scalar x) { return select(is_absent(x), x.like(0), 1); };
      const Array counts =
          sum_terms(lowering, [&](Scalar left, Scalar right) { return presence(left) * presence(right); });
      return [&lowering, counts](const Scalars& position) { return lowering.read(counts, position) > 0; };
    }
    const int input = labels_.is_masked[0] ? 0 : 1;
    std::vector<bool> reduced;
    for (const char label : labels_of(input)) reduced.push_back(has_label(summed_, label));
    return [=, this, &lowering, presence = presence_along(lowering, lowering.input(input), reduced)](Scalars point) {
      point.resize(point.size() + summed_.size(), lowering.pool().integer(0));
      return lowering.read_broadcast(presence, position_in(input, point));
    };
  }

  LabelExtents label_extents(ShapeContext& context) const {
    const ExtentList left = context.shape(0);
    const ExtentList right = context.shape(1);
    LabelExtents extents;
    for (std::size_t axis = 0; axis < left.size(); ++axis) extents.emplace(labels_.left[axis], left[axis]);
    for (std::size_t axis = 0; axis < right.size(); ++axis) {
      const char label = labels_.right[axis];
      const auto [entry, is_new] = extents.emplace(label, right[axis]);
      if (is_new) continue;
      entry->second = has_label(summed_, label) && !labels_.summed_axes_broadcast
                          ? context.equal(entry->second, right[axis], "the summed axes have the extents {} and {}")
                          : context.broadcast(entry->second, right[axis]);
    }
    return extents;
  }

  template <class Wide>
  void evaluate_as(const Evaluation& evaluation) const {
    const LabelExtents extents = label_extents(evaluation.shapes);
    const std::string batch = filter(filter(labels_.result, labels_.left, true), labels_.right, true);
    const std::string rows = filter(labels_.result, labels_.right, false);
    const std::string columns = filter(labels_.result, labels_.left, false);
    const auto arranged = [&](const Tensor& tensor, std::string_view labels, const std::string& wanted) {
      return gather_as<Wide>(tensor, offsets_in_order(tensor.shape(), labels, wanted, extents));
    };
    const std::vector<Wide> a = arranged(evaluation.input(0), labels_.left, batch + rows + summed_);
    const std::vector<Wide> b = arranged(evaluation.input(1), labels_.right, batch + summed_ + columns);

    const auto count = [&](std::string_view labels) { return shape_along(labels, extents).element_count(); };
    const std::int64_t m = count(rows);
    const std::int64_t k = count(summed_);
    const std::int64_t n = count(columns);
    Tensor& result = evaluation.result();
    std::vector<Wide> c(result.size());
    for (std::int64_t i = 0; i * m * n < result.size(); ++i) {
      multiply(a.data() + i * m * k, b.data() + i * k * n, c.data() + i * m * n, {m, k, n}, labels_);
    }
    if (labels_.masks_result && result.dtype() == DType::Float32) {
      // A tiny negative sum must not round to -0, which would mean absent.
      for (Wide& sum : c) sum = sum != 0 && static_cast<float>(sum) == 0 ? 0 : sum;
    }
    const std::string computed = batch + rows + columns;
    const Shape computed_shape = shape_along(computed, extents);
    store(arranged(Tensor::view(c.data(), computed_shape), computed, labels_.result), result);
  }

  Contraction labels_;
  std::string summed_;
};

Variable load_contraction(const SavedNode& node) {
  const auto labels = [&](std::string_view name) {
    SavedNode::require(node.integers(name).size() <= max_rank, "it has too many labels");
    return std::string(node.integers(name).begin(), node.integers(name).end());
  };
  Contraction contraction{labels("left"),
                          labels("right"),
                          labels("result"),
                          node.flag("stretching"),
                          {node.flag("masked_left"), node.flag("masked_right")},
                          node.flag("masked_result")};
  Variables inputs = node.inputs(2);
  if (node.flag("absorbing")) {
    contraction.is_masked = {true, true};
    for (Variable& input : inputs) input = with_zeros_absent(input);
  }
  const bool has_masks = contraction.is_masked[0] || contraction.is_masked[1];
  SavedNode::require(has_masks ? is_float(common_dtype(inputs)) : !contraction.masks_result,
                     "its masks do not fit its inputs");
  SavedNode::require(
      std::ssize(contraction.left) == inputs[0].ndim() && std::ssize(contraction.right) == inputs[1].ndim(),
      "its labels do not match its inputs' axes");
  for (const char label : contraction.left + contraction.right + contraction.result) {
    const std::array counts{std::ranges::count(contraction.left, label), std::ranges::count(contraction.right, label),
                            std::ranges::count(contraction.result, label)};
    SavedNode::require(std::ranges::max(counts) == 1 && std::ranges::count(counts, 1) >= 2,
                       "a label is repeated, or stands alone");
  }
  return contract(inputs[0], inputs[1], contraction);
}

}  // namespace

Contraction with_leading_axis(Contraction labels, bool in_left, bool in_right, bool in_result) {
  char label = 'A';
  while (has_label(labels.left + labels.right, label)) ++label;
  if (in_left) labels.left.insert(0, 1, label);
  if (in_right) labels.right.insert(0, 1, label);
  if (in_result) labels.result.insert(0, 1, label);
  return labels;
}

const Contraction* as_contraction(const Apply& node) {
  const auto* op = dynamic_cast<const Contract*>(&node.op());
  return op != nullptr ? &op->labels() : nullptr;
}

Variable contract(const Variable& left, const Variable& right, Contraction contraction) {
  std::vector<Variable> operands = promoted({left, right});
  if (operands.front().dtype() != DType::Bool) return apply<Contract>(std::move(operands), std::move(contraction));
  return contract(cast(left, DType::Int64), right, std::move(contraction)) != 0;
}

Derivative contract(const Derivative& left, const Derivative& right, Contraction contraction, bool masks_result) {
  const Masking masking = masks_result ? std::max(left.masking, right.masking) : Masking::None;
  contraction.is_masked = {left.is_masked(), right.is_masked()};
  contraction.masks_result = masking != Masking::None;
  return {contract(left.value, right.value, std::move(contraction)), masking};
}

Derivative matmul(const Derivative& left, const Derivative& right) {
  return contract(left, right, *as_contraction(matmul(left.value, right.value).node()));
}

Variable masked_matmul(const Operand& a, const Operand& mask, const Operand& b) {
  const Site site(a, "masked_matmul");
  if (mask.dtype() != DType::Bool) reject<TypeError>("the mask {} is not of bools", mask);
  const Variable plain = matmul(a, b);
  if (!is_float(plain.dtype())) reject<TypeError>("{} and {} are not floats", a, b);
  const Derivative kept = only_where(broadcast_to(mask, shape(a)), {plain.node().inputs()[0]});
  return contract(kept, Derivative{b}, *as_contraction(plain.node()), false).value;
}

Variable with_zeros_absent(const Variable& x) {
  const Variable floats = float_or_float64(x);
  return select(floats == 0, filler(floats.dtype(), Masking::Lasting), floats);
}

Loaders contraction_loaders() { return {{"dot", load_contraction}}; }

}  // namespace kroton
