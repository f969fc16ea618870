// One step of a stream or of a graph, and graphs themselves.
#pragma once
#include "modules.h"

struct Graph;

// Launch attributes by their ids. Streams have them too.
using Attributes = std::map<int, cudaLaunchAttributeValue>;

struct Launch {
    // A handle, since the module may go while a graph remains.
    const void* kernel;
    dim3 grid, block;
    unsigned shared_bytes;
    std::string parameters;
    Attributes attributes;
};

// Rows of bytes, in slices.
struct Box {
    uint64_t address, pitch, slice_pitch;
    uint64_t row(size_t y, size_t z) const { return address + y * pitch + z * slice_pitch; }
};

struct Fill {
    Box to;
    // The width is in elements.
    cudaExtent size;
    unsigned value, element_bytes;
};

struct Condition {
    // The handle is the address of the value, which kernels set.
    uint64_t handle;
    int type;
};

struct Work {
    cudaGraphNodeType type = cudaGraphNodeTypeEmpty;
    Launch launch{};
    cudaMemcpy3DParms copy{};
    Fill fill{};
    cudaHostNodeParams host{};
    cudaEvent_t event = nullptr;
    std::shared_ptr<GraphMemory> allocated;
    void* freed = nullptr;
    Condition condition{};
    // A child graph, or the bodies of a conditional node.
    std::vector<std::shared_ptr<Graph>> graphs;

    explicit Work(cudaGraphNodeType type = cudaGraphNodeTypeEmpty) : type(type) {}
    [[gnu::noinline]] Work(const Work&) = default;
    [[gnu::noinline]] Work& operator=(const Work&) = default;
    [[gnu::noinline]] ~Work() = default;

    template <class T> static Work with(cudaGraphNodeType type, T Work::*field, const T& value) {
        Work work(type);
        work.*field = value;
        return work;
    }
    static Work allocation(const std::shared_ptr<GraphMemory>& memory) {
        return with(cudaGraphNodeTypeMemAlloc, &Work::allocated, memory);
    }
    static Work release(void* pointer) { return with(cudaGraphNodeTypeMemFree, &Work::freed, pointer); }
    static Work record(cudaEvent_t event) { return with(cudaGraphNodeTypeEventRecord, &Work::event, event); }
    static Work wait(cudaEvent_t event) { return with(cudaGraphNodeTypeWaitEvent, &Work::event, event); }
    static Work call(const cudaHostNodeParams& host) {
        require(host.fn);
        return with(cudaGraphNodeTypeHost, &Work::host, host);
    }
};

// Does it now. `stream` is warpsim's number.
void run(const Work& work, uint64_t stream);

struct Node;
using Nodes = std::vector<Node*>;

inline bool has(const Nodes& nodes, const Node* node) { return std::count(nodes.begin(), nodes.end(), node) > 0; }

struct Node : Handled<Node, cudaErrorInvalidValue> {
    Graph& graph;
    Work work;
    Nodes dependencies;
    // The id of the node that this is a copy of.
    uint64_t original = 0;
    bool is_enabled = true;
    // What cudaGraphKernelNodeGetParams points to.
    std::vector<void*> arguments;
    // What the program gets for a conditional node's bodies.
    std::vector<cudaGraph_t> bodies;

    Node(Graph& graph, const Work& work) : graph(graph), work(work) {}
};

struct UserObject : Handled<UserObject, cudaErrorInvalidValue> {
    cudaHostNodeParams destructor;
    unsigned references;

    void release(unsigned count) {
        require(count <= references);
        if ((references -= count) > 0) return;
        auto [function, data] = destructor;
        delete this;
        Outside outside;
        function(data);
    }
};

struct Graph : Handled<Graph, cudaErrorInvalidValue> {
    Nodes nodes;
    // One entry for each reference.
    std::vector<cudaUserObject_t> objects;
    struct ConditionValue {
        std::shared_ptr<Owned> memory;
        unsigned initial;
        bool is_reset_at_launch;
    };
    std::vector<ConditionValue> conditions;
    bool is_child = false;
    // The streams in which its branches run.
    std::vector<uint64_t> lanes;

    ~Graph() {
        for (Node* node : nodes) delete node;
        for (auto handle : objects)
            if (UserObject* object = UserObject::find(handle)) object->release(1);
    }

    Node& add(const Work& work, const Nodes& dependencies) {
        Node& node = *nodes.emplace_back(new Node(*this, work));
        node.dependencies = dependencies;
        for (auto& child : work.graphs) child->is_child = true;
        return node;
    }

    Node& own(cudaGraphNode_t handle) {
        Node& node = Node::of(handle);
        require(&node.graph == this);
        return node;
    }

    Nodes own(const cudaGraphNode_t* handles, size_t count) {
        Nodes list;
        for (size_t i = 0; i < count; i++) list.push_back(&own((&at(handles))[i]));
        return list;
    }

    void copy_from(const Graph& other) {
        std::map<const Node*, Node*> copies;
        for (Node* node : other.nodes) {
            Node& copy = add(node->work, node->dependencies);
            copy.original = node->id, copies[node] = &copy;
            for (auto& child : copy.work.graphs) child = child->clone(), child->is_child = true;
        }
        for (Node* node : nodes)
            for (Node*& dependency : node->dependencies) dependency = copies[dependency];
        conditions = other.conditions;
        for (auto handle : objects = other.objects) UserObject::of(handle).references++;
    }

    std::shared_ptr<Graph> clone() const {
        auto copy = std::make_shared<Graph>();
        copy->copy_from(*this);
        return copy;
    }

    Node* copy_of(cudaGraphNode_t original) {
        for (Node* node : nodes) {
            if (node->original == uint64_t(original)) return node;
            for (auto& child : node->work.graphs)
                if (Node* found = child->copy_of(original)) return found;
        }
        return nullptr;
    }

    // Each node comes after its dependencies. A cycle is an error.
    Nodes in_order() const {
        Nodes order;
        std::set<const Node*> done;
        for (size_t before = 0; order.size() < nodes.size(); before = order.size()) {
            for (Node* node : nodes) {
                bool is_ready = !done.count(node);
                for (Node* dependency : node->dependencies) is_ready = is_ready && done.count(dependency);
                if (is_ready) order.push_back(node), done.insert(node);
            }
            require(order.size() > before);
        }
        return order;
    }
};
