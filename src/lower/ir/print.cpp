#include "lower/ir/print.h"

#include <algorithm>
#include <cctype>

#include "codegen/ir/print.h"
#include "graph/diagnostics.h"

namespace kroton {
namespace {

/// A leaf has the user's name, made an identifier, unless another array or a symbol could have that name too.
std::map<BufferId, std::string> names_in(const StagedVariant& variant) {
  const auto is_reserved = [](std::string name) {
    const std::size_t digits = name.size() - (name.find_last_not_of("0123456789") + 1);
    name.resize(name.size() - digits);
    return name.empty() || (digits > 0 && std::set<std::string>{"i", "j", "s", "t", "v", "in", "out"}.contains(name));
  };
  std::map<BufferId, std::string> names;
  std::set<std::string> taken{"carried", "lane", "task", "thread"};
  for (std::size_t i = 0; i < variant.leaves.size(); ++i) {
    std::string name = variant.leaves[i].name;
    std::ranges::replace_if(name, [](unsigned char c) { return c > '~' || std::isalnum(c) == 0; }, '_');
    const bool is_usable = !is_reserved(name) && taken.insert(name).second;
    names.emplace(variant.leaves[i].array, is_usable ? name : fmt::format("in{}", i));
  }
  for (std::size_t i = 0; i < variant.results.size(); ++i)
    names.emplace(variant.results[i].array, fmt::format("out{}", i));
  return names;
}

class StagePrinter {
 public:
  explicit StagePrinter(const StagedVariant& variant)
      : variant_(variant), printer_([names = names_in(variant)](BufferId id) {
          return names.contains(id) ? names.at(id) : fmt::format("t{}", id);
        }) {}

  const std::string& text() const { return printer_.text(); }

  void print_variant() {
    const codegen::Program& program = variant_.lowered.program;
    if (variant_.form >= StagedVariant::Form::Scheduled) return printer_.print(program);
    for (const codegen::Bind& bind : program.derived) {
      // Stages use the constant itself.
      if (!bind.value.is_constant()) printer_.print(bind);
    }
    for (const BufferId id : used_arrays()) declare(id);
    if (!variant_.precompute.empty()) print_block("precompute:", variant_.precompute);
    for (const Stage& stage : variant_.body) print(stage);
  }

  void print(const Stage& stage) {
    if (const Kernel* kernel = stage.kernel()) printer_.print(*kernel, note_on(stage));
    if (const auto* bind = stage.as<codegen::Bind>()) printer_.print(*bind);
    if (const auto* check = stage.as<codegen::Check>()) printer_.print(*check);
    if (const auto* procedure = stage.as<Procedure>()) print_procedure(*procedure);
    if (const auto* call = stage.as<CallOutStage>()) print_call_out(*call, stage);
    if (const auto* branch = stage.as<IfBlock>())
      print_block(
          branch->undoes ? "if a later stage fails:" : fmt::format("if {}:", printer_.text_of(branch->condition)),
          branch->body);
    if (const auto* loop = stage.as<LoopBlock>()) print_loop(*loop);
    if (const auto* region = stage.as<TiledBlock>()) print_block(header_of(*region), region->body);
    if (const auto* parallel = stage.as<ParallelBlock>())
      print_block(printer_.header_of(parallel->parts) + listed("  # private ", parallel->private_arrays),
                  parallel->body);
  }

 private:
  std::set<BufferId> used_arrays() const {
    std::set<BufferId> used;
    for (const StageList* list : {&variant_.precompute, &variant_.body}) {
      for (const Stage& top : *list) {
        inspect_stages(top, [&](const Stage& stage) {
          for (const std::vector<BufferId>& arrays : {stage.reads(), stage.writes()})
            used.insert(arrays.begin(), arrays.end());
        });
      }
    }
    return used;
  }

