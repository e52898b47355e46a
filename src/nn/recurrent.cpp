// The recurrent layers `LSTM` and `GRU`, each built as one scan over time.

#include <kroton/assertion.h>
#include <kroton/elementwise.h>
#include <kroton/indexing.h>
#include <kroton/nn/recurrent.h>
#include <kroton/products.h>
#include <kroton/scan.h>

#include <cmath>

#include "nn/checks.h"

namespace kroton::nn {

Variable length_mask(const Operand& x, const Variable& lengths) {
  const CallSite site(x, "length_mask");
  require_axes(x, 2);
  if (!is_integer(lengths.dtype())) refuse<TypeError>("the lengths {} are not integers", CallSite::describe(lengths));
  const Variable each = cast(with_shape(lengths, {shape(x, 1)}, "the batch"), DType::Int64);
  const Variable checked =
      assert_that(each, each >= 0 && each <= shape(x, 0), "a length is below 0 or past the last step");
  return expand_dims(arange(shape(x, 0)), 1) < checked;
}

Recurrent::Recurrent(Kind kind, Initializer& init, std::int64_t inputs, std::int64_t hidden, Location where)
    : kind_(kind), hidden_(hidden) {
  const CallSite site(where, kind.name);
  require_positive("inputs", inputs);
  require_positive("hidden", hidden);
  const std::int64_t rows = Shape{kind.gates, hidden}.element_count();
  const double bound = 1 / std::sqrt(hidden);
  weight_ih = shared(init.uniform({rows, inputs}, bound), "weight_ih");
  weight_hh = shared(init.uniform({rows, hidden}, bound), "weight_hh");
  bias_ih = shared(init.uniform({rows}, bound), "bias_ih");
  bias_hh = shared(init.uniform({rows}, bound), "bias_hh");
}

SequenceResults Recurrent::operator()(const Operand& x, const SequenceOptions& options) const {
  const CallSite site(x, kind_.name);
  require_layout(x, {"time", "batch", "inputs"});
  require_dtype_of(weight_ih, x);
  const Variables first = first_state(options.state, shape(x, 1));
  if (!options.lengths.defined()) {
    const ScanResults all = scan({.sequences = {x}, .states = first}, [&](const ScanStep& step) {
      return StepResults{.next = advance(step.slices[0], step.states)};
    });
    return {all.states[0], all.last};
  }

  // Past its end a sequence keeps its state. `where` keeps its padding out of every value and derivative.
  const Variable is_live = expand_dims(length_mask(x, options.lengths), 2);
  const ScanResults all = scan({.sequences = {x, is_live}, .states = first}, [&](const ScanStep& step) {
    Variables next = advance(step.slices[0], step.states);
    for (std::size_t i = 0; i < next.size(); ++i) next[i] = where(step.slices[1], next[i], step.states[i]);
    return StepResults{.next = next};
  });
  return {where(is_live, all.states[0], 0), all.last};
}

Variables Recurrent::step(const Operand& x, const Variables& state) const {
  const CallSite site(x, kind_.name);
  require_layout(x, {"batch", "inputs"});
  require_dtype_of(weight_ih, x);
  return advance(x, first_state(state, shape(x, 0)));
}

Variables Recurrent::zero_state(const Operand& batch) const {
  const CallSite site(batch, kind_.name);
  return std::vector(kind_.states, zeros({batch, hidden_}, weight_hh.dtype()));
}

void Recurrent::list(Members& members) {
  members.add("weight_ih", weight_ih);
  members.add("weight_hh", weight_hh);
  members.add("bias_ih", bias_ih);
  members.add("bias_hh", bias_hh);
}

Variables Recurrent::first_state(const Variables& given, const Variable& batch) const {
  if (given.empty()) return zero_state(batch);
  if (std::ssize(given) != kind_.states)
    refuse<TypeError>("the state has {} parts, and should have {}", given.size(), kind_.states);
  Variables state;
  for (const Variable& part : given) {
    require_dtype_of(weight_hh, part);
    state.push_back(with_shape(part, {batch, hidden_}, "[batch, hidden]"));
  }
  return state;
}

Variables Recurrent::advance(const Variable& x, const Variables& state) const {
  const auto terms_of = [&](const Variable& rows, const Variable& weight, const Variable& bias) {
    const Variable all = tensordot(rows, weight, {1}, {1}) + bias;
    Variables terms;
    for (int gate = 0; gate < kind_.gates; ++gate)
      terms.push_back(all(slice(), slice(gate * hidden_, (gate + 1) * hidden_)));
    return terms;
  };
  return next_state(terms_of(x, weight_ih, bias_ih), terms_of(state[0], weight_hh, bias_hh), state);
}

LSTM::LSTM(Initializer& init, std::int64_t inputs, std::int64_t hidden, const LSTMOptions& options, Location where)
    : Recurrent({.name = "LSTM", .gates = 4, .states = 2}, init, inputs, hidden, where) {
  if (options.peepholes) peepholes = shared(init.uniform({3, hidden}, 1 / std::sqrt(hidden)), "peepholes", {}, where);
}

void LSTM::list(Members& members) {
  Recurrent::list(members);
  members.add("peepholes", peepholes);
}

Variables LSTM::next_state(const Variables& from_input, const Variables& from_output, const Variables& state) const {
  enum Gate : std::uint8_t { InputGate, ForgetGate, Candidate, OutputGate };
  enum Peephole : std::uint8_t { InputPeephole, ForgetPeephole, OutputPeephole };
  const auto total = [&](int gate) { return from_input[gate] + from_output[gate]; };
  const auto opening = [&](int gate, int peephole, const Variable& cell) {
    return sigmoid(peepholes.defined() ? total(gate) + peepholes[peephole] * cell : total(gate));
  };
  const Variable& last_cell = state[1];
  const Variable cell = opening(InputGate, InputPeephole, last_cell) * tanh(total(Candidate)) +
                        opening(ForgetGate, ForgetPeephole, last_cell) * last_cell;
  return {opening(OutputGate, OutputPeephole, cell) * tanh(cell), cell};
}

GRU::GRU(Initializer& init, std::int64_t inputs, std::int64_t hidden, Location where)
    : Recurrent({.name = "GRU", .gates = 3, .states = 1}, init, inputs, hidden, where) {}

Variables GRU::next_state(const Variables& from_input, const Variables& from_output, const Variables& state) const {
  const Variable reset = sigmoid(from_input[0] + from_output[0]);
  const Variable update = sigmoid(from_input[1] + from_output[1]);
  const Variable candidate = tanh(from_input[2] + reset * from_output[2]);
  return {candidate + update * (state[0] - candidate)};
}

}  // namespace kroton::nn
