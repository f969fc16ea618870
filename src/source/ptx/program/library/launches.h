// Launches, and what programs ask and set about kernels.
#pragma once
#include "streams.h"

constexpr unsigned PORTABLE_CLUSTER_BLOCKS = 8;

// `extra` is the driver's way to pass all parameters in one buffer.
inline std::string packed(const Kernel::Loaded& kernel, void** arguments, void** extra) {
    std::string bytes;
    for (auto [offset, size] : kernel.parameters) bytes.resize(std::max(bytes.size(), offset + size));
    if (arguments || !extra) {
        for (auto [offset, size] : kernel.parameters) memcpy(&bytes[offset], at(arguments), size), arguments++;
        return bytes;
    }
    const void* buffer = nullptr;
    size_t size = 0;
    for (; *extra != CU_LAUNCH_PARAM_END; extra += 2)
        if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = extra[1];
        else if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE) size = *static_cast<size_t*>(extra[1]);
    require(buffer || bytes.empty());
    if (buffer) memcpy(bytes.data(), buffer, std::min(size, bytes.size()));
    return bytes;
}

inline Work kernel_work(const void* function, dim3 grid, dim3 block, size_t shared_bytes, void** arguments,
                        void** extra = nullptr, const Attributes& attributes = {}) {
    Kernel& kernel = kernel_of(function);
    require(shared_bytes <= size_t(kernel.load().attributes.maxDynamicSharedSizeBytes));
    Work work(cudaGraphNodeTypeKernel);
    work.launch = {kernel, grid, block, unsigned(shared_bytes), packed(kernel.load(), arguments, extra), attributes};
    return work;
}

inline Attributes attributes_in(const cudaLaunchAttribute* list, unsigned count) {
    Attributes attributes;
    for (unsigned i = 0; i < count; i++) attributes[(&at(list))[i].id] = list[i].val;
    return attributes;
}

inline cudaLaunchAttributeValue attribute(const Attributes& attributes, cudaLaunchAttributeID which) {
    auto found = attributes.find(which);
    return found == attributes.end() ? cudaLaunchAttributeValue{} : found->second;
}

inline Attributes cooperative() {
    Attributes attributes;
    attributes[cudaLaunchAttributeCooperative].cooperative = 1;
    return attributes;
}

// All zeros if there are no clusters.
inline dim3 cluster_of(const Kernel::Loaded& kernel, const Attributes& attributes) {
    auto& own = kernel.attributes;
    auto given = attribute(attributes, cudaLaunchAttributeClusterDimension).clusterDim;
    dim3 cluster(given.x, given.y, given.z);
    if (cluster.x == 0) cluster = dim3(own.requiredClusterWidth, own.requiredClusterHeight, own.requiredClusterDepth);
    require(cluster.x * cluster.y * cluster.z <= PORTABLE_CLUSTER_BLOCKS || own.nonPortableClusterSizeAllowed,
            cudaErrorInvalidClusterSize);
    return cluster;
}

inline void run_launch(const Launch& launch, uint64_t stream) {
    auto& kernel = Kernel::of(launch.kernel).load();
    auto sizes = [](dim3 size) { return text("[%u,%u,%u]", size.x, size.y, size.z); };
    auto given = [&](cudaLaunchAttributeID which) { return attribute(launch.attributes, which); };
    dim3 cluster = cluster_of(kernel, launch.attributes);
    flush_output();
    Reply reply = ask(
        text(R"({"launch":{"kernel":%lu,"grid":%s,"block":%s,"cluster":%s,"shared_bytes":%u,"stream":%lu,)"
             R"("cooperative":%s,"dependent":%s}})",
             kernel.number, sizes(launch.grid).c_str(), sizes(launch.block).c_str(),
             cluster.x ? sizes(cluster).c_str() : "null", launch.shared_bytes, stream,
             truth(given(cudaLaunchAttributeCooperative).cooperative),
             truth(given(cudaLaunchAttributeProgrammaticStreamSerialization).programmaticStreamSerializationAllowed)),
        launch.parameters);
    if (reply["output"] > 0) process_with_output = getpid();
    failure.code = cudaError_t(reply["failure"]);
    // These may fire before the kernel ends, but need not.
    for (cudaEvent_t event : {given(cudaLaunchAttributeProgrammaticEvent).programmaticEvent.event,
                              given(cudaLaunchAttributeLaunchCompletionEvent).launchCompletionEvent.event})
        if (event) run(Work::record(event), stream);
}

inline Reply occupancy(Kernel& kernel, int threads, size_t shared_bytes, unsigned cluster_blocks = 0) {
    auto& loaded = kernel.load();
    require(threads > 0);
    if (threads > loaded.attributes.maxThreadsPerBlock) return {};
    if (shared_bytes > size_t(loaded.attributes.maxDynamicSharedSizeBytes)) return {};
    std::string cluster = cluster_blocks ? text("%u", cluster_blocks) : "null";
    return ask(text(R"({"occupancy":{"kernel":%lu,"threads":%d,"shared_bytes":%zu,"cluster_blocks":%s}})",
                    loaded.number, threads, shared_bytes, cluster.c_str()));
}

inline int active_clusters(Kernel& kernel, const cudaLaunchConfig_t& launch, unsigned blocks) {
    dim3 block = launch.blockDim;
    return occupancy(kernel, block.x * block.y * block.z, launch.dynamicSmemBytes, blocks)["clusters"];
}

inline size_t available_shared_bytes(Kernel& kernel, unsigned blocks, int threads) {
    require(occupancy(kernel, threads, 0)["blocks"] >= blocks);
    size_t fits = 0, too_much = kernel.load().attributes.maxDynamicSharedSizeBytes + 1;
    while (fits + 1 < too_much) {
        size_t middle = (fits + too_much) / 2;
        (occupancy(kernel, threads, middle)["blocks"] >= blocks ? fits : too_much) = middle;
    }
    return fits;
}

