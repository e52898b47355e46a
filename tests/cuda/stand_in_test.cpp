// What only the stand-in can show: how a GPU is used, and what happens when it is missing or full.

#include "cuda/stand_in/stand_in.h"

#include <dlfcn.h>
#include <kroton/nn.h>

#include "cuda/gpu.h"
#include "cuda/library_folders.h"
#include "support/helpers.h"
#include "support/scratch_folder.h"

namespace kroton::testing {
namespace {

bool is_loaded(const char* library) { return dlopen(library, RTLD_NOW | RTLD_NOLOAD) != nullptr; }

bool can_be_loaded(const char* library) {
  const auto opens = [](const std::filesystem::path& file) { return dlopen(file.c_str(), RTLD_NOW) != nullptr; };
  return opens(library) ||
         std::ranges::any_of(cuda::library_folders(), [&](const auto& folder) { return opens(folder / library); });
}

TEST_CASE("a CPU's user loads nothing of NVIDIA's, and FastCompile needs no GPU") {
  const Variable x = dmatrix("x");
  function({x}, dot(x, x))(Tensor::ones({20, 20}));
  const ScopedConfig flags("device=cuda, mode=FAST_COMPILE");
  CHECK(function({x}, sum(x))(Tensor::ones({2, 2}))[0].item<int>() == 4);
  for (const char* library : {"libcuda.so.1", "libcublas.so.12", "libcublas.so.13", "libcudnn.so.9"})
    CHECK_FALSE(is_loaded(library));
}

TEST_CASE("a missing driver, GPU or library is an error that says which") {
  const ScopedConfig flags("device=cuda");
  const Variable x = dscalar("x");
  use_stand_in({.gpus = 0});
  CHECK_ERROR(function({x}, x + 1), DeviceError, "the driver finds none");
  use_stand_in({.capability = 61});
  CHECK_ERROR(Tensor(1.0).to(Device::Cuda), DeviceError, "7.5 or later", "has 6.1");

  cuda::Platform real;
  const auto check_loading = [](const std::function<void()>& load, std::initializer_list<const char*> files,
                                const char* title) {
    if (std::ranges::any_of(files, [](const char* file) { return can_be_loaded(file); })) {
      CHECK_NOTHROW(load());
    } else {
      CHECK_ERROR(load(), DeviceError, title, *files.begin(), "LD_LIBRARY_PATH");
    }
  };
  check_loading([&] { real.load_driver(); }, {"libcuda.so.1"}, "NVIDIA's driver");
  check_loading([&] { real.load_blas(13000); }, {"libcublas.so.13", "libcublas.so.12"}, "cuBLAS");
  check_loading([&] { real.load_dnn(); }, {"libcudnn.so.9"}, "cuDNN");
}

TEST_CASE("the libraries are looked for in the toolkit and in the wheels of a Python on the PATH") {
  const ScratchFolder folder;
  const std::filesystem::path toolkit = folder / "cuda/lib64",
                              wheel = folder / "my env/lib/python3.12/site-packages/nvidia/cudnn/lib";
  for (const auto& path : {toolkit, wheel}) create_directories(path);
  const std::string path = std::getenv("PATH");
  setenv("CUDA_HOME", toolkit.parent_path().c_str(), 1);
  setenv("PATH", ("bin::" + std::string(folder / "my env/bin/")).c_str(), 1);
  const std::vector<std::filesystem::path> found = cuda::library_folders();
  setenv("PATH", path.c_str(), 1);
  unsetenv("CUDA_HOME");
  CHECK(found.front() == toolkit);
  CHECK(std::ranges::count(found, wheel) == 1);
  CHECK(std::ranges::all_of(found, &std::filesystem::path::is_absolute));
}

TEST_CASE("cuda:N picks a GPU, and otherwise the ranks of a machine take them in turn") {
  const auto gpu_for = [](const char* flags, int place) {
    const ScopedConfig restored(flags);
    use_stand_in({.gpus = 4});
    cuda::Gpu::take_in_turn(place);
    Tensor(1.0).to(Device::Cuda);
    return stand_in_counts().last_gpu;
  };
  CHECK(gpu_for("device=cuda", 6) == 2);
  CHECK(gpu_for("device = CUDA:3", 1) == 3);
  CHECK_ERROR(gpu_for("device=cuda:4", 0), DeviceError, "no GPU 4", "finds 4");
  for (const char* flags : {"device=cuda:", "device=cuda:-1", "device=cuda:one"})
    CHECK_ERROR(gpu_for(flags, 0), ValueError, "cuda:N");
  CHECK_ERROR(gpu_for("device=cpu:0", 0), ValueError, "cpu:0");
  CHECK(gpu_for("device=cuda", 0) == 0);
  const ScopedConfig later("device=cuda:1");
  CHECK_ERROR(Tensor(1.0).to(Device::Cuda), DeviceError, "already uses GPU 0");
}

TEST_CASE("allow_tf32 reaches cuBLAS and cuDNN, whose stand-ins always use it") {
  const bool allows_tf32 = GENERATE(false, true);
  const ScopedConfig flags("device=cuda");
  config().allow_tf32 = allows_tf32;
  use_stand_in();
  // TF32 drops the last bit of this factor.
  const float factor = 1 + 0x1p-12F, seen = allows_tf32 ? 1 : factor;
  const Variable x = ftensor4("x"), w = ftensor4("w"), a = fmatrix("a"), b = fmatrix("b");
  const Outputs got = function({x, w, a, b}, {conv2d(x, w), dot(a, b)})(
      Tensor::full({8, 16, 12, 12}, factor), Tensor::ones({16, 16, 3, 3}, f32), Tensor::full({64, 64}, factor),
      Tensor::ones({64, 64}, f32));
  CHECK(got[0] == Tensor::full({8, 16, 10, 10}, 144 * seen));
  CHECK(got[1] == Tensor::full({64, 64}, 64 * seen));
}

TEST_CASE("too little memory is a MemoryError that changes nothing") {
  const ScopedConfig flags("device=cuda");
  use_stand_in({.memory_bytes = static_cast<std::size_t>(stand_in_counts().bytes_held) + (1 << 20)});
  const Variable x = dvector("x"), count = lscalar("count");
  const Shared total = shared(0.0);
  const Function add = function({x, count}, {}, {.updates = {{total, total + sum(x) + sum(cumsum(arange(count)))}}});
  add(Tensor::ones({10}), 3);
  CHECK_ERROR(add(Tensor::ones({1'000'000}), 3), MemoryError, "the GPU has too little memory for 8000000 more bytes");
  CHECK_ERROR(add(Tensor::ones({10}), 1'000'000), MemoryError, "the GPU has too little memory");
  add(Tensor::ones({10}), 3);
  CHECK(total.get_value().item<int>() == 28);
}

TEST_CASE("a warm training step allocates nothing, moves only its loss and its status, and is one graph") {
  const ScopedConfig flags("device=cuda");
  use_stand_in();
  nn::Initializer init(1);
  const nn::Sequential model{nn::Conv2d(init, 2, 4, 3), nn::BatchNorm(init, 4), nn::relu, nn::flatten_each,
                             nn::Linear(init, 4 * 6 * 6, 5)};
  const Variable x = ftensor4("x"), labels = lvector("labels");
  const Variable loss = nn::cross_entropy(model(x, nn::training), labels);
  const Function step = function({x, labels}, loss, {.updates = nn::Adam(model.parameters()).minimize(loss)});
  const Tensor images = counting({3, 2, 8, 8}, f32).to(Device::Cuda), classes = integers({0, 4, 2}).to(Device::Cuda);
  for (int call = 0; call < 5; ++call) step(images, classes);

  const StandInCounts before = stand_in_counts();
  for (int call = 0; call < 10; ++call) step(images, classes);
  const StandInCounts after = stand_in_counts();
  CHECK(after.allocations == before.allocations);
  CHECK(after.uploads == before.uploads);
  CHECK(after.downloads == before.downloads + 20);
  CHECK(after.commands == before.commands);
  CHECK(after.graph_launches == before.graph_launches + 10);

  const Shared weight = model.parameters().front().variable;
  CHECK(weight.get_value() == weight.get_value());
  step(images, classes);
  CHECK(stand_in_counts().downloads == after.downloads + 3);
  CHECK(stand_in_counts().uploads == after.uploads);
}

TEST_CASE("a library that runs out of memory in mid-call leaves no update and nothing half prepared") {
  const ScopedConfig flags("device=cuda");
  use_stand_in();
  const Variable x = dtensor4("x");
  const Shared small = shared(Tensor::ones({8, 8})), image = shared(Tensor::ones({1, 8, 6, 6})),
               filter = shared(Tensor::ones({8, 8, 3, 3}));
  const Variable next = dot(small, small * 0 + 0.25);
  const Function kept = function({x}, sum(x + conv2d(image, filter)));
  const Function both = function({x}, sum(conv2d(x + next(0, 0), filter)), {.updates = {{small, next}}});
  const Tensor zero = Tensor::zeros({1, 1, 1, 1}), zeros = Tensor::zeros({1, 8, 6, 6});
  kept.compile({zero.shape()});
  both.compile({zeros.shape()});
  function({}, sum(image) + sum(filter) + sum(small))();

  // There is room for an argument, and none for cuDNN's workspace.
  set_stand_in_memory(stand_in_counts().bytes_held + 8 * zeros.size() + 8);
  CHECK_ERROR(kept(zero), MemoryError, "2880 more bytes");
  CHECK_ERROR(both(zeros), MemoryError, "2880 more bytes");
  set_stand_in_memory(std::numeric_limits<std::size_t>::max());
  CHECK(kept(zero)[0].item<int>() == 72 * 128);
  CHECK(both(zeros)[0].item<int>() == 2 * 72 * 128);
}

TEST_CASE("steps on many batches that live on the GPU are one graph, or run plainly if there can be none") {
  const ScopedConfig flags("device=cuda");
  const bool can_make_graphs = GENERATE(true, false);
  use_stand_in({.can_make_graphs = can_make_graphs});
  const Variable x = dvector("x");
  // A graph is only for several commands, so a product for the library comes first.
  const Variable ones = constant(Tensor::ones({48, 48}));
  const Variable one = dot(ones + x(0), ones * 0)(0, 0) + 1;
  const Function centred = function({x}, x - mean(x) + one, {.outputs_on_device = true});
  std::vector<Tensor> batches;
  for (int i = 0; i < 20; ++i) batches.push_back(doubles({0, 2.0 * i}).to(Device::Cuda));
  Outputs outputs;
  const std::int64_t graphs = stand_in_counts().graph_launches;
  for (int i = 0; i < 20; ++i) {
    centred.into(outputs, batches[i]);
    CHECK(outputs[0] == doubles({1.0 - i, 1.0 + i}));
  }
  CHECK(stand_in_counts().graph_launches - graphs == (can_make_graphs ? 18 : 0));

  centred.into(outputs, outputs[0]);
  const std::int64_t allocations = stand_in_counts().allocations;
  for (int i = 0; i < 5; ++i) centred.into(outputs, outputs[0]);
  CHECK(outputs[0] == doubles({-18, 20}));
  CHECK(stand_in_counts().allocations == allocations);
}

TEST_CASE("functions, variables and tensors give their memory back") {
  const ScopedConfig flags("device=cuda");
  use_stand_in();
  const std::int64_t before = stand_in_counts().bytes_held;
  {
    const Shared w = shared(counting({100}));
    const Outputs sorted = function({}, sort(w)[w > 3], {.updates = {{w, -w}}, .outputs_on_device = true})();
    CHECK(stand_in_counts().bytes_held > before);
  }
  CHECK(stand_in_counts().bytes_held == before);
}

}  // namespace
}  // namespace kroton::testing
