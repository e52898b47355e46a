#pragma once

// `Sequential`, a model that applies a list of layers in turn.

#include <kroton/nn/module.h>

#include <any>
#include <initializer_list>
#include <optional>
#include <type_traits>

namespace kroton::nn {

template <class F>
concept TakesPhase = std::is_invocable_r_v<Variable, const F&, const Operand&, Phase>;
template <class F>
concept TakesNoPhase = std::is_invocable_r_v<Variable, const F&, const Operand&>;

/// Holds a copy of any module or function that is called as `f(x)` or as `f(x, phase)`.
/// Only a module's parameters are listed. Parameters that a lambda has captured are not.
class Layer final : public Module {
 public:
  /// An empty `std::function` or a null pointer is a ValueError.
  template <class F>
    requires(!std::same_as<F, Layer> && (TakesPhase<F> || TakesNoPhase<F>))
  Layer(F layer, Location where = Location::current()) : held_(std::move(layer)), call_(call_as<F>), list_(list_as<F>) {
    if constexpr (std::is_constructible_v<bool, const F&> && std::is_assignable_v<F&, std::nullptr_t>) {
      if (!as<F>()) throw_empty(where);
    }
  }

  /// Calling a layer that needs a phase without giving it a phase is a TypeError.
  Variable operator()(const Operand& x, std::optional<Phase> phase = {}) const { return call_(held_, x, phase); }
  void list(Members& members) override { list_(held_, members); }

  /// The module or function that is held: `model[0].as<Linear>().weight`. Asking for another type is a TypeError.
  template <class F>
  const F& as(Location where = Location::current()) const {
    const F* layer = std::any_cast<F>(&held_);
    if (layer == nullptr) throw_other_type(where);
    return *layer;
  }

 private:
  template <class F>
  static Variable call_as(const std::any& held, const Operand& x, std::optional<Phase> phase) {
    const F& layer = std::any_cast<const F&>(held);
    if constexpr (TakesPhase<F>) {
      if (phase) return layer(x, *phase);
    }
    if constexpr (TakesNoPhase<F>) return layer(x);
    throw_no_phase(x.where());
  }

  template <class F>
  static void list_as(std::any& held, Members& members) {
    if constexpr (std::derived_from<F, Module>) std::any_cast<F&>(held).list(members);
  }

  [[noreturn]] static void throw_empty(Location where);
  [[noreturn]] static void throw_no_phase(Location where);
  [[noreturn]] static void throw_other_type(Location where);

  std::any held_;
  Variable (*call_)(const std::any&, const Operand&, std::optional<Phase>);
  void (*list_)(std::any&, Members&);
};

/// Applies each layer to the result of the layer before it. Layers are named by position: "0.weight".
class Sequential : public Module {
 public:
  Sequential() = default;
  Sequential(std::initializer_list<Layer> layers) : layers_(layers) {}

  /// The phase may be left out if no layer needs it.
  Variable operator()(const Operand& x, std::optional<Phase> phase = {}) const;
  void list(Members& members) override;

  void push_back(Layer layer) { layers_.push_back(std::move(layer)); }
  std::size_t size() const { return layers_.size(); }
  /// A position past the end is an IndexError.
  const Layer& operator[](std::size_t position) const;

 private:
  std::vector<Layer> layers_;
};

}  // namespace kroton::nn
