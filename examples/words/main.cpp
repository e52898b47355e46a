// Three recurrent models learn from random words of unequal lengths. Each is then tried on 100 that it has never seen.

#include <fmt/format.h>
#include <kroton/nn.h>

#include <CLI/CLI.hpp>
#include <functional>
#include <iostream>
#include <optional>
#include <set>

#include "support/progress.h"
#include "text.h"

namespace kr = kroton;
namespace nn = kroton::nn;

namespace {

constexpr int longest = 6;
constexpr int batch_size = 64;
constexpr double first_rate = 0.01;
constexpr int test_count = 100;
constexpr int pass_mark = 98;

/// Questions and answers, as `to_ids` lays them out.
const kr::Variable questions = kr::lmatrix("questions"), answers = kr::lmatrix("answers");

kr::Variable symbols_of(const kr::Variable& ids) { return nn::one_hot(ids, symbol_count); }
kr::Variable lengths_of(const kr::Variable& ids) { return kr::sum(ids >= 0, {.axis = 0}); }

kr::Variable spelling_loss(const kr::Variable& logits) {
  return nn::cross_entropy(logits, answers, {.mask = answers >= 0});
}

/// Each step writes its likeliest symbol, up to the end mark.
const nn::GenerateOptions spelling{.feedback = nn::most_likely, .stop = [](const kr::Variable& logits) {
                                     return kr::argmax(logits, {.axis = 1}) == end_mark;
                                   }};

struct Task {
  std::string name;
  int steps;
  std::function<std::string(Dice&)> question;
  std::function<std::string(const std::string&)> answer;

  kr::NamedList parameters;
  kr::Variable loss;
  /// The model's answers, as ids.
  kr::Variable guesses;
};

/// An encoder and a head, as a module of this program's own.
struct Judge : nn::Module {
  Judge(nn::Initializer& init, int hidden)
      : encoder(init, symbol_count, hidden, {.cell = nn::Cell::GRU}), head(init, hidden, 1) {}

  kr::Variable operator()(const kr::Variable& ids) const {
    return kr::flatten(head(encoder(symbols_of(ids), lengths_of(ids))));
  }

  void list(nn::Members& members) override {
    members.add("encoder", encoder);
    members.add("head", head);
  }

