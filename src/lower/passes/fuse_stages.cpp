// Each stage gets a level: the fewest kernels that must finish before it can start. Taken level by level, a stage then
// joins the kernel that computes its input, or one that reads the same memory, if that kernel runs late enough.

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <unordered_set>

#include "codegen/schedule/schedule.h"
#include "lower/passes/passes.h"

namespace kroton {
namespace {

using codegen::Combine;

constexpr std::size_t max_nodes_in_a_kernel = 384;
/// More would not fit in registers.
constexpr std::ptrdiff_t max_reductions_in_a_kernel = 6;

std::ptrdiff_t count_reductions(const Kernel& kernel) {
  return std::ranges::count_if(kernel.stores,
                               [](const codegen::Store& store) { return store.combine != Combine::Assign; });
}

bool is_scatter(const Stage& stage) { return !stage.continues.empty(); }

/// Whether `guest` can run at the points at which `host` stores.
bool has_same_domain(const Stage& host_stage, const Stage& guest_stage) {
  const Kernel* host = host_stage.kernel();
  const Kernel* guest = guest_stage.kernel();
  if (host == nullptr || guest == nullptr || host_stage.epoch != guest_stage.epoch) return false;
  if (guest->kind == Kernel::Kind::Scatter) {
    return host->kind == Kernel::Kind::Scatter && host->inner == guest->inner &&
           same_scalars(host->extents, guest->extents);
  }
  if (guest->kind != Kernel::Kind::Loops) return false;
  if (host->kind == Kernel::Kind::Product) {
    return guest->inner == 0 &&
           same_scalars(std::span(host->extents).first(std::popcount(host->outer())), guest->extents);
  }
  const bool reduces_alike = host->inner == 0 || guest->inner == 0 || host->inner == guest->inner;
  return host->kind == Kernel::Kind::Loops && reduces_alike && same_scalars(host->extents, guest->extents);
}

/// The loads that a kernel's vectors take their addresses from.
std::vector<Scalar> loads_of_positions(std::span<const Scalar> accesses) {
  std::vector<Scalar> offsets;
  for (const Scalar access : accesses) offsets.push_back(access.operand(0));
  std::vector<Scalar> loads = codegen::accesses_of(offsets);
  std::erase_if(loads, [](Scalar load) { return load.axes() == 0; });
  return loads;
}

class Fusion {
 public:
  explicit Fusion(StagedVariant& variant) : variant_(variant), stages_(variant.stages), arrays_(variant.arrays.size()) {
    const codegen::Estimator estimate = variant.estimator();
    for (Stage& stage : stages_) {
      Kernel* kernel = stage.kernel();
      if (kernel != nullptr && kernel->kind == Kernel::Kind::Loops && kernel->inner != 0) {
        if (auto product = as_product(*kernel, estimate)) {
          *kernel = std::move(*product);
        } else {
          follow_memory_order(*kernel, estimate);
        }
      }
      accesses_.push_back(stage.accesses());
      for (const Scalar load : loads_of_positions(accesses_.back())) positions_.insert(load.node());
    }
  }

  void run() {
    const std::vector<int> levels = find_levels();
    std::vector<int> order(stages_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int stage) { return std::pair(stages_[stage].epoch, levels[stage]); });
    for (const int stage : order) add(stage);

    // In the order of each kernel's last stage, which `order_stages` takes as its preference.
    std::ranges::sort(groups_, {}, &Group::last_stage);
    stages_.clear();
    for (Group& group : groups_) stages_.push_back(std::move(group.stage));
    drop_unread_stores();
  }

 private:
  struct Group {
    Stage stage;
    std::size_t nodes;
    int last_stage;
  };

  struct ArrayState {
    /// The stage that computes it, if that could hand each element straight to a reader at the same point.
    int forwarding_stage = -1;
    /// The last group that writes it, and the last that reads all of it: of the other kernels, and of the scatters.
    int written_in = -1;
    std::array<int, 2> read_in{-1, -1};
    /// Its element in the group that writes it.
    Scalar element{};
    Scalar offset{};
  };

  /// An address takes a position from memory more cheaply than from a vector's lane.
  bool can_forward(Scalar load) const {
    return load.operand(0).is(arrays_[load.buffer()].offset) && !positions_.contains(load.node());
  }

  std::vector<int> find_levels() {
    std::vector<int> levels(stages_.size());
    std::vector<int> level_of_array(arrays_.size(), -1);
    // The lowest level at which some reader needs the array.
    std::vector<int> needed_at(arrays_.size(), std::numeric_limits<int>::max());
    for (int i = 0; i < std::ssize(stages_); ++i) {
      const Stage& stage = stages_[i];
      const auto distance = [&](Scalar load) {
        return can_forward(load) && has_same_domain(stages_[arrays_[load.buffer()].forwarding_stage], stage) ? 0 : 1;
      };
      for (const BufferId base : stage.continues) levels[i] = std::max(levels[i], level_of_array[base] + 1);
      for (const Scalar load : accesses_[i])
        levels[i] = std::max(levels[i], level_of_array[load.buffer()] + distance(load));
      for (const BufferId base : stage.continues) needed_at[base] = std::min(needed_at[base], levels[i] - 1);
      for (const Scalar load : accesses_[i]) {
        needed_at[load.buffer()] = std::min(needed_at[load.buffer()], levels[i] - distance(load));
      }
      for (const codegen::Store& store : stage.stores()) {
        level_of_array[store.buffer] = std::max(level_of_array[store.buffer], levels[i]);
        if (variant_.arrays[store.buffer].is_pieced) continue;
        const Kernel::Kind kind = stage.kernel()->kind;
        const bool forwards =
            (kind == Kernel::Kind::Loops || kind == Kernel::Kind::Product) && store.combine == Combine::Assign;
        if (forwards) arrays_[store.buffer] = {.forwarding_stage = i, .offset = store.offset};
      }
    }
    // A product waits for its first reader's other inputs, so that the reader can join it.
    for (int i = 0; i < std::ssize(stages_); ++i) {
      if (stages_[i].kernel() == nullptr || stages_[i].kernel()->kind != Kernel::Kind::Product) continue;
      const int needed = needed_at[stages_[i].stores().front().buffer];
      if (needed != std::numeric_limits<int>::max()) levels[i] = needed;
    }
    return levels;
  }

