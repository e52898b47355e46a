#include "openblas.h"

#include <dlfcn.h>

#include <cstdlib>
#include <stdexcept>

namespace kroton::bench {
namespace {

// From cblas.h.
constexpr int row_major = 101;
constexpr int transpose_flag(bool transposed) { return transposed ? 112 : 111; }

int extent(const Tensor& tensor, int axis) { return static_cast<int>(tensor.shape()[axis]); }

void* load(const std::string& path) {
  unsetenv("OPENBLAS_CORETYPE");  // It picks its own kernels.
  void* const library = dlopen(path.c_str(), RTLD_NOW);
  if (library == nullptr) throw std::runtime_error(dlerror());
  return library;
}

}  // namespace

template <class Signature>
Signature* OpenBlas::find(const std::string& name) const {
  void* const symbol = dlsym(library_, name.c_str());
  if (symbol == nullptr) throw std::runtime_error(dlerror());
  return reinterpret_cast<Signature*>(symbol);
}

OpenBlas::OpenBlas(const std::string& path, int threads) : library_(load(path)) {
  find<void(int)>("openblas_set_num_threads")(threads);
}

std::string OpenBlas::description() const { return find<char*()>("openblas_get_config")(); }

template <class T>
std::function<void()> OpenBlas::product_of(const Tensor& a, const Tensor& b, Transposed transposed,
                                           Tensor& result) const {
  const std::string prefix = std::is_same_v<T, float> ? "cblas_s" : "cblas_d";
  const bool left = transposed == Transposed::Left, right = transposed == Transposed::Right;
  T* const out = result.data<T>().data();

  if (a.ndim() == 1 || b.ndim() == 1) {
    const auto gemv = find<void(int, int, int, int, T, const T*, int, const T*, int, T, T*, int)>(prefix + "gemv");
    const bool matrix_first = a.ndim() == 2;
    const Tensor &matrix = matrix_first ? a : b, &vector = matrix_first ? b : a;
    const int flag = transpose_flag(matrix_first ? left : !right), rows = extent(matrix, 0),
              columns = extent(matrix, 1);
    const T *const m = matrix.data<T>().data(), *const v = vector.data<T>().data();
    return [=] { gemv(row_major, flag, rows, columns, 1, m, columns, v, 1, 0, out, 1); };
  }

  const auto gemm =
      find<void(int, int, int, int, int, int, T, const T*, int, const T*, int, T, T*, int)>(prefix + "gemm");
  const int rows = extent(result, 0), columns = extent(result, 1), depth = extent(a, left ? 0 : 1);
  const int a_stride = extent(a, 1), b_stride = extent(b, 1);
  const T *const x = a.data<T>().data(), *const y = b.data<T>().data();
  return [=] {
    gemm(row_major, transpose_flag(left), transpose_flag(right), rows, columns, depth, 1, x, a_stride, y, b_stride, 0,
         out, columns);
  };
}

std::function<void()> OpenBlas::product(const Tensor& a, const Tensor& b, Transposed transposed, Tensor& result) const {
  return a.dtype() == DType::Float32 ? product_of<float>(a, b, transposed, result)
                                     : product_of<double>(a, b, transposed, result);
}

}  // namespace kroton::bench
