// Launches of every kind, streams, events, graphs and failures.
#include <cooperative_groups.h>

#include <thread>

#include "runtime_checks.h"

struct Mixed {
    char small;
    double wide;
};

__global__ void unpack(int* to, char a, Mixed b, short c) { *to = a + b.small + int(b.wide) + c; }
__global__ void scale(int* values, int factor) { values[threadIdx.x] *= factor; }
__global__ void greet(int number) { printf("kernel %d\n", number); }
__global__ void store(int* to) { *to = 1; }

__global__ void through_shared(int* to, int last) {
    extern __shared__ int words[];
    words[last] = 9;
    *to = words[last];
}

__global__ void swap_over_grid(int* values) {
    int other = values[1 - blockIdx.x];
    cooperative_groups::this_grid().sync();
    values[blockIdx.x] = other;
}

__global__ void rank_in_cluster(int* to) { to[blockIdx.x] = cooperative_groups::this_cluster().block_rank(); }

__global__ void after_the_last(int* values) {
    cudaGridDependencySynchronize();
    values[0] += 10;
}

__global__ void count_down(int* values, cudaGraphConditionalHandle again) {
    values[1] += 2;
    cudaGraphSetConditional(again, --values[0] > 0);
}

void count(void* counter) { ++*static_cast<int*>(counter); }

void launches() {
    int* values = upload(counting(4));
    unpack<<<1, 1>>>(values, 1, {2, 30.0}, 400);
    EXPECT(fetch(values, 1)[0] == 433);
    add<<<1, 2048>>>(values, 1);
    EXPECT(cudaGetLastError() != cudaSuccess);

    through_shared<<<1, 1, 60000>>>(values, 14999);
    GIVES(cudaErrorInvalidValue, cudaGetLastError());
    OK(cudaFuncSetAttribute(through_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000));
    through_shared<<<1, 1, 60000>>>(values, 14999);
    void* arguments[] = {&values};
    OK(cudaLaunchCooperativeKernel(swap_over_grid, 2, 1, arguments));
    EXPECT(fetch(values, 2) == std::vector{1, 9});
    GIVES(cudaErrorCooperativeLaunchTooLarge, cudaLaunchCooperativeKernel(swap_over_grid, 100000, 1, arguments));

    cudaLaunchAttribute attribute{cudaLaunchAttributeClusterDimension};
    attribute.val.clusterDim = {2, 1, 1};
    cudaLaunchConfig_t launch{4, 1, 0, nullptr, &attribute, 1};
    OK(cudaLaunchKernelEx(&launch, rank_in_cluster, values));
    attribute = {cudaLaunchAttributeProgrammaticStreamSerialization};
    attribute.val.programmaticStreamSerializationAllowed = 1, launch.gridDim = 1;
    OK(cudaLaunchKernelEx(&launch, after_the_last, values));
    EXPECT(fetch(values, 4) == std::vector{10, 1, 0, 1});

    cudaFuncAttributes kernel;
    int blocks, grid, block;
    OK(cudaFuncGetAttributes(&kernel, through_shared)), OK(cudaOccupancyMaxPotentialBlockSize(&grid, &block, scale));
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, through_shared, 32, 60000));
    EXPECT(kernel.maxDynamicSharedSizeBytes == 60000 && kernel.numRegs > 0 && blocks == 3 && block == 1024);
}

void output() {
    greet<<<1, 1>>>(1);
    puts("host 1");
    OK(cudaDeviceSynchronize());
    puts("host 2");
}

