#include "lower/build/array_builder.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "lower/build/layout.h"

namespace kroton {
namespace {

using codegen::Opcode;

/// A view whose expression is deeper than this is stored by a stage, so that a chain of views cannot grow without
/// bound.
constexpr int max_view_depth = 64;

/// An assembly of more pieces is copied whole, so that a chain of pads stays linear in size.
constexpr std::size_t max_pieces = 16;

bool is_unit(Scalar extent) { return extent.as_integer() == 1; }

/// The entries of `items` for the axes whose extents are not 1.
Scalars without_unit_axes(const Scalars& items, const Scalars& shape) {
  Scalars kept;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (!is_unit(shape[axis])) kept.push_back(items[axis]);
  }
  return kept;
}

}  // namespace

Scalars ArrayBuilder::position_in(const Scalars& shape) {
  Scalars position;
  int axis = 0;
  for (const Scalar extent : shape) position.push_back(is_unit(extent) ? pool().integer(0) : pool().index(axis++));
  return position;
}

Array ArrayBuilder::add_array(const Scalars& shape, DType dtype, ArrayInfo info) {
  info.extents = without_unit_axes(shape, shape);
  return {variant_.add_array(dtype, std::move(info)), dtype, shape};
}

codegen::Store ArrayBuilder::store_at(const Array& target, const Scalars& position, Scalar value, Combine combine) {
  const Scalar offset =
      row_major_offset(pool(), variant_.arrays[target.id].extents, without_unit_axes(position, target.shape));
  return {target.id, offset, value, combine};
}

void ArrayBuilder::add_kernel(Kernel::Kind kind, const Scalars& domain, codegen::AxisSet inner,
                              const codegen::Store& store, Scalar term) {
  add_stage({Kernel{kind, without_unit_axes(domain, domain), inner, {store}, term}});
}

void ArrayBuilder::add_control(Stage stage) {
  for (const Scalar access : bounds_checks_.empty() ? Scalars() : stage.accesses()) {
    if (const auto check = bounds_checks_.find(access.buffer()); check != bounds_checks_.end())
      stage.checked_reads.insert(*check);
  }
  stages_->push_back(std::move(stage));
}

void ArrayBuilder::add_stage(Stage stage) {
  if (const Variable variable = variable_in_progress(); variable.defined()) {
    stage.computes.push_back(variable);
    variant_.lowered.buffer_owners.resize(variant_.arrays.size());
    for (const codegen::BufferId array : stage.writes()) variant_.lowered.buffer_owners[array] = variable;
  }
  add_control(std::move(stage));
}

StageList ArrayBuilder::collect(const std::function<void()>& work) {
  StageList collected;
  StageList* const outer = std::exchange(stages_, &collected);
  const int outer_block = std::exchange(block_, ++last_block_);
  try {
    work();
  } catch (...) {
    stages_ = outer;
    block_ = outer_block;
    throw;
  }
  stages_ = outer;
  block_ = outer_block;
  return collected;
}

void ArrayBuilder::without_stages(const std::function<void()>& work) {
  // The checks are dropped too, so no later stage depends on them.
  std::map<BufferId, int> before = bounds_checks_;
  collect(work);
  bounds_checks_ = std::move(before);
}

void ArrayBuilder::read_only_after(int check, BufferId array) {
  const Scalar view = variant_.arrays[array].view;
  std::vector<BufferId> arrays{array};
  for (const Scalar access : view.defined() ? codegen::accesses_of({&view, 1}) : Scalars())
    arrays.push_back(access.buffer());
  for (const BufferId read : arrays) bounds_checks_[read] = std::max(bounds_checks_[read], check);
}

Scalar ArrayBuilder::read(const Array& array, const Scalars& position) {
  const ArrayInfo& info = variant_.arrays[array.id];
  const Scalars coordinates = without_unit_axes(position, array.shape);
  if (info.view.defined()) return codegen::index_replacer(coordinates)(info.view);
  if (info.constant != nullptr) {
    const Scalar element = info.constant_at(row_major_offset(pool(), info.extents, coordinates));
    if (element.defined()) return element;
  }
  return pool().make(Opcode::Read, array.dtype, coordinates, array.id);
}

