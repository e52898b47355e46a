#pragma once

// The names that saving and loading a function must agree on. A saved function is a safetensors file, and
// docs/saved-functions.md defines what it holds.

#include <cstddef>
#include <string>

namespace kroton::function_format {

inline constexpr const char* version_key = "kroton.function";
inline constexpr int version = 1;

/// The tensor whose bytes are the graph, as JSON.
inline constexpr const char* graph_tensor = "graph";

/// The name of a leaf's tensor, which holds a constant's or a shared variable's value, or an input's default.
inline std::string value_tensor(std::size_t variable) { return "value." + std::to_string(variable); }

}  // namespace kroton::function_format