void streams() {
    int *values = upload(counting(32)), calls = 0, priority;
    cudaStream_t first, second;
    cudaEvent_t start, end, untimed;
    float milliseconds = 0;
    OK(cudaDeviceSynchronize());
    OK(cudaStreamCreate(&first)), OK(cudaStreamCreateWithPriority(&second, cudaStreamNonBlocking, -1));
    OK(cudaEventCreate(&start)), OK(cudaEventCreate(&end));
    OK(cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming));
    OK(cudaEventRecord(start, first));
    GIVES(cudaErrorInvalidResourceHandle, cudaEventElapsedTime(&milliseconds, start, end));
    add<<<1, 32, 0, first>>>(values, 1);
    OK(cudaEventRecord(untimed, first)), OK(cudaStreamWaitEvent(second, untimed));
    add<<<1, 32, 0, second>>>(values, 2);
    OK(cudaLaunchHostFunc(second, count, &calls));
    OK(cudaStreamAddCallback(second, [](cudaStream_t, cudaError_t, void* data) { count(data); }, &calls, 0));
    OK(cudaEventRecord(end, second)), OK(cudaEventSynchronize(end)), OK(cudaStreamQuery(first));
    OK(cudaEventElapsedTime(&milliseconds, start, end)), OK(cudaStreamGetPriority(second, &priority));
    EXPECT(milliseconds > 0.001 && calls == 2 && priority == -1);

    std::vector<std::thread> threads;
    for (int i = 0; i < 4; i++)
        threads.emplace_back([=] {
            for (int round = 0; round < 10; round++) add<<<1, 8, 0, cudaStreamPerThread>>>(values + 8 * i, 1);
            OK(cudaStreamSynchronize(cudaStreamPerThread));
        });
    for (auto& thread : threads) thread.join();
    EXPECT(fetch(values, 32) == counting(32, 13));
}

cudaGraph_t forked(cudaStream_t stream, int* values, int amount) {
    cudaStream_t side;
    cudaEvent_t event;
    cudaGraph_t graph;
    OK(cudaStreamCreate(&side)), OK(cudaEventCreate(&event));
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal)), OK(cudaMemsetAsync(values, 0, 8, stream));
    OK(cudaEventRecord(event, stream)), OK(cudaStreamWaitEvent(side, event));
    add<<<1, 1, 0, stream>>>(values, amount);
    add<<<1, 1, 0, side>>>(values + 1, 2 * amount);
    OK(cudaEventRecord(event, side)), OK(cudaStreamWaitEvent(stream, event));
    scale<<<1, 2, 0, stream>>>(values, 10);
    OK(cudaStreamEndCapture(stream, &graph));
    return graph;
}

void captured_graphs() {
    int *values = upload(counting(2)), *scratch;
    cudaStream_t stream;
    cudaGraphExec_t ready;
    size_t nodes, edges;
    OK(cudaStreamCreate(&stream));
    cudaGraph_t graph = forked(stream, values, 1);
    OK(cudaGraphGetNodes(graph, nullptr, &nodes)), OK(cudaGraphGetEdges(graph, nullptr, nullptr, nullptr, &edges));
    EXPECT(nodes == 4 && edges == 4 && fetch(values, 2) == counting(2));
    OK(cudaGraphInstantiate(&ready, graph)), OK(cudaGraphDestroy(graph)), OK(cudaGraphLaunch(ready, stream));
    EXPECT(fetch(values, 2) == std::vector{10, 20});
    cudaGraphExecUpdateResultInfo update;
    OK(cudaGraphExecUpdate(ready, forked(stream, values, 3), &update)), OK(cudaGraphLaunch(ready, stream));
    EXPECT(fetch(values, 2) == std::vector{30, 60});

    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal)), OK(cudaMallocAsync(&scratch, 4, stream));
    store<<<1, 1, 0, stream>>>(scratch);
    OK(cudaMemcpyAsync(values, scratch, 4, cudaMemcpyDeviceToDevice, stream)), OK(cudaFreeAsync(scratch, stream));
    OK(cudaStreamEndCapture(stream, &graph)), OK(cudaGraphInstantiate(&ready, graph));
    OK(cudaGraphLaunch(ready, stream)), OK(cudaGraphLaunch(ready, stream));
    EXPECT(fetch(values, 2) == std::vector{1, 60});

    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    GIVES(cudaErrorStreamCaptureUnsupported, cudaStreamSynchronize(stream));
    GIVES(cudaErrorStreamCaptureInvalidated, cudaStreamEndCapture(stream, &graph));
}

