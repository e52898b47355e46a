// The engine as a whole: the program, with the exported network in it.

#include <kroton/kroton.h>

#include <random>

#include "gomoku_engine/evaluator.h"
#include "support/catch.h"
#include "support/scratch_folder.h"
#include "train_gomoku/network.h"

namespace gomoku::engine {
namespace {

using kroton::testing::bytes_in;

class Engine {
 public:
  Engine() {
    // Otherwise the policy head's ReLU would make most points tie.
    network.policy.norm.bias.set_value(kr::Tensor::full({1}, 1.0F));
    network.policy.norm.running_var.set_value(kr::Tensor::full({1}, 1e-3F));
    write_resn(network, weights);
  }

  /// What a command prints, with its errors, and "FAILED" if it fails.
  std::string shell(const std::string& command, const std::string& input = "") const {
    std::ofstream(folder / "input") << input;
    const std::string whole = "cd '" + folder.path().string() + "' && (" + command + ") <input >output 2>&1";
    const int status = std::system(whole.c_str());
    return bytes_in(folder / "output") + (status == 0 ? "" : "FAILED");
  }
  std::string play(const std::string& commands) const { return shell("'" KROTON_ENGINE "' weights.bin", commands); }

  nn::Initializer init{1};
  Network network{init};
  kroton::testing::ScratchFolder folder;
  std::filesystem::path weights = folder / "weights.bin";
};

std::string text_of(int point) { return std::to_string(point % board_size) + "," + std::to_string(point / board_size); }

TEST_CASE("on 100 positions the engine plays the best legal move of the function that it was exported from") {
  const Engine engine;
  const kr::Function compiled = evaluation_of(engine.network);
  Evaluator exported(engine.weights);
  std::mt19937 random(1);
  std::string commands = "START 20\n";
  std::string answers = "OK\n";
  for (int position = 0; position < 100; ++position) {
    // So few stones, so far apart, force no move.
    Board board;
    commands += "BOARD\n";
    for (int stones = 1 + position % 12; stones > 0;) {
      const int point = static_cast<int>(random() % point_count);
      if (!board.is_free(point)) continue;
      const bool is_own = stones-- % 2 == 0;
      board.place(point, is_own ? Side::Own : Side::Opponent);
      commands += text_of(point) + (is_own ? ",1\n" : ",2\n");
    }
    commands += "DONE\n";

    const Planes planes = board.planes();
    const kr::Outputs outputs = compiled(kr::Tensor::view(planes.data(), {1, plane_count, board_size, board_size}));
    std::vector<float> policy = outputs[0].to_vector<float>();
    CHECK(std::abs(exported(planes).value - outputs[1].item<float>()) < 1e-5);
    for (int point = 0; point < point_count; ++point) policy[point] = board.is_free(point) ? policy[point] : -1;
    answers += text_of(static_cast<int>(std::ranges::max_element(policy) - policy.begin())) + "\n";
  }
  CHECK(engine.play(commands + "END\n") == answers);
}

TEST_CASE("the engine refuses another board, and another network's weights") {
  Engine engine;
  CHECK_THAT(engine.play("START 15\n"), StartsWith("ERROR"));
  engine.network.stem.norm.running_var.set_value(kr::Tensor::full({64}, -1.0F));
  write_resn(engine.network, engine.weights);
  CHECK(engine.play("START 20\n") == "gomoku_engine: weights.bin: stem.norm.running_var is negative\nFAILED");
  engine.network.blocks.pop_back();
  write_resn(engine.network, engine.weights);
  CHECK_THAT(engine.play("START 20\n"), StartsWith("gomoku_engine: weights.bin: ") && EndsWith("FAILED"));
}

#if defined(NDEBUG) && !defined(__SANITIZE_ADDRESS__)
TEST_CASE("the engine is small, and needs only the C and C++ runtime") {
  const Engine engine;
  CHECK(engine.shell("strip -o stripped '" KROTON_ENGINE "'").empty());
  CHECK(std::filesystem::file_size(engine.folder / "stripped") < 300'000);
  CHECK(engine.shell("readelf -d stripped | grep NEEDED | grep -Ev 'lib(c|m|stdc..|gcc_s)[.]so' | wc -l") == "0\n");
}
#endif

}  // namespace
}  // namespace gomoku::engine
