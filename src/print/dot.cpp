// `to_dot`: writes a graph as Graphviz source, with outlines around kernels, loop bodies and the sides of branches.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <kroton/print.h>

#include <initializer_list>
#include <iterator>
#include <ranges>
#include <utility>

#include "function/description.h"
#include "ops/control/loop.h"
#include "ops/shape/shape_ops.h"
#include "print/labels.h"
#include "print/scopes.h"

namespace kroton {
namespace {

// Each role has its own outline as well as its own colour, so that a picture still reads in grey.
namespace style {
constexpr std::string_view input = R"(shape=ellipse, style=filled, fillcolor="#c9ecc4", color="#3c8a3a")";
constexpr std::string_view shared = R"(shape=cylinder, style=filled, fillcolor="#ffe5a3", color="#b98400")";
constexpr std::string_view constant = R"(shape=note, style=filled, fillcolor="#eeeeee", color="#aaaaaa", fontsize=10)";
constexpr std::string_view op = R"(shape=box, style="rounded,filled", fillcolor=white, color="#444444")";
constexpr std::string_view intermediate = R"(shape=plaintext, fontcolor="#555555", fontsize=10)";
constexpr std::string_view output = R"(shape=box, peripheries=2, style=filled, fillcolor="#c5defa", color="#2566b0")";
constexpr std::string_view update =
    R"(shape=cylinder, style="filled,dashed,bold", fillcolor="#fbcfc6", color="#c03d25")";
constexpr std::string_view kernel =
    R"(style="rounded,filled"; fillcolor="#f2effa"; color="#a395cf"; fontcolor="#55448f"; )"
    "fontsize=11; labelloc=b; labeljust=l";
constexpr std::string_view body =
    R"(style="rounded,filled,bold"; fillcolor="#eaf6f6"; color="#2b8a8a"; fontcolor="#1d6363"; )"
    "fontsize=12; labelloc=t; labeljust=l";
constexpr std::string_view side =
    R"(style="rounded,filled,dashed"; fillcolor="#fdf4ea"; color="#c2762b"; fontcolor="#8f5319"; )"
    "fontsize=12; labelloc=t; labeljust=l";
constexpr std::string_view defaults =
    R"(  graph [fontname="Helvetica", labelloc=t, ranksep=0.4, nodesep=0.3];
  node [fontname="Helvetica", fontsize=12, width=0.3, height=0.3];
  edge [fontname="Helvetica", fontsize=9, color="#666666", fontcolor="#666666", arrowsize=0.7,
        labeldistance=1.5, labelangle=30];)";
}  // namespace style

/// Graphviz's `newrank` keeps a path from running upwards when it leaves a cluster and comes back. But it does not
/// scale: it takes 10 s on 486 edges in 36 clusters, where the default takes under 1 s.
constexpr std::size_t max_nodes_for_newrank = 80;

/// A DOT string that shows these lines as they are, leaving out the empty ones.
std::string quote(std::initializer_list<std::string_view> lines) {
  std::string quoted;
  for (const std::string_view line : lines) {
    if (!quoted.empty() && !line.empty()) quoted += "\\n";
    for (const char c : line) {
      if (c == '"' || c == '\\') quoted += '\\';
      quoted += c;
      if (c == '&') quoted += "amp;";  // Graphviz reads entities in plain labels too.
    }
  }
  return '"' + quoted + '"';
}

std::string name_label(const Variable& variable) { return printable(variable.name()); }

bool has_scopes(const Apply& node) { return !role_of(node, 0).empty(); }

Use use_of(const Apply& node, int operand) {
  const auto* const primitive = dynamic_cast<const Primitive*>(&node.op());
  return primitive != nullptr ? primitive->use_of(operand) : Use::Value;
}

/// Whether this is an operand of a loop that the picture of the loop's body already shows.
bool is_bookkeeping(const Apply& node, int operand) {
  const Loop* const loop = as_loop(node);
  return loop != nullptr && (operand < loop->next(0) || is(node.inputs()[operand], node.inputs()[Loop::step]));
}

/// How an operand appears in the picture.
enum class Link : std::uint8_t {
  Edge,     ///< An edge from the variable's one vertex.
  OwnCopy,  ///< A plain number is drawn beside each op that uses it, which avoids long edges.
  Hidden,   ///< The compact form hides a loop's bookkeeping, and the many extents that gradients read off tensors.
};

class DotWriter {
 public:
  DotWriter(const FunctionDescription& graph, DotOptions options)
      : graph_(graph),
        compact_(options.compact),
        ids_(roots_of(graph)),
        scopes_(ids_, results_of(graph)),
        kernels_of_(ids_.nodes().size()),
        is_drawn_(ids_.nodes().size()) {
    for (std::size_t kernel = 0; kernel < graph.kernels.size(); ++kernel) {
      for (const Variable& variable : graph.kernels[kernel].computes) {
        // A loop's or a branch's values are moved by kernels both inside and outside its outlines, so the node is drawn
        // in no kernel.
        if (has_scopes(variable.node())) continue;
        std::vector<std::size_t>& kernels = kernels_of_[ids_.number(variable.node())];
        if (kernels.empty() || kernels.back() != kernel) kernels.push_back(kernel);
      }
    }
    for (const Variable& root : roots_of(graph)) is_drawn_[ids_.number(root.node())] = true;
    for (const Apply* node : std::views::reverse(ids_.nodes())) {
      if (!is_drawn_[ids_.number(*node)]) continue;
      for (int i = 0; i < std::ssize(node->inputs()); ++i) {
        if (link(*node, i) == Link::Edge) is_drawn_[ids_.number(node->inputs()[i].node())] = true;
      }
    }
  }

