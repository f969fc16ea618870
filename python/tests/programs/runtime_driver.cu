// The driver API, alone and beside the runtime. For a real GPU, link with -lcuda.
#include <cuda.h>

#include <cstring>

#include "runtime_checks.h"

const char* const PTX = R"(
.version 8.0
.target sm_75
.address_size 64
.visible .global .align 4 .u32 base = 40;
.visible .entry put(.param .u64 to, .param .u32 amount) {
    .reg .b32 %r<3>;
    .reg .b64 %rd<1>;
    ld.param.u64 %rd0, [to];
    ld.param.u32 %r0, [amount];
    ld.global.u32 %r1, [base];
    add.u32 %r2, %r0, %r1;
    st.global.u32 [%rd0], %r2;
    ret;
})";

int* pointer(CUdeviceptr address) { return reinterpret_cast<int*>(address); }

void contexts() {
    CUdevice device;
    CUcontext own, primary, present;
    OK(cuInit(0)), OK(cuDeviceGet(&device, 0));
    GIVES(CUDA_ERROR_INVALID_CONTEXT, cuCtxGetDevice(&device));
    OK(cuCtxCreate(&own, nullptr, 0, device)), OK(cuCtxPopCurrent(&present));
    EXPECT(present == own);
    OK(cuCtxDestroy(own)), OK(cudaSetDevice(0)), OK(cuCtxGetCurrent(&present));
    OK(cuDevicePrimaryCtxRetain(&primary, device));
    EXPECT(present == primary);
    const char* name;
    OK(cuGetErrorName(CUDA_ERROR_NOT_FOUND, &name));
    EXPECT(strcmp(name, "CUDA_ERROR_NOT_FOUND") == 0);
}

void modules() {
    CUmodule module;
    CUfunction put;
    CUlinkState linker;
    CUdeviceptr values, base;
    void* linked;
    size_t bytes;
    OK(cuLinkCreate(0, nullptr, nullptr, &linker));
    OK(cuLinkAddData(linker, CU_JIT_INPUT_PTX, const_cast<char*>(PTX), strlen(PTX) + 1, "", 0, nullptr, nullptr));
    OK(cuLinkComplete(linker, &linked, &bytes)), OK(cuModuleLoadData(&module, linked)), OK(cuLinkDestroy(linker));
    GIVES(CUDA_ERROR_NOT_FOUND, cuModuleGetFunction(&put, module, "other"));
    OK(cuModuleGetFunction(&put, module, "put")), OK(cuModuleGetGlobal(&base, &bytes, module, "base"));
    OK(cuMemAlloc(&values, 16)), OK(cuMemsetD32(values, 7, 4));
    struct {
        CUdeviceptr to;
        int amount;
    } packed{values, 2};
    void* arguments[] = {&packed.to, &packed.amount};
    OK(cuLaunchKernel(put, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
    size_t size = 12;
    void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
    packed.to += 4;
    OK(cuMemcpyDtoD(base, values + 12, 4)), OK(cuLaunchKernel(put, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra));

    CUlibrary library;
    CUkernel kernel;
    OK(cuLibraryLoadData(&library, PTX, nullptr, nullptr, 0, nullptr, nullptr, 0));
    OK(cuLibraryGetKernel(&kernel, library, "put"));
    packed = {values + 8, 3};
    OK(cuLaunchKernel(CUfunction(kernel), 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr)), OK(cuCtxSynchronize());
    EXPECT(fetch(pointer(values), 4) == std::vector{42, 9, 43, 7});
    OK(cuMemFree(values)), OK(cuModuleUnload(module)), OK(cuLibraryUnload(library));
}

void virtual_memory() {
    CUmemAllocationProp kind{CU_MEM_ALLOCATION_TYPE_PINNED, {}, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemAccessDesc access{kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle memory;
    CUdeviceptr range;
    size_t granule;
    OK(cuMemGetAllocationGranularity(&granule, &kind, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    OK(cuMemAddressReserve(&range, 2 * granule, 0, 0, 0)), OK(cuMemCreate(&memory, granule, &kind, 0));
    OK(cuMemMap(range, granule, 0, memory, 0)), OK(cuMemMap(range + granule, granule, 0, memory, 0));
    OK(cuMemRelease(memory)), OK(cuMemSetAccess(range, 2 * granule, &access, 1)), OK(cuMemsetD32(range, 5, 2));
    add<<<1, 1>>>(pointer(range + granule), 1);
    EXPECT(fetch(pointer(range), 2) == std::vector{6, 5});
    OK(cuMemUnmap(range, 2 * granule)), OK(cuMemAddressFree(range, 2 * granule));
}

void entry_points() {
    void* found;
    cudaDriverEntryPointQueryResult status;
    OK(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &found, 12000, cudaEnableDefault, &status));
    auto encode = reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(found);
    CUtensorMap map;
    cuuint64_t sizes[] = {16, 4}, pitch = 64;
    cuuint32_t box[] = {8, 2}, steps[] = {1, 1};
    auto try_map = [&, values = upload(counting(64))] {
        return encode(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, values, sizes, &pitch, box, steps, {}, {}, {}, {});
    };
    OK(try_map());
    box[0] = 1000;
    GIVES(CUDA_ERROR_INVALID_VALUE, try_map());

    CUdeviceptr address;
    OK(cuGetProcAddress("cuMemAlloc", &found, 12000, CU_GET_PROC_ADDRESS_DEFAULT, nullptr));
    OK(reinterpret_cast<decltype(&cuMemAlloc)>(found)(&address, 16)), OK(cudaFree(pointer(address)));
    cudaGetDriverEntryPointByVersion("cuNothing", &found, 12000, cudaEnableDefault, &status);
    EXPECT(status == cudaDriverEntryPointSymbolNotFound);
}

int main() {
    contexts(), modules(), virtual_memory(), entry_points();
    return verdict();
}
