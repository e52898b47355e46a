#include "export_driver/exported_function.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

namespace kroton::testing {
namespace {

using Entry = Machine::Entry;

enum Status : std::uint8_t { Ok, BadShape, BadIndex, BadValue, SmallWorkspace, SmallCapacity };

std::filesystem::path new_object_path() {
  static int count = 0;
  return work_folder() / fmt::format("f{}.o", count++);
}

const ExportOptions& named_f(ExportOptions& options) {
  options.name = "f";
  return options;
}

}  // namespace

ExportedFunction::ExportedFunction(const Function& function, ExportOptions options)
    : function_(function),
      object_(new_object_path()),
      exported_(export_function(object_, function, named_f(options))),
      machine_(options.target, object_),
      call_(zeroed(exported_.call.bytes)) {
  set_up_shared(options);
}

std::int64_t ExportedFunction::zeroed(std::int64_t bytes) {
  const std::int64_t address = machine_.allocate(bytes, 8);
  std::ranges::fill(machine_.memory(address, bytes), std::byte{0});
  return address;
}

void ExportedFunction::expect_success(const Machine::Call& call) {
  if (const int status = machine_.call(call).status; status != Ok)
    throw std::runtime_error(fmt::format("setting up gave the status {}", status));
}

void ExportedFunction::set_up_shared(const ExportOptions& options) {
  const std::int64_t state = machine_.allocate(exported_.state.bytes, 8);
  const std::int64_t weights = zeroed(exported_.weights.bytes);
  std::vector<std::pair<std::int64_t, std::int64_t>> given_weights;
  for (std::size_t i = 0; const Shared& variable : function_.shared_variables()) {
    const Tensor value = variable.get_value();
    Members members{&exported_.weights, weights, exported_.shared[i++].name, value.dtype(), value.shape()};
    if (members.has()) {
      give(members, value);
      given_weights.emplace_back(members.data, value.bytes().size());
    }
    members.layout = &exported_.state;
    members.owner = state;
    if (!members.has()) continue;
    members.data = members.at();
    if (members.has("_capacity")) make_room(members, value.size());
    const auto is_it = [&](const Shared& other) { return is(other, variable); };
    if (options.supplied.all || std::ranges::any_of(options.supplied.listed, is_it)) {
      std::ranges::copy(value.bytes(), machine_.memory(members.data, 0).begin());
      for (int axis = 0; members.has("_shape") && axis < value.ndim(); ++axis)
        machine_.set_integer(members.at("_shape") + 8 * axis, value.shape()[axis]);
    }
    state_.emplace_back(variable, members);
  }
  if (exported_.state.bytes > 0) {
    machine_.set_pointer(call_member("state"), state);
    expect_success({Entry::Init, state});
  }
  if (exported_.weights.bytes > 0) {
    const std::int64_t prepared = machine_.allocate(exported_.prepared_bytes, 1);
    machine_.set_pointer(call_member("prepared"), prepared);
    expect_success({Entry::Prepare, weights, prepared});
    // Calls must not need them.
    for (const auto& [address, bytes] : given_weights)
      std::ranges::fill(machine_.memory(address, bytes), std::byte{0xFF});
  }
}

void ExportedFunction::make_room(Members& members, std::int64_t count) {
  members.data = machine_.allocate(count * size_of(members.dtype), size_of(members.dtype));
  machine_.set_pointer(members.at(), members.data);
  if (members.has("_capacity")) machine_.set_integer(members.at("_capacity"), count);
}

void ExportedFunction::give(Members& members, const Tensor& value) {
  make_room(members, value.size());
  std::ranges::copy(value.bytes(), machine_.memory(members.data, 0).begin());
  for (int axis = 0; members.has("_shape") && axis < value.ndim(); ++axis)
    machine_.set_integer(members.at("_shape") + 8 * axis, value.shape()[axis]);
}

Tensor ExportedFunction::take(const Members& members) {
  Shape shape = members.shape;
  for (int axis = 0; members.has("_shape") && axis < shape.ndim(); ++axis)
    shape[axis] = machine_.integer_at(members.at("_shape") + 8 * axis);
  Tensor value = Tensor::empty(shape, members.dtype);
  std::ranges::copy(machine_.memory(members.data, std::ssize(value.bytes())), value.bytes().begin());
  return value;
}

Machine::Reply ExportedFunction::run_with_enough_room(std::vector<Members>& outputs) {
  const auto is_short = [&](const Members& members) {
    return members.has("_capacity") &&
           machine_.integer_at(members.at("_needed")) > machine_.integer_at(members.at("_capacity"));
  };
  for (int attempt = 0; attempt < 200; ++attempt) {
    const Machine::Reply reply =
        machine_.call({Entry::Run, call_, 0, call_member("error"), call_member("parallel_for")});
    if (reply.stack_used > exported_.stack_bytes)
      throw std::runtime_error(
          fmt::format("{} bytes of stack are used, and {} promised", reply.stack_used, exported_.stack_bytes));
    if (reply.status != SmallWorkspace && reply.status != SmallCapacity) return reply;
    if (const std::int64_t bytes = machine_.integer_at(call_member("workspace_needed"));
        reply.status == SmallWorkspace) {
      machine_.set_pointer(call_member("workspace"), machine_.allocate(bytes, 1));
      machine_.set_integer(call_member("workspace_bytes"), bytes);
    }
    for (Members& output : outputs) {
      if (is_short(output)) make_room(output, machine_.integer_at(output.at("_needed")));
    }
    for (auto& [variable, members] : state_) {
      if (!is_short(members)) continue;
      const Tensor value = take(members);
      make_room(members, machine_.integer_at(members.at("_needed")));
      std::ranges::copy(value.bytes(), machine_.memory(members.data, 0).begin());
    }
  }
  throw std::runtime_error("no room is ever enough");
}

Outputs ExportedFunction::call(std::span<const Tensor> arguments) {
  std::vector<Members> inputs;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    give(inputs.emplace_back(
             Members{&exported_.call, call_, exported_.inputs[i].name, arguments[i].dtype(), arguments[i].shape()}),
         arguments[i]);
    if (!inputs.back().has("_shape") && arguments[i].shape() != exported_.inputs[i].type.shape)
      throw ShapeError("the header has another shape for " + inputs.back().name);
  }
  std::vector<Members> outputs;
  for (const auto& [name, type] : exported_.outputs) {
    Members& output = outputs.emplace_back(Members{&exported_.call, call_, name, type.dtype, type.shape});
    make_room(output, output.has("_shape") ? 0 : type.shape.element_count());
  }

  const Machine::Reply reply = run_with_enough_room(outputs);
  for (const auto& [variable, members] : state_) variable.set_value(take(members));
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Tensor now = take(inputs[i]);
    if (!std::ranges::equal(now.bytes(), arguments[i].bytes())) throw std::runtime_error("an argument was written");
  }
  if (reply.status == BadShape) throw ShapeError(reply.error);
  if (reply.status == BadIndex) throw IndexError(reply.error);
  if (reply.status == BadValue) throw ValueError(reply.error);
  if (reply.status != Ok) throw std::runtime_error(fmt::format("status {}: {}", reply.status, reply.error));

  Outputs results;
  results.resize(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    results[i] = take(outputs[i]);
    if (outputs[i].has("_capacity") && machine_.integer_at(outputs[i].at("_capacity")) != results[i].size())
      throw std::runtime_error("more room was asked for than was needed");
  }
  return results;
}

}  // namespace kroton::testing
