#include "print/labels.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <optional>

#include "graph/traversal.h"

namespace kroton {
namespace {

/// A label is repeated at every use of its variable, so labels must be bounded to keep a dump's size linear.
constexpr std::size_t max_label_bytes = 200;
constexpr std::int64_t max_whole_constant = 9;
constexpr std::int64_t leading_elements = 3;

struct Character {
  char32_t code;
  int bytes;
};

/// The character that `text` starts with, if it is valid UTF-8.
std::optional<Character> decode_utf8(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const int bytes = std::countl_one(lead);
  if (bytes == 0) return Character{lead, 1};
  if (bytes == 1 || bytes > 4 || bytes > std::ssize(text)) return std::nullopt;

  char32_t code = lead & (0x7FU >> bytes);
  for (const char next : text.substr(1, bytes - 1)) {
    if ((next & 0xC0) != 0x80) return std::nullopt;
    code = code << 6 | (next & 0x3F);
  }
  constexpr std::array<char32_t, 5> min_code_by_length{0, 0, 0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < min_code_by_length[bytes] || is_surrogate || code > 0x10FFFF) return std::nullopt;
  return Character{code, bytes};
}

/// False for a character that would control a terminal, break or reverse the line, or make an SVG file ill-formed.
bool shows_as_itself(char32_t code) {
  const bool is_control = code < 0x20 || (code >= 0x7F && code <= 0x9F);
  const bool is_layout = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return !is_control && !is_layout && code != 0xFFFE && code != 0xFFFF;
}

std::string escape(char byte) {
  if (byte == '\n') return "\\n";
  if (byte == '\r') return "\\r";
  if (byte == '\t') return "\\t";
  return fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    if (result.size() >= max_label_bytes) return result + "...";
    const std::optional<Character> character = decode_utf8(text);
    if (character && shows_as_itself(character->code)) {
      result += text.substr(0, character->bytes);
      text.remove_prefix(character->bytes);
    } else {
      result += escape(text.front());
      text.remove_prefix(1);
    }
  }
  return result;
}

std::string value_label(const Tensor& value) {
  if (value.size() <= max_whole_constant) return to_string(value);
  const std::string first = visit_dtype(
      value.dtype(), [&]<class T>(T) { return to_string(Tensor::view(value.data<T>().data(), {leading_elements})); });
  return fmt::format("{}, ... {} more]", first.substr(0, first.size() - 1), value.size() - leading_elements);
}

std::string op_label(const Op& op) {
  const std::string name = printable(op.name());
  const std::string attributes = printable(op.attributes());
  return attributes.empty() ? name : fmt::format("{}{{{}}}", name, attributes);
}

std::string loop_note(int depth) {
  if (depth == 0) return "";
  return depth == 1 ? " (in a loop)" : fmt::format(" (in {} loops)", depth);
}

std::string kernel_label(const FunctionDescription& function, std::size_t kernel) {
  const FunctionDescription::Kernel& which = function.kernels[kernel];
  return fmt::format("kernel {}{}: {}", kernel, loop_note(which.loop_depth), printable(which.title));
}

void expect_defined(std::span<const Variable> variables, std::string_view caller) {
  if (std::ranges::all_of(variables, &Variable::defined)) return;
  throw GraphError(fmt::format("{}: a variable is undefined: its handle was never given a value", caller));
}

NodeIds::NodeIds(std::span<const Variable> roots) : nodes_(nodes_in_order(roots)) {
  numbers_.reserve(nodes_.size());
  for (std::size_t i = 0; i < nodes_.size(); ++i) numbers_.emplace(nodes_[i], i);
}

std::string NodeIds::label(const Variable& variable) const {
  return fmt::format("#{}{}", number(variable.node()), result_suffix(variable));
}

std::vector<Variable> results_of(const FunctionDescription& function) {
  std::vector<Variable> results = function.outputs;
  for (const auto& update : function.updates) results.push_back(update.value);
  return results;
}

std::vector<Variable> roots_of(const FunctionDescription& function) {
  std::vector<Variable> roots = function.inputs;
  for (const auto& update : function.updates) roots.push_back(update.shared);
  std::ranges::copy(results_of(function), std::back_inserter(roots));
  for (const auto& kernel : function.kernels) roots.insert(roots.end(), kernel.computes.begin(), kernel.computes.end());
  return roots;
}

std::string result_suffix(const Variable& variable) {
  return variable.node().output_count() == 1 ? "" : fmt::format(".{}", variable.index());
}

}  // namespace kroton