Scalar ArrayBuilder::read_flat(const Array& array, Scalar offset) {
  const ArrayInfo& info = variant_.arrays[array.id];
  const Scalar element = info.view;
  if (!element.defined()) return pool().load(array.dtype, array.id, offset);
  if (element.axes() == 0) return element;

  // A view that runs through its source's memory in order needs no copy.
  if (element.accesses_buffer()) {
    const Scalar source_offset =
        element.opcode() == Opcode::Load
            ? element.operand(0)
            : row_major_offset(pool(), variant_.arrays[element.buffer()].extents, element.operands());
    Scalar expected = pool().integer(1);
    bool in_order = true;
    for (int axis = static_cast<int>(info.extents.size()) - 1; axis >= 0 && in_order; --axis) {
      const auto stride = stride_along(source_offset, axis);
      in_order = stride && same_product(*stride, expected);
      expected = expected * info.extents[axis];
    }
    const Scalar start = codegen::index_replacer(Scalars(info.extents.size(), pool().integer(0)))(source_offset);
    if (in_order) return pool().load(array.dtype, element.buffer(), start + offset);
  }
  return read_flat(copy(array), offset);
}

Array ArrayBuilder::store_everywhere(const Scalars& shape, Scalar value) {
  int depth = 0;
  for (const Scalar access : codegen::accesses_of({&value, 1})) {
    const ArrayInfo& source = variant_.arrays[access.buffer()];
    if (!source.is_pinned) depth = std::max(depth, source.formula_depth);
  }
  Array array = add_array(shape, value.dtype(), {.formula_depth = depth + 1});
  add_kernel(Kernel::Kind::Loops, shape, 0, store_at(array, position_in(shape), value));
  return array;
}

Array ArrayBuilder::view(const Scalars& shape, const Body& body) {
  Scalar element = body(position_in(shape));
  const bool may_be_an_extent = element.dtype() == DType::Int64 && !element.reads_memory() && element.axes() == 0;
  if (may_be_an_extent && element.depth() > max_view_depth) element = shapes().settle(Extent(element)).in(pool());
  if (element.depth() <= max_view_depth) return add_array(shape, element.dtype(), {.view = element});
  return snapshot(store_everywhere(shape, element));
}

Array ArrayBuilder::define(const Scalars& shape, const Body& body) {
  const Scalar element = body(position_in(shape));
  // An element needs no stage if it is arithmetic on constants and extents, if it grows evenly along each axis, or if
  // it has simplified to a bare read.
  const bool is_free = element.accesses_buffer()
                           ? std::ranges::none_of(element.operands(), &Scalar::reads_memory)
                           : !element.reads_memory() && (element.axes() == 0 || codegen::is_affine(element));
  if (is_free) return view(shape, [&](const Scalars&) { return element; });
  return in_followed_order(shape, std::vector<bool>(shape.size()), element,
                           [this](const Scalars& extents, Scalar value) { return store_everywhere(extents, value); });
}

Array ArrayBuilder::table(const Scalars& shape, const Body& body) {
  Array array = snapshot(store_everywhere(shape, body(position_in(shape))));
  variant_.arrays[array.id].is_table = true;
  return array;
}

ArrayInfo* ArrayBuilder::storage_of(const Array& array) {
  const Scalar element = read(array, position_in(array.shape));
  return element.accesses_buffer() ? &variant_.arrays[element.buffer()] : nullptr;
}

void ArrayBuilder::lead_layout(const Array& array) {
  if (ArrayInfo* stored = storage_of(array)) stored->leads_layout = true;
}

bool ArrayBuilder::leads_layout(const Array& array) {
  const ArrayInfo* stored = storage_of(array);
  return stored != nullptr && stored->leads_layout;
}

void ArrayBuilder::note_bound(const Array& array, Scalar extent) {
  if (ArrayInfo* stored = storage_of(array)) stored->bound = extent;
}

bool ArrayBuilder::has_bound(const Array& array, Scalar extent) {
  const Scalars position = position_in(array.shape);
  const Scalar element = read(array, position);
  for (std::size_t axis = 0; axis < position.size(); ++axis) {
    if (element.is(position[axis]) && array.shape[axis].is(extent)) return true;
  }
  const ArrayInfo* stored = storage_of(array);
  return stored != nullptr && stored->bound.is(extent);
}

