#include "fuzz/parsers.h"

#include <kroton/io.h>
#include <kroton/kroton.h>

#include <algorithm>
#include <sstream>

#include "fuzz/saved_graph.h"
#include "fuzz/scratch_file.h"
#include "gomoku_engine/protocol.h"
#include "gomoku_engine/resn.h"
#include "support/guarded_memory.h"
#include "train_gomoku/records.h"

namespace kroton::fuzz {
namespace {

/// Any other exception reaches the fuzzer, which reports it.
template <class InvalidOperand>
void unless_refused(const std::function<void()>& action) try {
  action();
} catch (const InvalidOperand& refusal) {
  if (dynamic_cast<const InternalError*>(&refusal) || dynamic_cast<const MismatchError*>(&refusal)) throw;
}

template <class InvalidOperand>
Parser refusing_with(void (*parse)(std::string_view)) {
  return [parse](std::string_view bytes) { unless_refused<InvalidOperand>([&] { parse(bytes); }); };
}

void flags(std::string_view text) {
  Config settings = config();
  settings.set_flags(text);
  if (parse_mode(name_of(settings.mode)) != settings.mode) throw std::logic_error("a mode's name does not read back");
}

/// With an operand for each term, whose rank is the term's length and whose axes are short.
void einsum_spec(std::string_view spec) {
  constexpr std::size_t most_operands = 4, most_axes = 3;
  Variables operands;
  std::istringstream terms(std::string(spec.substr(0, spec.find('-'))));
  for (std::string term; operands.size() < most_operands && std::getline(terms, term, ',');)
    operands.push_back(ones(Extents(std::vector<Variable>(std::min(term.size(), most_axes), 2))));
  function({}, einsum(spec, operands), {.mode = Mode::FastCompile})();
}

void npy(std::string_view bytes) { load_npy(file_with(bytes)); }

void npz(std::string_view bytes) { load_npz(file_with(bytes)); }

/// The folder has the shards "one" and "two".
void shard_index(std::string_view text) {
  const std::filesystem::path folder = scratch_file().concat("-shards");
  if (std::filesystem::create_directory(folder)) {
    save_safetensors(folder / "one", {{{"a", 1}, {"c", 1}}});
    save_safetensors(folder / "two", {{{"b", 2}, {"c", 2}}});
  }
  std::filesystem::rename(file_with(text), folder / "model.safetensors.index.json");
  load_safetensors(folder);
}

void safetensors(std::string_view bytes) { load_safetensors(file_with(bytes)); }

/// The sanitizers watch the reference evaluator, and guard pages the generated code.
void saved_function(std::string_view bytes) {
  const std::filesystem::path file = file_with(bytes);
  config().print = [](std::string_view /*line*/) {};
  const Function native = load_function(file, {.mode = Mode::FastRun});
  const std::vector<Tensor> arguments = SavedGraph(file).arguments();
  testing::GuardedMemory memory(bytes.size() % 2 == 0 ? testing::Edge::Last : testing::Edge::First);
  unless_refused<Error>([&] { memory.call(native, arguments, {}); });
  load_function(file, {.mode = Mode::FastCompile}).call(arguments);
}

void psq(std::string_view text) {
  const std::filesystem::path folder = scratch_file().concat("-games");
  std::filesystem::create_directory(folder);
  std::filesystem::rename(file_with(text), folder / "game.psq");
  std::ostringstream complaints;
  gomoku::read_games(folder, complaints);
}

void resn(std::string_view bytes) {
  gomoku::engine::read_resn(file_with(bytes), {.planes = 4, .blocks = 5, .floats = 2});
}

void protocol(std::string_view text) {
  std::istringstream in{std::string(text)};
  std::ostringstream out;
  gomoku::engine::play(in, out, [](const gomoku::Planes& /*planes*/) { return gomoku::engine::Scores{}; });
}

}  // namespace

const std::map<std::string, Parser>& parsers() {
  static const std::map<std::string, Parser> all{
      {"flags", refusing_with<ValueError>(flags)},        {"einsum", refusing_with<Error>(einsum_spec)},
      {"npy", refusing_with<FormatError>(npy)},           {"safetensors", refusing_with<FormatError>(safetensors)},
      {"function", refusing_with<Error>(saved_function)}, {"psq", psq},
      {"resn", refusing_with<std::runtime_error>(resn)},  {"protocol", protocol},
      {"npz", refusing_with<FormatError>(npz)},           {"index", refusing_with<IoError>(shard_index)},
  };
  return all;
}

}  // namespace kroton::fuzz
