// Graphs as a whole: their shape, their copies, and what they keep alive.
#pragma once
#include "streams.h"

// Fills a list in CUDA's way, where a null list asks for the count.
inline void hand_over(const Nodes& nodes, cudaGraphNode_t* list, size_t* count, cudaGraphEdgeData* edges = nullptr) {
    size_t room = list ? at(count) : 0;
    for (size_t i = 0; i < room; i++) list[i] = i < nodes.size() ? cudaGraphNode_t(*nodes[i]) : nullptr;
    if (edges) std::fill_n(edges, room, cudaGraphEdgeData{});
    at(count) = list ? std::min(room, nodes.size()) : nodes.size();
}

inline Nodes dependents_of(const Node& node) {
    Nodes dependents;
    for (Node* other : node.graph.nodes)
        if (has(other->dependencies, &node)) dependents.push_back(other);
    return dependents;
}

inline void remove_from(Nodes& nodes, const Node* node) {
    nodes.erase(std::remove(nodes.begin(), nodes.end(), node), nodes.end());
}

inline void set_edges(Graph& graph, const cudaGraphNode_t* from, const cudaGraphNode_t* to, size_t count, bool adds) {
    Nodes starts = graph.own(from, count), ends = graph.own(to, count);
    for (size_t i = 0; i < count; i++) {
        Nodes& dependencies = ends[i]->dependencies;
        require(starts[i] != ends[i] && has(dependencies, starts[i]) != adds);
        if (adds) dependencies.push_back(starts[i]);
        else remove_from(dependencies, starts[i]);
    }
}

inline void require_uncaptured(const Graph& graph) {
    for (Capture* capture : Capture::each()) require(&capture->graph != &graph, cudaErrorIllegalState);
}

inline void print_dot(const Graph& graph, FILE* file) {
    const char* types[] = {"KERNEL",       "MEMCPY", "MEMSET", "HOST",      "GRAPH",    "EMPTY", "EVENT_WAIT",
                           "EVENT_RECORD", "",       "",       "MEM_ALLOC", "MEM_FREE", "",      "CONDITIONAL"};
    fprintf(file, "subgraph cluster_%u {\n", unsigned(graph.id));
    for (Node* node : graph.nodes) {
        Kernel* kernel = Kernel::find(node->work.launch.kernel);
        unsigned id = node->id;
        fprintf(file, "node_%u [label=\"%s\"];\n", id, kernel ? kernel->name.c_str() : types[node->work.type]);
        for (Node* before : node->dependencies) fprintf(file, "node_%u -> node_%u;\n", unsigned(before->id), id);
        for (auto& child : node->work.graphs) print_dot(*child, file);
    }
    fputs("}\n", file);
}

#if CUDART_VERSION < 13000
constexpr cudaGraphEdgeData* edge_data = nullptr;
#endif

RUNTIME(cudaGraphCreate, (cudaGraph_t* to, unsigned flags), require(flags == 0); at(to) = *new Graph)
RUNTIME(cudaGraphDestroy, (cudaGraph_t handle),
        Graph& graph = Graph::of(handle);
        require(!graph.is_child), require_uncaptured(graph);
        delete &graph)
RUNTIME(cudaGraphClone, (cudaGraph_t* to, cudaGraph_t handle),
        Graph& original = Graph::of(handle);
        Graph::of(at(to) = *new Graph).copy_from(original))
RUNTIME(cudaGraphNodeFindInClone, (cudaGraphNode_t* to, cudaGraphNode_t original, cudaGraph_t clone),
        at(to) = at(Graph::of(clone).copy_of(original)))
RUNTIME(cudaGraphDebugDotPrint, (cudaGraph_t handle, const char* path, unsigned),
        Graph& graph = Graph::of(handle);
        FILE* file = fopen(&at(path), "we");
        require(file, cudaErrorOperatingSystem);
        fputs("digraph dot {\n", file), print_dot(graph, file), fputs("}\n", file), fclose(file))

RUNTIME(cudaGraphGetNodes, (cudaGraph_t graph, cudaGraphNode_t* list, size_t* count),
        hand_over(Graph::of(graph).nodes, list, count))
RUNTIME(cudaGraphGetRootNodes, (cudaGraph_t graph, cudaGraphNode_t* list, size_t* count),
        Nodes roots;
        for (Node* node : Graph::of(graph).nodes)
            if (node->dependencies.empty()) roots.push_back(node);
        hand_over(roots, list, count))
