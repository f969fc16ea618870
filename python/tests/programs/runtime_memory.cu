// The device, memory of every kind, copies, fills, arrays and textures.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>

#include "runtime_checks.h"

__device__ int table[4] = {1, 2, 3, 4};
__constant__ int factor = 2;
__managed__ int total = 100;

__global__ void sum_table() { atomicAdd(&total, factor * table[threadIdx.x]); }
__global__ void sample_buffer(float* to, cudaTextureObject_t t) { *to = tex1Dfetch<float>(t, 5); }
__global__ void sample_plane(float* to, cudaTextureObject_t t, float x, float y) { *to = tex2D<float>(t, x, y); }
__global__ void sample_solid(float* to, cudaTextureObject_t t) { *to = tex3D<float>(t, 1.5f, 2.5f, 3.5f); }
__global__ void sample_layer(float* to, cudaTextureObject_t t) { *to = tex2DLayered<float>(t, 1.5f, 2.5f, 3); }
__global__ void sample_level(float* to, cudaTextureObject_t t) { *to = tex2DLod<float>(t, 0.75f, 0.75f, 1); }
__global__ void paint(cudaSurfaceObject_t surface) { surf2Dwrite(-1.0f, surface, sizeof(float), 2); }

cudaMemoryType type_of(const void* pointer) {
    cudaPointerAttributes attributes{};
    OK(cudaPointerGetAttributes(&attributes, pointer));
    return attributes.type;
}

// The child begins before the parent has used CUDA, as it must.
void sharing_between_processes() {
    int ends[2];
    EXPECT(pipe(ends) == 0);
    cudaIpcMemHandle_t handle;
    if (fork() == 0) {
        void* values;
        EXPECT(read(ends[0], &handle, sizeof handle) == sizeof handle);
        OK(cudaIpcOpenMemHandle(&values, handle, cudaIpcMemLazyEnablePeerAccess));
        add<<<1, 8>>>(static_cast<int*>(values), 3);
        OK(cudaDeviceSynchronize());
        OK(cudaIpcCloseMemHandle(values));
        fflush(stdout), _exit(failures);
    }
    int *values = upload(counting(8)), status;
    OK(cudaDeviceSynchronize());
    OK(cudaIpcGetMemHandle(&handle, values));
    EXPECT(write(ends[1], &handle, sizeof handle) == sizeof handle);
    EXPECT(wait(&status) > 0 && status == 0 && fetch(values, 8) == counting(8, 3));
}

