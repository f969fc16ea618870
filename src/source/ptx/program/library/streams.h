// Streams and events, and the capture of their work into graphs.
#pragma once
#include "work.h"

constexpr int HIGHEST_PRIORITY = -5;

struct Capture;

struct Stream : Handled<Stream> {
    uint64_t number = id;
    unsigned flags = 0;
    Attributes attributes;
    Capture* capture = nullptr;
    // What the next captured node depends on.
    Nodes tails;
    std::vector<cudaGraphNode_t> tail_handles;

    void submit(const Work& work);
    void await();

    void depend_on(const Nodes& nodes) {
        for (Node* node : nodes)
            if (!has(tails, node)) tails.push_back(node);
    }
};

inline uint64_t announce_stream(uint64_t number, bool non_blocking) {
    ask(text(R"({"stream":{"stream":%lu,"non_blocking":%s}})", number, truth(non_blocking)));
    return number;
}

inline Stream& new_stream(unsigned flags, int priority = 0) {
    require(flags <= cudaStreamNonBlocking);
    auto stream = std::make_unique<Stream>();
    announce_stream(stream->number, flags);
    stream->flags = flags;
    stream->attributes[cudaLaunchAttributePriority].priority = std::clamp(priority, HIGHEST_PRIORITY, 0);
    return *stream.release();
}

// The default streams are made when they are needed, and again after a reset.
inline Stream& stream_of(cudaStream_t handle) {
    static cudaStream_t legacy;
    static thread_local cudaStream_t own;
    if (!handle) handle = this_thread.is_per_thread ? cudaStreamPerThread : cudaStreamLegacy;
    if (handle == cudaStreamPerThread) handle = Stream::find(own) ? own : own = new_stream(0);
    if (handle == cudaStreamLegacy) {
        if (!Stream::find(legacy)) Stream::of(legacy = *new Stream).number = 0;
        handle = legacy;
    }
    return Stream::of(handle);
}

struct Capture : Handled<Capture> {
    Graph& graph;
    const Stream* origin;
    cudaStreamCaptureMode mode;
    bool owns_graph;
    pthread_t thread = pthread_self();
    bool is_invalid = false;

    Capture(Graph& graph, Stream& origin, cudaStreamCaptureMode mode, bool owns_graph)
        : graph(graph), origin(&origin), mode(mode), owns_graph(owns_graph) {}
    ~Capture() {
        for (Stream* stream : Stream::each())
            if (stream->capture == this) stream->capture = nullptr, stream->tails.clear();
    }

    [[noreturn]] void invalidate(cudaError_t code) { is_invalid = true, fail(code); }

    bool is_joined() const {
        std::set<const Node*> reached;
        for (Nodes left = origin->tails; !left.empty();) {
            Node* node = left.back();
            left.pop_back();
            if (reached.insert(node).second)
                left.insert(left.end(), node->dependencies.begin(), node->dependencies.end());
        }
        for (Stream* stream : Stream::each())
            for (Node* tail : stream->tails)
                if (stream->capture == this && stream != origin && !reached.count(tail)) return false;
        return true;
    }
};

inline thread_local cudaStreamCaptureMode thread_capture_mode = cudaStreamCaptureModeGlobal;

// For calls such as cudaMalloc, which a graph would not repeat.
inline void refuse_unsafe_in_capture() {
    for (Capture* capture : Capture::each()) {
        if (capture->mode == cudaStreamCaptureModeRelaxed || thread_capture_mode == cudaStreamCaptureModeRelaxed)
            continue;
        bool is_global = capture->mode == cudaStreamCaptureModeGlobal && thread_capture_mode == capture->mode;
        if (is_global || pthread_equal(capture->thread, pthread_self()))
            capture->invalidate(cudaErrorStreamCaptureUnsupported);
    }
}

inline void refuse_in_any_capture() {
    for (Capture* capture : Capture::each()) capture->invalidate(cudaErrorStreamCaptureUnsupported);
}

