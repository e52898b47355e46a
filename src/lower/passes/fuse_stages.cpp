// Fusion. Each stage gets a level: the fewest kernels that must finish before it can start. Taken level by level, a
// stage then joins the kernel that computes its input, or one that reads the same memory, if that kernel runs late
// enough.

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include "codegen/schedule/axes.h"
#include "codegen/schedule/product_axes.h"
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
  if (host == nullptr || guest == nullptr) return false;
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

/// What the fusion of one run needs to know of the whole variant.
struct Surroundings {
  /// The loads that some kernel takes addresses from.
  std::unordered_set<const codegen::ScalarNode*> positions;
  /// For each array, the level of the last stage so far that writes it, or -1.
  std::vector<int> array_levels;
};

/// Fuses one run of stages.
class Fusion {
 public:
  Fusion(StagedVariant& variant, Surroundings& surroundings, StageList stages)
      : variant_(variant), surroundings_(surroundings), stages_(std::move(stages)) {
    for (const Stage& stage : stages_) accesses_.push_back(stage.accesses());
  }

  StageList run() {
    std::vector<int> levels = find_levels();
    delay_products(levels);
    std::vector<int> order(stages_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int stage) { return levels[stage]; });
    for (const int stage : order) add(stage);

    // In the order of each kernel's last stage, which `order_stages` takes as its preference.
    std::ranges::sort(groups_, {}, &Group::last_stage);
    StageList fused;
    for (Group& group : groups_) fused.push_back(std::move(group.stage));
    return fused;
  }

 private:
  /// Stages that have become one kernel.
  struct Group {
    Stage stage;
    std::size_t nodes;
    int last_stage;
  };

  struct ArrayState {
    /// The stage that computes it, if that stage could hand each element straight to a reader at the same point.
    int forwarding_stage = -1;
    /// The lowest level at which some reader needs it.
    int needed_at = std::numeric_limits<int>::max();
    /// The last group that writes it.
    int written_in = -1;
    /// The last group that reads all of it: first among the plain kernels, and then among the scatters.
    std::array<int, 2> read_in{-1, -1};
    /// Its element in the group that writes it.
    Scalar element{};
    Scalar offset{};
  };

  /// An address takes a position from memory more cheaply than from a vector's lane.
  bool can_forward(Scalar load) {
    return load.operand(0).is(arrays_[load.buffer()].offset) && !surroundings_.positions.contains(load.node());
  }

  /// Each array that the stage reads, and by how many levels it must come before the stage.
  std::vector<std::pair<BufferId, int>> inputs_of(int stage) {
    std::vector<std::pair<BufferId, int>> inputs;
    for (const BufferId array : stages_[stage].whole_reads()) inputs.emplace_back(array, 1);
    for (const Scalar load : accesses_[stage]) {
      const bool may_join =
          can_forward(load) && has_same_domain(stages_[arrays_[load.buffer()].forwarding_stage], stages_[stage]);
      inputs.emplace_back(load.buffer(), may_join ? 0 : 1);
    }
    return inputs;
  }

  std::vector<int> find_levels() {
    std::vector<int> levels(stages_.size());
    std::vector<int>& array_levels = surroundings_.array_levels;
    for (int i = 0; i < std::ssize(stages_); ++i) {
      const std::vector<std::pair<BufferId, int>> inputs = inputs_of(i);
      for (const auto& [array, distance] : inputs) levels[i] = std::max(levels[i], array_levels[array] + distance);
      for (const auto& [array, distance] : inputs)
        arrays_[array].needed_at = std::min(arrays_[array].needed_at, levels[i] - distance);
      for (const BufferId array : stages_[i].writes()) array_levels[array] = std::max(array_levels[array], levels[i]);
      for (const codegen::Store& store : stages_[i].stores()) {
        const Kernel::Kind kind = stages_[i].kernel()->kind;
        const bool is_pointwise = (kind == Kernel::Kind::Loops || kind == Kernel::Kind::Product) &&
                                  store.combine == Combine::Assign && !variant_.arrays[store.buffer].is_pieced;
        if (is_pointwise) arrays_[store.buffer] = {.forwarding_stage = i, .offset = store.offset};
      }
    }
    return levels;
  }

  /// A product waits for the other inputs of its first reader, so that the reader can join it.
  void delay_products(std::vector<int>& levels) {
    for (int i = 0; i < std::ssize(stages_); ++i) {
      if (stages_[i].kernel() == nullptr || stages_[i].kernel()->kind != Kernel::Kind::Product) continue;
      const int needed = arrays_[stages_[i].stores().front().buffer].needed_at;
      if (needed != std::numeric_limits<int>::max()) levels[i] = needed;
    }
  }

  bool can_join(int group, int stage, std::size_t nodes) {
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
  int group_to_join(int stage, std::size_t nodes) {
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
    for (const BufferId array : stage.writes()) arrays_[array].written_in = std::max(arrays_[array].written_in, group);
    for (const codegen::Store& store : stage.stores()) arrays_[store.buffer].element = store.value;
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
    host.kernel()->has_sorted_places &= stage.kernel()->has_sorted_places;
    host.continues.insert(host.continues.end(), stage.continues.begin(), stage.continues.end());
    host.computes.insert(host.computes.end(), stage.computes.begin(), stage.computes.end());
    for (const auto& [array, check] : stage.checked_reads) {
      // A forwarded element is made of the host's own reads.
      const bool is_forwarded = arrays_[array].written_in == group;
      for (const BufferId read : is_forwarded ? host.reads() : std::vector{array}) host.add_checked_read(read, check);
    }
  }

  StagedVariant& variant_;
  Surroundings& surroundings_;
  StageList stages_;
  std::vector<std::vector<Scalar>> accesses_;
  std::unordered_map<BufferId, ArrayState> arrays_;
  std::vector<Group> groups_;
};

/// Makes a reduction a product if it is one, and otherwise has it go through memory in order.
void choose_form(Kernel& reduction, StagedVariant& variant) {
  if (auto product = as_product(reduction, variant.options.target, variant.estimator())) {
    reduction = std::move(*product);
  } else {
    follow_memory_order(reduction, variant.estimator());
  }
}

}  // namespace

void fuse_stages(StagedVariant& variant) {
  Surroundings surroundings{{}, std::vector(variant.arrays.size(), -1)};
  variant.for_each_stage([&](Stage& stage) {
    Kernel* kernel = stage.kernel();
    if (kernel != nullptr && kernel->kind == Kernel::Kind::Loops && kernel->inner != 0) choose_form(*kernel, variant);
    for (const Scalar load : loads_of_positions(stage.accesses())) surroundings.positions.insert(load.node());
  });
  variant.rewrite_runs([&](StageList run, StagedVariant::Loops /*loops*/) {
    return Fusion(variant, surroundings, std::move(run)).run();
  });
  variant.remove_dead_stores();
  variant.form = StagedVariant::Form::Fused;
}

}  // namespace kroton
