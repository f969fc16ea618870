// Pages that both the program and warpsim map. They lie in one sparse file, each at the offset that equals its address.
#pragma once
#include <alloca.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "link.h"

inline uint64_t page_bytes() { return sysconf(_SC_PAGESIZE); }

struct Pages {
    uint64_t start, end;

    static Pages around(uint64_t address, uint64_t bytes) {
        return {address / page_bytes() * page_bytes(), round_up(address + bytes, page_bytes())};
    }
    void* pointer() const { return reinterpret_cast<void*>(start); }
    size_t bytes() const { return end - start; }
};

inline std::string path_of(int file) { return text("/proc/%d/fd/%d", getpid(), file); }

inline int new_memory_file(uint64_t bytes) {
    int file = memfd_create("warpsim", MFD_CLOEXEC);
    require(file >= 0 && ftruncate(file, bytes) == 0, cudaErrorMemoryAllocation);
    return file;
}

// Pages that the program shares with a file or another process would lose that tie if we moved them.
inline bool is_shared_elsewhere(Pages pages) {
    FILE* maps = fopen("/proc/self/maps", "re");
    if (!maps) return false;
    bool found = false;
    for (char line[4352], rights[5]; !found && fgets(line, sizeof line, maps);)
        if (Pages other; sscanf(line, "%lx-%lx %4s", &other.start, &other.end, rights) == 3)
            found = other.start < pages.end && pages.start < other.end && rights[3] == 's' &&
                    !strstr(line, "memfd:warpsim");
    fclose(maps);
    return found;
}

class HostPages {
    static constexpr int READ_WRITE = PROT_READ | PROT_WRITE, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS;
    int file_ = -1;
    pid_t process_ = 0;
    uint64_t reserved_ = 0;

    bool map(Pages pages) {
        return mmap(pages.pointer(), pages.bytes(), READ_WRITE, MAP_SHARED | MAP_FIXED, file(), pages.start) !=
               MAP_FAILED;
    }

    // The pages may be the stack's. What we write to it while they move must lie below them.
    template <class Move> [[gnu::noinline]] static bool below_the_callers_page(Move move) {
        *static_cast<volatile char*>(alloca(2 * page_bytes())) = 0;
        return move();
    }

public:
    int file() {
        if (process_ != getpid()) file_ = new_memory_file(1ul << 48), process_ = getpid();
        return file_;
    }

    // All processes share warpsim's addresses, so each tries a stretch of its own, above those of the device.
    Pages reserve(uint64_t bytes, uint64_t alignment = page_bytes()) {
        constexpr uint64_t FIRST = 88ul << 40, STRETCH = 1ul << 37, STRETCHES = 256;
        require(bytes < 1ul << 46, cudaErrorMemoryAllocation);
        bytes = round_up(bytes, page_bytes());
        auto hint = reinterpret_cast<void*>(FIRST + getpid() % STRETCHES * STRETCH + reserved_ % STRETCH);
        void* found = mmap(hint, bytes + alignment, PROT_NONE, ANONYMOUS | MAP_NORESERVE, -1, 0);
        require(found != MAP_FAILED, cudaErrorMemoryAllocation);
        reserved_ += bytes + alignment;
        uint64_t start = round_up(uint64_t(found), alignment), before = start - uint64_t(found);
        if (before) munmap(found, before);
        munmap(reinterpret_cast<void*>(start + bytes), alignment - before);
        return {start, start + bytes};
    }

    uint64_t allocate(uint64_t bytes) {
        Pages pages = reserve(bytes);
        require(map(pages), cudaErrorMemoryAllocation);
        return pages.start;
    }

    void discard(Pages pages) {
        fallocate(file(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, pages.start, pages.bytes());
    }

    // Moves pages of the program's into the file, and keeps their addresses and contents.
    void adopt(Pages pages) {
        file();
        require(below_the_callers_page([=] {
            for (uint64_t next = pages.start; next < pages.end;) {
                ssize_t written = pwrite(file_, reinterpret_cast<void*>(next), pages.end - next, next);
                if (written <= 0) return false;
                next += written;
            }
            return map(pages);
        }));
    }

    // Undoes `adopt`, but leaves the file as it is.
    static bool make_private(Pages pages) {
        return below_the_callers_page([=] {
            void* copy = mmap(nullptr, pages.bytes(), READ_WRITE, ANONYMOUS, -1, 0);
            if (copy == MAP_FAILED) return false;
            memcpy(copy, pages.pointer(), pages.bytes());
            return mremap(copy, pages.bytes(), pages.bytes(), MREMAP_MAYMOVE | MREMAP_FIXED, pages.pointer()) !=
                   MAP_FAILED;
        });
    }
};
