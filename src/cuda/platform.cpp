#include "cuda/platform.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <kroton/errors.h>

#include "cuda/library_folders.h"

namespace kroton::cuda {
namespace {

/// A shared library, which is never unloaded.
class Library {
 public:
  /// It asks the dynamic loader for each of the files, and then looks in the folders.
  Library(std::string_view title, const std::vector<const char*>& files,
          const std::vector<std::filesystem::path>& folders)
      : title_(title) {
    std::vector<std::string> candidates(files.begin(), files.end());
    std::vector<std::string> searched;
    for (const std::filesystem::path& folder : folders) {
      searched.push_back(folder);
      for (const char* const file : files) {
        if (std::error_code unreadable; exists(folder / file, unreadable)) candidates.push_back(folder / file);
      }
    }
    std::vector<std::string> faults;
    for (const std::string& file : candidates) {
      handle_ = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
      if (handle_ != nullptr) return;
      faults.emplace_back(dlerror());
    }
    throw DeviceError(fmt::format(
        "device=cuda needs {}, which cannot be loaded: {}. Kroton has looked where the dynamic loader does{}{}. "
        "If the library is elsewhere, add its folder to LD_LIBRARY_PATH",
        title, fmt::join(faults, "; "), searched.empty() ? "" : ", and in ", fmt::join(searched, ", ")));
  }

  template <class Entry>
  void find(Entry& entry, const char* symbol) const {
    entry = reinterpret_cast<Entry>(dlsym(handle_, symbol));
    if (entry == nullptr) throw DeviceError(fmt::format("device=cuda needs {}, and this one lacks {}", title_, symbol));
  }

 private:
  std::string_view title_;
  void* handle_ = nullptr;
};

}  // namespace

#define KROTON_FIND(name, symbol, parameters) library.find(api.name, #symbol);

DriverApi Platform::load_driver() {
  const Library library("NVIDIA's driver, for CUDA 12 or later", {"libcuda.so.1"}, {});
  DriverApi api;
  KROTON_DRIVER_ENTRIES(KROTON_FIND)
  return api;
}

BlasApi Platform::load_blas(int cuda_version) {
  std::vector files{"libcublas.so.12"};
  if (cuda_version >= 13000) files.insert(files.begin(), "libcublas.so.13");
  const Library library("cuBLAS 12 or 13 for matrix products", files, library_folders());
  BlasApi api;
  KROTON_BLAS_ENTRIES(KROTON_FIND)
  return api;
}

DnnApi Platform::load_dnn() {
  const Library library("cuDNN 9 for convolutions", {"libcudnn.so.9"}, library_folders());
  DnnApi api;
  KROTON_DNN_ENTRIES(KROTON_FIND)
  return api;
}

}  // namespace kroton::cuda
