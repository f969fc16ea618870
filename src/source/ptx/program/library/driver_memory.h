// The driver's memory, copies, arrays, textures and tensor maps.
#pragma once
#include "copies.h"
#include "driver_contexts.h"
#include "managed.h"
#include "pools.h"
#include "textures.h"

inline void describe_pointer(void* to, CUpointer_attribute which, CUdeviceptr address) {
    Allocation* found = the<Memory>().find(pointer_to(address));
    Allocation one = found ? *found : Allocation{Allocation::Device, 0, 0, 0, nullptr, 0};
    auto give = [&](auto value) { at(static_cast<decltype(value)*>(to)) = found ? value : decltype(value){}; };
    switch (which) {
    case CU_POINTER_ATTRIBUTE_CONTEXT: return give(top_context());
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: return give(one.is_host() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: return give(address);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER: return give(attributes_of(pointer_to(address)).hostPointer);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID: return give(one.id);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED: return give(one.is_managed());
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: return give(0);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return give(one.address);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return give(one.bytes);
    case CU_POINTER_ATTRIBUTE_MAPPED: return give(true);
    default: lacking_feature(text("pointer attribute %d", which).c_str());
    }
}

DRIVER(cuMemAlloc, (CUdeviceptr* to, size_t bytes), require(bytes > 0), check(cudaMalloc(as(to), bytes)))
SAME(cuMemAllocPitch, (CUdeviceptr* to, size_t* pitch, size_t width, size_t height, unsigned),
     cudaMallocPitch(as(to), pitch, width, height))
SAME(cuMemAllocManaged, (CUdeviceptr* to, size_t bytes, unsigned flags), cudaMallocManaged(as(to), bytes, flags))
SAME(cuMemFree, (CUdeviceptr address), cudaFree(as(address)))
SAME(cuMemGetInfo, (size_t* free, size_t* total), cudaMemGetInfo(free, total))
SAME(cuMemAllocHost, (void** to, size_t bytes), cudaMallocHost(to, bytes))
SAME(cuMemHostAlloc, (void** to, size_t bytes, unsigned flags), cudaHostAlloc(to, bytes, flags))
SAME(cuMemFreeHost, (void* pointer), cudaFreeHost(pointer))
SAME(cuMemHostRegister, (void* pointer, size_t bytes, unsigned flags), cudaHostRegister(pointer, bytes, flags))
SAME(cuMemHostUnregister, (void* pointer), cudaHostUnregister(pointer))
SAME(cuMemHostGetFlags, (unsigned* to, void* pointer), cudaHostGetFlags(to, pointer))
SAME(cuMemHostGetDevicePointer, (CUdeviceptr* to, void* pointer, unsigned flags),
     cudaHostGetDevicePointer(as(to), pointer, flags))
SAME_STREAMED(cuMemAllocAsync, (CUdeviceptr* to, size_t bytes, CUstream stream), cudaMallocAsync(as(to), bytes, stream))
SAME_STREAMED(cuMemAllocFromPoolAsync, (CUdeviceptr* to, size_t bytes, CUmemoryPool pool, CUstream stream),
              cudaMallocFromPoolAsync(as(to), bytes, pool, stream))
SAME_STREAMED(cuMemFreeAsync, (CUdeviceptr address, CUstream stream), cudaFreeAsync(as(address), stream))
SAME(cuDeviceGetDefaultMemPool, (CUmemoryPool* to, CUdevice device), cudaDeviceGetDefaultMemPool(to, device))
SAME(cuMemPoolGetAttribute, (CUmemoryPool pool, CUmemPool_attribute which, void* to),
     cudaMemPoolGetAttribute(pool, as(which), to))
SAME(cuMemPoolSetAttribute, (CUmemoryPool pool, CUmemPool_attribute which, void* value),
     cudaMemPoolSetAttribute(pool, as(which), value))
DRIVER(cuIpcGetMemHandle, (CUipcMemHandle* to, CUdeviceptr address), Exported::write(&(at(to) = {}), as(address)))
DRIVER(cuIpcOpenMemHandle, (CUdeviceptr* to, CUipcMemHandle handle, unsigned),
       at(to) = uint64_t(Exported::open(&handle)))
SAME(cuIpcCloseMemHandle, (CUdeviceptr address), cudaIpcCloseMemHandle(as(address)))
DRIVER(cuMemGetAddressRange, (CUdeviceptr* start, size_t* bytes, CUdeviceptr address),
       Allocation* one = the<Memory>().find(as(address));
       require(one, cudaErrorSymbolNotFound);
       tell(start, one->address), tell(bytes, one->bytes))
DRIVER(cuPointerGetAttribute, (void* to, CUpointer_attribute which, CUdeviceptr address),
       require(the<Memory>().find(as(address))), describe_pointer(to, which, address))
DRIVER(cuPointerGetAttributes, (unsigned count, CUpointer_attribute* which, void** to, CUdeviceptr address),
       for (unsigned i = 0; i < count; i++) describe_pointer(to[i], which[i], address))

// Arrays count as the linear memory that they are, since the driver gives all widths in bytes.
inline cudaPitchedPtr side_of(CUmemorytype type, const void* host, CUdeviceptr device, CUarray array, size_t pitch,
                              size_t height) {
    if (type == CU_MEMORYTYPE_ARRAY) return Array::of(array).pitched();
    return {type == CU_MEMORYTYPE_HOST ? const_cast<void*>(host) : pointer_to(device), pitch, pitch, height};
}

template <class Given> Parameters3D plane(const Given& p, size_t from_height = 0, size_t to_height = 0) {
    return {nullptr, {p.srcXInBytes, p.srcY, 0},
            side_of(p.srcMemoryType, p.srcHost, p.srcDevice, p.srcArray, p.srcPitch, from_height),
            nullptr, {p.dstXInBytes, p.dstY, 0},
            side_of(p.dstMemoryType, p.dstHost, p.dstDevice, p.dstArray, p.dstPitch, to_height),
            {p.WidthInBytes, p.Height, 1}, cudaMemcpyDefault};
}

inline Parameters3D solid(const CUDA_MEMCPY3D& p) {
    Parameters3D copy = plane(p, p.srcHeight, p.dstHeight);
    copy.srcPos.z = p.srcZ, copy.dstPos.z = p.dstZ, copy.extent.depth = p.Depth;
    return copy;
}

#define DRIVER_COPY(name, ...) TWINS(DRIVER_STREAMED, submit_copy, name, name##Async, __VA_ARGS__)
DRIVER_COPY(cuMemcpy, (CUdeviceptr to, CUdeviceptr from, size_t bytes), linear(as(to), as(from), bytes))
DRIVER_COPY(cuMemcpyHtoD, (CUdeviceptr to, const void* from, size_t bytes),
            linear(as(to), from, bytes, cudaMemcpyHostToDevice))
DRIVER_COPY(cuMemcpyDtoH, (void* to, CUdeviceptr from, size_t bytes),
            linear(to, as(from), bytes, cudaMemcpyDeviceToHost))
DRIVER_COPY(cuMemcpyDtoD, (CUdeviceptr to, CUdeviceptr from, size_t bytes),
            linear(as(to), as(from), bytes, cudaMemcpyDeviceToDevice))
DRIVER_COPY(cuMemcpyHtoA, (CUarray to, size_t x, const void* from, size_t bytes),
            linear(within_array(to, x, 0, bytes), from, bytes))
DRIVER_COPY(cuMemcpyAtoH, (void* to, CUarray from, size_t x, size_t bytes),
            linear(to, within_array(from, x, 0, bytes), bytes))
DRIVER_COPY(cuMemcpy2D, (const CUDA_MEMCPY2D* copy), plane(at(copy)))
DRIVER_COPY(cuMemcpy3D, (const CUDA_MEMCPY3D* copy), solid(at(copy)))
SAME_STREAMED(cuMemcpy2DUnaligned, (const CUDA_MEMCPY2D* copy), cuMemcpy2D(copy))

#define DRIVER_FILLS(bits, Value)                                                                          \
    TWINS(DRIVER_STREAMED, submit_fill, cuMemsetD##bits, cuMemsetD##bits##Async,                           \
          (CUdeviceptr to, Value value, size_t count), Fill{{to, 0, 0}, {count, 1, 1}, value, bits / 8})   \
    TWINS(DRIVER_STREAMED, submit_fill, cuMemsetD2D##bits, cuMemsetD2D##bits##Async,                       \
          (CUdeviceptr to, size_t pitch, Value value, size_t width, size_t height),                        \
          Fill{{to, pitch, 0}, {width, height, 1}, value, bits / 8})
DRIVER_FILLS(8, unsigned char)
DRIVER_FILLS(16, unsigned short)
DRIVER_FILLS(32, unsigned)

inline cudaChannelFormatDesc channels_of(CUarray_format format, unsigned count) {
    auto of = [&](int bits, cudaChannelFormatKind kind) {
        return cudaChannelFormatDesc{bits, count > 1 ? bits : 0, count > 2 ? bits : 0, count > 3 ? bits : 0, kind};
    };
    if (format >= CU_AD_FORMAT_UNSIGNED_INT8 && format <= CU_AD_FORMAT_UNSIGNED_INT32)
        return of(8 << (format - CU_AD_FORMAT_UNSIGNED_INT8), cudaChannelFormatKindUnsigned);
    if (format >= CU_AD_FORMAT_SIGNED_INT8 && format <= CU_AD_FORMAT_SIGNED_INT32)
        return of(8 << (format - CU_AD_FORMAT_SIGNED_INT8), cudaChannelFormatKindSigned);
    if (format == CU_AD_FORMAT_HALF || format == CU_AD_FORMAT_FLOAT)
        return of(format == CU_AD_FORMAT_HALF ? 16 : 32, cudaChannelFormatKindFloat);
    lacking_feature("a planar, packed or block-compressed texture format");
}

inline cudaResourceDesc runtime_form(const CUDA_RESOURCE_DESC& given) {
    cudaResourceDesc resource{};
    resource.resType = as(given.resType);
    auto &linear = given.res.linear;
    auto &rows = given.res.pitch2D;
    if (given.resType == CU_RESOURCE_TYPE_LINEAR)
        resource.res.linear = {as(linear.devPtr), channels_of(linear.format, linear.numChannels), linear.sizeInBytes};
    else if (given.resType == CU_RESOURCE_TYPE_PITCH2D)
        resource.res.pitch2D = {as(rows.devPtr), channels_of(rows.format, rows.numChannels), rows.width, rows.height,
                                rows.pitchInBytes};
    else if (given.resType == CU_RESOURCE_TYPE_ARRAY) resource.res.array.array = as(given.res.array.hArray);
    else resource.res.mipmap.mipmap = as(given.res.mipmap.hMipmappedArray);
    return resource;
}

inline cudaTextureDesc runtime_form(const CUDA_TEXTURE_DESC& given, const Format& format) {
    cudaTextureDesc sampling{};
    for (int i = 0; i < 3; i++) sampling.addressMode[i] = as(given.addressMode[i]);
    std::copy_n(given.borderColor, 4, sampling.borderColor);
    sampling.filterMode = as(given.filterMode), sampling.mipmapFilterMode = as(given.mipmapFilterMode);
    sampling.readMode = as(!(given.flags & CU_TRSF_READ_AS_INTEGER) && format.bits < 32);
    sampling.normalizedCoords = bool(given.flags & CU_TRSF_NORMALIZED_COORDINATES);
    sampling.sRGB = bool(given.flags & CU_TRSF_SRGB);
    sampling.mipmapLevelBias = given.mipmapLevelBias;
    sampling.minMipmapLevelClamp = given.minMipmapLevelClamp, sampling.maxMipmapLevelClamp = given.maxMipmapLevelClamp;
    return sampling;
}

DRIVER(cuArrayCreate, (CUarray* to, const CUDA_ARRAY_DESCRIPTOR* given),
       auto& d = at(given);
       at(to) = *new Array(channels_of(d.Format, d.NumChannels), {d.Width, d.Height, 0}, 0))
DRIVER(cuArray3DCreate, (CUarray* to, const CUDA_ARRAY3D_DESCRIPTOR* given),
       auto& d = at(given);
       at(to) = *new Array(channels_of(d.Format, d.NumChannels), {d.Width, d.Height, d.Depth}, d.Flags))
SAME(cuArrayDestroy, (CUarray array), cudaFreeArray(as(array)))
DRIVER(cuMipmappedArrayCreate, (CUmipmappedArray* to, const CUDA_ARRAY3D_DESCRIPTOR* given, unsigned levels),
       auto& d = at(given);
       at(to) = *new Mipmap(channels_of(d.Format, d.NumChannels), {d.Width, d.Height, d.Depth}, levels, d.Flags))
SAME(cuMipmappedArrayGetLevel, (CUarray* to, CUmipmappedArray mipmap, unsigned level),
     cudaGetMipmappedArrayLevel(as(to), as(mipmap), level))
SAME(cuMipmappedArrayDestroy, (CUmipmappedArray mipmap), cudaFreeMipmappedArray(as(mipmap)))
DRIVER(cuTexObjectCreate,
       (CUtexObject* to, const CUDA_RESOURCE_DESC* given, const CUDA_TEXTURE_DESC* given_sampling,
        const CUDA_RESOURCE_VIEW_DESC* view),
       cudaResourceDesc resource = runtime_form(at(given));
       cudaTextureDesc sampling = runtime_form(at(given_sampling), levels_of(resource).second);
       check(cudaCreateTextureObject(to, &resource, &sampling, as(view))))
DRIVER(cuSurfObjectCreate, (CUsurfObject* to, const CUDA_RESOURCE_DESC* given),
       cudaResourceDesc resource = runtime_form(at(given));
       check(cudaCreateSurfaceObject(to, &resource)))
SAME(cuTexObjectDestroy, (CUtexObject texture), cudaDestroyTextureObject(texture))
SAME(cuSurfObjectDestroy, (CUsurfObject surface), cudaDestroySurfaceObject(surface))

DRIVER(cuTensorMapEncodeTiled,
       (CUtensorMap* to, CUtensorMapDataType element, cuuint32_t rank, void* address, const cuuint64_t* sizes,
        const cuuint64_t* pitches, const cuuint32_t* box, const cuuint32_t* steps, CUtensorMapInterleave interleave,
        CUtensorMapSwizzle swizzle, CUtensorMapL2promotion, CUtensorMapFloatOOBfill fill),
       require(to && rank >= 1 && rank <= 5 && sizes && (pitches || rank == 1) && box && steps);
       if (interleave != CU_TENSOR_MAP_INTERLEAVE_NONE) lacking_feature("an interleaved tensor map");
       if (swizzle > CU_TENSOR_MAP_SWIZZLE_128B) lacking_feature("a tensor map that swizzles wider atoms");
       ask(text(R"({"tensor_map":{"address":%lu,"element":%d,"sizes":%s,"pitches":%s,"box":%s,"steps":%s,)"
                R"("swizzle":%d,"fills_nan":%s}})",
                uint64_t(address), element, list_of(sizes, rank).c_str(), list_of(pitches, rank - 1).c_str(),
                list_of(box, rank).c_str(), list_of(steps, rank).c_str(), swizzle, truth(fill)),
           {}, to))
