// Kernels that work together in every way that CUDA allows. All are correct, so none may be blamed for a race.
#include <cooperative_groups.h>
#include <cuda.h>

#include <cstdio>
#include <cuda/atomic>
#include <cuda/ptx>

namespace cg = cooperative_groups;
namespace ptx = cuda::ptx;

int failures = 0;
int *out;

// Checks the first `count` words that the latest kernel left in `out`, and clears them.
template <class Expected> void check(const char *name, int count, Expected expected) {
    cudaError_t error = cudaDeviceSynchronize();
    if (error == cudaSuccess) error = cudaGetLastError();
    int wrong = 0;
    for (int i = 0; i < count; i++) wrong += out[i] != expected(i);
    if (wrong || error) printf("%s: %d wrong, the first is %d; %s\n", name, wrong, out[0], cudaGetErrorName(error));
    failures += wrong || error;
    memset(out, 0, 1 << 16);
}

__global__ void say() {
    if (threadIdx.x % 2 == 0) printf("lane %d has %.1f and %s\n", threadIdx.x, threadIdx.x * 0.75, "text");
}

__global__ void take_from_heap(int *out) {
    int *own = (int *)malloc(8 * sizeof(int));
    for (int i = 0; i < 8; i++) own[i] = threadIdx.x + i;
    out[blockIdx.x * blockDim.x + threadIdx.x] = own[7];
    free(own);
}

struct Shape {
    __device__ virtual int corners() const = 0;
};
struct Square : Shape {
    __device__ int corners() const override { return 4; }
};
__device__ Shape *shape;
__global__ void make_shape() { shape = new Square; }
__global__ void ask_shape(int *out) { out[threadIdx.x] = shape->corners(); }

__global__ void pass_on(int *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, all = gridDim.x * blockDim.x;
    out[i] = i;
    for (int round = 0; round < 3; round++) {
        cg::this_grid().sync();
        int next = out[(i + blockDim.x) % all];
        cg::this_grid().sync();
        out[i] = next;
    }
}

__global__ void last_block_adds(int *out) {
    __shared__ bool is_last;
    if (threadIdx.x == 0) {
        out[2 + blockIdx.x] = blockIdx.x;
        __threadfence();
        is_last = atomicAdd(&out[1], 1) == gridDim.x - 1;
    }
    __syncthreads();
    if (is_last) atomicAdd(out, out[2 + threadIdx.x]);
    if (is_last && threadIdx.x == 0) out[1] = 0;
}

__global__ void count_under_lock(int *out) {
    while (atomicCAS(&out[1], 0, 1) != 0) {}
    __threadfence();
    out[0] += 1;
    __threadfence();
    atomicExch(&out[1], 0);
}

__global__ void wait_for_next_block(int *out) {
    cuda::atomic_ref<int, cuda::thread_scope_device> own(out[8 + blockIdx.x]), next(out[9 + blockIdx.x]);
    bool is_last = blockIdx.x == gridDim.x - 1;
    while (!is_last && next.load(cuda::memory_order_acquire) == 0) {}
    out[blockIdx.x] = is_last ? 0 : out[blockIdx.x + 1] + 1;
    own.store(1, cuda::memory_order_release);
}

__global__ void swap_in_a_loop(int *out) {
    int seen = *out, expected;
    do {
        expected = seen;
        seen = atomicCAS(out, expected, expected + 2);
    } while (seen != expected);
}

__global__ void add_within_warps(int *out) {
    __shared__ int sums[64];
    __shared__ char marks[64];
    sums[threadIdx.x] = marks[threadIdx.x] = 1;
    for (int step = 16; step > 0; step /= 2) {
        __syncwarp();
        if (threadIdx.x % 32 < step) sums[threadIdx.x] += sums[threadIdx.x + step] * marks[threadIdx.x + step];
    }
    __syncwarp();
    out[threadIdx.x] = sums[threadIdx.x / 32 * 32];
}

__global__ void __cluster_dims__(2, 2) read_neighbour(int *out) {
    __shared__ int own[32], visits;
    cg::cluster_group cluster = cg::this_cluster();
    int block = blockIdx.y * gridDim.x + blockIdx.x;
    own[threadIdx.x] = block;
    visits = 0;
    cluster.sync();
    int seen = cluster.map_shared_rank(own, cluster.block_rank() ^ 2)[31 - threadIdx.x];
    atomicAdd(cluster.map_shared_rank(&visits, threadIdx.x % 4), 1);
    cluster.sync();
    out[block] = 100 * seen + visits;
}

