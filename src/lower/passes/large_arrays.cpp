#include "lower/passes/large_arrays.h"

#include <algorithm>
#include <cmath>

#include "codegen/cpu/matmul/blocking.h"
#include "codegen/schedule/cost.h"
#include "lower/analysis/lifetimes.h"
#include "lower/analysis/overwriting.h"

namespace kroton {
namespace {

/// How many times the size of its inputs an array must be. A product also counts if later calls may make it large. The
/// bar is then higher, so that it is met only by a product that grows faster than its inputs do. Other kernels are
/// judged by the call at hand, since a region would slow every small broadcast of free extents.
constexpr double min_growth = 4;
constexpr double min_growth_if_large = 16;
/// In second-level caches. The rows of a smaller array fit in the cores' own caches, once threads have divided them.
constexpr double min_large_size = 8;
/// In the same unit. A smaller array stays in the last-level cache, where reading it again is quicker than computing it
/// again.
constexpr double min_recomputed_size = 128;
/// Recomputing may take this many times as long as writing the array to memory and reading it back.
constexpr double max_recomputing_slowdown = 8;
/// Each reader may need a copy of its own, as each step of an iterative solver would of its matrix.
constexpr std::size_t max_readers_of_recomputed = 6;

using ByteCount = double (*)(StagedVariant&, BufferId);

double bytes_of(StagedVariant& variant, BufferId array, const std::function<std::int64_t(Scalar)>& value_of) {
  double bytes = size_of(variant.buffer(array).dtype);
  for (const Scalar extent : variant.arrays[array].extents) bytes *= static_cast<double>(value_of(extent));
  return bytes;
}

Stage with_only_store(const Stage& stage, const codegen::Store& store) {
  Stage alone = stage;
  alone.kernel()->stores = {store};
  if (alone.kernel()->kind == Kernel::Kind::Loops && store.combine == codegen::Combine::Assign)
    alone.kernel()->inner = 0;
  return alone;
}

/// The arrays that a kernel reads at each of its results, and not as the factors of a product.
std::vector<BufferId> elementwise_inputs(const Kernel& kernel, const codegen::Store& store) {
  std::vector<BufferId> arrays;
  for (const Scalar load : codegen::accesses_of({&store.value, 1})) {
    if ((store.offset.axes() & kernel.all_axes() & ~load.axes()) == 0) arrays.push_back(load.buffer());
  }
  return arrays;
}

}  // namespace

double likely_bytes(StagedVariant& variant, BufferId array) {
  return bytes_of(variant, array, [&](Scalar extent) { return variant.symbols.likely(extent).value_or(0); });
}

double bytes_if_large(StagedVariant& variant, BufferId array) {
  return bytes_of(variant, array, [&](Scalar extent) { return variant.symbols.if_large(extent); });
}

LargeArrays::LargeArrays(StagedVariant& variant) : variant_(variant) {
  const std::vector<bool> is_update = variant.update_roots();
  // These become another array's memory: a scatter changes its base in place, and a copy of a whole array is dropped.
  std::unordered_set<BufferId> handed_on;
  // The result of a branch has a writer on each side, and neither is its producer.
  std::vector<int> writers(variant.arrays.size());
  variant.for_each_stage([&](const Stage& stage) {
    handed_on.insert(stage.continues.begin(), stage.continues.end());
    overwritten_.insert(stage.continues.begin(), stage.continues.end());
    for (const codegen::Store& store : stage.stores()) {
      ++writers[store.buffer];
      if (is_plain_copy(*stage.kernel(), store)) handed_on.insert(store.value.buffer());
    }
  });
  variant.for_each_stage([&](const Stage& stage) {
    for (const codegen::Store& store : stage.stores()) {
      const bool is_own = writers[store.buffer] == 1 && !is_update[store.buffer] && !handed_on.contains(store.buffer);
      if (is_own && is_large(stage, store)) producers_.emplace(store.buffer, with_only_store(stage, store));
    }
  });
  if (producers_.empty()) return;

  const Lifetimes lifetimes(variant);
  // For each position, how many barriers come at or before it.
  std::vector<int> barriers{0};
  for (int position = 1; position <= lifetimes.after_all(); ++position) {
    const Stage* stage = lifetimes.stage_at(position);
    barriers.push_back(barriers.back() + (stage == nullptr || stage->is_barrier() ? 1 : 0));
  }
  for (const auto& [array, producer] : producers_) {
    const int written = lifetimes.writes_of(array).front();
    if (lifetimes.reads_of(array).size() > max_readers_of_recomputed) needed_whole_.insert(array);
    for (const int read : lifetimes.reads_of(array)) {
      const Stage* reader = lifetimes.stage_at(read);
      const bool repeats = lifetimes.repeated_span(read, written).last > read;
      if (reader == nullptr || reader->kernel() == nullptr || repeats) needed_whole_.insert(array);
      if (barriers[read] != barriers[written]) read_in_later_run_.insert(array);
    }
  }
}

bool LargeArrays::is_large(const Stage& stage, const codegen::Store& store) const {
  const Kernel& kernel = *stage.kernel();
  const ArrayInfo& array = variant_.arrays[store.buffer];
  const codegen::Buffer& buffer = variant_.buffer(store.buffer);
  const double min_large_bytes = min_large_size * variant_.options.target.l2_bytes;
  const bool is_product = kernel.kind == Kernel::Kind::Product;
  const bool is_plain = (kernel.kind == Kernel::Kind::Loops || is_product) && !array.is_pieced && !array.is_state &&
                        !array.is_cached && buffer.storage != codegen::Buffer::Storage::Table;
  if (!is_plain || array.extents.size() < 2 || bytes_if_large(variant_, store.buffer) <= min_large_bytes ||
      variant_.symbols.is_data_dependent(buffer.count))
    return false;
  if (std::ranges::any_of(elementwise_inputs(kernel, store), [&](BufferId input) { return contains(input); }))
    return true;

  const std::set<BufferId> inputs = variant_.roots_read(with_only_store(stage, store));
  const auto has_grown = [&](ByteCount bytes, double growth) {
    double input_bytes = 0;
    for (const BufferId input : inputs) input_bytes += bytes(variant_, input);
    const double own = bytes(variant_, store.buffer);
    return own > min_large_bytes && own >= growth * input_bytes;
  };
  return has_grown(likely_bytes, min_growth) || (is_product && has_grown(bytes_if_large, min_growth_if_large));
}

bool LargeArrays::is_recomputation(const Stage& stage) const {
  return std::ranges::any_of(stage.writes(), [&](BufferId array) { return copies_.contains(array); });
}

/// The cycles for one element, with those for the large arrays that it is computed from. It is infinite if a second
/// copy might not have the same bits, since a reader may compare an element with a maximum from the first copy.
double LargeArrays::cycles_to_recompute(BufferId array) {
  if (const auto known = cycles_to_recompute_.find(array); known != cycles_to_recompute_.end()) return known->second;
  const Stage& producer = producers_.at(array);
  const Kernel& kernel = *producer.kernel();
  // Only a short product adds its terms in the same order in blocks of any shape.
  const std::int64_t max_terms = kernel.kind == Kernel::Kind::Product ? codegen::max_terms_in_order : 1;
  const auto is_overwritten = [&](BufferId input) { return overwritten_.contains(input); };
  if (variant_.symbols.if_large(kernel.count(kernel.inner)) > max_terms ||
      std::ranges::any_of(producer.reads(), is_overwritten))
    return HUGE_VAL;
  double cycles = codegen::likely_cycles(kernel, variant_.options.target, variant_.estimator()) /
                  static_cast<double>(variant_.symbols.estimate(variant_.buffer(array).count));
  for (const BufferId input : variant_.roots_read(producer)) {
    if (contains(input)) cycles += cycles_to_recompute(input);
  }
  return cycles_to_recompute_[array] = cycles;
}

bool LargeArrays::is_worth_recomputing(BufferId array) {
  const double round_trip = 2 * size_of(variant_.buffer(array).dtype) * codegen::cycles_per_byte_of_memory;
  return contains(array) && !needed_whole_.contains(array) &&
         bytes_if_large(variant_, array) >= min_recomputed_size * variant_.options.target.l2_bytes &&
         cycles_to_recompute(array) <= max_recomputing_slowdown * round_trip;
}

void LargeArrays::update_producer(const Stage& stage) {
  for (const codegen::Store& store : stage.stores()) {
    if (contains(store.buffer)) producers_.at(store.buffer) = with_only_store(stage, store);
  }
}

StageList LargeArrays::recompute_for(StageList stages, std::size_t depth) {
  if (dropped_.empty()) return stages;
  StageList result;
  Copies copies;
  for (Stage& stage : stages) {
    read_copies(stage, depth, copies, result);
    result.push_back(std::move(stage));
  }
  return result;
}

void LargeArrays::read_copies(Stage& reader, std::size_t depth, Copies& copies, StageList& stages) {
  for (const BufferId array : reader.reads()) {
    if (dropped_.contains(array) && !copies.contains(array))
      copies.emplace(array, add_copy(array, depth, copies, stages));
  }
  codegen::ScalarRewriter redirect(
      [&](Scalar x) {
        const bool is_copied = x.accesses_buffer() && copies.contains(x.buffer());
        return is_copied ? x.pool().load(x.dtype(), copies.at(x.buffer()), x.operand(0)) : x;
      },
      [](Scalar x) { return x.reads_memory(); });
  reader.transform_expressions(redirect);
  for (const auto& [array, copy] : copies) {
    if (reader.checked_reads.contains(array)) reader.add_checked_read(copy, reader.checked_reads.at(array));
  }
}

BufferId LargeArrays::add_copy(BufferId array, std::size_t depth, Copies& copies, StageList& stages) {
  Stage producer = producers_.at(array);
  producer.row_axes.resize(depth);
  read_copies(producer, depth, copies, stages);
  const BufferId copy = variant_.add_array(variant_.buffer(array).dtype, variant_.arrays[array]);
  producer.kernel()->stores.front().buffer = copy;
  producers_.emplace(copy, producer);
  copies_.insert(copy);
  stages.push_back(std::move(producer));
  return copy;
}

}  // namespace kroton
