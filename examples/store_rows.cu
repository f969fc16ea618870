// Blocks of 448 threads each write 3,136 floats.

// `step` is 1 for the store as meant, and 0 for the one that forgot `+ tid`.
__global__ void store_rows(float* out, int step) {
    for (int k = 0; k < 7; k++) out[blockIdx.x * 3136 + k * 448 + step * threadIdx.x] = k;
}

// Thread 0 and thread `second` each have a job to do before the others can go on.
__global__ void set_up_jobs(float* out, int second) {
    __shared__ float gain, bias;
    float sum = 0;
    for (int round = 0; round < 64; round++) {
        __syncthreads();
        if (threadIdx.x == 0) {
            float x = round;
            for (int n = 0; n < 100; n++) x = x * 0.99f + 1;
            gain = x;
        }
        if (threadIdx.x == second) {
            float x = round;
            for (int n = 0; n < 100; n++) x = x * 0.98f + 2;
            bias = x;
        }
        __syncthreads();
        sum = sum * gain + bias;
    }
    out[blockIdx.x * 448 + threadIdx.x] = sum;
}

// The shared array is read with the offset that was meant for `out`.
__global__ void global_offset(float* out) {
    __shared__ float rows[3136];
    for (int k = 0; k < 7; k++) rows[k * 448 + threadIdx.x] = k;
    __syncthreads();
    for (int k = 0; k < 7; k++) {
        int offset = blockIdx.x * 3136 + k * 448 + threadIdx.x;
        out[offset] = rows[offset];
    }
}
