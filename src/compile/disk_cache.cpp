// An entry is a file that is named after its key, and holds a checksum followed by the object code. An entry is created
// by a rename, and is used only if its checksum matches, so no process needs a lock.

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
/// The ledger is a file with one byte for each disk block in use. With it, adding an entry need not list the folder.
constexpr const char* ledger_name = "kroton.ledger";

std::int64_t blocks_for(std::size_t bytes) { return static_cast<std::int64_t>(bytes + block_bytes - 1) / block_bytes; }

std::string key_for(std::string_view input) { return codegen::fingerprint({build_id, codegen::llvm_build(), input}); }

fs::path entry_path(const std::string& folder, const std::string& key) {
  return fs::path(folder) / (key + entry_extension);
}

/// The folder may hold other people's files too.
bool is_ours(const fs::path& file) {
  // Matches an entry, and the partial file that a killed process left behind.
  return file.filename().string().find(entry_extension) == codegen::fingerprint_length;
}

/// The file's size, but only if nobody except the user could have written the file, because its code is about to run.
std::optional<std::int64_t> size_if_trusted(const Descriptor& file) {
  struct stat status{};
  if (!file || ::fstat(file.number(), &status) != 0) return std::nullopt;
  const bool is_trusted =
      S_ISREG(status.st_mode) && status.st_uid == ::geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
  return is_trusted ? std::optional(status.st_size) : std::nullopt;
}

void make_private_folders(const fs::path& folder) {
  fs::path so_far;
  for (const fs::path& part : folder) {
    so_far /= part;
    ::mkdir(so_far.c_str(), S_IRWXU);
  }
}

}  // namespace

DiskCache::DiskCache(const Config& settings)
    : folder_(settings.cache_dir), max_blocks_(std::int64_t{settings.cache_megabytes} * (1 << 20) / block_bytes) {}

std::string DiskCache::object_for(std::string_view input, const std::function<std::string()>& compile) {
  if (std::optional<std::string> object = find(input)) return std::move(*object);
  ++compilations_;
  std::string object = compile();
  keep(input, object);
  return object;
}

std::optional<std::string> DiskCache::find(std::string_view input) {
  const std::string key = key_for(input);
  const Descriptor file(entry_path(folder_, key), O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  const std::optional<std::int64_t> size = size_if_trusted(file);
  if (!size || std::cmp_less(*size, codegen::fingerprint_length) || blocks_for(*size) > max_blocks_)
    return std::nullopt;
  std::string entry(*size, '\0');
  if (::read(file.number(), entry.data(), entry.size()) != *size) return std::nullopt;
  std::string object = entry.substr(codegen::fingerprint_length);
  if (!entry.starts_with(codegen::fingerprint({key, object}))) return std::nullopt;
  ::futimens(file.number(), nullptr);
  ++hits_;
  return object;
}

void DiskCache::keep(std::string_view input, const std::string& object) const try {
  const std::string key = key_for(input);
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

/// Adds a new entry's blocks to the ledger, and evicts entries if the cache is full.
void DiskCache::charge(std::int64_t blocks) const {
  const Descriptor ledger(fs::path(folder_) / ledger_name, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK,
                          S_IRUSR | S_IWUSR);
  const std::string marks(blocks, '\0');
  const bool is_marked = size_if_trusted(ledger) && ::write(ledger.number(), marks.data(), marks.size()) == blocks;
  const std::int64_t used = is_marked ? size_if_trusted(ledger).value_or(0) : 0;
  // A new ledger (`used == blocks`) does not count the entries that already exist, so it needs `evict` to count them.
  if (used > blocks && used + blocks_for(used) <= max_blocks_) return;
  const std::int64_t left = evict();
  if (is_marked && ::ftruncate(ledger.number(), left) != 0) throw IoError("the ledger cannot be reset");
}

/// Removes the least recently used entries, until there is room for many new ones. Returns the blocks still in use.
std::int64_t DiskCache::evict() const {
  struct Entry {
    fs::file_time_type used;
    std::int64_t blocks;
    fs::path file;
  };
  std::vector<Entry> entries;
  std::int64_t total = 0;
  // Another process may remove any of the files meanwhile.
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
