#pragma once

// Optimisers, with PyTorch's formulas and defaults.

#include <kroton/function.h>
#include <kroton/nn/module.h>

namespace kroton::nn {

/// Builds the updates of a training step. An optimiser holds the state that carries over between training steps. A copy
/// of an optimiser uses the same state as the original.
class Optimizer {
 public:
  virtual ~Optimizer() = default;

  /// The updates for one step down the gradient of a scalar:
  /// `function({x, y}, loss, {.updates = adam.minimize(loss)})`.
  Updates minimize(const Operand& loss) const;
  /// The updates for one step, given a gradient for each parameter, in the order of `parameters()`.
  Updates updates(const Variables& gradients, Location where = Location::current()) const;

  const NamedList& parameters() const { return parameters_; }
  /// Everything that there is to save: "rate", "step", and each parameter's slots, such as "hidden.weight.exp_avg".
  const NamedList& state() const { return state_; }

  /// The learning rate, a float64 scalar. Functions that are already compiled see any change to it.
  const Shared& rate() const { return rate_; }
  void set_rate(double rate, Location where = Location::current()) const;
  /// How many steps have been taken, as an int64 scalar.
  const Shared& steps() const { return steps_taken_; }

 protected:
  /// The inputs of one parameter's update. `number` counts the training steps from 1. `rate` and `number` are float64.
  struct Step {
    Variable parameter;
    Variable gradient;
    Variable rate;
    Variable number;
  };

  /// For each name in `slots`, each parameter gets a tensor of state that starts as zeros. `name` must outlive the
  /// graphs.
  Optimizer(std::string_view name, NamedList parameters, double rate, const std::vector<std::string>& slots,
            Location where);
  Optimizer(const Optimizer&) = default;
  Optimizer& operator=(const Optimizer&) = default;

  /// Returns the parameter's next value, and replaces each of the parameter's `slots` with that slot's next value.
  virtual Variable next_value(const Step& step, Variables& slots) const = 0;

 private:
  std::string_view name_;
  NamedList parameters_;
  Shared rate_;
  Shared steps_taken_;
  std::vector<std::vector<Shared>> slots_;
  NamedList state_;
};

struct SGDOptions {
  double rate = 1e-3;
  double momentum = 0;
  bool nesterov = false;
  double weight_decay = 0;
};

class SGD : public Optimizer {
 public:
  explicit SGD(const NamedList& parameters, const SGDOptions& options = {}, Location where = Location::current());

 private:
  Variable next_value(const Step& step, Variables& slots) const override;

  SGDOptions options_;
};

struct AdamOptions {
  double rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  /// 0 by default for Adam, and 0.01 for AdamW.
  std::optional<double> weight_decay{};
};

/// Adam, which adds its weight decay to the gradient.
class Adam : public Optimizer {
 public:
  explicit Adam(const NamedList& parameters, const AdamOptions& options = {}, Location where = Location::current());

 private:
  Variable next_value(const Step& step, Variables& slots) const override;

  AdamOptions options_;
};

/// AdamW, whose weight decay shrinks the parameter itself.
class AdamW : public Optimizer {
 public:
  explicit AdamW(const NamedList& parameters, const AdamOptions& options = {}, Location where = Location::current());

 private:
  Variable next_value(const Step& step, Variables& slots) const override;

  AdamOptions options_;
};

struct RMSPropOptions {
  double rate = 1e-2;
  /// How much of the running mean of squared gradients each step keeps.
  double alpha = 0.99;
  double epsilon = 1e-8;
  double momentum = 0;
  /// Divide by the gradient's standard deviation, in place of its root mean square.
  bool centered = false;
  double weight_decay = 0;
};

class RMSProp : public Optimizer {
 public:
  explicit RMSProp(const NamedList& parameters, const RMSPropOptions& options = {},
                   Location where = Location::current());

 private:
  Variable next_value(const Step& step, Variables& slots) const override;

  RMSPropOptions options_;
};

/// The Euclidean norm of all the gradients' elements together, as a float64.
Variable global_norm(const Variables& gradients, Location where = Location::current());
/// The gradients, all scaled by one factor so that their global norm is at most `limit`.
std::vector<Variable> clip_by_norm(const Variables& gradients, double limit, Location where = Location::current());

}  // namespace kroton::nn
