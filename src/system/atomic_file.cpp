#include "system/atomic_file.h"

#include <fmt/format.h>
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

/// Follows symbolic links. The last link may point to a file that does not exist yet.
fs::path followed(fs::path file) {
  file = fs::weakly_canonical(file);
  while (fs::is_symlink(file)) file = fs::weakly_canonical(file.parent_path() / fs::read_symlink(file));
  return file;
}

}  // namespace

PendingFile::PendingFile(fs::path file, const std::vector<Bytes>& parts, WriteOptions options)
    : file_(std::move(file)), options_(options) {
  try {
    write(parts);
  } catch (const std::system_error& error) {
    give_up(error.code().message());
  }
}

PendingFile::~PendingFile() {
  if (!partial_.empty()) ::unlink(partial_.c_str());
}

void PendingFile::write(const std::vector<Bytes>& parts) {
  target_ = options_.is_private ? fs::absolute(file_) : followed(fs::absolute(file_));
  // Renaming would replace a device or a pipe instead of writing to it.
  if (fs::exists(target_) && !fs::is_regular_file(target_)) give_up("it is not a regular file");
  struct stat old{};
  const bool keeps_mode = !options_.is_private && ::stat(target_.c_str(), &old) == 0;
  if (keeps_mode) require(::access(target_.c_str(), W_OK) == 0);

  constexpr std::size_t max_stem_length = 200;
  std::random_device random;
  partial_ =
      target_.parent_path() / fmt::format("{}.{:08x}{:08x}.partial",
                                          target_.filename().string().substr(0, max_stem_length), random(), random());
  const Descriptor out(partial_, O_WRONLY | O_CREAT | O_EXCL, options_.is_private || keeps_mode ? 0600 : 0666);
  require(static_cast<bool>(out));
  // This fails on a file system without permissions, so the result is ignored.
  if (keeps_mode) ::fchmod(out.number(), old.st_mode & 0777);
  for (const Bytes part : parts) write_all(out, part);
  if (options_.is_durable) require(::fsync(out.number()) == 0);
}

void PendingFile::commit() {
  if (::rename(partial_.c_str(), target_.c_str()) != 0) give_up(std::generic_category().message(errno));
  partial_.clear();
  if (options_.is_durable) ::fsync(Descriptor(target_.parent_path(), O_RDONLY | O_DIRECTORY).number());
}

void PendingFile::give_up(const std::string& cause) const {
  ::unlink(partial_.c_str());
  throw IoError(fmt::format("cannot write {}: {}", file_.string(), cause));
}

}  // namespace kroton
