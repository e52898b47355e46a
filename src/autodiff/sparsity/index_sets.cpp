#include "autodiff/sparsity/index_sets.h"

#include <algorithm>
#include <numeric>

#include "graph/diagnostics.h"

namespace kroton {
namespace {

std::int64_t entries_in(const IndexSet& set) { return set != nullptr ? std::ssize(*set) : 0; }

IndexSet union_of(std::span<const IndexSet*> sets) {
  if (sets.size() <= 2) return sets.empty() ? nullptr : united(*sets.front(), *sets.back());
  const auto address = [](const IndexSet* set) { return set->get(); };
  std::ranges::sort(sets, {}, address);
  sets = {sets.begin(), std::ranges::unique(sets, {}, address).begin()};
  std::vector<std::int32_t> all;
  for (const IndexSet* set : sets) all.insert(all.end(), (*set)->begin(), (*set)->end());
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
  const IndexSet& largest = *std::ranges::max(sets, {}, [](const IndexSet* set) { return entries_in(*set); });
  return largest->size() == all.size() ? largest : std::make_shared<const std::vector<std::int32_t>>(all);
}

/// Counts only a set that has just been made.
void charge(const IndexSet& set, std::int64_t& entries) {
  if (set.use_count() == 1) check_entry_count(entries += entries_in(set));
}

}  // namespace

void check_entry_count(std::int64_t entries) {
  if (entries > max_pattern_entries)
    reject<PatternTooLarge>("the pattern has more than {} entries, so it is not sparse", max_pattern_entries);
}

IndexSet united(const IndexSet& a, const IndexSet& b) {
  if (a == nullptr || b == nullptr || a == b) return a != nullptr ? a : b;
  const auto& [smaller, larger] = a->size() < b->size() ? std::tie(a, b) : std::tie(b, a);
  // A search for each position, because a small set often meets a huge one that has it already.
  if (std::ranges::all_of(*smaller, [&set = *larger](std::int32_t x) { return std::ranges::binary_search(set, x); }))
    return larger;
  std::vector<std::int32_t> both;
  both.reserve(a->size() + b->size());
  std::ranges::set_union(*a, *b, std::back_inserter(both));
  return std::make_shared<const std::vector<std::int32_t>>(std::move(both));
}

IndexSets IndexSets::counting(const Shape& shape, std::int64_t first) {
  std::vector<IndexSet> sets(shape.element_count());
  for (IndexSet& set : sets) set = std::make_shared<const std::vector<std::int32_t>>(1, first++);
  return {shape, std::move(sets)};
}

bool IndexSets::is_empty() const {
  return std::ranges::all_of(sets_, [](const IndexSet& set) { return set == nullptr; });
}

std::int64_t IndexSets::entry_count(std::int64_t elements) const {
  const std::int64_t own = std::transform_reduce(sets_.begin(), sets_.end(), std::int64_t{0}, std::plus(), entries_in);
  return own == 0 ? 0 : own * (elements / std::ssize(sets_));
}

IndexSets IndexSets::broadcast_to(const Shape& shape) const {
  return shape == shape_ ? *this : gathered(broadcast_offsets(shape_, shape), shape);
}

IndexSets IndexSets::gathered(const Offsets& offsets, const Shape& shape) const {
  std::vector<IndexSet> sets;
  sets.reserve(offsets.size());
  for (const std::int64_t offset : offsets) sets.push_back(sets_[offset]);
  return {shape, std::move(sets)};
}

IndexSets IndexSets::scattered(const Offsets& targets, const Shape& shape) const {
  // A counting sort by target.
  Offsets ends(shape.element_count() + 1);
  for (std::size_t i = 0; i < sets_.size(); ++i) ends[targets[i] + 1] += sets_[i] != nullptr ? 1 : 0;
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  std::vector<const IndexSet*> sorted(ends.back());
  for (std::size_t i = 0; i < sets_.size(); ++i) {
    if (sets_[i] != nullptr) sorted[ends[targets[i]]++] = &sets_[i];
  }
  std::vector<IndexSet> sets(shape.element_count());
  std::int64_t entries = 0;
  for (std::size_t i = 0; i < sets.size(); ++i) {
    sets[i] = union_of({sorted.begin() + (i == 0 ? 0 : ends[i - 1]), sorted.begin() + ends[i]});
    charge(sets[i], entries);
  }
  return {shape, std::move(sets)};
}

IndexSets IndexSets::merged_to(const Shape& shape) const { return scattered(broadcast_offsets(shape, shape_), shape); }

IndexSets IndexSets::merged_along(const std::vector<int>& axes) const {
  Shape kept = shape_;
  for (const int axis : axes) kept[axis] = 1;
  return merged_to(kept);
}

IndexSets operator|(const IndexSets& a, const IndexSets& b) {
  if (a.is_empty() || b.is_empty()) return a.is_empty() ? b : a;
  const auto& [shorter, longer] = a.shape().ndim() < b.shape().ndim() ? std::tie(a, b) : std::tie(b, a);
  Shape shape = longer.shape();
  for (int axis = 0; axis < shorter.shape().ndim(); ++axis) {
    std::int64_t& extent = shape[shape.ndim() - shorter.shape().ndim() + axis];
    if (extent == 1) extent = shorter.shape()[axis];
  }
  const Offsets in_a = broadcast_offsets(a.shape(), shape);
  const Offsets in_b = broadcast_offsets(b.shape(), shape);
  std::vector<IndexSet> sets(in_a.size());
  std::int64_t entries = 0;
  for (std::size_t i = 0; i < sets.size(); ++i) {
    sets[i] = united(a.sets()[in_a[i]], b.sets()[in_b[i]]);
    charge(sets[i], entries);
  }
  return {shape, std::move(sets)};
}

}  // namespace kroton
