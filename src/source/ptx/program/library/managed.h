// Advice and prefetches for managed memory. No page moves, so they are only remembered for a program that asks.
#pragma once
#include "memory.h"

class Hints {
    struct Hint {
        uint64_t allocation;
        Pages pages;
        int attribute, value;
    };
    std::vector<Hint> hints_;

    static uint64_t managed(const void* pointer, size_t bytes) {
        Allocation& one = at(the<Memory>().find(pointer));
        require(one.is_managed() && bytes > 0 && bytes <= one.address + one.bytes - uint64_t(pointer));
        return one.id;
    }

public:
    // In place of cudaMemRangeAttributeAccessedBy, which has one answer for each processor.
    enum { ACCESSED_BY_DEVICE = -1, ACCESSED_BY_HOST = -2 };

    void set(const void* pointer, size_t bytes, int attribute, int value) {
        Hint hint{managed(pointer, bytes), Pages::around(uint64_t(pointer), bytes), attribute, value};
        auto is_hidden = [&](const Hint& old) {
            return old.attribute == attribute && hint.pages.start <= old.pages.start && old.pages.end <= hint.pages.end;
        };
        hints_.erase(std::remove_if(hints_.begin(), hints_.end(), is_hidden), hints_.end());
        hints_.push_back(hint);
    }

    // The value that all pages have, or else `none`.
    int get(const void* pointer, size_t bytes, int attribute, int none) const {
        uint64_t allocation = managed(pointer, bytes);
        Pages pages = Pages::around(uint64_t(pointer), bytes);
        int common = none;
        for (uint64_t page = pages.start; page < pages.end; page += page_bytes()) {
            int value = none;
            for (auto& hint : hints_)
                if (hint.allocation == allocation && hint.attribute == attribute && hint.pages.start <= page &&
                    page < hint.pages.end)
                    value = hint.value;
            if (page > pages.start && value != common) return none;
            common = value;
        }
        return common;
    }
};

#if CUDART_VERSION >= 13000
using Location = cudaMemLocation;
inline int processor(Location place) { return place.type == cudaMemLocationTypeDevice ? place.id : cudaCpuDeviceId; }
#else
using Location = int;
inline int processor(Location place) { return place; }
#endif

inline int checked_processor(Location place) {
    if (processor(place) != cudaCpuDeviceId) require_device(processor(place));
    return processor(place);
}

inline void advise(const void* pointer, size_t bytes, cudaMemoryAdvise advice, Location place) {
    auto set = [&](int attribute, int value) { the<Hints>().set(pointer, bytes, attribute, value); };
    switch (advice) {
    case cudaMemAdviseSetReadMostly:
    case cudaMemAdviseUnsetReadMostly:
        return set(cudaMemRangeAttributeReadMostly, advice == cudaMemAdviseSetReadMostly);
    case cudaMemAdviseSetPreferredLocation:
        return set(cudaMemRangeAttributePreferredLocation, checked_processor(place));
    case cudaMemAdviseUnsetPreferredLocation: return set(cudaMemRangeAttributePreferredLocation, cudaInvalidDeviceId);
    case cudaMemAdviseSetAccessedBy:
    case cudaMemAdviseUnsetAccessedBy:
        return set(checked_processor(place) == 0 ? Hints::ACCESSED_BY_DEVICE : Hints::ACCESSED_BY_HOST,
                   advice == cudaMemAdviseSetAccessedBy);
    default: fail();
    }
}

inline void describe_range(int* to, size_t count, cudaMemRangeAttribute which, const void* pointer, size_t bytes) {
    auto get = [&](int attribute, int none) { return the<Hints>().get(pointer, bytes, attribute, none); };
    require(to && count > 0);
    std::fill_n(to, count, cudaInvalidDeviceId);
    if (which == cudaMemRangeAttributeAccessedBy) {
        if (get(Hints::ACCESSED_BY_DEVICE, 0)) *to++ = 0, count--;
        if (get(Hints::ACCESSED_BY_HOST, 0) && count > 0) *to = cudaCpuDeviceId;
    } else if (which <= cudaMemRangeAttributeLastPrefetchLocation)
        *to = get(which, which == cudaMemRangeAttributeReadMostly ? 0 : cudaInvalidDeviceId);
    else lacking_feature("the type or id of a managed range's location");
}

RUNTIME(cudaMemAdvise, (const void* pointer, size_t bytes, cudaMemoryAdvise advice, Location place),
        advise(pointer, bytes, advice, place))
RUNTIME_STREAMED(cudaMemPrefetchAsync,
                 (const void* pointer, size_t bytes, Location place, SINCE_13(unsigned) cudaStream_t stream),
                 stream_of(stream);
                 the<Hints>().set(pointer, bytes, cudaMemRangeAttributeLastPrefetchLocation, checked_processor(place)))
RUNTIME_STREAMED(cudaStreamAttachMemAsync, (cudaStream_t stream, void* pointer, size_t, unsigned),
                 stream_of(stream), require(at(the<Memory>().find(pointer)).is_managed()))
RUNTIME(cudaMemRangeGetAttribute,
        (void* to, size_t size, cudaMemRangeAttribute which, const void* pointer, size_t bytes),
        describe_range(static_cast<int*>(to), size / sizeof(int), which, pointer, bytes))
RUNTIME(cudaMemRangeGetAttributes,
        (void** to, size_t* sizes, cudaMemRangeAttribute* which, size_t count, const void* pointer, size_t bytes),
        for (size_t i = 0; i < count; i++) check(cudaMemRangeGetAttribute(to[i], sizes[i], which[i], pointer, bytes)))