void device_and_errors() {
    int count, sms, clock;
    size_t free, all, heap;
    cudaDeviceProp gpu;
    OK(cudaGetDeviceCount(&count)), OK(cudaGetDeviceProperties(&gpu, 0)), OK(cudaMemGetInfo(&free, &all));
    OK(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
    OK(cudaDeviceGetAttribute(&clock, cudaDevAttrClockRate, 0));
    EXPECT(sms == gpu.multiProcessorCount && sms > 0 && clock > 500000 && gpu.warpSize == 32 && free <= all);
    OK(cudaDeviceGetLimit(&heap, cudaLimitMallocHeapSize));
    EXPECT(heap == 8 << 20);
    GIVES(cudaErrorInvalidDevice, cudaSetDevice(count));
    void* pointer;
    EXPECT(cudaMalloc(&pointer, size_t(1) << 44) == cudaErrorMemoryAllocation);
    EXPECT(cudaPeekAtLastError() == cudaErrorMemoryAllocation && cudaGetLastError() == cudaErrorMemoryAllocation);
    EXPECT(cudaGetLastError() == cudaSuccess);
    EXPECT(strcmp(cudaGetErrorString(cudaErrorMemoryAllocation), "out of memory") == 0);
    EXPECT(strcmp(cudaGetErrorName(cudaErrorInvalidValue), "cudaErrorInvalidValue") == 0);
    OK(cudaMalloc(&pointer, 16)), OK(cudaFree(pointer)), OK(cudaFree(nullptr));
    GIVES(cudaErrorInvalidValue, cudaFree(pointer));
}

void linear_copies() {
    int *a = upload(counting(64)), *b = upload(counting(64));
    EXPECT(type_of(a + 3) == cudaMemoryTypeDevice && type_of(&a) == cudaMemoryTypeUnregistered);
    OK(cudaMemset(b, 1, 8)), OK(cudaMemcpy(b + 2, a + 10, 4, cudaMemcpyDeviceToDevice));
    OK(cudaMemcpyPeer(b + 3, 0, a + 20, 0, 4));
    EXPECT(fetch(b, 5) == std::vector{0x01010101, 0x01010101, 10, 20, 4});
    std::vector<int> large(8 << 20);
    GIVES(cudaErrorInvalidValue, cudaMemcpy(a, large.data(), 4 * large.size(), cudaMemcpyHostToDevice));

    cudaStream_t stream;
    void* to[] = {b, b + 1};
    const void* from[] = {a + 7, a + 9};
    size_t sizes[] = {4, 4}, first = 0;
    cudaMemcpyAttributes order{cudaMemcpySrcAccessOrderStream};
    OK(cudaStreamCreate(&stream)), OK(cudaMemcpyBatchAsync(to, from, sizes, 2, &order, &first, 1, stream));
    EXPECT(fetch(b, 2) == std::vector{7, 9});
}

void pitched_copies() {
    auto values = counting(24);
    std::vector<int> back(4);
    cudaPitchedPtr solid;
    OK(cudaMalloc3D(&solid, {16, 3, 2}));
    cudaMemcpy3DParms copy{};
    copy.srcPtr = {values.data(), 16, 16, 3}, copy.dstPtr = solid, copy.extent = {16, 3, 2};
    copy.kind = cudaMemcpyHostToDevice;
    OK(cudaMemcpy3D(&copy));
    char* second_slice = static_cast<char*>(solid.ptr) + 3 * solid.pitch;
    OK(cudaMemset2D(second_slice + 4, solid.pitch, 0, 4, 2));
    OK(cudaMemcpy2D(back.data(), 8, second_slice, solid.pitch, 8, 2, cudaMemcpyDeviceToHost));
    EXPECT(back == std::vector{12, 0, 16, 0});
    GIVES(cudaErrorInvalidPitchValue, cudaMemcpy2D(back.data(), 4, solid.ptr, solid.pitch, 8, 2, cudaMemcpyDefault));
}

void symbols() {
    int three = 3, last, *address;
    size_t bytes;
    EXPECT(total == 100);
    OK(cudaMemcpyToSymbol(factor, &three, 4)), OK(cudaMemcpyFromSymbol(&last, table, 4, 12));
    OK(cudaGetSymbolAddress(reinterpret_cast<void**>(&address), table)), OK(cudaGetSymbolSize(&bytes, table));
    add<<<1, 4>>>(address, 1);
    sum_table<<<1, 4>>>();
    OK(cudaDeviceSynchronize());
    EXPECT(last == 4 && bytes == 16 && total == 142);
    GIVES(cudaErrorInvalidValue, cudaMemcpyToSymbol(table, &three, 4, 16));
    GIVES(cudaErrorInvalidSymbol, cudaMemcpyToSymbol(three, &three, 4));
}

void use_in_place(int* values, cudaMemoryType type) {
    std::iota(values, values + 8, 0);
    add<<<1, 8>>>(values, 5);
    OK(cudaDeviceSynchronize());
    EXPECT(type_of(values) == type && std::vector(values, values + 8) == counting(8, 5));
}

void host_memory() {
    int *managed, *pinned, on_stack[8], place = 7;
    OK(cudaMallocManaged(&managed, 32)), OK(cudaMallocHost(&pinned, 32));
    OK(cudaMemAdvise(managed, 32, cudaMemAdviseSetPreferredLocation, {cudaMemLocationTypeDevice, 0}));
    OK(cudaMemRangeGetAttribute(&place, 4, cudaMemRangeAttributePreferredLocation, managed, 32));
    OK(cudaMemPrefetchAsync(managed, 32, {cudaMemLocationTypeDevice, 0}, 0)), OK(cudaDeviceSynchronize());
    EXPECT(place == 0);
    use_in_place(managed, cudaMemoryTypeManaged), use_in_place(pinned, cudaMemoryTypeHost);
    OK(cudaFree(managed)), OK(cudaFreeHost(pinned));
    for (int* own : {new int[8], +on_stack}) {
        own[0] = 77;
        OK(cudaHostRegister(own, 32, cudaHostRegisterMapped));
        EXPECT(own[0] == 77);
        GIVES(cudaErrorHostMemoryAlreadyRegistered, cudaHostRegister(own, 32, 0));
        use_in_place(own, cudaMemoryTypeHost);
        OK(cudaHostUnregister(own));
        EXPECT(own[7] == 12 && type_of(own) == cudaMemoryTypeUnregistered);
    }
}

void pools() {
    cudaMemPool_t pool;
    int* values;
    uint64_t used;
    OK(cudaDeviceGetDefaultMemPool(&pool, 0));
    OK(cudaMallocAsync(&values, 1024, 0)), OK(cudaMemsetAsync(values, 0, 1024));
    add<<<1, 2>>>(values, 4);
    OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used));
    EXPECT(used == 1024 && fetch(values, 3) == std::vector{4, 4, 0});
    OK(cudaFreeAsync(values, 0)), OK(cudaDeviceSynchronize());
    OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used));
    EXPECT(used == 0);
}

