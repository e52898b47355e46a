// An entry is a file named after its key, which holds a checksum and then the object code. It appears by a rename, and
// is used only if the checksum agrees, so no process needs a lock.

#include "compile/disk_cache.h"

#include <kroton/errors.h>
#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "codegen/fingerprint.h"
#include "system/atomic_file.h"
#include "system/descriptor.h"

namespace kroton {

extern const char* const build_id;

namespace {

namespace fs = std::filesystem;

constexpr std::int64_t block_bytes = 4096;
constexpr const char* entry_extension = ".kroton";
/// Its length is the number of blocks in use, so that adding an entry need not list the folder.
constexpr const char* ledger_name = "kroton.ledger";

std::int64_t blocks_for(std::size_t bytes) { return static_cast<std::int64_t>(bytes + block_bytes - 1) / block_bytes; }

fs::path entry_path(const std::string& folder, const std::string& key) {
  return fs::path(folder) / (key + entry_extension);
}

/// The folder may hold other people's files too.
bool is_ours(const fs::path& file) {
  // An entry, or what a killed process left of one.
  return file.filename().string().find(entry_extension) == codegen::fingerprint_length;
}

/// The file's size, if nobody but the user could have written it. What it holds is about to be run.
std::optional<std::int64_t> size_if_trusted(const Descriptor& file) {
  struct stat status{};
  if (!file || ::fstat(file.number(), &status) != 0) return std::nullopt;
  const bool is_trusted =
      S_ISREG(status.st_mode) && status.st_uid == ::geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
  return is_trusted ? std::optional(status.st_size) : std::nullopt;
}

void make_private_folders(const fs::path& folder) {
  fs::path so_far;
  for (const fs::path& part : folder) ::mkdir((so_far /= part).c_str(), S_IRWXU);
}

}  // namespace

DiskCache::DiskCache(const Config& settings)
    : folder_(settings.cache_dir), max_blocks_(std::int64_t{settings.cache_megabytes} * (1 << 20) / block_bytes) {}

std::string DiskCache::object_for(std::string_view input, const std::function<std::string()>& compile) {
  const std::string key = codegen::fingerprint({build_id, codegen::llvm_build(), input});
  if (std::optional<std::string> object = find(key)) {
    ++hits_;
    return std::move(*object);
  }
  std::string object = compile();
  keep(key, object);
  return object;
}

std::optional<std::string> DiskCache::find(const std::string& key) const {
  const Descriptor file(entry_path(folder_, key), O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  const std::optional<std::int64_t> size = size_if_trusted(file);
  if (!size || std::cmp_less(*size, codegen::fingerprint_length) || blocks_for(*size) > max_blocks_)
    return std::nullopt;
  std::string entry(*size, '\0');
  if (::read(file.number(), entry.data(), entry.size()) != *size) return std::nullopt;
  std::string object = entry.substr(codegen::fingerprint_length);
  if (!entry.starts_with(codegen::fingerprint({key, object}))) return std::nullopt;
  ::futimens(file.number(), nullptr);
  return object;
}

void DiskCache::keep(const std::string& key, const std::string& object) const try {
  const std::string checksum = codegen::fingerprint({key, object});
  const std::int64_t blocks = blocks_for(checksum.size() + object.size());
  if (blocks > max_blocks_ / 2) return;
  make_private_folders(folder_);
  write_atomically(entry_path(folder_, key), {bytes_of(checksum), bytes_of(object)},
                   {.is_private = true, .is_durable = false});
  charge(blocks);
} catch (const IoError&) {
  return;
} catch (const fs::filesystem_error&) {
  return;
}

void DiskCache::charge(std::int64_t blocks) const {
  const Descriptor ledger(fs::path(folder_) / ledger_name, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK,
                          S_IRUSR | S_IWUSR);
  const std::string marks(blocks, '\0');
  const bool is_marked = size_if_trusted(ledger) && ::write(ledger.number(), marks.data(), marks.size()) == blocks;
  const std::int64_t used = is_marked ? size_if_trusted(ledger).value_or(0) : 0;
  // A new ledger knows nothing of the entries that are there already.
  if (used > blocks && used + blocks_for(used) <= max_blocks_) return;
  const std::int64_t left = evict();
  if (is_marked && ::ftruncate(ledger.number(), left) != 0) throw IoError("the ledger cannot be reset");
}

/// Removes the entries that were used longest ago, leaving room for many new ones. Returns the blocks that remain.
std::int64_t DiskCache::evict() const {
  struct Entry {
    fs::file_time_type used;
    std::int64_t blocks;
    fs::path file;
  };
  std::vector<Entry> entries;
  std::int64_t total = 0;
  // Another process may remove any of them meanwhile.
  std::error_code gone;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
    if (!is_ours(entry.path())) continue;
    const std::uintmax_t bytes = entry.file_size(gone);
    if (gone) continue;
    entries.push_back({entry.last_write_time(gone), blocks_for(bytes), entry.path()});
    total += entries.back().blocks;
  }
  std::ranges::sort(entries, {}, &Entry::used);
  for (auto oldest = entries.begin(); total > max_blocks_ * 3 / 4; ++oldest) {
    fs::remove(oldest->file, gone);
    total -= oldest->blocks;
  }
  return total;
}

}  // namespace kroton
