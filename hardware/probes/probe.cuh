// What the probes share: clocks, exact memory instructions, launch labels and the map of SMs.
#pragma once
#include <cuda_profiler_api.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <random>
#include <string>
#include <tuple>
#include <vector>

constexpr size_t KiB = 1 << 10, MiB = 1 << 20;
constexpr int LINE_WORDS = 32, MAX_SMS = 144;
// A block that asks for this much shared memory has its SM to itself.
constexpr int WHOLE_SM = 120 * KiB;

#define DEVICE __device__ __forceinline__
DEVICE unsigned sm_id() { unsigned v; asm volatile("mov.u32 %0, %%smid;" : "=r"(v)); return v; }
DEVICE unsigned cycles() { unsigned v; asm volatile("mov.u32 %0, %%clock;" : "=r"(v)::"memory"); return v; }
DEVICE unsigned long long nanoseconds() { unsigned long long v; asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(v)::"memory"); return v; }
DEVICE void pause(unsigned n) { for (unsigned start = cycles(); cycles() - start < n;) {} }
DEVICE unsigned load_l1(const unsigned* p) { unsigned v; asm volatile("ld.global.ca.u32 %0, [%1];" : "=r"(v) : "l"(p) : "memory"); return v; }
DEVICE unsigned load_l2(const unsigned* p) { unsigned v; asm volatile("ld.global.cg.u32 %0, [%1];" : "=r"(v) : "l"(p) : "memory"); return v; }
DEVICE void store(unsigned* p, unsigned v) { asm volatile("st.global.u32 [%0], %1;" ::"l"(p), "r"(v) : "memory"); }

// Reads the clock once `value` has arrived: a store to shared memory cannot issue before that.
DEVICE unsigned cycles_after(unsigned value) {
    [[maybe_unused]] __shared__ volatile unsigned sink;
    sink = value;
    return cycles();
}
// Keeps a result alive without a store that counters would see.
DEVICE void keep(unsigned value, unsigned* anywhere) { if (value == 0x9e3779b9) *anywhere = value; }

inline void finish() {
    cudaError_t error = cudaDeviceSynchronize();
    if (error == cudaSuccess) error = cudaGetLastError();
    if (error != cudaSuccess) fprintf(stderr, "%s\n", cudaGetErrorString(error)), exit(1);
}
template <class T = unsigned> T* zeros(size_t n) {
    T* p = nullptr;
    cudaMalloc(&p, n * sizeof(T));
    cudaMemset(p, 0, n * sizeof(T));
    finish();
    return p;
}
template <class T> T* upload(const std::vector<T>& host) {
    T* p = zeros<T>(host.size());
    cudaMemcpy(p, host.data(), host.size() * sizeof(T), cudaMemcpyHostToDevice);
    return p;
}
template <class T> std::vector<T> download(const T* p, size_t n) {
    finish();
    std::vector<T> host(n);
    cudaMemcpy(host.data(), p, n * sizeof(T), cudaMemcpyDeviceToHost);
    return host;
}
template <class T> T quantile(std::vector<T> v, double q) {
    if (v.empty()) return {};
    std::sort(v.begin(), v.end());
    return v[size_t(q * (v.size() - 1))];
}
template <class T> double mean(const std::vector<T>& v) { return std::accumulate(v.begin(), v.end(), 0.0) / std::max<size_t>(v.size(), 1); }
template <class Kernel> void allow_shared(Kernel kernel, int bytes = 220 * KiB) {
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
}
inline int sm_count() {
    int n;
    cudaDeviceGetAttribute(&n, cudaDevAttrMultiProcessorCount, 0);
    return n;
}
inline std::string label(const char* format, ...) {
    char text[200];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return text;
}
// Profiles one launch. run.sh pairs the labels with the counters by their order.
template <class Launch> void counted(const std::string& name, Launch launch) {
    printf("launch %s\n", name.c_str());
    cudaProfilerStart();
    launch();
    finish();
    cudaProfilerStop();
}

__global__ void note_sm(int* sm) {
    if (threadIdx.x == 0) sm[blockIdx.x] = sm_id();
    pause(2000 + blockIdx.x * 7919 % 3000);
}
// The SMs of each GPC, in order of their ids. A cluster never leaves its GPC, so overlapping clusters reveal them.
inline std::vector<std::vector<int>> find_gpcs() {
    const int blocks = 8400;
    std::vector<int> root(sm_count());
    std::iota(root.begin(), root.end(), 0);
    int* sm = zeros<int>(blocks);
    for (unsigned size : {3, 4, 5, 7, 8}) {
        cudaLaunchAttribute cluster{cudaLaunchAttributeClusterDimension};
        cluster.val.clusterDim = {size, 1, 1};
        cudaLaunchConfig_t config{blocks, 1024, 0, nullptr, &cluster, 1};
        cudaLaunchKernelEx(&config, note_sm, sm);
        auto seen = download(sm, blocks);
        for (int b = 0; b < blocks; b++) {
            int x = root[seen[b]], y = root[seen[b - b % size]];
            std::replace(root.begin(), root.end(), std::max(x, y), std::min(x, y));
        }
    }
    std::vector<std::vector<int>> gpcs(root.size());
    for (size_t s = 0; s < root.size(); s++) gpcs[root[s]].push_back(s);
    gpcs.erase(std::remove(gpcs.begin(), gpcs.end(), std::vector<int>{}), gpcs.end());
    return gpcs;
}

__global__ void time_atomics(unsigned* data, unsigned sm, int count, int stride, unsigned* latency) {
    if (sm_id() != sm) return;
    for (int i = 0; i < count; i++) {
        unsigned best = ~0u;
        for (int repeat = 0; repeat < 3; repeat++) {
            unsigned start = cycles();
            best = min(best, cycles_after(atomicExch(data + size_t(i) * stride, 0)) - start);
        }
        latency[i] = best;
    }
}
// An atomic always travels to the line's home slice, so its latency tells the near partition from the far one.
inline std::vector<unsigned> home_latencies(unsigned* data, int sm, int count, int stride) {
    unsigned* latency = zeros(count);
    allow_shared(time_atomics);
    time_atomics<<<sm_count(), 1, WHOLE_SM>>>(data, sm, count, stride, latency);
    auto result = download(latency, count);
    cudaFree(latency);
    return result;
}
inline std::vector<int> far_from(unsigned* data, int sm, int count, int stride) {
    auto latency = home_latencies(data, sm, count, stride);
    double middle = (quantile(latency, 0.1) + quantile(latency, 0.9)) / 2.0;
    std::vector<int> far;
    for (unsigned l : latency) far.push_back(l > middle);
    return far;
}
// 0 for the SMs on the L2 partition of SM 0, else 1.
inline std::vector<int> find_partitions() {
    const int count = 64, stride = 1056;
    unsigned* data = zeros(count * stride);
    auto reference = far_from(data, 0, count, stride);
    std::vector<int> side;
    for (int sm = 0; sm < sm_count(); sm++) {
        auto far = far_from(data, sm, count, stride);
        side.push_back(std::inner_product(far.begin(), far.end(), reference.begin(), 0, std::plus<>(), std::not_equal_to<>()) > count / 2);
    }
    return side;
}
