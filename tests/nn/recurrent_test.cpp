#include <kroton/nn.h>

#include "support/near.h"

using namespace kroton;
using namespace kroton::testing;

namespace {

constexpr double rounding = 1e-12;
constexpr std::array cells{nn::Cell::LSTM, nn::Cell::PeepholeLSTM, nn::Cell::GRU};

/// Random sequences, with NaN past their ends.
Tensor padded(nn::Initializer& init, const std::vector<std::int64_t>& lengths, std::int64_t features) {
  const std::int64_t batch = std::ssize(lengths);
  Tensor x = init.normal({std::ranges::max(lengths), batch, features});
  for (std::int64_t i = 0; i < x.size(); ++i) {
    if (i / features / batch >= lengths[i / features % batch]) x.data<double>()[i] = not_a_number;
  }
  return x;
}

Tensor computed(const Variable& x) { return function({}, x, {.mode = Mode::FastCompile})()[0]; }

/// The first steps of one sequence, as a batch of one.
Tensor alone(const Tensor& x, std::int64_t member, std::int64_t steps) {
  return computed(constant(x)(slice(0, steps), slice(member, member + 1)));
}

void check_member(const Tensor& got, std::int64_t member, const Tensor& want) {
  check_near(alone(got, member, want.shape()[0]), want, rounding);
  CHECK(computed(all(constant(got)(slice(want.shape()[0], none), member) == 0)).item<bool>());
}

}  // namespace

TEST_CASE("Single steps make up a sequence, and a state carries over") {
  IN_EVERY_MODE();
  nn::Initializer init(1, DType::Float64);
  const auto check = [&](const nn::Recurrent& layer) {
    const Shared x = shared(init.normal({3, 2, 4}));
    const nn::SequenceResults whole = layer(x);
    const nn::SequenceResults rest = layer(x[slice(1, none)], {.state = layer.step(x[0])});
    Variables state = layer.zero_state(2);
    for (int time = 0; time < 3; ++time) state = layer.step(x[time], state);
    const Outputs out = function(
        {}, {stack(whole.state), stack(state), stack(rest.state), whole.outputs[slice(1, none)], rest.outputs})();
    check_near(out[1], out[0], rounding);
    check_near(out[2], out[0], rounding);
    check_near(out[4], out[3], rounding);
  };
  check(nn::LSTM(init, 4, 3, {.peepholes = true}));
  check(nn::GRU(init, 4, 3));
}

TEST_CASE("In a padded batch, each sequence gets the values and gradients that it gets alone") {
  const ScopedConfig mode(GENERATE(as<std::string>(), "mode=FAST_RUN", "mode=FAST_COMPILE"));
  nn::Initializer init(2, DType::Float64);
  const nn::Seq2Seq model(init, 2, 3, 2, {GENERATE(from_range(cells))});
  const std::vector<std::int64_t> lengths{3, 0, 4, 1}, target_lengths{1, 2, 3, 0};
  const Tensor xs = padded(init, lengths, 2), ys = padded(init, target_lengths, 2);

  const Variable x = dtensor3("x"), y = dtensor3("y");
  const auto results_for = [&](const Variable& outputs) {
    const Variable cost = sum(sin(outputs));
    Variables by_parameter;
    for (const Variable& gradient : grad(cost, model.parameters())) by_parameter.push_back(flatten(gradient));
    return function({x, y}, {outputs, grad(cost, x), grad(cost, y), concatenate(by_parameter)});
  };
  const Outputs together = results_for(model(x, integers(lengths), y, integers(target_lengths)))(xs, ys);

  const ScopedConfig reference("mode=FAST_COMPILE");
  const Function unpadded = results_for(model(x, {}, y, {}));
  Variable total = 0;
  for (int member = 0; member < std::ssize(lengths); ++member) {
    INFO("sequence " << member);
    const Outputs own = unpadded(alone(xs, member, lengths[member]), alone(ys, member, target_lengths[member]));
    for (const int result : {0, 1, 2}) check_member(together[result], member, own[result]);
    total += own[3];
  }
  check_near(together[3], computed(total), rounding);
}

TEST_CASE("Second derivatives ignore the padding too") {
  nn::Initializer init(3, DType::Float64);
  const nn::LSTM lstm(init, 2, 2, {.peepholes = true});
  const Tensor padding = computed(0 * constant(padded(init, {3, 1}, 2)));
  verify_grad(
      [&](const Variables& x) {
        return grad(sum(square(lstm(x[0] + padding, {.lengths = integers({3, 1})}).outputs)), lstm.weight_ih);
      },
      {init.normal({3, 2, 2})});
}