cudaTextureObject_t texture_of(cudaResourceDesc resource, cudaTextureDesc sampling = {}) {
    cudaTextureObject_t texture = 0;
    OK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    return texture;
}

void textures() {
    auto values = counting<float>(64);
    auto format = cudaCreateChannelDesc<float>();
    float* result = upload(values);
    auto sampled = [&] { return fetch(result, 1)[0]; };
    cudaResourceDesc resource{cudaResourceTypeLinear};
    resource.res.linear = {upload(values), format, 256};
    sample_buffer<<<1, 1>>>(result, texture_of(resource));
    EXPECT(sampled() == 5);

    resource = {cudaResourceTypeArray};
    cudaArray_t& array = resource.res.array.array;
    OK(cudaMallocArray(&array, &format, 4, 4, cudaArraySurfaceLoadStore));
    OK(cudaMemcpy2DToArray(array, 0, 0, values.data(), 16, 16, 4, cudaMemcpyHostToDevice));
    cudaTextureDesc smooth{};
    smooth.filterMode = cudaFilterModeLinear;
    sample_plane<<<1, 1>>>(result, texture_of(resource, smooth), 2, 1.5f);
    EXPECT(sampled() == 5.5f);
    cudaSurfaceObject_t surface;
    float row[2];
    OK(cudaCreateSurfaceObject(&surface, &resource));
    paint<<<1, 1>>>(surface);
    OK(cudaMemcpy2DFromArray(row, 8, array, 4, 2, 8, 1, cudaMemcpyDeviceToHost));
    EXPECT(row[0] == -1 && row[1] == 10);
    OK(cudaDestroySurfaceObject(surface)), OK(cudaFreeArray(array));

    for (unsigned flags : {0, cudaArrayLayered}) {
        OK(cudaMalloc3DArray(&array, &format, {4, 4, 4}, flags));
        cudaMemcpy3DParms copy{};
        copy.srcPtr = {values.data(), 16, 4, 4}, copy.dstArray = array, copy.extent = {4, 4, 4};
        copy.kind = cudaMemcpyHostToDevice;
        OK(cudaMemcpy3D(&copy));
        (flags ? sample_layer : sample_solid)<<<1, 1>>>(result, texture_of(resource));
        EXPECT(sampled() == 57);
    }

    cudaArray_t level;
    resource = {cudaResourceTypeMipmappedArray};
    OK(cudaMallocMipmappedArray(&resource.res.mipmap.mipmap, &format, {4, 4, 0}, 2));
    OK(cudaGetMipmappedArrayLevel(&level, resource.res.mipmap.mipmap, 1));
    OK(cudaMemcpy2DToArray(level, 0, 0, &values[20], 8, 8, 2, cudaMemcpyHostToDevice));
    cudaTextureDesc levels{};
    levels.normalizedCoords = 1, levels.maxMipmapLevelClamp = 1;
    sample_level<<<1, 1>>>(result, texture_of(resource, levels));
    EXPECT(sampled() == 23);
}

void reset() {
    int value = 0;
    OK(cudaDeviceReset()), OK(cudaMemcpyFromSymbol(&value, factor, 4));
    EXPECT(value == 2);
}

int main() {
    sharing_between_processes(), device_and_errors(), linear_copies(), pitched_copies(), symbols();
    host_memory(), pools(), textures(), reset();
    return verdict();
}
