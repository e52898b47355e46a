// The models `Encoder`, `Decoder` and `Seq2Seq`.

#include <kroton/elementwise.h>
#include <kroton/indexing.h>
#include <kroton/nn/seq2seq.h>
#include <kroton/reductions.h>
#include <kroton/scan.h>

#include "nn/checks.h"

namespace kroton::nn {
namespace {

AnyCell make_cell(Cell cell, Initializer& init, std::int64_t inputs, std::int64_t hidden, Location where) {
  if (cell == Cell::GRU) return GRU(init, inputs, hidden, where);
  return LSTM(init, inputs, hidden, {.peepholes = cell == Cell::PeepholeLSTM}, where);
}

const Recurrent& layer_of(const AnyCell& cell) {
  return *std::visit([](const Recurrent& layer) { return &layer; }, cell);
}

void list_cell(AnyCell& cell, Members& members) {
  std::visit([&](Recurrent& layer) { members.add("cell", layer); }, cell);
}

/// The width of the input to a decoder's cell: the vector and the previous step's outputs.
std::int64_t joint_width(std::int64_t inputs, std::int64_t outputs, Location where) {
  const CallSite site(where, "Decoder");
  require_positive("inputs", inputs);
  require_positive("outputs", outputs);
  // No weight can have an extent above `max_elements`, and clamping to it keeps the sum from overflowing.
  return std::min(inputs, max_elements) + std::min(outputs, max_elements);
}

}  // namespace

Encoder::Encoder(Initializer& init, std::int64_t inputs, std::int64_t hidden, CellOption option, Location where)
    : cell(make_cell(option.cell, init, inputs, hidden, where)) {}

Variable Encoder::operator()(const Operand& x, const Variable& lengths) const {
  const CallSite site(x, "Encoder");
  return layer_of(cell)(x, {.lengths = lengths}).state[0];
}

void Encoder::list(Members& members) { list_cell(cell, members); }

Decoder::Decoder(Initializer& init, std::int64_t inputs, std::int64_t hidden, std::int64_t outputs, CellOption option,
                 Location where)
    : cell(make_cell(option.cell, init, joint_width(inputs, outputs, where), hidden, where)),
      head(init, hidden, outputs, {}, where),
      inputs_(inputs),
      outputs_(outputs) {}

Variable Decoder::operator()(const Operand& vectors, const Variable& targets, const Variable& lengths) const {
  const CallSite site(vectors, "Decoder");
  const Variable context = checked(vectors);
  require_layout(targets, {"time", "batch", "outputs"});
  require_dtype_of(head.weight, targets);
  const Variable time = shape(targets, 0);
  const Variable batch = shape(context, 0);
  const Variable answers = specify_shape(targets, {time, batch, outputs_});

  const Variable before = concatenate({zeros({1, batch, outputs_}, answers.dtype()), answers})[slice(none, -1)];
  const Variable seen = concatenate({broadcast_to(context, {time, batch, inputs_}), before}, {.axis = 2});
  const Variable outputs = head(layer_of(cell)(seen, {.lengths = lengths}).outputs);
  return lengths.defined() ? where(expand_dims(length_mask(answers, lengths), 2), outputs, 0) : outputs;
}

Generated Decoder::generate(const Operand& vectors, const Variable& most_steps, const GenerateOptions& options) const {
  const CallSite site(vectors, "Decoder");
  const Recurrent& layer = layer_of(cell);
  const Variable context = checked(vectors);
  const Variable batch = shape(context, 0);

  // The loop's own states come before the cell's states.
  enum Slot : std::uint8_t { Lengths, IsLive, Written, OfCell };
  List<ScanState> states{zeros({batch}, DType::Int64), ones({batch}, DType::Bool),
                         zeros({batch, outputs_}, context.dtype())};
  for (const Variable& part : layer.zero_state(batch)) states.emplace_back(part);

  const ScanResults all = scan({.states = states, .steps = most_steps}, [&](const ScanStep& step) {
    const Variable seen = concatenate({context, step.states[Written]}, {.axis = 1});
    const Variables state = layer.step(seen, std::span(step.states).subspan(OfCell));
    const Variable outputs = head(state[0]);
    Variable written = outputs;
    if (options.feedback) written = with_shape(options.feedback(outputs), shape(outputs), "the outputs");
    require_dtype_of(head.weight, written);

    const Variable& was_live = step.states[IsLive];
    Variable is_live = was_live;
    if (options.stop) is_live = is_live && !with_shape(options.stop(outputs), {batch}, "the batch");
    StepResults results{.next = {step.states[Lengths] + was_live, is_live, written},
                        .collect = {where(expand_dims(was_live, 1), outputs, 0)},
                        .until = options.stop ? !any(is_live) : Variable()};
    results.next.insert(results.next.end(), state.begin(), state.end());
    return results;
  });
  return {all.collected[0], all.last[Lengths]};
}

void Decoder::list(Members& members) {
  list_cell(cell, members);
  members.add("head", head);
}

Variable Decoder::checked(const Variable& vectors) const {
  require_layout(vectors, {"batch", "inputs"});
  require_dtype_of(head.weight, vectors);
  return with_extent(vectors, 1, inputs_);
}

Seq2Seq::Seq2Seq(Initializer& init, std::int64_t inputs, std::int64_t hidden, std::int64_t outputs, CellOption option,
                 Location where)
    : encoder(init, inputs, hidden, option, where), decoder(init, hidden, hidden, outputs, option, where) {}

Variable Seq2Seq::operator()(const Operand& x, const Variable& lengths, const Variable& targets,
                             const Variable& target_lengths) const {
  const CallSite site(x, "Seq2Seq");
  return decoder(encoder(x, lengths), targets, target_lengths);
}

Generated Seq2Seq::generate(const Operand& x, const Variable& lengths, const Variable& most_steps,
                            const GenerateOptions& options) const {
  const CallSite site(x, "Seq2Seq");
  return decoder.generate(encoder(x, lengths), most_steps, options);
}

void Seq2Seq::list(Members& members) {
  members.add("encoder", encoder);
  members.add("decoder", decoder);
}

}  // namespace kroton::nn
