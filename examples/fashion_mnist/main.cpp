// A small convolutional network learns to tell ten kinds of clothing apart.

#include <fmt/core.h>
#include <kroton/kroton.h>
#include <kroton/nn.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <iostream>
#include <numeric>
#include <random>

#include "fashion_mnist/idx.h"
#include "support/plot.h"
#include "support/progress.h"

namespace kr = kroton;
namespace nn = kroton::nn;

namespace {

constexpr int side = 28;
constexpr int class_count = 10;
constexpr std::int64_t batch_size = 64;
constexpr double peak_rate = 0.004;
constexpr int tests_an_epoch = 2;
constexpr int steps_a_point = 25;

struct Settings {
  std::string data = "/usr/share/datasets/fashion-mnist";
  double epochs = 4;
  std::uint64_t seed = 1;
  std::string folder = ".";
};

/// One part of the data set. A function takes the rows that make its batch, and looks them up itself.
struct Examples {
  Examples(const std::filesystem::path& folder, const std::string& part) {
    const kr::Tensor pixels = examples::read_idx(folder / (part + "-images-idx3-ubyte.gz"));
    const kr::Tensor classes = examples::read_idx(folder / (part + "-labels-idx1-ubyte.gz"));
    count = classes.size();
    if (count == 0 || classes.ndim() != 1 || pixels.shape() != kr::Shape{count, side, side}) {
      throw std::runtime_error(fmt::format("the {} files hold {} and {}, not 28x28 images and a label for each", part,
                                           to_string(pixels.shape()), to_string(classes.shape())));
    }
    images = kr::expand_dims(kr::cast(kr::shared(pixels, "pixels")[rows], kr::DType::Float32) / 255, 1);
    labels = kr::shared(classes, "classes")[rows];
  }

  std::int64_t count;
  kr::Variable rows = kr::lvector("rows");
  kr::Variable images;
  kr::Variable labels;
};

nn::Sequential make_model(nn::Initializer& init) {
  const auto stage = [&](int inputs, int outputs) {
    return nn::Sequential{nn::Conv2d(init, inputs, outputs, 3, {.padding = 1, .bias = false}),
                          nn::BatchNorm(init, outputs), nn::relu,
                          [](const kr::Operand& x) { return kr::max_pool2d(x); }};
  };
  constexpr int features = 32 * (side / 4) * (side / 4);
  return {stage(1, 16),
          stage(16, 32),
          nn::flatten_each,
          nn::Linear(init, features, 128, {.bias = false}),
          nn::BatchNorm(init, 128),
          nn::relu,
          nn::Linear(init, 128, class_count)};
}

/// Up in a line for the first tenth of the run, and then down in a line to 0.
double rate_at(double fraction) { return peak_rate * std::min(fraction / 0.1, (1 - fraction) / 0.9); }

/// Batches that go through all the rows, in a new order each time.
class Shuffler {
 public:
  Shuffler(std::int64_t count, std::uint64_t seed) : order_(count), next_(order_.size()), random_(seed) {
    std::iota(order_.begin(), order_.end(), 0);
  }

  std::vector<std::int64_t> batch() {
    std::vector<std::int64_t> rows(batch_size);
    for (std::int64_t& row : rows) {
      if (next_ == order_.size()) {
        std::ranges::shuffle(order_, random_);
        next_ = 0;
      }
      row = order_[next_++];
    }
    return rows;
  }

 private:
  std::vector<std::int64_t> order_;
  std::size_t next_;
  std::mt19937_64 random_;
};

/// Means over the examples that have been added.
struct Tally {
  /// `scores` are a batch's mean loss and accuracy.
  void add(const kr::Outputs& scores, std::int64_t size) {
    count += size;
    loss += (scores[0].item<double>() - loss) * size / count;
    accuracy += (scores[1].item<double>() - accuracy) * size / count;
  }

  std::int64_t count = 0;
  double loss = 0;
  double accuracy = 0;
};

struct History {
  explicit History(const examples::Curve& empty) : loss(empty), accuracy(empty) {}

  void add(double epoch, const Tally& tally) {
    loss.add(epoch, tally.loss);
    accuracy.add(epoch, 100 * tally.accuracy);
  }

