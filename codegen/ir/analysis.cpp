#include "codegen/ir/analysis.h"

#include <algorithm>
#include <bit>
#include <unordered_set>

#include "codegen/ir/arithmetic.h"

namespace kroton::codegen {
namespace {

using Visited = std::unordered_set<const ScalarNode*>;

void collect(Scalar node, bool only_accesses, Visited& visited, std::vector<Scalar>& found) {
  if ((only_accesses && !node.reads_memory()) || !visited.insert(node.node()).second) return;
  for (const Scalar operand : node.operands()) collect(operand, only_accesses, visited, found);
  if (!only_accesses || node.accesses_buffer()) found.push_back(node);
}

std::vector<Scalar> collect(std::span<const Scalar> roots, bool only_accesses) {
  Visited visited;
  std::vector<Scalar> found;
  for (const Scalar root : roots) collect(root, only_accesses, visited, found);
  return found;
}

/// The terms of a sum that vary by lane, provided that they vary in no other way. Otherwise it is undefined.
Scalar lane_part(Scalar x) {
  if (!contains(x.axes(), lane_axis)) return x.like(0);
  if (x.reads_memory()) return {};
  const bool is_sum = x.opcode() == Opcode::Add || x.opcode() == Opcode::Sub;
  const bool is_multiple = x.opcode() == Opcode::Mul && x.operand(1).is_constant();
  if (!is_sum && !is_multiple) return x.axes() == axis_bit(lane_axis) ? x : Scalar();
  const std::array parts{lane_part(x.operand(0)), is_sum ? lane_part(x.operand(1)) : x.operand(1)};
  return parts[0].defined() && parts[1].defined() ? x.pool().make(x.opcode(), x.dtype(), parts) : Scalar();
}

class StrideFinder {
 public:
  explicit StrideFinder(int axis) : axis_(axis) {}

  /// The stride of `x`, or an undefined scalar if the stride varies.
  Scalar operator()(Scalar x) {
    if (!contains(x.axes(), axis_)) return x.pool().integer(0);
    if (x.opcode() == Opcode::Index) return x.pool().integer(1);
    if (const auto known = strides_.find(x.node()); known != strides_.end()) return known->second;
    const Scalar stride = derive(x);
    return strides_[x.node()] = stride;
  }

 private:
  Scalar derive(Scalar x) {
    const Opcode opcode = x.opcode();
    if (opcode != Opcode::Add && opcode != Opcode::Sub && opcode != Opcode::Mul) return {};
    const Scalar a = (*this)(x.operand(0));
    const Scalar b = (*this)(x.operand(1));
    if (!a.defined() || !b.defined()) return {};
    if (opcode != Opcode::Mul) return opcode == Opcode::Add ? a + b : a - b;
    if (!contains(x.operand(1).axes(), axis_)) return a * x.operand(1);
    return contains(x.operand(0).axes(), axis_) ? Scalar() : b * x.operand(0);
  }

  int axis_;
  ScalarMap<Scalar> strides_;
};

/// Adds `x * factor` to the parts. The factor is fixed. `depth` bounds how far sums are multiplied out.
void add_terms(Scalar x, Scalar factor, AxisSet varying, int depth, OffsetParts& parts) {
  const Opcode opcode = x.opcode();
  if (opcode == Opcode::Index && x.payload() == lane_axis && !contains(varying, lane_axis)) return;
  if (depth > 0 && (opcode == Opcode::Add || opcode == Opcode::Sub)) {
    add_terms(x.operand(0), factor, varying, depth - 1, parts);
    return add_terms(x.operand(1), opcode == Opcode::Add ? factor : factor * -1, varying, depth - 1, parts);
  }
  for (int side = 0; side < 2 && depth > 0 && opcode == Opcode::Mul; ++side) {
    const Scalar other = x.operand(1 - side);
    if (other.is_constant() || (other.axes() == 0 && (x.axes() & varying) != 0))
      return add_terms(x.operand(side), factor * other, varying, depth - 1, parts);
  }
  const Scalar term = x * factor;
  Scalar& part = term.is_constant() ? parts.constant : (term.axes() & varying) != 0 ? parts.varying : parts.fixed;
  part = part + term;
}

struct Factors {
  std::uint64_t constant = 1;
  std::vector<std::uint32_t> others;

  explicit Factors(Scalar product) {
    add(product);
    std::ranges::sort(others);
  }

  void add(Scalar x) {
    constexpr std::size_t max_factors = 64;
    if (x.is_constant()) {
      constant *= x.payload();
    } else if (x.opcode() == Opcode::Mul && others.size() < max_factors) {
      add(x.operand(0));
      add(x.operand(1));
    } else {
      others.push_back(x.id());
    }
  }

