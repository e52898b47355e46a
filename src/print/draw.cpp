// `draw`: renders a graph as SVG or PNG by running Graphviz's `dot`.

#include <fcntl.h>
#include <fmt/format.h>
#include <kroton/print.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <system_error>

#include "print/labels.h"
#include "system/atomic_file.h"

namespace kroton {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void throw_errno() { throw std::system_error(errno, std::generic_category()); }

/// "svg" or "png"
std::string format_of(const fs::path& file) {
  std::string extension = file.extension().string();
  for (char& c : extension) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  if (extension == ".svg" || extension == ".png") return extension.substr(1);
  throw ValueError(fmt::format("draw: '{}' must end in .svg or .png", file.string()));
}

/// A new folder inside `parent`. The destructor removes the folder and its contents.
class ScratchFolder {
 public:
  explicit ScratchFolder(const fs::path& parent) {
    std::string pattern = parent / ".kroton-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) throw_errno();
    path_ = pattern;
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  fs::path operator/(const char* name) const { return path_ / name; }

 private:
  fs::path path_;
};

/// Each file is attached to one of dot's standard streams, so that no file name is ever read as an option.
void run_dot(const std::string& format, const fs::path& source, const fs::path& picture, const fs::path& messages) {
  posix_spawn_file_actions_t streams;
  posix_spawn_file_actions_init(&streams);
  posix_spawn_file_actions_addopen(&streams, STDIN_FILENO, source.c_str(), O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&streams, STDOUT_FILENO, picture.c_str(), O_WRONLY | O_CREAT, 0666);
  posix_spawn_file_actions_addopen(&streams, STDERR_FILENO, messages.c_str(), O_WRONLY | O_CREAT, 0666);
  std::string program = "dot";
  std::string option = "-T" + format;
  const std::array<char*, 3> arguments{program.data(), option.data(), nullptr};
  pid_t child = 0;
  const int error = posix_spawnp(&child, program.c_str(), &streams, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&streams);
  if (error != 0) {
    throw IoError(fmt::format("draw: cannot run 'dot' ({}); install Graphviz and put it on the PATH",
                              std::generic_category().message(error)));
  }

  // A program that ignores SIGCHLD gets no status. In such a program, an empty picture is the only sign of failure.
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (status == 0 && !fs::is_empty(picture)) return;

  std::string message;
  std::getline(std::ifstream(messages), message);
  const std::string end = WIFSIGNALED(status) ? fmt::format("signal {}", WTERMSIG(status))
                                              : fmt::format("exit status {}", WEXITSTATUS(status));
  throw IoError(fmt::format("draw: Graphviz's 'dot' made no picture ({}) {}", end, printable(message)));
}

void render(const std::string& source, const std::string& format, const fs::path& file) try {
  const ScratchFolder scratch(fs::temp_directory_path());
  if (!(std::ofstream(scratch / "source") << source << std::flush)) throw_errno();
  run_dot(format, scratch / "source", scratch / "picture", scratch / "messages");
  std::ostringstream picture;
  if (!(picture << std::ifstream(scratch / "picture", std::ios::binary).rdbuf())) throw_errno();
  write_atomically(file, {bytes_of(picture.view())}, {.is_durable = false});
} catch (const std::system_error& error) {
  throw IoError(fmt::format("draw: cannot use a temporary file: {}", error.code().message()));
}

}  // namespace

void draw(const Variables& variables, const fs::path& file, DotOptions options) {
  const std::string format = format_of(file);
  render(to_dot(variables, options), format, file);
}

void draw(const Function& function, const fs::path& file, DotOptions options) {
  const std::string format = format_of(file);
  render(to_dot(function, options), format, file);
}

}  // namespace kroton
