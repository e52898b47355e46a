#include "autodiff/sparsity/dependence_rules.h"

#include <algorithm>
#include <numeric>

#include "ops/control/loop.h"
#include "ops/conv/convolution.h"
#include "ops/conv/pooling.h"
#include "ops/core/pass_through.h"
#include "ops/core/unique_op.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/index/subtensor.h"
#include "ops/linalg/contraction.h"
#include "ops/matrix/factorizations.h"

namespace kroton {
namespace {

/// A product of more terms is not searched for a known factor's absent elements.
constexpr std::int64_t max_terms_searched = 1 << 25;

class Rules {
 public:
  Rules(const Apply& node, ShapeContext& shapes, std::span<const Dependence* const> inputs, const Shape& result)
      : node_(node), op_(primitive_of(node)), shapes_(shapes), inputs_(inputs), result_(result) {}

  IndexSets apply() const {
    if (dynamic_cast<const PassThrough*>(&op_) != nullptr || is_op(node_, "cast")) return inputs_[0]->sets;
    if (const ScalarOp* op = scalar_op_of(node_)) return elementwise(*op);
    if (is_gather(node_)) return gather();
    if (is_scatter(node_)) return scatter();
    if (is_row(node_) && inputs_[1]->value) return row();
    if (op_.only_moves_elements() || is_op(node_, "concatenate") || is_op(node_, "pad")) return move();
    if (const Contraction* labels = as_contraction(node_)) return product(*labels, 0) | product(*labels, 1);
    if (const Convolution* geometry = as_convolution(node_)) return convolve(*geometry, 0) | convolve(*geometry, 1);
    if (is_windows(node_)) return sets_of(0).gathered(offsets_of_windows(node_, shape_of(0), result_), result_);
    if (is_overlap_add(node_)) return sets_of(0).scattered(offsets_of_windows(node_, result_, shape_of(0)), result_);
    if (is_op(node_, "sum")) return {result_, sets_of(0).merged_along(attribute<std::vector<int>>("axes")).sets()};
    if (is_op(node_, "sum_to")) return sets_of(0).merged_to(result_);
    if (is_op(node_, "cumsum") || is_op(node_, "recurrence")) return recurrence();
    if (as_solve(node_) != nullptr) return solve();
    return all_together(inputs_);
  }

 private:
  Shape shape_of(int input) const { return to_shape(shapes_.shape(input)); }
  IndexSets sets_of(int input) const { return inputs_[input]->sets.broadcast_to(shape_of(input)); }

  template <class T>
  T attribute(std::string_view name) const {
    const Attributes all = op_.attribute_list();
    return std::get<T>(std::ranges::find(all, name, &Attribute::name)->value);
  }

  /// The sets of one side of a choice. They are empty where the condition is known to choose the other side.
  IndexSets side_of_choice(int input) const {
    if (!inputs_[0]->value || inputs_[input]->sets.is_empty()) return inputs_[input]->sets;
    const std::vector<double> values = broadcast_as<double>(*inputs_[0]->value, result_);
    std::vector<IndexSet> sets = inputs_[input]->sets.broadcast_to(result_).sets();
    for (std::size_t i = 0; i < sets.size(); ++i) {
      if ((values[i] != 0) != (input == 1)) sets[i] = nullptr;
    }
    return {result_, std::move(sets)};
  }

  IndexSets elementwise(const ScalarOp& op) const {
    if (op.has_condition) return side_of_choice(1) | side_of_choice(2);
    IndexSets sets;
    for (const Dependence* input : inputs_) sets = sets | input->sets;
    return sets;
  }

  /// Has the op itself move the elements' numbers. Padding gets the number 0.
  IndexSets move() const {
    std::vector<IndexSet> all{nullptr};
    std::vector<Tensor> operands;
    for (int i = 0; i < std::ssize(inputs_); ++i) {
      if (op_.linearity(i) != Linearity::Term) {
        if (op_.use_of(i) != Use::Shape && !inputs_[i]->value) return all_together(inputs_);
        operands.push_back(inputs_[i]->value ? inputs_[i]->value->view() : Tensor());
        continue;
      }
      const std::span numbers = operands.emplace_back(Tensor::empty(shape_of(i))).data<double>();
      std::iota(numbers.begin(), numbers.end(), static_cast<double>(all.size()));
      const IndexSets own = sets_of(i);
      all.insert(all.end(), own.sets().begin(), own.sets().end());
    }
    if (op_.linearity(0) != Linearity::Term) return all_together(inputs_);
    Tensor moved = Tensor::empty(result_);
    op_.evaluate({shapes_, addresses_of(operands), {&moved, 1}});
    const Shape flat{std::ssize(all)};
    return IndexSets(flat, std::move(all)).gathered(moved.to_vector<std::int64_t>(), result_);
  }

