#pragma once

// The lowest of Kroton's own levels, which the emitter turns into LLVM IR: buffers, symbols, and a list of steps, most
// of which are loop nests. docs/ir-programs.md shows one in print.

#include <array>
#include <functional>
#include <optional>
#include <set>
#include <variant>
#include <vector>

#include "codegen/ir/arithmetic.h"
#include "codegen/ir/convolution.h"

namespace kroton::codegen {

inline constexpr int cache_line_bytes = 64;

struct Buffer {
  enum class Storage : std::uint8_t {
    Table,   ///< At the address in entry `slot` of the caller's table.
    Arena,   ///< At `offset` bytes into the arena.
    Stack,   ///< Small, in the entry's frame, where it may end up in registers.
    Local,   ///< In the frame of one task of one nest, or of one thread of a GPU.
    Shared,  ///< On a GPU, at `offset` bytes into the memory of one block of threads.
  };

  DType dtype = DType::Float64;
  Scalar count{};
  /// The buffer whose memory this one uses: itself, or another one that is its own root.
  BufferId root = 0;
  Storage storage = Storage::Arena;
  int slot = 0;
  Scalar offset{};
  /// If defined, each part of a `Fork` sees the buffer from its own multiple of this on.
  Scalar part_stride{};
  /// If set, the multiple is the thread's and not the part's, so that a thread's next part finds the memory cached.
  bool is_per_thread = false;
  /// If set, it is in a subprogram's own table, which is the arguments of the `Call`.
  bool is_parameter = false;
  /// A hint that it holds bools of which very few are true, such as those that mark the maxima of long rows.
  bool is_rarely_true = false;
};

struct Assignment {
  BufferId buffer;
  Scalar offset;
  Scalar value;
  /// Adds to what is there, lane after lane.
  bool adds = false;
};

struct Statement;
using Block = std::vector<Statement>;

/// Computes every value for each lane, and only then stores them.
struct Write {
  int lanes;
  std::vector<Assignment> assignments;
  /// If set, there are as many assignments as lanes, a power of two, and assignment i stores lane i of every value.
  bool transposes = false;
};

/// Runs the body with the index along `axis` at begin, begin + step, ... while it is below end.
struct Loop {
  int axis;
  Scalar begin;
  Scalar end;
  std::int64_t step;
  Block body;
  /// If it is defined and holds after the body has run, the loop ends early.
  Scalar stop{};
  /// If set, the body's writes of `step` lanes touch no memory in the lanes whose index would reach `end`. Such a lane
  /// loads what lane 0 does.
  bool is_masked = false;
};

/// Runs the body if the condition holds in any lane.
struct When {
  Scalar condition;
  Block body;
  int lanes = 1;
};

/// A hint that an element will be wanted. It may lie outside the buffer.
struct Prefetch {
  BufferId buffer;
  Scalar offset;
};

/// On a GPU, waits for all the threads of the block. The loops and conditions around it must be the same in all of
/// them. A thread's locals do not survive it, and a load may give another value after it.
struct Barrier {};

struct Statement : std::variant<Write, Loop, When, Prefetch, Barrier> {
  using variant::variant;
};

/// How much code a function may take. The larger the program, the less each gets.
enum class Effort : std::uint8_t {
  Full,
  Compact,  ///< No unrolling, and math is called in place of being inlined.
  Minimal,  ///< Also no IR passes, and LLVM's fast instruction selection.
};

/// The index along this axis is the number of the task.
inline constexpr int task_axis = first_schedule_axis;

/// And along this one, that of a GPU's thread within its block, which is a task.
inline constexpr int thread_axis = lane_axis - 1;

/// A scheduled kernel. Its tasks are independent, and may run on any threads in any order.
struct Nest {
  Scalar tasks{};
  Block body{};
  /// Every buffer that it reads or writes, but for locals.
  std::vector<BufferId> buffers{};
  /// Whether it does so little that a call would cost as much.
  bool is_tiny = false;
  Effort effort = Effort::Full;
};

/// Gives a symbol its value.
struct Bind {
  int symbol;
  Scalar value;
};

/// Unless the condition holds, ends the run with the check's number, after binding `blame` if it has a value.
struct Check {
  Scalar holds;
  int number;
  Bind blame{};
};

/// Asks the caller for memory, unless the entry of the table has enough already. What it held is kept.
struct Allocate {
  int slot;
  Scalar bytes;
};

/// Has the caller compute some buffers from others.
struct CallOut {
  struct Operand {
    BufferId buffer;
    std::vector<Scalar> extents;
  };

