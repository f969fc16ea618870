// Instantiates, updates and runs graphs, and carries out each kind of work.
#pragma once
#include "graphs.h"
#include "launches.h"
#include "transfers.h"

// As in cudaGraphConditionalNodeType, which older toolkits have only in part.
enum { IF, WHILE, SWITCH };

inline void set_condition(uint64_t handle, unsigned value) { move_bytes(handle, uint64_t(&value), sizeof value); }

// A node goes on in the stream of a dependency that nothing else has followed, so that only branches overlap in time.
inline void run_graph(Graph& graph, uint64_t stream) {
    for (auto& condition : graph.conditions)
        if (condition.is_reset_at_launch) set_condition(condition.memory->address, condition.initial);
    Nodes order = graph.in_order();
    bool is_chain = true;
    for (size_t i = 1; i < order.size(); i++) is_chain = is_chain && has(order[i]->dependencies, order[i - 1]);
    if (is_chain) {
        for (Node* node : order)
            if (node->is_enabled) run(node->work, stream);
        return;
    }
    record_in(stream, graph.id);
    Nodes tails;
    for (Node* node : order) {
        size_t lane = 0;
        while (lane < tails.size() && !has(node->dependencies, tails[lane])) lane++;
        if (lane == tails.size()) tails.push_back(nullptr);
        if (lane > graph.lanes.size()) graph.lanes.push_back(announce_stream(fresh_id(), true));
        uint64_t own = lane == 0 ? stream : graph.lanes[lane - 1];
        if (node->dependencies.empty() && lane > 0) wait_in(own, graph.id);
        for (Node* before : node->dependencies)
            if (before != tails[lane]) wait_in(own, before->id);
        if (node->is_enabled) run(node->work, own);
        record_in(own, node->id);
        tails[lane] = node;
    }
    for (size_t lane = 1; lane < tails.size(); lane++) wait_in(stream, tails[lane]->id);
}

inline void run_conditional(const Work& work, uint64_t stream) {
    do {
        unsigned value;
        move_bytes(uint64_t(&value), work.condition.handle, sizeof value);
        size_t body = work.condition.type == SWITCH ? value : value == 0;
        if (body >= work.graphs.size()) return;
        run_graph(*work.graphs[body], stream);
    } while (work.condition.type == WHILE && failure.code == cudaSuccess);
}

void run(const Work& work, uint64_t stream) {
    // A GPU does nothing more once a kernel has failed, though the program has yet to learn of it.
    if (failure.code != cudaSuccess && work.type != cudaGraphNodeTypeEventRecord) return;
    switch (work.type) {
    case cudaGraphNodeTypeKernel: return run_launch(work.launch, stream);
    case cudaGraphNodeTypeMemcpy: return Copy(work.copy).run(stream);
    case cudaGraphNodeTypeMemset: return run_fill(work.fill, stream);
    case cudaGraphNodeTypeGraph: return run_graph(*work.graphs[0], stream);
    case cudaGraphNodeTypeConditional: return run_conditional(work, stream);
    case cudaGraphNodeTypeMemAlloc: return the<LiveGraphMemory>().add(work.allocated);
    case cudaGraphNodeTypeMemFree: return free_device_memory(work.freed);
    case cudaGraphNodeTypeEventRecord:
        record_in(stream, Event::of(work.event).number);
        Event::of(work.event).is_recorded = true;
        return;
    case cudaGraphNodeTypeWaitEvent:
        if (Event& event = Event::of(work.event); event.is_recorded) wait_in(stream, event.number);
        return;
    case cudaGraphNodeTypeHost: {
        flush_output();
        Outside outside;
        return work.host.fn(work.host.userData);
    }
    default: return;
    }
}

struct Executable : Handled<Executable, cudaErrorInvalidValue> {
    std::shared_ptr<Graph> graph;
    unsigned long long flags;

    Executable(const Graph& original, unsigned long long flags) : graph(original.clone()), flags(flags) {
        if (flags & cudaGraphInstantiateFlagDeviceLaunch) lacking_feature("a graph that kernels launch");
        require_device(), graph->in_order();
    }