  friend bool operator==(const Factors&, const Factors&) = default;
};

}  // namespace

std::vector<Scalar> nodes_of(std::span<const Scalar> roots) { return collect(roots, false); }
std::vector<Scalar> accesses_of(std::span<const Scalar> roots) { return collect(roots, true); }

bool is_affine(Scalar expression) {
  if (expression.dtype() != DType::Int64) return false;
  for (AxisSet rest = expression.axes(); rest != 0; rest &= rest - 1) {
    const std::optional<Scalar> stride = stride_along(expression, std::countr_zero(rest));
    if (!stride || stride->axes() != 0) return false;
  }
  return true;
}

bool is_bounds_guard(Scalar node) {
  return node.opcode() == Opcode::Select && node.dtype() == DType::Int64 && node.axes() != 0 &&
         node.operand(2).as_integer() == 0 && !node.operand(0).reads_memory();
}

Scalar unguarded(Scalar offset) {
  return ScalarRewriter([](Scalar x) { return is_bounds_guard(x) ? x.operand(1) : x; },
                        [](Scalar x) { return x.axes() != 0; })(offset);
}

Scalar summand_of(Scalar term) {
  const auto is_carried = [](Scalar x) { return x.opcode() == Opcode::Carried; };
  for (int side = 0; side < 2 && term.opcode() == Opcode::Add; ++side) {
    const Scalar other = term.operand(1 - side);
    if (is_carried(term.operand(side)) && std::ranges::none_of(nodes_of({&other, 1}), is_carried)) return other;
  }
  return {};
}

int cost_of(Scalar node) {
  constexpr int division_cost = 8;
  const Opcode opcode = node.opcode();
  if (node.operands().empty() || opcode == Opcode::Bitcast) return 0;
  if (opcode == Opcode::Call) return node.routine().cost;
  if (opcode == Opcode::Iterate) return node.iteration().cost;
  return opcode == Opcode::Div || opcode == Opcode::Rem || opcode == Opcode::Sqrt ? division_cost : 1;
}

Scalar ScalarRewriter::operator()(Scalar expression) {
  if (!may_change_(expression)) return expression;
  if (const auto known = results_.find(expression.node()); known != results_.end()) return known->second;
  std::vector<Scalar> operands;
  for (const Scalar operand : expression.operands()) operands.push_back((*this)(operand));
  Scalar result = expression;
  if (!same_scalars(operands, expression.operands())) {
    result = expression.pool().make(expression.opcode(), expression.dtype(), operands, expression.payload());
  }
  // If the node simplified to something else, the result is made of parts that `finish_` has already seen.
  const bool is_same_node = result.opcode() == expression.opcode() && result.payload() == expression.payload();
  if (is_same_node) result = finish_(result);
  return results_[expression.node()] = result;
}

ScalarRewriter index_replacer(std::vector<Scalar> positions) {
  return {[positions = std::move(positions)](Scalar x) {
            const bool is_listed = x.opcode() == Opcode::Index && x.payload() < positions.size();
            return is_listed && positions[x.payload()].defined() ? positions[x.payload()] : x;
          },
          [](Scalar x) { return x.axes() != 0; }};
}

ScalarRewriter load_replacer(ScalarMap<Scalar> replacements) {
  return {[replacements = std::move(replacements)](Scalar x) {
            return replacements.contains(x.node()) ? replacements.at(x.node()) : x;
          },
          [](Scalar x) { return x.reads_memory(); }};
}

Scalar replaced(Scalar expression, Scalar node, Scalar value) {
  return ScalarRewriter([&](Scalar x) { return x.is(node) ? value : x; },
                        [](Scalar x) { return x.axes() != 0; })(expression);
}

ScalarRewriter carried_replacer(Scalar value) {
  return {[value](Scalar x) { return x.opcode() == Opcode::Carried ? value : x; },
          [](Scalar x) { return x.reads_memory(); }};
}

std::optional<Scalar> stride_along(Scalar offset, int axis) {
  const Scalar stride = StrideFinder(axis)(offset);
  return stride.defined() ? std::optional(stride) : std::nullopt;
}

OffsetParts split_along(Scalar offset, int axis) {
  constexpr int max_depth = 10;
  OffsetParts parts{offset.like(0), offset.like(0), offset.like(0)};
  add_terms(offset, offset.like(1), axis_bit(axis) | axis_bit(time_axis), max_depth, parts);
  return parts;
}

std::optional<std::vector<std::int64_t>> lane_distances(Scalar offset, int lanes) {
  const Scalar part = lane_part(offset);
  if (!part.defined()) return std::nullopt;
  std::vector<Scalar> positions(lane_axis + 1);
  const auto in_lane = [&](int lane) {
    positions[lane_axis] = offset.like(lane);
    return index_replacer(positions)(part);
  };
  const Scalar first = in_lane(0);
  std::vector<std::int64_t> distances;
  for (int lane = 0; lane < lanes; ++lane) {
    const std::optional<std::int64_t> distance = (in_lane(lane) - first).as_integer();
    if (!distance) return std::nullopt;
    distances.push_back(*distance);
  }
  return distances;
}

bool same_product(Scalar a, Scalar b) { return a.is(b) || Factors(a) == Factors(b); }

bool same_scalars(std::span<const Scalar> a, std::span<const Scalar> b) {
  return std::ranges::equal(a, b, &Scalar::is);
}

Scalar row_major_offset(ScalarPool& pool, std::span<const Scalar> shape, std::span<const Scalar> position) {
  Scalar offset = pool.integer(0);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) offset = offset * shape[axis] + position[axis];
  return offset;
}

std::optional<std::int64_t> SymbolValues::operator()(Scalar expression) {
  if (expression.is_constant()) return expression.as_integer();
  if (expression.reads_memory() || expression.axes() != 0) return std::nullopt;
  if (!pool_) pool_ = std::make_unique<ScalarPool>(expression.pool().features());
  return fold(expression).as_integer();
}

Scalar SymbolValues::fold(Scalar expression) {
  if (expression.opcode() == Opcode::Symbol) {
    if (const auto value = value_of_(static_cast<int>(expression.payload()))) return pool_->integer(*value);
  }
  if (const auto known = results_.find(expression.node()); known != results_.end()) return known->second;
  std::vector<Scalar> operands;
  for (const Scalar operand : expression.operands()) operands.push_back(fold(operand));
  return results_[expression.node()] =
             pool_->make(expression.opcode(), expression.dtype(), operands, expression.payload());
}

}  // namespace kroton::codegen
