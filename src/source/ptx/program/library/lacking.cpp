// A weak stub for every call in the toolkit's headers, so that any program links and a call that we lack fails by name.
// warpsim writes `names.inc` from those headers.
#include "lacking.h"

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstring>

#define QUOTED(name) #name

// Unlike C++, the assembler lets a symbol be set twice, as happens when a header renames one call to another.
#define WEAK(symbol, stub) ".weak " symbol "\n.set " symbol ", " stub "\n"
#define STUB(name, symbol, function)                                                     \
    [[gnu::used]] static int function() asm(#function);                                  \
    static int function() { return lacking_call(name); }                                 \
    asm(WEAK(name, #function) WEAK(symbol, #function) WEAK(symbol "_ptsz", #function)    \
            WEAK(symbol "_ptds", #function));

#define LACKING(name) STUB(#name, QUOTED(name), stub_##name)
#include "names.inc"
// These have headers of their own, which need OpenGL's.
LACKING(cudaGLGetDevices)
LACKING(cudaGraphicsGLRegisterBuffer)
LACKING(cudaGraphicsGLRegisterImage)
LACKING(cuGLCtxCreate)
LACKING(cuGraphicsGLRegisterBuffer)
LACKING(cuGraphicsGLRegisterImage)
#undef LACKING

static const struct {
    const char *name, *symbol;
    int (*stub)();
} calls[] = {
#define LACKING(name) {#name, QUOTED(name), stub_##name},
#include "names.inc"
};

bool is_stub(const void* function) {
    for (auto& call : calls)
        if (reinterpret_cast<void*>(call.stub) == function) return true;
    return false;
}

const char* symbol_of_call(const char* name) {
    for (auto& call : calls)
        if (strcmp(call.name, name) == 0) return call.symbol;
    return nullptr;
}
