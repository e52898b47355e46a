// Register coalescing, for arrays. A loop copies each state at every step, a branch copies its results, and a write to
// a part copies the whole. Each such copy goes if its two sides can be one memory.

#include <algorithm>
#include <unordered_map>

#include "lower/passes/nesting.h"
#include "lower/passes/overwriting.h"
#include "lower/passes/passes.h"

namespace kroton {
namespace {

using codegen::Store;

/// Bounds the time for one copy. What is left is a copy among hundreds of other stages.
constexpr std::size_t max_pairs_compared = 4096;

class CopyMerging {
 public:
  explicit CopyMerging(StagedVariant& variant)
      : variant_(variant),
        nesting_(Nesting::of<Closing>(variant.stages, &Stage::work)),
        lives_(variant.arrays.size()),
        members_(variant.arrays.size()) {
    for (const auto& [state, next] : variant.carried) next_of_state_.emplace(state, next);
    for (int i = 0; i < std::ssize(variant.stages); ++i) {
      for (const Store& store : variant.stages[i].stores()) lives_[store.buffer].writes.push_back({i, &store});
    }
    for (int i = 0; i < std::ssize(variant.stages); ++i) note_reads(i);
    for (const BufferId result : variant.results) lives_[result].reads.push_back({after_all(), after_all()});
    for (BufferId id = 0; id < std::ssize(lives_); ++id) {
      if (!lives_[id].writes.empty()) members_[variant.root_of(id)].push_back(id);
    }
  }

  void run() {
    std::vector<Write> copies;
    for (const Life& life : lives_)
      std::ranges::copy_if(life.writes, std::back_inserter(copies), [&](Write write) { return is_candidate(write); });
    // Those that run most often go first, and a state's own copy before those that lead to it.
    std::ranges::stable_sort(copies, std::greater(),
                             [&](Write copy) { return std::pair(nesting_.loops_around(copy.stage), copy.stage); });
    for (const Write copy : copies) try_to_merge(copy.store->buffer, copy.store->value.buffer());
  }

 private:
  struct Write {
    int stage;
    const Store* store;
  };
  struct Read {
    int stage;
    int until;
  };
  struct Life {
    std::vector<Write> writes;
    std::vector<Read> reads;
  };

  int after_all() const { return static_cast<int>(variant_.stages.size()); }

  void note_reads(int number) {
    const Stage& stage = variant_.stages[number];
    for (const BufferId array : stage.dependencies()) {
      Life& life = lives_[array];
      if (life.writes.empty()) continue;
      const int written = life.writes.front().stage;
      const auto next = next_of_state_.find(array);
      const bool is_replaced = next != next_of_state_.end() && !lives_[next->second].writes.empty();
      // A state is new at each step, so a read does not keep it to the end of its own loop.
      const int defined = is_replaced ? lives_[next->second].writes.front().stage : written;
      if (is_replaced && std::holds_alternative<Closing>(stage.work)) {
        const int entry = nesting_.kept_for(defined, written).first;
        life.reads.push_back({entry, entry});
        continue;
      }
      const int kept = nesting_.kept_for(number, defined).last;
      life.reads.push_back(kept > number ? Read{kept, kept} : Read{number, variant_.end_of_turns(number)});
    }
  }

  bool is_candidate(Write write) {
    const Store& store = *write.store;
    const Kernel* kernel = variant_.stages[write.stage].kernel();
    if (kernel == nullptr || variant_.stages[write.stage].loop < 0 || !is_plain_copy(*kernel, store)) return false;
    const BufferId source = store.value.buffer();
    const auto carried = next_of_state_.find(variant_.buffer(store.buffer).root);
    if (carried != next_of_state_.end() && carried->second == source) return true;
    return !variant_.arrays[store.buffer].is_pieced && !variant_.is_small_state(store.buffer) &&
           !variant_.is_small_state(source) &&
           same_product(variant_.buffer(store.buffer).count, variant_.buffer(source).count);
  }

  void try_to_merge(BufferId target, BufferId source) {
    BufferId first = variant_.root_of(target);
    BufferId second = variant_.root_of(source);
    const auto is_temporary = [&](BufferId id) {
      return variant_.buffer(id).storage != codegen::Buffer::Storage::Table && !variant_.arrays[id].is_cached;
    };
    if (first == second || !is_temporary(first) || !is_temporary(second)) return;
    const std::size_t pairs = members_[first].size() * members_[second].size();
    if (pairs == 0 || pairs > max_pairs_compared) return;
    if (spoils(first, second) || spoils(second, first)) return;
    // The home is the one that is written first, so that nothing takes it for the scratch of one later nest.
    if (lives_[members_[second].front()].writes.front().stage < lives_[members_[first].front()].writes.front().stage)
      std::swap(first, second);
    variant_.buffer(second).root = first;
    members_[first].insert(members_[first].end(), members_[second].begin(), members_[second].end());
    members_[second].clear();
  }

  /// Whether a write to the one home would change a value that the other has still to give.
  bool spoils(BufferId writer, BufferId holder) {
    for (const BufferId written : members_[writer]) {
      for (const Write write : lives_[written].writes) {
        if (changes_nothing(write, writer, holder)) continue;
        if (std::ranges::any_of(members_[holder], [&](BufferId held) { return is_needed_after(held, write); }))
          return true;
      }
    }
    return false;
  }

  bool changes_nothing(Write write, BufferId writer, BufferId holder) {
    const Kernel* kernel = variant_.stages[write.stage].kernel();
    if (kernel == nullptr || !is_plain_copy(*kernel, *write.store)) return false;
    const BufferId source = variant_.root_of(write.store->value.buffer());
    return (source == writer || source == holder) && variant_.end_of_turns(write.stage) == write.stage;
  }

  bool is_needed_after(BufferId array, Write write) const {
    const Life& life = lives_[array];
    return std::ranges::any_of(life.reads, [&](Read read) {
      if (read.until < write.stage || start_of(array, read) > write.stage) return false;
      if (read.until == write.stage) {
        return !reads_before_writing(variant_, variant_.stages[write.stage], *write.store,
                                     [&](BufferId id) { return id == array; });
      }
      return read.stage == after_all() || !nesting_.excludes(write.stage, read.stage);
    });
  }

  /// A stack holds rows from the start of the loop that fills it.
  int start_of(BufferId array, Read read) const {
    const int written = lives_[array].writes.front().stage;
    return variant_.arrays[array].is_state ? written : nesting_.kept_for(written, read.stage).first;
  }

  StagedVariant& variant_;
  Nesting nesting_;
  /// By array.
  std::vector<Life> lives_;
  /// By home, the arrays that live there, the first to be written first.
  std::vector<std::vector<BufferId>> members_;
  std::unordered_map<BufferId, BufferId> next_of_state_;
};

}  // namespace

void merge_copies(StagedVariant& variant) {
  if (!variant.carried.empty()) CopyMerging(variant).run();
}

}  // namespace kroton
