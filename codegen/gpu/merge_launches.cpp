// Merges the launches of each run of commands. A merged launch has *strands* side by side, each with blocks of its own.
// A strand is either one of the original launches, or a sequence of tiny launches that a single block does in turn. A
// launch moves ahead of other commands to join a merged launch, if it neither needs nor disturbs them.

#include <algorithm>
#include <deque>
#include <list>
#include <utility>

#include "codegen/gpu/launch.h"
#include "codegen/gpu/merging.h"

namespace kroton::codegen::gpu {
namespace {

/// A launch of more blocks keeps the GPU busy by itself, and would only suffer from the others' need for registers.
constexpr std::int64_t max_blocks = 4096;
constexpr int max_threads = 256;
/// A kernel's parameters may take 4 KB.
constexpr std::size_t max_parameters = 500;
/// The assembler's time grows faster than the size of a kernel.
constexpr std::size_t max_nodes = 16'000;
/// How far ahead a launch may move. Its results need memory for that much longer.
constexpr std::size_t max_distance = 24;

/// The alias sets that some work uses.
struct Footprint {
  bool conflicts_with(const Footprint& other) const {
    return std::ranges::any_of(written, [&](BufferId root) { return other.used.contains(root); }) ||
           std::ranges::any_of(used, [&](BufferId root) { return other.written.contains(root); });
  }
  void add(const Footprint& other) {
    used.insert(other.used.begin(), other.used.end());
    written.insert(other.written.begin(), other.written.end());
  }

  std::set<BufferId> used;
  std::set<BufferId> written;
};

struct Strand {
  std::vector<Launch> launches;
  Footprint footprint;
  std::size_t symbols = 0;
  std::size_t nodes = 0;
  /// Whether a single block could do it all.
  bool is_tiny = false;
};

/// A merged launch, or a call of a library.
struct Group {
  std::optional<Command> library_call{};
  std::list<Strand> strands{};
  Footprint footprint{};
  /// An upper bound, which allows each strand a symbol for its first block.
  std::size_t symbols = 0;
  std::size_t nodes = 0;
  bool is_open = true;
};

class LaunchMerger {
 public:
  explicit LaunchMerger(const ScheduleContext& context)
      : context_(context), program_(context.program), commands_(std::exchange(program_.commands, {})) {}

  void run() {
    for (Step& step : std::exchange(program_.steps, {})) {
      const auto* command = std::get_if<Command>(&step);
      if (std::optional<Launch> launch = take_launch(step, commands_)) {
        add(strand_of(std::move(*launch), command->values.size()));
      } else if (command != nullptr && is_library_call(commands_[command->number])) {
        add_library_call(*command);
      } else {
        give_all_but(0);
        if (command != nullptr) {
          give(commands_[command->number], *command, program_);
        } else {
          program_.steps.push_back(std::move(step));
        }
      }
      give_all_but(max_distance);
    }
    give_all_but(0);
  }

 private:
  /// Stands for the libraries' success in a footprint. No shared variable may change before a call that can fail.
  static constexpr BufferId success = -1;

  static bool is_library_call(const DeviceCommand& command) {
    return std::holds_alternative<MatrixProduct>(command) || std::holds_alternative<LibraryConvolution>(command);
  }

  BufferId root_of(BufferId id) const { return program_.buffers[id].root; }

  Strand strand_of(Launch launch, std::size_t symbols) const {
    const BlockContents contents = contents_of(launch.body);
    Strand strand{{}, {}, symbols, nodes_of(contents.expressions).size()};
    for (const BufferId id : contents.buffers) {
      const Buffer::Storage storage = program_.buffers[id].storage;
      if (storage == Buffer::Storage::Local || storage == Buffer::Storage::Shared) continue;
      strand.footprint.used.insert(root_of(id));
      if (!contents.written.contains(id)) continue;
      strand.footprint.written.insert(root_of(id));
      if (context_.is_in_leaf(id)) strand.footprint.used.insert(success);
    }
    const std::optional<std::int64_t> blocks = launch.blocks.as_integer();
    strand.is_tiny = blocks == 1 || (blocks == 2 && std::ranges::none_of(launch.body, has_barrier));
    strand.launches.push_back(std::move(launch));
    return strand;
  }

  void add_library_call(const Command& command) {
    Group& group = groups_.emplace_back(Group{.library_call = command, .is_open = false});
    group.footprint.written = {root_of(command.buffers.back()), success};
    for (const BufferId id : command.buffers) group.footprint.used.insert(root_of(id));
  }

  static bool has_room(const Group& group, const Strand& strand) {
    const std::size_t parameters =
        group.footprint.used.size() + group.symbols + strand.footprint.used.size() + strand.symbols;
    return group.is_open && parameters <= max_parameters && group.nodes + strand.nodes <= max_nodes;
  }

