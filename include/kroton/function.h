#pragma once

// Compiling a graph into a `Function`, and calling it.

#include <kroton/config.h>
#include <kroton/outputs.h>
#include <kroton/profile.h>
#include <kroton/rewrite.h>
#include <kroton/shared.h>
#include <kroton/variable.h>

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace kroton {

struct InOptions {
  /// The default value, used when the call leaves this argument out. Only the last inputs can have a default.
  std::optional<Tensor> value{};
  /// Axes whose extents will vary from call to call. Listing them lets the first compilation serve every extent.
  std::vector<int> free_axes{};
};

/// An input of a function. Any variable can be an input, except a constant or a shared variable. The graph is cut at
/// the input: the call's argument replaces whatever would have computed it.
struct In {
  In(Variable input, InOptions input_options = {}) : variable(std::move(input)), options(std::move(input_options)) {}

  Variable variable;
  InOptions options;
};

/// Every shared variable (`true`), none (`false`), or those listed.
struct SharedSelection {
  SharedSelection(bool every = false) : all(every) {}
  SharedSelection(std::initializer_list<Shared> variables) : listed(variables) {}
  SharedSelection(std::vector<Shared> variables) : listed(std::move(variables)) {}

  bool all = false;
  std::vector<Shared> listed;
};

using Updates = List<std::pair<Variable, Variable>>;
using Givens = List<std::pair<Variable, Variable>>;

struct FunctionOptions {
  /// Pairs of a shared variable and its next value. All updates read the old state, and all are committed together.
  Updates updates{};
  /// Pairs of a variable and its replacement. The replacements are made everywhere in the graph, and all at once.
  Givens givens{};
  /// The shared variables whose default updates are left out.
  SharedSelection no_default_updates{};
  /// Accept arguments that lose precision when they are converted to their input's dtype.
  bool allow_input_downcast = false;
  Policy on_unused_input = Policy::Raise;
  /// The function's name in errors and printed output.
  std::string name{};
  /// `config().mode` by default.
  std::optional<Mode> mode{};
  /// The user's own rules. They are tried in order, before Kroton's, in every mode.
  List<RewriteRule> rewrites{};
  /// The names of rewrites to leave out, and of rewrites to report, in addition to the names that `config()` lists.
  std::vector<std::string> disable_rewrites{};
  std::vector<std::string> trace_rewrites{};
  /// Make a NaN or an infinity among the results a NonFiniteError that names its source. The default comes from
  /// `config()`.
  std::optional<bool> nan_guard{};
  /// Time each kernel, for `Function::profile`. The default comes from `config()`.
  std::optional<bool> profile{};
  /// `config().device` by default. FastCompile always runs on the CPU.
  std::optional<Device> device{};
  /// If the function runs on a GPU, leave the outputs there.
  bool outputs_on_device = false;
};

using Swaps = List<std::pair<Shared, Shared>>;

struct CopyOptions {
  /// Pairs of one of the function's shared variables and its replacement, which must have the same dtype and rank.
  Swaps swap{};
};

/// One argument of a call: a tensor, a plain number, or a range of numbers. Elements are copied only when necessary.
class Argument {
 public:
  Argument(const Tensor& tensor) : given_(&tensor) {}
  template <Element T>
  Argument(T number) : made_(number), is_literal_(true) {}
  template <ConvertsToTensor T>
  Argument(const T& value) : made_(TensorConversion<T>::convert(value)) {}
  template <NestedRange Rows>
  Argument(const Rows& rows) {
    if constexpr (std::ranges::contiguous_range<Rows> && detail::Nesting<Rows>::depth == 1) {
      const auto* const first = std::ranges::data(rows);
      made_ = Tensor::view(first, {std::ranges::ssize(rows)});
    } else {
      made_ = array(rows);
    }
  }

  const Tensor& tensor() const { return made_ ? *made_ : *given_; }
  /// Whether the argument is a plain number, which takes its input's dtype.
  bool is_literal() const { return is_literal_; }

 private:
  const Tensor* given_ = nullptr;
  std::optional<Tensor> made_;
  bool is_literal_ = false;
};

struct FunctionStats {
  /// How many variants have been compiled to native code.
  int compilations = 0;
  /// How many of those variants found their machine code in the disk cache.
  int cache_hits = 0;
  /// The total time of those compilations.
  double compile_seconds = 0;
  /// How many kernels the newest variant has.
  int kernels = 0;
};

/// A compiled graph. Copies are handles to the same function.
///
/// A call is all or nothing: if it throws, no shared variable has changed. Any number of threads may call at once.
/// Calls that only read a shared variable run side by side, and a call that updates the variable has exclusive access
/// to it.
class Function {
 public:
  class Impl;
  /// An empty handle. Using it before a function is assigned to it is a GraphError.
  Function() = default;
  explicit Function(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

  template <std::convertible_to<Argument>... Arguments>
  Outputs operator()(const Arguments&... arguments) const {
    Outputs outputs;
    into(outputs, arguments...);
    return outputs;
  }

  /// Writes over `outputs`, reusing their memory. Once the outputs and the workspace have reached their sizes, a
  /// FastRun call allocates nothing. If an output is a writable view of the right dtype and shape, the result is
  /// written into the viewed memory.
  template <std::convertible_to<Argument>... Arguments>
  void into(Outputs& outputs, const Arguments&... arguments) const {
    const std::array<Argument, sizeof...(Arguments)> list{Argument(arguments)...};
    call_into(outputs, list);
  }

  /// Like `operator()` and `into`, for a list of arguments that is made at run time.
  Outputs call(std::span<const Tensor> arguments) const;
  void call_into(Outputs& outputs, std::span<const Argument> arguments) const;

  /// Compiles for arguments of these shapes and for the shared variables' present shapes, and reserves the memory that
  /// such a call needs. Nothing runs. Returns outputs of the right sizes, for `into`.
  Outputs compile(const std::vector<Shape>& argument_shapes = {}) const;
  /// Forbids further compilation: a call that no variant serves is then a CompilationError.
  void freeze() const;

  /// A replica that reads and updates other shared variables. The replica and the original have all their code in
  /// common, including variants that are compiled later. So `stats`, `profile` and `freeze` apply to both.
  Function copy(const CopyOptions& options = {}, Location where = Location::current()) const;

  const std::string& name() const;
  Mode mode() const;
  /// The shared variables that the function reads or updates, in the order of their first use.
  std::vector<Shared> shared_variables() const;
  FunctionStats stats() const;
  /// Where the time has gone so far. A GraphError unless the function is profiled.
  Profile profile() const;

  /// The newest variant, as optimised LLVM IR and as assembly. Before the first call, they show a variant in which
  /// every unknown extent is free. In FastCompile they show what FastRun would compile.
  std::string llvm_ir() const;
  std::string assembly() const;

  /// For Kroton's own use.
  Impl& impl() const;

 private:
  std::shared_ptr<Impl> impl_;
};

/// Makes a function from `inputs` to `outputs`. Native code is compiled on the first call, when shapes are known.
Function function(const List<In>& inputs, const Variables& outputs, const FunctionOptions& options = {},
                  Location where = Location::current());

}  // namespace kroton