  static std::vector<const Tensor*> addresses_of(const std::vector<Tensor>& tensors) {
    std::vector<const Tensor*> addresses;
    for (const Tensor& tensor : tensors) addresses.push_back(&tensor);
    return addresses;
  }

  struct Picked {
    Shape shape;
    /// With 0 for each position that only a call can tell.
    Offsets offsets;
    /// The source's axes that such positions run along.
    std::vector<int> open_axes;
  };

  Picked picked(int first_operand) const {
    const IndexPattern& pattern = index_pattern_of(node_);
    std::vector<Tensor> operands(inputs_.size());
    std::vector<int> open_axes;
    int input = first_operand;
    int axis = 0;
    for (const IndexPattern::Item& item : pattern.items) {
      for (const int end = input + item.operand_count(); input < end; ++input) {
        const std::optional<Tensor>& value = inputs_[input]->value;
        operands[input] = value ? value->view() : Tensor::zeros(shape_of(input), node_.inputs()[input].dtype());
        if (!value) open_axes.push_back(axis);
      }
      if (item.kind != IndexPattern::Item::Kind::NewAxis) ++axis;
    }
    const Selection selection(pattern, shapes_, first_operand);
    return {to_shape(selection.shape()), selection.offsets({shapes_, addresses_of(operands), {}}), open_axes};
  }

  bool has_known_bounds(int first_operand) const {
    for (int i = first_operand; i < std::ssize(inputs_); ++i) {
      if (op_.use_of(i) == Use::Extent && !inputs_[i]->value) return false;
    }
    return true;
  }

  IndexSets gather() const {
    if (!has_known_bounds(1)) return all_together(inputs_);
    const Picked part = picked(1);
    if (part.open_axes.empty()) return taken_from_source(part.offsets);
    return sets_of(0).merged_along(part.open_axes).broadcast_to(shape_of(0)).gathered(part.offsets, result_);
  }

  IndexSets row() const {
    Offsets offsets(result_.element_count());
    std::iota(offsets.begin(), offsets.end(), inputs_[1]->value->item<std::int64_t>() * result_.element_count());
    return taken_from_source(offsets);
  }

  /// Copying the source's sets would make each small gather as slow as the source is large.
  IndexSets taken_from_source(const Offsets& offsets) const {
    const IndexSets& own = inputs_[0]->sets;
    return own.shape() == shape_of(0) ? own.gathered(offsets, result_) : sets_of(0).gathered(offsets, result_);
  }

  IndexSets scatter() const {
    if (!has_known_bounds(2)) return inputs_[0]->sets | inputs_[1]->sets.merged();
    const Picked part = picked(2);
    const IndexSets values = inputs_[1]->sets.broadcast_to(part.shape);
    if (!part.open_axes.empty())
      return inputs_[0]->sets | values.scattered(part.offsets, result_).merged_along(part.open_axes);
    if (is_op(node_, "inc_subtensor")) return inputs_[0]->sets | values.scattered(part.offsets, result_);
    std::vector<IndexSet> sets = sets_of(0).sets();
    for (std::size_t i = 0; i < part.offsets.size(); ++i) sets[part.offsets[i]] = values.sets()[i];
    return {result_, std::move(sets)};
  }

  /// For each point of a domain, the offset in a tensor that has some of the domain's labels.
  static Offsets offsets_by_label(std::string_view domain_labels, const Shape& domain, std::string_view labels,
                                  const Shape& shape) {
    const std::vector<std::int64_t> own = strides_of(shape);
    std::vector<std::int64_t> strides;
    for (const char label : domain_labels) {
      const std::size_t axis = labels.find(label);
      strides.push_back(axis != std::string_view::npos && shape[static_cast<int>(axis)] != 1 ? own[axis] : 0);
    }
    return strided_offsets(domain, strides);
  }

