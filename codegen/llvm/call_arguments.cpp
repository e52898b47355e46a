#include "codegen/llvm/call_arguments.h"

namespace kroton::codegen {
namespace {

using llvm::Value;

/// An entry of the list has three words: a position in the frame, one of these, and a number. The last two are offsets
/// in the arena.
enum Source : std::uint8_t { InTable, InArguments, InSymbols, Immediate };
constexpr int words_per_entry = 3;

/// Its parameters are the list, its end, the frame, and the members of `AddressSources`.
llvm::Function* look_up_function(ModuleEmitter& module) {
  constexpr std::string_view name = "look_up_addresses";
  if (llvm::Function* const known = module.module().getFunction(name)) return known;
  llvm::IRBuilder<> builder(module.context());
  llvm::Type* const word = builder.getInt64Ty();
  llvm::Function* const function =
      module.define_function(name, builder.getVoidTy(), std::vector<llvm::Type*>(7, builder.getPtrTy()));
  builder.SetInsertPoint(&function->getEntryBlock());
  llvm::BasicBlock* const loop = new_block(builder);
  llvm::BasicBlock* const after = new_block(builder);
  builder.CreateBr(loop);

  builder.SetInsertPoint(loop);
  llvm::PHINode* const entry = builder.CreatePHI(builder.getPtrTy(), 2);
  const auto field = [&](int number) { return builder.CreateConstGEP1_64(word, entry, number); };
  Value* const source = builder.CreateLoad(word, field(1));
  Value* const number = builder.CreateLoad(word, field(2));
  Value* place = field(2);
  for (const Source listed : {InTable, InArguments, InSymbols}) {
    place = builder.CreateSelect(builder.CreateICmpEQ(source, builder.getInt64(listed)),
                                 builder.CreateGEP(word, function->getArg(3 + listed), number), place);
  }
  Value* const base = builder.CreateSelect(builder.CreateICmpUGE(source, builder.getInt64(InSymbols)),
                                           builder.CreatePtrToInt(function->getArg(6), word), builder.getInt64(0));
  builder.CreateStore(builder.CreateAdd(base, builder.CreateLoad(word, place)),
                      builder.CreateGEP(word, function->getArg(2), builder.CreateLoad(word, field(0))));
  Value* const next = field(words_per_entry);
  entry->addIncoming(function->getArg(0), &function->getEntryBlock());
  entry->addIncoming(next, loop);
  builder.CreateCondBr(builder.CreateICmpEQ(next, function->getArg(1)), after, loop);

  builder.SetInsertPoint(after);
  builder.CreateRetVoid();
  return function;
}

}  // namespace

bool CallArguments::try_add(int position, const Buffer& root) {
  const auto add = [&](Source source, std::uint64_t number) {
    words_.insert(words_.end(), {static_cast<std::uint64_t>(position), source, number});
    return true;
  };
  if (root.storage == Buffer::Storage::Table) return add(root.is_parameter ? InArguments : InTable, root.slot);
  if (root.storage != Buffer::Storage::Arena) return false;
  if (const std::optional<std::int64_t> offset = root.offset.as_integer()) return add(Immediate, *offset);
  return root.offset.opcode() == Opcode::Symbol && add(InSymbols, root.offset.payload());
}

void CallArguments::store(ModuleEmitter& module, llvm::IRBuilder<>& builder, Value* frame,
                          const AddressSources& sources) const {
  if (words_.empty()) return;
  Value* const list = module.define_array(llvm::ConstantDataArray::get(module.context(), words_), "addresses");
  builder.CreateCall(
      look_up_function(module),
      {list, builder.CreateConstGEP1_64(builder.getInt64Ty(), list, words_.size()), frame, sources.table,
       sources.arguments != nullptr ? sources.arguments : sources.table, sources.symbols, sources.arena});
}

}  // namespace kroton::codegen
