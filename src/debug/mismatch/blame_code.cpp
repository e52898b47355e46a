// `blame_kernel` and `blame_pass`: the searches that compile parts or variations of the graph to find wrong native
// code.

#include <algorithm>
#include <memory>
#include <unordered_map>

#include "debug/mismatch/blame.h"
#include "graph/substitution.h"
#include "ops/control/loop.h"
#include "ops/core/unique_op.h"

namespace kroton {
namespace {

/// A graph that is compiled only for the search, apart from the user's function.
class Trial {
 public:
  Trial(FunctionGraph trial_graph, std::vector<Variable> leaves, const Signature& signature, const Config& settings)
      : graph_(std::move(trial_graph)),
        leaves_(std::move(leaves)),
        variants_(graph_, signature.free_extents(), settings),
        call_(CompiledCall::make(graph_, leaves_, variants_, settings, trimmer_)) {}

  const FunctionGraph& graph() const { return graph_; }

  Outcome run(std::span<const Tensor* const> leaves) {
    CallState state(graph_, leaves_, trimmer_);
    state.use_shared_values();
    std::ranges::copy(leaves, state.leaves.begin());
    return run_on_copies(*call_, state);
  }

 private:
  FunctionGraph graph_;
  std::vector<Variable> leaves_;
  Variants variants_;
  MemoryTrimmer trimmer_;
  std::unique_ptr<CompiledCall> call_;
};

/// A few nodes of a graph, compiled as a function of their own.
struct Excerpt {
  /// The variables of the whole graph that the excerpt's inputs replace.
  std::vector<Variable> operands;
  std::unique_ptr<Trial> trial;
};

/// How each node is compiled for its trial.
struct Isolation {
  /// Whether the node is compiled together with the nodes that it reads in its kernel.
  bool is_fused;
  /// A free extent gives different code from a constant extent, and the variant may have either kind.
  bool frees_extents;
};

/// Follows a run of the reference evaluator, and runs each node natively too, until one differs.
class NodeByNode {
 public:
  NodeByNode(Config settings, const Variant& variant, Isolation isolation)
      : settings_(std::move(settings)), kernels_(variant.lowered().kernels), isolation_(isolation) {
    settings_.trace_rewrites.clear();
    for (std::size_t kernel = 0; kernel < kernels_.size(); ++kernel) {
      for (const Variable& variable : kernels_[kernel].computes) kernels_of_[&variable.node()].push_back(kernel);
    }
  }

  void run(const Apply& node, const Evaluation& evaluation) {
    // A user's callback or a print runs the same code in the reference evaluator and in a variant, so skip it.
    if (!accusation && identity_of(node.op()) == nullptr) {
      note_operands(node, evaluation);
      check(node);
    }
    primitive_of(node).evaluate(evaluation);
  }

  std::optional<std::string> accusation;

 private:
  void note_operands(const Apply& node, const Evaluation& evaluation) {
    for (int i = 0; i < std::ssize(node.inputs()); ++i) {
      const Variable& operand = node.inputs()[i];
      if (evaluation.inputs[i] != nullptr) {
        latest_[operand] = evaluation.inputs[i]->copy();
      } else if (const Shape shape = to_shape(evaluation.shapes.shape(i));
                 latest_[operand].shape() != shape || latest_[operand].dtype() != operand.dtype()) {
        latest_[operand] = Tensor::zeros(shape, operand.dtype());
      }
    }
  }

  void check(const Apply& node) {
    Excerpt& excerpt = excerpts_[&node];
    if (!excerpt.trial) excerpt = excerpt_for(node);
    std::vector<const Tensor*> leaves;
    for (const Variable& operand : excerpt.operands) leaves.push_back(&latest_.at(operand));
    const ReferenceCall reference(excerpt.trial->graph());
    const ReferenceResult expected(excerpt.trial->graph(), reference, leaves);
    const auto mismatch =
        expected.mismatch_with(excerpt.trial->run(leaves), [&](int result) { return describe(node.output(result)); });
    if (!mismatch) return;
    const std::vector<std::size_t>& kernels = kernels_of_[&node];
    const std::string code = kernels.empty()
                                 ? "native code"
                                 : fmt::format("kernel {} ({})", kernels.front(), kernels_[kernels.front()].title);
    accusation =
        at_current_site(fmt::format("{} gets {} wrong{}: {}", code, node.op().name(),
                                    isolation_.is_fused ? " once it is fused with its operands" : "", *mismatch));
  }

