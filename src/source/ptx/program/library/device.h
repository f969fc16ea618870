// The one device: finding it, its settings, and its reset.
#pragma once
#include "arrays.h"
#include "modules.h"
#include "properties.h"
#include "streams.h"

struct Settings {
    unsigned flags = 0;
    cudaFuncCache cache = cudaFuncCachePreferNone;
    // In the order of cudaLimit.
    size_t limits[7] = {1024, 8 << 20, 8 << 20, 2, 2048, 64, 0};

    size_t& limit(unsigned which) {
        require_device(), require(which < std::size(limits), cudaErrorUnsupportedLimit);
        return limits[which];
    }
};

inline void reset_device() {
    require_device(), flush_output();
    failure = {};
    await_device();
    for (Capture* capture : Capture::each()) delete capture;
    for (Stream* stream : Stream::each()) delete stream;
    for (Event* event : Event::each()) delete event;
    for (Mipmap* mipmap : Mipmap::each()) delete mipmap;
    for (Array* array : Array::each()) delete array;
    for (Module* module : Module::each()) module->unload();
    the<LiveGraphMemory>() = {};
    the<Memory>().release_all();
    the<Settings>() = {};
}

RUNTIME(cudaGetDeviceCount, (int* count), at(count) = 0; require_device(); *count = 1)
RUNTIME(cudaGetDevice, (int* device), require_device(); at(device) = 0)
RUNTIME(cudaSetDevice, (int device), require_device(device))
RUNTIME(cudaInitDevice, (int device, unsigned, unsigned), require_device(device))
RUNTIME(cudaChooseDevice, (int* device, const cudaDeviceProp*), check(cudaGetDevice(device)))
RUNTIME(cudaSetValidDevices, (int* devices, int count), for (int i = 0; i < count; i++) require_device(devices[i]))
RUNTIME(cudaGetDeviceProperties, (cudaDeviceProp* to, int device), at(to) = properties(device))
RUNTIME(cudaDeviceGetAttribute, (int* value, cudaDeviceAttr which, int device),
        require_device(device), require(which > 0 && int(which) < CU_DEVICE_ATTRIBUTE_MAX);
        at(value) = the<Gpu>().attributes[which])
RUNTIME(cudaDeviceGetPCIBusId, (char* id, int size, int device),
        require_device(device), require(size > 0);
        snprintf(&at(id), size, "0000:01:00.0"))
RUNTIME(cudaDeviceGetByPCIBusId, (int* device, const char* id),
        require(strstr(&at(id), "01:00"), cudaErrorInvalidDevice);
        at(device) = 0)
RUNTIME(cudaDeviceGetTexture1DLinearMaxWidth, (size_t* width, const cudaChannelFormatDesc*, int device),
        require_device(device);
        at(width) = the<Gpu>().attributes[cudaDevAttrMaxTexture1DLinearWidth])
RUNTIME(cudaDriverGetVersion, (int* version), at(version) = CUDA_VERSION)
RUNTIME(cudaRuntimeGetVersion, (int* version), at(version) = CUDART_VERSION)

RUNTIME(cudaDeviceSynchronize, (), refuse_in_any_capture(); await_device())
RUNTIME(cudaDeviceReset, (), reset_device())

RUNTIME(cudaSetDeviceFlags, (unsigned flags), require((flags & ~cudaDeviceMask) == 0); the<Settings>().flags = flags)
RUNTIME(cudaGetDeviceFlags, (unsigned* flags), at(flags) = the<Settings>().flags | cudaDeviceMapHost)
RUNTIME(cudaDeviceSetCacheConfig, (cudaFuncCache cache), the<Settings>().cache = cache)
RUNTIME(cudaDeviceGetCacheConfig, (cudaFuncCache* cache), at(cache) = the<Settings>().cache)
RUNTIME(cudaDeviceSetSharedMemConfig, (cudaSharedMemConfig), require_device())
RUNTIME(cudaDeviceGetSharedMemConfig, (cudaSharedMemConfig* banks), at(banks) = cudaSharedMemBankSizeFourByte)
RUNTIME(cudaDeviceGetLimit, (size_t* value, cudaLimit which), at(value) = the<Settings>().limit(which))
RUNTIME(cudaDeviceSetLimit, (cudaLimit which, size_t value),
        if (which == cudaLimitMallocHeapSize) ask(text(R"({"heap":{"bytes":%zu}})", value));
        the<Settings>().limit(which) = value)
RUNTIME(cudaCtxResetPersistingL2Cache, (), require_device())
RUNTIME(cudaProfilerStart, (), require_device())
RUNTIME(cudaProfilerStop, (), require_device())

// A device is no peer of its own.
RUNTIME(cudaDeviceCanAccessPeer, (int* can, int device, int peer), require_device(device | peer); at(can) = 0)
RUNTIME(cudaDeviceEnablePeerAccess, (int, unsigned), fail(cudaErrorInvalidDevice))
RUNTIME(cudaDeviceDisablePeerAccess, (int peer), require_device(peer); fail(cudaErrorPeerAccessNotEnabled))
RUNTIME(cudaDeviceGetP2PAttribute, (int*, cudaDeviceP2PAttr, int, int), fail(cudaErrorInvalidDevice))
