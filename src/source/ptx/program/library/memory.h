// The calls that allocate, describe, share and free linear memory.
#pragma once
#include "allocations.h"
#include "streams.h"

inline void* allocate(size_t bytes, Allocation::Kind kind, unsigned flags = 0) {
    require_device(), refuse_unsafe_in_capture();
    if (bytes == 0) return nullptr;
    Memory& memory = the<Memory>();
    Allocation& one = kind == Allocation::Device ? memory.on_device(bytes) : memory.on_host(bytes, kind, flags);
    return pointer_to(one.address);
}

inline size_t product(size_t a, size_t b) {
    require(!__builtin_mul_overflow(a, b, &a), cudaErrorMemoryAllocation);
    return a;
}

inline Allocation& host_allocation(void* pointer) {
    Allocation& one = at(the<Memory>().find(pointer));
    require(one.is_host() || one.is_managed());
    return one;
}

inline cudaPointerAttributes attributes_of(const void* pointer) {
    require_device();
    cudaPointerAttributes attributes{};
    Allocation* one = the<Memory>().find(pointer);
    if (!one) attributes.type = cudaMemoryTypeUnregistered, attributes.device = cudaInvalidDeviceId;
    else if (one->is_managed()) attributes.type = cudaMemoryTypeManaged;
    else attributes.type = one->is_host() ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
    if (one && one->kind != Allocation::RegisteredShared) attributes.devicePointer = const_cast<void*>(pointer);
    if (attributes.type != cudaMemoryTypeDevice) attributes.hostPointer = const_cast<void*>(pointer);
    return attributes;
}

// All processes use one device, so an address is all that another needs.
struct Exported {
    uint64_t address, bytes;

    static void write(void* handle, void* pointer) {
        Allocation& one = at(the<Memory>().find(pointer));
        require(handle && one.kind == Allocation::Device);
        Exported exported{one.address, one.bytes};
        memcpy(handle, &exported, sizeof exported);
    }
    static void* open(const void* handle) {
        Exported exported;
        memcpy(&exported, handle, sizeof exported);
        require_device(), require(is_remote(exported.address));
        Allocation* own = the<Memory>().find(pointer_to(exported.address));
        require(!own || own->kind == Allocation::Imported, cudaErrorDeviceUninitialized);
        return pointer_to(the<Memory>().add({Allocation::Imported, exported.address, exported.bytes}).address);
    }
};

inline void release(void* pointer, Allocation::Kind kind) {
    require(at(the<Memory>().starting_at(pointer)).kind == kind);
    await_device();
    the<Memory>().release(uint64_t(pointer));
}

RUNTIME(cudaMalloc, (void** to, size_t bytes), require(to); *to = allocate(bytes, Allocation::Device))
RUNTIME(cudaMallocManaged, (void** to, size_t bytes, unsigned flags),
        require(to && (flags == cudaMemAttachGlobal || flags == cudaMemAttachHost));
        *to = allocate(bytes, Allocation::Managed))
RUNTIME(cudaMallocPitch, (void** to, size_t* pitch, size_t width, size_t height),
        at(pitch) = round_up(width, PITCH_ALIGNMENT);
        check(cudaMalloc(to, product(*pitch, height))))
RUNTIME(cudaMalloc3D, (cudaPitchedPtr* to, cudaExtent size),
        at(to) = {nullptr, 0, size.width, size.height};
        check(cudaMallocPitch(&to->ptr, &to->pitch, size.width, product(size.height, size.depth))))
RUNTIME(cudaFree, (void* pointer),
        require_device(), require_sound_device();
        if (pointer) refuse_unsafe_in_capture(), await_device(), free_device_memory(pointer))
RUNTIME(cudaMemGetInfo, (size_t* free, size_t* total),
        size_t all = properties().totalGlobalMem;
        tell(free, all - std::min(all, ask_device()["used_bytes"])), tell(total, all))

RUNTIME(cudaHostAlloc, (void** to, size_t bytes, unsigned flags),
        require(to && flags < 2 * cudaHostAllocWriteCombined);
        *to = allocate(bytes, Allocation::Pinned, flags))
RUNTIME(cudaMallocHost, (void** to, size_t bytes), check(cudaHostAlloc(to, bytes, 0)))
RUNTIME(cudaFreeHost, (void* pointer), if (pointer) release(pointer, Allocation::Pinned))
RUNTIME(cudaHostRegister, (void* pointer, size_t bytes, unsigned flags),
        the<Memory>().adopt(uint64_t(pointer), bytes, flags))
RUNTIME(cudaHostUnregister, (void* pointer),
        Allocation* one = the<Memory>().starting_at(pointer);
        require(one && one->is_registered(), cudaErrorHostMemoryNotRegistered);
        release(pointer, one->kind))
RUNTIME(cudaHostGetFlags, (unsigned* flags, void* pointer),
        at(flags) = host_allocation(pointer).flags | cudaHostAllocMapped)
RUNTIME(cudaHostGetDevicePointer, (void** to, void* pointer, unsigned),
        if (host_allocation(pointer).kind == Allocation::RegisteredShared)
            lacking_feature("a device pointer to registered memory that is shared with a file or a process");
        at(to) = pointer)
RUNTIME(cudaPointerGetAttributes, (cudaPointerAttributes* to, const void* pointer), at(to) = attributes_of(pointer))

RUNTIME(cudaIpcGetMemHandle, (cudaIpcMemHandle_t* handle, void* pointer), Exported::write(&(at(handle) = {}), pointer))
RUNTIME(cudaIpcOpenMemHandle, (void** to, cudaIpcMemHandle_t handle, unsigned), at(to) = Exported::open(&handle))
RUNTIME(cudaIpcCloseMemHandle, (void* pointer), release(pointer, Allocation::Imported))
