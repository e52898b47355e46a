#include "system/threads.h"

#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <string>

namespace kroton {
namespace {

/// The thread that calls `fork` has a different id in the child.
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { known_thread_id = 0; });

}  // namespace

pid_t this_thread_id() {
  if (known_thread_id == 0) known_thread_id = gettid();
  return known_thread_id;
}

// Signal 0 is never delivered. It only tests whether the thread exists.
bool has_ended(pid_t thread) { return tgkill(getpid(), thread, 0) != 0 && errno == ESRCH; }

std::vector<pid_t> threads_not_named(std::string_view name) {
  std::vector<pid_t> threads;
  std::error_code error;
  for (const auto& folder : std::filesystem::directory_iterator("/proc/self/task", error)) {
    std::ifstream file(folder.path() / "comm");
    if (std::string own; std::getline(file, own) && own != name) threads.push_back(std::stoi(folder.path().filename()));
  }
  return threads;
}

}  // namespace kroton
