// C = A B in seven steps, each faster than the one before. A is m by k, and B is k by n. All sides are multiples of 128.

// --block 32,32, for 32 by 32 results. Neighbouring lanes have neighbouring rows.
__global__ void naive(const float *a, const float *b, float *c, int n, int k) {
    int row = blockIdx.y * 32 + threadIdx.x, column = blockIdx.x * 32 + threadIdx.y;
    float sum = 0;
    for (int i = 0; i < k; i++) sum += a[row * k + i] * b[i * n + column];
    c[row * n + column] = sum;
}

// The same, but neighbouring lanes have neighbouring columns.
__global__ void coalesced(const float *a, const float *b, float *c, int n, int k) {
    int row = blockIdx.y * 32 + threadIdx.y, column = blockIdx.x * 32 + threadIdx.x;
    float sum = 0;
    for (int i = 0; i < k; i++) sum += a[row * k + i] * b[i * n + column];
    c[row * n + column] = sum;
}

// The same, with tiles in shared memory.
__global__ void shared_tiles(const float *a, const float *b, float *c, int n, int k) {
    __shared__ float as[32][32], bs[32][32];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 32 + y, column = blockIdx.x * 32 + x;
    float sum = 0;
    for (int first = 0; first < k; first += 32) {
        as[y][x] = a[row * k + first + x];
        bs[y][x] = b[(first + y) * n + column];
        __syncthreads();
        for (int i = 0; i < 32; i++) sum += as[y][i] * bs[i][x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}

// A block has SIDE by SIDE results, and a thread ROWS by COLUMNS of them.
template <int SIDE, int ROWS, int COLUMNS, int DEPTH = 8>
__device__ void in_registers(const float *a, const float *b, float *c, int n, int k) {
    constexpr int ACROSS = SIDE / COLUMNS, THREADS = SIDE / ROWS * ACROSS;
    __shared__ float as[SIDE][DEPTH], bs[DEPTH][SIDE];
    int row = threadIdx.x / ACROSS * ROWS, column = threadIdx.x % ACROSS * COLUMNS;
    a += blockIdx.y * SIDE * k, b += blockIdx.x * SIDE, c += blockIdx.y * SIDE * n + blockIdx.x * SIDE;
    float sums[ROWS][COLUMNS] = {};
    for (int first = 0; first < k; first += DEPTH) {
        for (int part = 0; part < SIDE * DEPTH / THREADS; part++) {
            int at = part * THREADS + threadIdx.x;
            as[at / DEPTH][at % DEPTH] = a[at / DEPTH * k + first + at % DEPTH];
            bs[at / SIDE][at % SIDE] = b[(first + at / SIDE) * n + at % SIDE];
        }
        __syncthreads();
        for (int i = 0; i < DEPTH; i++)
            for (int y = 0; y < ROWS; y++)
                for (int x = 0; x < COLUMNS; x++) sums[y][x] += as[row + y][i] * bs[i][column + x];
        __syncthreads();
    }
    for (int y = 0; y < ROWS; y++)
        for (int x = 0; x < COLUMNS; x++) c[(row + y) * n + column + x] = sums[y][x];
}

// --block 512, for 64 by 64 results.
__global__ void column_in_registers(const float *a, const float *b, float *c, int n, int k) {
    in_registers<64, 8, 1, 32>(a, b, c, n, k);
}

// --block 256, for 128 by 128 results, as in the steps below.
__global__ void tile_in_registers(const float *a, const float *b, float *c, int n, int k) {
    in_registers<128, 8, 8>(a, b, c, n, k);
}

__device__ float4 &vector(const float &first) { return *(float4 *)&first; }

// A thread has four squares of 4 by 4 results. They lie DOWN rows and ACROSS columns apart.
template <int DOWN, int ACROSS, int PADDING>
__device__ void in_vectors(const float *a, const float *b, float *c, int n, int k, int row, int column) {
    __shared__ __align__(16) float as[8][128 + PADDING], bs[8][128];
    int thread = threadIdx.x;
    a += blockIdx.y * 128 * k, b += blockIdx.x * 128, c += blockIdx.y * 128 * n + blockIdx.x * 128;
    __align__(16) float sums[8][8] = {}, left[8], top[8];
    for (int first = 0; first < k; first += 8) {
        vector(left[0]) = vector(a[thread / 2 * k + first + thread % 2 * 4]);
        vector(bs[thread / 32][thread % 32 * 4]) = vector(b[(first + thread / 32) * n + thread % 32 * 4]);
        for (int i = 0; i < 4; i++) as[thread % 2 * 4 + i][thread / 2] = left[i];
        __syncthreads();
        for (int i = 0; i < 8; i++) {
            for (int half = 0; half < 2; half++) {
                vector(left[4 * half]) = vector(as[i][row + half * DOWN]);
                vector(top[4 * half]) = vector(bs[i][column + half * ACROSS]);
            }
            for (int y = 0; y < 8; y++)
                for (int x = 0; x < 8; x++) sums[y][x] += left[y] * top[x];
        }
        __syncthreads();
    }
    for (int y = 0; y < 8; y++)
        for (int half = 0; half < 2; half++)
            vector(c[(row + y / 4 * DOWN + y % 4) * n + column + half * ACROSS]) = vector(sums[y][4 * half]);
}

// Every access takes 16 B for each lane.
__global__ void __launch_bounds__(256, 2) vectors(const float *a, const float *b, float *c, int n, int k) {
    in_vectors<4, 4, 0>(a, b, c, n, k, threadIdx.x / 16 * 8, threadIdx.x % 16 * 8);
}

// A warp has 32 by 64 results, so its lanes read neighbouring vectors.
__global__ void __launch_bounds__(256, 2) warp_tiles(const float *a, const float *b, float *c, int n, int k) {
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    in_vectors<16, 32, 4>(a, b, c, n, k, warp / 2 * 32 + lane / 8 * 4, warp % 2 * 64 + lane % 8 * 4);
}
