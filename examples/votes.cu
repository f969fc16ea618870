// Written for GPUs whose votes had no mask of lanes.
__global__ void vote_loop() {
    do {
    } while (__all(0));
}

__device__ float computation(float x) {
    for (int n = 0; n < 100; n++) x = x * x * 0.5f + 0.1f;
    return x;
}

__global__ void without_store(const float* in, float* out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float result = computation(in[i]);
    if (__any(in[i] > 1)) return;
}

__global__ void with_store(const float* in, float* out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float result = computation(in[i]);
    if (__any(in[i] > 1)) return;
    out[i] = result;
}
