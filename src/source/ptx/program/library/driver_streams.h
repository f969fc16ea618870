// The driver's streams, events and captured graphs.
#pragma once
#include "copies.h"
#include "driver_contexts.h"
#include "graph_launches.h"

SAME(cuStreamCreate, (CUstream* to, unsigned flags), cudaStreamCreateWithFlags(to, flags))
SAME(cuStreamCreateWithPriority, (CUstream* to, unsigned flags, int priority),
     cudaStreamCreateWithPriority(to, flags, priority))
SAME(cuStreamDestroy, (CUstream stream), cudaStreamDestroy(stream))
SAME_STREAMED(cuStreamSynchronize, (CUstream stream), cudaStreamSynchronize(stream))
SAME_STREAMED(cuStreamQuery, (CUstream stream), cudaStreamQuery(stream))
SAME_STREAMED(cuStreamGetPriority, (CUstream stream, int* to), cudaStreamGetPriority(stream, to))
SAME_STREAMED(cuStreamGetFlags, (CUstream stream, unsigned* to), cudaStreamGetFlags(stream, to))
SAME_STREAMED(cuStreamGetId, (CUstream stream, unsigned long long* to), cudaStreamGetId(stream, to))
SAME_STREAMED(cuStreamGetDevice, (CUstream stream, CUdevice* to), cudaStreamGetDevice(stream, to))
DRIVER_STREAMED(cuStreamGetCtx, (CUstream stream, CUcontext* to),
                stream_of(stream);
                at(to) = top_context() ? top_context() : CUcontext(primary_context()))
#if CUDA_VERSION >= 12050
DRIVER_STREAMED(cuStreamGetCtx_v2, (CUstream stream, CUcontext* to, CUgreenCtx* green),
                tell(green, nullptr), check(cuStreamGetCtx(stream, to)))
#endif
SAME_STREAMED(cuStreamWaitEvent, (CUstream stream, CUevent event, unsigned flags),
              cudaStreamWaitEvent(stream, event, flags))
SAME_STREAMED(cuLaunchHostFunc, (CUstream stream, CUhostFn function, void* data),
              cudaLaunchHostFunc(stream, function, data))
DRIVER_STREAMED(cuStreamAddCallback, (CUstream stream, CUstreamCallback callback, void* data, unsigned),
                call_back<CUstreamCallback, CUresult>(stream, callback, data))

SAME(cuEventCreate, (CUevent* to, unsigned flags), cudaEventCreateWithFlags(to, flags))
SAME(cuEventDestroy, (CUevent event), cudaEventDestroy(event))
SAME_STREAMED(cuEventRecord, (CUevent event, CUstream stream), cudaEventRecord(event, stream))
SAME_STREAMED(cuEventRecordWithFlags, (CUevent event, CUstream stream, unsigned flags),
              cudaEventRecordWithFlags(event, stream, flags))
SAME(cuEventSynchronize, (CUevent event), cudaEventSynchronize(event))
SAME(cuEventQuery, (CUevent event), cudaEventQuery(event))
SAME(cuEventElapsedTime, (float* to, CUevent start, CUevent end), cudaEventElapsedTime(to, start, end))

SAME_STREAMED(cuStreamBeginCapture, (CUstream stream, CUstreamCaptureMode mode),
              cudaStreamBeginCapture(stream, as(mode)))
SAME_STREAMED(cuStreamEndCapture, (CUstream stream, CUgraph* to), cudaStreamEndCapture(stream, to))
SAME_STREAMED(cuStreamIsCapturing, (CUstream stream, CUstreamCaptureStatus* to), cudaStreamIsCapturing(stream, as(to)))
SAME(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode* mode), cudaThreadExchangeStreamCaptureMode(as(mode)))
SAME(cuGraphCreate, (CUgraph* to, unsigned flags), cudaGraphCreate(to, flags))
SAME(cuGraphDestroy, (CUgraph graph), cudaGraphDestroy(graph))
SAME(cuGraphGetNodes, (CUgraph graph, CUgraphNode* list, size_t* count), cudaGraphGetNodes(graph, list, count))
SAME(cuGraphInstantiateWithFlags, (CUgraphExec* to, CUgraph graph, unsigned long long flags),
     cudaGraphInstantiate(to, graph, flags))
SAME_STREAMED(cuGraphLaunch, (CUgraphExec graph, CUstream stream), cudaGraphLaunch(graph, stream))
SAME(cuGraphExecDestroy, (CUgraphExec graph), cudaGraphExecDestroy(graph))
