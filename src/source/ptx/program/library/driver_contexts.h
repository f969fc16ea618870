// The driver's devices and contexts. All contexts share the device's memory, modules and streams.
#pragma once
#include "device.h"
#include "driver.h"

struct Context : Handled<Context, cudaErrorDeviceUninitialized> {
    unsigned flags = 0, retained = 0;
};

inline Context& primary_context() { return the<Context>(); }

// Never destroyed, like all that static destructors may need.
inline std::vector<CUcontext>& context_stack() {
    static thread_local auto stack = new std::vector<CUcontext>;
    if (std::exchange(this_thread.has_used_runtime, false) && stack->empty()) stack->push_back(primary_context());
    return *stack;
}

inline CUcontext top_context() { return context_stack().empty() ? nullptr : context_stack().back(); }
inline Context& context_of(CUcontext handle = nullptr) { return Context::of(handle ? handle : top_context()); }

inline void new_context(CUcontext* to, unsigned flags, CUdevice device) {
    require_device(device);
    Context::of(at(to) = *new Context).flags = flags;
    context_stack().push_back(*to);
}

SAME(cuDriverGetVersion, (int* to), cudaDriverGetVersion(to))
DRIVER(cuInit, (unsigned flags), require(flags == 0), require_device())
DRIVER(cuDeviceGet, (CUdevice* to, int device), require_device(device); at(to) = 0)
SAME(cuDeviceGetCount, (int* to), cudaGetDeviceCount(to))
DRIVER(cuDeviceGetName, (char* to, int size, CUdevice device),
       require(size > 0), snprintf(&at(to), size, "%s", properties(device).name))
DRIVER(cuDeviceGetUuid, (CUuuid* to, CUdevice device), at(to) = properties(device).uuid)
DRIVER(cuDeviceTotalMem, (size_t* to, CUdevice device), at(to) = properties(device).totalGlobalMem)
DRIVER(cuDeviceComputeCapability, (int* major, int* minor, CUdevice device),
       at(major) = properties(device).major, at(minor) = properties(device).minor)
SAME(cuDeviceGetAttribute, (int* to, CUdevice_attribute which, CUdevice device),
     cudaDeviceGetAttribute(to, as(which), device))
SAME(cuDeviceGetPCIBusId, (char* to, int size, CUdevice device), cudaDeviceGetPCIBusId(to, size, device))
SAME(cuDeviceGetByPCIBusId, (CUdevice* to, const char* id), cudaDeviceGetByPCIBusId(to, id))
SAME(cuDeviceCanAccessPeer, (int* can, CUdevice device, CUdevice peer), cudaDeviceCanAccessPeer(can, device, peer))

DRIVER(cuDevicePrimaryCtxRetain, (CUcontext* to, CUdevice device),
       require_device(device);
       at(to) = primary_context(), primary_context().retained++)
DRIVER(cuDevicePrimaryCtxRelease, (CUdevice device),
       require_device(device), require(primary_context().retained > 0, cudaErrorDeviceUninitialized);
       primary_context().retained--, flush_output())
DRIVER(cuDevicePrimaryCtxReset, (CUdevice device), require_device(device), reset_device())
DRIVER(cuDevicePrimaryCtxSetFlags, (CUdevice device, unsigned flags),
       require_device(device); primary_context().flags = flags)
DRIVER(cuDevicePrimaryCtxGetState, (CUdevice device, unsigned* flags, int* is_active),
       require_device(device);
       at(flags) = primary_context().flags;
       at(is_active) = primary_context().retained > 0 || top_context() == CUcontext(primary_context()))

DRIVER(cuCtxCreate_v2, (CUcontext* to, unsigned flags, CUdevice device), new_context(to, flags, device))
DRIVER(cuCtxCreate_v3, (CUcontext* to, CUexecAffinityParam*, int count, unsigned flags, CUdevice device),
       if (count > 0) lacking_feature("a context on a part of the GPU");
       new_context(to, flags, device))
#if CUDA_VERSION >= 12050
SAME(cuCtxCreate_v4, (CUcontext* to, CUctxCreateParams* given, unsigned flags, CUdevice device),
     cuCtxCreate_v3(to, nullptr, given ? given->numExecAffinityParams : 0, flags, device))
#endif
// A kernel's failure ends with its context.
DRIVER(cuCtxDestroy, (CUcontext handle),
       Context& context = Context::of(handle);
       require(&context != &primary_context(), cudaErrorDeviceUninitialized);
       flush_output(), failure = {};
       if (top_context() == handle) context_stack().pop_back();
       delete &context)
DRIVER(cuCtxPushCurrent, (CUcontext context), context_stack().push_back(Context::of(context)))
DRIVER(cuCtxPopCurrent, (CUcontext* to),
       require(top_context(), cudaErrorDeviceUninitialized);
       tell(to, top_context()), context_stack().pop_back())
DRIVER(cuCtxSetCurrent, (CUcontext context),
       if (context) Context::of(context);
       if (top_context()) context_stack().pop_back();
       if (context) context_stack().push_back(context))
DRIVER(cuCtxGetCurrent, (CUcontext* to), at(to) = top_context())
DRIVER(cuCtxGetDevice, (CUdevice* to), context_of(); at(to) = 0)
DRIVER(cuCtxGetDevice_v2, (CUdevice* to, CUcontext context), context_of(context); at(to) = 0)
DRIVER(cuCtxGetFlags, (unsigned* to), at(to) = context_of().flags)
DRIVER(cuCtxSetFlags, (unsigned flags), context_of().flags = flags)
DRIVER(cuCtxGetId, (CUcontext context, unsigned long long* to), at(to) = context_of(context).id)
DRIVER(cuCtxGetApiVersion, (CUcontext context, unsigned* to), context_of(context); at(to) = 3020)
DRIVER(cuCtxSynchronize, (), context_of(), check(cudaDeviceSynchronize()))
DRIVER(cuCtxSynchronize_v2, (CUcontext context), context_of(context), check(cudaDeviceSynchronize()))
SAME(cuCtxSetLimit, (CUlimit which, size_t value), cudaDeviceSetLimit(as(which), value))
SAME(cuCtxGetLimit, (size_t* to, CUlimit which), cudaDeviceGetLimit(to, as(which)))
SAME(cuCtxSetCacheConfig, (CUfunc_cache cache), cudaDeviceSetCacheConfig(as(cache)))
SAME(cuCtxGetCacheConfig, (CUfunc_cache* to), cudaDeviceGetCacheConfig(as(to)))
SAME(cuCtxGetStreamPriorityRange, (int* least, int* greatest), cudaDeviceGetStreamPriorityRange(least, greatest))
SAME(cuCtxResetPersistingL2Cache, (), cudaCtxResetPersistingL2Cache())
DRIVER(cuCtxEnablePeerAccess, (CUcontext, unsigned), fail(cudaErrorPeerAccessUnsupported))
DRIVER(cuCtxDisablePeerAccess, (CUcontext), fail(cudaErrorPeerAccessNotEnabled))
SAME(cuProfilerStart, (), cudaProfilerStart())
SAME(cuProfilerStop, (), cudaProfilerStop())
