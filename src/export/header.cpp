#include "export/header.h"

#include <fmt/format.h>

#include <algorithm>

#include "export/c_names.h"

namespace kroton {
namespace {

// In the templates below, {0} is the export's name, and {1} is that name in capitals.

constexpr std::string_view opening = R"({mark} for {triple}, with the instructions of the CPU {cpu}.
 *
 * Tensors are dense and in row-major order. The code has no variables of its own, so calls that have their own
 * outputs, workspace and state may run at once. */

#ifndef KROTON_EXPORT_{0}_H
#define KROTON_EXPORT_{0}_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

/* What the functions return. After an error the outputs hold nothing of use, and the state's values are unchanged. */
enum {{
  {1}_OK = 0,
  {1}_SHAPE_ERROR = 1,     /* Extents that do not fit together, or that this export was not made for. */
  {1}_INDEX_ERROR = 2,     /* An index out of range. */
  {1}_VALUE_ERROR = 3,     /* A value that an op has no answer for, or an assertion that fails. */
  {1}_WORKSPACE_ERROR = 4, /* Too little workspace: see workspace_needed. */
  {1}_CAPACITY_ERROR = 5,  /* Too little room for a tensor: see its _needed. */
  {1}_ARGUMENT_ERROR = 6   /* Memory that is missing, misaligned, unprepared or overlapping. */
}};

/* The most stack that a function or a task uses, apart from your parallel-for's and libgcc's own. */
#define {1}_STACK_BYTES {stack}

/* It must call task(frame, i) for each i from 0 to count - 1, in any order and on any threads, and then return. */
typedef void (*{0}_parallel_for)(void* context, void (*task)(void* frame, int64_t i), void* frame, int64_t count);
)";

constexpr std::string_view prepare = R"(
/* The weights, packed as calls read them. It is valid only at the address where it was prepared. */
typedef struct {0}_prepared {{
  unsigned char bytes[{bytes}];
}} {0}_prepared;

/* Packs the weights, which are not needed afterwards. Call it again when they change. */
int {0}_prepare(const {0}_weights* weights, {0}_prepared* prepared);
)";

constexpr std::string_view init = R"(
/* Gives the state the values that it had at the export, but for those that you give.
 * A member that is a pointer needs its memory and its capacity first. */
int {0}_init({0}_state* state);
)";

constexpr std::string_view fixed_workspace = R"(
/* The workspace that every call needs. */
#define {1}_WORKSPACE_BYTES {bytes}
)";

constexpr std::string_view dynamic_sizes = R"(
/* Values decide some sizes, which {0}_measure leaves out. A call that runs out of room tells what it needs to get
 * further, so enlarge that and call again, until it succeeds. */
)";

constexpr std::string_view closing = R"(
/* From the shapes alone, sets workspace_needed and the sizes of the outputs. It touches no tensor. */
int {0}_measure({0}_call* call);

/* Computes the outputs, and makes the updates. */
int {0}_run({0}_call* call);

/* This fails if the compiler lays the struct out otherwise than the target does. */
typedef char {0}_layout_check[sizeof({0}_call) == {bytes} ? 1 : -1];

#ifdef __cplusplus
}}
#endif

#endif
)";

std::string struct_text(const CStruct& definition, const std::string& name, std::string_view comment) {
  std::size_t width = 0;
  for (const CStruct::Member& member : definition.members()) width = std::max(width, member.declaration.size() + 1);
  std::string text = fmt::format("\n/* {} */\ntypedef struct {} {{\n", comment, name);
  for (const CStruct::Member& member : definition.members())
    text += fmt::format("  {:{}} /* {} */\n", member.declaration + ";", width, member.comment);
  return text + fmt::format("}} {};\n", name);
}

std::string weight_list(const ExportParts& parts, const std::string& capitals) {
  std::string text = fmt::format(
      "\n/* For loading them all: X(member, type, count of elements, name) for each. */\n#define {}_WEIGHTS(X)",
      capitals);
  for (const auto& [leaf, name] : parts.interface.weight_names) {
    const CTensor& weight = parts.interface.leaves[leaf];
    text += fmt::format(" \\\n  X({}, {}, {}, {})", weight.name, c_type(weight.dtype), parts.plan.value_of(leaf).size(),
                        c_literal(name));
  }
  return text + "\n";
}

}  // namespace

std::string header_text(const ExportParts& parts, std::int64_t stack_bytes) {
  const CInterface& interface = parts.interface;
  const std::string& name = interface.name;
  std::string capitals = name;
  for (char& c : capitals) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  // fmt 12 sees the name of an argument only if that is an rvalue.
  const auto fill = [&]<class... Named>(std::string_view part, Named&&... more) {
    return fmt::format(fmt::runtime(part), name, capitals, std::forward<Named>(more)...);
  };

  const codegen::Target& target = parts.plan.target;
  std::string text = fill(opening, fmt::arg("mark", header_mark), fmt::arg("triple", target.triple),
                          fmt::arg("cpu", target.cpu), fmt::arg("stack", stack_bytes));
  if (interface.has_weights()) {
    text += struct_text(interface.weights, name + "_weights", "The values that calls only read.");
    text += weight_list(parts, capitals) + fill(prepare, fmt::arg("bytes", parts.persistent.prepared_bytes));
  }
  if (interface.has_state())
    text += struct_text(interface.state, name + "_state", "The values that calls update.") + fill(init);
  text +=
      struct_text(interface.call, name + "_call", "Start it as zeros. What a call writes may overlap nothing else.");
  if (const auto bytes = fixed_workspace_bytes(parts.plan)) text += fill(fixed_workspace, fmt::arg("bytes", *bytes));
  if (parts.plan.allocates()) text += fill(dynamic_sizes);
  return text + fill(closing, fmt::arg("bytes", interface.call.bytes()));
}

}  // namespace kroton
