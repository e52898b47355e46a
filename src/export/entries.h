#pragma once

// Builds the entry points of an export. They do in generated code what `NativeCall` does for a variant in this process.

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

/// The stamp that `prepare` writes at the start of a prepared block at this address. The stamp depends on the address's
/// alignment, so `run` rejects a block that was copied to another alignment.
Scalar stamp_for(Scalar prepared, const PersistentMemory& persistent);

/// The size of the workspace, if every call needs the same size.
std::optional<std::int64_t> fixed_workspace_bytes(const ExportPlan& plan);

}  // namespace kroton
