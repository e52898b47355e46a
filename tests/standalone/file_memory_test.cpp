// Files cost no memory but their tensors'. This program replaces the allocator, so it runs by itself.

#include <kroton/io.h>

#include <cstdlib>
#include <new>

#include "support/helpers.h"
#include "support/scratch_folder.h"

namespace {

std::size_t allocated = 0;

void* allocate(std::size_t size, std::size_t alignment) {
  allocated += size;
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, size) != 0) throw std::bad_alloc();
  return memory;
}

}  // namespace

void* operator new(std::size_t size) { return allocate(size, alignof(std::max_align_t)); }
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept { return std::malloc(size); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  return allocate(size, static_cast<std::size_t>(alignment));
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/, std::align_val_t /*alignment*/) noexcept { std::free(memory); }

namespace kroton::testing {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t little = 200'000;
constexpr std::size_t tensor_bytes = 4'000'000;

std::size_t bytes_allocated_by(const std::function<void()>& action) {
  const std::size_t before = allocated;
  action();
  return allocated - before;
}

void check_one_tensor_allocated_by(const std::function<void()>& action, Location where = Location::current()) {
  INFO(place(where));
  const std::size_t bytes = bytes_allocated_by(action);
  CHECK(bytes >= tensor_bytes);
  CHECK(bytes < tensor_bytes + little);
}

TEST_CASE("Saving copies no tensor, and loading allocates each once") {
  const ScratchFolder folder;
  const fs::path file = folder / "x";
  const Tensor tensor = Tensor::ones({1000, 1000}, DType::Float32);
  const Shared w = shared(tensor, "w"), small = shared(0.0, "small");

  CHECK(bytes_allocated_by([&] { save_npy(file, tensor); }) < little);
  check_one_tensor_allocated_by([&] { load_npy(file); });
  CHECK(bytes_allocated_by([&] { save_npz(file, {{"w", tensor.view()}}); }) < little);
  check_one_tensor_allocated_by([&] { load_npz(file); });
  save_npz(file, {{"w", tensor.view()}}, {.compress = true});
  check_one_tensor_allocated_by([&] { load_npz(file); });
  CHECK(bytes_allocated_by([&] { save_safetensors(file, {{{"w", tensor.view()}}}); }) < little);
  check_one_tensor_allocated_by([&] { load_safetensors(file); });
  CHECK(bytes_allocated_by([&] { save_weights(file, w); }) < little);
  check_one_tensor_allocated_by([&] { load_weights(file, w); });
  CHECK(bytes_allocated_by([&] { save_checkpoint(file, {{"model", small}, {"rest", w}}); }) < little);
  check_one_tensor_allocated_by([&] { load_checkpoint(file, {{"model", small}, {"rest", w}}); });

  CHECK(bytes_allocated_by([&] { load_weights(file, small); }) < little);
  CHECK(bytes_allocated_by([&] { CHECK_THROWS_AS(load_checkpoint(file, {{"rest", w}}), FormatError); }) < little);

  const fs::path turned =
      folder.file_with(npy_bytes(npy_dictionary(">f2", "(1000, 1000)", true), std::string(tensor_bytes / 2, '\0')));
  check_one_tensor_allocated_by([&] { load_npy(turned); });
}

TEST_CASE("A refusal allocates little, whatever the file claims") {
  const ScratchFolder folder;
  const auto check_operand = [&](const auto& load, const std::string& bytes, std::size_t zeros = 0) {
    INFO(bytes.substr(0, 100));
    const fs::path file = folder.file_with(bytes);
    fs::resize_file(file, bytes.size() + zeros);
    CHECK(bytes_allocated_by([&] { CHECK_THROWS_AS(load(file), FormatError); }) < little);
  };
  check_operand(load_npy, npy_bytes(npy_dictionary("<f8", "(100000000,)")), tensor_bytes);
  check_operand(load_npy, npy_bytes("", "", 2).substr(0, 8) + little_endian(0xFFFFFFFF, 4), tensor_bytes);

  const std::string large = safetensors_entry("a", "U8", "[4000000]", "[0,4000000]");
  const std::string again = safetensors_entry("b", "U8", "[4000000]", "[0,4000000]");
  check_operand(load_safetensors, safetensors_bytes("{" + large + "}"), tensor_bytes - 1);
  check_operand(load_safetensors, safetensors_bytes("{" + large + "}"), tensor_bytes + 1);
  check_operand(load_safetensors, safetensors_bytes("{" + large + "," + again + "}"), tensor_bytes);
  check_operand(load_safetensors, little_endian(100'000'000, 8) + "{", 100'000'000);
  check_operand(load_safetensors, safetensors_bytes("{" + std::string(tensor_bytes, '\n')));
  check_operand(load_safetensors, safetensors_bytes(R"({"a":{"b":)" + std::string(tensor_bytes, '[')));
}

}  // namespace
}  // namespace kroton::testing
