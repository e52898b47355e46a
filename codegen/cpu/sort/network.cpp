#include "codegen/cpu/sort/network.h"

#include <bit>
#include <limits>

namespace kroton::codegen {
namespace {

Item swapped(const Item& item, int mask) {
  return {swap_lanes(item.key, mask), item.tie_breaker.defined() ? swap_lanes(item.tie_breaker, mask) : Scalar()};
}

Item chosen(Scalar condition, const Item& a, const Item& b) {
  return {select(condition, a.key, b.key),
          a.tie_breaker.defined() ? select(condition, a.tie_breaker, b.tie_breaker) : Scalar()};
}

void order(Item& low, Item& high) {
  const Scalar is_in_order = comes_before(low, high);
  const Item smaller = chosen(is_in_order, low, high);
  high = chosen(is_in_order, high, low);
  low = smaller;
}

Scalar low_bits(Scalar x, Scalar count) { return x & ((1 << count) - 1); }

}  // namespace

Scalar comes_before(const Item& a, const Item& b) {
  if (!a.tie_breaker.defined()) return a.key < b.key;
  return (a.key < b.key) | ((a.key == b.key) & (a.tie_breaker < b.tie_breaker));
}

Item SortingNetwork::load_at(const Items& items, Scalar offset) const {
  return {nest_.reload(items.keys, offset), items.tie_breakers ? nest_.reload(*items.tie_breakers, offset) : Scalar()};
}

void SortingNetwork::add_assignments(const Items& items, Scalar offset, const Item& item,
                                     std::vector<Assignment>& all) const {
  all.push_back({items.keys, offset + nest_.lane(), item.key});
  if (items.tie_breakers) all.push_back({*items.tie_breakers, offset + nest_.lane(), item.tie_breaker});
}

std::vector<Assignment> SortingNetwork::assignments(const Items& items, Scalar place, const Item& item) const {
  std::vector<Assignment> all;
  add_assignments(items, items.first + place, item, all);
  return all;
}

Item SortingNetwork::largest(const Items& items) const {
  const Scalar word =
      items.first.pool().constant(dtype_, std::numeric_limits<std::int64_t>::max() >> (64 - 8 * size_of(dtype_)));
  return {word, items.tie_breakers ? word : Scalar()};
}

void SortingNetwork::pad(const Items& items, Scalar place) {
  nest_.write(block_, assignments(items, place, largest(items)));
}

/// Each lane meets the lane whose number differs by the bits of `partner`. The lane that has `upper_bit` takes the
/// larger item.
Item SortingNetwork::compared_within(const Item& vector, int partner, int upper_bit) const {
  const Scalar is_upper = (nest_.lane() & upper_bit) != 0;
  Item low = vector;
  Item high = swapped(vector, partner);
  if (vector.tie_breaker.defined()) return chosen(comes_before(high, low) ^ is_upper, high, low);
  // This form becomes a minimum and a masked maximum.
  order(low, high);
  return chosen(is_upper, high, low);
}

void SortingNetwork::order_mirrored(Item& low, Item& high) const {
  high = swapped(high, lanes_ - 1);
  order(low, high);
  high = swapped(high, lanes_ - 1);
}

void SortingNetwork::flip_in_registers(std::vector<Item>& vectors, int run) const {
  for (int i = 0; i < std::ssize(vectors); ++i) {
    if (run < lanes_) {
      vectors[i] = compared_within(vectors[i], 2 * run - 1, run);
    } else if (const int mirror = i ^ (2 * run / lanes_ - 1); i < mirror) {
      order_mirrored(vectors[i], vectors[mirror]);
    }
  }
}

void SortingNetwork::halve_in_registers(std::vector<Item>& vectors, int max_distance) const {
  for (int distance = max_distance; distance > 0; distance /= 2) {
    for (int i = 0; i < std::ssize(vectors); ++i) {
      if (distance < lanes_) {
        vectors[i] = compared_within(vectors[i], distance, distance);
      } else if (const int other = i ^ (distance / lanes_); i < other) {
        order(vectors[i], vectors[other]);
      }
    }
  }
}

void SortingNetwork::for_each_block(const Items& items, const std::function<void(std::vector<Item>&)>& change) {
  nest_.loop({items.count.like(0), items.count}, block_, [&](Scalar block) {
    std::vector<Item> vectors;
    for (int place = 0; place < block_; place += lanes_)
      vectors.push_back(vector_at(items, items.first + (block + place)));
    change(vectors);
    std::vector<Assignment> all;
    for (int i = 0; i < std::ssize(vectors); ++i)
      add_assignments(items, items.first + (block + i * lanes_), vectors[i], all);
    nest_.write(lanes_, std::move(all));
  });
}

Range SortingNetwork::vectors_of(const Part& part, Scalar count) const {
  const Range vectors = even_part(count / lanes_, part.count, part.number);
  return {vectors.begin * lanes_, vectors.end * lanes_};
}

void SortingNetwork::flip(const Items& items, Scalar level, const Part& part) {
  const Scalar run = 1 << level;
  // Each item of an upper run makes one pair.
  const Scalar pairs = (items.count >> (level + 1) << level) + max(low_bits(items.count, level + 1) - run, 0);
  nest_.loop(vectors_of(part, pairs), lanes_, [&](Scalar pair) {
    const Scalar middle = items.first + run + (pair >> level << (level + 1));
    const Scalar below = middle - low_bits(pair, level) - lanes_;
    const Scalar above = middle + low_bits(pair, level);
    Item low = vector_at(items, below);
    Item high = vector_at(items, above);
    order_mirrored(low, high);
    std::vector<Assignment> all;
    add_assignments(items, below, low, all);
    add_assignments(items, above, high, all);
    nest_.write(lanes_, std::move(all));
  });
}

void SortingNetwork::halve_twice(const Items& items, Scalar level, const Part& part) {
  std::vector<Assignment> infinity;
  add_assignments(items, items.spare, largest(items), infinity);
  nest_.write(lanes_, std::move(infinity));

  // A group is four items that lie a quarter apart. It has work to do if its second item exists.
  const Scalar lower_level = level - 1;
  const Scalar quarter = 1 << lower_level;
  const Scalar groups =
      (items.count >> (level + 1) << lower_level) + min(max(low_bits(items.count, level + 1) - quarter, 0), quarter);
  nest_.loop(vectors_of(part, groups), lanes_, [&](Scalar group) {
    const Scalar first = (group >> lower_level << (level + 1)) + low_bits(group, lower_level);
    std::vector<Scalar> offsets;
    std::vector<Item> x;
    for (int i = 0; i < 4; ++i) {
      const Scalar place = first + quarter * i;
      offsets.push_back(i < 2 ? items.first + place : select(place < items.count, items.first + place, items.spare));
      x.push_back(vector_at(items, offsets.back()));
    }
    for (const auto& [low, high] : {std::pair(0, 2), {1, 3}, {0, 1}, {2, 3}}) order(x[low], x[high]);
    std::vector<Assignment> all;
    for (int i = 0; i < 4; ++i) add_assignments(items, offsets[i], x[i], all);
    nest_.write(lanes_, std::move(all));
  });
}

void SortingNetwork::halve_down(const Items& items, Scalar level) {
  // With an odd number of levels above the block, the level of half a block comes twice, which does no harm.
  const Scalar wide_levels = level + 1 - std::countr_zero(static_cast<unsigned>(block_));
  nest_.loop({level.like(0), wide_levels}, 2,
             [&](Scalar done) { halve_twice(items, level - done, {level.like(0), level.like(1)}); });
  for_each_block(items, [&](std::vector<Item>& vectors) { halve_in_registers(vectors, block_ / 2); });
}

void SortingNetwork::sort(const Items& items) {
  for_each_block(items, [&](std::vector<Item>& vectors) {
    for (int run = 1; run < block_; run *= 2) {
      flip_in_registers(vectors, run);
      halve_in_registers(vectors, run / 2);
    }
  });
  const Scalar block_level = items.count.like(std::countr_zero(static_cast<unsigned>(block_)));
  nest_.loop({block_level, doublings_to_reach(items.count)}, 1, [&](Scalar level) {
    flip(items, level, {level.like(0), level.like(1)});
    halve_down(items, level - 1);
  });
}

}  // namespace kroton::codegen
