// Hands out the driver's calls by name.
#pragma once
#include <dlfcn.h>

#include "link.h"

// The symbol for a program that was written for this version of CUDA.
inline std::string versioned_symbol(std::string_view name, int version) {
    struct Change {
        std::string_view name;
        int version;
        const char *before, *since;
    };
    // Calls whose parameters changed lately. An older form that we lack has its stub.
    static constexpr Change changes[] = {
        {"cuCtxCreate", 11040, "_v2", nullptr},    {"cuCtxCreate", 12050, "_v3", "_v4"},
        {"cuCtxGetDevice", 13000, "", "_v2"},      {"cuCtxSynchronize", 13000, "", "_v2"},
        {"cuStreamGetCtx", 12050, "", "_v2"},      {"cuGetProcAddress", 12000, "", "_v2"},
        {"cuGraphInstantiate", 12000, "", "WithFlags"},
    };
    for (auto& change : changes)
        if (const char* suffix = version < change.version ? change.before : change.since; suffix && change.name == name)
            return std::string(name) + suffix;
    const char* symbol = symbol_of_call(std::string(name).c_str());
    return symbol ? symbol : "";
}

template <class Status>
void find_entry_point(const char* name, void** to, int version, uint64_t flags, Status* status) {
    Dl_info self;
    dladdr(reinterpret_cast<void*>(&lacking_call), &self);
    static void* library = dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    std::string symbol = strncmp(&at(name), "cuda", 4) == 0 ? "" : versioned_symbol(name, version);
    at(to) = symbol.empty() ? nullptr : dlsym(library, symbol.c_str());
    bool is_per_thread = flags ? flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : this_thread.is_per_thread;
    if (*to && is_per_thread)
        if (void* twin = dlsym(library, (symbol + "_ptsz").c_str()); twin && !is_stub(twin)) *to = twin;
    tell(status, Status(*to ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND));
}

DRIVER(cuGetProcAddress,
       (const char* name, void** to, int version, cuuint64_t flags, CUdriverProcAddressQueryResult* status),
       find_entry_point(name, to, version, flags, status))
#undef cuGetProcAddress
DRIVER(cuGetProcAddress, (const char* name, void** to, int version, cuuint64_t flags),
       check(cuGetProcAddress_v2(name, to, version, flags, nullptr));
       require(*to, cudaErrorSymbolNotFound))
RUNTIME_STREAMED(cudaGetDriverEntryPoint,
                 (const char* name, void** to, unsigned long long flags, cudaDriverEntryPointQueryResult* status),
                 find_entry_point(name, to, CUDA_VERSION, flags, status))
RUNTIME_STREAMED(cudaGetDriverEntryPointByVersion,
                 (const char* name, void** to, unsigned version, unsigned long long flags,
                  cudaDriverEntryPointQueryResult* status),
                 find_entry_point(name, to, version, flags, status))

// NVIDIA's own code reaches the driver through tables that are not documented.
[[noreturn]] inline void refuse_export_table() {
    lacking("The program has NVIDIA's own CUDA runtime inside. Link it with `-cudart shared`. Closed libraries such as "
            "cuBLAS bring that runtime with them, and cannot run");
}

DRIVER(cuGetExportTable, (const void** to, const CUuuid*), tell(to, nullptr), refuse_export_table())
RUNTIME(cudaGetExportTable, (const void** to, const cudaUUID_t*), tell(to, nullptr), refuse_export_table())
