#pragma once

// From sequences to vectors and back. Sequences are [time, batch, features], and `lengths` is as in `SequenceOptions`.

#include <kroton/nn/layers.h>
#include <kroton/nn/recurrent.h>

#include <functional>
#include <variant>

namespace kroton::nn {

enum class Cell : std::uint8_t { LSTM, PeepholeLSTM, GRU };

struct CellOption {
  Cell cell = Cell::LSTM;
};

using AnyCell = std::variant<LSTM, GRU>;

/// Reads sequences, and gives the output at the end of each: [batch, hidden].
class Encoder : public Module {
 public:
  Encoder(Initializer& init, std::int64_t inputs, std::int64_t hidden, CellOption option = {},
          Location where = Location::current());

  Variable operator()(const Operand& x, const Variable& lengths = {}) const;
  void list(Members& members) override;

  AnyCell cell;
};

struct GenerateOptions {
  /// From a step's outputs to what the next step sees of them, such as `most_likely`; by default the outputs
  /// themselves.
  std::function<Variable(const Operand& outputs)> feedback{};
  /// From a step's outputs to bools, [batch], true where a sequence ends with this step; by default none does.
  std::function<Variable(const Operand& outputs)> stop{};
};

struct Generated {
  /// [steps of the longest sequence, batch, outputs], with zeros past each sequence's end.
  Variable outputs;
  /// int64, [batch]. The step that stopped a sequence counts.
  Variable lengths;
};

/// Writes a sequence for each vector of [batch, inputs]. Every step sees the vector and what the step before it wrote,
/// which is zeros at first; a linear head makes its outputs.
class Decoder : public Module {
 public:
  Decoder(Initializer& init, std::int64_t inputs, std::int64_t hidden, std::int64_t outputs, CellOption option = {},
          Location where = Location::current());

  /// For training: each step sees the right answer of the step before it, from `targets`, [time, batch, outputs].
  /// The result has that shape too, with zeros past each sequence's end.
  Variable operator()(const Operand& vectors, const Variable& targets, const Variable& lengths = {}) const;
  /// Runs on its own outputs until every sequence has stopped, and for at most `most_steps`, an integer scalar.
  Generated generate(const Operand& vectors, const Variable& most_steps, const GenerateOptions& options = {}) const;
  void list(Members& members) override;

  AnyCell cell;
  Linear head;

 private:
  Variable checked(const Variable& vectors) const;

  std::int64_t inputs_;
  std::int64_t outputs_;
};

/// An encoder, and a decoder of its vectors.
class Seq2Seq : public Module {
 public:
  Seq2Seq(Initializer& init, std::int64_t inputs, std::int64_t hidden, std::int64_t outputs, CellOption option = {},
          Location where = Location::current());

  Variable operator()(const Operand& x, const Variable& lengths, const Variable& targets,
                      const Variable& target_lengths) const;
  Generated generate(const Operand& x, const Variable& lengths, const Variable& most_steps,
                     const GenerateOptions& options = {}) const;
  void list(Members& members) override;

  Encoder encoder;
  Decoder decoder;
};

}  // namespace kroton::nn
