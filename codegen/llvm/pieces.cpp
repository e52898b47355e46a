#include "codegen/llvm/pieces.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include <algorithm>

namespace kroton::codegen {
namespace {

/// A smaller piece would take about as long to set up as to compile.
constexpr std::size_t min_instructions = 200;
/// Pieces of this size cost next to nothing more than one module, and a change to one kernel leaves the others cached.
constexpr std::size_t usual_instructions = 8000;
/// Each piece declares all the module's functions, so any number of pieces would take quadratic time.
constexpr std::size_t max_usual_pieces = 16;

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

std::string bitcode_of(const llvm::Module& module) {
  std::string bytes;
  llvm::raw_string_ostream out(bytes);
  llvm::WriteBitcodeToFile(module, out);
  return bytes;
}

std::vector<std::string> split_off_pieces(llvm::Module& module, int threads) {
  const std::size_t instructions = module.getInstructionCount();
  const std::size_t usual = std::min(instructions / usual_instructions, max_usual_pieces);
  // Each thread gets the same number of pieces.
  const std::size_t wanted = std::max<std::size_t>(usual / threads, 1) * threads;
  std::vector<std::size_t> sizes(std::clamp<std::size_t>(instructions / min_instructions, 1, wanted));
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
    bitcodes.push_back(bitcode_of(*copy));
  }
  for (llvm::Function& function : module) {
    if (is_own_piece(pieces.lookup(&function))) function.deleteBody();
  }
  return bitcodes;
}

}  // namespace kroton::codegen
