// The ring through which warps hand their events to the host. `../event.rs` reads what `patches.cu` writes.
//
// An event is three words and a payload:
//   lanes:32 tag:20 kind:4 log2(width):3 reads:1 writes:1 first_is_strided:1 second_is_strided:1
//   pc
//   block:48 warp:6 payload_words:7
// The top bit of every word tells this lap from the last, so neither side needs a fence.
#pragma once
#include <cstdint>

constexpr uint64_t RING_WORDS = 1 << 22;
constexpr uint64_t LAP_BIT = 1ull << 63;
// A launch's tag rides in the low bits of its pointer to the Cursor, which spares a copy for each launch.
constexpr uint64_t TAGS = 1 << 20;
// The nodes of a graph all get one pointer, so they add their grid ids to this tag.
constexpr uint64_t GRAPH_TAG = TAGS / 2;

enum class Kind : uint64_t { Global, Shared, Local, AsyncCopy, Barrier, Exit, Bulk, Constants, Entry };

// In pinned host memory.
struct Ring {
    uint64_t words[RING_WORDS];
    uint64_t taken;
    // For each tag, where the arguments start and end in the constant bank.
    struct { uint16_t start, end; } arguments[TAGS];
};

// In device memory.
struct Cursor {
    unsigned long long reserved;
    // The latest value of `taken` that some warp has fetched.
    unsigned long long taken;
    Ring* ring;
    bool is_traced_node[TAGS - GRAPH_TAG];
};