TEST_CASE("A decoder stops each sequence by itself, and writes what it would when shown its own answers") {
  IN_EVERY_MODE();
  nn::Initializer init(4, DType::Float64);
  const nn::Decoder decoder(init, 3, 8, 4, {nn::Cell::GRU});
  const Shared vectors = shared(init.normal({6, 3}, 2));
  const Tensor endless = decoder.generate(vectors, 5, {.feedback = nn::most_likely}).outputs.eval();
  REQUIRE(endless.shape() == Shape{5, 6, 4});
  check_near(decoder(vectors, nn::most_likely(endless)).eval(), endless, rounding);
  const Tensor unrounded = decoder.generate(vectors, 5).outputs.eval();
  check_near(decoder(vectors, unrounded).eval(), unrounded, rounding);

  // Each sequence stops when it writes what the endless run wrote at its chosen step.
  const Tensor lengths = integers({1, 3, 2, 1, 3, 2});
  const Variable last = constant(endless)(constant(lengths) - 1, arange(6));
  const auto stop = [&](const Variable& outputs) { return all(abs(outputs - last) < rounding, {.axis = 1}); };
  const Variable most = lscalar("most");
  const nn::Generated stopped = decoder.generate(vectors, most, {.feedback = nn::most_likely, .stop = stop});
  const Function generate = function({most}, {stopped.outputs, stopped.lengths});
  const Outputs out = generate(5);
  CHECK(out[0].shape() == Shape{3, 6, 4});
  CHECK(out[1] == lengths);
  for (int member = 0; member < 6; ++member)
    check_member(out[0], member, alone(endless, member, lengths.at<std::int64_t>({member})));
  CHECK(generate(2)[1] == integers({1, 2, 2, 1, 2, 2}));
}

TEST_CASE("Gradients go through a decoder that runs on its own outputs") {
  nn::Initializer init(5, DType::Float64);
  const nn::Seq2Seq model(init, 2, 3, 2);
  const auto stop = [](const Variable& outputs) { return isfinite(outputs(slice(), 0)) && bools({1, 0}); };
  verify_grad([&](const Variables& x) { return model.generate(x[0], integers({1, 2}), 3, {.stop = stop}).outputs; },
              {init.normal({2, 2, 2})});
}

TEST_CASE("Sequence models name their parameters, and can be cloned") {
  nn::Initializer init;
  const nn::Seq2Seq model(init, 2, 3, 4, {nn::Cell::PeepholeLSTM});
  const NamedList parameters = model.parameters(), cloned = nn::clone(model).parameters();
  REQUIRE(parameters.size() == 12);
  CHECK(parameters[4].name == "encoder.cell.peepholes");
  CHECK(parameters[11].name == "decoder.head.bias");
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    CHECK(!is(cloned[i], parameters[i]));
    CHECK(cloned[i].variable.get_value() == parameters[i].variable.get_value());
  }
}

TEST_CASE("Recurrent layers check their sequences, lengths and states") {
  nn::Initializer init;
  const nn::LSTM lstm(init, 2, 3);
  const nn::Decoder decoder(init, 2, 3, 4);
  const Shared x = shared(init.ones({4, 2, 2}), "x");
  const auto run = [&](const Operand& sequences, const Tensor& lengths) {
    return lstm(sequences, {.lengths = lengths}).state[0].eval();
  };
  CHECK_ERROR_HERE(run(x, integers({5, 1})), ValueError, "LSTM: ", "past the last step");
  CHECK_ERROR_HERE(run(x, integers({-1, 1})), ValueError, "below 0");
  CHECK_ERROR_HERE(run(x, integers({1})), ShapeError, "is 1 where 2 is expected");
  CHECK_ERROR_HERE(run(x, doubles({1, 1})), TypeError, "not integers");
  CHECK_ERROR_HERE(run(init.ones({4, 2, 5}), integers({1, 1})), ShapeError, "LSTM: ", "5 and 2");
  CHECK_ERROR_HERE(lstm(x[0]), TypeError, "is not [time, batch, inputs]");
  CHECK_ERROR_HERE(lstm.step(x[0], {x[0]}), TypeError, "1 parts, and should have 2");
  CHECK_ERROR_HERE(lstm.step(x[0], lstm.zero_state(1))[0].eval(), ShapeError, "is 1 where 2 is expected");
  CHECK_ERROR_HERE(decoder(x[0], x).eval(), ShapeError, "Decoder: ", "is 2 where 4 is expected");
  CHECK_ERROR_HERE(decoder.generate(x[0], 3, {.stop = isnan}), TypeError, "the shape of the batch");
  CHECK_ERROR_HERE(nn::Decoder(init, 0, 3, 4), ValueError, "Decoder: inputs is 0");
}
