#include "lower/passes/unrolled_arrays.h"

#include <algorithm>
#include <ranges>

#include "codegen/ir/arithmetic.h"

namespace kroton {
namespace {

using codegen::AxisSet;
using codegen::Combine;
using codegen::Opcode;
using codegen::Store;
using codegen::ZeroSigns;

/// Code that reads an expression may recurse.
constexpr int max_depth = 400;

/// An offset as a sum of products. Each product is the sorted list of its factors, and has a coefficient.
class Polynomial {
 public:
  explicit Polynomial(Scalar offset) : pool_(offset.pool()) { add(offset, {}, 1, max_levels); }

  /// Equal polynomials give one node.
  Scalar expression() const {
    Scalar sum = pool_.integer(0);
    for (const auto& [ids, coefficient] : std::views::reverse(terms_)) {
      Scalar product = pool_.integer(1);
      for (const std::uint32_t id : ids) product = product * factors_.at(id);
      sum = sum + product * coefficient;
    }
    return sum;
  }

 private:
  using Product = std::vector<std::uint32_t>;
  static constexpr int max_levels = 12;

  void add(Scalar x, Product product, std::uint64_t coefficient, int levels) {
    const Opcode opcode = levels > 0 ? x.opcode() : Opcode::Symbol;
    if (opcode == Opcode::Add || opcode == Opcode::Sub) {
      add(x.operand(0), product, coefficient, levels - 1);
      return add(x.operand(1), product, opcode == Opcode::Add ? coefficient : -coefficient, levels - 1);
    }
    for (int side = 0; side < 2 && opcode == Opcode::Mul; ++side) {
      if (!x.operand(side).operands().empty()) continue;
      multiply(x.operand(side), product, coefficient);
      return add(x.operand(1 - side), product, coefficient, levels - 1);
    }
    multiply(x, product, coefficient);
    terms_[product] += static_cast<std::int64_t>(coefficient);
  }

  void multiply(Scalar factor, Product& product, std::uint64_t& coefficient) {
    if (factor.is_constant()) {
      coefficient *= factor.payload();
    } else {
      factors_.emplace(factor.id(), factor);
      product.insert(std::ranges::upper_bound(product, factor.id()), factor.id());
    }
  }

  codegen::ScalarPool& pool_;
  std::map<Product, std::int64_t> terms_;
  std::map<std::uint32_t, Scalar> factors_;
};

}  // namespace

/// Takes one kernel through the points of its small axes.
class UnrolledArrays::KernelRun {
 public:
  KernelRun(UnrolledArrays& owner, const Kernel& kernel, std::optional<int> row_axis, double max_instructions)
      : owner_(owner),
        kernel_(kernel),
        small_(kernel.all_axes() & ~(row_axis ? codegen::axis_bit(*row_axis) : 0)),
        rows_(row_axis ? kernel.extents[*row_axis] : Scalar()),
        instructions_left_(max_instructions),
        position_(kernel.rank(), kernel.pool().index(0)) {
    codegen::ScalarMap<int> numbers;
    for (const Scalar node : codegen::nodes_of(kernel.expressions())) {
      numbers.emplace(node.node(), nodes_.size());
      Node& added = nodes_.emplace_back(Node{node});
      for (const Scalar operand : node.operands()) added.operands.push_back(numbers.at(operand.node()));
    }
    for (const Scalar root : kernel.expressions()) roots_.push_back(numbers.at(root.node()));
  }

  bool run() {
    for (const Store& store : kernel_.stores) {
      if (kernel_.kind != Kernel::Kind::Scatter) break;
      const auto base = owner_.arrays_.find(owner_.variant_.buffer(store.buffer).root);
      if (base == owner_.arrays_.end()) return false;
      for (auto& [key, element] : results[store.buffer] = base->second) element.buffer = store.buffer;
    }
    for_each_point(small_ & ~kernel_.inner, [&] {
      if (kernel_.kind == Kernel::Kind::Product) return run_product();
      if (kernel_.kind == Kernel::Kind::Scatter) return for_each_point(kernel_.inner, [&] { run_scatter(); });
      run_loops();
    });
    return !has_failed_;
  }

  ElementsByArray results;
  std::unordered_set<const codegen::ScalarNode*> new_nodes;

 private:
  struct Node {
    Scalar original;
    std::vector<int> operands{};
    /// Its value at the point that has this number.
    Scalar value{};
    std::int64_t point = -1;
  };

  void for_each_point(AxisSet axes, const std::function<void()>& action) {
    if (axes == 0) {
      ++point_;
      return action();
    }
    const int axis = std::countr_zero(axes);
    for (std::int64_t index = 0; index < kernel_.extents[axis].as_integer() && !has_failed_; ++index) {
      position_[axis] = kernel_.pool().integer(index);
      for_each_point(axes & (axes - 1), action);
    }
  }

  Scalar offset_of(std::size_t store) { return owner_.in_normal_form(evaluate(roots_[2 * store])); }
  Scalar value_of(std::size_t store) { return evaluate(roots_[2 * store + 1]); }

  void run_loops() {
    std::vector<Scalar> totals(kernel_.stores.size());
    for_each_point(kernel_.inner, [&] {
      for (std::size_t i = 0; i < totals.size(); ++i) {
        const Combine how = kernel_.stores[i].combine;
        if (how == Combine::Assign) set(i, offset_of(i), value_of(i));
        if (how != Combine::Assign) totals[i] = with_term(how, totals[i], value_of(i));
      }
    });
    for (std::size_t i = 0; i < totals.size(); ++i) {
      if (totals[i].defined()) set(i, offset_of(i), finished(kernel_.stores[i].combine, totals[i]));
    }
  }

