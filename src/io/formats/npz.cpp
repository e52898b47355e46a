// NumPy's .npz: a zip archive with an .npy file for each array.

#include <kroton/tensor_files.h>

#include <deque>
#include <set>

#include "io/formats/json_string.h"
#include "io/formats/npy_header.h"
#include "io/formats/zip_reader.h"
#include "io/formats/zip_writer.h"

namespace kroton {
namespace {

constexpr std::string_view extension = ".npy";

void check_name(const std::filesystem::path& file, const std::string& name) {
  constexpr std::size_t longest = io::ZipWriter::longest_name - extension.size();
  if (!io::to_json_string(name) || name.find('\0') != std::string::npos)
    io::refuse_to_save(file, fmt::format("the name {} is not UTF-8, or has a null character", io::excerpt(name)));
  if (name.size() > longest)
    io::refuse_to_save(
        file, fmt::format("the name {} has {} bytes, and the limit is {}", io::excerpt(name), name.size(), longest));
}

/// The archive's members, by the names of their arrays.
std::map<std::string, io::ZipEntry> members_of(const io::Input& archive) {
  const std::string beginning = archive.text_at(0, std::ssize(io::npy_magic));
  if (beginning == io::npy_magic) archive.refuse("it is an .npy file, and not an .npz; use load_npy");
  archive.require_bytes(0, 4, "the signature");
  if (!io::is_zip(beginning)) archive.refuse("it is not an .npz file: it does not begin as a zip archive does");

  std::map<std::string, io::ZipEntry> members;
  for (const io::ZipEntry& entry : io::read_zip_directory(archive)) {
    if (entry.name.ends_with('/') && entry.size == 0) continue;  // A folder.
    if (entry.name.ends_with("/data.pkl")) archive.refuse("it is a pickle, as torch.save writes, and not an .npz file");
    const std::string name =
        entry.name.substr(0, entry.name.size() - (entry.name.ends_with(extension) ? extension.size() : 0));
    if (!members.emplace(name, entry).second) archive.refuse("it has two arrays called {}", io::excerpt(name));
  }
  return members;
}

}  // namespace

void save_npz(const std::filesystem::path& file, const std::map<std::string, Tensor>& tensors,
              const SaveNpzOptions& options) {
  io::ZipWriter archive(options.compress);
  std::deque<std::pair<std::string, Tensor>> contents;
  for (const auto& [name, tensor] : tensors) {
    check_name(file, name);
    const auto& [header, elements] =
        contents.emplace_back(io::npy_header(tensor.dtype(), tensor.shape()), io::ready_to_write(tensor));
    archive.add(std::string(name).append(extension), {bytes_of(header), elements.bytes()});
  }
  archive.save(file);
}

std::map<std::string, Tensor> load_npz(const std::filesystem::path& file, const LoadNpzOptions& options) {
  const io::InputFile archive(file);
  std::map<std::string, io::ZipEntry> members = members_of(archive);
  if (!options.only.empty()) {
    const std::set<std::string> wanted(options.only.begin(), options.only.end());
    for (const std::string& name : wanted) {
      if (!members.contains(name)) archive.refuse("it has no array called {}", io::excerpt(name));
    }
    std::erase_if(members, [&](const auto& member) { return !wanted.contains(member.first); });
  }
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, entry] : members) {
    const std::unique_ptr<io::Input> member = io::open_zip_member(archive, entry);
    tensors.emplace(name, io::read_tensor(io::read_npy_header(*member)));
  }
  return tensors;
}

}  // namespace kroton
