#include "routes.h"

#include <kroton/saved_function.h>

#include "export_driver/exported_function.h"

namespace kroton::cases {
namespace {

using Arguments = std::span<const Tensor>;

Outputs call_directly(const Function& function, Arguments arguments, int calls) {
  Outputs outputs;
  for (int i = 0; i < calls; ++i) outputs = function.call(arguments);
  return outputs;
}

std::filesystem::path next_file(const std::filesystem::path& keep) {
  static int kept = 0;
  return keep.empty() ? testing::work_folder() / "saved.safetensors" : keep / (std::to_string(++kept) + ".safetensors");
}

Outputs call_saved(const Function& function, Arguments arguments, int calls, const std::filesystem::path& file) {
  save_function(file, function);
  const Function loaded = load_function(file, {.mode = function.mode()});
  const auto copy_state_back = [&] {
    const std::vector<Shared> own = function.shared_variables();
    for (std::size_t i = 0; i < own.size(); ++i) own[i].set_value(loaded.shared_variables().at(i).get_value());
  };
  try {
    Outputs outputs = call_directly(loaded, arguments, calls);
    copy_state_back();
    return outputs;
  } catch (const Error&) {
    copy_state_back();
    throw;
  }
}

std::vector<Shape> state_shapes(const Function& function) {
  std::vector<Shape> shapes;
  for (const Shared& variable : function.shared_variables()) shapes.push_back(variable.get_value().shape());
  return shapes;
}

Outputs call_exported(const Function& function, Arguments arguments, int calls, const RunOptions& run) {
  ExportOptions options{.target = run.target, .supplied = run.supplied};
  for (const Tensor& argument : arguments) {
    (run.free_extents ? options.example : options.shapes).push_back(argument.shape());
  }
  const std::vector<Shape> first_shapes = state_shapes(function);
  std::optional<testing::ExportedFunction> exported(std::in_place, function, options);
  Outputs outputs;
  for (int i = 0; i < calls; ++i) {
    try {
      outputs = exported->call(arguments);
    } catch (const ShapeError&) {
      // State of another shape may need another pattern of stretched axes.
      if (state_shapes(function) == first_shapes) throw;
      outputs = exported.emplace(function, options).call(arguments);
    }
  }
  return outputs;
}

}  // namespace

Outputs call_repeatedly(const Function& function, const Case& test, const RunOptions& options) {
  std::vector<Tensor> arguments;
  for (const NamedTensor& argument : test.inputs) arguments.push_back(argument.value);
  if (options.via == Via::Object) return call_exported(function, arguments, test.calls, options);
  if (options.via == Via::Saved) return call_saved(function, arguments, test.calls, next_file(options.keep));
  return call_directly(function, arguments, test.calls);
}

}  // namespace kroton::cases
