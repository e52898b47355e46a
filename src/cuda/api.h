#pragma once

// The entry points of NVIDIA's libraries that Kroton uses, declared here so that the build needs no CUDA.
// tests/cuda/api_test.cpp checks the declarations against NVIDIA's headers, where those are installed.

#include <cstddef>
#include <cstdint>

namespace kroton::cuda {

using Address = unsigned long long;
using Stride = long long;
using Handle = void*;

// Each entry has a member's name, the symbol, and the parameters. Every function returns a status, which is 0 for
// success.

#define KROTON_DRIVER_ENTRIES(X)                                                                                   \
  X(init, cuInit, (unsigned flags))                                                                                \
  X(get_version, cuDriverGetVersion, (int* version))                                                               \
  X(count_devices, cuDeviceGetCount, (int* count))                                                                 \
  X(get_device, cuDeviceGet, (int* device, int ordinal))                                                           \
  X(get_attribute, cuDeviceGetAttribute, (int* value, int attribute, int device))                                  \
  X(retain_context, cuDevicePrimaryCtxRetain, (Handle * context, int device))                                      \
  X(push_context, cuCtxPushCurrent_v2, (Handle context))                                                           \
  X(pop_context, cuCtxPopCurrent_v2, (Handle * context))                                                           \
  X(get_error_name, cuGetErrorName, (int status, const char** name))                                               \
  X(create_stream, cuStreamCreate, (Handle * stream, unsigned flags))                                              \
  X(wait, cuStreamSynchronize, (Handle stream))                                                                    \
  X(get_pool, cuDeviceGetDefaultMemPool, (Handle * pool, int device))                                              \
  X(set_pool_attribute, cuMemPoolSetAttribute, (Handle pool, int attribute, void* value))                          \
  X(allocate, cuMemAllocAsync, (Address * memory, std::size_t bytes, Handle stream))                               \
  X(free, cuMemFreeAsync, (Address memory, Handle stream))                                                         \
  X(upload, cuMemcpyHtoDAsync_v2, (Address to, const void* from, std::size_t bytes, Handle stream))                \
  X(download, cuMemcpyDtoHAsync_v2, (void* to, Address from, std::size_t bytes, Handle stream))                    \
  X(copy, cuMemcpyDtoDAsync_v2, (Address to, Address from, std::size_t bytes, Handle stream))                      \
  X(fill, cuMemsetD8Async, (Address to, unsigned char value, std::size_t bytes, Handle stream))                    \
  X(load_module, cuModuleLoadData, (Handle * module, const void* image))                                           \
  X(unload_module, cuModuleUnload, (Handle module))                                                                \
  X(get_function, cuModuleGetFunction, (Handle * function, Handle module, const char* name))                       \
  X(launch, cuLaunchKernel,                                                                                        \
    (Handle function, unsigned blocks, unsigned blocks_y, unsigned blocks_z, unsigned threads, unsigned threads_y, \
     unsigned threads_z, unsigned shared_bytes, Handle stream, void** parameters, void** extra))                   \
  X(begin_capture, cuStreamBeginCapture_v2, (Handle stream, int mode))                                             \
  X(end_capture, cuStreamEndCapture, (Handle stream, Handle * graph))                                              \
  X(instantiate, cuGraphInstantiateWithFlags, (Handle * executable, Handle graph, unsigned long long flags))       \
  X(destroy_graph, cuGraphDestroy, (Handle graph))                                                                 \
  X(launch_graph, cuGraphLaunch, (Handle executable, Handle stream))                                               \
  X(destroy_executable, cuGraphExecDestroy, (Handle executable))

#define KROTON_BLAS_ENTRIES(X)                                                                                 \
  X(create, cublasCreate_v2, (Handle * blas))                                                                  \
  X(set_stream, cublasSetStream_v2, (Handle blas, Handle stream))                                              \
  X(set_workspace, cublasSetWorkspace_v2, (Handle blas, Address memory, std::size_t bytes))                    \
  X(multiply, cublasGemmStridedBatchedEx_64,                                                                   \
    (Handle blas, int transposes_a, int transposes_b, std::int64_t m, std::int64_t n, std::int64_t k,          \
     const void* alpha, Address a, int a_type, std::int64_t a_leading, Stride a_stride, Address b, int b_type, \
     std::int64_t b_leading, Stride b_stride, const void* beta, Address c, int c_type, std::int64_t c_leading, \
     Stride c_stride, std::int64_t batches, int arithmetic, int algorithm))

#define KROTON_DNN_ENTRIES(X)                                                                                        \
  X(create, cudnnCreate, (Handle * dnn))                                                                             \
  X(set_stream, cudnnSetStream, (Handle dnn, Handle stream))                                                         \
  X(create_tensor, cudnnCreateTensorDescriptor, (Handle * tensor))                                                   \
  X(create_filter, cudnnCreateFilterDescriptor, (Handle * filter))                                                   \
  X(create_convolution, cudnnCreateConvolutionDescriptor, (Handle * convolution))                                    \
  X(set_tensor, cudnnSetTensor4dDescriptor, (Handle tensor, int format, int type, int n, int c, int h, int w))       \
  X(set_filter, cudnnSetFilter4dDescriptor, (Handle filter, int type, int format, int k, int c, int h, int w))       \
  X(set_convolution, cudnnSetConvolution2dDescriptor,                                                                \
    (Handle convolution, int pad_h, int pad_w, int stride_h, int stride_w, int dilation_h, int dilation_w, int mode, \
     int arithmetic))                                                                                                \
  X(set_groups, cudnnSetConvolutionGroupCount, (Handle convolution, int groups))                                     \
  X(set_math, cudnnSetConvolutionMathType, (Handle convolution, int math))                                           \
  X(output_workspace, cudnnGetConvolutionForwardWorkspaceSize,                                                       \
    (Handle dnn, Handle x, Handle w, Handle convolution, Handle y, int algorithm, std::size_t* bytes))               \
  X(solve_output, cudnnConvolutionForward,                                                                           \
    (Handle dnn, const void* alpha, Handle x, Address x_data, Handle w, Address w_data, Handle convolution,          \
     int algorithm, Address workspace, std::size_t bytes, const void* beta, Handle y, Address y_data))               \
  X(image_workspace, cudnnGetConvolutionBackwardDataWorkspaceSize,                                                   \
    (Handle dnn, Handle w, Handle y, Handle convolution, Handle x, int algorithm, std::size_t* bytes))               \
  X(solve_image, cudnnConvolutionBackwardData,                                                                       \
    (Handle dnn, const void* alpha, Handle w, Address w_data, Handle y, Address y_data, Handle convolution,          \
     int algorithm, Address workspace, std::size_t bytes, const void* beta, Handle x, Address x_data))               \
  X(filter_workspace, cudnnGetConvolutionBackwardFilterWorkspaceSize,                                                \
    (Handle dnn, Handle x, Handle y, Handle convolution, Handle w, int algorithm, std::size_t* bytes))               \
  X(solve_filter, cudnnConvolutionBackwardFilter,                                                                    \
    (Handle dnn, const void* alpha, Handle x, Address x_data, Handle y, Address y_data, Handle convolution,          \
     int algorithm, Address workspace, std::size_t bytes, const void* beta, Handle w, Address w_data))

/// Each constant's name, its value, and NVIDIA's name for it.
#define KROTON_CUDA_CONSTANTS(X)                                                   \
  X(driver_out_of_memory, 2, CUDA_ERROR_OUT_OF_MEMORY)                             \
  X(driver_is_a_stub, 34, CUDA_ERROR_STUB_LIBRARY)                                 \
  X(no_device, 100, CUDA_ERROR_NO_DEVICE)                                          \
  X(capability_major, 75, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)            \
  X(capability_minor, 76, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)            \
  X(bytes_kept_by_pool, 4, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)                      \
  X(non_blocking_stream, 1, CU_STREAM_NON_BLOCKING)                                \
  X(relaxed_capture, 2, CU_STREAM_CAPTURE_MODE_RELAXED)                            \
  X(blas_out_of_memory, 3, CUBLAS_STATUS_ALLOC_FAILED)                             \
  X(as_stored, 0, CUBLAS_OP_N)                                                     \
  X(transposed, 1, CUBLAS_OP_T)                                                    \
  X(blas_float32, 0, CUDA_R_32F)                                                   \
  X(blas_float64, 1, CUDA_R_64F)                                                   \
  X(compute_float32, 68, CUBLAS_COMPUTE_32F)                                       \
  X(compute_tf32, 77, CUBLAS_COMPUTE_32F_FAST_TF32)                                \
  X(compute_float64, 70, CUBLAS_COMPUTE_64F)                                       \
  X(default_product, -1, CUBLAS_GEMM_DEFAULT)                                      \
  X(dnn_out_of_memory, 4004, CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) \
  X(dnn_float32, 0, CUDNN_DATA_FLOAT)                                              \
  X(dnn_float64, 1, CUDNN_DATA_DOUBLE)                                             \
  X(channels_first, 0, CUDNN_TENSOR_NCHW)                                          \
  X(channels_last, 1, CUDNN_TENSOR_NHWC)                                           \
  X(cross_correlation, 1, CUDNN_CROSS_CORRELATION)                                 \
  X(math_with_tf32, 0, CUDNN_DEFAULT_MATH)                                         \
  X(math_by_fma, 3, CUDNN_FMA_MATH)                                                \
  X(plain_output, 0, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM)                     \
  X(indexed_output, 1, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM)           \
  X(repeatable_image, 1, CUDNN_CONVOLUTION_BWD_DATA_ALGO_1)                        \
  X(repeatable_filter, 1, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1)

#define KROTON_CONSTANT(name, value, theirs) inline constexpr int name = value;
KROTON_CUDA_CONSTANTS(KROTON_CONSTANT)
#undef KROTON_CONSTANT

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares.
#define KROTON_MEMBER(name, symbol, parameters) int(*name) parameters = nullptr;
struct DriverApi {
  KROTON_DRIVER_ENTRIES(KROTON_MEMBER)
};
struct BlasApi {
  KROTON_BLAS_ENTRIES(KROTON_MEMBER)
};
struct DnnApi {
  KROTON_DNN_ENTRIES(KROTON_MEMBER)
};
#undef KROTON_MEMBER

}  // namespace kroton::cuda
