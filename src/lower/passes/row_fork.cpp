#include "lower/passes/row_fork.h"

#include <algorithm>

#include "codegen/ir/arithmetic.h"

namespace kroton {
namespace {

using codegen::Combine;
using codegen::Store;
using Role = RowSplit::Role;

class RowFork {
 public:
  RowFork(StagedVariant& variant, const RowSplit& split, std::vector<Stage> inside)
      : variant_(variant), split_(split), inside_(std::move(inside)) {}

  std::vector<Stage> build(Scalar parts, const std::function<bool(BufferId)>& is_needed) {
    std::vector<Stage> stages;
    std::vector<Stage> gathering;
    for (const BufferId root : private_roots(variant_, split_, inside_)) {
      const BufferId copies = copies_[root] = add_copies(root, parts);
      if (is_carried_in(root)) stages.push_back(hand_out(root, copies, parts));
      if (split_.writes(root) && is_needed(root)) gathering.push_back(gather(root, copies, parts));
    }
    append_parts(stages, parts);
    std::ranges::move(gathering, std::back_inserter(stages));
    return stages;
  }

 private:
  void append_parts(std::vector<Stage>& stages, Scalar parts) {
    codegen::ScalarPool& pool = variant_.pool();
    const Scalar rows = split_.rows();
    const Scalar part = pool.symbol(variant_.symbols.add_data_dependent());
    const bool is_even = (rows % parts).as_integer() == 0;
    const Scalar first_row = is_even ? part * (rows / parts) : rows * part / parts;
    const Scalar max_rows = ceil_div(rows, parts);
    const int rows_symbol = variant_.symbols.add_data_dependent(
        std::max(variant_.symbols.hint(max_rows).value_or(variant_.symbols.estimate(max_rows)), min_rows_per_part));
    stages.push_back({codegen::Fork{
        static_cast<int>(part.payload()), parts, {rows_symbol, rows * (part + 1) / parts - first_row}, max_rows}});
    for (auto axis = split_.axes().begin(); Stage & stage : inside_) {
      if (stage.kernel() != nullptr)
        narrow(*stage.kernel(), *axis++, first_row, is_even ? max_rows : pool.symbol(rows_symbol));
      stages.push_back(std::move(stage));
    }
    stages.push_back({Closing()});
  }

  /// Whether what it holds before the parts begin may still count.
  bool is_carried_in(BufferId root) const {
    for (const Stage& stage : inside_) {
      if (variant_.roots_read(stage).contains(root)) return true;
      for (const Store& store : stage.stores()) {
        if (variant_.buffer(store.buffer).root == root) return variant_.arrays[store.buffer].is_pieced;
      }
    }
    return false;
  }

  BufferId add_copies(BufferId root, Scalar parts) {
    const BufferId copies = variant_.add_temporary(variant_.buffer(root).dtype, variant_.buffer(root).count);
    variant_.buffer(copies).give_to_each_of(parts);
    return copies;
  }

  Stage hand_out(BufferId root, BufferId copies, Scalar parts) const {
    codegen::ScalarPool& pool = variant_.pool();
    const codegen::Buffer& whole = variant_.buffer(root);
    const Scalar value = pool.load(whole.dtype, root, pool.index(1));
    const Store store{copies, pool.index(0) * variant_.buffer(copies).part_stride + pool.index(1),
                      split_.role_of(root) == Role::Shares ? select(pool.index(0) == 0, value, 0) : value};
    return {Kernel{.extents = {parts, whole.count}, .stores = {store}}};
  }

  Stage gather(BufferId root, BufferId copies, Scalar parts) const {
    codegen::ScalarPool& pool = variant_.pool();
    const codegen::Buffer& whole = variant_.buffer(root);
    const auto share = [&](Scalar part) {
      return pool.load(whole.dtype, copies, part * variant_.buffer(copies).part_stride + pool.index(0));
    };
    if (split_.role_of(root) == Role::Shares && !parts.is_constant())
      return {Kernel{.extents = {whole.count, parts},
                     .inner = codegen::axis_bit(1),
                     .stores = {{root, pool.index(0), share(pool.index(1)), Combine::Add}}}};
    Scalar total = share(pool.integer(0));
    for (int part = 1; split_.role_of(root) == Role::Shares && part < parts.as_integer(); ++part)
      total = total + share(pool.integer(part));
    return {Kernel{.extents = {whole.count}, .stores = {{root, pool.index(0), total}}}};
  }

  void narrow(Kernel& kernel, std::optional<int> axis, Scalar first_row, Scalar rows) const {
    const auto own = [&](BufferId array) {
      const auto copies = copies_.find(variant_.buffer(array).root);
      return copies != copies_.end() ? copies->second : array;
    };
    kernel.transform_expressions(codegen::ScalarRewriter(
        [&](Scalar x) { return x.accesses_buffer() ? x.pool().load(x.dtype(), own(x.buffer()), x.operand(0)) : x; },
        [](Scalar x) { return x.reads_memory(); }));
    for (Store& store : kernel.stores) store.buffer = own(store.buffer);
    if (!axis) return;
    std::vector<Scalar> positions(kernel.rank());
    positions[*axis] = variant_.pool().index(*axis) + first_row;
    kernel.transform_expressions(codegen::index_replacer(positions));
    kernel.extents[*axis] = rows;
  }

  StagedVariant& variant_;
  const RowSplit& split_;
  std::vector<Stage> inside_;
  /// By home.
  std::map<BufferId, BufferId> copies_;
};

}  // namespace

std::set<BufferId> private_roots(StagedVariant& variant, const RowSplit& split, std::span<const Stage> stages) {
  std::set<BufferId> roots;
  for (const Stage& stage : stages) {
    roots.merge(variant.roots_read(stage));
    roots.merge(variant.roots_written(stage));
  }
  std::erase_if(roots, [&](BufferId root) { return split.role_of(root) == Role::Common; });
  return roots;
}

std::vector<Stage> fork_by_rows(StagedVariant& variant, const RowSplit& split, std::vector<Stage> stages, Scalar parts,
                                const std::function<bool(BufferId)>& is_needed) {
  if (!parts.is_constant()) parts = variant.pool().symbol(variant.symbols.derive(parts));
  return RowFork(variant, split, std::move(stages)).build(parts, is_needed);
}

}  // namespace kroton