// The legacy stream waits for all blocking streams, which it cannot while they capture.
inline void refuse_implicit_capture(const Stream& stream) {
    if (stream.number != 0) return;
    for (Capture* capture : Capture::each())
        if (capture->origin->flags == 0) capture->invalidate(cudaErrorStreamCaptureImplicit);
}

inline void Stream::submit(const Work& work) {
    require_sound_device(), refuse_implicit_capture(*this);
    if (!capture) return run(work, number);
    require(!capture->is_invalid, cudaErrorStreamCaptureInvalidated);
    tails = {&capture->graph.add(work, tails)};
}

inline void Stream::await() {
    refuse_implicit_capture(*this);
    if (capture) capture->invalidate(cudaErrorStreamCaptureUnsupported);
    ::await(text(R"({"synchronize":{"stream":%lu}})", number));
}

inline void record_in(uint64_t stream, uint64_t event) {
    ask(text(R"({"record":{"stream":%lu,"event":%lu}})", stream, event));
}

inline void wait_in(uint64_t stream, uint64_t event) {
    ask(text(R"({"wait":{"stream":%lu,"event":%lu}})", stream, event));
}

struct Event : Handled<Event> {
    // Differs from the id if another process made the event.
    uint64_t number = id;
    unsigned flags = 0;
    bool is_recorded = false;
    // The capture in which it was last recorded, if any, and what it stands for there.
    const void* capture = nullptr;
    Nodes nodes;

    void await() {
        if (Capture* open = Capture::find(capture)) open->invalidate(cudaErrorCapturedEvent);
        require_sound_device();
        if (is_recorded) ::await(text(R"({"wait":{"stream":null,"event":%lu}})", number));
    }
};

inline Event& new_event(unsigned flags) {
    require_device(), require_sound_device(), require(flags < 2 * cudaEventInterprocess);
    require(!(flags & cudaEventInterprocess) || (flags & cudaEventDisableTiming));
    Event& event = *new Event;
    event.flags = flags;
    return event;
}

inline void record(Event& event, Stream& stream, unsigned flags) {
    if (stream.capture && flags != cudaEventRecordExternal) event.capture = *stream.capture, event.nodes = stream.tails;
    else stream.submit(Work::record(event)), event.capture = nullptr;
}

// Waiting for a captured event draws a stream into that capture.
inline void wait(Stream& stream, Event& event, unsigned flags) {
    Capture* capture = flags == cudaEventWaitExternal ? nullptr : Capture::find(event.capture);
    if (!capture) {
        if (!stream.capture || flags == cudaEventWaitExternal) stream.submit(Work::wait(event));
        else if (event.is_recorded) stream.capture->invalidate(cudaErrorStreamCaptureIsolation);
        return;
    }
    if (stream.number == 0) capture->invalidate(cudaErrorStreamCaptureImplicit);
    if (stream.capture && stream.capture != capture) capture->invalidate(cudaErrorStreamCaptureMerge);
    stream.capture = capture;
    stream.depend_on(event.nodes);
}

inline float milliseconds_between(const Event& start, const Event& end) {
    bool are_timed = !((start.flags | end.flags) & cudaEventDisableTiming);
    require(are_timed && start.is_recorded && end.is_recorded, cudaErrorInvalidResourceHandle);
    Reply reply = ask(text(R"({"elapsed":{"start":%lu,"end":%lu}})", start.number, end.number));
    // The program's locale may have another decimal point.
    static locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
    return strtod_l(reply.value("microseconds"), nullptr, plain) / 1000;
}

inline void begin_capture(Stream& stream, cudaStreamCaptureMode mode, Graph* graph, const Nodes& tails) {
    require(stream.number != 0, cudaErrorStreamCaptureUnsupported), require(!stream.capture, cudaErrorIllegalState);
    stream.capture = new Capture(graph ? *graph : *new Graph, stream, mode, !graph);
    stream.tails = tails;
}

