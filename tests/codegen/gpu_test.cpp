// What device=cuda promises. These need it in KROTON_FLAGS, with a GPU or the stand-in for one.

#include <kroton/io.h>
#include <kroton/nn.h>

#include <future>

#include "support/random_data.h"
#include "support/scratch_folder.h"
#include "support/targets.h"

namespace kroton::testing {
namespace {

TEST_CASE("a tensor on the GPU is a value that can be read, copied and saved") {
  const Tensor host = counting({2, 3}, f32);
  Tensor there = host.to(Device::Cuda);
  const Tensor twin = there;
  CHECK(there.device() == Device::Cuda);
  CHECK(there == host);
  CHECK(there.at<int>({1, 2}) == 5);
  CHECK(there.to_nested<int, 2>()[1][0] == 3);
  CHECK(there.to_vector<float>() == host.to_vector<float>());
  CHECK(to_string(there) == to_string(host));
  CHECK(there.reshape({6}) == counting({6}, f32));
  CHECK(there.to(Device::Cpu).device() == Device::Cpu);
  CHECK_ERROR(twin.data<float>(), DeviceError, "float32[2, 3]", "to(Device::Cpu)");
  CHECK((constant(there) + shared(there)).eval() == (2 * constant(host)).eval());
  const ScratchFolder folder;
  save_npy(folder / "there.npy", there);
  CHECK(load_npy(folder / "there.npy") == host);

  there.data<float>()[0] = 7;
  CHECK(there.device() == Device::Cpu);
  CHECK(twin == host);
}

TEST_CASE("arguments may be on either device for a function on either, and outputs can stay on the GPU") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  const Tensor there = floats({1, 2}).to(Device::Cuda);
  CHECK(function({x}, 2 * x, {.device = Device::Cpu})(there)[0] == doubles({2, 4}));
  CHECK(function({x}, 2 * x)(there)[0].device() == Device::Cpu);

