// `pp`: prints a graph as a formula.

#include <fmt/format.h>
#include <kroton/print.h>

#include <algorithm>
#include <ostream>
#include <unordered_map>
#include <utility>

#include "graph/traversal.h"
#include "ops/control/branch.h"
#include "ops/control/loop.h"
#include "print/labels.h"

namespace kroton {
namespace {

// A text that is longer than these limits gets a name and a line of its own. So an operand's text is always short, and
// each node costs a bounded amount of copying, however deep the graph is and however often its parts repeat.
constexpr std::size_t max_repeated_text = 20;
constexpr std::size_t max_nested_text = 400;

/// Hands out unique names.
class NameSupply {
 public:
  /// "x", then "x#2", "x#3"
  std::string variant_of(const std::string& wanted) {
    if (try_reserve(wanted)) return wanted;
    int& suffix = last_suffix_.at(wanted);
    return next_free(wanted + '#', suffix);
  }

  /// "t1", "t2"
  std::string temporary() { return next_free("t", last_temporary_); }

 private:
  bool try_reserve(const std::string& name) { return last_suffix_.emplace(name, 1).second; }

  std::string next_free(const std::string& prefix, int& counter) {
    while (true) {
      std::string name = prefix + std::to_string(++counter);
      if (try_reserve(name)) return name;
    }
  }

  std::unordered_map<std::string, int> last_suffix_;
  int last_temporary_ = 0;
};

/// "scan(step < 10, h = x -> sin(h), collect=[step], until=(h > 1))"
std::string loop_text(const Apply& node, const Loop& loop, std::span<const std::string> operands) {
  const bool backwards = goes_backwards(node.inputs()[Loop::step]);
  std::string text =
      fmt::format("scan({} < {}{}", operands[Loop::step], operands[Loop::count], backwards ? " backwards" : "");
  for (int i = 0; i < loop.state_count; ++i)
    text += fmt::format(", {} = {} -> {}", operands[loop.state(i)], operands[Loop::initial(i)], operands[loop.next(i)]);
  text += fmt::format(", collect=[{}]", join(operands.subspan(loop.collected(0), loop.stack_count)));
  return text + (loop.has_stop ? fmt::format(", until={})", operands[loop.stop()]) : ")");
}

/// "ifelse(c, [a, b], [x, y])"
std::string branch_text(const Branch& branch, std::span<const std::string> operands) {
  const auto side = [&](int which) { return join(operands.subspan(branch.input_for(which, 0), branch.result_count)); };
  return fmt::format("ifelse({}, [{}], [{}])", operands[0], side(0), side(1));
}

class FormulaPrinter {
 public:
  std::string print(const Variable& root) && {
    const std::vector<const Apply*> nodes = nodes_in_order({&root, 1});
    terms_.reserve(nodes.size());
    terms_[&root.node()].uses_left = 1;
    for (const Apply* node : nodes) {
      for (const Variable& input : node->inputs()) ++terms_[&input.node()].uses_left;
    }
    // Leaves are named first, so that no definition takes a leaf's name.
    for (const Apply* node : nodes) {
      if (is_leaf(*node)) terms_[node].text = leaf_text(node->output());
    }
    for (const Apply* node : nodes) {
      if (!is_leaf(*node)) write_application(*node, node == &root.node());
    }
    return std::move(definitions_) + use(root);
  }

 private:
  struct Term {
    std::string text;
    std::size_t uses_left = 0;
  };

  static bool is_leaf(const Apply& node) { return node.output().owner() == nullptr; }

  std::string leaf_text(const Variable& leaf) {
    if (const std::string name = leaf.name(); !name.empty()) return names_.variant_of(printable(name));
    if (const Tensor* value = constant_value(leaf)) return value_label(*value);
    return names_.variant_of(fmt::format("<{}>", to_string(leaf.type())));
  }

  void write_application(const Apply& node, bool is_root) {
    std::vector<std::string> operands;
    for (const Variable& input : node.inputs()) operands.push_back(use(input));
    Term& term = terms_.at(&node);
    term.text = application_text(node, operands);
    if (is_root || is_step(node) || is_state(node) ||
        term.text.size() <= (term.uses_left > 1 ? max_repeated_text : max_nested_text))
      return;

    const std::string given = node.output_count() == 1 ? node.output().name() : "";
    std::string name = given.empty() ? names_.temporary() : names_.variant_of(printable(given));
    definitions_ += fmt::format("{} = {}{}\n", name, term.text, steps_note(node));
    term.text.swap(name);
  }

  /// Each step and state has a name of its own, which its loop's text binds.
  std::string application_text(const Apply& node, std::span<const std::string> operands) {
    if (is_step(node)) return step_names_[&node.op()] = names_.variant_of("step");
    if (is_state(node)) return names_.variant_of("state");
    if (is_row(node)) return fmt::format("{}[{}]", operands[0], operands[1]);
    if (const Loop* loop = as_loop(node)) return loop_text(node, *loop, operands);
    if (const Branch* branch = as_branch(node); branch != nullptr && branch->result_count > 1)
      return branch_text(*branch, operands);
    return node.op().format(operands);
  }

  /// "  for each step", or nothing outside every loop.
  std::string steps_note(const Apply& node) const {
    std::vector<std::string> steps;
    for (const Op* loop : node.open_loops()) steps.push_back(step_names_.at(loop));
    std::ranges::sort(steps);
    return steps.empty() ? "" : printable("  for each " + join(steps));
  }

  /// The text of `variable`. The stored text is released at its last use.
  std::string use(const Variable& variable) {
    Term& term = terms_.at(&variable.node());
    --term.uses_left;
    std::string text = term.uses_left == 0 ? std::move(term.text) : term.text;
    return std::move(text) + result_suffix(variable);
  }

  std::unordered_map<const Apply*, Term> terms_;
  std::unordered_map<const Op*, std::string> step_names_;
  NameSupply names_;
  std::string definitions_;
};

}  // namespace

std::string pp(const Variable& variable) {
  expect_defined({&variable, 1}, "pp");
  return FormulaPrinter().print(variable);
}

std::ostream& operator<<(std::ostream& out, const Variable& variable) { return out << pp(variable); }

}  // namespace kroton