  std::string write() && {
    line("digraph kroton {{\n{}", style::defaults);
    const bool has_clusters = !graph_.kernels.empty() || scopes_.count() > 1;
    if (has_clusters && ids_.nodes().size() <= max_nodes_for_newrank) line("  newrank=true;");
    if (!graph_.name.empty()) line("  label={};", quote({printable(graph_.name)}));
    write_contents(gather_clusters(), cluster_of(Scopes::top));
    for (const Apply* node : ids_.nodes()) {
      if (is_drawn_[ids_.number(*node)]) write_operand_edges(*node);
    }
    write_outputs();
    write_updates();
    line("}}");
    return std::move(text_);
  }

 private:
  template <class... Values>
  void line(fmt::format_string<Values...> format, Values&&... values) {
    text_ += fmt::format(format, std::forward<Values>(values)...);
    text_ += '\n';
  }

  void vertex(std::string_view id, std::string_view look, std::initializer_list<std::string_view> label) {
    line("  {} [label={}, {}];", id, quote(label), look);
  }

  std::string vertex_of(const Apply& node) const { return fmt::format("n{}", ids_.number(node)); }

  /// Whether the node's results get vertices of their own. Several results do even in the compact form, which could not
  /// tell them apart otherwise.
  bool draws_results(const Apply& node) const {
    return node.output().owner() != nullptr && (!compact_ || node.output_count() > 1);
  }

  std::string vertex_of(const Variable& variable) const {
    const Apply& node = variable.node();
    return draws_results(node) ? fmt::format("{}_{}", vertex_of(node), variable.index()) : vertex_of(node);
  }

  Link link(const Apply& node, int operand) const {
    const Variable& variable = node.inputs()[operand];
    if (compact_ && is_bookkeeping(node, operand)) return Link::Hidden;
    if (!variable.name().empty()) return Link::Edge;
    if (constant_value(variable) != nullptr && variable.ndim() == 0) return Link::OwnCopy;
    if (compact_ && use_of(node, operand) == Use::Extent && measured_axis(variable.node()) && !is_step(node))
      return Link::Hidden;
    return Link::Edge;
  }

  std::string vertex_of_operand(const Apply& node, int operand) const {
    if (link(node, operand) == Link::Edge) return vertex_of(node.inputs()[operand]);
    return fmt::format("{}_operand{}", vertex_of(node), operand);
  }

  /// What is drawn within one outline.
  struct Cluster {
    std::string title;
    std::string_view look;
    std::vector<const Apply*> nodes{};
    std::vector<std::size_t> inner{};
  };

  /// The kernels' clusters, and then the scopes' clusters. Clusters cannot overlap, so a node that several kernels
  /// compute is drawn in the first of those kernels.
  std::vector<Cluster> gather_clusters() const {
    std::vector<Cluster> clusters;
    for (std::size_t i = 0; i < graph_.kernels.size(); ++i)
      clusters.push_back({kernel_label(graph_, i), style::kernel});
    for (int scope = 0; scope < scopes_.count(); ++scope) {
      if (scope != Scopes::top) clusters[cluster_of(scopes_[scope].parent)].inner.push_back(cluster_of(scope));
      clusters.push_back({scopes_[scope].title, scopes_[scope].loop != nullptr ? style::body : style::side});
    }
    for (std::size_t i = 0; i < graph_.kernels.size(); ++i)
      clusters[cluster_of(innermost_scope(graph_.kernels[i].computes))].inner.push_back(i);
    for (const Apply* node : ids_.nodes()) {
      if (!is_drawn_[ids_.number(*node)]) continue;
      const std::vector<std::size_t>& kernels = kernels_of_[ids_.number(*node)];
      clusters[kernels.empty() ? cluster_of(scopes_.of(*node)) : kernels.front()].nodes.push_back(node);
    }
    return clusters;
  }

  std::size_t cluster_of(int scope) const { return graph_.kernels.size() + scope; }