  bool can_join(int group, int stage, std::size_t nodes) const {
    if (group < 0 || !has_same_domain(groups_[group].stage, stages_[stage])) return false;
    if (groups_[group].nodes + nodes > max_nodes_in_a_kernel) return false;
    const auto reductions =
        count_reductions(*groups_[group].stage.kernel()) + count_reductions(*stages_[stage].kernel());
    const auto is_ready = [&](BufferId base) { return arrays_[base].written_in < group; };
    return reductions <= max_reductions_in_a_kernel && std::ranges::all_of(stages_[stage].continues, is_ready) &&
           std::ranges::all_of(accesses_[stage], [&](Scalar load) {
             const int written_in = arrays_[load.buffer()].written_in;
             return written_in < group || (written_in == group && can_forward(load));
           });
  }

  /// -1 if it must start a group of its own.
  int group_to_join(int stage, std::size_t nodes) const {
    int producer = -1;
    for (const Scalar load : accesses_[stage]) producer = std::max(producer, arrays_[load.buffer()].written_in);
    if (can_join(producer, stage, nodes)) return producer;
    int sibling = -1;
    for (const Scalar load : accesses_[stage]) {
      const int reader = arrays_[load.buffer()].read_in[is_scatter(stages_[stage])];
      if (reader > sibling && reads_whole_domain(stage, load) && can_join(reader, stage, nodes)) sibling = reader;
    }
    return sibling;
  }

  bool reads_whole_domain(int stage, Scalar load) const {
    const Kernel* kernel = stages_[stage].kernel();
    return kernel != nullptr && (kernel->kind == Kernel::Kind::Loops || is_scatter(stages_[stage])) &&
           load.axes() == kernel->all_axes();
  }

  void add(int number) {
    Stage stage = stages_[number];
    const std::size_t nodes = codegen::nodes_of(stage.expressions()).size();
    int group = group_to_join(number, nodes);
    if (group < 0) {
      group = static_cast<int>(groups_.size());
      groups_.push_back({stage, nodes, number});
    } else {
      join(group, stage);
      groups_[group].nodes += nodes;
      groups_[group].last_stage = std::max(groups_[group].last_stage, number);
    }
    for (const Scalar load : accesses_[number]) {
      int& read_in = arrays_[load.buffer()].read_in[is_scatter(stage)];
      if (reads_whole_domain(number, load)) read_in = std::max(read_in, group);
    }
    for (const codegen::Store& store : stage.stores()) {
      ArrayState& array = arrays_[store.buffer];
      array.written_in = std::max(array.written_in, group);
      array.element = store.value;
    }
  }

  void join(int group, Stage& stage) {
    codegen::ScalarRewriter forward(
        [&](Scalar x) {
          return x.accesses_buffer() && arrays_[x.buffer()].written_in == group ? arrays_[x.buffer()].element : x;
        },
        [](Scalar x) { return x.reads_memory(); });
    stage.transform_expressions(forward);
    Stage& host = groups_[group].stage;
    host.kernel()->inner |= stage.kernel()->inner;
    host.kernel()->stores.insert(host.kernel()->stores.end(), stage.stores().begin(), stage.stores().end());
    host.continues.insert(host.continues.end(), stage.continues.begin(), stage.continues.end());
    host.computes.insert(host.computes.end(), stage.computes.begin(), stage.computes.end());
  }

  void drop_unread_stores() {
    std::vector<bool> is_read(arrays_.size());
    for (const BufferId result : variant_.results) is_read[result] = true;
    for (const Stage& stage : stages_) {
      for (const BufferId array : stage.dependencies()) is_read[array] = true;
    }
    for (Stage& stage : stages_) {
      if (stage.kernel() == nullptr) continue;
      std::erase_if(stage.kernel()->stores, [&](const codegen::Store& store) { return !is_read[store.buffer]; });
      if (stage.kernel()->kind == Kernel::Kind::Loops && count_reductions(*stage.kernel()) == 0)
        stage.kernel()->inner = 0;
    }
    std::erase_if(stages_, [](const Stage& stage) { return stage.kernel() != nullptr && stage.stores().empty(); });
  }

  StagedVariant& variant_;
  std::vector<Stage>& stages_;
  std::vector<std::vector<Scalar>> accesses_;
  std::unordered_set<const codegen::ScalarNode*> positions_;
  std::vector<ArrayState> arrays_;
  std::vector<Group> groups_;
};

}  // namespace

void fuse_stages(StagedVariant& variant) { Fusion(variant).run(); }

}  // namespace kroton
