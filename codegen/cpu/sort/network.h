#pragma once

// Batcher's bitonic sorting network, in vectors. It has no branch that depends on the data.
//
// The network sorts ever longer runs. To merge two neighbouring runs, it first *flips*: it compares each item with its
// mirror image in the other run. It then *halves*: it compares items that lie half a run apart, then a quarter, and so
// on down to neighbours. Every comparison puts the smaller item first. So if the count is no power of two, the missing
// items can be taken as infinite, and their comparisons can be left out.
//
// A *block* is a few vectors. All the comparisons within a block are made in registers.

#include <optional>

#include "codegen/schedule/nest_builder.h"

namespace kroton::codegen {

/// More would not fit in 16 registers, with their tie-breakers and their partners.
inline constexpr int vectors_per_block = 4;

/// What the network orders: signed integers, by `key` and then by `tie_breaker` if that is defined.
struct Item {
  Scalar key;
  Scalar tie_breaker{};
};

Scalar comes_before(const Item& a, const Item& b);

/// Some consecutive items in memory.
struct Items {
  BufferId keys;
  std::optional<BufferId> tie_breakers;
  /// The offset of the first item.
  Scalar first;
  /// A multiple of the block's size.
  Scalar count;
  /// The offset of one further vector, which no other task uses. It stands for every vector past the end.
  Scalar spare;
};

/// One of several equal parts of some work.
struct Part {
  Scalar number;
  Scalar count;
};

class SortingNetwork {
 public:
  /// `lanes` and `block` are numbers of items, and powers of two.
  SortingNetwork(NestBuilder& nest, DType dtype, int lanes, int block)
      : nest_(nest), dtype_(dtype), lanes_(lanes), block_(block) {}

  Item load(const Items& items, Scalar place) const { return load_at(items, items.first + place); }
  /// Each lane stores its own item, from `place` on.
  std::vector<Assignment> assignments(const Items& items, Scalar place, const Item& item) const;
  /// Fills a whole block with items that no other item comes after.
  void pad(const Items& items, Scalar place);

  void sort(const Items& items);

  // The steps of a merge. A *level* is the base-2 logarithm of a distance between items.

  /// Flips runs of this level, each of which has a block or more.
  void flip(const Items& items, Scalar level, const Part& part);
  /// Halves at this level, which is a block's or higher, and then at the level below.
  void halve_twice(const Items& items, Scalar level, const Part& part);
  /// Halves at this level and at all lower ones. The level is at least that of half a block.
  void halve_down(const Items& items, Scalar level);

 private:
  Item largest(const Items& items) const;
  Item load_at(const Items& items, Scalar offset) const;
  Item vector_at(const Items& items, Scalar offset) const { return load_at(items, offset + nest_.lane()); }
  void add_assignments(const Items& items, Scalar offset, const Item& item, std::vector<Assignment>& all) const;
  Range vectors_of(const Part& part, Scalar count) const;
  /// Applies `change` to the vectors of each block.
  void for_each_block(const Items& items, const std::function<void(std::vector<Item>&)>& change);
  void flip_in_registers(std::vector<Item>& vectors, int run) const;
  void halve_in_registers(std::vector<Item>& vectors, int max_distance) const;
  Item compared_within(const Item& vector, int partner, int upper_bit) const;
  void order_mirrored(Item& low, Item& high) const;

  NestBuilder& nest_;
  DType dtype_;
  int lanes_;
  int block_;
};

}  // namespace kroton::codegen