  const Function turn = function({x}, 2 * x[slice(none, none, -1)], {.outputs_on_device = true});
  Outputs outputs = turn(doubles({1, 2}));
  CHECK((outputs[0].device() == Device::Cuda) == (config().mode != Mode::FastCompile));
  const Tensor first = outputs[0];
  for (int call = 0; call < 4; ++call) turn.into(outputs, outputs[0]);
  CHECK(outputs[0] == doubles({64, 32}));
  CHECK(first == doubles({4, 2}));
}

TEST_CASE("functions on both devices, get_value and set_value take turns with a shared variable") {
  const Shared w = shared(doubles({1, 2}), "w");
  const Function on_gpu = function({}, sum(w), {.updates = {{w, 2 * w}}});
  const Function on_cpu = function({}, sum(w), {.updates = {{w, w + 1}}, .device = Device::Cpu});
  const Function grow = function({}, {}, {.updates = {{w, concatenate({w, w})}}});
  const Function kept = function({}, sum(square(w))), slowly = function({}, sum(w), {.mode = Mode::FastCompile});
  CHECK(on_gpu()[0].item<int>() == 3);
  on_cpu.compile();
  CHECK(on_cpu()[0].item<int>() == 6);
  CHECK(kept()[0].item<int>() == 34);
  CHECK(on_gpu()[0].item<int>() == 8);
  CHECK(kept()[0].item<int>() == 136);
  grow();
  CHECK(w.get_shape() == Shape{4});
  CHECK(slowly()[0].item<int>() == 32);
  on_gpu();
  w.set_value(doubles({5}));
  CHECK(on_gpu()[0].item<int>() == 5);
  CHECK(w.get_value() == doubles({10}));

  const ScratchFolder folder;
  on_gpu();
  save_weights(folder / "w.safetensors", w);
  on_gpu();
  load_weights(folder / "w.safetensors", w);
  CHECK(on_gpu()[0].item<int>() == 20);
}

TEST_CASE("borrowed memory is read before each call, and updated after it") {
  std::array memory{1.0, 2.0};
  const Shared w = shared(Tensor::view(memory.data(), {2}), {.borrow = true});
  const Function twice = function({}, {}, {.updates = {{w, 2 * w}}});
  for (int call = 0; call < 4; ++call) {
    twice();
    memory[0] += 1;
  }
  CHECK(memory == std::array{31.0, 32.0});
}

TEST_CASE("a check that fails in a kernel throws and changes nothing, in a replayed step too") {
  const Variable i = lvector("i"), divisor = lscalar("divisor");
  const Shared w = shared(counting({16, 16})), count = shared(std::int64_t{0});
  const Function step = function({i, divisor}, sum(w[i]),
                                 {.updates = {{w, dot(w, w * 0 + 0.125)}, {count, count + floor_div(6, divisor)}}});
  for (int call = 0; call < 4; ++call) {
    const Tensor before = w.get_value();
    CHECK_ERROR(step(integers({0, 16}), 2), IndexError, "gpu_test.cpp", "index 16 is out of range");
    CHECK_ERROR(step(integers({0, 1}), 0), ValueError, "zero");
    CHECK(w.get_value() == before);
    step(integers({0, 1}), 2);
    CHECK(w.get_value() != before);
  }
  CHECK(count.get_value().item<int>() == 12);

  const Variable picked = map([&](const Variable& position) { return w[position]; }, i);
  CHECK_ERROR(picked.eval({{i, integers({0, 1, 20, 30})}}), IndexError, "index 20", "step 2");
}

TEST_CASE("a convolutional network trains as on the CPU, and to the same bits each time") {
  const auto train_on = [](Device device) {
    nn::Initializer init(1);
    const nn::Sequential model{
        nn::Conv2d(init, 3, 16, 3, {.padding = 1}), nn::BatchNorm(init, 16), nn::relu,
        nn::Conv2d(init, 16, 8, 3, {.stride = 2}),  nn::flatten_each,        nn::Linear(init, 8 * 9 * 9, 10)};
    const Variable x = ftensor4("x"), labels = lvector("labels");
    const Variable loss = nn::cross_entropy(model(x, nn::training), labels);
    const Function step = function(
        {x, labels}, loss, {.updates = nn::SGD(model.parameters(), {.rate = 0.01}).minimize(loss), .device = device});
    const Tensor images = Random(1).fractions({5, 3, 20, 20}, f32, 1);
    std::vector<double> losses;
    for (int call = 0; call < 6; ++call) losses.push_back(step(images, integers({1, 2, 3, 2, 9}))[0].item<double>());
    return losses;
  };
  const std::vector<double> losses = train_on(Device::Cuda), on_cpu = train_on(Device::Cpu);
  CHECK(losses == train_on(Device::Cuda));
  CHECK(losses.back() < losses.front() / 2);
  for (std::size_t i = 0; i < losses.size(); ++i) CHECK_THAT(losses[i], WithinRel(on_cpu[i], 1e-4));
}

TEST_CASE("products and convolutions are in true float32 unless TF32 is allowed") {
  const Variable x = ftensor4("x"), w = ftensor4("w"), m = fmatrix("m");
  Random random(0);
  const std::vector arguments{random.fractions({8, 64, 12, 12}, f32, 1), random.fractions({64, 64, 3, 3}, f32, 1),
                              random.fractions({256, 256}, f32, 1)};
  const Variables results{conv2d(x, w), dot(m, m)};
  const Outputs exact = reference_function({x, w, m}, results).call(arguments);
  for (const bool allows_tf32 : {false, true}) {
    const ScopedConfig restored;
    config().allow_tf32 = allows_tf32;
    const Outputs got = function({x, w, m}, results).call(arguments);
    for (std::size_t i = 0; i < got.size(); ++i) {
      const Variable error =
          sqrt(mean(square(constant(got[i]) - constant(exact[i]))) / mean(square(constant(exact[i]))));
      CAPTURE(allows_tf32, i);
      // NVIDIA's libraries may use TF32 where it is allowed, and need not. Each factor is then off by up to 2^-10.
      CHECK(error.eval().item<double>() <= (allows_tf32 ? 0x1p-9 : 1e-5));
    }
  }
}

TEST_CASE("debugprint and the profile show what runs where, and what is copied") {
  const Variable x = fmatrix("x"), image = ftensor4("image");
  const Function f = function({x, image},
                              {tanh(dot(x, x)), det(x),
                               conv2d(image, image[slice(0, 2)](slice(), slice(), slice(0, 3), slice(0, 3))), x[x > 0]},
                              {.profile = true});
  f(Tensor::ones({64, 64}, f32), Tensor::ones({4, 4, 8, 8}, f32));
  for (const std::string& text : {debugprint(f), to_string(f.profile())}) {
    for (const char* part : {"cuBLAS: product", "cuDNN: product", "GPU: ", "host, there and back",
                             "to the host: one number", "transfers: "})
      CHECK_THAT(text, ContainsSubstring(part));
  }
  CHECK(f.profile().transfers.bytes_to_gpu == 4 * (64 * 64 + 4 * 4 * 8 * 8 + 1));
  CHECK_THAT(f.assembly(), ContainsSubstring(".entry") && !ContainsSubstring("atom."));
  CHECK_THAT(debugprint(function({x}, x + 1, {.mode = Mode::FastCompile})), !ContainsSubstring("GPU"));
}

TEST_CASE("a callback makes a round trip, and may use the GPU itself") {
  const Variable x = dvector("x");
  const Function twice = function({x}, 2 * x);
  const ExternalOp on_another_thread(
      {.name = "on_another_thread",
       .results_like = [](const Variables& inputs) { return inputs; },
       .compute =
           [&](std::span<const Tensor> inputs, std::span<Tensor> results) {
             results[0] = std::async(std::launch::async, [&] { return twice(inputs[0])[0]; }).get();
           }});
  check_values({{x, doubles({1, 2})}}, {{on_another_thread(x + 1)[0] - 1, doubles({3, 5})}});
}

TEST_CASE("the lowest integer of each width negates to itself, whatever is done with it next") {
  const auto [dtype, lowest] = GENERATE(table<DType, std::int64_t>(
      {{DType::Int8, INT8_MIN}, {DType::Int16, INT16_MIN}, {DType::Int32, INT32_MIN}, {DType::Int64, INT64_MIN}}));
  const Variable x = vector("x", dtype), y = vector("y", dtype);
  const Tensor values = integers({lowest, -1, 0, 1, -(lowest + 1)}).astype(dtype);
  for (const Variable& negated : {-x, abs(x), x * -1, floor_div(x, -1)}) {
    const Variables outputs{cast(negated, DType::Float64), negated == y,          negated < 0,
                            minimum(negated, y),           floor_div(negated, 3), argmin(negated)};
    for (const Variable& output : outputs) {
      const Function f = function({x, y}, output, {.on_unused_input = Policy::Ignore, .mode = Mode::FastRun});
      CHECK(f(values, values)[0] == reference_function({x, y}, output)(values, values)[0]);
      // Hardware gets these two instructions wrong.
      CHECK_THAT(f.assembly(), !ContainsSubstring("neg.s16") && !ContainsSubstring("abs.s16"));
    }
  }
}

TEST_CASE("threads share the GPU, and nan_guard looks at its results") {
  const Shared total = shared(Tensor::zeros({1000}));
  const Variable x = dscalar("x");
  const Function add = function({x}, {}, {.updates = {{total, total + sqrt(x)}}, .nan_guard = true}),
                 read = function({}, max(total) - min(total));
  std::array<std::future<double>, 4> spreads;
  for (std::future<double>& spread : spreads) {
    spread = std::async(std::launch::async, [&] {
      double most = 0;
      for (int call = 0; call < 50; ++call) most = (add(4.0), std::max(most, read()[0].item<double>()));
      return most;
    });
  }
  for (std::future<double>& spread : spreads) CHECK(spread.get() == 0);
  CHECK_ERROR(add(-1.0), NonFiniteError, "sqrt");
  CHECK(total.get_value() == Tensor::full({1000}, 400.0));
}

}  // namespace
}  // namespace kroton::testing
