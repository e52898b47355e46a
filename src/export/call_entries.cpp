// Builds the entries that handle a call: `run`, and `measure`, which is the first part of `run`.

#include <fmt/format.h>

#include <algorithm>

#include "codegen/ir/analysis.h"
#include "codegen/ir/arithmetic.h"
#include "export/entries.h"
#include "export/workspace.h"
#include "graph/site.h"

namespace kroton {
namespace {

using LeafRole = ExportPlan::LeafRole;

constexpr int extent_bytes = size_of(DType::Int64);

/// The table slots of the data-dependent results that some loop may enlarge. Any other result knows its final size when
/// it first asks for memory.
std::set<int> slots_grown_in_loops(std::span<const codegen::Step> steps) {
  std::set<int> slots;
  std::vector<bool> is_in_loop{false};
  for (const codegen::Step& step : steps) {
    if (std::holds_alternative<codegen::If>(step) || std::holds_alternative<codegen::Fork>(step))
      is_in_loop.push_back(bool{is_in_loop.back()});
    if (std::holds_alternative<codegen::Repeat>(step)) is_in_loop.push_back(true);
    if (std::holds_alternative<codegen::End>(step)) is_in_loop.pop_back();
    if (const auto* allocate = std::get_if<codegen::Allocate>(&step); allocate != nullptr && is_in_loop.back())
      slots.insert(allocate->slot);
  }
  return slots;
}

class CallEntry {
 public:
  CallEntry(EntryBuilder& builder, const ExportParts& parts, std::string_view suffix)
      : builder_(builder),
        plan_(parts.plan),
        lowered_(plan_.lowered),
        interface_(parts.interface),
        persistent_(parts.persistent),
        call_(builder.begin(interface_.name + std::string(suffix), 1).front()),
        workspace_(builder, call_, interface_) {}

  /// Checks the extents, and reports to the caller all the sizes that follow from them.
  void measure() {
    builder_.report_to(call_ + interface_.at.error);
    if (interface_.has_state()) {
      state_ = builder_.read_pointer(call_ + interface_.at.state);
      builder_.require(is_usable(state_, interface_.state.alignment()), Status::Argument,
                       "state is null or misaligned");
    }
    read_extents();
    for (const codegen::Bind& bind : lowered_.program.derived) builder_.add(bind);
    check_guards();
    builder_.use_arena(workspace_.take(lowered_.pool->symbol(lowered_.arena_bytes_symbol)));
    const std::set<int> grown_in_loops = slots_grown_in_loops(plan_.main_steps());
    for (int i = 0; i < std::ssize(lowered_.results); ++i) add_result(i, grown_in_loops);
    workspace_.report();
  }

  void run() {
    for (const Result& result : results_) {
      if (!result.plan.is_data_dependent) check_capacity(result, result.count);
    }
    workspace_.check();
    find_memory();
    builder_.use_threads(builder_.read_pointer(call_ + interface_.at.parallel_for),
                         builder_.read_pointer(call_ + interface_.at.context));
    for (auto rest = plan_.main_steps(); !rest.empty();) {
      const auto steps =
          std::holds_alternative<codegen::Fork>(rest.front()) ? codegen::whole_block(rest) : rest.first(1);
      point_at_persistent_memory(steps);
      for (const codegen::Step& step : steps) add_step(step);
      rest = rest.subspan(steps.size());
    }
    for (const Result& result : results_) {
      if (result.plan.is_data_dependent) report_size(result);
    }
    for (const Result& result : results_) {
      if (result.plan.is_data_dependent) check_capacity(result, result.count);
    }
    for (const Result& result : results_) commit(result);
  }

 private:
  struct Result {
    const ResultPlan& plan;
    const CTensor& tensor;
    bool is_update;
    /// The address of the struct that has the result's members.
    Scalar owner;
    std::vector<Scalar> shape;
    Scalar count;
    /// Whether kernels write the result straight into the caller's memory. Otherwise it is copied there at the end.
    bool is_direct = false;
    /// Where the result is computed before that copy, if its size is shape-derived.
    Scalar back_buffer{};
  };