  /// A view belongs to no kernel, and is fused into all its readers. A row is never fused, because it reads a loop's
  /// step.
  bool is_fused_into(const Apply& reader, const Apply& node) {
    if (!isolation_.is_fused || !excerpts_.contains(&node) || is_row(node)) return false;
    const std::vector<std::size_t>& kernels = kernels_of_[&node];
    return kernels.empty() || std::ranges::find_first_of(kernels, kernels_of_[&reader]) != kernels.end();
  }

  In placeholder_for(const Variable& operand) const {
    In in(input(operand.type(), brief(operand)));
    for (int axis = 0; axis < operand.ndim() && isolation_.frees_extents; ++axis) {
      if (operand.type().shape[axis] == unknown) in.options.free_axes.push_back(axis);
    }
    return in;
  }

  Excerpt excerpt_for(const Apply& node) {
    const auto is_inside = [&](const Variable& variable) {
      return &variable.node() == &node || is_fused_into(node, variable.node());
    };
    const auto inputs_if_inside = [&](const Variable& variable) {
      return is_inside(variable) ? std::span<const Variable>(variable.node().inputs()) : std::span<const Variable>();
    };
    const std::vector<Variable> results = node.outputs();
    Excerpt excerpt;
    List<In> inputs;
    VariableMap<Variable> placeholders;
    for (const Variable& variable : post_order(results, inputs_if_inside)) {
      // Constants stay, since the code may depend on them.
      if (is_inside(variable) || constant_value(variable) != nullptr) continue;
      excerpt.operands.push_back(variable);
      inputs.push_back(placeholder_for(variable));
      placeholders.emplace(variable, inputs.back().variable);
    }
    const FunctionGraph graph(inputs, Substitution(std::move(placeholders))(results), {}, settings_);
    const Signature signature(inputs, graph, false);
    excerpt.trial = std::make_unique<Trial>(graph, graph.leaves, signature, settings_);
    return excerpt;
  }

  Config settings_;
  std::span<const KernelSummary> kernels_;
  Isolation isolation_;
  std::unordered_map<const Apply*, std::vector<std::size_t>> kernels_of_;
  /// An excerpt for each node that has run.
  std::unordered_map<const Apply*, Excerpt> excerpts_;
  /// The latest value of each operand. It is all zeros if only the operand's shape has been read.
  VariableMap<Tensor> latest_;
};

}  // namespace

std::optional<std::string> blame_kernel(const CompiledFunction& function, const Variant& variant,
                                        const ReferenceResult& expected) {
  const ReferenceCall optimised(function.graph.leaves, function.variants.value().order().results());
  for (const bool is_fused : {false, true}) {
    for (const bool frees_extents : {false, true}) {
      NodeByNode search(function.settings, variant, {is_fused, frees_extents});
      const auto run = [&](const Apply& node, const Evaluation& evaluation) {
        if (expected.is_out_of_time()) throw Error("the search is over");
        search.run(node, evaluation);
      };
      attempt([&] { return optimised.run(expected.leaves(), run); });
      if (search.accusation) return search.accusation;
    }
  }
  return std::nullopt;
}

std::optional<std::string> blame_pass(const CompiledFunction& compiled, const std::vector<Variable>& leaves,
                                      const ReferenceResult& expected) {
  const auto is_sound_under = [&](RewriteControl control) {
    FunctionGraph graph = compiled.graph;
    graph.control = std::move(control);
    return !expected.mismatch_with(
        Trial(std::move(graph), leaves, compiled.signature, compiled.settings).run(expected.leaves()));
  };
  std::vector<std::string> used;
  RewriteControl recorder = compiled.graph.control.unobserved();
  recorder.add_observer([&](const RewriteReport& report) {
    if (std::ranges::count(used, report.name) == 0) used.insert(used.begin(), std::string(report.name));
  });
  if (expected.is_out_of_time() || is_sound_under(recorder)) return std::nullopt;

  for (const std::string& name : used) {
    if (expected.is_out_of_time()) break;
    Config settings = compiled.settings;
    settings.disable_rewrites.push_back(name);
    if (is_sound_under(RewriteControl(settings).unobserved()))
      return at_current_site(
          fmt::format("each kernel is right alone, and so is the whole without the rewrite \"{}\"", name));
  }
  return std::nullopt;
}

}  // namespace kroton
