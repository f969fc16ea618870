// Blurs an image of 1024 by 1024 pixels over 5 rows, for `warpsim tune`. A thread makes ROWS pixels, one below the other.
#ifndef ROWS
#define ROWS 1
#endif

__global__ void blur(const float *__restrict__ in, float *__restrict__ out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, top = (blockIdx.y * blockDim.y + threadIdx.y) * ROWS;
    for (int y = top; y < top + ROWS; y++) {
        float sum = 0;
        for (int row = 0; row < 5; row++) sum += in[(y + row) * 1024 + x];
        out[y * 1024 + x] = sum / 5;
    }
}