  struct Region {
    Scalar address;
    Scalar bytes;
  };

  Scalar count_of(std::span<const Scalar> shape) const {
    Scalar count = builder_.integer(1);
    for (const Scalar extent : shape) count = count * extent;
    return count;
  }

  Scalar owner_of(int leaf) const { return plan_.leaves[leaf].role == LeafRole::Input ? call_ : state_; }

  Scalar address_of(const CTensor& tensor, Scalar owner) {
    const bool is_inline = owner.is(state_) && !tensor.shape;
    return is_inline ? owner + tensor.data : builder_.read_pointer(owner + tensor.data);
  }

  Scalar capacity_of(const CTensor& tensor, Scalar owner) {
    return min(max(builder_.read_integer(owner + *tensor.capacity), 0), max_elements);
  }

  void read_extents() {
    std::vector<std::string> names;
    for (int leaf = 0; leaf < std::ssize(plan_.leaves); ++leaf) {
      const CTensor& tensor = interface_.leaves[leaf];
      const std::string message = tensor.name + "_shape is negative or too large";
      ExtentList shape;
      for (const Scalar exported : lowered_.leaf_shapes[leaf]) {
        const Scalar extent =
            tensor.shape ? builder_.read_integer(owner_of(leaf) + (*tensor.shape + std::ssize(shape) * extent_bytes))
                         : exported;
        builder_.require((extent >= 0) & (extent <= max_elements), Status::Shape, message);
        const auto symbol = static_cast<int>(names.size());
        builder_.add(codegen::Bind{symbol, extent});
        const std::string& name = names.emplace_back(fmt::format("{}_shape[{}]", tensor.name, shape.size()));
        guard_messages_[(lowered_.pool->symbol(symbol) == exported).node()] =
            fmt::format("{} is not {}", name,
                        exported.is_constant() ? std::to_string(*exported.as_integer()) : names[exported.payload()]);
        shape.emplace_back(extent);
      }
      builder_.require(cast(within_element_limit(shape).in(*lowered_.pool), DType::Bool), Status::Shape, message);
      if (!tensor.capacity) continue;
      builder_.require(product(shape).in(*lowered_.pool) <= capacity_of(tensor, state_), Status::Argument,
                       tensor.name + "_shape is larger than its capacity");
    }
  }

  void check_guards() {
    codegen::ScalarMap<const codegen::Check*> required;
    for (const codegen::Check& check : lowered_.requirements) required.emplace(check.holds.node(), &check);
    for (const Scalar guard : lowered_.program.guards) {
      if (const auto check = required.find(guard.node()); check != required.end()) {
        add_check(*check->second);
      } else {
        const auto message = guard_messages_.find(guard.node());
        builder_.require(guard, Status::Shape,
                         message != guard_messages_.end()
                             ? message->second
                             : "the shapes need another pattern of stretched axes than the one exported");
      }
    }
  }

  void add_check(const codegen::Check& check) {
    const CheckReport& report = lowered_.checks[check.number];
    const Site site(report.place.node->origin());
    constexpr std::array statuses{Status::Shape, Status::Index, Status::Value};
    builder_.require(check.holds, statuses.at(static_cast<std::size_t>(report.failure.kind)), text_of(report.failure));
  }

  void add_result(int number, const std::set<int>& grown_in_loops) {
    const ResultPlan& plan = lowered_.results[number];
    const std::optional<int> leaf = plan_.graph.updated_leaves[number];
    std::vector<Scalar> shape = lowered_.result_shapes[number];
    for (int axis = 0; plan.is_data_dependent && axis < std::ssize(shape); ++axis)
      shape[axis] = lowered_.pool->symbol(plan.first_symbol + axis);
    Result& result = results_.emplace_back(Result{plan, leaf ? interface_.leaves[*leaf] : interface_.outputs[number],
                                                  leaf.has_value(), leaf ? state_ : call_, shape, count_of(shape)});
    result.is_direct = plan.in_place || (!result.is_update && !grown_in_loops.contains(plan.slot));
    if (plan.is_data_dependent) {
      if (result.is_direct) dynamic_outputs_.emplace(plan.slot, number);
      builder_.write_integer(result.owner + *result.tensor.needed, builder_.integer(0));
      return;
    }
    if (!result.is_direct) result.back_buffer = workspace_.take(result.count * size_of(result.tensor.dtype));
    report_size(result);
  }