inline void end_capture(Stream& stream, cudaGraph_t* graph) {
    tell(graph, nullptr);
    require(stream.capture, cudaErrorIllegalState);
    if (stream.capture->origin != &stream) stream.capture->invalidate(cudaErrorStreamCaptureUnmatched);
    std::unique_ptr<Capture> capture(stream.capture);
    cudaError_t code = capture->is_invalid    ? cudaErrorStreamCaptureInvalidated
                       : capture->is_joined() ? cudaSuccess
                                              : cudaErrorStreamCaptureUnjoined;
    if (code != cudaSuccess && capture->owns_graph) delete &capture->graph;
    check(code);
    tell(graph, capture->graph);
}

inline cudaStreamCaptureStatus capture_status(const Stream& stream) {
    if (!stream.capture) return cudaStreamCaptureStatusNone;
    return stream.capture->is_invalid ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
}

inline void describe_capture(Stream& stream, unsigned long long* id, cudaGraph_t* graph, const cudaGraphNode_t** tails,
                             size_t* count) {
    if (!stream.capture) return;
    stream.tail_handles.clear();
    for (Node* node : stream.tails) stream.tail_handles.push_back(*node);
    tell(id, stream.capture->id), tell(graph, stream.capture->graph);
    tell(tails, stream.tail_handles.data()), tell(count, stream.tails.size());
}

template <class Callback, class Code> void call_back(cudaStream_t handle, Callback callback, void* data) {
    Stream& stream = stream_of(handle);
    require(callback);
    if (stream.capture) stream.capture->invalidate(cudaErrorStreamCaptureUnsupported);
    flush_output();
    auto code = Code(failure.code);
    Outside outside;
    callback(handle, code, data);
}

RUNTIME(cudaStreamCreate, (cudaStream_t* to), at(to) = new_stream(0))
RUNTIME(cudaStreamCreateWithFlags, (cudaStream_t* to, unsigned flags), at(to) = new_stream(flags))
RUNTIME(cudaStreamCreateWithPriority, (cudaStream_t* to, unsigned flags, int priority),
        at(to) = new_stream(flags, priority))
RUNTIME(cudaStreamDestroy, (cudaStream_t handle),
        Stream& stream = Stream::of(handle);
        if (stream.capture && stream.capture->origin == &stream) delete stream.capture;
        delete &stream)
RUNTIME(cudaDeviceGetStreamPriorityRange, (int* least, int* greatest), tell(least, 0), tell(greatest, HIGHEST_PRIORITY))
RUNTIME_STREAMED(cudaStreamGetPriority, (cudaStream_t stream, int* to),
                 at(to) = stream_of(stream).attributes[cudaLaunchAttributePriority].priority)
RUNTIME_STREAMED(cudaStreamGetFlags, (cudaStream_t stream, unsigned* to), at(to) = stream_of(stream).flags)
RUNTIME_STREAMED(cudaStreamGetId, (cudaStream_t stream, unsigned long long* to), at(to) = stream_of(stream).id)
RUNTIME_STREAMED(cudaStreamGetDevice, (cudaStream_t stream, int* to), stream_of(stream); at(to) = 0)
RUNTIME_STREAMED(cudaStreamGetAttribute, (cudaStream_t stream, cudaStreamAttrID which, cudaStreamAttrValue* to),
                 at(to) = stream_of(stream).attributes[which])
RUNTIME_STREAMED(cudaStreamSetAttribute,
                 (cudaStream_t stream, cudaStreamAttrID which, const cudaStreamAttrValue* value),
                 stream_of(stream).attributes[which] = at(value))
RUNTIME_STREAMED(cudaStreamCopyAttributes, (cudaStream_t to, cudaStream_t from),
                 stream_of(to).attributes = stream_of(from).attributes)
RUNTIME_STREAMED(cudaStreamSynchronize, (cudaStream_t stream), stream_of(stream).await())
// A host that is told that work is done has waited for it in simulated time.
RUNTIME_STREAMED(cudaStreamQuery, (cudaStream_t stream), stream_of(stream).await())
RUNTIME_STREAMED(cudaStreamWaitEvent, (cudaStream_t stream, cudaEvent_t event, unsigned flags),
                 wait(stream_of(stream), Event::of(event), flags))
RUNTIME_STREAMED(cudaLaunchHostFunc, (cudaStream_t stream, cudaHostFn_t function, void* data),
                 stream_of(stream).submit(Work::call({function, data})))