  void declare(BufferId id) {
    const ArrayInfo& array = variant_.arrays[id];
    const codegen::Buffer& buffer = variant_.buffer(id);
    std::string text =
        fmt::format("{}: {}[{}]", printer_.name_of(id), buffer.dtype, join(printer_.texts_of(array.extents)));
    if (array.constant != nullptr) text += " constant";
    if (array.is_state) text += " state";
    if (array.is_cached) text += " cached";
    if (buffer.part_stride.defined()) text += fmt::format(", {} for each part", printer_.text_of(buffer.part_stride));
    if (buffer.root != id) text += " in the memory of " + printer_.name_of(buffer.root);
    printer_.line(text);
  }

  std::string listed(std::string_view before, std::span<const BufferId> arrays) const {
    std::vector<std::string> names;
    for (const BufferId id : arrays) names.push_back(printer_.name_of(id));
    return names.empty() ? "" : std::string(before) + join(names);
  }

  std::string note_on(const Stage& stage) const {
    std::vector<std::string> notes;
    std::vector<std::string> axes;
    for (const std::optional<int> axis : stage.row_axes) axes.push_back(axis ? fmt::format("i{}", *axis) : "none");
    if (!axes.empty()) notes.push_back("rows " + join(axes));
    if (!stage.continues.empty()) notes.push_back(listed("continues ", stage.continues));
    for (const auto& [array, check] : stage.checked_reads)
      notes.push_back(fmt::format("reads {} after check {}", printer_.name_of(array), check));
    return join(notes, "; ");
  }

  std::string header_of(const TiledBlock& region) {
    std::string header = "tile rows";
    if (region.blocking == TiledBlock::Blocking::InOneNest) header += " in one nest";
    if (region.block_rows.defined()) header += fmt::format(" in blocks of {}", printer_.text_of(region.block_rows));
    if (region.parts.defined()) header += fmt::format(" in {} parts", printer_.text_of(region.parts));
    return header + ":" + listed("  # local ", region.locals);
  }

  void print_block(const std::string& header, const StageList& body) {
    printer_.block(header, [&] {
      for (const Stage& stage : body) print(stage);
    });
  }

  void print_loop(const LoopBlock& loop) {
    printer_.block(printer_.header_of(loop.steps), [&] {
      for (const Stage& stage : loop.body) print(stage);
      if (!loop.commit.empty()) print_block("commit:", loop.commit);
      if (loop.stop.defined()) printer_.line("stop if " + printer_.text_of(loop.stop));
    });
  }

  void print_procedure(const Procedure& procedure) {
    std::vector<std::string> results;
    for (const Procedure::Result& result : procedure.results)
      results.push_back(printer_.text_of(codegen::CallOut::Operand{result.buffer, {result.rows, result.columns}}));
    std::vector<std::string> batch;
    for (const Scalar extent : procedure.batch)
      batch.push_back(fmt::format("i{} < {}", batch.size(), printer_.text_of(extent)));
    printer_.line(fmt::format("{} = {}{}{} of", join(results), procedure.algorithm->name, batch.empty() ? "" : " for ",
                              join(batch)));
    for (const Procedure::Input& input : procedure.inputs) {
      printer_.line(fmt::format("  i{} < {}, i{} < {}: {}", batch.size(), printer_.text_of(input.rows),
                                batch.size() + 1, printer_.text_of(input.columns), printer_.text_of(input.element)));
    }
  }

  void print_call_out(const CallOutStage& call, const Stage& stage) {
    const auto texts_of = [&](std::span<const codegen::CallOut::Operand> operands) {
      std::vector<std::string> texts;
      for (const codegen::CallOut::Operand& operand : operands) texts.push_back(printer_.text_of(operand));
      return join(texts);
    };
    const std::string_view op = stage.computes.empty() ? "" : stage.computes.back().node().op().name();
    printer_.line(fmt::format("{} = {} {}({}){}", texts_of(call.results), call.is_subprogram ? "call" : "call out", op,
                              texts_of(call.inputs), call.is_effect ? "  # effect" : ""));
  }

  const StagedVariant& variant_;
  codegen::Printer printer_;
};

}  // namespace

std::string to_string(const StagedVariant& variant) {
  StagePrinter printer(variant);
  printer.print_variant();
  return printer.text();
}

std::string to_string(const Stage& stage, const StagedVariant& variant) {
  StagePrinter printer(variant);
  printer.print(stage);
  return printer.text();
}

}  // namespace kroton