Array ArrayBuilder::in_followed_order(const Scalars& shape, const std::vector<bool>& stays, Scalar element,
                                      const std::function<Array(const Scalars&, Scalar)>& make) {
  const Scalars position = position_in(shape);
  // Maps each index that may move to the number of its axis in `shape`. Unlike the indices, `shape` counts axes of
  // extent 1.
  std::map<int, std::size_t> axis_of;
  codegen::AxisSet movable = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (stays[axis] || is_unit(shape[axis])) continue;
    axis_of.emplace(position[axis].payload(), axis);
    movable |= position[axis].axes();
  }
  const std::vector<int> order = followed_order(element, movable, variant_.arrays);
  if (order.size() < 2) return make(shape, element);

  Scalars extents = shape;
  Scalars indices(shape.size());
  auto source = order.begin();
  for (const auto& [index, axis] : axis_of) {
    extents[axis] = shape[axis_of.at(*source)];
    indices[*source] = pool().index(index);
    ++source;
  }
  const Array stored = make(extents, codegen::index_replacer(indices)(element));
  variant_.arrays[stored.id].leads_layout = true;
  Scalars own = stored.shape;
  for (const auto& [index, axis] : axis_of) own[axis] = shape[axis];
  return view(own, [&](const Scalars& at) {
    Scalars from = at;
    auto next = order.begin();
    for (const auto& [index, axis] : axis_of) {
      from[axis] = at[axis_of.at(*next)];
      ++next;
    }
    return read(stored, from);
  });
}

Array ArrayBuilder::copy(const Array& array) {
  return snapshot(store_everywhere(array.shape, read(array, position_in(array.shape))));
}

void ArrayBuilder::assign(const Array& target, const Body& body) {
  place(target, target.shape, [&](const Scalars& position) { return Placement{position, body(position)}; });
}

Array ArrayBuilder::snapshot(const Array& array) {
  if (is_fill(array)) return array;
  if (variant_.arrays[array.id].view.defined()) return copy(array);
  variant_.arrays[array.id].is_pinned = true;
  return array;
}

bool ArrayBuilder::is_fill(const Array& array) {
  const Scalar element = variant_.arrays[array.id].view;
  return element.defined() && !element.reads_memory() && element.axes() == 0;
}

bool ArrayBuilder::is_formula(const Array& array) {
  // A longer chain would be stored every so often anyway, since the inliner bounds a kernel's size.
  constexpr int max_depth = 24;
  const ArrayInfo* const stored = storage_of(array);
  return stored != nullptr && !stored->is_pinned && stored->formula_depth > 0 && stored->formula_depth <= max_depth &&
         codegen::same_scalars(stored->extents, without_unit_axes(array.shape, array.shape));
}

bool ArrayBuilder::is_constant_and_ascending(const Array& array) {
  const Tensor* const constant = variant_.arrays[array.id].constant;
  if (constant == nullptr || constant->ndim() != 1 || constant->size() == 0) return false;
  const std::vector<std::int64_t> positions = constant->to_vector<std::int64_t>();
  return positions.front() >= 0 && std::ranges::is_sorted(positions);
}

Array ArrayBuilder::reduce(const Scalars& domain, const std::vector<bool>& reduced, Combine combine, const Body& body) {
  const Scalars position = position_in(domain);
  const Scalar value = body(position);
  Scalars shape = domain;
  codegen::AxisSet inner = 0;
  bool is_empty = false;
  for (std::size_t axis = 0; axis < domain.size(); ++axis) {
    if (!reduced[axis]) continue;
    shape[axis] = pool().integer(1);
    inner |= position[axis].axes();
    is_empty = is_empty || domain[axis].as_integer() == 0;
  }
  if (inner == 0 || is_empty) {
    return define(shape,
                  [&](const Scalars&) { return is_empty ? identity_of(combine, pool(), value.dtype()) : value; });
  }
  return in_followed_order(domain, reduced, value, [&](const Scalars& extents, Scalar term) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = reduced[axis] ? shape[axis] : extents[axis];
    Array array = add_array(shape, term.dtype());
    add_kernel(Kernel::Kind::Loops, extents, inner, store_at(array, position, term, combine));
    return array;
  });
}