  examples::Curve loss;
  examples::Curve accuracy;
};

/// The mean loss, and the accuracy.
kr::Variables scores_of(const kr::Variable& logits, const kr::Variable& labels) {
  return {nn::cross_entropy(logits, labels), kr::mean(kr::argmax(logits, {.axis = 1}) == labels)};
}

Tally score_all(const kr::Function& score, std::int64_t count) {
  constexpr std::int64_t at_once = 100;
  Tally tally;
  while (tally.count < count) {
    std::vector<std::int64_t> rows(std::min(at_once, count - tally.count));
    std::iota(rows.begin(), rows.end(), tally.count);
    tally.add(score(rows), std::ssize(rows));
  }
  return tally;
}

void run(const Settings& settings) {
  const Examples training(settings.data, "train");
  const Examples test(settings.data, "t10k");
  std::filesystem::create_directories(settings.folder);

  nn::Initializer init(settings.seed);
  const nn::Sequential model = make_model(init);
  const nn::AdamW adam(model.parameters(), {.weight_decay = 0.05});
  const kr::Variables scores = scores_of(model(training.images, nn::training), training.labels);
  const auto train = kr::function({training.rows}, scores, {.updates = adam.minimize(scores[0])});
  const auto score = kr::function({test.rows}, scores_of(model(test.images, nn::evaluation), test.labels));
  fmt::print("{} images to train on, {} to test on, {} parameters\n", training.count, test.count,
             model.parameter_count());

  const double steps_an_epoch = static_cast<double>(training.count) / batch_size;
  const auto steps = static_cast<std::int64_t>(std::ceil(settings.epochs * steps_an_epoch));
  const auto steps_a_test = static_cast<std::int64_t>(std::ceil(steps_an_epoch / tests_an_epoch));
  Shuffler shuffler(training.count, settings.seed);
  History trained({.name = "training"});
  History tested({.name = "test", .dots = true});
  Tally recent;
  examples::Progress progress("fashion_mnist", steps);
  for (std::int64_t step = 1; step <= steps; ++step) {
    adam.set_rate(rate_at((step - 0.5) / steps));
    const kr::Outputs of_batch = train(shuffler.batch());
    recent.add(of_batch, batch_size);
    progress.advance(of_batch[0].item<double>());
    if (step % steps_a_point == 0 || step == steps) trained.add(step / steps_an_epoch, std::exchange(recent, {}));
    if (step % steps_a_test == 0 || step == steps) tested.add(step / steps_an_epoch, score_all(score, test.count));
  }

  const std::filesystem::path file = std::filesystem::path(settings.folder) / "fashion_mnist.svg";
  examples::write_svg(
      {"Learning Fashion-MNIST",
       "epoch",
       {{"cross-entropy", {trained.loss, tested.loss}}, {"accuracy, %", {trained.accuracy, tested.accuracy}}}},
      file);
  fmt::print("The learning curve is drawn in {}.\ntest accuracy {:.2f}%\n", file.string(), tested.accuracy.y.back());
}

}  // namespace

int main(int argc, char** argv) try {
  Settings settings;
  CLI::App app("Trains a small convolutional network on Fashion-MNIST.", "fashion_mnist");
  app.option_defaults()->always_capture_default();
  app.add_option("--data", settings.data, "The folder of the four .gz files");
  app.add_option("--epochs", settings.epochs, "How often to go through the images; it may be a fraction");
  app.add_option("--seed", settings.seed, "For the first weights and the batches")->check(CLI::NonNegativeNumber);
  app.add_option("--out", settings.folder, "The folder for fashion_mnist.svg");
  CLI11_PARSE(app, argc, argv);
  if (!(settings.epochs > 0 && settings.epochs <= 1e6))
    throw std::invalid_argument("--epochs must be above 0, up to a million");
  if (!std::filesystem::is_directory(settings.data)) {
    throw std::invalid_argument(
        fmt::format("there is no folder {}; install the package dataset-fashion-mnist, or give --data", settings.data));
  }
  run(settings);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "fashion_mnist: " << error.what() << '\n';
  return 2;
}
