// The many ways to ask for a copy or a fill.
#pragma once
#include "transfers.h"

using Parameters3D = cudaMemcpy3DParms;

inline Parameters3D rows(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height,
                         cudaMemcpyKind kind) {
    require(width <= to_pitch && width <= from_pitch, cudaErrorInvalidPitchValue);
    Parameters3D copy{};
    copy.dstPtr = {to, to_pitch, width, height}, copy.srcPtr = {const_cast<void*>(from), from_pitch, width, height};
    copy.extent = {width, height, 1}, copy.kind = kind;
    return copy;
}

inline Parameters3D linear(void* to, const void* from, size_t bytes, cudaMemcpyKind kind = cudaMemcpyDefault) {
    return rows(to, bytes, from, bytes, bytes, 1, kind);
}

inline void* within_symbol(const void* symbol, size_t offset, size_t bytes) {
    Allocation variable = variable_of(symbol);
    require(offset <= variable.bytes && bytes <= variable.bytes - offset);
    return pointer_to(variable.address + offset);
}

inline Parameters3D to_symbol(const void* symbol, const void* from, size_t bytes, size_t offset, cudaMemcpyKind kind) {
    require(kind != cudaMemcpyHostToHost && kind != cudaMemcpyDeviceToHost, cudaErrorInvalidMemcpyDirection);
    return linear(within_symbol(symbol, offset, bytes), from, bytes, kind);
}

inline Parameters3D from_symbol(void* to, const void* symbol, size_t bytes, size_t offset, cudaMemcpyKind kind) {
    require(kind != cudaMemcpyHostToHost && kind != cudaMemcpyHostToDevice, cudaErrorInvalidMemcpyDirection);
    return linear(to, within_symbol(symbol, offset, bytes), bytes, kind);
}

// `x` and `width` are in bytes.
inline void* within_array(const void* handle, size_t x, size_t y, size_t width, size_t height = 0) {
    Array& array = Array::of(handle);
    // Without a height, the bytes run on from row to row.
    require(height ? x + width <= array.pitch && y + height <= array.height
                   : y * array.pitch + x + width <= array.pitch * array.height);
    return pointer_to(array.memory.address + y * array.pitch + x);
}

inline Parameters3D to_array(cudaArray_t array, size_t x, size_t y, const void* from, size_t pitch, size_t width,
                             size_t height, cudaMemcpyKind kind) {
    return rows(within_array(array, x, y, width, height), Array::of(array).pitch, from, pitch, width, height, kind);
}

inline Parameters3D from_array(void* to, size_t pitch, cudaArray_const_t array, size_t x, size_t y, size_t width,
                               size_t height, cudaMemcpyKind kind) {
    return rows(to, pitch, within_array(array, x, y, width, height), Array::of(array).pitch, width, height, kind);
}

inline Parameters3D to_peer(const cudaMemcpy3DPeerParms& p) {
    require_device(p.srcDevice | p.dstDevice);
    return {p.srcArray, p.srcPos, p.srcPtr, p.dstArray, p.dstPos, p.dstPtr, p.extent, cudaMemcpyDefault};
}

inline Parameters3D to_peer(void* to, int to_device, const void* from, int from_device, size_t bytes) {
    require_device(to_device | from_device);
    return linear(to, from, bytes);
}

inline Work copy_work(const Parameters3D& copy) {
    require_device(), Copy{copy};
    return Work::with(cudaGraphNodeTypeMemcpy, &Work::copy, copy);
}

// As in CUDA, the host waits for neither kind of call within the device, and for both when they write pageable memory.
inline void submit_copy(const Parameters3D& given, cudaStream_t handle, bool blocks) {
    Stream& stream = stream_of(handle);
    stream.submit(copy_work(given));
    Copy copy(given);
    if (volume(given.extent) == 0) return;
    if (blocks ? copy.to != Place::Device || copy.from != Place::Device : copy.to == Place::Pageable && !stream.capture)
        stream.await();
    // The host reads managed memory without a call.
    else if (blocks && given.dstPtr.ptr && !is_remote(uint64_t(given.dstPtr.ptr))) stream.await();
}

inline Work fill_work(const Fill& fill) {
    unsigned element = fill.element_bytes;
    require_device(), require(element == 1 || element == 2 || element == 4);
    if (volume(fill.size) > 0) {
        require(place_of(fill.to.address) != Place::Pageable && fill.to.address % element == 0);
        require(fill.size.height * fill.size.depth == 1 || fill.size.width * element <= fill.to.pitch);
    }
    return Work::with(cudaGraphNodeTypeMemset, &Work::fill, fill);
}

inline void submit_fill(const Fill& fill, cudaStream_t stream, bool) { stream_of(stream).submit(fill_work(fill)); }

