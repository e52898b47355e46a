// A save that is cut short leaves the old file whole. This program forks, so it runs by itself and starts no threads.

#include <kroton/io.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>

#include "support/scratch_folder.h"

namespace kroton::testing {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t elements = 10'000;

struct Format {
  std::function<void(const fs::path&, const Tensor&)> save;
  std::function<Tensor(const fs::path&)> load;
};

Format checkpoint_format() {
  return {[](const fs::path& file, const Tensor& value) { save_checkpoint(file, {{"w", shared(value)}}); },
          [](const fs::path& file) {
            const Shared w = shared(Tensor::zeros({elements}));
            load_checkpoint(file, {{"w", w}});
            return w.get_value();
          }};
}

Tensor filled(double value) { return Tensor::full({elements}, value); }

/// The wait status of a child that saves, and gets to `on_limit` when the file reaches `limit` bytes.
/// It exits with 1 for an IoError that names the file.
int save_in_child(const Format& format, const fs::path& file, rlim_t limit, void (*on_limit)(int)) {
  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    const rlimit limits{limit, limit};
    std::signal(SIGXFSZ, on_limit);
    setrlimit(RLIMIT_FSIZE, &limits);
    try {
      format.save(file, filled(2));
      _exit(0);
    } catch (const IoError& error) {
      _exit(std::string_view(error.what()).starts_with("cannot write " + file.string()) ? 1 : 2);
    } catch (...) {
      _exit(3);
    }
  }
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  return status;
}

TEST_CASE("A save that stops at any point leaves the old file") {
  const Format format = GENERATE(Format{save_npy, load_npy}, checkpoint_format());
  const ScratchFolder folder;
  const fs::path file = folder / "saved";
  format.save(file, filled(1));
  const rlim_t size = fs::file_size(file);
  const rlim_t limit = GENERATE_COPY(as<rlim_t>(), 0, 20, size / 2, size - 1);

  SECTION("for a full disk") {
    const int status = save_in_child(format, file, limit, SIG_IGN);
    CHECK((WIFEXITED(status) && WEXITSTATUS(status) == 1));
    CHECK(folder.file_count() == 1);
  }
  SECTION("because the process is killed") {
    const int status = save_in_child(format, file, limit, [](int) { raise(SIGKILL); });
    CHECK((WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
    CHECK(folder.file_count() == 2);
    for (const fs::path& other : fs::directory_iterator(folder.path()))
      CHECK((other == file || other.extension() == ".partial"));
  }
  CHECK(format.load(file) == filled(1));
  format.save(file, filled(3));
  CHECK(format.load(file) == filled(3));
}

}  // namespace
}  // namespace kroton::testing
