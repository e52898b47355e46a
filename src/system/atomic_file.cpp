#include "system/atomic_file.h"

#include <fmt/core.h>
#include <kroton/errors.h>
#include <sys/stat.h>

#include <cerrno>
#include <random>

#include "system/descriptor.h"

namespace kroton {
namespace {

namespace fs = std::filesystem;

void require(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

void write_all(const Descriptor& file, Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(file.number(), bytes.data(), bytes.size());
    require(written >= 0 || errno == EINTR);
    if (written > 0) bytes = bytes.subspan(written);
  }
}

void replace(const fs::path& file, const fs::path& partial, const std::vector<Bytes>& parts, WriteOptions options) {
  struct stat old{};
  const bool keeps_mode = !options.is_private && ::stat(file.c_str(), &old) == 0;
  if (keeps_mode) require(::access(file.c_str(), W_OK) == 0);
  const Descriptor out(partial, O_WRONLY | O_CREAT | O_EXCL, options.is_private || keeps_mode ? 0600 : 0666);
  require(static_cast<bool>(out));
  // A file system that has no permissions refuses this.
  if (keeps_mode) ::fchmod(out.number(), old.st_mode & 0777);
  for (const Bytes part : parts) write_all(out, part);
  if (options.is_durable) require(::fsync(out.number()) == 0);
  fs::rename(partial, file);
  if (options.is_durable) ::fsync(Descriptor(file.parent_path(), O_RDONLY | O_DIRECTORY).number());
}

}  // namespace

void write_atomically(const fs::path& file, const std::vector<Bytes>& parts, WriteOptions options) {
  fs::path partial;
  try {
    const fs::path target = options.is_private ? fs::absolute(file) : fs::weakly_canonical(fs::absolute(file));
    // Renaming would replace a device or a pipe, and not write to it.
    if (fs::exists(target) && !fs::is_regular_file(target))
      throw IoError(fmt::format("cannot write {}: it is not a regular file", file.string()));
    std::random_device random;
    partial = target.parent_path() / fmt::format("kroton-{:08x}{:08x}.partial", random(), random());
    replace(target, partial, parts, options);
  } catch (const std::system_error& error) {
    ::unlink(partial.c_str());
    throw IoError(fmt::format("cannot write {}: {}", file.string(), error.code().message()));
  }
}

}  // namespace kroton
