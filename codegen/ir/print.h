#pragma once

// Scalars, kernels and programs as text that reads like code. docs/ir-scalars.md and docs/ir-programs.md explain it.

#include <functional>
#include <string>

#include "codegen/ir/kernel.h"
#include "codegen/ir/program.h"

namespace kroton::codegen {

/// Collects indented lines.
class Printer {
 public:
  using Names = std::function<std::string(BufferId)>;

  /// Without `names`, buffer 3 is called "b3".
  explicit Printer(Names names = {}) : names_(std::move(names)) {}

  std::string name_of(BufferId buffer) const;
  /// The text of each expression. A long part that they repeat is first given a name, in a line of its own.
  std::vector<std::string> texts_of(std::span<const Scalar> expressions);
  std::string text_of(Scalar expression) { return texts_of({&expression, 1}).front(); }

  void line(std::string_view text);
  /// Adds the header, and indents the lines that `body` adds.
  void block(std::string_view header, const std::function<void()>& body);
  /// `note` follows the header as a comment.
  void print(const Kernel& kernel, std::string_view note = {});
  void print(const Bind& bind);
  void print(const Check& check);
  void print(const Program& program);

  /// The header of a loop's block.
  std::string header_of(const Repeat& repeat);
  std::string header_of(const Fork& fork);
  /// "x[3, s0]"
  std::string text_of(const CallOut::Operand& operand);

  const std::string& text() const { return text_; }

 private:
  std::string sort_text(const Kernel& sort, const std::string& term);
  void print(const Block& statements);
  void print(const Write& write);
  void print_step(const Step& step, const Program& program);
  void print_command(const Command& command, const DeviceCommand& what);
  void declare(BufferId id, const Buffer& buffer);

  Names names_;
  std::string text_;
  int depth_ = 0;
  int named_values_ = 0;
};

/// The lines that name its repeated parts, if there are any, and then the expression.
std::string to_string(Scalar expression);

}  // namespace kroton::codegen
