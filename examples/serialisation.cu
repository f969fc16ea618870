// A kernel with every suspect for warp serialisation, for blocks of 256 threads.
__constant__ float scale[64], weight[4];

__global__ void suspects(const int* index, int* total) {
    __shared__ float tile[512];
    float scratch[80];
    float uniform = scale[blockIdx.x % 64];
    float varied = weight[threadIdx.x % 4];
#pragma unroll 1
    for (int k = 0; k < 80; k++) scratch[k] = k * uniform + varied;
    float chosen = scratch[index[threadIdx.x]];
    tile[2 * threadIdx.x] = chosen;
    __syncthreads();
    atomicAdd(total, int(tile[blockIdx.x % 256 * 2]));
}