void built_graphs() {
    int *values = upload(counting(2)), *back, amount = 5, calls = 0;
    OK(cudaMallocHost(&back, 8));
    cudaGraph_t inner, outer, clone;
    cudaGraphNode_t inside, child, kernel, copy, host, cloned;
    void* arguments[] = {&values, &amount};
    cudaKernelNodeParams launch{reinterpret_cast<void*>(add), 1, 2, 0, arguments};
    cudaHostNodeParams callback{count, &calls};
    OK(cudaGraphCreate(&inner, 0)), OK(cudaGraphAddKernelNode(&inside, inner, nullptr, 0, &launch));
    OK(cudaGraphCreate(&outer, 0));
    // The order of the nodes is not that of their work.
    OK(cudaGraphAddMemcpyNode1D(&copy, outer, nullptr, 0, back, values, 8, cudaMemcpyDeviceToHost));
    OK(cudaGraphAddHostNode(&host, outer, &copy, 1, &callback));
    OK(cudaGraphAddChildGraphNode(&child, outer, nullptr, 0, inner));
    launch.func = reinterpret_cast<void*>(scale);
    OK(cudaGraphAddKernelNode(&kernel, outer, &child, 1, &launch));
    OK(cudaGraphAddDependencies(outer, &kernel, &copy, nullptr, 1));
    OK(cudaGraphClone(&clone, outer)), OK(cudaGraphNodeFindInClone(&cloned, kernel, clone));
    cudaGraphExec_t ready;
    OK(cudaGraphInstantiate(&ready, clone)), OK(cudaGraphLaunch(ready, 0)), OK(cudaDeviceSynchronize());
    EXPECT(back[0] == 25 && back[1] == 30 && calls == 1);
    amount = 2;
    OK(cudaGraphExecKernelNodeSetParams(ready, cloned, &launch)), OK(cudaGraphLaunch(ready, 0));
    OK(cudaDeviceSynchronize());
    EXPECT(back[0] == 60 && back[1] == 70 && calls == 2);
}

void loop_in_a_graph() {
    int* values = upload(std::vector{3, 0});
    cudaGraph_t graph;
    cudaGraphNode_t loop, body;
    cudaGraphExec_t ready;
    cudaGraphNodeParams node{cudaGraphNodeTypeConditional};
    node.conditional.type = cudaGraphCondTypeWhile, node.conditional.size = 1;
    OK(cudaGraphCreate(&graph, 0));
    OK(cudaGraphConditionalHandleCreate(&node.conditional.handle, graph, 1, cudaGraphCondAssignDefault));
    OK(cudaGraphAddNode(&loop, graph, nullptr, nullptr, 0, &node));
    void* arguments[] = {&values, &node.conditional.handle};
    cudaKernelNodeParams launch{reinterpret_cast<void*>(count_down), 1, 1, 0, arguments};
    OK(cudaGraphAddKernelNode(&body, node.conditional.phGraph_out[0], nullptr, 0, &launch));
    OK(cudaGraphInstantiate(&ready, graph)), OK(cudaGraphLaunch(ready, 0));
    EXPECT(fetch(values, 2) == std::vector{0, 6});
}

void failure() {
    void* pointer;
    store<<<1, 1>>>(nullptr);
    OK(cudaGetLastError());
    GIVES(cudaErrorIllegalAddress, cudaDeviceSynchronize());
    GIVES(cudaErrorIllegalAddress, cudaMalloc(&pointer, 4));
}

// A failure is for good, so it is tried only if there is an argument.
int main(int arguments, char**) {
    if (arguments > 1) failure();
    else launches(), output(), streams(), captured_graphs(), built_graphs(), loop_in_a_graph();
    return verdict();
}
