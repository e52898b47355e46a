// `export_function`: plans the export, builds and compiles its entries, and writes the object file and the header.

#include <kroton/export.h>

#include <fstream>

#include "export/c_names.h"
#include "export/header.h"
#include "function/function_impl.h"
#include "graph/diagnostics.h"
#include "graph/site.h"

namespace kroton {
namespace {

std::string name_for(const std::filesystem::path& file, const ExportOptions& options) {
  std::string name = options.name;
  if (name.empty())
    name = file.stem().string().substr(file.extension() == ".a" && file.stem().string().starts_with("lib") ? 3 : 0);
  if (!is_c_prefix(name)) {
    reject<ExportError>(
        "{} cannot begin names in C; give a `.name` of letters, digits and single underscores between them, with a "
        "letter first",
        c_literal(name));
  }
  return name;
}

bool is_someone_elses(const std::filesystem::path& header) {
  std::string first_line;
  return std::getline(std::ifstream(header), first_line) && !first_line.starts_with(header_mark);
}

ExportedStruct layout_of(const CStruct& definition) {
  ExportedStruct layout{definition.bytes()};
  for (const CStruct::Member& member : definition.members()) layout.offsets[member.name] = member.offset;
  return layout;
}

std::vector<ExportedTensor> describe(std::span<const CTensor> tensors, std::span<const std::vector<Scalar>> shapes) {
  std::vector<ExportedTensor> described;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    described.push_back({tensors[i].name, {tensors[i].dtype}});
    for (const Scalar extent : shapes[i]) described.back().type.shape.push_back(extent.as_integer().value_or(unknown));
  }
  return described;
}

}  // namespace

Exported export_function(const std::filesystem::path& file, const Function& function, const ExportOptions& options,
                         Location where) {
  const Site site(where, "export_function");
  const bool is_library = file.extension() == ".a";
  if (!is_library && file.extension() != ".o") reject<ExportError>("{} must end in .o or .a", file.string());
  const std::string name = name_for(file, options);
  const std::filesystem::path header = file.parent_path() / (name + ".h");
  if (is_someone_elses(header))
    reject<ExportError>("{} is not from an export, and would be lost; give another `.name`", header.string());

  const ScopedLockSet lock_set(function.impl().shared_variables());
  ExportPlan plan(function, options);
  const CInterface interface(plan, name, options);
  BakedData data;
  const PersistentMemory persistent(plan, data);
  const ExportParts parts{plan, interface, persistent};
  EntryBuilder builder(plan, data);
  add_run(builder, parts);
  add_measure(builder, parts);
  if (interface.has_weights()) add_prepare(builder, parts);
  if (interface.has_state()) add_init(builder, parts, data);
  const codegen::StandaloneObject object = codegen::compile(builder.finish(), plan.target);

  // Commit the code only after the header is written, so that neither file changes unless both do.
  PendingFile code(file, {bytes_of(is_library ? codegen::static_library(name + ".o", object.bytes) : object.bytes)});
  write_atomically(header, {bytes_of(header_text(parts, object.stack_bytes))});
  code.commit();
  const std::vector<ExportedTensor> leaves = describe(interface.leaves, plan.lowered.leaf_shapes);
  return {.header = header,
          .inputs = {leaves.begin(), leaves.begin() + plan.graph.input_count},
          .outputs = describe(interface.outputs, plan.lowered.result_shapes),
          .shared = {leaves.begin() + plan.graph.input_count, leaves.end()},
          .call = layout_of(interface.call),
          .state = layout_of(interface.state),
          .weights = layout_of(interface.weights),
          .prepared_bytes = persistent.prepared_bytes,
          .stack_bytes = object.stack_bytes};
}

}  // namespace kroton
