// An array that is written in pieces, by `stack` or by an unrolled kernel, cannot be inlined. If its only reader copies
// it into a part of another array, as `concatenate` does, this pass has the pieces written there in the first place.
// They may then be written earlier. That is safe, as the parts of an array are disjoint, and it is read only when
// whole.

#include <algorithm>

#include "codegen/schedule/axes.h"
#include "lower/passes/passes.h"

namespace kroton {
namespace {

using codegen::Store;

bool is_map(const Stage& stage) {
  return stage.kernel() != nullptr && stage.kernel()->kind == Kernel::Kind::Loops && stage.kernel()->inner == 0;
}

class PieceForwarding {
 public:
  explicit PieceForwarding(StagedVariant& variant)
      : variant_(variant), readers_(variant.arrays.size()), writers_(variant.arrays.size()) {
    for (const StagedResult& result : variant.results) ++readers_[result.array];
    variant.for_each_stage([&](const Stage& stage) {
      for (const BufferId array : stage.reads()) ++readers_[array];
      for (const BufferId array : stage.writes()) ++writers_[array];
    });
  }

  StageList forward_in(StageList run) {
    std::map<BufferId, std::vector<Store*>> pieces;
    for (Stage& stage : run) {
      if (!is_map(stage)) continue;
      std::vector<Store>& stores = stage.kernel()->stores;
      const Scalar shift = shift_of_whole_copy(*stage.kernel());
      const BufferId source = shift.defined() ? stores.front().value.buffer() : -1;
      if (!shift.defined() || std::ssize(pieces[source]) != writers_[source] || pieces[source].empty()) {
        for (Store& store : stores) pieces[store.buffer].push_back(&store);
        continue;
      }
      const BufferId target = stores.front().buffer;
      for (Store* piece : pieces[source]) {
        piece->buffer = target;
        piece->offset = piece->offset + shift;
        pieces[target].push_back(piece);
      }
      writers_[target] += writers_[source] - 1;
      stores.clear();
    }
    std::erase_if(run, [](const Stage& stage) { return stage.kernel() != nullptr && stage.stores().empty(); });
    return run;
  }

 private:
  /// Where in its target the map puts a whole array that nothing else reads. It is undefined for any other map.
  Scalar shift_of_whole_copy(const Kernel& map) const {
    const Store& store = map.stores.front();
    if (map.stores.size() != 1 || map.rank() != 1 || store.value.opcode() != codegen::Opcode::Load) return {};
    const BufferId source = store.value.buffer();
    const Scalar index = map.pool().index(0);
    const bool takes_all =
        store.value.operand(0).is(index) && same_product(map.extents[0], variant_.buffer(source).count);
    const auto is_plain = [&](BufferId array) {
      const ArrayInfo& info = variant_.arrays[array];
      return info.is_pieced && !info.is_cached && !info.is_state && variant_.buffer(array).root == array;
    };
    if (!takes_all || readers_[source] != 1 || !is_plain(source) || !is_plain(store.buffer) ||
        codegen::constant_stride(store.offset, 0) != 1 || store.offset.reads_memory())
      return {};
    return codegen::replaced(store.offset, index, index.like(0));
  }

  StagedVariant& variant_;
  /// By array: the reads of it, and the stores to it.
  std::vector<int> readers_;
  std::vector<int> writers_;
};

}  // namespace

void forward_pieces(StagedVariant& variant) {
  PieceForwarding forwarding(variant);
  variant.rewrite_runs(
      [&](StageList run, StagedVariant::Loops /*loops*/) { return forwarding.forward_in(std::move(run)); });
}

}  // namespace kroton
