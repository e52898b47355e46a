#include "cuda/library_folders.h"

#include <algorithm>
#include <ranges>

#include "system/environment.h"

namespace kroton::cuda {
namespace {

using Path = std::filesystem::path;

std::vector<Path> children_of(const Path& folder) {
  std::error_code unreadable;
  std::vector<Path> children(std::filesystem::directory_iterator(folder, unreadable), {});
  std::ranges::sort(children);
  return children;
}

std::vector<Path> installations() {
  std::vector<Path> prefixes{environment("CUDA_HOME")};
  const std::string path = environment("PATH");
  for (const auto entry : std::views::split(path, ':'))
    prefixes.push_back((Path(std::string_view(entry.begin(), entry.end())) / "..").lexically_normal());
  prefixes.insert(prefixes.end(), {Path(environment("HOME")) / ".local", "/usr/local/cuda"});
  // A library in the working folder could be anyone's.
  std::erase_if(prefixes, [](const Path& prefix) { return prefix.is_relative(); });
  return prefixes;
}

}  // namespace

std::vector<Path> library_folders() {
  std::vector<Path> folders;
  const auto add = [&](const Path& folder) {
    std::error_code unreadable;
    if (is_directory(folder, unreadable) && std::ranges::count(folders, folder) == 0) folders.push_back(folder);
  };
  for (const Path& prefix : installations()) {
    add(prefix / "lib64");
    add(prefix / "lib");
    for (const Path& python : children_of(prefix / "lib")) {
      if (!python.filename().string().starts_with("python3")) continue;
      for (const char* const packages : {"site-packages", "dist-packages"}) {
        for (const Path& wheel : children_of(python / packages / "nvidia")) add(wheel / "lib");
      }
    }
  }
  return folders;
}

}  // namespace kroton::cuda
