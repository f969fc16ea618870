// Adds each kind of node to a graph, and gets and sets its parameters.
#pragma once
#include "copies.h"
#include "graph_launches.h"

template <class Given> Work kernel_node(const Given& p) {
    return kernel_work(p.func, p.gridDim, p.blockDim, p.sharedMemBytes, p.kernelParams, p.extra);
}

template <class Given> Work fill_node(const Given& p) {
    return fill_work({{uint64_t(p.dst), p.pitch, 0}, {p.width, p.height, 1}, p.value, p.elementSize});
}

template <class Given> Work allocation_node(Given& p) {
    require(p.bytesize > 0);
    auto memory = std::make_shared<GraphMemory>(p.bytesize);
    p.dptr = pointer_to(memory->address);
    return Work::allocation(memory);
}

inline Work child_node(cudaGraph_t child) {
    Work work(cudaGraphNodeTypeGraph);
    work.graphs = {Graph::of(child).clone()};
    work.graphs[0]->is_child = true;
    return work;
}

inline Work conditional_node(const cudaConditionalNodeParams& p) {
    int type = p.type;
    require(is_remote(p.handle) && type <= SWITCH && p.size > 0 && (type == SWITCH || p.size <= (type == IF ? 2 : 1)));
    Work work(cudaGraphNodeTypeConditional);
    work.condition = {p.handle, type};
    while (work.graphs.size() < p.size) work.graphs.push_back(std::make_shared<Graph>());
    return work;
}

inline Work any_node(cudaGraphNodeParams& p) {
    switch (p.type) {
    case cudaGraphNodeTypeKernel: return kernel_node(p.kernel);
    case cudaGraphNodeTypeMemcpy: return copy_work(p.memcpy.copyParams);
    case cudaGraphNodeTypeMemset: return fill_node(p.memset);
    case cudaGraphNodeTypeHost: return Work::call({p.host.fn, p.host.userData});
    case cudaGraphNodeTypeGraph: return child_node(p.graph.graph);
    case cudaGraphNodeTypeEmpty: return Work();
    case cudaGraphNodeTypeWaitEvent: return Work::wait(Event::of(p.eventWait.event));
    case cudaGraphNodeTypeEventRecord: return Work::record(Event::of(p.eventRecord.event));
    case cudaGraphNodeTypeMemAlloc: return allocation_node(p.alloc);
    case cudaGraphNodeTypeMemFree: return Work::release(p.free.dptr);
    case cudaGraphNodeTypeConditional: return conditional_node(p.conditional);
    default: lacking_feature("a graph node for external semaphores or batches");
    }
}

inline Node& add_node(cudaGraphNode_t* to, cudaGraph_t handle, const cudaGraphNode_t* before, size_t count,
                      const Work& work) {
    Graph& graph = Graph::of(handle);
    require(to);
    Node& node = graph.add(work, graph.own(before, count));
    *to = node;
    return node;
}

inline Work& work_of(cudaGraphNode_t node, cudaGraphNodeType type) {
    Work& work = Node::of(node).work;
    require(work.type == type);
    return work;
}

// A kernel's attributes are set apart from its parameters.
inline void replace(Node& node, const Work& work) {
    require(work.type == node.work.type);
    Attributes attributes = node.work.launch.attributes;
    node.work = work;
    node.work.launch.attributes = attributes;
}

inline cudaKernelNodeParams kernel_parameters(cudaGraphNode_t handle) {
    Launch& launch = work_of(handle, cudaGraphNodeTypeKernel).launch;
    Kernel& kernel = Kernel::of(launch.kernel);
    auto& arguments = Node::of(handle).arguments;
    arguments.clear();
    for (auto parameter : kernel.load().parameters) arguments.push_back(&launch.parameters[parameter.offset]);
    auto function = const_cast<void*>(kernel.host_function ? kernel.host_function : launch.kernel);
    return {function, launch.grid, launch.block, launch.shared_bytes, arguments.data(), nullptr};
}

