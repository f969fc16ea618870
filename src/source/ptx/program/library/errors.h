// The last error, and the names and meanings of those that the library can give or that programs ask about.
#pragma once
#include "calls.h"

struct ErrorText {
    int code;
    const char *runtime_name, *driver_name, *meaning;
};

inline const ErrorText* error_text(int code) {
#define BOTH(runtime, driver, meaning) {cudaError##runtime, "cudaError" #runtime, "CUDA_ERROR_" #driver, meaning}
#define ONLY(runtime, meaning) {cudaError##runtime, "cudaError" #runtime, nullptr, meaning}
    static const ErrorText texts[] = {
        {0, "cudaSuccess", "CUDA_SUCCESS", "no error"},
        BOTH(InvalidValue, INVALID_VALUE, "invalid argument"),
        BOTH(MemoryAllocation, OUT_OF_MEMORY, "out of memory"),
        BOTH(InitializationError, NOT_INITIALIZED, "initialization error"),
        BOTH(CudartUnloading, DEINITIALIZED, "driver shutting down"),
        ONLY(InvalidConfiguration, "invalid configuration argument"),
        ONLY(InvalidPitchValue, "invalid pitch argument"),
        ONLY(InvalidSymbol, "invalid device symbol"),
        ONLY(InvalidDevicePointer, "invalid device pointer"),
        ONLY(InvalidChannelDescriptor, "invalid channel descriptor"),
        ONLY(InvalidMemcpyDirection, "invalid copy direction for memcpy"),
        ONLY(InvalidFilterSetting, "linear filtering not supported for non-float type"),
        ONLY(InvalidNormSetting, "read as normalized float not supported for data type"),
        ONLY(InsufficientDriver, "CUDA driver version is insufficient for CUDA runtime version"),
        ONLY(MissingConfiguration, "__global__ function call is not configured"),
        ONLY(InvalidDeviceFunction, "invalid device function"),
        BOTH(NoDevice, NO_DEVICE, "no CUDA-capable device is detected"),
        BOTH(InvalidDevice, INVALID_DEVICE, "invalid device ordinal"),
        BOTH(InvalidKernelImage, INVALID_IMAGE, "device kernel image is invalid"),
        BOTH(DeviceUninitialized, INVALID_CONTEXT, "invalid device context"),
        BOTH(NoKernelImageForDevice, NO_BINARY_FOR_GPU, "no kernel image is available for execution on the device"),
        BOTH(UnsupportedLimit, UNSUPPORTED_LIMIT, "limit is not supported on this architecture"),
        BOTH(PeerAccessUnsupported, PEER_ACCESS_UNSUPPORTED, "peer access is not supported between these two devices"),
        BOTH(InvalidPtx, INVALID_PTX, "a PTX JIT compilation failed"),
        BOTH(FileNotFound, FILE_NOT_FOUND, "file not found"),
        BOTH(OperatingSystem, OPERATING_SYSTEM, "OS call failed or operation not supported on this OS"),
        BOTH(InvalidResourceHandle, INVALID_HANDLE, "invalid resource handle"),
        BOTH(IllegalState, ILLEGAL_STATE, "the operation cannot be performed in the present state"),
        BOTH(SymbolNotFound, NOT_FOUND, "named symbol not found"),
        BOTH(NotReady, NOT_READY, "device not ready"),
        BOTH(IllegalAddress, ILLEGAL_ADDRESS, "an illegal memory access was encountered"),
        BOTH(LaunchOutOfResources, LAUNCH_OUT_OF_RESOURCES, "too many resources requested for launch"),
        BOTH(LaunchTimeout, LAUNCH_TIMEOUT, "the launch timed out and was terminated"),
        BOTH(PeerAccessAlreadyEnabled, PEER_ACCESS_ALREADY_ENABLED, "peer access is already enabled"),
        BOTH(PeerAccessNotEnabled, PEER_ACCESS_NOT_ENABLED, "peer access has not been enabled"),
        BOTH(Assert, ASSERT, "device-side assert triggered"),
        BOTH(HostMemoryAlreadyRegistered, HOST_MEMORY_ALREADY_REGISTERED,
             "part or all of the requested memory range is already mapped"),
        BOTH(HostMemoryNotRegistered, HOST_MEMORY_NOT_REGISTERED,
             "pointer does not correspond to a registered memory region"),
        BOTH(IllegalInstruction, ILLEGAL_INSTRUCTION, "an illegal instruction was encountered"),
        BOTH(MisalignedAddress, MISALIGNED_ADDRESS, "misaligned address"),
        BOTH(LaunchFailure, LAUNCH_FAILED, "unspecified launch failure"),
        BOTH(CooperativeLaunchTooLarge, COOPERATIVE_LAUNCH_TOO_LARGE, "too many blocks in cooperative launch"),
        BOTH(NotPermitted, NOT_PERMITTED, "operation not permitted"),
        BOTH(NotSupported, NOT_SUPPORTED, "operation not supported"),
        BOTH(StreamCaptureUnsupported, STREAM_CAPTURE_UNSUPPORTED, "operation not permitted when stream is capturing"),
        BOTH(StreamCaptureInvalidated, STREAM_CAPTURE_INVALIDATED,
             "operation failed due to a previous error during capture"),
        BOTH(StreamCaptureMerge, STREAM_CAPTURE_MERGE,
             "operation would result in a merge of separate capture sequences"),
        BOTH(StreamCaptureUnmatched, STREAM_CAPTURE_UNMATCHED, "capture was not ended in the same stream as it began"),
        BOTH(StreamCaptureUnjoined, STREAM_CAPTURE_UNJOINED, "capturing stream has unjoined work"),
        BOTH(StreamCaptureIsolation, STREAM_CAPTURE_ISOLATION,
             "dependency created on uncaptured work in another stream"),
        BOTH(StreamCaptureImplicit, STREAM_CAPTURE_IMPLICIT,
             "operation would make the legacy stream depend on a capturing blocking stream"),
        BOTH(CapturedEvent, CAPTURED_EVENT, "operation not permitted on an event last recorded in a capturing stream"),
        BOTH(StreamCaptureWrongThread, STREAM_CAPTURE_WRONG_THREAD,
             "attempt to terminate a thread-local capture sequence from another thread"),
        BOTH(GraphExecUpdateFailure, GRAPH_EXEC_UPDATE_FAILURE,
             "the graph update was not performed because it included changes which violated constraints specific to "
             "instantiated graph update"),
        BOTH(InvalidClusterSize, INVALID_CLUSTER_SIZE,
             "a kernel launch error has occurred due to cluster misconfiguration"),
        BOTH(Unknown, UNKNOWN, "unknown error"),
    };
#undef BOTH
#undef ONLY
    for (auto& text : texts)
        if (text.code == code) return &text;
    return nullptr;
}

inline const char* runtime_text(cudaError_t code, const char* ErrorText::*part) {
    const ErrorText* text = error_text(code);
    return text ? text->*part : "unrecognized error code";
}

inline const char* driver_text(CUresult code, const char* ErrorText::*part) {
    const ErrorText* text = error_text(code);
    return text && text->driver_name ? text->*part : nullptr;
}

extern "C" {
cudaError_t cudaGetLastError() { return std::exchange(this_thread.last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return this_thread.last_error; }
const char* cudaGetErrorName(cudaError_t code) { return runtime_text(code, &ErrorText::runtime_name); }
const char* cudaGetErrorString(cudaError_t code) { return runtime_text(code, &ErrorText::meaning); }
}

DRIVER(cuGetErrorName, (CUresult code, const char** to), require(at(to) = driver_text(code, &ErrorText::driver_name)))
DRIVER(cuGetErrorString, (CUresult code, const char** to), require(at(to) = driver_text(code, &ErrorText::meaning)))
