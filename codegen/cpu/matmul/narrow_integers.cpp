// Products of 8-bit and 16-bit integers. Neighbours along the depth are packed into int32 words, and the product of
// those words gets the usual register tiles, in which one instruction multiplies and adds all that two words hold.
//
// The instruction for bytes takes one unsigned and one signed factor. If both are of one kind, one of them is moved by
// 128, and the results are corrected by 128 times the sums of the other.

#include <algorithm>

#include "codegen/cpu/schedules.h"
#include "codegen/ir/analysis.h"
#include "codegen/schedule/product_axes.h"

namespace kroton::codegen {
namespace {

/// The load that the factor widens. It is undefined unless an int16 holds every value of that load.
Scalar narrow_source(Scalar factor) {
  const bool is_widened_load = factor.opcode() == Opcode::Cast && factor.operand(0).opcode() == Opcode::Load;
  const DType dtype = is_widened_load ? factor.operand(0).dtype() : DType::Int32;
  return dtype == DType::Int8 || dtype == DType::UInt8 || dtype == DType::Int16 ? factor.operand(0) : Scalar();
}

class NarrowProduct {
 public:
  NarrowProduct(const Kernel& kernel, const ProductAxes& axes, const ScheduleContext& context)
      : kernel_(kernel),
        context_(context),
        pool_(kernel.pool()),
        left_(narrow_source(axes.factors.left)),
        right_(narrow_source(axes.factors.right)),
        columns_(axes_in(axes.right).back()),
        depth_(kernel.rank() - 1),
        per_word_(context.target.has_byte_products && size_of(left_.dtype()) + size_of(right_.dtype()) == 2 ? 4 : 2),
        words_(kernel) {
    words_.extents[depth_] = ceil_div(kernel.extents[depth_], per_word_);
  }

  void build() {
    context_.choices.emplace_back(per_word_ == 4 ? "words of 4 integers" : "words of 2 integers");
    int left_change = 0;
    if (per_word_ == 4 && left_.dtype() == right_.dtype()) {
      left_change = left_.dtype() == DType::Int8 ? 128 : -128;
      const Scalar corrected = pool_.carried(DType::Int32) - left_change * sums_of(right_);
      for (Store& store : words_.stores) store.value = carried_replacer(corrected)(store.value);
    }
    // The product's own packing reads any formula, but quickly only along the columns.
    const bool packs_quickly = is_contiguous(right_.operand(0), columns_) || context_.is_cached(right_.buffer());
    words_.term = stored(left_, left_change) * (packs_quickly ? word_of(right_, 0, false) : stored(right_, 0));
    const bool is_right_unsigned = right_.dtype() == DType::UInt8;
    schedule_product(words_, context_, [&](Scalar a, Scalar b, Scalar total) {
      return is_right_unsigned ? dot_add(per_word_, b, a, total) : dot_add(per_word_, a, b, total);
    });
  }

 private:
  /// The word at the index along the depth, with `change` added to each integer. Past the end the integers are 0.
  Scalar word_of(Scalar source, int change, bool is_full) const {
    const int bits = 32 / per_word_;
    const Scalar depth = kernel_.extents[depth_];
    const bool are_words_full = is_full || (depth % per_word_).as_integer() == 0;
    Scalar word = pool_.constant(DType::Int32, 0);
    for (int i = 0; i < per_word_; ++i) {
      const Scalar place = pool_.index(depth_) * per_word_ + i;
      const Scalar exists = are_words_full || i == 0 ? pool_.constant(DType::Bool, true) : place < depth;
      std::vector<Scalar> positions(kernel_.rank());
      positions[depth_] = select(exists, place, 0);
      const Scalar value = (cast(index_replacer(positions)(source), DType::Int32) + change) & ((1 << bits) - 1);
      word = word | (select(exists, value, 0) << (i * bits));
    }
    return word;
  }

  /// A kernel over some of a product's axes, in this order, and the rewriter that takes expressions there.
  static std::pair<Kernel, ScalarRewriter> kernel_over(const Kernel& product, const std::vector<int>& axes) {
    Kernel own;
    std::vector<Scalar> positions(product.rank());
    for (const int axis : axes) {
      positions[axis] = product.pool().index(own.rank());
      own.extents.push_back(product.extents[axis]);
    }
    // A product with no points reads nothing, so this kernel must not read anything either.
    own.extents.front() = own.extents.front() * cast(product.count(product.outer()) > 0, DType::Int64);
    return {own, index_replacer(positions)};
  }

  /// Stores the words in the order in which their source lies in memory, and returns a load of them.
  Scalar stored(Scalar source, int change) const {
    const AxisSet own = source.axes() & kernel_.outer();
    const bool is_depth_last = is_contiguous(source.operand(0), depth_);
    const auto [first, second] = is_depth_last ? std::pair(own, kernel_.inner) : std::pair(kernel_.inner, own);
    std::vector<int> axes = axes_in(first);
    std::ranges::copy(axes_in(second), std::back_inserter(axes));
    const BufferId buffer = context_.program.add_buffer(DType::Int32, words_.count(first | second));
    const Scalar offset = words_.position(first) * words_.count(second) + words_.position(second);
    // A last word that is not full is packed apart, so that its tests do not slow the others.
    const Scalar full_words = kernel_.extents[depth_] / per_word_;
    for (const bool is_full : {true, false}) {
      Kernel some = words_;
      some.extents[depth_] = is_full ? full_words : words_.extents[depth_] - full_words;
      if (some.extents[depth_].as_integer() == 0) continue;
      auto [packing, there] = kernel_over(some, axes);
      ScalarRewriter moved = index_replacer(
          locate(words_, axis_bit(depth_), pool_.index(depth_) + (is_full ? full_words.like(0) : full_words)));
      packing.stores = {{buffer, there(moved(offset)), there(moved(word_of(source, change, is_full)))}};
      if (!context_.hoist(packing)) schedule(packing, context_);
    }
    return pool_.load(DType::Int32, buffer, offset);
  }

  /// A load of the source's sums along the summed axes.
  Scalar sums_of(Scalar source) const {
    const AxisSet own = source.axes() & kernel_.outer();
    auto [summing, there] = kernel_over(kernel_, axes_in(own | kernel_.inner));
    const BufferId buffer = context_.program.add_buffer(DType::Int32, kernel_.count(own));
    summing.inner = summing.all_axes() & ~there(kernel_.position(own)).axes();
    summing.stores = {{buffer, there(kernel_.position(own)), cast(there(source), DType::Int32), Combine::Add}};
    follow_memory_order(summing, context_.estimate);
    if (!context_.hoist(summing)) schedule(summing, context_);
    return pool_.load(DType::Int32, buffer, kernel_.position(own));
  }

  const Kernel& kernel_;
  const ScheduleContext& context_;
  ScalarPool& pool_;
  Scalar left_;
  Scalar right_;
  int columns_;
  int depth_;
  int per_word_;
  /// The product of the words.
  Kernel words_;
};

}  // namespace

bool try_schedule_narrow_product(const Kernel& kernel, const ScheduleContext& context) {
  constexpr std::int64_t min_depth = 4;
  const ProductAxes axes(kernel, factors_of(kernel.term).value());
  const bool suits = kernel.term.dtype() == DType::Int32 && narrow_source(axes.factors.left).defined() &&
                     narrow_source(axes.factors.right).defined() && context.target.vector_bytes >= 16 &&
                     context.estimate(kernel.extents.back()) >= min_depth;
  if (suits) NarrowProduct(kernel, axes, context).build();
  return suits;
}

}  // namespace kroton::codegen
