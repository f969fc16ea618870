// clang -x cuda --cuda-device-only --cuda-gpu-arch=sm_70 -nocudainc -nocudalib -S -O0 clang.cu -o clang.ptx
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#include <__clang_cuda_builtin_vars.h>
struct Scale { float factor; int shift; };
__device__ __attribute__((noinline)) float scaled(float x, Scale scale) { return x * scale.factor + scale.shift; }
namespace rows {
template <int N> __global__ void reverse(const float* in, float* out, Scale scale) {
    __shared__ float tile[N];
    tile[threadIdx.x] = scaled(in[blockIdx.x * N + threadIdx.x], scale);
    __syncthreads();
    out[blockIdx.x * N + threadIdx.x] = tile[N - 1 - threadIdx.x];
}
template __global__ void reverse<64>(const float*, float*, Scale);
}
