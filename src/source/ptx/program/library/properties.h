// The GPU's properties and attributes: warpsim's figures, and those that all recent GPUs share.
#pragma once
#include <climits>

#include "link.h"

constexpr int DEFAULT_SHARED_BYTES = 48 << 10;
constexpr int PITCH_ALIGNMENT = 512;

inline Reply ask_device() { return the<Link>().exchange(R"({"device":{}})"); }

struct Gpu {
    cudaDeviceProp properties{};
    // Under the driver's numbers, which are also the runtime's. Those that are left at zero deny a feature.
    int attributes[CU_DEVICE_ATTRIBUTE_MAX]{};

    Gpu() {
        Reply gpu = ask_device();
        cudaDeviceProp& p = properties;
        sscanf(gpu.value("name"), "%255[^\n]", p.name);
        memcpy(p.uuid.bytes, "warpsim's device", sizeof p.uuid.bytes);
        p.totalGlobalMem = gpu["memory_bytes"];
#define ATTRIBUTE(name) attributes[CU_DEVICE_ATTRIBUTE_##name]
#define BOTH(name, field) ATTRIBUTE(name) = p.field
        BOTH(COMPUTE_CAPABILITY_MAJOR, major) = gpu["major"];
        BOTH(COMPUTE_CAPABILITY_MINOR, minor) = gpu["minor"];
        BOTH(MULTIPROCESSOR_COUNT, multiProcessorCount) = gpu["sms"];
        BOTH(GLOBAL_MEMORY_BUS_WIDTH, memoryBusWidth) = gpu["memory_bus_bits"];
        BOTH(L2_CACHE_SIZE, l2CacheSize) = gpu["l2_bytes"];
        BOTH(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, sharedMemPerMultiprocessor) = gpu["sm_shared_bytes"];
        BOTH(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, sharedMemPerBlockOptin) = gpu["block_shared_bytes"];
        BOTH(RESERVED_SHARED_MEMORY_PER_BLOCK, reservedSharedMemPerBlock) = gpu["reserved_shared_bytes"];
        BOTH(MAX_REGISTERS_PER_MULTIPROCESSOR, regsPerMultiprocessor) = gpu["sm_registers"];
        BOTH(MAX_THREADS_PER_MULTIPROCESSOR, maxThreadsPerMultiProcessor) = gpu["sm_threads"];
        BOTH(MAX_BLOCKS_PER_MULTIPROCESSOR, maxBlocksPerMultiProcessor) = gpu["sm_blocks"];
        BOTH(MAX_THREADS_PER_BLOCK, maxThreadsPerBlock) = gpu["block_threads"];
        ATTRIBUTE(CLOCK_RATE) = gpu["clock_khz"];
        ATTRIBUTE(MEMORY_CLOCK_RATE) = gpu["memory_clock_khz"];
        ATTRIBUTE(SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO) = p.minor == 0 && p.major <= 10 ? 2 : p.major < 8 ? 32 : 64;
        BOTH(MAX_PERSISTING_L2_CACHE_SIZE, persistingL2CacheMaxSize) = p.major >= 8 ? p.l2CacheSize / 8 * 5 : 0;
        BOTH(MAX_ACCESS_POLICY_WINDOW_SIZE, accessPolicyMaxWindowSize) = p.major >= 8 ? (128 << 20) - 4096 : 0;
        BOTH(CLUSTER_LAUNCH, clusterLaunch) = ATTRIBUTE(TENSOR_MAP_ACCESS_SUPPORTED) = p.major >= 9;
        ATTRIBUTE(MEM_SYNC_DOMAIN_COUNT) = p.major >= 9 ? 4 : 1;

        BOTH(MAX_SHARED_MEMORY_PER_BLOCK, sharedMemPerBlock) = DEFAULT_SHARED_BYTES;
        BOTH(MAX_REGISTERS_PER_BLOCK, regsPerBlock) = 65536;
        BOTH(TOTAL_CONSTANT_MEMORY, totalConstMem) = 65536;
        BOTH(WARP_SIZE, warpSize) = 32;
        BOTH(MAX_PITCH, memPitch) = INT_MAX;
        BOTH(TEXTURE_ALIGNMENT, textureAlignment) = BOTH(SURFACE_ALIGNMENT, surfaceAlignment) = PITCH_ALIGNMENT;
        BOTH(TEXTURE_PITCH_ALIGNMENT, texturePitchAlignment) = 32;
        BOTH(ASYNC_ENGINE_COUNT, asyncEngineCount) = 2;
        BOTH(PCI_BUS_ID, pciBusID) = 1;
        ATTRIBUTE(MAXIMUM_TEXTURE1D_LINEAR_WIDTH) = 1 << 28;
        ATTRIBUTE(HOST_NUMA_ID) = ATTRIBUTE(NUMA_ID) = -1;

        ATTRIBUTE(GPU_OVERLAP) = BOTH(CONCURRENT_KERNELS, concurrentKernels) = 1;
        BOTH(CAN_MAP_HOST_MEMORY, canMapHostMemory) = BOTH(UNIFIED_ADDRESSING, unifiedAddressing) = 1;
        BOTH(MANAGED_MEMORY, managedMemory) = BOTH(CONCURRENT_MANAGED_ACCESS, concurrentManagedAccess) = 1;
        BOTH(HOST_REGISTER_SUPPORTED, hostRegisterSupported) = 1;
        BOTH(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, canUseHostPointerForRegisteredMem) = 1;
        BOTH(STREAM_PRIORITIES_SUPPORTED, streamPrioritiesSupported) = 1;
        BOTH(GLOBAL_L1_CACHE_SUPPORTED, globalL1CacheSupported) = 1;
        BOTH(LOCAL_L1_CACHE_SUPPORTED, localL1CacheSupported) = 1;
        BOTH(COMPUTE_PREEMPTION_SUPPORTED, computePreemptionSupported) = 1;
        BOTH(COOPERATIVE_LAUNCH, cooperativeLaunch) = BOTH(IPC_EVENT_SUPPORTED, ipcEventSupported) = 1;
        BOTH(MEMORY_POOLS_SUPPORTED, memoryPoolsSupported) = 1;
        BOTH(MEMPOOL_SUPPORTED_HANDLE_TYPES, memoryPoolSupportedHandleTypes) = cudaMemHandleTypePosixFileDescriptor;
        ATTRIBUTE(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) = ATTRIBUTE(HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED) = 1;
        // A hint that changes no value.
        ATTRIBUTE(GENERIC_COMPRESSION_SUPPORTED) = p.major >= 8;

        // The attributes of one limit's dimensions follow each other.
        auto limit = [](int& attribute, void* field, std::initializer_list<int> sizes) {
            std::copy(sizes.begin(), sizes.end(), &attribute);
            std::copy(sizes.begin(), sizes.end(), static_cast<int*>(field));
        };
#define LIMIT(first, field, ...) limit(ATTRIBUTE(first), &p.field, {__VA_ARGS__})
        LIMIT(MAX_BLOCK_DIM_X, maxThreadsDim, 1024, 1024, 64);
        LIMIT(MAX_GRID_DIM_X, maxGridSize, INT_MAX, 65535, 65535);
        LIMIT(MAXIMUM_TEXTURE1D_WIDTH, maxTexture1D, 131072);
        LIMIT(MAXIMUM_TEXTURE1D_MIPMAPPED_WIDTH, maxTexture1DMipmap, 32768);
        LIMIT(MAXIMUM_TEXTURE1D_LAYERED_WIDTH, maxTexture1DLayered, 32768, 2048);
        LIMIT(MAXIMUM_TEXTURE2D_WIDTH, maxTexture2D, 131072, 65536);
        LIMIT(MAXIMUM_TEXTURE2D_MIPMAPPED_WIDTH, maxTexture2DMipmap, 32768, 32768);
        LIMIT(MAXIMUM_TEXTURE2D_LINEAR_WIDTH, maxTexture2DLinear, 131072, 65000, 2097120);
        LIMIT(MAXIMUM_TEXTURE2D_GATHER_WIDTH, maxTexture2DGather, 32768, 32768);
        LIMIT(MAXIMUM_TEXTURE2D_LAYERED_WIDTH, maxTexture2DLayered, 32768, 32768, 2048);
        LIMIT(MAXIMUM_TEXTURE3D_WIDTH, maxTexture3D, 16384, 16384, 16384);
        LIMIT(MAXIMUM_TEXTURE3D_WIDTH_ALTERNATE, maxTexture3DAlt, 8192, 8192, 32768);
        LIMIT(MAXIMUM_TEXTURECUBEMAP_WIDTH, maxTextureCubemap, 32768);
        LIMIT(MAXIMUM_TEXTURECUBEMAP_LAYERED_WIDTH, maxTextureCubemapLayered, 32768, 2046);
        LIMIT(MAXIMUM_SURFACE1D_WIDTH, maxSurface1D, 32768);
        LIMIT(MAXIMUM_SURFACE1D_LAYERED_WIDTH, maxSurface1DLayered, 32768, 2048);
        LIMIT(MAXIMUM_SURFACE2D_WIDTH, maxSurface2D, 131072, 65536);
        LIMIT(MAXIMUM_SURFACE2D_LAYERED_WIDTH, maxSurface2DLayered, 32768, 32768, 2048);
        LIMIT(MAXIMUM_SURFACE3D_WIDTH, maxSurface3D, 16384, 16384, 16384);
        LIMIT(MAXIMUM_SURFACECUBEMAP_WIDTH, maxSurfaceCubemap, 32768);
        LIMIT(MAXIMUM_SURFACECUBEMAP_LAYERED_WIDTH, maxSurfaceCubemapLayered, 32768, 2046);
#if CUDART_VERSION < 13000
        p.clockRate = ATTRIBUTE(CLOCK_RATE), p.memoryClockRate = ATTRIBUTE(MEMORY_CLOCK_RATE), p.deviceOverlap = 1;
        p.maxTexture1DLinear = ATTRIBUTE(MAXIMUM_TEXTURE1D_LINEAR_WIDTH);
#endif
#undef LIMIT
#undef BOTH
#undef ATTRIBUTE
    }
};

inline const cudaDeviceProp& properties(int device = 0) {
    const Gpu& gpu = the<Gpu>();
    require(device == 0, cudaErrorInvalidDevice);
    return gpu.properties;
}

inline void require_device(int device = 0) { properties(device); }