void ArrayBuilder::offer_library_call(const Array& sums, Kernel::LibraryCall call) {
  // A sum of one term or of none has become something simpler.
  Kernel* const kernel = stages_->empty() ? nullptr : stages_->back().kernel();
  if (kernel != nullptr && kernel->inner != 0 && storage_of(sums) == &variant_.arrays[kernel->stores.front().buffer])
    kernel->library_call = std::move(call);
}

Array ArrayBuilder::recur(const Scalars& shape, int axis, DType dtype, DType carried_dtype,
                          const std::function<Scalar(const Scalars&, Scalar)>& step) {
  if (is_unit(shape[axis])) {
    return define(
        shape, [&](const Scalars& position) { return cast(step(position, pool().constant(carried_dtype, 0)), dtype); });
  }
  const Scalars position = position_in(shape);
  const Scalar carried = pool().carried(carried_dtype);
  const Scalar term = step(position, carried);
  Array array = add_array(shape, dtype);
  add_kernel(Kernel::Kind::Recurrence, shape, position[axis].axes(), store_at(array, position, cast(carried, dtype)),
             term);
  return array;
}

Array ArrayBuilder::sort(const Scalars& shape, int axis, const Body& body) {
  if (is_unit(shape[axis])) return view(shape, body);
  const Scalars position = position_in(shape);
  const Scalar term = body(position);
  Array array = add_array(shape, term.dtype());
  add_kernel(Kernel::Kind::Sort, shape, position[axis].axes(), store_at(array, position, pool().carried(term.dtype())),
             term);
  return array;
}

Array ArrayBuilder::argsort(const Scalars& shape, int axis, const Body& body) {
  const Scalar zero = pool().integer(0);
  if (is_unit(shape[axis])) return view(shape, [&](const Scalars&) { return zero; });
  const Scalars position = position_in(shape);
  Scalar term = body(position);
  if (size_of(term.dtype()) < 8 && !shapes().decide(Extent(shape[axis] <= codegen::max_narrow_sort_length)))
    term = cast(term, is_float(term.dtype()) ? DType::Float64 : DType::Int64);
  Array array = add_array(shape, DType::Int64);
  add_kernel(Kernel::Kind::Sort, shape, position[axis].axes(), store_at(array, position, zero), term);
  note_bound(array, shape[axis]);
  return array;
}

Array ArrayBuilder::compact(const Array& rows, const Array& starts, Scalar count) {
  // So that there is no branch, the offset of a false element is written too, to a spare cache line of its row's own.
  constexpr int spares_per_row = codegen::cache_line_bytes / sizeof(std::int64_t);
  const Array offsets = allocate({count + rows.shape[0] * spares_per_row}, DType::Int64);
  const Scalars at = position_in(rows.shape);
  const Scalar is_kept = read(rows, at);
  const Scalar found = pool().carried(DType::Int64);
  const Scalar place = select(is_kept, read(starts, {at[0]}) + found - 1, count + at[0] * spares_per_row);
  add_kernel(Kernel::Kind::Recurrence, rows.shape, at[1].axes(), {offsets.id, place, at[0] * rows.shape[1] + at[1]},
             found + cast(is_kept, DType::Int64));
  return view({count}, [&](const Scalars& position) { return read(offsets, position); });
}

Array ArrayBuilder::allocate(const Scalars& shape, DType dtype) {
  return add_array(shape, dtype, {.is_pinned = true, .is_pieced = true});
}

void ArrayBuilder::place(const Array& target, const Scalars& domain, const PlacementBody& body) {
  const Placement piece = body(position_in(domain));
  add_kernel(Kernel::Kind::Loops, domain, 0, store_at(target, piece.position, piece.value));
}