  void report_size(const Result& result) {
    if (result.tensor.needed) builder_.write_integer(result.owner + *result.tensor.needed, result.count);
    if (!result.is_update) write_shape(result);
  }

  void write_shape(const Result& result) {
    for (int axis = 0; result.tensor.shape && axis < std::ssize(result.shape); ++axis)
      builder_.write_integer(result.owner + (*result.tensor.shape + axis * extent_bytes), result.shape[axis]);
  }

  void check_capacity(const Result& result, Scalar count) {
    if (!result.tensor.capacity) return;
    const std::string& name = result.tensor.name;
    builder_.require(count <= capacity_of(result.tensor, result.owner), Status::Capacity,
                     name + "_capacity is less than " + name + "_needed");
  }

  /// The caller's memory for a tensor. The entry checks that the address is not null and is aligned for the elements.
  Region region_of(const CTensor& tensor, Scalar owner, Scalar count) {
    const Region region{address_of(tensor, owner), count * size_of(tensor.dtype)};
    if (!owner.is(state_) || tensor.shape)
      builder_.require(is_usable(region.address, size_of(tensor.dtype)) | (count == 0), Status::Argument,
                       tensor.name + " is null or misaligned");
    return region;
  }

  void find_memory() {
    std::vector<Region> written{{workspace_.address, max(workspace_.bytes, 0)}};
    std::vector<Region> read;
    if (interface_.has_state()) written.push_back({state_, builder_.integer(interface_.state.bytes())});
    for (int leaf = 0; leaf < std::ssize(plan_.leaves); ++leaf) {
      const CTensor& tensor = interface_.leaves[leaf];
      const LeafRole role = plan_.leaves[leaf].role;
      if (role != LeafRole::Input && role != LeafRole::State) continue;
      const Region region = region_of(
          tensor, owner_of(leaf), tensor.capacity ? capacity_of(tensor, state_) : count_of(lowered_.leaf_shapes[leaf]));
      if (role == LeafRole::Input) {
        read.push_back(region);
      } else if (tensor.capacity) {
        // State without a capacity lies inside the state struct, which is listed already.
        written.push_back(region);
      }
      builder_.add(codegen::Point{leaf, region.address});
    }
    for (const Result& result : results_) {
      if (!result.is_update) {
        written.push_back(region_of(result.tensor, call_,
                                    result.plan.is_data_dependent ? capacity_of(result.tensor, call_) : result.count));
        if (result.is_direct) builder_.add(codegen::Point{result.plan.slot, written.back().address});
      }
      if (result.back_buffer.defined()) builder_.add(codegen::Point{result.plan.slot, result.back_buffer});
      if (result.plan.is_data_dependent && !result.is_direct) workspace_.add_growing(result.plan.slot);
    }
    for (const codegen::Step& step : plan_.main_steps()) {
      const auto* allocate = std::get_if<codegen::Allocate>(&step);
      if (allocate != nullptr && !dynamic_outputs_.contains(allocate->slot)) workspace_.add_growing(allocate->slot);
    }
    if (interface_.has_weights()) read.push_back(find_prepared());
    check_no_overlap(written, read);
  }

  Region find_prepared() {
    const Scalar prepared = builder_.read_pointer(call_ + interface_.at.prepared);
    builder_.require(prepared != 0, Status::Argument, "prepared is null");
    prepared_ = builder_.variable(aligned(prepared));
    builder_.require(builder_.read_integer(prepared_) == stamp_for(prepared, persistent_), Status::Argument,
                     "the weights have not been prepared at this address");
    return {prepared, builder_.integer(persistent_.prepared_bytes)};
  }

