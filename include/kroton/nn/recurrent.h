#pragma once

// Recurrent layers. Sequences are [time, batch, features].

#include <kroton/nn/initializer.h>
#include <kroton/nn/module.h>

namespace kroton::nn {

struct SequenceOptions {
  /// The sequences' lengths, as integers of shape [batch]. By default every sequence has all the steps. Each sequence
  /// gets the values and the gradients that it would get alone, whatever its padding holds. A length below 0 or past
  /// the last step is a ValueError.
  Variable lengths{};
  /// The state before the first step; zeros by default.
  Variables state{};
};

struct SequenceResults {
  /// [time, batch, hidden], with zeros past each sequence's end.
  Variable outputs;
  /// Each sequence's state after its own last step.
  Variables state;
};

/// A layer that steps through time. Its state is a list of [batch, hidden] matrices, and the first matrix is its
/// output.
class Recurrent : public Module {
 public:
  SequenceResults operator()(const Operand& x, const SequenceOptions& options = {}) const;
  /// The state after one step on [batch, inputs]. An empty state stands for zeros.
  Variables step(const Operand& x, const Variables& state = {}) const;
  /// The state that a batch of this size starts with by default.
  Variables zero_state(const Operand& batch) const;

  void list(Members& members) override;

  /// The weights are [gates * hidden, inputs] and [gates * hidden, hidden]. The weights and the biases are initialised
  /// uniformly within 1 / sqrt(hidden) of 0.
  Shared weight_ih;
  Shared weight_hh;
  Shared bias_ih;
  Shared bias_hh;

 protected:
  /// Describes a kind of layer: its name, its number of gates, and the number of matrices in its state.
  struct Kind {
    std::string_view name;
    int gates;
    int states;
  };

  Recurrent(Kind kind, Initializer& init, std::int64_t inputs, std::int64_t hidden, Location where);

  /// The state after a step. For each gate, `from_input` has a term from the step's input and `from_output` has a term
  /// from the previous output. Each term is [batch, hidden], and includes its bias.
  virtual Variables next_state(const Variables& from_input, const Variables& from_output,
                               const Variables& state) const = 0;

 private:
  Variables first_state(const Variables& given, const Variable& batch) const;
  Variables advance(const Variable& x, const Variables& state) const;

  Kind kind_;
  std::int64_t hidden_;
};

struct LSTMOptions {
  /// The input and forget gates also see the previous cell, and the output gate sees the new cell.
  bool peepholes = false;
};

/// An LSTM's state is the output and the cell. Its gates are, in order: input, forget, candidate and output.
class LSTM : public Recurrent {
 public:
  LSTM(Initializer& init, std::int64_t inputs, std::int64_t hidden, const LSTMOptions& options = {},
       Location where = Location::current());

  void list(Members& members) override;

  /// [3, hidden], for the input, forget and output gates. It is undefined unless `LSTMOptions::peepholes` is set.
  Shared peepholes;

 private:
  Variables next_state(const Variables& from_input, const Variables& from_output,
                       const Variables& state) const override;
};

/// A GRU's state is its output alone. Its gates are, in order: reset, update and candidate.
class GRU : public Recurrent {
 public:
  GRU(Initializer& init, std::int64_t inputs, std::int64_t hidden, Location where = Location::current());

 private:
  Variables next_state(const Variables& from_input, const Variables& from_output,
                       const Variables& state) const override;
};

/// The mask for a loss: bools of shape [time, batch], true at the steps of `x` that lie within each sequence's length.
Variable length_mask(const Operand& x, const Variable& lengths);

}  // namespace kroton::nn
