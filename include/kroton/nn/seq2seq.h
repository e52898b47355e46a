#pragma once

// Encoders from sequences to vectors, and decoders from vectors to sequences. Sequences are [time, batch, features],
// and `lengths` is as in `SequenceOptions`.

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

/// Reads sequences, and returns the output at the end of each sequence: [batch, hidden].
class Encoder : public Module {
 public:
  Encoder(Initializer& init, std::int64_t inputs, std::int64_t hidden, CellOption option = {},
          Location where = Location::current());

  Variable operator()(const Operand& x, const Variable& lengths = {}) const;
  void list(Members& members) override;

  AnyCell cell;
};

struct GenerateOptions {
  /// Maps a step's outputs to what the next step sees, as `most_likely` does. By default the next step sees the outputs
  /// themselves.
  std::function<Variable(const Operand& outputs)> feedback{};
  /// Maps a step's outputs to bools of shape [batch], true where a sequence ends with this step. By default no sequence
  /// ends early.
  std::function<Variable(const Operand& outputs)> stop{};
};

struct Generated {
  /// [steps of the longest sequence, batch, outputs], with zeros past each sequence's end.
  Variable outputs;
  /// int64, [batch]. A length includes the step that stopped the sequence.
  Variable lengths;
};

/// Writes a sequence for each vector of [batch, inputs]. Every step sees the vector and what the previous step wrote.
/// The first step sees zeros in place of the latter. A linear head computes each step's outputs.
class Decoder : public Module {
 public:
  Decoder(Initializer& init, std::int64_t inputs, std::int64_t hidden, std::int64_t outputs, CellOption option = {},
          Location where = Location::current());

  /// Teacher forcing, for training: each step sees the previous step's right answer, from `targets`, which is [time,
  /// batch, outputs]. The result has that shape too, with zeros past each sequence's end.
  Variable operator()(const Operand& vectors, const Variable& targets, const Variable& lengths = {}) const;
  /// Runs the decoder on its own outputs until every sequence has stopped, or for at most `most_steps` steps.
  /// `most_steps` is an integer scalar.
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
