"""A Triton driver that compiles with NVIDIA's backend and launches on the simulated GPU."""

import ctypes
import functools
import math
import struct
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import get_ptxas
from triton.backends.nvidia.driver import TMA_DTYPE_DEVICE_TO_HOST, ty_to_cpp
from triton.runtime import _allocation
from triton.tools.tensor_descriptor import TensorDescriptor
from warpsim_gpu import Allocation, Answer, Array, Cuda, Event, gpu, storage_of, streams, torch_device

TENSOR_MAP_TF32 = 11
PROPERTIES = {
    "max_shared_mem": "block_shared_bytes",
    "max_num_regs": "sm_registers",
    "multiprocessor_count": "sms",
    "sm_clock_rate": "clock_khz",
    "mem_clock_rate": "memory_clock_khz",
    "mem_bus_width": "memory_bus_bits",
}

# Triton hands its driver only the machine code, so the other stages are looked up by that.
stages_of_binary: dict[bytes, dict[str, Any]] = {}
# Triton takes a handle of zero for none, so the kernels' handles count from one.
kernels: dict[int, Answer] = {}


def float_bytes(kind: str, value: float) -> bytes:
    if kind == "fp64":
        return struct.pack("<d", value)
    single = bytes(ctypes.c_float(value))
    if kind == "fp16":
        return struct.pack("<e", math.copysign(math.inf, value) if abs(value) >= 65520 else value)
    # Triton's own launcher truncates too.
    return single[2:] if kind == "bf16" else single


class Arguments:
    """Turns a launch's arguments into the values of its parameters."""

    def __init__(self, metadata: Any) -> None:
        self.tensor_maps = iter(getattr(metadata, "tensordesc_meta", None) or ())
        self.allocations: list[Allocation] = []

    def values(self, name: str, kind: str | tuple[Any, ...], argument: Any) -> Iterator[int | bytes]:
        if isinstance(kind, tuple):
            for field, inner, item in zip(getattr(argument, "_fields", range(len(kind))), kind, argument):
                yield from self.values(f"{name}_{field}", inner, item)
        elif kind.startswith("*"):
            yield self.pointer(name, argument)
        elif kind.startswith("tensordesc"):
            yield from self.descriptor(name, argument)
        elif kind.startswith(("f", "bf")):
            yield float_bytes(kind, float(argument))
        elif kind != "constexpr":
            yield int(argument)

    def pointer(self, name: str, tensor: Any) -> int:
        tensor = with_tensors(tensor)
        address: int = tensor or 0 if tensor is None or isinstance(tensor, int) else tensor.data_ptr()
        exposed = (each for each in gpu.allocations if each.exposed)
        if address == 0 or any(0 <= address - each.start <= len(each.extent) for each in exposed):
            return address
        if isinstance(tensor, int):
            raise TypeError(f"`{name}` is an address that no PyTorch tensor has; pass the array itself")
        if str(getattr(tensor, "device", "cpu")) != "cpu":
            raise TypeError(f"`{name}` is on {tensor.device}, but warpsim needs tensors on the processor")
        allocation = gpu.allocation_of(storage_of(tensor), name)
        if allocation is None:
            return 0
        self.allocations.append(allocation)
        return allocation.address_of(address)

    def descriptor(self, name: str, descriptor: Any) -> Iterator[int | bytes]:
        address, about = self.pointer(name, descriptor.base), next(self.tensor_maps, None)
        shape, strides = [*map(int, descriptor.shape)], [*map(int, descriptor.strides)]
        fills_nan, to_tf32 = descriptor.padding == "nan", getattr(descriptor, "round_f32_to_tf32", None)
        if about is None:
            # A GPU without tensor maps gets the descriptor's fields. Triton 3.6 has no field for rounding.
            yield from (address, *shape, *strides, fills_nan, *([] if to_tf32 is None else [to_tf32]))
        elif about.get("is_im2col") or about["fp4_padded"]:
            raise NotImplementedError(f"`{name}` is an im2col or padded 4-bit descriptor, which warpsim lacks")
        else:
            yield gpu.call(
                "tensor_map",
                address=address,
                element=TENSOR_MAP_TF32 if to_tf32 else TMA_DTYPE_DEVICE_TO_HOST[about["elem_type"]],
                sizes=shape[::-1],
                pitches=[stride * about["elem_size"] for stride in reversed(strides[:-1])],
                box=about["block_size"][::-1],
                steps=[1] * len(shape),
                swizzle=about["swizzle"],
                fills_nan=fills_nan,
            )
        yield from (*shape, *strides)


