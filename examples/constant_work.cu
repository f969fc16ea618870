// Every thread does the same work, mostly waiting for memory.
__global__ void constant_work(const int* in, int* out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, at = i;
    for (int k = 0; k < 64; k++) at += gridDim.x * blockDim.x + in[at];
    out[i] = at;
}
