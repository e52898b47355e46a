#pragma once

// A saved function is a safetensors file. docs/saved-functions.md defines what it holds.

#include <cstddef>
#include <string>

namespace kroton::function_format {

inline constexpr const char* version_key = "kroton.function";
inline constexpr int version = 1;

/// The tensor whose bytes are the graph, as JSON.
inline constexpr const char* graph_tensor = "graph";

/// The field that marks a node as that of a user's `ExternalOp`, and counts the inputs that the user gave it.
inline constexpr const char* external_field = "external_inputs";

/// The tensor of a leaf: a constant's or a shared variable's value, or an input's default.
inline std::string value_tensor(std::size_t variable) { return "value." + std::to_string(variable); }

}  // namespace kroton::function_format
