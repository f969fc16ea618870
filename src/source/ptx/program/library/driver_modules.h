// The driver's modules, libraries, linker and launches.
#pragma once
#include "driver.h"
#include "launches.h"

// Nothing is compiled, so the logs are empty and it takes no time.
inline void answer_options(unsigned count, const CUjit_option* options, void** values) {
    unsigned info_bytes = 0, error_bytes = 0;
    for (unsigned i = 0; i < count; i++) {
        if (options[i] == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES) info_bytes = uint64_t(std::exchange(values[i], {}));
        if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) error_bytes = uint64_t(std::exchange(values[i], {}));
        if (options[i] == CU_JIT_WALL_TIME) values[i] = nullptr;
    }
    for (unsigned i = 0; i < count; i++)
        if (options[i] == CU_JIT_INFO_LOG_BUFFER ? info_bytes : options[i] == CU_JIT_ERROR_LOG_BUFFER && error_bytes)
            tell(static_cast<char*>(values[i]), 0);
}

// Only collects its inputs. warpsim links them when they are loaded.
struct Linker : Handled<Linker> {
    uint64_t count = 0;
    std::string images, result;

    static std::string bytes_of(uint64_t number) { return {reinterpret_cast<char*>(&number), sizeof number}; }

    void add(CUjitInputType type, std::string_view image) {
        if (type > CU_JIT_INPUT_FATBINARY) lacking_feature("the driver's linker on an object file or a library");
        (images += bytes_of(image.size())) += image, count++;
    }
};

inline void describe_variable(CUdeviceptr* address, size_t* bytes, const void* module, const char* name) {
    Allocation variable = Module::of(module).variable(name);
    tell(address, variable.address), tell(bytes, variable.bytes);
}

inline int function_attribute(const void* function, int which) {
    cudaFuncAttributes& a = kernel_of(function).load().attributes;
    int fixed[] = {a.maxThreadsPerBlock, int(a.sharedSizeBytes), int(a.constSizeBytes), int(a.localSizeBytes),
                   a.numRegs,            a.ptxVersion,           a.binaryVersion,       a.cacheModeCA};
    return unsigned(which) < std::size(fixed) ? fixed[which] : settable_attribute(a, which);
}

inline cudaLaunchConfig_t runtime_form(const CUlaunchConfig& c) {
    static_assert(sizeof(CUlaunchAttribute) == sizeof(cudaLaunchAttribute));
    return {dim3(c.gridDimX, c.gridDimY, c.gridDimZ), dim3(c.blockDimX, c.blockDimY, c.blockDimZ), c.sharedMemBytes,
            c.hStream, as(c.attrs), c.numAttrs};
}

// The largest block among those that put the most threads on an SM.
inline void suggest_block(int* grid, int* block, Kernel& kernel, CUoccupancyB2DSize shared_for, size_t shared,
                          int limit) {
    int most = kernel.load().attributes.maxThreadsPerBlock, best = 0;
    if (limit > 0) most = std::min(most, limit);
    at(grid) = at(block) = 0;
    for (int whole = round_up(most, 32); whole > 0; whole -= 32) {
        int threads = std::min(whole, most);
        int blocks = occupancy(kernel, threads, shared_for ? shared_for(threads) : shared)["blocks"];
        if (blocks * threads <= best) continue;
        best = blocks * threads, *block = threads, *grid = blocks * properties().multiProcessorCount;
    }
}

DRIVER(cuModuleLoad, (CUmodule* to, const char* path), at(to) = load_file(path))
DRIVER(cuModuleLoadData, (CUmodule* to, const void* code), at(to) = load_code(images_at(code)))
SAME(cuModuleLoadFatBinary, (CUmodule* to, const void* code), cuModuleLoadData(to, code))
DRIVER(cuModuleLoadDataEx, (CUmodule* to, const void* code, unsigned count, CUjit_option* options, void** values),
       answer_options(count, options, values), check(cuModuleLoadData(to, code)))
DRIVER(cuModuleUnload, (CUmodule module), flush_output(); delete &Module::of(module))
DRIVER(cuModuleGetFunction, (CUfunction* to, CUmodule module, const char* name), at(to) = loaded_kernel(module, name))
DRIVER(cuModuleGetGlobal, (CUdeviceptr* to, size_t* bytes, CUmodule module, const char* name),
       describe_variable(to, bytes, module, name))
DRIVER(cuModuleGetLoadingMode, (CUmoduleLoadingMode* to), at(to) = CU_MODULE_LAZY_LOADING)

SAME(cuLibraryLoadData,
     (CUlibrary* to, const void* code, CUjit_option* options, void** values, unsigned count, CUlibraryOption*, void**,
      unsigned),
     cuModuleLoadDataEx(as(to), code, count, options, values))
DRIVER(cuLibraryLoadFromFile,
       (CUlibrary* to, const char* path, CUjit_option* options, void** values, unsigned count, CUlibraryOption*, void**,
        unsigned),
       answer_options(count, options, values), at(to) = load_file(path))
