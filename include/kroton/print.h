#pragma once

// Printing and drawing graphs. The size of every dump is linear in the size of the graph.

#include <kroton/function.h>
#include <kroton/variable.h>

#include <filesystem>
#include <iosfwd>
#include <string>

namespace kroton {

/// A formula: "(x + (2 * y))". A large subexpression that repeats is named once, on a line of its own.
std::string pp(const Variable& variable);
std::ostream& operator<<(std::ostream& out, const Variable& variable);

/// A tree with ids, types and names.
std::string debugprint(const Variables& variables);
/// The optimised graph, with its updates and the kernels that it is fused into.
std::string debugprint(const Function& function);

struct DotOptions {
  /// Draw one box for each op. The full form also draws every intermediate variable, with its type.
  bool compact = true;
};

/// Graphviz source.
std::string to_dot(const Variables& variables, DotOptions options = {});
std::string to_dot(const Function& function, DotOptions options = {});

/// Draws the graph with Graphviz's `dot`, as SVG or PNG by the file's extension.
void draw(const Variables& variables, const std::filesystem::path& file, DotOptions options = {});
void draw(const Function& function, const std::filesystem::path& file, DotOptions options = {});

}  // namespace kroton
