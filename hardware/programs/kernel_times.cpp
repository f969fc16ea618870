// Loaded through CUDA_INJECTION64_PATH, it writes each launch's duration in microseconds to the file KERNEL_TIMES.
#include <cupti.h>

#include <cstdio>
#include <cstdlib>
#include <map>

static std::map<uint64_t, double>& durations = *new std::map<uint64_t, double>;

static void give_buffer(uint8_t** buffer, size_t* size, size_t* most_records) {
    *buffer = static_cast<uint8_t*>(malloc(*size = 8 << 20));
    *most_records = 0;
}

static void take_buffer(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t size) {
    CUpti_Activity* record = nullptr;
    while (cuptiActivityGetNextRecord(buffer, size, &record) == CUPTI_SUCCESS) {
        auto* kernel = reinterpret_cast<CUpti_ActivityKernel9*>(record);
        durations[kernel->start] = (kernel->end - kernel->start) / 1e3;
    }
    free(buffer);
}

static void write_durations() {
    cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    FILE* file = fopen(getenv("KERNEL_TIMES"), "w");
    for (auto [start, microseconds] : durations) fprintf(file, "%f\n", microseconds);
    fclose(file);
}

extern "C" int InitializeInjection() {
    cuptiActivityRegisterCallbacks(give_buffer, take_buffer);
    cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    atexit(write_durations);
    return 1;
}