  int innermost_scope(std::span<const Variable> variables) const {
    int innermost = Scopes::top;
    for (const Variable& variable : variables) {
      const int scope = scopes_.of(variable.node());
      if (scopes_[scope].depth > scopes_[innermost].depth) innermost = scope;
    }
    return innermost;
  }

  void write_contents(std::span<const Cluster> clusters, std::size_t cluster) {
    for (const Apply* node : clusters[cluster].nodes) write_node(*node);
    for (const std::size_t inner : clusters[cluster].inner) {
      line("  subgraph cluster_{} {{\n  label={}; {};", inner, quote({clusters[inner].title}), clusters[inner].look);
      write_contents(clusters, inner);
      line("  }}");
    }
  }

  void write_node(const Apply& node) {
    if (node.output().owner() == nullptr) return write_leaf(vertex_of(node), node.output());
    for (int i = 0; i < std::ssize(node.inputs()); ++i) {
      if (link(node, i) == Link::OwnCopy) write_leaf(vertex_of_operand(node, i), node.inputs()[i]);
    }
    if (!draws_results(node)) {
      const std::string name = name_label(node.output());
      const std::string op = box_label(node);
      return vertex(vertex_of(node), style::op, {name.empty() ? op : name + " = " + op, recomputation_note(node)});
    }
    vertex(vertex_of(node), style::op, {box_label(node), recomputation_note(node)});
    for (int i = 0; i < node.output_count(); ++i) {
      const Variable result = node.output(i);
      vertex(vertex_of(result), style::intermediate,
             {name_label(result), ids_.label(result) + " : " + to_string(result.type())});
      line("  {} -> {} [arrowhead=none, weight=8];", vertex_of(node), vertex_of(result));
    }
  }

  /// The label of a loop or a branch includes its id, because the titles of its clusters refer to that id.
  std::string box_label(const Apply& node) const {
    return (has_scopes(node) ? fmt::format("#{} ", ids_.number(node)) : "") + op_label(node.op());
  }

  std::string recomputation_note(const Apply& node) const {
    const std::vector<std::size_t>& kernels = kernels_of_[ids_.number(node)];
    if (kernels.size() < 2) return "";
    return printable(fmt::format("(also in kernel {})", fmt::join(kernels.begin() + 1, kernels.end(), ", ")));
  }

  void write_leaf(std::string_view id, const Variable& leaf) {
    const std::string type = to_string(leaf.type());
    if (const Tensor* value = constant_value(leaf)) {
      const bool shows_type = !compact_ || leaf.ndim() > 0;
      vertex(id, style::constant, {name_label(leaf), value_label(*value), shows_type ? type : ""});
    } else if (is_shared(leaf)) {
      vertex(id, style::shared, {name_label(leaf), "shared " + type});
    } else {
      vertex(id, style::input, {name_label(leaf), "input " + type});
    }
  }

  void write_operand_edges(const Apply& node) {
    std::vector<int> operands;
    for (int i = 0; i < std::ssize(node.inputs()); ++i) {
      if (link(node, i) != Link::Hidden) operands.push_back(i);
    }
    for (const int i : operands) {
      std::string position = role_of(node, i);
      if (position.empty() && operands.size() > 1) position = std::to_string(i);
      // An edge's `label` takes part in the layout, and among clusters can make dot fail with "trouble in init_rank".
      line("  {} -> {} [headlabel={}, style={}];", vertex_of_operand(node, i), vertex_of(node), quote({position}),
           use_of(node, i) == Use::Value ? "solid" : "dotted");
    }
  }

  void write_outputs() {
    for (std::size_t i = 0; i < graph_.outputs.size(); ++i) {
      const Variable& output = graph_.outputs[i];
      vertex(fmt::format("output{}", i), style::output,
             {name_label(output), fmt::format("output {}", i), to_string(output.type())});
      line("  {} -> output{};", vertex_of(output), i);
    }
  }

  void write_updates() {
    for (std::size_t i = 0; i < graph_.updates.size(); ++i) {
      const auto& update = graph_.updates[i];
      const std::string name = name_label(update.shared);
      vertex(fmt::format("update{}", i), style::update,
             {name.empty() ? to_string(update.shared.type()) : name, update.in_place ? "update in place" : "update"});
      line("  {} -> update{};", vertex_of(update.value), i);
    }
  }

  const FunctionDescription& graph_;
  bool compact_;
  NodeIds ids_;
  Scopes scopes_;
  std::vector<std::vector<std::size_t>> kernels_of_;
  std::vector<bool> is_drawn_;
  std::string text_;
};

}  // namespace

std::string to_dot(const Variables& variables, DotOptions options) {
  expect_defined(variables, "to_dot");
  FunctionDescription graph;
  graph.outputs = variables;
  return DotWriter(graph, options).write();
}

std::string to_dot(const Function& function, DotOptions options) {
  return DotWriter(describe(function), options).write();
}

}  // namespace kroton