// The driver's and the runtime's attributes have the same numbers.
inline int& settable_attribute(cudaFuncAttributes& a, int which) {
    int* fields[] = {&a.maxDynamicSharedSizeBytes,     &a.preferredShmemCarveout,
                     &a.clusterDimMustBeSet,           &a.requiredClusterWidth,
                     &a.requiredClusterHeight,         &a.requiredClusterDepth,
                     &a.nonPortableClusterSizeAllowed, &a.clusterSchedulingPolicyPreference};
    unsigned index = which - cudaFuncAttributeMaxDynamicSharedMemorySize;
    require(index < std::size(fields));
    return *fields[index];
}

inline void set_attribute(Kernel::Loaded& kernel, int which, int value) {
    if (which == cudaFuncAttributeMaxDynamicSharedMemorySize)
        require(value >= 0 && value + kernel.attributes.sharedSizeBytes <= properties().sharedMemPerBlockOptin);
    if (which == cudaFuncAttributePreferredSharedMemoryCarveout) require(value >= -1 && value <= 100);
    if (which >= cudaFuncAttributeRequiredClusterWidth && which <= cudaFuncAttributeRequiredClusterDepth)
        require(!kernel.declares_cluster, cudaErrorNotPermitted);
    settable_attribute(kernel.attributes, which) = value;
}

// What stands between <<< and >>>. The arguments of a launch may hold another.
struct Configuration {
    dim3 grid, block;
    size_t shared_bytes;
    cudaStream_t stream;
    Configuration* outer;
};
inline thread_local Configuration* configuration;

extern "C" unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream) {
    configuration = new Configuration{grid, block, shared_bytes, stream, configuration};
    return 0;
}

RUNTIME(__cudaPopCallConfiguration, (dim3* grid, dim3* block, size_t* shared_bytes, cudaStream_t* stream),
        require(configuration, cudaErrorMissingConfiguration);
        std::unique_ptr<Configuration> top(std::exchange(configuration, configuration->outer));
        *grid = top->grid, *block = top->block, *shared_bytes = top->shared_bytes, *stream = top->stream)

#define LAUNCH(name, Function, attributes)                                                                     \
    RUNTIME_STREAMED(name,                                                                                     \
                     (Function function, dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t in), \
                     stream_of(in).submit(kernel_work(function, grid, block, shared, arguments, nullptr, attributes)))
LAUNCH(__cudaLaunchKernel, cudaKernel_t, {})
LAUNCH(cudaLaunchKernel, const void*, {})
LAUNCH(cudaLaunchCooperativeKernel, const void*, cooperative())
RUNTIME_STREAMED(cudaLaunchKernelExC, (const cudaLaunchConfig_t* given, const void* function, void** arguments),
                 auto& c = at(given);
                 stream_of(c.stream).submit(kernel_work(function, c.gridDim, c.blockDim, c.dynamicSmemBytes, arguments,
                                                        nullptr, attributes_in(c.attrs, c.numAttrs))))

RUNTIME(cudaFuncGetAttributes, (cudaFuncAttributes* to, const void* function),
        at(to) = kernel_of(function).load().attributes)
RUNTIME(cudaFuncSetAttribute, (const void* function, cudaFuncAttribute which, int value),
        set_attribute(kernel_of(function).load(), which, value))
RUNTIME(cudaKernelSetAttributeForDevice, (cudaKernel_t kernel, cudaFuncAttribute which, int value, int device),
        require_device(device), set_attribute(kernel_of(kernel).load(), which, value))
RUNTIME(cudaFuncSetCacheConfig, (const void* function, cudaFuncCache), kernel_of(function))
RUNTIME(cudaFuncSetSharedMemConfig, (const void* function, cudaSharedMemConfig), kernel_of(function))
RUNTIME(cudaFuncGetName, (const char** to, const void* function), at(to) = kernel_of(function).name.c_str())
RUNTIME(cudaFuncGetParamInfo, (const void* function, size_t index, size_t* offset, size_t* bytes),
        auto& parameters = kernel_of(function).load().parameters;
        require(index < parameters.size());
        tell(offset, parameters[index].offset), tell(bytes, parameters[index].bytes))

RUNTIME(cudaOccupancyMaxActiveBlocksPerMultiprocessor, (int* to, const void* function, int threads, size_t shared),
        at(to) = occupancy(kernel_of(function), threads, shared)["blocks"])
RUNTIME(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
        (int* to, const void* function, int threads, size_t shared, unsigned),
        check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(to, function, threads, shared)))
RUNTIME(cudaOccupancyAvailableDynamicSMemPerBlock, (size_t* to, const void* function, int blocks, int threads),
        at(to) = available_shared_bytes(kernel_of(function), blocks, threads))
RUNTIME(cudaOccupancyMaxActiveClusters, (int* to, const void* function, const cudaLaunchConfig_t* launch),
        Kernel& kernel = kernel_of(function);
        dim3 cluster = cluster_of(kernel.load(), attributes_in(at(launch).attrs, at(launch).numAttrs));
        require(cluster.x > 0, cudaErrorInvalidClusterSize);
        at(to) = active_clusters(kernel, *launch, cluster.x * cluster.y * cluster.z))
RUNTIME(cudaOccupancyMaxPotentialClusterSize, (int* to, const void* function, const cudaLaunchConfig_t* launch),
        Kernel& kernel = kernel_of(function);
        at(to) = PORTABLE_CLUSTER_BLOCKS * (kernel.load().attributes.nonPortableClusterSizeAllowed ? 2 : 1);
        while (*to > 0 && active_clusters(kernel, at(launch), *to) == 0) --*to)
