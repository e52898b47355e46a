#include "codegen/llvm/pieces.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include <algorithm>

namespace kroton::codegen {
namespace {

/// A smaller piece would take about as long to set up as to compile.
constexpr std::size_t min_instructions = 200;

/// Gives each function, from the largest down, to the piece that has the least so far.
llvm::DenseMap<const llvm::GlobalValue*, std::size_t> deal_functions(const llvm::Module& module,
                                                                     std::vector<std::size_t>& sizes) {
  std::vector<std::pair<std::size_t, const llvm::Function*>> functions;
  for (const llvm::Function& function : module) {
    if (!function.isDeclaration()) functions.emplace_back(function.getInstructionCount(), &function);
  }
  std::ranges::stable_sort(functions, std::greater(), [](const auto& one) { return one.first; });
  llvm::DenseMap<const llvm::GlobalValue*, std::size_t> pieces;
  for (const auto& [size, function] : functions) {
    const auto smallest = std::ranges::min_element(sizes);
    *smallest += size;
    pieces[function] = smallest - sizes.begin();
  }
  return pieces;
}

}  // namespace

std::vector<std::string> split_off_pieces(llvm::Module& module, int max_pieces) {
  std::vector<std::size_t> sizes(
      std::clamp<std::size_t>(module.getInstructionCount() / min_instructions, 1, max_pieces));
  auto pieces = deal_functions(module, sizes);
  // A piece that is left small, because one function is most of the module, stays with the first piece.
  const auto is_own_piece = [&](std::size_t piece) { return piece != 0 && sizes[piece] >= min_instructions; };
  if (std::ranges::none_of(pieces, [&](const auto& entry) { return is_own_piece(entry.second); })) return {};

  // The pieces may be mapped far apart, so they must reach each other as if they were shared libraries.
  for (llvm::Function& function : module) {
    if (!function.hasLocalLinkage()) continue;
    if (!function.hasName()) function.setName("function");
    function.setLinkage(llvm::GlobalValue::ExternalLinkage);
    function.setDSOLocal(false);
  }
  std::vector<std::string> bitcodes;
  for (std::size_t piece = 1; piece < sizes.size(); ++piece) {
    if (!is_own_piece(piece)) continue;
    // Each piece gets its own copy of the tables.
    llvm::ValueToValueMapTy copies;
    const auto copy = llvm::CloneModule(module, copies, [&](const llvm::GlobalValue* value) {
      return !llvm::isa<llvm::Function>(value) || pieces.lookup(value) == piece;
    });
    llvm::raw_string_ostream out(bitcodes.emplace_back());
    llvm::WriteBitcodeToFile(*copy, out);
  }
  for (llvm::Function& function : module) {
    if (is_own_piece(pieces.lookup(&function))) function.deleteBody();
  }
  return bitcodes;
}

}  // namespace kroton::codegen
