// All memory that the program has from us.
#pragma once
#include "host_pages.h"
#include "properties.h"

// Such addresses mean nothing in this process.
inline bool is_remote(uint64_t address) { return address >> 40 == 3 || (address >> 40 >= 16 && address >> 40 < 84); }

inline void* pointer_to(uint64_t address) { return reinterpret_cast<void*>(address); }

struct Usage {
    uint64_t now = 0, high = 0;
    void add(int64_t bytes) { high = std::max(high, now += bytes); }
};

struct Allocation {
    enum Kind {
        Device,
        Managed,
        Pinned,
        Registered,
        // Registered, but out of the reach of kernels.
        RegisteredShared,
        // Another process owns it.
        Imported,
        // These belong to a module, an array, a graph or cuMemCreate.
        Variable,
        ManagedVariable,
        Internal,
        Virtual,
    } kind;
    uint64_t address, bytes;
    unsigned flags = 0;
    std::shared_ptr<Usage> pool = nullptr;
    uint64_t id = fresh_id();

    bool is_managed() const { return kind == Managed || kind == ManagedVariable; }
    bool is_registered() const { return kind == Registered || kind == RegisteredShared; }
    bool is_host() const { return kind == Pinned || is_registered(); }
};

class Memory {
    std::map<uint64_t, Allocation> all_;

    void share(uint64_t address, uint64_t bytes) {
        std::string file = path_of(the<HostPages>().file());
        ask(text(R"({"map":{"address":%lu,"bytes":%lu,"file":"%s"}})", address, bytes, file.c_str()));
    }

    void return_pages(const Allocation& gone) {
        Pages pages = Pages::around(gone.address, gone.bytes);
        if (gone.kind == Allocation::Registered) {
            if (overlaps(pages.start, page_bytes())) pages.start += page_bytes();
            if (overlaps(pages.end - page_bytes(), page_bytes())) pages.end -= page_bytes();
            if (pages.start >= pages.end || !HostPages::make_private(pages)) return;
        } else munmap(pages.pointer(), pages.bytes());
        the<HostPages>().discard(pages);
    }

public:
    Memory() {
        // Registered pages hold some of the program's heap, which a child must not share.
        pthread_atfork(nullptr, nullptr, [] {
            for (auto& [address, one] : the<Memory>().all_)
                if (one.kind == Allocation::Registered) HostPages::make_private(Pages::around(address, one.bytes));
        });
    }

    Allocation* overlaps(uint64_t address, uint64_t bytes) {
        auto next = all_.lower_bound(address + bytes);
        if (next == all_.begin()) return nullptr;
        Allocation& last = (--next)->second;
        return last.address + last.bytes > address ? &last : nullptr;
    }
    Allocation* find(const void* pointer) { return overlaps(uint64_t(pointer), 1); }
    Allocation* starting_at(const void* pointer) {
        auto found = all_.find(uint64_t(pointer));
        return found == all_.end() ? nullptr : &found->second;
    }

    Allocation& add(const Allocation& one) { return all_.insert_or_assign(one.address, one).first->second; }

    Allocation& on_device(uint64_t bytes, Allocation::Kind kind = Allocation::Device) {
        return add({kind, ask(text(R"({"allocate":{"bytes":%lu}})", bytes))["address"], bytes});
    }

    Allocation& on_host(uint64_t bytes, Allocation::Kind kind, unsigned flags = 0) {
        require_device(), require_sound_device();
        Allocation one{kind, the<HostPages>().allocate(bytes), bytes, flags};
        try {
            share(one.address, bytes);
        } catch (cudaError_t) {
            return_pages(one);
            throw;
        }
        return add(one);
    }

    void adopt(uint64_t address, uint64_t bytes, unsigned flags) {
        require_device(), require(address && bytes && !is_remote(address));
        if (Allocation* other = overlaps(address, bytes))
            fail(other->is_registered() ? cudaErrorHostMemoryAlreadyRegistered : cudaErrorInvalidValue);
        Pages pages = Pages::around(address, bytes);
        bool stays = is_shared_elsewhere(pages);
        if (!stays) the<HostPages>().adopt(pages), share(address, bytes);
        add({stays ? Allocation::RegisteredShared : Allocation::Registered, address, bytes, flags});
    }

    // Never fails, since destructors call it.
    void release(uint64_t address) try {
        auto entry = all_.extract(address);
        if (!entry) return;
        const Allocation& gone = entry.mapped();
        if (gone.pool) gone.pool->add(-gone.bytes);
        using A = Allocation;
        if (gone.kind == A::Imported || gone.kind == A::Variable || gone.kind == A::RegisteredShared) return;
        the<Link>().exchange(text(R"({"free":{"address":%lu}})", address));
        if (!is_remote(address) && gone.kind != A::Virtual) return_pages(gone);
    } catch (cudaError_t) {
    }

    // The program's code holds the addresses of managed variables for good.
    void release_all() {
        for (auto next = all_.begin(); next != all_.end();)
            if (auto [address, one] = *next++; one.kind != Allocation::ManagedVariable) release(address);
    }
};

// Device memory that the library holds for itself.
struct Owned {
    const uint64_t address, id = the<Memory>().starting_at(pointer_to(address))->id;
    explicit Owned(uint64_t bytes) : address(the<Memory>().on_device(bytes, Allocation::Internal).address) {}
    Owned(const Owned&) = delete;
    // A reset may have freed it, and the address may be another's by now.
    ~Owned() {
        Allocation* one = the<Memory>().starting_at(pointer_to(address));
        if (one && one->id == id) the<Memory>().release(address);
    }
};

// What a graph's node allocates. It keeps its address from one launch to the next.
struct GraphMemory : Owned {
    const uint64_t bytes;
    explicit GraphMemory(uint64_t bytes) : Owned(bytes), bytes(bytes) {}
};

// The allocations that graphs have made and nobody has freed.
struct LiveGraphMemory {
    std::map<uint64_t, std::shared_ptr<GraphMemory>> all;
    Usage used, reserved;

    void add(const std::shared_ptr<GraphMemory>& memory) {
        require(all.emplace(memory->address, memory).second);
        used.add(memory->bytes);
        if (used.now > reserved.now) reserved.add(used.now - reserved.now);
    }
    bool remove(uint64_t address) {
        auto entry = all.extract(address);
        if (entry) used.add(-entry.mapped()->bytes);
        return bool(entry);
    }
};

inline void free_device_memory(void* pointer) {
    if (!pointer || the<LiveGraphMemory>().remove(uint64_t(pointer))) return;
    Allocation& one = at(the<Memory>().starting_at(pointer));
    require(one.kind == Allocation::Device || one.kind == Allocation::Managed || one.kind == Allocation::Imported ||
            one.pool);
    the<Memory>().release(one.address);
}
