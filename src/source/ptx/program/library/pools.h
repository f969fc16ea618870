// Stream-ordered allocation. A pool only counts: each allocation is warpsim's own, so a use after its end shows.
#pragma once
#include "memory.h"

struct Pool : Handled<Pool, cudaErrorInvalidValue> {
    cudaMemPoolProps properties{};
    std::shared_ptr<Usage> used = std::make_shared<Usage>();
    Usage reserved;
    uint64_t release_threshold = 0;
    // By cudaMemPoolAttr.
    int reuses[4] = {0, 1, 1, 1};

    void* allocate(size_t bytes) {
        bool is_device = properties.location.type <= cudaMemLocationTypeDevice;
        Allocation& one = is_device ? the<Memory>().on_device(bytes) : the<Memory>().on_host(bytes, Allocation::Pinned);
        (one.pool = used)->add(bytes);
        if (used->now > reserved.now) reserved.add(used->now - reserved.now);
        return pointer_to(one.address);
    }

    void trim(uint64_t kept) { reserved.now = std::max(used->now, std::min(reserved.now, kept)); }

    std::pair<void*, size_t> attribute(cudaMemPoolAttr which) {
        trim(release_threshold);
        uint64_t* counts[] = {&release_threshold, &reserved.now, &reserved.high, &used->now, &used->high};
        require(which >= cudaMemPoolReuseFollowEventDependencies && which <= cudaMemPoolAttrUsedMemHigh);
        if (which < cudaMemPoolAttrReleaseThreshold) return {&reuses[which], sizeof(int)};
        return {counts[which - cudaMemPoolAttrReleaseThreshold], sizeof(uint64_t)};
    }
};

inline cudaMemPool_t chosen_pool;

inline Pool& present_pool() {
    Pool* chosen = Pool::find(chosen_pool);
    return chosen ? *chosen : the<Pool>();
}

inline void* allocate_in_stream(size_t bytes, Pool& pool, cudaStream_t handle) {
    Stream& stream = stream_of(handle);
    if (bytes == 0) return nullptr;
    if (!stream.capture) return pool.allocate(bytes);
    auto memory = std::make_shared<GraphMemory>(bytes);
    stream.submit(Work::allocation(memory));
    return pointer_to(memory->address);
}

RUNTIME_STREAMED(cudaMallocAsync, (void** to, size_t bytes, cudaStream_t stream),
                 require(to);
                 *to = allocate_in_stream(bytes, present_pool(), stream))
RUNTIME_STREAMED(cudaMallocFromPoolAsync, (void** to, size_t bytes, cudaMemPool_t pool, cudaStream_t stream),
                 require(to);
                 *to = allocate_in_stream(bytes, Pool::of(pool), stream))
RUNTIME_STREAMED(cudaFreeAsync, (void* pointer, cudaStream_t stream),
                 if (pointer) stream_of(stream).submit(Work::release(pointer)))

RUNTIME(cudaDeviceGetDefaultMemPool, (cudaMemPool_t* to, int device), require_device(device); at(to) = the<Pool>())
RUNTIME(cudaDeviceGetMemPool, (cudaMemPool_t* to, int device), require_device(device); at(to) = present_pool())
RUNTIME(cudaDeviceSetMemPool, (int device, cudaMemPool_t pool), require_device(device); chosen_pool = Pool::of(pool))
RUNTIME(cudaMemPoolCreate, (cudaMemPool_t* to, const cudaMemPoolProps* given),
        require(to && at(given).location.id == 0);
        if (given->allocType != cudaMemAllocationTypePinned) lacking_feature("a pool of managed memory");
        Pool& pool = *new Pool;
        pool.properties = *given, *to = pool)
RUNTIME(cudaMemPoolDestroy, (cudaMemPool_t pool), require(&Pool::of(pool) != &the<Pool>()); delete &Pool::of(pool))
RUNTIME(cudaMemPoolTrimTo, (cudaMemPool_t pool, size_t kept), Pool::of(pool).trim(kept))
RUNTIME(cudaMemPoolGetAttribute, (cudaMemPool_t pool, cudaMemPoolAttr which, void* value),
        auto [field, size] = Pool::of(pool).attribute(which);
        require(value), memcpy(value, field, size))
RUNTIME(cudaMemPoolSetAttribute, (cudaMemPool_t pool, cudaMemPoolAttr which, void* value),
        auto [field, size] = Pool::of(pool).attribute(which);
        require(value && which != cudaMemPoolAttrReservedMemCurrent && which != cudaMemPoolAttrUsedMemCurrent);
        memcpy(field, value, size))
RUNTIME(cudaMemPoolSetAccess, (cudaMemPool_t pool, const cudaMemAccessDesc* list, size_t count),
        Pool::of(pool);
        for (size_t i = 0; i < count; i++) require_device(list[i].location.id))
RUNTIME(cudaMemPoolGetAccess, (cudaMemAccessFlags* flags, cudaMemPool_t pool, cudaMemLocation* place),
        Pool::of(pool), require_device(at(place).id);
        at(flags) = cudaMemAccessFlagsProtReadWrite)

// An exported pointer needs nothing of its pool, so any descriptor can stand for that.
RUNTIME(cudaMemPoolExportToShareableHandle, (void* to, cudaMemPool_t pool, cudaMemAllocationHandleType type, unsigned),
        require(type == cudaMemHandleTypePosixFileDescriptor && (Pool::of(pool).properties.handleTypes & type));
        at(static_cast<int*>(to)) = new_memory_file(0))
RUNTIME(cudaMemPoolImportFromShareableHandle, (cudaMemPool_t* to, void*, cudaMemAllocationHandleType type, unsigned),
        require(type == cudaMemHandleTypePosixFileDescriptor);
        at(to) = *new Pool)
RUNTIME(cudaMemPoolExportPointer, (cudaMemPoolPtrExportData* data, void* pointer), Exported::write(data, pointer))
RUNTIME(cudaMemPoolImportPointer, (void** to, cudaMemPool_t pool, cudaMemPoolPtrExportData* data),
        Pool::of(pool);
        at(to) = Exported::open(&at(data)))