  nn::Encoder encoder;
  nn::Linear head;
};

/// Its first letter comes again in about two words of five.
std::string word_with_repeats(Dice& dice) {
  std::string word = dice.word(3, longest);
  if (dice.between(1, 3) == 1) word[dice.between(1, static_cast<int>(word.size()) - 1)] = word[0];
  return word;
}

/// An encoder tells whether the first letter comes again, with "y" or "n".
Task repeats(nn::Initializer& init) {
  const Judge judge(init, 32);
  const auto logits = judge(questions);
  const auto verdicts = kr::where(logits > 0, id_of('y'), id_of('n'));
  return {.name = "encoder",
          .steps = 6000,
          .question = word_with_repeats,
          .answer = [](const std::string& word) { return word.find(word[0], 1) != std::string::npos ? "y" : "n"; },
          .parameters = judge.parameters(),
          .loss = nn::binary_cross_entropy_with_logits(logits, answers[0] == id_of('y')),
          .guesses = kr::pad(verdicts[kr::newaxis], {{0, 1}, {0, 0}}, {.value = end_mark})};
}

/// A decoder spells out a label: one vector of a fixed size, with a one-hot part for each place in a word.
Task spell(nn::Initializer& init) {
  const nn::Decoder decoder(init, longest * symbol_count, 48, symbol_count, {.cell = nn::Cell::GRU});
  const auto places = kr::pad(questions, {{0, longest}, {0, 0}}, {.value = -1})[kr::slice(0, longest)];
  const auto labels = nn::flatten_each(symbols_of(kr::transpose(places)));
  return {.name = "decoder",
          .steps = 2000,
          .question = [](Dice& dice) { return dice.word(2, longest); },
          .answer = [](const std::string& word) { return word; },
          .parameters = decoder.parameters(),
          .loss = spelling_loss(decoder(labels, symbols_of(answers), lengths_of(answers))),
          .guesses = kr::argmax(decoder.generate(labels, 2 * longest, spelling).outputs, {.axis = 2})};
}

/// A sequence-to-sequence model reverses a word.
Task reverse(nn::Initializer& init) {
  const nn::Seq2Seq model(init, symbol_count, 64, symbol_count, {.cell = nn::Cell::PeepholeLSTM});
  const auto x = symbols_of(questions), lengths = lengths_of(questions);
  return {.name = "seq2seq",
          .steps = 3000,
          .question = [](Dice& dice) { return dice.word(2, longest); },
          .answer = [](const std::string& word) { return std::string(word.rbegin(), word.rend()); },
          .parameters = model.parameters(),
          .loss = spelling_loss(model(x, lengths, symbols_of(answers), lengths_of(answers))),
          .guesses = kr::argmax(model.generate(x, lengths, 2 * longest, spelling).outputs, {.axis = 2})};
}

void train(const Task& task, int steps, Dice& dice, const std::set<std::string>& held_out) {
  const nn::Adam adam(task.parameters);
  const auto gradients = nn::clip_by_norm(kr::grad(task.loss, task.parameters), 1);
  const auto step = kr::function({{questions, {.free_axes = {0}}}, {answers, {.free_axes = {0}}}}, task.loss,
                                 {.updates = adam.updates(gradients)});

  examples::Progress progress(task.name, steps);
  for (int done = 0; done < steps; ++done) {
    Words asked, wanted;
    while (std::ssize(asked) < batch_size) {
      const std::string word = task.question(dice);
      if (held_out.contains(word)) continue;
      asked.push_back(word);
      wanted.push_back(task.answer(word));
    }
    adam.set_rate(first_rate * (steps - done) / steps);
    progress.advance(step(to_ids(asked), to_ids(wanted))[0].item<double>());
  }
}

bool passes(const Task& task, const Words& asked) {
  const Words guesses = to_words(task.guesses.eval({{questions, to_ids(asked)}}));
  int right = 0;
  for (std::size_t i = 0; i < asked.size(); ++i) {
    const bool is_right = guesses[i] == task.answer(asked[i]);
    right += is_right ? 1 : 0;
    if (i % 25 == 0) fmt::print("  {} -> {}{}\n", asked[i], guesses[i], is_right ? "" : " (wrong)");
  }
  fmt::print("{}: {} of {} fresh words are right.\n\n", task.name, right, asked.size());
  return right >= pass_mark;
}

int run(std::uint64_t seed, std::optional<int> steps) {
  nn::Initializer init(seed);
  Dice dice(seed);
  int passed = 0;
  for (const Task& task : {repeats(init), spell(init), reverse(init)}) {
    std::set<std::string> held_out;
    while (held_out.size() < test_count) held_out.insert(task.question(dice));
    train(task, steps.value_or(task.steps), dice, held_out);
    passed += passes(task, {held_out.begin(), held_out.end()}) ? 1 : 0;
  }
  fmt::print("{} of 3 models get at least {} right.\n", passed, pass_mark);
  return passed == 3 ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) try {
  std::uint64_t seed = 1;
  std::optional<int> steps;
  CLI::App app("Trains three recurrent models on random words. The exit status is 1 if any gets under 98 of 100 right.",
               "words");
  app.add_option("--seed", seed, "For the first weights and the words")
      ->check(CLI::Range(0, 1'000'000'000))
      ->capture_default_str();
  app.add_option("--steps", steps, "How many steps to train each model for, in place of its own number")
      ->check(CLI::Range(0, 10'000'000));
  CLI11_PARSE(app, argc, argv);
  return run(seed, steps);
} catch (const std::exception& error) {
  std::cerr << "words: " << error.what() << '\n';
  return 2;
}
