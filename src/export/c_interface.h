#pragma once

// The layout of the structs through which an export is called. The header declares these structs, and the generated
// code reads them.

#include <optional>
#include <string>
#include <vector>

#include "export/export_plan.h"

namespace kroton {

/// The status that an export's entries return.
enum class Status : std::uint8_t { Ok, Shape, Index, Value, Workspace, Capacity, Argument };

/// "float", "int64_t"
std::string c_type(DType dtype);

class CStruct {
 public:
  struct Member {
    std::string name;
    std::string declaration;
    std::string comment;
    std::int64_t offset;
  };

  explicit CStruct(int pointer_bytes) : pointer_bytes_(pointer_bytes) {}

  // Each of these returns the new member's offset.
  std::int64_t add_pointer(std::string_view type, const std::string& name, std::string comment);
  std::int64_t add_number(DType dtype, const std::string& name, std::string comment);
  std::int64_t add_array(DType dtype, const std::string& name, std::int64_t count, std::string comment);

  const std::vector<Member>& members() const { return members_; }
  std::int64_t bytes() const { return aligned(end_, alignment_); }
  std::int64_t alignment() const { return alignment_; }

 private:
  std::int64_t add(Member member, int element_bytes, std::int64_t count);

  int pointer_bytes_;
  std::vector<Member> members_;
  std::int64_t end_ = 0;
  std::int64_t alignment_ = 1;
};

/// The offsets of one tensor's members.
struct CTensor {
  std::string name;
  DType dtype = DType::Float64;
  /// The offset of the pointer to the elements. For state of a fixed shape, the offset of the elements themselves.
  std::int64_t data = 0;
  /// Present only if the tensor's shape varies.
  std::optional<std::int64_t> shape{};
  /// Present only if the tensor's shape varies and calls write the tensor.
  std::optional<std::int64_t> capacity{};
  std::optional<std::int64_t> needed{};
};

struct CInterface {
  CInterface(const ExportPlan& plan, std::string prefix, const ExportOptions& options);

  bool has_state() const { return state.bytes() > 0; }
  bool has_weights() const { return weights.bytes() > 0; }

  std::string name;
  CStruct call;
  CStruct state;
  CStruct weights;
  /// Inputs have their members in `call`. A shared variable has its members in `state` or `weights`, unless it is
  /// baked, in which case it has none.
  std::vector<CTensor> leaves;
  std::vector<CTensor> outputs;
  /// The leaves in `weights`, in order, each with the name by which the user knows it.
  std::vector<std::pair<int, std::string>> weight_names;

  /// The offsets of the other members of `call`.
  struct {
    std::int64_t state = 0;
    std::int64_t prepared = 0;
    std::int64_t workspace = 0;
    std::int64_t workspace_bytes = 0;
    std::int64_t parallel_for = 0;
    std::int64_t context = 0;
    std::int64_t workspace_needed = 0;
    std::int64_t error = 0;
  } at;
};

}  // namespace kroton
