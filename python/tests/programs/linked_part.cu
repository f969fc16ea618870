// The rest of linked_main.cu.
#include <cstdio>

__device__ int offset = 100;

__device__ int shifted(int value) {
    if (threadIdx.x == 0) printf("shifting %d\n", value);
    return value + offset;
}
