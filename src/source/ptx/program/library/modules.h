// The program's device code. warpsim gets a module when one of its kernels or variables is first used.
#pragma once
#include <fatbinary_section.h>

#include "allocations.h"

using Images = std::vector<std::string_view>;

// What cuLinkComplete makes: this mark, a count, and each image behind its size.
constexpr std::string_view LINKED = "warpsim linked:";

inline uint64_t number_at(const char* place, size_t bytes) {
    uint64_t number = 0;
    memcpy(&number, place, bytes);
    return number;
}

// CUDA passes code without its size.
inline Images images_at(const void* code) {
    constexpr uint32_t FAT_BINARY_MAGIC = 0xBA55ED50, ELF_HEADER_BYTES = 64;
    const char* start = &at(static_cast<const char*>(code));
    Images images;
    if (strncmp(start, LINKED.data(), LINKED.size()) == 0) {
        const char* next = start + LINKED.size() + 8;
        for (uint64_t left = number_at(next - 8, 8); left > 0; left--, next = images.back().end())
            images.emplace_back(next + 8, number_at(next, 8));
    } else if (strnlen(start, 4) < 4) images = {start};
    else if (number_at(start, 4) == FATBINC_MAGIC) {
        auto& wrapper = *static_cast<const __fatBinC_Wrapper_t*>(code);
        // Device linking leaves no PTX in its result, but keeps what it was made from.
        void** parts = nullptr;
        if (wrapper.version == FATBINC_LINK_VERSION) parts = static_cast<void**>(wrapper.filename_or_fatbins);
        for (; parts && *parts; parts++) images.push_back(images_at(*parts)[0]);
        if (images.empty()) images = images_at(wrapper.data);
    } else if (number_at(start, 4) == FAT_BINARY_MAGIC)
        images.emplace_back(start, number_at(start + 6, 2) + number_at(start + 8, 8));
    // warpsim only needs to see that it is a cubin.
    else if (strncmp(start, "\177ELF", 4) == 0) images.emplace_back(start, ELF_HEADER_BYTES);
    else images = {start};
    return images;
}

struct Module;

struct Kernel : Handled<Kernel, cudaErrorInvalidDeviceFunction> {
    Module& module;
    const std::string name;
    const void* host_function = nullptr;

    struct Parameter {
        size_t offset, bytes;
    };
    struct Loaded {
        uint64_t number;
        std::vector<Parameter> parameters;
        cudaFuncAttributes attributes;
        bool declares_cluster;
    };
    std::unique_ptr<Loaded> loaded;

    Kernel(Module& module, const char* name) : module(module), name(name) {}
    Loaded& load();
};

struct Module : Handled<Module> {
    struct Managed {
        std::string name;
        void** host_pointer;
        size_t bytes;
        uint64_t address;
    };
    // The program's own code stays where it is. Other code is copied.
    const void* registered = nullptr;
    std::vector<std::string> copies;
    std::vector<Managed> managed;
    std::map<std::string, Kernel> kernels;
    bool is_loaded = false;
    uint64_t number = 0;
    cudaError_t load_error = cudaSuccess;

    Kernel& kernel(const char* name) { return kernels.try_emplace(&at(name), *this, name).first->second; }

    uint64_t load() {
        if (is_loaded) return number;
        require_sound_device(), check(load_error);
        std::string data, variables;
        std::vector<size_t> sizes;
        for (auto image : registered ? images_at(registered) : Images(copies.begin(), copies.end()))
            data += image, sizes.push_back(image.size());
        for (Managed& one : managed) {
            if (!one.address) one.address = the<Memory>().on_host(one.bytes, Allocation::ManagedVariable).address;
            *one.host_pointer = pointer_to(one.address);
            variables += text("%s%s:%lu", variables.empty() ? "" : ",", quoted(one.name).c_str(), one.address);
        }
        std::string list = list_of(sizes.data(), sizes.size());
        std::string call = text(R"({"load":{"sizes":%s,"managed":{%s}}})", list.c_str(), variables.c_str());
        try {
            number = ask(call, data)["module"];
        } catch (cudaError_t code) {
            fail(load_error = code);
        }
        is_loaded = true;
        return number;
    }

    // Variables begin afresh at the next use. The host reaches managed ones without a call, so they cannot wait.
    void unload() {
        bool was_loaded = std::exchange(is_loaded, false);
        for (auto& [name, kernel] : kernels) kernel.loaded.reset();
        if (was_loaded && !managed.empty()) load();
    }

    Allocation variable(const char* name) {
        Reply reply = ask(text(R"({"variable":{"module":%lu,"name":%s}})", load(), quoted(&at(name)).c_str()));
        Allocation one{Allocation::Variable, reply["address"], reply["bytes"]};
        if (!the<Memory>().find(pointer_to(one.address))) the<Memory>().add(one);
        return one;
    }
};

inline Kernel::Loaded& Kernel::load() {
    if (loaded) return *loaded;
    Reply reply = ask(text(R"({"kernel":{"module":%lu,"name":%s}})", module.load(), quoted(name).c_str()));
    loaded.reset(new Loaded{reply["kernel"], {}, {}, false});
    for (const char* line : reply.lines("parameter")) {
        Parameter& parameter = loaded->parameters.emplace_back();
        sscanf(line, "%zu %zu", &parameter.offset, &parameter.bytes);
    }
    cudaFuncAttributes& a = loaded->attributes;
    a.sharedSizeBytes = reply["static_shared_bytes"];
    a.constSizeBytes = reply["constant_bytes"];
    a.localSizeBytes = reply["local_bytes"];
    a.maxThreadsPerBlock = reply["most_threads"];
    a.numRegs = reply["registers"];
    a.ptxVersion = reply["architecture"];
    a.binaryVersion = properties().major * 10 + properties().minor;
    a.maxDynamicSharedSizeBytes = std::max(0, DEFAULT_SHARED_BYTES - int(a.sharedSizeBytes));
    a.preferredShmemCarveout = cudaSharedmemCarveoutDefault;
    a.clusterDimMustBeSet = loaded->declares_cluster = sscanf(reply.value("cluster"), "%d %d %d",
        &a.requiredClusterWidth, &a.requiredClusterHeight, &a.requiredClusterDepth) == 3;
    return *loaded;
}

