#include "protocol.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <istream>
#include <ostream>
#include <stdexcept>

#include "../timing.h"
#include "evals.h"

namespace gradbench {
namespace {

using kr::bench::Clock;

const Eval& find_eval(const std::string& name) {
  std::vector<std::string> names;
  for (const Eval& eval : all_evals()) {
    if (eval.name == name) return eval;
    names.push_back(eval.name);
  }
  throw std::invalid_argument(fmt::format("there is no module \"{}\"; choose from {}", name, fmt::join(names, ", ")));
}

Task build_task(const Eval& eval, const std::string& function, Input& input) {
  if (std::ranges::find(eval.functions, function) == eval.functions.end()) {
    throw std::invalid_argument(
        fmt::format("{} has no function \"{}\"; choose from {}", eval.name, function, fmt::join(eval.functions, ", ")));
  }
  return eval.build(function, input);
}

// The time of each call. The JSON is made afterwards, so that its allocations do not come between the calls.
std::vector<Clock::duration> time_calls(const kr::Function& f, const Input& input, kr::Outputs& outputs) {
  // The input of `hello` has neither field.
  const std::int64_t min_runs = input.has("min_runs") ? input.count("min_runs", 0) : 1;
  const std::chrono::duration<double> min_time(input.has("min_seconds") ? input.real("min_seconds") : 0);
  const std::vector<kr::Argument> arguments(input.values.begin(), input.values.end());
  std::vector<Clock::duration> times;
  Clock::duration total{};
  do {
    const auto start = Clock::now();
    f.call_into(outputs, arguments);
    times.push_back(Clock::now() - start);
    total += times.back();
  } while (std::ssize(times) < min_runs || total < min_time);
  return times;
}

Json timing(const char* name, std::chrono::nanoseconds time) { return {{"name", name}, {"nanoseconds", time.count()}}; }

// Compilation waits for this message, and is not done at "define", because the sizes shape both the graph and the code.
Json evaluate(const Fields& message) {
  const auto start = Clock::now();
  const Eval& eval = find_eval(message.text("module"));
  Input input(message.at("input"));
  const Task task = build_task(eval, message.text("function"), input);
  const kr::Function f = kr::function(input.variables, task.outputs, {.name = eval.name});
  std::vector<kr::Shape> shapes;
  for (const kr::Tensor& value : input.values) shapes.push_back(value.shape());
  kr::Outputs outputs = f.compile(shapes);
  f.freeze();  // A timed call that had to compile would now fail.

  Json timings = Json::array({timing("prepare", Clock::now() - start)});
  for (const Clock::duration time : time_calls(f, input, outputs)) timings.push_back(timing("evaluate", time));
  return {{"success", true}, {"output", task.encode(outputs)}, {"timings", std::move(timings)}};
}

// All of the response but its "id".
Json respond(const Fields& message) {
  try {
    const std::string kind = message.text("kind");
    if (kind == "start") return {{"tool", "kroton"}, {"config", {{"threads", kr::config().threads}}}};
    if (kind == "evaluate") return evaluate(message);
    if (kind != "define") return Json::object();
    find_eval(message.text("module"));
    return {{"success", true}};
  } catch (const std::exception& error) {
    return {{"success", false}, {"error", error.what()}};
  }
}

}  // namespace

void serve(std::istream& messages, std::ostream& responses) {
  std::int64_t number = 1;
  for (std::string line; std::getline(messages, line); ++number) {
    const Json message = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!message.contains("id")) {
      throw std::invalid_argument(fmt::format("line {} is not a JSON object with an \"id\"", number));
    }
    Json response = respond(Fields(message));
    response["id"] = message["id"];
    responses << response.dump() << '\n' << std::flush;
  }
}

}  // namespace gradbench