inline Fill byte_fill(void* to, size_t pitch, size_t slice_rows, int value, cudaExtent size) {
    return {{uint64_t(to), pitch, pitch * slice_rows}, size, uint8_t(value), 1};
}

#define LISTED(...) __VA_ARGS__
// A call and its twin that takes a stream.
#define TWINS(DEFINE, submit, name, async_name, parameters, ...)   \
    DEFINE(name, parameters, submit(__VA_ARGS__, nullptr, true))   \
    DEFINE(async_name, (LISTED parameters, cudaStream_t stream), submit(__VA_ARGS__, stream, false))
#define COPY(name, ...) TWINS(RUNTIME_STREAMED, submit_copy, name, name##Async, __VA_ARGS__)
#define FILL(name, ...) TWINS(RUNTIME_STREAMED, submit_fill, name, name##Async, __VA_ARGS__)

COPY(cudaMemcpy, (void* to, const void* from, size_t bytes, cudaMemcpyKind kind), linear(to, from, bytes, kind))
COPY(cudaMemcpy2D,
     (void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height, cudaMemcpyKind kind),
     rows(to, to_pitch, from, from_pitch, width, height, kind))
COPY(cudaMemcpy3D, (const Parameters3D* copy), at(copy))
COPY(cudaMemcpyPeer, (void* to, int to_device, const void* from, int from_device, size_t bytes),
     to_peer(to, to_device, from, from_device, bytes))
COPY(cudaMemcpy3DPeer, (const cudaMemcpy3DPeerParms* copy), to_peer(at(copy)))
COPY(cudaMemcpyToSymbol, (const void* symbol, const void* from, size_t bytes, size_t offset, cudaMemcpyKind kind),
     to_symbol(symbol, from, bytes, offset, kind))
COPY(cudaMemcpyFromSymbol, (void* to, const void* symbol, size_t bytes, size_t offset, cudaMemcpyKind kind),
     from_symbol(to, symbol, bytes, offset, kind))
COPY(cudaMemcpyToArray, (cudaArray_t to, size_t x, size_t y, const void* from, size_t bytes, cudaMemcpyKind kind),
     linear(within_array(to, x, y, bytes), from, bytes, kind))
COPY(cudaMemcpyFromArray, (void* to, cudaArray_const_t from, size_t x, size_t y, size_t bytes, cudaMemcpyKind kind),
     linear(to, within_array(from, x, y, bytes), bytes, kind))
COPY(cudaMemcpy2DToArray,
     (cudaArray_t to, size_t x, size_t y, const void* from, size_t pitch, size_t width, size_t height,
      cudaMemcpyKind kind),
     to_array(to, x, y, from, pitch, width, height, kind))
COPY(cudaMemcpy2DFromArray,
     (void* to, size_t pitch, cudaArray_const_t from, size_t x, size_t y, size_t width, size_t height,
      cudaMemcpyKind kind),
     from_array(to, pitch, from, x, y, width, height, kind))
RUNTIME_STREAMED(cudaMemcpyArrayToArray,
                 (cudaArray_t to, size_t to_x, size_t to_y, cudaArray_const_t from, size_t x, size_t y, size_t bytes,
                  cudaMemcpyKind kind),
                 check(cudaMemcpyToArray(to, to_x, to_y, within_array(from, x, y, bytes), bytes, kind)))
RUNTIME_STREAMED(cudaMemcpy2DArrayToArray,
                 (cudaArray_t to, size_t to_x, size_t to_y, cudaArray_const_t from, size_t x, size_t y, size_t width,
                  size_t height, cudaMemcpyKind kind),
                 void* start = within_array(from, x, y, width, height);
                 check(cudaMemcpy2DToArray(to, to_x, to_y, start, Array::of(from).pitch, width, height, kind)))
#if CUDART_VERSION >= 13000
RUNTIME_STREAMED(cudaMemcpyBatchAsync,
                 (void* const* to, const void* const* from, const size_t* bytes, size_t count, cudaMemcpyAttributes*,
                  size_t*, size_t, cudaStream_t stream),
                 require(to && from && bytes);
                 for (size_t i = 0; i < count; i++) submit_copy(linear(to[i], from[i], bytes[i]), stream, false))
#endif

FILL(cudaMemset, (void* to, int value, size_t bytes), byte_fill(to, bytes, 1, value, {bytes, 1, 1}))
FILL(cudaMemset2D, (void* to, size_t pitch, int value, size_t width, size_t height),
     byte_fill(to, pitch, height, value, {width, height, 1}))
FILL(cudaMemset3D, (cudaPitchedPtr to, int value, cudaExtent size), byte_fill(to.ptr, to.pitch, to.ysize, value, size))
