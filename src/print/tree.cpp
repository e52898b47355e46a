// `debugprint`: prints a graph or a function as an indented tree.

#include <fmt/format.h>
#include <kroton/print.h>

#include <iterator>
#include <queue>
#include <utility>

#include "function/description.h"
#include "graph/traversal.h"
#include "ops/control/call.h"
#include "print/labels.h"
#include "print/scopes.h"

namespace kroton {
namespace {

/// A subtree this deep is printed later as a tree of its own, which bounds both the indentation and the recursion.
constexpr int max_depth = 20;

/// " 'x'", or nothing.
std::string quoted_name(std::string_view name) { return name.empty() ? "" : fmt::format(" '{}'", printable(name)); }

class TreePrinter {
 public:
  TreePrinter(std::span<const Variable> roots, std::span<const Variable> results)
      : ids_(roots), scopes_(ids_, results), expanded_(ids_.nodes().size()) {}

  template <class... Values>
  void line(fmt::format_string<Values...> format, Values&&... values) {
    text_ += fmt::format(format, std::forward<Values>(values)...);
    text_ += '\n';
  }

  /// Prints `root` and whatever it depends on that is not printed yet.
  void tree(const Variable& root, const std::string& margin) {
    branch(root, margin, margin, 0);
    for (; !deferred_.empty(); deferred_.pop()) {
      if (!is_expanded(deferred_.front())) branch(deferred_.front(), margin, margin, 0);
    }
  }

  /// "#4 sum 'cost'"
  std::string mention(const Variable& variable) const {
    return fmt::format("{} {}{}", ids_.label(variable), printable(variable.node().op().name()),
                       quoted_name(variable.name()));
  }

  bool is_expanded(const Variable& variable) const { return expanded_[ids_.number(variable.node())]; }

  std::string text() && { return std::move(text_); }

 private:
  /// "#4 sum{axis=[0]} 'cost' : float32[3] [body of #7]"
  std::string heading(const Variable& variable) const {
    const Op& op = variable.node().op();
    const Tensor* const value = constant_value(variable);
    const int scope = scopes_.of(variable.node());
    return fmt::format("{} {}{}{} : {}{}", ids_.label(variable), variable.owner() ? op_label(op) : printable(op.name()),
                       quoted_name(variable.name()), value ? " " + value_label(*value) : "", to_string(variable.type()),
                       scope == Scopes::top ? "" : fmt::format(" [{}]", scopes_[scope].title));
  }

  /// `lead` goes before the variable's own line, and `indent` before the lines under it.
  void branch(const Variable& variable, const std::string& lead, const std::string& indent, int depth) {
    const std::vector<Variable>& inputs = variable.node().inputs();
    if (!inputs.empty() && is_expanded(variable)) return line("{}{} (see above)", lead, heading(variable));
    if (!inputs.empty() && depth == max_depth) {
      deferred_.push(variable);
      return line("{}{} (see below)", lead, heading(variable));
    }
    expanded_[ids_.number(variable.node())] = true;
    line("{}{}", lead, heading(variable));
    for (int i = 0; i < std::ssize(inputs); ++i) {
      const bool is_last = i + 1 == std::ssize(inputs);
      const std::string role = role_of(variable.node(), i);
      branch(inputs[i], indent + (is_last ? "└─ " : "├─ ") + (role.empty() ? "" : role + ": "),
             indent + (is_last ? "   " : "│  "), depth + 1);
    }
  }

  NodeIds ids_;
  Scopes scopes_;
  std::vector<bool> expanded_;
  std::queue<Variable> deferred_;
  std::string text_;
};

void print_kernels(const FunctionDescription& function, TreePrinter& printer) {
  for (std::size_t i = 0; i < function.kernels.size(); ++i) {
    printer.line("{}", kernel_label(function, i));
    for (const Variable& variable : function.kernels[i].computes) {
      if (printer.is_expanded(variable)) {
        printer.line("  {}", printer.mention(variable));
      } else {
        printer.tree(variable, "  ");
      }
    }
  }
}

/// Each subgraph that the roots call, once, and with numbers of its own.
std::string subgraphs_under(const Variables& roots) {
  std::string text;
  std::unordered_set<const Call*> seen;
  for (std::queue<Variables> graphs({roots}); !graphs.empty(); graphs.pop()) {
    for (const Apply* node : nodes_in_order(graphs.front())) {
      const Call* const call = as_call(*node);
      if (call == nullptr || !seen.insert(call).second) continue;
      Variables all = call->parameters();
      all.insert(all.end(), call->results().begin(), call->results().end());
      TreePrinter printer(all, call->results());
      std::vector<std::string> parameters;
      for (const Variable& parameter : call->parameters()) parameters.push_back(printer.mention(parameter));
      printer.line("where {}({}) gives:", printable(call->name()), join(parameters));
      for (const Variable& result : call->results()) printer.tree(result, "  ");
      text += std::move(printer).text();
      graphs.push(call->results());
    }
  }
  return text;
}

}  // namespace

std::string debugprint(const Variables& variables) {
  expect_defined(variables, "debugprint");
  TreePrinter printer(variables, variables);
  for (const Variable& variable : variables) printer.tree(variable, "");
  return std::move(printer).text() + subgraphs_under(variables);
}

std::string debugprint(const Function& function) {
  const FunctionDescription description = describe(function);
  TreePrinter printer(roots_of(description), results_of(description));
  const bool is_on_gpu = description.device == Device::Cuda;
  printer.line("function{} ({}{})", quoted_name(description.name), name_of(description.mode),
               is_on_gpu ? ", cuda" : "");
  if (is_on_gpu) {
    printer.line("transfers: arguments that are on the host go to the GPU, and the outputs {}",
                 description.has_outputs_on_device ? "stay there" : "come back");
  }
  if (!description.inputs.empty()) printer.line("inputs:");
  for (const Variable& input : description.inputs) printer.tree(input, "  ");
  for (std::size_t i = 0; i < description.outputs.size(); ++i) {
    printer.line("output {}:", i);
    printer.tree(description.outputs[i], "  ");
  }
  for (const auto& update : description.updates) {
    printer.line("update of {}, {}:", printer.mention(update.shared), update.in_place ? "in place" : "not in place");
    printer.tree(update.value, "  ");
  }
  print_kernels(description, printer);
  return std::move(printer).text() + subgraphs_under(results_of(description));
}

}  // namespace kroton
