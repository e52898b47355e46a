#pragma once

// Recurrent layers. Sequences are [time, batch, features].

#include <kroton/nn/initializer.h>
#include <kroton/nn/module.h>

namespace kroton::nn {

struct SequenceOptions {
  /// Integers, [batch]; by default every sequence is whole. Each sequence gets the values and the gradients that it
  /// would get alone, whatever its padding holds. A length below 0 or past the last step is a ValueError.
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

/// A layer that steps through time. Its state is a list of [batch, hidden] matrices, of which the first is its output.
class Recurrent : public Module {
 public:
  SequenceResults operator()(const Operand& x, const SequenceOptions& options = {}) const;
  /// The state after one step on [batch, inputs]. An empty state stands for zeros.
  Variables step(const Operand& x, const Variables& state = {}) const;
  /// The state that a batch of this size starts with by default.
  Variables zero_state(const Operand& batch) const;

  void list(Members& members) override;

  /// [gates * hidden, inputs] and [gates * hidden, hidden]. All start uniform within 1 / sqrt(hidden).
  Shared weight_ih;
  Shared weight_hh;
  Shared bias_ih;
  Shared bias_hh;

 protected:
  /// What a kind of layer consists of.
  struct Kind {
    std::string_view name;
    int gates;
    int states;
  };

  Recurrent(Kind kind, Initializer& init, std::int64_t inputs, std::int64_t hidden, Location where);

  /// Each gate gets a term from the input and a term from the last output, both [batch, hidden] and with their biases.
  virtual Variables next_state(const Variables& from_input, const Variables& from_output,
                               const Variables& state) const = 0;

 private:
  Variables first_state(const Variables& given, const Variable& batch) const;
  Variables advance(const Variable& x, const Variables& state) const;

  Kind kind_;
  std::int64_t hidden_;
};

struct LSTMOptions {
  /// The input and forget gates also see the last cell, and the output gate the new one.
  bool peepholes = false;
};

/// Its state is the output and the cell. Its gates are input, forget, candidate and output.
class LSTM : public Recurrent {
 public:
  LSTM(Initializer& init, std::int64_t inputs, std::int64_t hidden, const LSTMOptions& options = {},
       Location where = Location::current());

  void list(Members& members) override;

  /// [3, hidden], for the input, forget and output gates; undefined unless asked for.
  Shared peepholes;

 private:
  Variables next_state(const Variables& from_input, const Variables& from_output,
                       const Variables& state) const override;
};

/// Its state is its output alone. Its gates are reset, update and candidate.
class GRU : public Recurrent {
 public:
  GRU(Initializer& init, std::int64_t inputs, std::int64_t hidden, Location where = Location::current());

 private:
  Variables next_state(const Variables& from_input, const Variables& from_output,
                       const Variables& state) const override;
};

/// Bools, [time, batch], true at the steps of `x` that lie within its sequences: the mask for a loss.
Variable length_mask(const Operand& x, const Variable& lengths);

}  // namespace kroton::nn