def pack(kernel: Answer, values: Sequence[int | bytes]) -> bytes:
    packed = b""
    # PTX that overrides Triton's own may leave out the scratch pointers.
    for parameter, value in zip(kernel.get("parameter", ()), values):
        offset, size = map(int, parameter.split())
        data = value if isinstance(value, bytes) else (value % 256**size).to_bytes(size, "little")
        packed = packed.ljust(offset, b"\0") + data
    return packed


class Zeros:
    def __init__(self, size: int, alignment: int, stream: int) -> None:
        self.nbytes, self.memory = size, ctypes.create_string_buffer(size)

    def data_ptr(self) -> int:
        return ctypes.addressof(self.memory)


class Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self.signature, self.metadata = source.signature, metadata

    def scratch(self, blocks: int, stream: int) -> dict[str, Any]:
        profile_allocator = _allocation._profile_allocator.get()
        allocators = {
            "global_scratch": _allocation._allocator.get(),
            "profile_scratch": Zeros if isinstance(profile_allocator, _allocation.NullAllocator) else profile_allocator,
        }
        buffers = dict.fromkeys(allocators)
        for name, allocate in allocators.items():
            if size := getattr(self.metadata, f"{name}_size"):
                buffers[name] = allocate(blocks * size, getattr(self.metadata, f"{name}_align"), stream)
        return buffers

    def __call__(self, x: int, y: int, z: int, stream: int, function: int, _packed: object, *rest: Any) -> None:
        about_launch, before, after, *given = rest
        about, kernel = self.metadata, kernels[function]
        grid = [int(x) * about.num_ctas, int(y), int(z)]
        if before is not None:
            before(about_launch)
        if min(grid) > 0:
            scratch = self.scratch(math.prod(grid), stream)
            arguments = Arguments(about)
            values = [
                value
                for (name, kind), argument in zip(self.signature.items(), given)
                for value in arguments.values(str(name), kind, argument)
            ]
            values += [arguments.pointer(name, buffer) for name, buffer in scratch.items()]
            gpu.launch(
                pack(kernel, values),
                arguments.allocations,
                kernel=kernel.number("kernel"),
                grid=grid,
                block=[32 * about.num_warps, 1, 1],
                cluster=[about.num_ctas, 1, 1] if about.num_ctas > 1 else None,
                shared_bytes=about.shared,
                stream=stream,
                cooperative=bool(about.launch_cooperative_grid),
                dependent=bool(about.launch_pdl),
            )
        if after is not None:
            after(about_launch)


class Utils:
    def get_device_properties(self, device: object = None) -> dict[str, int]:
        return {"warpSize": 32} | {key: gpu.properties.number(name) for key, name in PROPERTIES.items()}

    def load_binary(self, name: str, binary: bytes, shared: int, device: int) -> tuple[int, int, int, int, int]:
        ptx = stages_of_binary[binary]["ptx"].encode()
        ptxas = get_ptxas(Driver().get_current_target().arch).path
        module = gpu.ask("load", ptx, sizes=[len(ptx)], ptxas=ptxas).number("module")
        handle = len(kernels) + 1
        kernel = kernels[handle] = gpu.ask("kernel", module=module, name=name)
        spills = kernel.number("local_bytes") // 4
        return handle, handle, kernel.number("registers"), spills, kernel.number("most_threads")

    def unload_module(self, module: int) -> None:
        pass

    def set_printf_fifo_size(self, size: int) -> None:
        pass

    def cuOccupancyMaxActiveClusters(self, function: int, shared: int, blocks: int) -> int:
        kernel = kernels[function].number("kernel")
        # Triton's own driver asks about blocks of 128 threads, whatever the kernel's size.
        return gpu.ask("occupancy", kernel=kernel, threads=128, shared_bytes=shared, cluster_blocks=blocks).number(
            "clusters"
        )


