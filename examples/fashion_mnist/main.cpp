// A small convolutional network learns to tell ten kinds of clothing apart, alone or under mpirun.

#include <fmt/format.h>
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
#include "team/team.h"

namespace kr = kroton;
namespace mpi = kroton::mpi;
namespace nn = kroton::nn;

namespace {

constexpr int side = 28;
constexpr int class_count = 10;
constexpr double peak_rate = 0.004;
constexpr int tests_an_epoch = 2;
constexpr int steps_a_point = 25;

struct Settings {
  std::string data = "/usr/share/datasets/fashion-mnist";
  double epochs = 4;
  std::uint64_t seed = 1;
  std::string folder = ".";
  examples::RunOptions run;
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

  std::vector<std::int64_t> batch(int size) {
    std::vector<std::int64_t> rows(size);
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

/// Points of the learning curve, in a variable so that a checkpoint has them: the epoch, the loss and the accuracy.
struct History {
  void add(double epoch, double loss, double accuracy) const {
    std::vector<double> numbers = points.get_value().to_vector<double>();
    numbers.insert(numbers.end(), {epoch, loss, 100 * accuracy});
    points.set_value(kr::array(numbers).reshape({-1, 3}));
  }

  examples::Curve curve(examples::Curve empty, int column) const {
    for (const std::vector<double>& point : points.get_value().to_nested<double, 2>())
      empty.add(point[0], point[column]);
    return empty;
  }

  kr::Shared points = kr::shared(kr::Tensor::zeros({0, 3}));
};

/// The mean loss, and the accuracy.
kr::Variables scores_of(const kr::Variable& logits, const kr::Variable& labels) {
  return {nn::cross_entropy(logits, labels), kr::mean(kr::argmax(logits, {.axis = 1}) == labels)};
}

/// The same over all the rows, of which each rank takes a share.
std::vector<double> score_all(const kr::Function& score, std::int64_t count, const mpi::Communicator& world) {
  constexpr std::size_t at_once = 100;
  std::vector<std::int64_t> all(count);
  std::iota(all.begin(), all.end(), 0);
  std::vector<double> means(2);
  for (auto rest = examples::share_of(all, world); !rest.empty(); rest = rest.subspan(std::min(at_once, rest.size()))) {
    const auto rows = rest.first(std::min(at_once, rest.size()));
    const kr::Outputs of_batch = score(rows);
    for (std::size_t i = 0; i < means.size(); ++i) means[i] += of_batch[i].item<double>() * rows.size() / count;
  }
  return mpi::all_reduce(kr::constant(means), world).eval().to_vector<double>();
}

void draw(const History& trained, const History& tested, const std::filesystem::path& file) {
  const auto curves = [&](int column) {
    return std::vector{trained.curve({.name = "training"}, column),
                       tested.curve({.name = "test", .dots = true}, column)};
  };
  examples::write_svg({"Learning Fashion-MNIST", "epoch", {{"cross-entropy", curves(1)}, {"accuracy, %", curves(2)}}},
                      file);
  fmt::print("The learning curve is drawn in {}.\ntest accuracy {:.2f}%\n", file.string(), curves(2)[1].y.back());
}

int train_and_test(const Settings& settings, const mpi::Communicator& world) {
  const Examples training(settings.data, "train");
  const Examples test(settings.data, "t10k");
  const bool leads = world.rank() == 0;
  if (leads) std::filesystem::create_directories(settings.folder);

  nn::Initializer init(settings.seed);
  const nn::Sequential model = make_model(init);
  const nn::AdamW adam(model.parameters(), {.weight_decay = 0.05});
  const kr::Variables scores = scores_of(model(training.images, nn::training), training.labels);
  auto [loss, updates] = mpi::data_parallel(adam, scores[0], training.rows, world);
  // The sums of 1, the loss and the accuracy since the curve's last point.
  const kr::Shared recent = kr::shared(kr::Tensor::zeros({3}));
  const kr::Variable accuracy = mpi::weighted_mean({scores[1]}, kr::size(training.rows), world)[0];
  updates.emplace_back(recent, recent + kr::stack({kr::constant(1.0), loss, accuracy}));
  const auto train = kr::function({training.rows}, loss, {.updates = updates});
  const auto score = kr::function({test.rows}, scores_of(model(test.images, nn::evaluation), test.labels));
  if (leads) {
    fmt::print("{} images to train on, {} to test on, {} parameters\n", training.count, test.count,
               model.parameter_count());
  }

  const int batch = settings.run.batch;
  const double steps_an_epoch = static_cast<double>(training.count) / batch;
  const auto steps = static_cast<std::int64_t>(std::ceil(settings.epochs * steps_an_epoch));
  const auto steps_a_test = static_cast<std::int64_t>(std::ceil(steps_an_epoch / tests_an_epoch));
  const History trained, tested;
  examples::Run run(world, "fashion_mnist", steps, settings.run,
                    fmt::format("--seed {} --epochs {} on {} images", settings.seed, settings.epochs, training.count),
                    {{"model", model},
                     {"optimizer", adam},
                     {"recent", recent},
                     {"trained", trained.points},
                     {"tested", tested.points}},
                    {trained.points, tested.points});
  // Every rank draws the whole batch, and takes its own share.
  Shuffler shuffler(training.count, settings.seed);
  for (std::int64_t step = 0; step < run.steps_done(); ++step) shuffler.batch(batch);
  while (!run.is_over()) {
    const std::int64_t step = run.steps_done() + 1;
    adam.set_rate(rate_at((step - 0.5) / steps));
    const kr::Outputs of_batch = train(examples::share_of(shuffler.batch(batch), world));
    if (step % steps_a_point == 0 || step == steps) {
      const std::vector<double> sums = recent.get_value().to_vector<double>();
      trained.add(step / steps_an_epoch, sums[1] / sums[0], sums[2] / sums[0]);
      recent.set_value(kr::Tensor::zeros({3}));
    }
    if (step % steps_a_test == 0 || step == steps) {
      // Batch norm's running statistics have followed each rank's own samples.
      mpi::broadcast_state(model, world);
      const std::vector<double> means = score_all(score, test.count, world);
      tested.add(step / steps_an_epoch, means[0], means[1]);
    }
    run.advance(of_batch[0].item<double>());
  }
  if (leads) draw(trained, tested, std::filesystem::path(settings.folder) / "fashion_mnist.svg");
  return 0;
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
  settings.run.add_to(app);
  CLI11_PARSE(app, argc, argv);
  if (!(settings.epochs > 0 && settings.epochs <= 1e6))
    throw std::invalid_argument("--epochs must be above 0, up to a million");
  if (!std::filesystem::is_directory(settings.data)) {
    throw std::invalid_argument(
        fmt::format("there is no folder {}; install the package dataset-fashion-mnist, or give --data", settings.data));
  }
  return mpi::run([&](const mpi::Communicator& world) { return train_and_test(settings, world); });
} catch (const std::exception& error) {
  std::cerr << "fashion_mnist: " << error.what() << '\n';
  return 2;
}
