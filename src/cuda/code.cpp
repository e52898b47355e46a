#include "cuda/code.h"

#include <algorithm>
#include <limits>

#include "cuda/libraries.h"

namespace kroton::cuda {
namespace {

template <class Kind, class Variant>
bool has_any(const std::vector<Variant>& list) {
  return std::ranges::any_of(list, [](const Variant& item) { return std::holds_alternative<Kind>(item); });
}

}  // namespace

Code::Code(Gpu& gpu, const codegen::Program& program, std::span<const Tensor* const> constants,
           codegen::ObjectCache* cache)
    : gpu_(gpu),
      program_(program),
      can_be_replayed_(!has_any<codegen::Fetch>(program.commands) && !has_any<codegen::Wait>(program.commands) &&
                       !has_any<codegen::CallOut>(program.steps) && !has_any<codegen::Allocate>(program.steps)) {
  const bool has_kernels = has_any<codegen::DeviceKernel>(program.commands);
  const codegen::gpu::Image image = has_kernels ? gpu.platform.compile(program, cache) : codegen::gpu::Image();
  const Gpu::Turn turn(gpu);
  if (has_any<codegen::MatrixProduct>(program.commands)) gpu.blas();
  if (has_any<codegen::LibraryConvolution>(program.commands)) gpu.dnn();
  for (const Tensor* value : constants) assign(gpu, constants_.emplace_back(), *value);
  if (!has_kernels) return;

  Handle module = nullptr;
  gpu.check(gpu.driver.load_module(&module, image.text.c_str()), "loading kernels");
  module_.reset(module, [&gpu](Handle loaded) {
    const Gpu::Turn last(gpu);
    gpu.driver.unload_module(loaded);
  });
  for (const std::string& name : image.names) {
    Handle& function = functions_.emplace_back();
    if (!name.empty()) gpu.check(gpu.driver.get_function(&function, module, name.c_str()), "loading a kernel");
  }
}

void Code::launch(Handle function, const codegen::DeviceKernel& kernel, codegen::FrameWord* frame) const {
  // The frame holds the buffers' addresses, the number of blocks, and then the symbols. All but the number of blocks
  // are the kernel's parameters.
  const std::size_t blocks_position = kernel.buffers.size();
  const std::size_t frame_size = blocks_position + 1 + kernel.symbols.size();
  const std::int64_t blocks = frame[blocks_position].integer;
  if (blocks == 0) return;
  if (blocks > std::numeric_limits<std::int32_t>::max())
    throw DeviceError("a kernel has more blocks than a GPU can number");
  parameters_.clear();
  for (std::size_t i = 0; i < frame_size; ++i) {
    if (i != blocks_position) parameters_.push_back(&frame[i]);
  }
  gpu_.check(
      gpu_.driver.launch(function, blocks, 1, 1, kernel.threads, 1, 1, 0, gpu_.stream, parameters_.data(), nullptr),
      "starting a kernel");
}

void Code::give(std::int64_t number, codegen::FrameWord* frame, bool allows_tf32) const {
  const codegen::DeviceCommand& command = program_.commands[number];
  if (const auto* kernel = std::get_if<codegen::DeviceKernel>(&command)) {
    launch(functions_[number], *kernel, frame);
  } else if (const auto* product = std::get_if<codegen::MatrixProduct>(&command)) {
    gpu_.blas().multiply(*product, frame, allows_tf32);
  } else if (const auto* convolution = std::get_if<codegen::LibraryConvolution>(&command)) {
    gpu_.dnn().convolve(*convolution, frame, allows_tf32);
  } else if (const auto* fetch = std::get_if<codegen::Fetch>(&command)) {
    // The frame holds a buffer's address and an element's offset. The element's bits replace the address.
    const Address element = address_in(frame[0]) + frame[1].integer * size_of(fetch->dtype);
    frame[0].integer = 0;
    gpu_.download(std::as_writable_bytes(std::span(frame, 1)).first(size_of(fetch->dtype)), element);
  } else {
    gpu_.wait();
  }
}

}  // namespace kroton::cuda