#define NEW_NODE cudaGraphNode_t* added, cudaGraph_t graph, const cudaGraphNode_t* before, size_t count
#define ADD_NODE(...) add_node(added, graph, before, count, __VA_ARGS__)
// The calls that add a node, change it, and change its copy in an executable graph.
#define NODE(add, set, set_in_executable, parameters, ...)                                           \
    RUNTIME(add, (NEW_NODE, LISTED parameters), ADD_NODE(__VA_ARGS__))                               \
    RUNTIME(set, (cudaGraphNode_t node, LISTED parameters), replace(Node::of(node), __VA_ARGS__))    \
    RUNTIME(set_in_executable, (cudaGraphExec_t graph, cudaGraphNode_t node, LISTED parameters),     \
            replace(Executable::of(graph).node(node), __VA_ARGS__))
#define NODE_WITH_PARAMETERS(kind, form, ...)                                     \
    NODE(cudaGraphAdd##kind##Node##form, cudaGraph##kind##NodeSetParams##form,    \
         cudaGraphExec##kind##NodeSetParams##form, __VA_ARGS__)
#define EVENT_NODE(kind, make, type)                                                                             \
    NODE(cudaGraphAdd##kind##Node, cudaGraph##kind##NodeSetEvent, cudaGraphExec##kind##NodeSetEvent,             \
         (cudaEvent_t event), make(Event::of(event)))                                                            \
    RUNTIME(cudaGraph##kind##NodeGetEvent, (cudaGraphNode_t node, cudaEvent_t* to), at(to) = work_of(node, type).event)

NODE_WITH_PARAMETERS(Kernel, , (const cudaKernelNodeParams* given), kernel_node(at(given)))
NODE_WITH_PARAMETERS(Memset, , (const cudaMemsetParams* given), fill_node(at(given)))
NODE_WITH_PARAMETERS(Host, , (const cudaHostNodeParams* given), Work::call(at(given)))
NODE_WITH_PARAMETERS(Memcpy, , (const Parameters3D* given), copy_work(at(given)))
NODE_WITH_PARAMETERS(Memcpy, 1D, (void* to, const void* from, size_t bytes, cudaMemcpyKind kind),
                     copy_work(linear(to, from, bytes, kind)))
NODE_WITH_PARAMETERS(Memcpy, ToSymbol,
                     (const void* symbol, const void* from, size_t bytes, size_t offset, cudaMemcpyKind kind),
                     copy_work(to_symbol(symbol, from, bytes, offset, kind)))
NODE_WITH_PARAMETERS(Memcpy, FromSymbol,
                     (void* to, const void* symbol, size_t bytes, size_t offset, cudaMemcpyKind kind),
                     copy_work(from_symbol(to, symbol, bytes, offset, kind)))
EVENT_NODE(EventRecord, Work::record, cudaGraphNodeTypeEventRecord)
EVENT_NODE(EventWait, Work::wait, cudaGraphNodeTypeWaitEvent)

RUNTIME(cudaGraphAddEmptyNode, (NEW_NODE), ADD_NODE(Work()))
RUNTIME(cudaGraphAddChildGraphNode, (NEW_NODE, cudaGraph_t child), ADD_NODE(child_node(child)))
RUNTIME(cudaGraphAddMemAllocNode, (NEW_NODE, cudaMemAllocNodeParams* given), ADD_NODE(allocation_node(at(given))))
RUNTIME(cudaGraphAddMemFreeNode, (NEW_NODE, void* pointer),
        require(at(the<Memory>().starting_at(pointer)).kind == Allocation::Internal);
        ADD_NODE(Work::release(pointer)))
RUNTIME(cudaGraphAddNode,
        (cudaGraphNode_t* added, cudaGraph_t graph, const cudaGraphNode_t* before, SINCE_13(const cudaGraphEdgeData*)
         size_t count, cudaGraphNodeParams* given),
        Node& node = ADD_NODE(any_node(at(given)));
        for (auto& body : node.work.graphs) node.bodies.push_back(*body);
        if (given->type == cudaGraphNodeTypeConditional) given->conditional.phGraph_out = node.bodies.data())
RUNTIME(cudaGraphNodeSetParams, (cudaGraphNode_t node, cudaGraphNodeParams* given),
        replace(Node::of(node), any_node(at(given))))
RUNTIME(cudaGraphExecNodeSetParams, (cudaGraphExec_t graph, cudaGraphNode_t node, cudaGraphNodeParams* given),
        replace(Executable::of(graph).node(node), any_node(at(given))))
RUNTIME(cudaGraphExecChildGraphNodeSetParams, (cudaGraphExec_t graph, cudaGraphNode_t node, cudaGraph_t child),
        replace(Executable::of(graph).node(node), child_node(child)))
RUNTIME(cudaGraphConditionalHandleCreate,
        (cudaGraphConditionalHandle* to, cudaGraph_t graph, unsigned initial, unsigned flags),
        auto memory = std::make_shared<Owned>(sizeof initial);
        set_condition(at(to) = memory->address, initial);
        Graph::of(graph).conditions.push_back({memory, initial, flags == cudaGraphCondAssignDefault}))

RUNTIME(cudaGraphKernelNodeGetParams, (cudaGraphNode_t node, cudaKernelNodeParams* to),
        at(to) = kernel_parameters(node))
RUNTIME(cudaGraphMemcpyNodeGetParams, (cudaGraphNode_t node, Parameters3D* to),
        at(to) = work_of(node, cudaGraphNodeTypeMemcpy).copy)
RUNTIME(cudaGraphMemsetNodeGetParams, (cudaGraphNode_t node, cudaMemsetParams* to),
        Fill& f = work_of(node, cudaGraphNodeTypeMemset).fill;
        at(to) = {pointer_to(f.to.address), f.to.pitch, f.value, f.element_bytes, f.size.width, f.size.height})
RUNTIME(cudaGraphHostNodeGetParams, (cudaGraphNode_t node, cudaHostNodeParams* to),
        at(to) = work_of(node, cudaGraphNodeTypeHost).host)
RUNTIME(cudaGraphChildGraphNodeGetGraph, (cudaGraphNode_t node, cudaGraph_t* to),
        at(to) = *work_of(node, cudaGraphNodeTypeGraph).graphs[0])
RUNTIME(cudaGraphMemAllocNodeGetParams, (cudaGraphNode_t node, cudaMemAllocNodeParams* to),
        GraphMemory& memory = *work_of(node, cudaGraphNodeTypeMemAlloc).allocated;
        at(to) = {}, to->bytesize = memory.bytes, to->dptr = pointer_to(memory.address);
        to->poolProps.allocType = cudaMemAllocationTypePinned, to->poolProps.location.type = cudaMemLocationTypeDevice)
RUNTIME(cudaGraphMemFreeNodeGetParams, (cudaGraphNode_t node, void* to),
        at(static_cast<void**>(to)) = work_of(node, cudaGraphNodeTypeMemFree).freed)

inline Attributes& node_attributes(cudaGraphNode_t node) {
    return work_of(node, cudaGraphNodeTypeKernel).launch.attributes;
}

RUNTIME(cudaGraphKernelNodeGetAttribute,
        (cudaGraphNode_t node, cudaKernelNodeAttrID which, cudaKernelNodeAttrValue* to),
        at(to) = attribute(node_attributes(node), which))
RUNTIME(cudaGraphKernelNodeSetAttribute,
        (cudaGraphNode_t node, cudaKernelNodeAttrID which, const cudaKernelNodeAttrValue* value),
        node_attributes(node)[which] = at(value))
RUNTIME(cudaGraphKernelNodeCopyAttributes, (cudaGraphNode_t to, cudaGraphNode_t from),
        node_attributes(to) = node_attributes(from))
