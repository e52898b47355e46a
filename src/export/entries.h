#pragma once

// The functions of an export. They do in generated code what `NativeCall` does for a variant in this process.

#include "export/entry_builder.h"

namespace kroton {

struct ExportParts {
  const ExportPlan& plan;
  const CInterface& interface;
  const PersistentMemory& persistent;
};

void add_run(EntryBuilder& builder, const ExportParts& parts);
void add_measure(EntryBuilder& builder, const ExportParts& parts);
void add_prepare(EntryBuilder& builder, const ExportParts& parts);
void add_init(EntryBuilder& builder, const ExportParts& parts, BakedData& data);

/// What `prepare` leaves at the start of a block at this address. A copy at another alignment does not have it.
Scalar stamp_for(Scalar prepared, const PersistentMemory& persistent);

/// The workspace that every call needs, if it is the same for all.
std::optional<std::int64_t> fixed_workspace_bytes(const ExportPlan& plan);

}  // namespace kroton
