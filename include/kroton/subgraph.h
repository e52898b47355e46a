#pragma once

// `Subgraph`, a graph that is applied like an op. Theano calls it `OpFromGraph`.

#include <kroton/variable.h>

#include <functional>
#include <memory>
#include <string>

namespace kroton {

/// Given the inputs, the outputs and a derivative for each variable on one side, returns a derivative for each variable
/// on the other side. An undefined `Variable` means zero. Like the rules of `custom_grad`, it must build on its
/// arguments alone.
using SubgraphRule =
    std::function<Variables(const Variables& inputs, const Variables& outputs, const Variables& given)>;

struct SubgraphOptions {
  /// What prints call it.
  std::string name = "subgraph";
  /// From the outputs' gradients to the inputs', in place of the graph's own derivative.
  SubgraphRule gradient{};
  /// From the inputs' tangents to the outputs'. If only one of the two rules is given, the other is its transpose.
  SubgraphRule forward{};
  /// The gradient keeps only the inputs of each application, and computes what is inside again.
  bool recompute = false;
};

/// The graph from some inputs to some outputs. Its derivatives and its vectorised form are built only once. If it is
/// large and is applied many times, it is also compiled only once.
///
/// Whatever else the outputs depend on, such as shared weights, is the same variable in every application. It gets its
/// gradient as usual.
class Subgraph {
 public:
  Subgraph(const Variables& inputs, const Variables& outputs, SubgraphOptions options = {},
           Location where = Location::current());

  /// The outputs, for other inputs of the same dtypes and ranks.
  std::vector<Variable> operator()(const Variables& arguments, Location where = Location::current()) const;

 private:
  class Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace kroton
