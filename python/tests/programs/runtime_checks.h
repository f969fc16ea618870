// For programs that check the CUDA runtime, and that must pass under warpsim and on a real GPU alike.
#pragma once
#include <cstdio>
#include <numeric>
#include <vector>

inline int failures;

#define EXPECT(...) ((__VA_ARGS__) ? 0 : (printf("%s:%d: %s\n", __FILE__, __LINE__, #__VA_ARGS__), ++failures))
#define GIVES(code, ...) gives(code, __VA_ARGS__, __FILE__, __LINE__, #__VA_ARGS__)
#define OK(...) GIVES(0, __VA_ARGS__)

inline void gives(int wanted, int got, const char* file, int line, const char* call) {
    if (got != wanted) printf("%s:%d: %s gave %d, not %d\n", file, line, call, got, wanted), failures++;
    if (got != 0) cudaGetLastError();
}

inline int verdict() {
    if (failures == 0) puts("passed");
    return failures > 0;
}

template <class T = int> std::vector<T> counting(size_t count, T first = 0) {
    std::vector<T> values(count);
    std::iota(values.begin(), values.end(), first);
    return values;
}

template <class T> std::vector<T> fetch(const T* device, size_t count) {
    std::vector<T> values(count);
    OK(cudaMemcpy(values.data(), device, count * sizeof(T), cudaMemcpyDefault));
    return values;
}

template <class T> T* upload(const std::vector<T>& values) {
    T* device = nullptr;
    OK(cudaMalloc(&device, values.size() * sizeof(T)));
    OK(cudaMemcpy(device, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
    return device;
}

static __global__ void add(int* values, int amount) { values[blockIdx.x * blockDim.x + threadIdx.x] += amount; }