Array ArrayBuilder::assemble(const Scalars& shape, DType dtype, std::vector<Piece> pieces) {
  const std::optional<std::vector<int>> followed = followed_order(shape, pieces, variant_.arrays);
  const auto as_stored = [&](const Scalars& axes) { return followed ? permuted(axes, *followed) : axes; };
  Array stored = allocate(as_stored(shape), dtype);
  variant_.arrays[stored.id].leads_layout = followed.has_value();
  for (Piece& piece : pieces) {
    piece.position = as_stored(piece.position);
    piece = in_order_of_position(std::move(piece));
    place(stored, piece.domain, [&](const Scalars&) { return Placement{piece.position, piece.value}; });
    piece.position = without_unit_axes(piece.position, stored.shape);
  }
  assemblies_[stored.id] = {block_, std::move(pieces)};
  if (!followed || std::ranges::is_sorted(*followed)) return stored;
  return view(shape, [&](const Scalars& at) { return read(stored, as_stored(at)); });
}

std::vector<Lowering::Piece> ArrayBuilder::pieces_of(const Array& array) {
  const Scalars position = position_in(array.shape);
  const Scalar element = read(array, position);
  std::vector<Piece> whole{{array.shape, position, element}};
  const auto assembly = element.opcode() == Opcode::Read ? assemblies_.find(element.buffer()) : assemblies_.end();
  if (assembly == assemblies_.end() || assembly->second.block != block_ || assembly->second.pieces.size() > max_pieces)
    return whole;

  // The array must show each element of the assembly once, which it does if it only permutes the axes.
  const Scalars& stored = variant_.arrays[element.buffer()].extents;
  if (without_unit_axes(array.shape, array.shape).size() != stored.size()) return whole;
  std::vector<Piece> pieces = assembly->second.pieces;
  for (Piece& piece : pieces) piece.position = position;
  for (std::size_t axis = 0; axis < position.size(); ++axis) {
    if (is_unit(array.shape[axis])) continue;
    const auto same = std::ranges::find(element.operands(), position[axis].node(), &Scalar::node);
    const std::size_t source = same - element.operands().begin();
    if (source == stored.size() || !stored[source].is(array.shape[axis])) return whole;
    for (std::size_t i = 0; i < pieces.size(); ++i)
      pieces[i].position[axis] = assembly->second.pieces[i].position[source];
  }
  return pieces;
}

Array ArrayBuilder::scatter(const Array& source, const Scalars& domain, Combine combine,
                            const std::vector<bool>& meeting, const PlacementBody& body, bool has_sorted_places) {
  const Array base = copy(source);
  Array target = allocate(source.shape, source.dtype);
  variant_.buffer(target.id).root = base.id;

  const Scalars position = position_in(domain);
  const Placement piece = body(position);
  codegen::AxisSet ordered = 0;
  for (std::size_t axis = 0; axis < position.size(); ++axis) ordered |= meeting[axis] ? position[axis].axes() : 0;
  add_kernel(Kernel::Kind::Scatter, domain, ordered, store_at(target, piece.position, piece.value, combine));
  stages_->back().continues = {base.id};
  stages_->back().kernel()->has_sorted_places = has_sorted_places;
  return target;
}

void ArrayBuilder::check(const Scalars& domain, const std::function<Violation(const Scalars&)>& body,
                         const Failure& failure) {
  const Violation violation = body(position_in(domain));
  if (violation.happens.as_integer() == 0) return;
  // A maximum finds the same violation on any number of threads. The lowest int64 stands for no violation, so negative
  // values move up by one. They cannot be mistaken for other values, since no message blames a 0.
  constexpr std::int64_t no_violation = std::numeric_limits<std::int64_t>::min();
  const Array worst = reduce(domain, std::vector(domain.size(), true), Combine::Max, [&](const Scalars&) {
    const Scalar key = violation.is_position ? -violation.value : violation.value - (violation.value >> 63);
    return select(violation.happens, key, no_violation);
  });
  const Scalar blamed = read(worst, position_in(worst.shape));
  const int symbol = variant_.symbols.add_data_dependent();
  Failure report = failure;
  if (!report.values.empty()) report.values.front() = Extent(pool().symbol(symbol));
  const Scalar value = violation.is_position ? -blamed : select(blamed > 0, blamed, blamed - 1);
  add_control({codegen::Check{blamed == no_violation, add_report(report), {symbol, value}}});
}

}  // namespace kroton
