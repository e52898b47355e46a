#pragma once

#include <map>
#include <string>
#include <unordered_map>

#include "export/export_plan.h"
#include "system/atomic_file.h"

namespace kroton {

/// The constants of an object file.
class BakedData {
 public:
  /// Each gives the offset of a copy.
  std::int64_t add(Bytes bytes);
  std::int64_t add_text(const std::string& text);

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
  std::unordered_map<std::string, std::int64_t> texts_;
};

/// Where an export keeps what no call changes: constants, weights, and the arrays that are prepared from weights.
/// What follows from baked weights alone is prepared here and now, and weights that only it reads are left out.
struct PersistentMemory {
  /// At the start of the prepared block, which `prepare` marks as done.
  static constexpr std::int64_t stamp_bytes = codegen::arena_alignment;

  PersistentMemory(const ExportPlan& plan, BakedData& data);

  /// By the table's entries, offsets into the baked data and into the prepared block.
  std::map<int, std::int64_t> baked;
  std::map<int, std::int64_t> prepared;
  /// What is left for `prepare` to do, and where its arena is in the prepared block.
  std::vector<codegen::Step> steps;
  std::int64_t arena = 0;
  /// With room to align the block; 0 if no weight is supplied.
  std::int64_t prepared_bytes = 0;
};

}  // namespace kroton
