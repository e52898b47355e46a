#include "codegen/ir/print.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "codegen/ir/analysis.h"

namespace kroton::codegen {
namespace {

/// As in C, from the loosest to the tightest.
enum class Precedence : std::uint8_t { Choice, Or, Xor, And, Comparison, Shift, Sum, Product, Prefix, Atom };

struct Text {
  /// In parentheses if it binds more loosely than `needed`.
  std::string within(Precedence needed) const { return precedence < needed ? "(" + text + ")" : text; }

  std::string text;
  Precedence precedence = Precedence::Atom;
};

/// The order of two commutative operands. The longer text comes first, so that an offset reads `i0 * 8 + i1`. The
/// nodes' own order would not do, since it depends on the order in which a C++ compiler evaluates arguments.
bool comes_first(const Text& a, const Text& b) {
  return a.text.size() != b.text.size() ? a.text.size() > b.text.size() : a.text < b.text;
}

std::string index_name(int axis) {
  if (axis == lane_axis) return "lane";
  if (axis == thread_axis) return "thread";
  if (axis == task_axis) return "task";
  return axis < first_schedule_axis ? fmt::format("i{}", axis) : fmt::format("j{}", axis - task_axis);
}

std::string constant_text(Scalar constant) {
  const DType dtype = constant.dtype();
  if (dtype == DType::Bool) return constant.payload() != 0 ? "true" : "false";
  if (is_unsigned_integer(dtype)) return std::to_string(constant.payload());
  if (!is_float(dtype)) return std::to_string(constant.as_integer().value());
  const double value = constant.as_float().value();
  std::string text = detail::by_precision(dtype, fmt::to_string(static_cast<float>(value)), fmt::to_string(value));
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

/// Whether a select chooses between the two values that its condition compares, as `min` and `max` do.
bool compares(Scalar select, int smaller, int larger) {
  const Scalar condition = select.operand(0);
  return condition.opcode() == Opcode::Lt && condition.operand(0).is(select.operand(smaller)) &&
         condition.operand(1).is(select.operand(larger));
}

Text node_text(Scalar node, std::span<const Text> x, const Printer& printer) {
  using enum Precedence;
  const auto list = [&](std::size_t first) {
    std::vector<std::string> texts;
    for (const Text& operand : x.subspan(first)) texts.push_back(operand.text);
    return fmt::to_string(fmt::join(texts, ", "));
  };
  const auto call = [&](std::string_view name, std::size_t first = 0) {
    return Text{fmt::format("{}({})", name, list(first))};
  };
  const auto infix = [&](std::string_view symbol, Precedence own) {
    // Few readers remember how bit operations and comparisons bind, so those get parentheses among themselves.
    const Precedence left = own < Sum ? Sum : own;
    const Precedence right = own < Sum ? Sum : own == Sum ? Product : Prefix;
    return Text{fmt::format("{} {} {}", x[0].within(left), symbol, x[1].within(right)), own};
  };
  // clang-format off
  switch (node.opcode()) {
    case Opcode::Constant: return {constant_text(node)};
    case Opcode::Symbol:   return {fmt::format("s{}", node.payload())};
    case Opcode::Index:    return {index_name(static_cast<int>(node.payload()))};
    case Opcode::Carried:  return {"carried"};
    case Opcode::Read:     return call(printer.name_of(node.buffer()));
    case Opcode::Load:
    case Opcode::Reload:   return {fmt::format("{}[{}]", printer.name_of(node.buffer()), list(0))};
    case Opcode::Lookup:   return {fmt::format("{}[{}]", node.table().name, list(0))};
    case Opcode::Add:      return infix("+", Sum);
    case Opcode::Sub:      return infix("-", Sum);
    case Opcode::Mul:      return infix("*", Product);
    case Opcode::Div:      return infix("/", Product);
    case Opcode::Rem:      return infix("%", Product);
    case Opcode::MulAdd:   return call("fma");
    case Opcode::Neg:      return {"-" + x[0].within(Atom), Prefix};
    case Opcode::Abs:      return call("abs");
    case Opcode::Sqrt:     return call("sqrt");
    case Opcode::Floor:    return call("floor");
    case Opcode::Ceil:     return call("ceil");
    case Opcode::Trunc:    return call("trunc");
    case Opcode::Rint:     return call("rint");
    case Opcode::And:      return infix("&", And);
    case Opcode::Or:       return infix("|", Or);
    case Opcode::Xor:      return node.dtype() == DType::Bool && node.operand(1).as_integer() == 1
                                      ? Text{"!" + x[0].within(Atom), Prefix} : infix("^", Xor);
    case Opcode::Shl:      return infix("<<", Shift);
    case Opcode::Shr:      return infix(">>", Shift);
    case Opcode::Lt:       return infix("<", Comparison);
    case Opcode::Le:       return infix("<=", Comparison);
    case Opcode::Eq:       return infix("==", Comparison);
    case Opcode::Ne:       return infix("!=", Comparison);
    case Opcode::Cast:     return call(name_of(node.dtype()));
    case Opcode::Bitcast:  return call(fmt::format("bit_cast<{}>", name_of(node.dtype())));
    case Opcode::DotAdd:    return call(fmt::format("dot_add<{}>", node.payload()));
    case Opcode::SwapLanes: return call(fmt::format("swap_lanes<{}>", node.payload()));
    case Opcode::LaneBits:  return call(fmt::format("lane_bits<{}>", node.payload()));
    case Opcode::Call:     return call(node.routine().name);
    case Opcode::Iterate: return call(fmt::format("iterate<{}>", node.iteration().name));
    case Opcode::Rarely:   return {fmt::format("rarely({}) ? {} : {}", x[0].text, call(node.routine().name, 2).text,
                                               x[1].within(Or)), Choice};
    case Opcode::Select:   break;
  }
  // clang-format on
  if (compares(node, 1, 2)) return call("min", 1);
  if (compares(node, 2, 1)) return call("max", 1);
  return {fmt::format("{} ? {} : {}", x[0].within(Or), x[1].within(Or), x[2].within(Or)), Choice};
}

/// Its operands that appear in its text.
std::span<const Scalar> shown_operands(Scalar node) {
  const bool is_min_or_max = node.opcode() == Opcode::Select && (compares(node, 1, 2) || compares(node, 2, 1));
  return node.operands().subspan(is_min_or_max ? 1 : 0);
}

std::string_view assignment_symbol(Combine how) {
  constexpr std::array symbols{"=", "+=", "*=", "max=", "min="};
  return symbols.at(static_cast<std::size_t>(how));
}

std::string_view kind_name(const Kernel& kernel) {
  constexpr std::array names{"reduce", "scatter", "product", "recurrence", "sort"};
  const bool is_map = kernel.kind == Kernel::Kind::Loops && kernel.inner == 0;
  return is_map ? "map" : names.at(static_cast<std::size_t>(kernel.kind));
}

std::string lanes_note(int lanes) { return lanes > 1 ? fmt::format("  # {} lanes", lanes) : ""; }

}  // namespace

std::string Printer::name_of(BufferId buffer) const { return names_ ? names_(buffer) : fmt::format("b{}", buffer); }

std::vector<std::string> Printer::texts_of(std::span<const Scalar> expressions) {
  constexpr std::size_t max_repeated_length = 30;
  constexpr std::size_t max_operand_length = 90;
  const std::vector<Scalar> nodes = nodes_of(expressions);
  ScalarMap<int> uses;
  for (const Scalar root : expressions) ++uses[root.node()];
  for (const Scalar node : std::views::reverse(nodes)) {
    if (uses[node.node()] == 0) continue;
    for (const Scalar operand : shown_operands(node)) ++uses[operand.node()];
  }

  ScalarMap<Text> texts;
  for (const Scalar node : nodes) {
    if (uses[node.node()] == 0) continue;
    std::vector<Text> operands;
    for (const Scalar operand : node.operands()) operands.push_back(texts[operand.node()]);
    if (commutes(node.opcode()) && !node.operand(1).is_constant()) std::ranges::sort(operands, comes_first);
    Text text = node_text(node, operands, *this);
    const bool is_root = std::ranges::any_of(expressions, [&](Scalar root) { return root.is(node); });
    const bool is_repeated = uses[node.node()] > 1 && text.text.size() > max_repeated_length;
    if (is_repeated || (!is_root && text.text.size() > max_operand_length)) {
      const std::string name = fmt::format("v{}", named_values_++);
      line(fmt::format("let {} = {}", name, text.text));
      text = {name};
    }
    texts[node.node()] = std::move(text);
  }
  std::vector<std::string> results;
  for (const Scalar root : expressions) results.push_back(texts.at(root.node()).text);
  return results;
}

void Printer::line(std::string_view text) { text_ += fmt::format("{:{}}{}\n", "", 2 * depth_, text); }

void Printer::block(std::string_view header, const std::function<void()>& body) {
  line(header);
  ++depth_;
  body();
  --depth_;
}

std::string Printer::sort_text(const Kernel& sort, const std::string& term) {
  std::string call = fmt::format("{}({})", sort.sorts_values() ? "sort" : "argsort", term);
  if (!sort.selection) return call;
  const auto& [count, is_at_end, skipped] = *sort.selection;
  if (skipped.defined()) return fmt::format("{}  # only {} after the first {}", call, text_of(count), text_of(skipped));
  return fmt::format("{}  # only the {} {}", call, is_at_end ? "last" : "first", text_of(count));
}

void Printer::print(const Kernel& kernel, std::string_view note) {
  const std::vector<std::string> extents = texts_of(kernel.extents);
  const auto ranges = [&](std::string_view before, AxisSet axes) {
    std::vector<std::string> texts;
    for (const int axis : axes_in(axes)) texts.push_back(fmt::format("{} < {}", index_name(axis), extents[axis]));
    return texts.empty() ? "" : fmt::format("{}{}", before, fmt::join(texts, ", "));
  };
  const std::string header = fmt::format("{}{}{}:{}{}", kind_name(kernel), ranges(" ", kernel.outer()),
                                         ranges(" over ", kernel.inner), note.empty() ? "" : "  # ", note);
  block(header, [&] {
    const std::string term = kernel.term.defined() ? text_of(kernel.term) : "";
    if (kernel.kind == Kernel::Kind::Product) line("carried += " + term);
    if (kernel.kind == Kernel::Kind::Recurrence) line("carried = " + term);
    std::vector<Scalar> expressions;
    for (const Store& store : kernel.stores) expressions.insert(expressions.end(), {store.offset, store.value});
    const std::vector<std::string> texts = texts_of(expressions);
    for (std::size_t i = 0; i < kernel.stores.size(); ++i) {
      const Store& store = kernel.stores[i];
      const std::string value = kernel.kind == Kernel::Kind::Sort ? sort_text(kernel, term) : texts[2 * i + 1];
      line(fmt::format("{}[{}] {} {}", name_of(store.buffer), texts[2 * i], assignment_symbol(store.combine), value));
    }
  });
}

void Printer::print(const Bind& bind) { line(fmt::format("s{} = {}", bind.symbol, text_of(bind.value))); }

void Printer::print(const Check& check) {
  const bool has_blame = check.blame.value.defined();
  const std::vector<std::string> texts = texts_of(std::array{check.holds, has_blame ? check.blame.value : check.holds});
  line(fmt::format("check {}: {}{}", check.number, texts[0], has_blame ? ", or blame " + texts[1] : ""));
}

std::string Printer::header_of(const Repeat& repeat) {
  std::string options = repeat.backwards ? ", backwards" : "";
  for (const auto& [first, second] : repeat.swapped)
    options += fmt::format(", swapping {} and {}", name_of(first), name_of(second));
  return fmt::format("for s{} < {}{}:", repeat.symbol, text_of(repeat.count), options);
}

std::string Printer::header_of(const Fork& fork) {
  return fmt::format("parallel for s{} < {}:", fork.symbol, text_of(fork.count));
}

std::string Printer::text_of(const CallOut::Operand& operand) {
  return fmt::format("{}[{}]", name_of(operand.buffer), fmt::join(texts_of(operand.extents), ", "));
}

void Printer::print(const Write& write) {
  const auto assignments = [&](std::string_view note) {
    std::vector<Scalar> expressions;
    for (const Assignment& one : write.assignments) expressions.insert(expressions.end(), {one.offset, one.value});
    const std::vector<std::string> texts = texts_of(expressions);
    for (std::size_t i = 0; i < write.assignments.size(); ++i) {
      const Assignment& one = write.assignments[i];
      line(fmt::format("{}[{}] {} {}{}", name_of(one.buffer), texts[2 * i], one.adds ? "+=" : "=", texts[2 * i + 1],
                       note));
    }
  };
  if (write.assignments.size() == 1) return assignments(lanes_note(write.lanes));
  block((write.transposes ? "transposed:" : "together:") + lanes_note(write.lanes), [&] { assignments(""); });
}

void Printer::print(const Block& statements) {
  for (const Statement& statement : statements) {
    if (const auto* write = std::get_if<Write>(&statement)) {
      print(*write);
    } else if (const auto* loop = std::get_if<Loop>(&statement)) {
      const std::vector<std::string> bounds = texts_of(std::array{loop->begin, loop->end});
      const std::string step = loop->step == 1 ? "" : fmt::format(" by {}", loop->step);
      const std::string_view note = loop->is_masked ? ", masked" : "";
      block(fmt::format("for {} from {} to {}{}{}:", index_name(loop->axis), bounds[0], bounds[1], step, note), [&] {
        print(loop->body);
        if (loop->stop.defined()) line("stop if " + text_of(loop->stop));
      });
    } else if (const auto* when = std::get_if<When>(&statement)) {
      const std::string condition = text_of(when->condition);
      block(
          when->lanes > 1 ? fmt::format("if any({}):{}", condition, lanes_note(when->lanes)) : "if " + condition + ":",
          [&] { print(when->body); });
    } else if (std::holds_alternative<Barrier>(statement)) {
      line("barrier");
    } else {
      const auto& prefetch = std::get<Prefetch>(statement);
      line(fmt::format("prefetch {}[{}]", name_of(prefetch.buffer), text_of(prefetch.offset)));
    }
  }
}

void Printer::print_command(const Command& command, const DeviceCommand& what) {
  constexpr std::array names{"launch", "cuBLAS", "cuDNN", "fetch", "wait"};
  static_assert(names.size() == std::variant_size_v<DeviceCommand>);
  std::vector<std::string> arguments;
  for (const BufferId buffer : command.buffers) arguments.push_back(name_of(buffer));
  std::ranges::move(texts_of(command.values), std::back_inserter(arguments));
  const std::string answer = command.symbol ? fmt::format("s{} = ", *command.symbol) : "";
  const std::string text = fmt::format("{}{}({})", answer, names.at(what.index()), fmt::join(arguments, ", "));
  const auto* kernel = std::get_if<DeviceKernel>(&what);
  if (kernel == nullptr) return line(text);
  block(fmt::format("{}, for thread < {}:", text, kernel->threads), [&] { print(kernel->body); });
}

void Printer::print_step(const Step& step, const Program& program) {
  const auto open = [&](const std::string& header) {
    line(header);
    ++depth_;
  };
  std::visit(
      [&]<class Kind>(const Kind& x) {
        if constexpr (std::is_same_v<Kind, Nest>) {
          const bool is_one_task = x.tasks.as_integer() == 1;
          block(is_one_task ? "nest:" : fmt::format("nest, for task < {}:", text_of(x.tasks)), [&] { print(x.body); });
        } else if constexpr (std::is_same_v<Kind, Command>) {
          print_command(x, program.commands[x.number]);
        } else if constexpr (std::is_same_v<Kind, Allocate>) {
          line(fmt::format("allocate {} bytes for table[{}]", text_of(x.bytes), x.slot));
        } else if constexpr (std::is_same_v<Kind, CallOut>) {
          std::vector<std::string> operands;
          for (const CallOut::Operand& operand : x.operands) operands.push_back(text_of(operand));
          line(fmt::format("call_out_{}({})", x.number, fmt::join(operands, ", ")));
        } else if constexpr (std::is_same_v<Kind, Call>) {
          std::vector<std::string> arguments;
          for (const BufferId buffer : x.arguments) arguments.push_back(name_of(buffer));
          line(fmt::format("subprogram_{}({}), in {}", x.subprogram, fmt::join(arguments, ", "), name_of(x.arena)));
        } else if constexpr (std::is_same_v<Kind, If>) {
          open(x.undoes ? "if a later step fails:" : fmt::format("if {}:", text_of(x.condition)));
        } else if constexpr (std::is_same_v<Kind, Repeat> || std::is_same_v<Kind, Fork>) {
          open(header_of(x));
        } else if constexpr (std::is_same_v<Kind, End>) {
          if (x.stop.defined()) line(fmt::format("stop if {}", text_of(x.stop)));
          --depth_;
        } else if constexpr (std::is_same_v<Kind, ReadClock>) {
          line(fmt::format("s{} = clock()", x.symbol));
        } else if constexpr (std::is_same_v<Kind, Point>) {
          line(fmt::format("table[{}] = {}", x.slot, text_of(x.address)));
        } else if constexpr (std::is_same_v<Kind, Assignment>) {
          print(Write{1, {x}});
        } else {
          print(x);
        }
      },
      step);
}

void Printer::declare(BufferId id, const Buffer& buffer) {
  constexpr std::array storages{"table", "arena", "on the stack", "local to a task", "common to a block's threads"};
  std::string place = storages.at(static_cast<std::size_t>(buffer.storage));
  if (buffer.storage == Buffer::Storage::Table)
    place = fmt::format("at {}[{}]", buffer.is_parameter ? "arguments" : "table", buffer.slot);
  if (buffer.storage == Buffer::Storage::Arena)
    place = buffer.offset.defined() ? "at arena + " + text_of(buffer.offset) : "in the arena";
  if (buffer.part_stride.defined())
    place += fmt::format(", {} for each {}", text_of(buffer.part_stride), buffer.is_per_thread ? "thread" : "part");
  if (buffer.root != id) place = "in the memory of " + name_of(buffer.root);
  line(fmt::format("{}: {}[{}] {}", name_of(id), kroton::name_of(buffer.dtype), text_of(buffer.count), place));
}

void Printer::print(const Program& program) {
  std::set<BufferId> used;
  for (const Step& step : program.steps) {
    for (const BufferId id : buffers_of(step)) used.insert({id, program.buffers[id].root});
    if (const auto* nest = std::get_if<Nest>(&step)) used.merge(contents_of(nest->body).buffers);
  }
  for (const Bind& bind : program.derived) print(bind);
  for (const Scalar guard : program.guards) line("guard " + text_of(guard));
  for (const BufferId id : used) declare(id, program.buffers[id]);
  for (const Step& step : program.steps) print_step(step, program);
}

std::string to_string(Scalar expression) {
  Printer printer;
  const std::string last_line = printer.text_of(expression);
  return printer.text() + last_line;
}

}  // namespace kroton::codegen