// Rank 0 multicasts 64 words, and each block then sends its partner one more.
__global__ void multicast(int *out, const int *in) {
    __shared__ alignas(16) int tile[64];
    __shared__ int extra;
    __shared__ uint64_t barrier;
    cg::cluster_group cluster = cg::this_cluster();
    if (threadIdx.x == 0) {
        ptx::mbarrier_init(&barrier, 1);
        ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cluster, ptx::space_shared, &barrier, sizeof tile + 4);
    }
    cluster.sync();
    unsigned partner = cluster.block_rank() ^ 1;
    if (threadIdx.x == 0 && partner == 1)
        ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global, tile, in, sizeof tile, &barrier, uint16_t(3));
    if (threadIdx.x == 32)
        ptx::st_async(cluster.map_shared_rank(&extra, partner), int(1000 * blockIdx.x), cluster.map_shared_rank(&barrier, partner));
    while (!ptx::mbarrier_try_wait_parity(ptx::sem_acquire, ptx::scope_cluster, &barrier, 0)) {}
    out[blockIdx.x * 64 + threadIdx.x] = tile[63 - threadIdx.x] + extra;
    cluster.sync();
}

// Shows a tile of 32 x 8 words as it lies in shared memory, and then adds it to another place in the tensor.
__global__ void move_tile(int *out, const __grid_constant__ CUtensorMap map) {
    __shared__ alignas(1024) int tile[256];
    __shared__ uint64_t barrier;
    int from[] = {-4, 5}, to[] = {16, 6};
    if (threadIdx.x == 0) {
        ptx::mbarrier_init(&barrier, 1);
        ptx::fence_proxy_async();
        ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &barrier, sizeof tile);
        ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, tile, &map, from, &barrier);
    }
    __syncthreads();
    while (!ptx::mbarrier_try_wait_parity(&barrier, 0)) {}
    out[threadIdx.x] = tile[threadIdx.x];
    if (threadIdx.x == 0) {
        ptx::cp_reduce_async_bulk_tensor(ptx::space_global, ptx::space_shared, ptx::op_add, &map, to, tile);
        ptx::cp_async_bulk_commit_group();
        ptx::cp_async_bulk_wait_group(ptx::n32_t<0>());
    }
}

void check_tensor_map(int *tensor) {
    decltype(&cuTensorMapEncodeTiled) encode;
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void **)&encode, 12000, cudaEnableDefault);
    CUtensorMap map;
    cuuint64_t sizes[] = {40, 12}, pitch = 40 * sizeof(int);
    cuuint32_t box[] = {32, 8}, steps[] = {1, 1};
    encode(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, tensor, sizes, &pitch, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
           CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    move_tile<<<1, 256>>>(out, map);
    auto in_tile = [](int x, int y) { return x >= 4 && y < 7 ? (y + 5) * 40 + x - 4 : 0; };
    check("swizzled tile", 256, [=](int i) { return in_tile(i % 32 ^ i / 32 * 4, i / 32); });
    cudaMemcpy(out, tensor, 480 * sizeof(int), cudaMemcpyDefault);
    check("added tile", 480, [=](int i) { return i + (i % 40 >= 16 && i / 40 >= 6 ? in_tile(i % 40 - 16, i / 40 - 6) : 0); });
}

int main() {
    int *counting, numbers[480];
    for (int i = 0; i < 480; i++) numbers[i] = i;
    cudaMalloc(&counting, sizeof numbers);
    cudaMemcpy(counting, numbers, sizeof numbers, cudaMemcpyHostToDevice);
    cudaMallocManaged(&out, 1 << 16);
    memset(out, 0, 1 << 16);

    say<<<1, 4>>>();
    check("printf", 0, [](int) { return 0; });
    take_from_heap<<<3, 64>>>(out);
    check("malloc", 192, [](int i) { return i % 64 + 7; });
    make_shape<<<1, 1>>>();
    ask_shape<<<1, 32>>>(out);
    check("virtual call", 32, [](int) { return 4; });
    void *arguments[] = {&out};
    cudaLaunchCooperativeKernel((void *)pass_on, 5, 64, arguments);
    check("grid barrier", 320, [](int i) { return (i + 192) % 320; });
    last_block_adds<<<64, 64>>>(out);
    check("last block", 1, [](int) { return 2016; });
    count_under_lock<<<3, 40>>>(out);
    check("lock", 1, [](int) { return 120; });
    wait_for_next_block<<<6, 1>>>(out);
    check("flags", 6, [](int i) { return 5 - i; });
    swap_in_a_loop<<<2, 40>>>(out);
    check("compare and swap", 1, [](int) { return 160; });
    add_within_warps<<<1, 64>>>(out);
    check("warp barriers", 64, [](int) { return 32; });
    read_neighbour<<<dim3(4, 4), 32>>>(out);
    check("cluster", 16, [](int i) { return 100 * (i ^ 4) + 32; });
    cudaLaunchAttribute pairs = {cudaLaunchAttributeClusterDimension};
    pairs.val.clusterDim = {2, 1, 1};
    cudaLaunchConfig_t config = {4, 64, 0, 0, &pairs, 1};
    cudaLaunchKernelEx(&config, multicast, out, counting);
    check("multicast", 256, [](int i) { return 63 - i % 64 + 1000 * (i / 64 ^ 1); });
    check_tensor_map(counting);
    return failures;
}