  /// Makes the entry fail if a written region overlaps any other region.
  void check_no_overlap(std::vector<Region> written, const std::vector<Region>& read) {
    const std::int64_t written_count = std::ssize(written);
    written.insert(written.end(), read.begin(), read.end());
    // Region i begins at bound 2 i, and ends at bound 2 i + 1.
    std::vector<Scalar> bounds;
    for (const Region& region : written) bounds.insert(bounds.end(), {region.address, region.address + region.bytes});
    const auto bound = builder_.list(bounds);
    builder_.repeat(written_count, [&](Scalar i) {
      builder_.repeat(std::ssize(written), [&](Scalar j) {
        const Scalar overlap = min(bound(2 * i + 1), bound(2 * j + 1)) - max(bound(2 * i), bound(2 * j));
        builder_.require((i == j) | (overlap <= 0), Status::Argument,
                         "an output, the state or the workspace overlaps other memory of the call");
      });
    });
  }

  /// Each address is set just before the steps that use it, so that it is not live through the whole call.
  void point_at_persistent_memory(std::span<const codegen::Step> steps) {
    for (const int slot : slots_used(lowered_.program, steps)) {
      if (persistent_.baked.contains(slot))
        builder_.add(codegen::Point{slot, builder_.baked(persistent_.baked.at(slot))});
      if (persistent_.prepared.contains(slot))
        builder_.add(codegen::Point{slot, prepared_ + persistent_.prepared.at(slot)});
    }
  }

  void add_step(const codegen::Step& step) {
    if (const auto* check = std::get_if<codegen::Check>(&step)) return add_check(*check);
    const auto* allocate = std::get_if<codegen::Allocate>(&step);
    if (allocate == nullptr) return builder_.add(step);
    if (!dynamic_outputs_.contains(allocate->slot)) return workspace_.grow(allocate->slot, allocate->bytes);
    const Result& output = results_[dynamic_outputs_.at(allocate->slot)];
    const Scalar count = allocate->bytes / size_of(output.tensor.dtype);
    builder_.write_integer(call_ + *output.tensor.needed, count);
    check_capacity(output, count);
  }

  void commit(const Result& result) {
    if (!result.is_direct) {
      const Scalar computed =
          result.plan.is_data_dependent ? workspace_.address_of(result.plan.slot) : result.back_buffer;
      builder_.copy(address_of(result.tensor, result.owner), computed, result.count * size_of(result.tensor.dtype));
    }
    if (result.is_update) write_shape(result);
  }

  EntryBuilder& builder_;
  const ExportPlan& plan_;
  const LoweredVariant& lowered_;
  const CInterface& interface_;
  const PersistentMemory& persistent_;
  /// The addresses of the caller's structs.
  Scalar call_;
  Scalar state_;
  Scalar prepared_;
  WorkspaceLayout workspace_;
  std::vector<Result> results_;
  /// Maps the table slot of each data-dependent output that goes straight into the caller's memory to the output's
  /// number.
  std::map<int, int> dynamic_outputs_;
  codegen::ScalarMap<std::string> guard_messages_;
};

}  // namespace

void add_measure(EntryBuilder& builder, const ExportParts& parts) { CallEntry(builder, parts, "_measure").measure(); }

void add_run(EntryBuilder& builder, const ExportParts& parts) {
  CallEntry entry(builder, parts, "_run");
  entry.measure();
  entry.run();
}

std::optional<std::int64_t> fixed_workspace_bytes(const ExportPlan& plan) {
  const LoweredVariant& lowered = plan.lowered;
  if (plan.allocates()) return std::nullopt;
  Scalar bytes = std::ranges::find(lowered.program.derived, lowered.arena_bytes_symbol, &codegen::Bind::symbol)->value;
  for (int i = plan.graph.output_count; i < std::ssize(lowered.results); ++i) {
    Scalar back_buffer =
        lowered.pool->integer(lowered.results[i].in_place ? 0 : size_of(plan.graph.results[i].dtype()));
    for (const Scalar extent : lowered.result_shapes[i]) back_buffer = back_buffer * extent;
    bytes = bytes + aligned(back_buffer);
  }
  return (bytes + WorkspaceLayout::slack).as_integer();
}

}  // namespace kroton
