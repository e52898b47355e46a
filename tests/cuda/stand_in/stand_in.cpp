#include <fmt/format.h>

#include <fstream>

#include "cuda/gpu.h"
#include "machine.h"

namespace kroton::testing {
namespace {

class StandIn final : public cuda::Platform {
 public:
  cuda::DriverApi load_driver() override { return stand_in::driver_api(); }
  cuda::BlasApi load_blas(int /*cuda_version*/) override { return stand_in::blas_api(); }
  cuda::DnnApi load_dnn() override { return stand_in::dnn_api(); }

  codegen::gpu::Image compile(const codegen::Program& program, codegen::ObjectCache* /*cache*/) override {
    if (const std::string& folder = stand_in::options().ptx_folder; !folder.empty()) {
      const std::string ptx = codegen::gpu::compile_to_ptx(program).text;
      std::ofstream(fmt::format("{}/{:016x}.ptx", folder, std::hash<std::string>()(ptx))) << ptx;
    }
    codegen::gpu::Image image{stand_in::register_module(program), {}};
    for (const codegen::DeviceCommand& command : program.commands)
      image.names.push_back(std::holds_alternative<codegen::DeviceKernel>(command) ? std::to_string(image.names.size())
                                                                                   : "");
    return image;
  }
};

}  // namespace

void use_stand_in(const StandInOptions& options) {
  stand_in::options() = options;
  cuda::Gpu::use(std::make_unique<StandIn>());
}

void set_stand_in_memory(std::size_t bytes) { stand_in::options().memory_bytes = bytes; }

StandInCounts stand_in_counts() { return stand_in::counts; }

}  // namespace kroton::testing