  IndexSets product(const Contraction& labels, int input) const {
    if (inputs_[input]->sets.is_empty()) return {};
    const std::string& own = input == 0 ? labels.left : labels.right;
    const std::string& other = input == 0 ? labels.right : labels.left;
    std::string all = labels.result;
    Shape domain = result_;
    std::vector<int> summed;
    for (int axis = 0; axis < std::ssize(own); ++axis) {
      if (has_label(labels.result, own[axis])) continue;
      summed.push_back(axis);
      all += own[axis];
      const std::int64_t extent = shape_of(input)[axis];
      domain.push_back(extent != 1 ? extent : shape_of(1 - input)[static_cast<int>(other.find(own[axis]))]);
    }
    const std::optional<Tensor>& factor = inputs_[1 - input]->value;
    const double terms = std::reduce(domain.begin(), domain.end(), 1.0, std::multiplies<double>());
    const bool may_skip = labels.is_masked.at(1 - input) && factor && terms <= max_terms_searched;
    const std::vector<double> factors = may_skip ? factor->to_vector<double>() : std::vector<double>();
    if (std::ranges::none_of(factors, is_negative_zero)) {
      const IndexSets merged = sets_of(input).merged_along(summed);
      return merged.gathered(offsets_by_label(labels.result, result_, own, merged.shape()), result_);
    }
    const Offsets in_other = offsets_by_label(all, domain, other, factor->shape());
    Offsets from = offsets_by_label(all, domain, own, shape_of(input));
    Offsets to = offsets_by_label(all, domain, labels.result, result_);
    std::int64_t kept = 0;
    for (std::size_t term = 0; term < from.size(); ++term) {
      from[kept] = from[term];
      to[kept] = to[term];
      kept += is_negative_zero(factors[in_other[term]]) ? 0 : 1;
    }
    from.resize(kept);
    return sets_of(input).gathered(from, {kept}).scattered(to, result_);
  }

  /// Between an image and an output, the pixels and the groups stay apart. A filter meets every pixel.
  IndexSets convolve(const Convolution& geometry, int input) const {
    using enum Convolution::Role;
    const IndexSets& own = inputs_[input]->sets;
    if (own.is_empty() || geometry.solved == Filter || geometry.role_of(input) == Filter) return own.merged();
    const Shape source = shape_of(input);
    const Shape filter = shape_of(1 - input);
    const bool is_forward = geometry.solved == Output;
    const std::int64_t groups = shapes_.value(Convolution::groups_input).constant().value();
    const auto by_groups = [&](const Shape& x) { return Shape{x[0] * groups, x[1] / groups, pixels_in(x)}; };
    const IndexSets pixels = IndexSets(by_groups(source), sets_of(input).sets()).merged_along({1});

    Shape reached = by_groups(result_);
    reached[1] = 1;
    Offsets from;
    Offsets to;
    for (std::int64_t tap = 0; tap < pixels_in(filter); ++tap) {
      const Offsets under =
          pixels_under_tap(geometry, is_forward ? source : result_, filter, is_forward ? result_ : source, tap);
      check_entry_count(std::ssize(from) + reached[0] * std::ssize(under));
      for (std::int64_t run = 0; run < reached[0]; ++run) {
        for (std::int64_t pixel = 0; pixel < std::ssize(under); ++pixel) {
          if (under[pixel] == in_padding) continue;
          from.push_back(run * pixels_in(source) + (is_forward ? under[pixel] : pixel));
          to.push_back(run * reached[2] + (is_forward ? pixel : under[pixel]));
        }
      }
    }
    const IndexSets found = pixels.gathered(from, {std::ssize(from)}).scattered(to, reached);
    return {result_, found.broadcast_to(by_groups(result_)).sets()};
  }

  IndexSets recurrence() const {
    const auto axis = static_cast<int>(attribute<std::int64_t>("axis"));
    const bool backwards = attribute<bool>("backwards");
    const std::int64_t length = result_[axis];
    const std::int64_t stride = strides_of(result_)[axis] * (backwards ? -1 : 1);
    std::vector<IndexSet> sets = (inputs_.front()->sets | inputs_.back()->sets).broadcast_to(result_).sets();
    std::int64_t entries = 0;
    for (const std::int64_t start : line_starts(result_, axis)) {
      std::int64_t at = backwards ? start - (length - 1) * stride : start;
      for (std::int64_t step = 1; step < length; ++step, at += stride) {
        const IndexSet& next = sets[at + stride] = united(sets[at], sets[at + stride]);
        if (next.use_count() == 1) check_entry_count(entries += std::ssize(*next));
      }
    }
    return {result_, std::move(sets)};
  }

  /// The matrices of a batch, and the columns of the right-hand side, stay apart.
  IndexSets solve() const {
    const int matrix_rank = shape_of(0).ndim();
    return sets_of(0).merged_along({matrix_rank - 2, matrix_rank - 1}) |
           sets_of(1).merged_along({shape_of(1).ndim() - 2});
  }

  const Apply& node_;
  const Primitive& op_;
  ShapeContext& shapes_;
  std::span<const Dependence* const> inputs_;
  const Shape& result_;
};

}  // namespace

IndexSets all_together(std::span<const Dependence* const> inputs) {
  IndexSets sets;
  for (const Dependence* input : inputs) sets = sets | input->sets.merged();
  return sets;
}

IndexSets dependence_of_result(const Apply& node, ShapeContext& shapes, std::span<const Dependence* const> inputs,
                               const Shape& result) {
  return Rules(node, shapes, inputs, result).apply();
}

}  // namespace kroton