  void add(Strand strand) {
    const Launch& launch = strand.launches.front();
    const bool may_merge = launch.threads <= max_threads && context_.estimate(launch.blocks) <= max_blocks;
    auto group = groups_.end();
    if (may_merge) {
      while (group != groups_.begin() && !strand.footprint.conflicts_with(std::prev(group)->footprint)) --group;
      if (group != groups_.begin() && can_follow(*std::prev(group), strand)) --group;
      group = std::find_if(group, groups_.end(), [&](const Group& one) { return has_room(one, strand); });
    }
    join(group != groups_.end() ? *group : groups_.emplace_back(Group{.is_open = may_merge}), std::move(strand));
  }

  /// Whether one block can do the new strand after all those of the group that it depends on.
  static bool can_follow(const Group& group, const Strand& strand) {
    // Strands that could run side by side then run in turn, which is worth it only for a few.
    constexpr std::ptrdiff_t max_joined = 4;
    const auto conflicts = [&](const Strand& other) { return strand.footprint.conflicts_with(other.footprint); };
    return strand.is_tiny && std::ranges::count_if(group.strands, conflicts) <= max_joined &&
           std::ranges::all_of(group.strands, [&](const Strand& other) { return other.is_tiny || !conflicts(other); });
  }

  static void join(Group& group, Strand strand) {
    group.footprint.add(strand.footprint);
    group.symbols += strand.symbols;
    group.nodes += strand.nodes;
    const Footprint own = strand.footprint;
    for (auto other = group.strands.begin(); other != group.strands.end();) {
      if (!own.conflicts_with(other->footprint)) {
        ++other;
        continue;
      }
      strand.footprint.add(other->footprint);
      std::ranges::move(other->launches, std::inserter(strand.launches, strand.launches.begin()));
      other = group.strands.erase(other);
    }
    group.strands.push_back(std::move(strand));
  }

  void give_all_but(std::size_t kept) {
    for (; groups_.size() > kept; groups_.pop_front()) {
      if (const std::optional<Command>& call = groups_.front().library_call) {
        give(commands_[call->number], *call, program_);
      } else {
        give(merged(std::move(groups_.front().strands)), program_);
      }
    }
  }

  Launch merged(std::list<Strand> strands) {
    Launch all{strands.front().launches.front().blocks.like(0), 1, {}, Effort::Full};
    for (const Strand& strand : strands) {
      for (const Launch& launch : strand.launches) {
        all.threads = std::max(all.threads, launch.threads);
        all.effort = std::max(all.effort, launch.effort);
      }
    }
    // A block that has a sequence to do takes longest, so it should start first.
    strands.sort([](const Strand& a, const Strand& b) { return a.launches.size() > b.launches.size(); });
    std::vector<std::pair<Scalar, Block>> bodies;
    for (Strand& strand : strands) {
      const Scalar first = as_parameter(all.blocks);
      all.blocks = first + (strand.launches.size() > 1 ? first.like(1) : strand.launches.front().blocks);
      bodies.emplace_back(first, body_of(std::move(strand), all.threads, first));
    }
    all.body = chosen_by_block(bodies);
    return all;
  }

  /// Has the host compute a value that every thread would otherwise compute.
  Scalar as_parameter(Scalar value) {
    if (value.is_constant()) return value;
    const int symbol = context_.new_symbol();
    program_.steps.emplace_back(Bind{symbol, value});
    return value.pool().symbol(symbol);
  }

  static Block body_of(Strand strand, int threads, Scalar first_block) {
    Block body;
    if (strand.launches.size() == 1) {
      body = with_threads(std::move(strand.launches.front()), threads);
      replace_task(body, first_block.pool().index(task_axis) - first_block);
      return body;
    }
    // The loops in a fork's kernel use the first axes.
    for (Launch& launch : strand.launches)
      std::ranges::move(in_one_block(std::move(launch), threads, first_schedule_axis - 1), std::back_inserter(body));
    return body;
  }

  /// Each block finds its strand by bisection. The strands come with the numbers of their first blocks.
  static Block chosen_by_block(std::span<std::pair<Scalar, Block>> bodies) {
    if (bodies.size() == 1) return std::move(bodies.front().second);
    const std::size_t half = bodies.size() / 2;
    const Scalar is_early = bodies[half].first.pool().index(task_axis) < bodies[half].first;
    return {When{is_early, chosen_by_block(bodies.first(half))},
            When{~is_early, chosen_by_block(bodies.subspan(half))}};
  }

  const ScheduleContext& context_;
  Program& program_;
  std::vector<DeviceCommand> commands_;
  /// The latest groups of the present run, which have not been given yet.
  std::deque<Group> groups_;
};

}  // namespace

void merge_launches(const ScheduleContext& context) { LaunchMerger(context).run(); }

}  // namespace kroton::codegen::gpu