  int number;
  /// The inputs, then the results.
  std::vector<Operand> operands;
};

/// Runs one of the program's subprograms, and fails if that does.
struct Call {
  int subprogram;
  /// The inputs, then the results.
  std::vector<BufferId> arguments;
  /// The memory that the subprogram uses as its arena.
  BufferId arena;
};

/// The steps up to the matching `End` run only if the condition holds.
struct If {
  Scalar condition;
  /// If set, the steps do not run here. They run if a later step fails, before those of any earlier such block. The
  /// block must not be inside another, and its steps must not fail.
  bool undoes = false;
};

/// The steps up to the matching `End` run with the symbol at each number below `count`, which is positive.
struct Repeat {
  int symbol;
  Scalar count;
  bool backwards;
  /// Pairs of roots of one size. In the second run of the steps, and in every other run from then on, each of the two
  /// has the other's memory.
  std::vector<std::array<BufferId, 2>> swapped{};
};

/// The steps up to the matching `End` run once with the symbol at each number below `count`, on any threads. Each such
/// run is a *part*. Its steps are nests, which get no threads of their own, and `Repeat`s. Only part 0 binds symbols
/// and reads the clock.
///
/// On a GPU each part is one block of threads, and the steps are launches, `Repeat`s, `If`s and `Bind`s. They all
/// become one kernel, so no step after the `End` sees the symbols that they bind.
struct Fork {
  int symbol;
  Scalar count;
};

struct End {
  /// If it is defined and holds, a `Repeat` ends early.
  Scalar stop{};
};

/// Binds the symbol to the processor's cycle counter.
struct ReadClock {
  int symbol;
};

/// Sets an entry of the table, for code that finds its memory itself.
struct Point {
  int slot;
  Scalar address;
};

/// Has the caller give the program's command of this number to a GPU, with the buffers' addresses and the values.
struct Command {
  int number = 0;
  std::vector<BufferId> buffers{};
  std::vector<Scalar> values{};
  /// Receives its answer, if it has one.
  std::optional<int> symbol{};
};

/// A kernel for a GPU. The values of its command are the number of blocks, and then the symbols.
struct DeviceKernel {
  int threads;
  Block body;
  std::vector<BufferId> buffers;
  std::vector<int> symbols;
  Effort effort;
};

/// Batches of row-major A [rows, depth] and B [depth, columns], or their transposes, and of their dense products. Its
/// values are the batches, rows, depth and columns; then for A and B the first offset and the strides of a row and a
/// batch.
struct MatrixProduct {
  DType dtype;
  bool transposes_a;
  bool transposes_b;
};

/// Answers with the bits of the element of its buffer that its value names.
struct Fetch {
  DType dtype;
};

/// Waits for all the commands so far.
struct Wait {};

using DeviceCommand = std::variant<DeviceKernel, MatrixProduct, LibraryConvolution, Fetch, Wait>;

using Step = std::variant<Nest, Command, Bind, Check, Allocate, CallOut, Call, If, Repeat, Fork, End, ReadClock, Point,
                          Assignment>;

/// The steps from the one that opens a block to the one that ends it.
std::span<const Step> whole_block(std::span<const Step> from_opening);
/// Whether the step is an `If`, a `Repeat` or a `Fork`.
bool opens_block(const Step& step);
/// The buffers that a step reads or writes, apart from a nest's locals.
std::vector<BufferId> buffers_of(const Step& step);

/// What some statements, and the statements within them, are made of.
struct BlockContents {
  std::vector<Scalar> expressions;
  /// Those that are read or written, locals included.
  std::set<BufferId> buffers;
  std::set<BufferId> written;
};
BlockContents contents_of(const Block& block);

bool has_barrier(const Statement& statement);
/// Replaces each phase by what `wrap` makes of it. A *phase* is a run of statements that has no barrier in it.
Block wrap_phases(Block block, const std::function<Statement(Block)>& wrap);

struct Program {
  std::vector<Buffer> buffers;
  int symbol_count = 0;
  int table_size = 0;
  /// The shapes entry: the symbols that follow from the arguments' extents, then the conditions for this variant.
  std::vector<Bind> derived;
  std::vector<Scalar> guards;
  /// The run entry.
  std::vector<Step> steps;
  /// Further lists of steps, which share the program's buffers and symbols. Each calls only those before it.
  std::vector<std::vector<Step>> subprograms{};
  /// The effort for the two entries. No nest gets less.
  Effort effort = Effort::Full;
  /// Empty unless the program is for a GPU. In that case all the buffers are on the GPU, and no step is a nest.
  std::vector<DeviceCommand> commands{};
  /// Where a GPU's kernels note a failed check. It holds the check's number plus 1, a count, and that many pairs of a
  /// symbol and its value.
  std::optional<BufferId> status{};

  BufferId add_buffer(DType dtype, Scalar count, Buffer::Storage storage = Buffer::Storage::Arena) {
    const auto id = static_cast<BufferId>(buffers.size());
    buffers.push_back({dtype, count, id, storage});
    return id;
  }
};

}  // namespace kroton::codegen