RUNTIME_STREAMED(cudaStreamAddCallback, (cudaStream_t stream, cudaStreamCallback_t callback, void* data, unsigned),
                 call_back<cudaStreamCallback_t, cudaError_t>(stream, callback, data))

RUNTIME(cudaEventCreate, (cudaEvent_t* to), at(to) = new_event(0))
RUNTIME(cudaEventCreateWithFlags, (cudaEvent_t* to, unsigned flags), at(to) = new_event(flags))
RUNTIME(cudaEventDestroy, (cudaEvent_t event), delete &Event::of(event))
RUNTIME_STREAMED(cudaEventRecord, (cudaEvent_t event, cudaStream_t stream),
                 record(Event::of(event), stream_of(stream), 0))
RUNTIME_STREAMED(cudaEventRecordWithFlags, (cudaEvent_t event, cudaStream_t stream, unsigned flags),
                 record(Event::of(event), stream_of(stream), flags))
RUNTIME(cudaEventSynchronize, (cudaEvent_t event), Event::of(event).await())
RUNTIME(cudaEventQuery, (cudaEvent_t event), Event::of(event).await())
RUNTIME(cudaEventElapsedTime, (float* to, cudaEvent_t start, cudaEvent_t end),
        at(to) = milliseconds_between(Event::of(start), Event::of(end)))
RUNTIME(cudaIpcGetEventHandle, (cudaIpcEventHandle_t* to, cudaEvent_t handle),
        Event& event = Event::of(handle);
        require(event.flags & cudaEventInterprocess, cudaErrorInvalidResourceHandle);
        event.is_recorded = true;
        memcpy(&(at(to) = {}), &event.number, sizeof event.number))
RUNTIME(cudaIpcOpenEventHandle, (cudaEvent_t* to, cudaIpcEventHandle_t handle),
        Event& event = new_event(cudaEventInterprocess | cudaEventDisableTiming);
        event.number = number_at(handle.reserved, sizeof event.number), event.is_recorded = true;
        at(to) = event)

RUNTIME_STREAMED(cudaStreamBeginCapture, (cudaStream_t stream, cudaStreamCaptureMode mode),
                 begin_capture(stream_of(stream), mode, nullptr, {}))
RUNTIME_STREAMED(cudaStreamBeginCaptureToGraph,
                 (cudaStream_t stream, cudaGraph_t graph, const cudaGraphNode_t* tails, const cudaGraphEdgeData*,
                  size_t count, cudaStreamCaptureMode mode),
                 begin_capture(stream_of(stream), mode, &Graph::of(graph), Graph::of(graph).own(tails, count)))
RUNTIME_STREAMED(cudaStreamEndCapture, (cudaStream_t stream, cudaGraph_t* graph), end_capture(stream_of(stream), graph))
RUNTIME_STREAMED(cudaStreamIsCapturing, (cudaStream_t stream, cudaStreamCaptureStatus* to),
                 at(to) = capture_status(stream_of(stream)))
RUNTIME_STREAMED(cudaStreamGetCaptureInfo,
                 (cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* id, cudaGraph_t* graph,
                  const cudaGraphNode_t** tails, SINCE_13(const cudaGraphEdgeData** edges) size_t* count),
                 at(status) = capture_status(stream_of(stream));
                 SINCE_13(tell(edges, nullptr)) describe_capture(stream_of(stream), id, graph, tails, count))
RUNTIME_STREAMED(cudaStreamUpdateCaptureDependencies,
                 (cudaStream_t handle, cudaGraphNode_t* tails, SINCE_13(const cudaGraphEdgeData*) size_t count,
                  unsigned flags),
                 Stream& stream = stream_of(handle);
                 require(stream.capture, cudaErrorIllegalState);
                 Nodes nodes = stream.capture->graph.own(tails, count);
                 if (flags == cudaStreamSetCaptureDependencies) stream.tails.clear();
                 stream.depend_on(nodes))
RUNTIME(cudaThreadExchangeStreamCaptureMode, (cudaStreamCaptureMode* mode), std::swap(at(mode), thread_capture_mode))