class Driver:
    utils = Utils()
    launcher_cls = Launcher
    map_python_to_cpp_type = staticmethod(ty_to_cpp)
    get_current_device = staticmethod(Cuda.current_device)
    set_current_device = staticmethod(Cuda.set_device)
    get_device_capability = staticmethod(Cuda.get_device_capability)

    def is_active(self) -> bool:
        return True

    def get_current_target(self) -> Any:
        major, minor = gpu.capability
        return GPUTarget("cuda", 10 * major + minor, 32)

    def get_current_stream(self, device: object = None) -> int:
        return streams.current.cuda_stream

    def get_active_torch_device(self) -> Any:
        return torch_device()

    def get_device_interface(self) -> type[Cuda]:
        return Cuda

    def get_benchmarker(self) -> Callable[..., Any]:
        # The autotuner times nothing but a launch, and compiling takes no simulated time, so it needs no warm-up.
        return lambda call, quantiles: [milliseconds(call, cold=True)] * len(quantiles)

    def get_empty_cache_for_benchmark(self) -> int:
        return eviction_buffer()

    def clear_cache(self, cache: int) -> None:
        gpu.call("transfer", stream=self.get_current_stream(), kind="fill", address=cache, bytes=EVICTION_BYTES)


EVICTION_BYTES = 2 * gpu.properties.number("l2_bytes")


@functools.cache
def eviction_buffer() -> int:
    return gpu.ask("allocate", bytes=EVICTION_BYTES, name="cache").number("address")


def milliseconds(call: Callable[[], object], *, cold: bool) -> float:
    if cold:
        Driver().clear_cache(eviction_buffer())
    start, end = Event(), Event()
    start.record()
    call()
    end.record()
    Cuda.synchronize()
    return start.elapsed_time(end)


def benchmark(
    fn: Callable[[], object],
    rep: object = None,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
    *,
    cold: bool = False,
) -> float | list[float]:
    """Times one call, since simulated time has no noise. The call before it does any autotuning."""
    fn()
    for tensor in grad_to_none or ():
        tensor.grad = None
    time = milliseconds(fn, cold=cold)
    if quantiles is not None:
        return time if len(quantiles) == 1 else [time] * len(quantiles)
    return [time] if return_mode == "all" else time


def cold_benchmark(fn: Callable[[], object], warmup: object = None, *args: Any, **kwargs: Any) -> float | list[float]:
    return benchmark(fn, *args, **kwargs, cold=True)


def with_tensors(value: Any) -> Any:
    """Turns NumPy's arrays and numbers into what Triton takes."""
    if isinstance(value, tuple) and any(with_tensors(item) is not item for item in value):
        return getattr(value, "_make", tuple)(map(with_tensors, value))
    numpy = sys.modules.get("numpy")
    if numpy is not None and isinstance(value, numpy.ndarray):
        return Array(value)
    return value.item() if numpy is not None and isinstance(value, numpy.generic) else value


def taking_numpy(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return function(*map(with_tensors, args), **{name: with_tensors(value) for name, value in kwargs.items()})

    return wrapper


def install() -> None:
    triton.runtime.driver._default = Driver()
    triton.runtime.driver.reset_active()

    compiled = triton.compiler.CompiledKernel
    construct = compiled.__init__

    def remember_stages(kernel: Any, *args: Any, **kwargs: Any) -> None:
        construct(kernel, *args, **kwargs)
        stages_of_binary[kernel.kernel] = kernel.asm

    compiled.__init__ = remember_stages

    autotuner = triton.runtime.Autotuner
    # Runs on a real GPU share that cache, and must not find simulated times in it.
    autotuner.check_disk_cache = lambda self, key, configs, tune: tune()
    autotuner.run = taking_numpy(autotuner.run)
    triton.JITFunction.run = taking_numpy(triton.JITFunction.run)
    TensorDescriptor.__init__ = taking_numpy(TensorDescriptor.__init__)
    TensorDescriptor.from_tensor = staticmethod(taking_numpy(TensorDescriptor.from_tensor))

    triton.testing.do_bench = triton.testing.do_bench_proton = cold_benchmark
    triton.testing.do_bench_cudagraph = benchmark
    triton.testing.do_bench_cudagraph_proton = functools.partial(benchmark, cold=True)
