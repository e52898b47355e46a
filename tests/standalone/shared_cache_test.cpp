// Each child reads the environment and starts LLVM itself, so this process must do neither.

#include <sys/wait.h>
#include <unistd.h>

#include "support/helpers.h"
#include "support/scratch_folder.h"

namespace kroton::testing {
namespace {

constexpr int function_count = 6;
constexpr int wrong = 100;

/// The number of cache hits, or `wrong`.
int compile_and_check() {
  int hits = 0;
  for (int n = 1; n <= function_count; ++n) {
    const Variable x = dmatrix("x");
    const Function f = function({x}, sum(dot(x, x)));
    if (f(Tensor::ones({10 * n, 10 * n}))[0] != Tensor(1000.0 * n * n * n)) return wrong;
    hits += f.stats().cache_hits;
  }
  return hits;
}

/// Their exit statuses. They wait at a pipe, so that they start together.
std::vector<int> run_children(int count) {
  std::array<int, 2> gate{};
  REQUIRE(pipe(gate.data()) == 0);
  for (int i = 0; i < count; ++i) {
    if (fork() != 0) continue;
    close(gate[1]);
    char ignored = 0;
    _exit(read(gate[0], &ignored, 1) == 0 ? compile_and_check() : wrong);
  }
  for (const int end : gate) close(end);
  std::vector<int> statuses;
  for (int status = 0; wait(&status) > 0;) statuses.push_back(WIFEXITED(status) ? WEXITSTATUS(status) : wrong);
  return statuses;
}

TEST_CASE("eight processes that start on an empty cache get right answers, and a ninth compiles nothing") {
  const ScratchFolder folder;
  unsetenv("KROTON_FLAGS");
  setenv("KROTON_CACHE_DIR", folder.path().c_str(), 1);
  const std::vector<int> statuses = run_children(8);
  CHECK(statuses.size() == 8);
  CHECK(std::ranges::max(statuses) <= function_count);
  CHECK(run_children(1) == std::vector{function_count});
  // Each function has an entry for its graph and one for its LLVM IR, and there is a ledger.
  CHECK(folder.file_count() == 2 * function_count + 1);
}

TEST_CASE("the cache is on by default, in the user's cache folder") {
  const ScratchFolder folder;
  for (const char* name : {"KROTON_FLAGS", "KROTON_CACHE_DIR", "XDG_CACHE_HOME"}) unsetenv(name);
  setenv("HOME", folder.path().c_str(), 1);
  CHECK(run_children(1) == std::vector{0});
  CHECK(std::filesystem::is_directory(folder / ".cache/kroton"));
  CHECK(run_children(1) == std::vector{function_count});
  setenv("XDG_CACHE_HOME", (folder / "elsewhere").c_str(), 1);
  CHECK(run_children(1) == std::vector{0});
  CHECK(std::filesystem::is_directory(folder / "elsewhere/kroton"));
}

}  // namespace
}  // namespace kroton::testing
