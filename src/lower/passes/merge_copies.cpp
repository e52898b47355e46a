// Register coalescing, for arrays. A loop copies each state at every step, a branch copies its results, and a write to
// a part copies the whole. Each such copy goes if its two sides can be one memory.

#include <algorithm>
#include <unordered_map>

#include "lower/analysis/lifetimes.h"
#include "lower/analysis/overwriting.h"
#include "lower/passes/passes.h"

namespace kroton {
namespace {

using codegen::Store;

/// Bounds the time that one copy may take to judge. A copy that is left for this reason lies among hundreds of stages.
constexpr std::size_t max_pairs_compared = 4096;

class CopyMerging {
 public:
  CopyMerging(StagedVariant& variant, std::unordered_map<BufferId, BufferId> next_of_state)
      : variant_(variant),
        lifetimes_(variant),
        members_(variant.arrays.size()),
        next_of_state_(std::move(next_of_state)) {
    for (BufferId id = 0; id < std::ssize(members_); ++id) {
      if (!lifetimes_.writes_of(id).empty()) members_[variant.root_of(id)].push_back(id);
    }
  }

  void run() {
    std::vector<Write> copies;
    for (BufferId id = 0; id < std::ssize(members_); ++id)
      std::ranges::copy_if(writes_to(id), std::back_inserter(copies), [&](Write write) { return is_candidate(write); });
    // The copies that run most often go first, and a state's own copy goes before the copies that lead to it.
    std::ranges::stable_sort(copies, std::greater(), [&](Write copy) {
      return std::pair(lifetimes_.loop_depth(copy.position), copy.position);
    });
    for (const Write copy : copies) try_to_merge(copy.store->buffer, copy.store->value.buffer());
  }

 private:
  struct Write {
    int position;
    /// Null for a call-out.
    const Store* store;
  };
  /// A read, and the last position at which the value must still be there for it.
  struct Need {
    int position;
    int until;
  };

  std::vector<Write> writes_to(BufferId array) const {
    std::vector<Write> writes;
    for (const int position : lifetimes_.writes_of(array)) {
      const std::span<const Store> stores = lifetimes_.stage_at(position)->stores();
      if (stores.empty()) writes.push_back({position, nullptr});
      for (const Store& store : stores) {
        if (store.buffer == array) writes.push_back({position, &store});
      }
    }
    return writes;
  }

  int first_write(BufferId array) const { return lifetimes_.writes_of(array).front(); }

  Need need_of(BufferId array, int read) const {
    const auto next = next_of_state_.find(array);
    const bool is_replaced = next != next_of_state_.end() && !lifetimes_.writes_of(next->second).empty();
    // A state is new at each step, so a read does not keep its value to the end of the state's own loop.
    const int defined = first_write(is_replaced ? next->second : array);
    const bool is_end_of_loop = lifetimes_.stage_at(read) == nullptr && read != lifetimes_.after_all();
    if (is_replaced && is_end_of_loop) {
      // What the loop hands on is the next value. Of this array it needs only the initial value, as it starts.
      const int start = lifetimes_.repeated_span(defined, first_write(array)).first;
      return {start, start};
    }
    const int kept = lifetimes_.repeated_span(read, defined).last;
    return kept > read ? Need{kept, kept} : Need{read, lifetimes_.concurrent_span(read).last};
  }

  bool is_copy(Write write) const {
    return write.store != nullptr && is_plain_copy(*lifetimes_.stage_at(write.position)->kernel(), *write.store);
  }

  bool is_candidate(Write write) {
    if (!is_copy(write) || lifetimes_.loop_depth(write.position) == 0) return false;
    const BufferId target = write.store->buffer;
    const BufferId source = write.store->value.buffer();
    const auto carried = next_of_state_.find(variant_.buffer(target).root);
    if (carried != next_of_state_.end() && carried->second == source) return true;
    return !variant_.arrays[target].is_pieced && !variant_.is_small_state(target) && !variant_.is_small_state(source) &&
           same_product(variant_.buffer(target).count, variant_.buffer(source).count);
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
    if (clobbers(first, second) || clobbers(second, first)) return;
    if (first_write(members_[second].front()) < first_write(members_[first].front())) std::swap(first, second);
    variant_.buffer(second).root = first;
    members_[first].insert(members_[first].end(), members_[second].begin(), members_[second].end());
    members_[second].clear();
  }

  /// Whether a write to the alias set `writer` would change a value that is still to be read from `holder`.
  bool clobbers(BufferId writer, BufferId holder) {
    for (const BufferId written : members_[writer]) {
      for (const Write write : writes_to(written)) {
        if (changes_nothing(write, writer, holder)) continue;
        if (std::ranges::any_of(members_[holder], [&](BufferId held) { return is_needed_after(held, write); }))
          return true;
      }
    }
    return false;
  }

  bool changes_nothing(Write write, BufferId writer, BufferId holder) {
    if (!is_copy(write)) return false;
    const BufferId source = variant_.root_of(write.store->value.buffer());
    const bool is_in_region = lifetimes_.concurrent_span(write.position).last != write.position;
    return (source == writer || source == holder) && !is_in_region;
  }

  bool is_needed_after(BufferId array, Write write) const {
    return std::ranges::any_of(lifetimes_.reads_of(array), [&](int read) {
      const Need need = need_of(array, read);
      if (need.until < write.position || start_of(array, need) > write.position) return false;
      if (need.until > write.position) return !lifetimes_.excludes(write.position, need.position);
      return write.store == nullptr || !reads_before_writing(variant_, *lifetimes_.stage_at(write.position),
                                                             *write.store, [&](BufferId id) { return id == array; });
    });
  }

  /// From when the array holds the value that is needed. A stack holds rows from the start of the loop that fills it.
  int start_of(BufferId array, Need need) const {
    const int written = first_write(array);
    return variant_.arrays[array].is_state ? written : lifetimes_.repeated_span(written, need.position).first;
  }

  StagedVariant& variant_;
  Lifetimes lifetimes_;
  /// By root, the arrays that live there. The first is the one that is written first.
  std::vector<std::vector<BufferId>> members_;
  std::unordered_map<BufferId, BufferId> next_of_state_;
};

}  // namespace

void merge_copies(StagedVariant& variant) {
  std::unordered_map<BufferId, BufferId> next_of_state;
  variant.for_each_stage([&](const Stage& stage) {
    if (const auto* loop = stage.as<LoopBlock>()) {
      for (const LoopState& state : loop->states) next_of_state.emplace(state.current, state.next);
    }
  });
  if (next_of_state.empty()) return;
  CopyMerging(variant, std::move(next_of_state)).run();
  variant.flatten_aliases();
}

}  // namespace kroton
