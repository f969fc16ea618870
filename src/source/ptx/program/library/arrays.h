// CUDA arrays, which are linear memory here: rows without padding, and slices, layers or cube faces one after another.
#pragma once
#include "memory.h"

struct Format {
    cudaChannelFormatKind kind;
    int channels, bits;

    explicit Format(const cudaChannelFormatDesc& given)
        : kind(given.f), channels(given.w ? 4 : given.y ? 2 : 1), bits(given.x) {
        if (kind > cudaChannelFormatKindNone) lacking_feature("a planar, packed or block-compressed texture format");
        int second = channels > 1 ? bits : 0, rest = channels > 2 ? bits : 0;
        bool is_even = given.y == second && given.z == rest && given.w == rest;
        bool is_known = bits == 32 || bits == 16 || (bits == 8 && kind != cudaChannelFormatKindFloat);
        require(is_even && is_known && kind != cudaChannelFormatKindNone, cudaErrorInvalidChannelDescriptor);
    }
    size_t bytes() const { return channels * bits / 8; }
};

struct Array : Handled<Array> {
    const cudaChannelFormatDesc format;
    // As the program gave it, with zeros for the dimensions that it lacks.
    const cudaExtent extent;
    const unsigned flags;
    const size_t element_bytes = Format(format).bytes(), pitch = product(extent.width, element_bytes);
    const size_t height = std::max<size_t>(extent.height, 1), depth = std::max<size_t>(extent.depth, 1);
    const Owned memory{product(pitch, product(height, depth))};

    Array(const cudaChannelFormatDesc& format, cudaExtent extent, unsigned flags)
        : format(format), extent(checked(extent, flags)), flags(flags) {}

    cudaPitchedPtr pitched() const { return {pointer_to(memory.address), pitch, pitch, height}; }

    static cudaExtent checked(cudaExtent extent, unsigned flags) {
        if (flags & (cudaArraySparse | cudaArrayDeferredMapping)) lacking_feature("a sparse or unmapped CUDA array");
        require(extent.width > 0 && (flags & cudaArrayLayered ? extent.depth > 0 : extent.height > 0 || !extent.depth));
        if (flags & cudaArrayCubemap)
            require(extent.width == extent.height && extent.depth > 0 && extent.depth % 6 == 0);
        return extent;
    }
};

struct Mipmap : Handled<Mipmap> {
    std::vector<std::unique_ptr<Array>> levels;

    Mipmap(const cudaChannelFormatDesc& format, cudaExtent extent, unsigned count, unsigned flags) {
        auto halve = [](size_t& size) { return size > 1 && (size /= 2); };
        for (bool is_smaller = true; is_smaller && levels.size() < std::max(count, 1u);) {
            levels.emplace_back(new Array(format, extent, flags));
            is_smaller = halve(extent.width) | halve(extent.height);
            if (!(flags & (cudaArrayLayered | cudaArrayCubemap))) is_smaller |= halve(extent.depth);
        }
    }
};

extern "C" cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w, cudaChannelFormatKind kind) {
    return {x, y, z, w, kind};
}

RUNTIME(cudaMalloc3DArray, (cudaArray_t* to, const cudaChannelFormatDesc* format, cudaExtent extent, unsigned flags),
        at(to) = *new Array(at(format), extent, flags))
RUNTIME(cudaMallocArray,
        (cudaArray_t* to, const cudaChannelFormatDesc* format, size_t width, size_t height, unsigned flags),
        check(cudaMalloc3DArray(to, format, {width, height, 0}, flags)))
RUNTIME(cudaFreeArray, (cudaArray_t array),
        if (array) await_device();
        for (Mipmap* mipmap : Mipmap::each())
            for (auto& level : mipmap->levels) require(level->id != uint64_t(array));
        if (array) delete &Array::of(array))
RUNTIME(cudaGetChannelDesc, (cudaChannelFormatDesc* to, cudaArray_const_t array), at(to) = Array::of(array).format)
RUNTIME(cudaArrayGetInfo, (cudaChannelFormatDesc* format, cudaExtent* extent, unsigned* flags, cudaArray_t handle),
        Array& array = Array::of(handle);
        tell(format, array.format), tell(extent, array.extent), tell(flags, array.flags))
RUNTIME(cudaMallocMipmappedArray,
        (cudaMipmappedArray_t* to, const cudaChannelFormatDesc* format, cudaExtent extent, unsigned levels,
         unsigned flags),
        at(to) = *new Mipmap(at(format), extent, levels, flags))
RUNTIME(cudaGetMipmappedArrayLevel, (cudaArray_t* to, cudaMipmappedArray_const_t mipmap, unsigned level),
        auto& levels = Mipmap::of(mipmap).levels;
        require(level < levels.size());
        at(to) = *levels[level])
RUNTIME(cudaFreeMipmappedArray, (cudaMipmappedArray_t mipmap), if (mipmap) await_device(), delete &Mipmap::of(mipmap))