RUNTIME(cudaGraphGetEdges,
        (cudaGraph_t graph, cudaGraphNode_t* from, cudaGraphNode_t* to, SINCE_13(cudaGraphEdgeData* edge_data)
         size_t* count),
        Nodes starts, ends;
        for (Node* node : Graph::of(graph).nodes)
            for (Node* before : node->dependencies) starts.push_back(before), ends.push_back(node);
        size_t room = at(count);
        hand_over(starts, from, &room), hand_over(ends, to, count, edge_data))
RUNTIME(cudaGraphNodeGetDependencies,
        (cudaGraphNode_t node, cudaGraphNode_t* list, SINCE_13(cudaGraphEdgeData* edge_data) size_t* count),
        hand_over(Node::of(node).dependencies, list, count, edge_data))
RUNTIME(cudaGraphNodeGetDependentNodes,
        (cudaGraphNode_t node, cudaGraphNode_t* list, SINCE_13(cudaGraphEdgeData* edge_data) size_t* count),
        hand_over(dependents_of(Node::of(node)), list, count, edge_data))
// A programmatic edge counts as a whole one, which is always allowed.
RUNTIME(cudaGraphAddDependencies,
        (cudaGraph_t graph, const cudaGraphNode_t* from, const cudaGraphNode_t* to, SINCE_13(const cudaGraphEdgeData*)
         size_t count),
        set_edges(Graph::of(graph), from, to, count, true))
RUNTIME(cudaGraphRemoveDependencies,
        (cudaGraph_t graph, const cudaGraphNode_t* from, const cudaGraphNode_t* to, SINCE_13(const cudaGraphEdgeData*)
         size_t count),
        set_edges(Graph::of(graph), from, to, count, false))
RUNTIME(cudaGraphNodeGetType, (cudaGraphNode_t node, cudaGraphNodeType* to), at(to) = Node::of(node).work.type)
RUNTIME(cudaGraphDestroyNode, (cudaGraphNode_t handle),
        Node& node = Node::of(handle);
        require_uncaptured(node.graph);
        for (Node* other : node.graph.nodes) remove_from(other->dependencies, &node);
        remove_from(node.graph.nodes, &node);
        delete &node)

RUNTIME(cudaUserObjectCreate, (cudaUserObject_t* to, void* data, cudaHostFn_t destroy, unsigned references, unsigned),
        require(to && destroy && references > 0);
        UserObject& object = *new UserObject;
        object.destructor = {destroy, data}, object.references = references, *to = object)
RUNTIME(cudaUserObjectRetain, (cudaUserObject_t object, unsigned count), UserObject::of(object).references += count)
RUNTIME(cudaUserObjectRelease, (cudaUserObject_t object, unsigned count), UserObject::of(object).release(count))
RUNTIME(cudaGraphRetainUserObject, (cudaGraph_t graph, cudaUserObject_t object, unsigned count, unsigned flags),
        auto& objects = Graph::of(graph).objects;
        UserObject::of(object).references += flags & cudaGraphUserObjectMove ? 0 : count;
        objects.insert(objects.end(), count, object))
RUNTIME(cudaGraphReleaseUserObject, (cudaGraph_t graph, cudaUserObject_t object, unsigned count),
        auto& objects = Graph::of(graph).objects;
        require(std::count(objects.begin(), objects.end(), object) >= count);
        for (unsigned i = 0; i < count; i++) objects.erase(std::find(objects.begin(), objects.end(), object));
        UserObject::of(object).release(count))

inline uint64_t& graph_memory_count(int device, cudaGraphMemAttributeType which) {
    auto& memory = the<LiveGraphMemory>();
    uint64_t* counts[] = {&memory.used.now, &memory.used.high, &memory.reserved.now, &memory.reserved.high};
    require_device(device), require(unsigned(which) < std::size(counts));
    return *counts[which];
}

RUNTIME(cudaDeviceGetGraphMemAttribute, (int device, cudaGraphMemAttributeType which, void* to),
        at(static_cast<uint64_t*>(to)) = graph_memory_count(device, which))
RUNTIME(cudaDeviceSetGraphMemAttribute, (int device, cudaGraphMemAttributeType which, void* value),
        require(which == cudaGraphMemAttrUsedMemHigh || which == cudaGraphMemAttrReservedMemHigh);
        require(at(static_cast<uint64_t*>(value)) == 0);
        graph_memory_count(device, which) = 0)
RUNTIME(cudaDeviceGraphMemTrim, (int device),
        graph_memory_count(device, cudaGraphMemAttrReservedMemCurrent) = the<LiveGraphMemory>().used.now)