  void run_product() {
    Scalar total;
    for_each_point(kernel_.inner, [&] { total = with_term(Combine::Add, total, evaluate(roots_.back())); });
    if (has_failed_) return;
    carried_ = finished(Combine::Add, total);
    for (std::size_t i = 0; i < kernel_.stores.size(); ++i) set(i, offset_of(i), value_of(i));
  }

  void run_scatter() {
    for (std::size_t i = 0; i < kernel_.stores.size(); ++i) {
      const Elements& elements = results[kernel_.stores[i].buffer];
      const auto old = elements.find(offset_of(i).id());
      if (old == elements.end()) {
        has_failed_ = true;
      } else if (kernel_.stores[i].combine == Combine::Add && is_float(old->second.value.dtype())) {
        set(i, offset_of(i), owner_.zero_signs_.simplified(old->second.value + value_of(i)));
      } else {
        set(i, offset_of(i), combine(kernel_.stores[i].combine, old->second.value, value_of(i)));
      }
    }
  }

  /// A sum starts from +0, which `finished` adds. So the signs of its terms' zeros make no difference.
  static Scalar with_term(Combine how, Scalar total, Scalar term) {
    const Scalar identity = identity_of(how, term.pool(), term.dtype());
    if (how == Combine::Add) term = term.as_float() == 0 ? identity : ZeroSigns::with_any_zeros(term);
    if (!total.defined() || total.is(identity)) return term;
    return term.is(identity) ? total : combine(how, total, term);
  }

  Scalar finished(Combine how, Scalar total) {
    return how == Combine::Add && is_float(total.dtype()) ? owner_.zero_signs_.with_positive_zeros(total) : total;
  }

  void set(std::size_t store, Scalar offset, Scalar value) {
    if (value.depth() > max_depth || rows_.defined() != (offset.axes() != 0)) has_failed_ = true;
    if (has_failed_) return;
    const BufferId array = kernel_.stores[store].buffer;
    results[array].insert_or_assign(offset.id(), Store{array, offset, value});
    count_new(value);
    has_failed_ = instructions_left_ < 0;
  }

  void count_new(Scalar x) {
    if (x.operands().empty() || owner_.seen_.contains(x.node()) || !new_nodes.insert(x.node()).second) return;
    instructions_left_ -= codegen::cost_of(x);
    if (x.accesses_buffer() && !x.operand(0).reads_memory()) return;
    for (const Scalar operand : x.operands()) count_new(operand);
  }

  Scalar evaluate(int number) {
    Node& node = nodes_[number];
    const bool is_fixed = (node.original.axes() & small_) == 0 && !node.original.reads_memory();
    if (node.point != point_ && !(is_fixed && node.value.defined())) node.value = compute(node);
    node.point = point_;
    return node.value;
  }

  Scalar compute(const Node& node) {
    const Scalar x = node.original;
    if (x.opcode() == Opcode::Index) return position_[x.payload()];
    if (x.opcode() == Opcode::Carried) return carried_;
    if (node.operands.empty()) return x;
    const Scalar first = evaluate(node.operands[0]);
    // The side that is not taken may read past the end of a row.
    if (x.opcode() == Opcode::Select && first.is_constant())
      return evaluate(node.operands[first.payload() != 0 ? 1 : 2]);
    if (x.accesses_buffer()) {
      const Scalar element = owner_.element_for(x, first, rows_);
      has_failed_ = has_failed_ || !element.defined();
      return element.defined() ? element : x.like(1);
    }
    std::vector<Scalar> operands;
    for (const int operand : node.operands) operands.push_back(evaluate(operand));
    if (is_scalar_masked_mul(x)) return owner_.zero_signs_.masked_product(operands[2], operands[3]);
    return owner_.zero_signs_.simplified(x.pool().make(x.opcode(), x.dtype(), operands, x.payload()));
  }

  UnrolledArrays& owner_;
  const Kernel& kernel_;
  AxisSet small_;
  Scalar rows_;
  double instructions_left_;
  std::vector<Scalar> position_;
  std::int64_t point_ = 0;
  Scalar carried_;
  std::vector<Node> nodes_;
  /// The numbers of the kernel's `expressions`.
  std::vector<int> roots_;
  bool has_failed_ = false;
};

bool UnrolledArrays::try_add(const Kernel& kernel, std::optional<int> row_axis, double max_instructions) {
  KernelRun run(*this, kernel, row_axis, max_instructions);
  if (!run.run()) return false;
  for (const auto& [array, elements] : run.results) {
    for (const auto& [key, element] : elements) arrays_[array].insert_or_assign(key, element);
  }
  seen_.merge(run.new_nodes);
  return true;
}

Scalar UnrolledArrays::element_for(Scalar load, Scalar offset, Scalar rows) {
  offset = in_normal_form(offset);
  const auto find_in = [&](const Elements& elements) {
    const auto found = elements.find(offset.id());
    return found != elements.end() ? found->second.value : Scalar();
  };
  if (const auto own = arrays_.find(load.buffer()); own != arrays_.end()) return find_in(own->second);
  const ArrayInfo& info = variant_.arrays[load.buffer()];
  Scalar constant = info.constant != nullptr ? info.constant_at(offset) : Scalar();
  const auto known = constants_.find(load.buffer());
  if (known != constants_.end() && (offset.axes() == 0 || known->second.rows.is(rows)))
    constant = find_in(known->second.elements);
  return constant.defined() ? constant : offset.pool().load(load.dtype(), load.buffer(), offset);
}

Scalar UnrolledArrays::in_normal_form(Scalar offset) {
  if (offset.operands().empty()) return offset;
  Scalar& form = normal_forms_[offset.node()];
  if (!form.defined()) form = Polynomial(offset).expression();
  return form;
}

}  // namespace kroton
