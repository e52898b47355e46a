// Saving and loading NumPy's .npy files, each of which holds one tensor.

#include <kroton/tensor_files.h>

#include "io/formats/npy_header.h"
#include "system/atomic_file.h"

namespace kroton {

void save_npy(const std::filesystem::path& file, const Tensor& tensor) {
  const std::string header = io::npy_header(tensor.dtype(), tensor.shape());
  const Tensor elements = io::ready_to_write(tensor);
  write_atomically(file, {bytes_of(header), elements.bytes()});
}

Tensor load_npy(const std::filesystem::path& file) {
  const io::InputFile input(file);
  return io::read_tensor(io::read_npy_header(input));
}

}  // namespace kroton
