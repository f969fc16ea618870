// How a call of the program's enters the library and leaves it. Inside, an error is thrown as its code.
#pragma once
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

// Never destroyed, since the program's static destructors may call us.
template <class T> T& the() {
    static T* one = new T();
    return *one;
}

[[noreturn, gnu::noinline]] inline void fail(cudaError_t code = cudaErrorInvalidValue) { throw code; }

inline void require(bool holds, cudaError_t code = cudaErrorInvalidValue) {
    if (!holds) fail(code);
}

// For one call that is made of another.
inline void check(int code) { require(code == 0, cudaError_t(code)); }

// What a pointer of the program's points to.
template <class T> T& at(T* pointer) {
    require(pointer);
    return *pointer;
}

template <class T, class V> void tell(T* optional, const V& value) {
    if (optional) *optional = value;
}

inline uint64_t round_up(uint64_t number, uint64_t unit) { return (number + unit - 1) / unit * unit; }

struct ThisThread {
    cudaError_t last_error;
    unsigned depth;
    // Whether stream 0 means this thread's own stream in the present call.
    bool is_per_thread;
    bool has_used_runtime;
};
inline thread_local ThisThread this_thread;

// One thread at a time is in the library.
inline std::mutex turn;

struct Inside {
    [[gnu::noinline]] explicit Inside(bool is_runtime, bool is_per_thread = false) {
        if (this_thread.depth++ > 0) return;
        static int once = pthread_atfork([] { turn.lock(); }, [] { turn.unlock(); }, [] { turn.unlock(); });
        (void)once;
        turn.lock();
        this_thread.is_per_thread = is_per_thread;
        this_thread.has_used_runtime |= is_runtime;
    }
    [[gnu::noinline]] ~Inside() {
        if (--this_thread.depth == 0) turn.unlock();
    }
};

// For the program's callbacks, which may wait for its other threads.
struct Outside {
    ThisThread before = this_thread;
    Outside() { this_thread.depth = 0, turn.unlock(); }
    ~Outside() { turn.lock(), this_thread = before; }
};

[[gnu::noinline]] inline cudaError_t runtime_error(cudaError_t code) {
    if (this_thread.depth == 0) this_thread.last_error = code;
    return code;
}

// The driver has the runtime's codes, but for those between 9 and 99.
inline CUresult driver_error(cudaError_t code) {
    if (code == cudaErrorInvalidDeviceFunction) return CUDA_ERROR_INVALID_HANDLE;
    if (code >= cudaErrorInvalidConfiguration && code < cudaErrorNoDevice) return CUDA_ERROR_INVALID_VALUE;
    return CUresult(code);
}

#define DEFINE_CALL(Code, error, inside, name, parameters, ...) \
    extern "C" Code name parameters try {                       \
        Inside guard inside;                                    \
        __VA_ARGS__;                                            \
        return Code(0);                                         \
    } catch (cudaError_t thrown) {                              \
        return error(thrown);                                   \
    }

// With `--default-stream per-thread`, the headers add one of two suffixes to each call that uses a stream.
#define DEFINE_PER_THREAD(Code, error, is_runtime, name, parameters, ...)                \
    DEFINE_CALL(Code, error, (is_runtime, true), name##_ptsz, parameters, __VA_ARGS__)   \
    extern "C" [[gnu::alias(#name "_ptsz")]] Code name##_ptds parameters;

// Each takes a name, a list of parameters and statements.
#define RUNTIME(name, ...) DEFINE_CALL(cudaError_t, runtime_error, (true), name, __VA_ARGS__)
#define DRIVER(name, ...) DEFINE_CALL(CUresult, driver_error, (false), name, __VA_ARGS__)
#define RUNTIME_STREAMED(name, ...) \
    RUNTIME(name, __VA_ARGS__) DEFINE_PER_THREAD(cudaError_t, runtime_error, true, name, __VA_ARGS__)
#define DRIVER_STREAMED(name, ...) \
    DRIVER(name, __VA_ARGS__) DEFINE_PER_THREAD(CUresult, driver_error, false, name, __VA_ARGS__)

// For parameters that CUDA 13 added.
#if CUDART_VERSION >= 13000
#define SINCE_13(...) __VA_ARGS__,
#else
#define SINCE_13(...)
#endif

// Differs between processes too, which share warpsim's streams and events.
inline uint64_t fresh_id() {
    static uint32_t last;
    return uint64_t(getpid()) << 32 | ++last;
}

// Something that the program holds by a number, so that a stale handle gives an error and no crash.
template <class T, cudaError_t UNKNOWN = cudaErrorInvalidResourceHandle> struct Handled {
    const uint64_t id = fresh_id();

    Handled() { all()[id] = this; }
    Handled(const Handled&) = delete;
    ~Handled() { all().erase(id); }

    template <class Opaque> operator Opaque*() const { return reinterpret_cast<Opaque*>(id); }

    static T* find(const void* handle) {
        auto found = all().find(uint64_t(handle));
        return found == all().end() ? nullptr : static_cast<T*>(static_cast<Handled*>(found->second));
    }
    static T& of(const void* handle) {
        T* found = find(handle);
        require(found, UNKNOWN);
        return *found;
    }
    static std::vector<T*> each() {
        std::vector<T*> list;
        for (auto [id, one] : all()) list.push_back(static_cast<T*>(static_cast<Handled*>(one)));
        return list;
    }

private:
    struct All : std::map<uint64_t, void*> {};
    static std::map<uint64_t, void*>& all() { return the<All>(); }
};
