#pragma once

// The memory of an export that no call changes: the data in the object file, and the block that `prepare` fills.

#include <map>
#include <string>
#include <unordered_map>

#include "export/export_plan.h"
#include "system/atomic_file.h"

namespace kroton {

/// The constants of an object file.
class BakedData {
 public:
  /// Each of these appends a copy to the data, and returns the copy's offset.
  std::int64_t add(Bytes bytes);
  std::int64_t add_text(const std::string& text);

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
  std::unordered_map<std::string, std::int64_t> texts_;
};

/// Decides where an export keeps its constants, its weights, and the cached arrays that are computed from weights. A
/// cached array that depends only on baked weights is computed at export time. A weight that is read only to compute
/// such arrays is left out of the object file.
struct PersistentMemory {
  /// The size of the stamp at the start of the prepared block, with which `prepare` marks the block as done.
  static constexpr std::int64_t stamp_bytes = codegen::arena_alignment;

  PersistentMemory(const ExportPlan& plan, BakedData& data);

  /// Offsets into the baked data and into the prepared block, by table slot.
  std::map<int, std::int64_t> baked;
  std::map<int, std::int64_t> prepared;
  /// The program steps that are left for `prepare` to run, and the offset of their arena in the prepared block.
  std::vector<codegen::Step> steps;
  std::int64_t arena = 0;
  /// The size of the prepared block, including room to align it. It is 0 if no weight is supplied.
  std::int64_t prepared_bytes = 0;
};

}  // namespace kroton