    Node& node(cudaGraphNode_t original) { return at(graph->copy_of(original)); }

    void launch(Stream& stream) {
        for (Node* node : graph->nodes)
            if (node->work.allocated && (flags & cudaGraphInstantiateFlagAutoFreeOnLaunch))
                the<LiveGraphMemory>().remove(node->work.allocated->address);
        Work work(cudaGraphNodeTypeGraph);
        work.graphs = {stream.capture ? graph->clone() : graph};
        stream.submit(work);
    }

    // Nodes are paired in the order in which they were added.
    cudaGraphExecUpdateResultInfo update(const Graph& other) {
        if (other.nodes.size() != graph->nodes.size())
            return {cudaGraphExecUpdateErrorTopologyChanged, nullptr, nullptr};
        std::map<const Node*, Node*> partners;
        for (size_t i = 0; i < other.nodes.size(); i++) partners[other.nodes[i]] = graph->nodes[i];
        for (Node* node : other.nodes) {
            Nodes dependencies;
            for (Node* before : node->dependencies) dependencies.push_back(partners[before]);
            Node& old = *partners[node];
            if (dependencies != old.dependencies) return {cudaGraphExecUpdateErrorTopologyChanged, *node, nullptr};
            if (node->work.type != old.work.type) return {cudaGraphExecUpdateErrorNodeTypeChanged, *node, nullptr};
        }
        auto fresh = other.clone();
        for (size_t i = 0; i < fresh->nodes.size(); i++) {
            fresh->nodes[i]->original = graph->nodes[i]->original;
            fresh->nodes[i]->is_enabled = graph->nodes[i]->is_enabled;
        }
        fresh->lanes = graph->lanes;
        graph.swap(fresh);
        return {cudaGraphExecUpdateSuccess, nullptr, nullptr};
    }
};

RUNTIME(cudaGraphInstantiate, (cudaGraphExec_t* to, cudaGraph_t graph, unsigned long long flags),
        at(to) = *new Executable(Graph::of(graph), flags))
RUNTIME(cudaGraphInstantiateWithFlags, (cudaGraphExec_t* to, cudaGraph_t graph, unsigned long long flags),
        check(cudaGraphInstantiate(to, graph, flags)))
RUNTIME_STREAMED(cudaGraphInstantiateWithParams,
                 (cudaGraphExec_t* to, cudaGraph_t graph, cudaGraphInstantiateParams* given),
                 at(given).result_out = cudaGraphInstantiateError, given->errNode_out = nullptr;
                 check(cudaGraphInstantiate(to, graph, given->flags));
                 given->result_out = cudaGraphInstantiateSuccess)
RUNTIME(cudaGraphExecDestroy, (cudaGraphExec_t graph), delete &Executable::of(graph))
RUNTIME(cudaGraphExecGetFlags, (cudaGraphExec_t graph, unsigned long long* to), at(to) = Executable::of(graph).flags)
RUNTIME(cudaGraphExecUpdate, (cudaGraphExec_t graph, cudaGraph_t other, cudaGraphExecUpdateResultInfo* to),
        at(to) = Executable::of(graph).update(Graph::of(other));
        require(to->result == cudaGraphExecUpdateSuccess, cudaErrorGraphExecUpdateFailure))
RUNTIME_STREAMED(cudaGraphUpload, (cudaGraphExec_t graph, cudaStream_t stream),
                 Executable::of(graph), stream_of(stream))
RUNTIME_STREAMED(cudaGraphLaunch, (cudaGraphExec_t graph, cudaStream_t stream),
                 Executable::of(graph).launch(stream_of(stream)))
RUNTIME(cudaGraphNodeSetEnabled, (cudaGraphExec_t graph, cudaGraphNode_t node, unsigned is_enabled),
        Executable::of(graph).node(node).is_enabled = is_enabled)
RUNTIME(cudaGraphNodeGetEnabled, (cudaGraphExec_t graph, cudaGraphNode_t node, unsigned* to),
        at(to) = Executable::of(graph).node(node).is_enabled)