SAME(cuLibraryUnload, (CUlibrary library), cuModuleUnload(as(library)))
DRIVER(cuLibraryGetModule, (CUmodule* to, CUlibrary library), at(to) = Module::of(library))
DRIVER(cuLibraryGetKernel, (CUkernel* to, CUlibrary library, const char* name), at(to) = loaded_kernel(library, name))
DRIVER(cuLibraryGetGlobal, (CUdeviceptr* to, size_t* bytes, CUlibrary library, const char* name),
       describe_variable(to, bytes, library, name))
DRIVER(cuKernelGetFunction, (CUfunction* to, CUkernel kernel), at(to) = Kernel::of(kernel))

DRIVER(cuLinkCreate, (unsigned count, CUjit_option* options, void** values, CUlinkState* to),
       answer_options(count, options, values), at(to) = *new Linker)
DRIVER(cuLinkAddData,
       (CUlinkState linker, CUjitInputType type, void* code, size_t bytes, const char*, unsigned,
        CUjit_option*, void**),
       Linker::of(linker).add(type, {&at(static_cast<char*>(code)), bytes}))
DRIVER(cuLinkAddFile, (CUlinkState linker, CUjitInputType type, const char* path, unsigned, CUjit_option*, void**),
       Linker::of(linker).add(type, read_file(path)))
DRIVER(cuLinkComplete, (CUlinkState handle, void** to, size_t* bytes),
       Linker& linker = Linker::of(handle);
       linker.result = std::string(LINKED) + Linker::bytes_of(linker.count) + linker.images;
       at(to) = linker.result.data(), tell(bytes, linker.result.size()))
DRIVER(cuLinkDestroy, (CUlinkState linker), delete &Linker::of(linker))

DRIVER(cuFuncGetAttribute, (int* to, CUfunction_attribute which, CUfunction function),
       at(to) = function_attribute(function, which))
DRIVER(cuKernelGetAttribute, (int* to, CUfunction_attribute which, CUkernel kernel, CUdevice device),
       require_device(device), at(to) = function_attribute(kernel, which))
SAME(cuFuncSetAttribute, (CUfunction function, CUfunction_attribute which, int value),
     cudaFuncSetAttribute(function, as(which), value))
SAME(cuKernelSetAttribute, (CUfunction_attribute which, int value, CUkernel kernel, CUdevice device),
     cudaKernelSetAttributeForDevice(kernel, as(which), value, device))
SAME(cuFuncSetCacheConfig, (CUfunction function, CUfunc_cache cache), cudaFuncSetCacheConfig(function, as(cache)))
SAME(cuFuncGetName, (const char** to, CUfunction function), cudaFuncGetName(to, function))
SAME(cuKernelGetName, (const char** to, CUkernel kernel), cudaFuncGetName(to, kernel))
SAME(cuFuncGetParamInfo, (CUfunction function, size_t index, size_t* offset, size_t* bytes),
     cudaFuncGetParamInfo(function, index, offset, bytes))
DRIVER(cuFuncGetModule, (CUmodule* to, CUfunction function), at(to) = Kernel::of(function).module)

#define SIZES(name) unsigned name##_x, unsigned name##_y, unsigned name##_z
DRIVER_STREAMED(cuLaunchKernel,
                (CUfunction function, SIZES(grid), SIZES(block), unsigned shared, CUstream stream, void** arguments,
                 void** extra),
                dim3 grid(grid_x, grid_y, grid_z), block(block_x, block_y, block_z);
                stream_of(stream).submit(kernel_work(function, grid, block, shared, arguments, extra)))
DRIVER_STREAMED(cuLaunchCooperativeKernel,
                (CUfunction function, SIZES(grid), SIZES(block), unsigned shared, CUstream stream, void** arguments),
                dim3 grid(grid_x, grid_y, grid_z), block(block_x, block_y, block_z);
                check(cudaLaunchCooperativeKernel(function, grid, block, arguments, shared, stream)))
DRIVER_STREAMED(cuLaunchKernelEx, (const CUlaunchConfig* given, CUfunction function, void** arguments, void** extra),
                cudaLaunchConfig_t c = runtime_form(at(given));
                stream_of(c.stream).submit(kernel_work(function, c.gridDim, c.blockDim, c.dynamicSmemBytes, arguments,
                                                       extra, attributes_in(c.attrs, c.numAttrs))))

SAME(cuOccupancyMaxActiveBlocksPerMultiprocessor, (int* to, CUfunction function, int threads, size_t shared),
     cudaOccupancyMaxActiveBlocksPerMultiprocessor(to, function, threads, shared))
SAME(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
     (int* to, CUfunction function, int threads, size_t shared, unsigned),
     cudaOccupancyMaxActiveBlocksPerMultiprocessor(to, function, threads, shared))
DRIVER(cuOccupancyMaxPotentialBlockSize,
       (int* grid, int* block, CUfunction function, CUoccupancyB2DSize shared_for, size_t shared, int limit),
       suggest_block(grid, block, kernel_of(function), shared_for, shared, limit))
DRIVER(cuOccupancyMaxActiveClusters, (int* to, CUfunction function, const CUlaunchConfig* given),
       cudaLaunchConfig_t launch = runtime_form(at(given));
       check(cudaOccupancyMaxActiveClusters(to, function, &launch)))
