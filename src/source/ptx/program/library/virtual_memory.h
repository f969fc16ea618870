// The driver's virtual memory management. Its addresses are the program's own, and each allocation is a file.
#pragma once
#include <sys/stat.h>

#include "allocations.h"

constexpr uint64_t GRANULE_BYTES = 2 << 20;

struct Physical : Handled<Physical, cudaErrorInvalidValue> {
    const int file;
    const CUmemAllocationProp properties;

    Physical(int file, const CUmemAllocationProp& properties) : file(file), properties(properties) {}
    ~Physical() { close(file); }

    void map(uint64_t address, uint64_t bytes, uint64_t offset) const {
        struct stat status;
        require(fstat(file, &status) == 0 && bytes > 0 && offset + bytes <= uint64_t(status.st_size));
        require((address | bytes | offset) % GRANULE_BYTES == 0 && !the<Memory>().overlaps(address, bytes));
        ask(text(R"({"map":{"address":%lu,"bytes":%lu,"file":"%s","offset":%lu}})", address, bytes,
                 path_of(file).c_str(), offset));
        the<Memory>().add({Allocation::Virtual, address, bytes});
        void* mapped = mmap(pointer_to(address), bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, offset);
        require(mapped != MAP_FAILED, cudaErrorMemoryAllocation);
    }
};

// Sizes by addresses.
struct Reservations : std::map<uint64_t, uint64_t> {
    void require_within(uint64_t address, uint64_t bytes) const {
        auto next = upper_bound(address);
        require(next != begin() && address + bytes <= std::prev(next)->first + std::prev(next)->second);
    }
};

inline void unmap(uint64_t address, uint64_t bytes) {
    the<Reservations>().require_within(address, bytes);
    while (Allocation* one = the<Memory>().overlaps(address, bytes)) the<Memory>().release(one->address);
    mmap(pointer_to(address), bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
}

using PhysicalHandle = CUmemGenericAllocationHandle;
inline Physical& physical(PhysicalHandle handle) { return Physical::of(pointer_to(handle)); }

DRIVER(cuMemGetAllocationGranularity, (size_t* to, const CUmemAllocationProp*, CUmemAllocationGranularity_flags),
       at(to) = GRANULE_BYTES)
DRIVER(cuMemAddressReserve, (CUdeviceptr* to, size_t bytes, size_t alignment, CUdeviceptr, unsigned long long),
       require(to && bytes > 0 && bytes % page_bytes() == 0 && (alignment & (alignment - 1)) == 0);
       *to = the<HostPages>().reserve(bytes, std::max(alignment, GRANULE_BYTES)).start;
       the<Reservations>()[*to] = bytes)
DRIVER(cuMemAddressFree, (CUdeviceptr address, size_t bytes),
       auto found = the<Reservations>().find(address);
       require(found != the<Reservations>().end() && found->second == bytes && !the<Memory>().overlaps(address, bytes));
       the<Reservations>().erase(found), munmap(pointer_to(address), bytes))
DRIVER(cuMemCreate, (PhysicalHandle* to, size_t bytes, const CUmemAllocationProp* given, unsigned long long),
       require(to && bytes > 0 && bytes % GRANULE_BYTES == 0);
       require(bytes <= properties(at(given).location.id).totalGlobalMem, cudaErrorMemoryAllocation);
       *to = (new Physical(new_memory_file(bytes), *given))->id)
DRIVER(cuMemRelease, (PhysicalHandle handle), delete &physical(handle))
DRIVER(cuMemGetAllocationPropertiesFromHandle, (CUmemAllocationProp* to, PhysicalHandle handle),
       at(to) = physical(handle).properties)
DRIVER(cuMemMap, (CUdeviceptr address, size_t bytes, size_t offset, PhysicalHandle handle, unsigned long long),
       the<Reservations>().require_within(address, bytes), physical(handle).map(address, bytes, offset))
DRIVER(cuMemUnmap, (CUdeviceptr address, size_t bytes), unmap(address, bytes))
DRIVER(cuMemSetAccess, (CUdeviceptr address, size_t bytes, const CUmemAccessDesc* list, size_t count),
       require(at(the<Memory>().find(pointer_to(address))).kind == Allocation::Virtual);
       require_device(at(list).location.id), the<Reservations>().require_within(address, bytes);
       for (size_t i = 0; i < count; i++)
           if (list[i].flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE) lacking_feature("a mapping that forbids writes"))
DRIVER(cuMemExportToShareableHandle,
       (void* to, PhysicalHandle handle, CUmemAllocationHandleType type, unsigned long long),
       require(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
       at(static_cast<int*>(to)) = dup(physical(handle).file))
DRIVER(cuMemImportFromShareableHandle, (PhysicalHandle* to, void* descriptor, CUmemAllocationHandleType type),
       require(to && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
       int file = fcntl(intptr_t(descriptor), F_DUPFD_CLOEXEC, 0);
       require(file >= 0);
       CUmemAllocationProp own{};
       own.type = CU_MEM_ALLOCATION_TYPE_PINNED, own.requestedHandleTypes = type;
       own.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
       *to = (new Physical(file, own))->id)
