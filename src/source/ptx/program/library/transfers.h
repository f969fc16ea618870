// Carries out copies and fills. Every copy is a cudaMemcpy3DParms by now.
#pragma once
#include "arrays.h"

enum class Place { Pageable, Pinned, Device };

inline Place place_of(uint64_t address) {
    if (is_remote(address)) return Place::Device;
    Allocation* one = the<Memory>().find(pointer_to(address));
    return !one ? Place::Pageable : one->is_host() ? Place::Pinned : Place::Device;
}

// Mappings of cuMemMap may follow each other. An address that we do not know is the program's, or for warpsim to check.
inline void require_within_allocation(uint64_t address, uint64_t bytes) {
    require(address);
    Allocation* one = the<Memory>().find(pointer_to(address));
    if (!one || one->is_registered()) return;
    while (one && one->kind == Allocation::Virtual && address + bytes > one->address + one->bytes)
        one = the<Memory>().starting_at(pointer_to(one->address + one->bytes));
    require(one && bytes <= one->address + one->bytes - address);
}

inline uint64_t volume(cudaExtent size) { return size.width * size.height * size.depth; }

// Calls `move(y, z, bytes)` for each run of bytes that has no gap on either side.
template <class Move> void for_each_run(const Box& a, const Box& b, cudaExtent size, Move move) {
    for (const Box* box : {&a, &b})
        require_within_allocation(box->address, box->row(size.height - 1, size.depth - 1) + size.width - box->address);
    if (size.height == 1 || (a.pitch == size.width && b.pitch == size.width)) {
        size.width *= std::exchange(size.height, 1);
        if (a.slice_pitch == size.width && b.slice_pitch == size.width) size.width *= std::exchange(size.depth, 1);
    }
    for (size_t z = 0; z < size.depth; z++)
        for (size_t y = 0; y < size.height; y++) move(y, z, size.width);
}

inline void move_bytes(uint64_t to, uint64_t from, uint64_t bytes) {
    if (is_remote(to) && is_remote(from)) ask(text(R"({"copy":{"to":%lu,"from":%lu,"bytes":%lu}})", to, from, bytes));
    else if (is_remote(to))
        ask(text(R"({"write":{"address":%lu}})", to), {static_cast<char*>(pointer_to(from)), bytes});
    else if (is_remote(from)) ask(text(R"({"read":{"address":%lu,"bytes":%lu}})", from, bytes), {}, pointer_to(to));
    else memmove(pointer_to(to), pointer_to(from), bytes);
}

inline void take_time(uint64_t stream, const char* kind, uint64_t address, uint64_t bytes) {
    ask(text(R"({"transfer":{"stream":%lu,"kind":"%s","address":%lu,"bytes":%lu}})", stream, kind, address, bytes));
}

class Copy {
    Box to_{}, from_{};
    // The width is in bytes.
    cudaExtent size_;

    Box side(cudaArray_t handle, cudaPitchedPtr linear, cudaPos start) const {
        if (handle) {
            Array& array = Array::of(handle);
            require(!linear.ptr);
            linear = array.pitched(), start.x *= array.element_bytes;
            require(start.x + size_.width <= array.pitch && start.y + size_.height <= array.height &&
                    start.z + size_.depth <= array.depth);
        }
        require(linear.ptr);
        require(size_.height * size_.depth == 1 || size_.width <= linear.pitch, cudaErrorInvalidPitchValue);
        Box box{uint64_t(linear.ptr) + start.x, linear.pitch, linear.pitch * linear.ysize};
        box.address = box.row(start.y, start.z);
        return box;
    }

public:
    Place to = Place::Pageable, from = Place::Pageable;

    explicit Copy(const cudaMemcpy3DParms& given) : size_(given.extent) {
        require(unsigned(given.kind) <= cudaMemcpyDefault, cudaErrorInvalidMemcpyDirection);
        if (auto array = given.srcArray ? given.srcArray : given.dstArray)
            size_.width *= Array::of(array).element_bytes;
        if (volume(size_) == 0) return;
        to_ = side(given.dstArray, given.dstPtr, given.dstPos);
        from_ = side(given.srcArray, given.srcPtr, given.srcPos);
        to = place_of(to_.address), from = place_of(from_.address);
        bool is_within = given.kind == cudaMemcpyDeviceToDevice;
        require(to != Place::Pageable || !(is_within || given.kind == cudaMemcpyHostToDevice));
        require(from != Place::Pageable || !(is_within || given.kind == cudaMemcpyDeviceToHost));
    }

    void run(uint64_t stream) const {
        if (volume(size_) == 0) return;
        for_each_run(to_, from_, size_,
                     [&](size_t y, size_t z, size_t bytes) { move_bytes(to_.row(y, z), from_.row(y, z), bytes); });
        const char* kinds[3][3] = {{nullptr, nullptr, "pageable_to_device"},
                                   {nullptr, nullptr, "to_device"},
                                   {"pageable_to_host", "to_host", "within_device"}};
        if (const char* kind = kinds[int(from)][int(to)]) take_time(stream, kind, to_.address, volume(size_));
    }
};

inline void run_fill(const Fill& fill, uint64_t stream) {
    cudaExtent size = fill.size;
    size.width *= fill.element_bytes;
    if (volume(size) == 0) return;
    std::string_view pattern(reinterpret_cast<const char*>(&fill.value), fill.element_bytes);
    for_each_run(fill.to, fill.to, size, [&](size_t y, size_t z, size_t bytes) {
        uint64_t address = fill.to.row(y, z);
        auto local = static_cast<char*>(pointer_to(address));
        if (is_remote(address)) ask(text(R"({"fill":{"address":%lu,"bytes":%zu}})", address, bytes), pattern);
        else if (pattern.size() == 1) memset(local, pattern[0], bytes);
        else
            for (size_t done = 0; done < bytes; done += pattern.size()) pattern.copy(local + done, pattern.size());
    });
    take_time(stream, "fill", fill.to.address, volume(size));
}