// What the host's stand-ins for kernels and variables stand for.
struct Symbol {
    const void* module;
    const char* name;
};
using Symbols = std::map<const void*, Symbol>;

// Takes a host function or a handle.
inline Kernel& kernel_of(const void* function) {
    auto found = the<Symbols>().find(function);
    Module* module = found == the<Symbols>().end() ? nullptr : Module::find(found->second.module);
    return module ? module->kernel(found->second.name) : Kernel::of(function);
}

inline Allocation variable_of(const void* symbol) {
    if (Allocation* one = the<Memory>().starting_at(symbol); one && one->kind == Allocation::ManagedVariable)
        return *one;
    auto found = the<Symbols>().find(symbol);
    Module* module = found == the<Symbols>().end() ? nullptr : Module::find(found->second.module);
    require(module && !module->kernels.count(found->second.name), cudaErrorInvalidSymbol);
    return module->variable(found->second.name);
}

inline Module& load_code(const Images& images) {
    auto module = std::make_unique<Module>();
    module->copies.assign(images.begin(), images.end());
    module->load();
    return *module.release();
}

inline std::string read_file(const char* path) {
    FILE* file = fopen(&at(path), "rbe");
    require(file, cudaErrorFileNotFound);
    std::string contents;
    for (char part[4096]; size_t count = fread(part, 1, sizeof part, file);) contents.append(part, count);
    fclose(file);
    return contents;
}

inline Module& load_file(const char* path) {
    std::string code = read_file(path);
    return load_code(code.rfind(LINKED, 0) == 0 ? images_at(code.data()) : Images{code});
}

inline Kernel& loaded_kernel(const void* module, const char* name) {
    Kernel& kernel = Module::of(module).kernel(name);
    kernel.load();
    return kernel;
}

// nvcc's generated code makes these calls before `main`.
extern "C" {
void** __cudaRegisterFatBinary(void* wrapper) {
    Inside guard(false);
    Module& module = *new Module;
    module.registered = wrapper;
    return module;
}

void __cudaRegisterFatBinaryEnd(void**) {}

// The module stays for static destructors that launch its kernels. Another library at its address replaces its symbols.
void __cudaUnregisterFatBinary(void**) {}

void __cudaRegisterFunction(void** module, const char* host, char*, const char* name, int, uint3*, uint3*, dim3*, dim3*,
                            int*) {
    Inside guard(false);
    the<Symbols>()[host] = {module, name};
    Module::of(module).kernel(name).host_function = host;
}

void __cudaRegisterVar(void** module, char* host, char*, const char* name, int, size_t, int, int) {
    Inside guard(false);
    the<Symbols>()[host] = {module, name};
}

void __cudaRegisterManagedVar(void** module, void** host, char*, const char* name, int, size_t bytes, int, int) {
    Inside guard(false);
    the<Symbols>()[host] = {module, name};
    auto& managed = Module::of(module).managed;
    managed.push_back({name, host, bytes, 0});
}

// Comes before the host's first use of a managed variable.
char __cudaInitModule(void** module) try {
    Inside guard(true);
    Module::of(module).load();
    return true;
} catch (cudaError_t code) {
    runtime_error(code);
    return false;
}
}

RUNTIME(cudaGetSymbolAddress, (void** to, const void* symbol), at(to) = pointer_to(variable_of(symbol).address))
RUNTIME(cudaGetSymbolSize, (size_t* bytes, const void* symbol), at(bytes) = variable_of(symbol).bytes)
RUNTIME(__cudaGetKernel, (cudaKernel_t* to, const void* function), at(to) = kernel_of(function))
RUNTIME(cudaGetKernel, (cudaKernel_t* to, const void* function), at(to) = kernel_of(function))
RUNTIME(cudaGetFuncBySymbol, (cudaFunction_t* to, const void* function), at(to) = kernel_of(function))

#if CUDART_VERSION >= 12080
RUNTIME(cudaLibraryLoadData,
        (cudaLibrary_t* to, const void* code, cudaJitOption*, void**, unsigned, cudaLibraryOption*, void**, unsigned),
        at(to) = load_code(images_at(code)))
RUNTIME(cudaLibraryLoadFromFile,
        (cudaLibrary_t* to, const char* path, cudaJitOption*, void**, unsigned, cudaLibraryOption*, void**, unsigned),
        at(to) = load_file(path))
RUNTIME(cudaLibraryUnload, (cudaLibrary_t library), delete &Module::of(library))
RUNTIME(cudaLibraryGetKernel, (cudaKernel_t* to, cudaLibrary_t library, const char* name),
        at(to) = loaded_kernel(library, name))
RUNTIME(cudaLibraryGetGlobal, (void** to, size_t* bytes, cudaLibrary_t library, const char* name),
        Allocation variable = Module::of(library).variable(name);
        tell(to, pointer_to(variable.address)), tell(bytes, variable.bytes))
#endif
