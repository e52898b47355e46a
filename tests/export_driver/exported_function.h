#pragma once

#include <kroton/export.h>

#include "export_driver/machine.h"

namespace kroton::testing {

/// Exports a function and calls it as a C program would, starting with no room at all and adding what it is told to.
class ExportedFunction {
 public:
  ExportedFunction(const Function& function, ExportOptions options);

  /// Afterwards the function's own shared variables have the export's state. A status about the arguments is thrown as
  /// Kroton's error of that kind.
  Outputs call(std::span<const Tensor> arguments);

 private:
  /// One tensor's members in a struct.
  struct Members {
    std::int64_t at(const std::string& suffix = "") const { return owner + layout->offsets.at(name + suffix); }
    bool has(const std::string& suffix = "") const { return layout->offsets.contains(name + suffix); }

    const ExportedStruct* layout;
    std::int64_t owner;
    std::string name;
    DType dtype;
    /// The one that it has if it does not vary.
    Shape shape;
    std::int64_t data = 0;
  };

  std::int64_t zeroed(std::int64_t bytes);
  std::int64_t call_member(const std::string& name) const { return call_ + exported_.call.offsets.at(name); }
  void expect_success(const Machine::Call& call);
  void set_up_shared(const ExportOptions& options);
  void give(Members& members, const Tensor& value);
  void make_room(Members& members, std::int64_t count);
  Tensor take(const Members& members);
  Machine::Reply run_with_enough_room(std::vector<Members>& outputs);

  Function function_;
  std::filesystem::path object_;
  Exported exported_;
  Machine machine_;
  std::int64_t call_;
  std::vector<std::pair<Shared, Members>> state_;
};

}  // namespace kroton::testing
