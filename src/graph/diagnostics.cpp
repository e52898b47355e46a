#include "graph/diagnostics.h"

#include <algorithm>
#include <vector>

#include "graph/site.h"

namespace kroton {
namespace {

constexpr int formula_depth = 3;
constexpr std::size_t max_formula_length = 80;

std::string formula(const Variable& variable, int depth) {
  if (std::string name = variable.name(); !name.empty()) return name;
  const Apply& node = variable.node();
  if (const Tensor* value = constant_value(variable); value != nullptr && value->ndim() == 0) return to_string(*value);
  if (node.inputs().empty()) return fmt::format("<{}>", node.op().name());
  if (depth == 0) return "...";
  // The assertion's own text would read as part of the error message, so leave it out.
  if (node.op().name() == "assert_that") return formula(node.inputs()[0], depth - 1);

  std::vector<std::string> inputs;
  std::size_t length = 0;
  for (const Variable& input : node.inputs()) {
    length += inputs.emplace_back(formula(input, depth - 1)).size();
    if (length > max_formula_length) return fmt::format("{}(...)", node.op().name());
  }
  return node.op().format(inputs);
}

}  // namespace

std::string brief(const Variable& variable) { return formula(variable, formula_depth); }

std::string describe(const Variable& variable, const Shape& shape) {
  return fmt::format("{} ({})", brief(variable), to_string(Type{variable.dtype(), shape}));
}

std::string describe(const Variable& variable) { return describe(variable, variable.type().shape); }

std::string place_text(Place where) {
  const std::string_view path = where.file_name();
  return fmt::format("{}:{}", path.substr(path.find_last_of('/') + 1), where.line());
}

std::string at_current_site(std::string_view message) {
  const Origin origin = Site::current();
  std::string text;
  if (origin.where.line() != 0) text = place_text(origin.where) + ": ";
  if (!origin.operation.empty())
    text += fmt::format("{}{}: ", origin.is_gradient ? "gradient of " : "", origin.operation);
  std::vector<std::string> steps;
  for (const std::int64_t step : StepNote::current()) steps.insert(steps.begin(), fmt::format("step {}", step));
  if (!steps.empty()) text += fmt::format("at {}: ", join(steps, " of "));
  return text.append(message);
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) text.append(&part == parts.data() ? "" : separator).append(part);
  return text;
}

std::string list_text(std::span<const int> numbers) {
  std::vector<std::string> parts;
  for (const int number : numbers) parts.push_back(std::to_string(number));
  return fmt::format("[{}]", join(parts));
}

DType checked_dtype(DType dtype) try {
  detail::traits_of(dtype);
  return dtype;
} catch (const ValueError& error) {
  throw ValueError(at_current_site(error.what()));
}

fmt::appender put_text(std::string_view text, fmt::format_context& context) {
  return std::copy(text.begin(), text.end(), context.out());
}

}  // namespace kroton
