"""The simulated GPU, as Python sees it: the calls of `protocol.rs`, memory, streams and events."""

import ctypes
import functools
import itertools
import json
import math
import os
import socket
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

ERRORS = {
    1: "invalid argument",
    2: "out of memory",
    9: "invalid configuration argument",
    209: "warpsim cannot run this kernel",
    400: "invalid resource handle",
    500: "named symbol not found",
    700: "an illegal memory access was encountered",
    701: "too many resources requested for launch",
    710: "device-side assert triggered",
    716: "misaligned address",
    719: "unspecified launch failure",
    720: "too many blocks in cooperative launch",
    912: "invalid cluster size",
}


def error(code: int) -> RuntimeError:
    return RuntimeError(f"Triton Error [CUDA]: {ERRORS.get(code, code)}")


@functools.cache
def note(message: str) -> None:
    print(f"Note: {message}.", file=sys.stderr)


@functools.cache
def torch_device() -> Any:
    """The processor. This very object stands for the GPU, which tells `x.to(DEVICE)` from `x.to(y.device)`."""
    import torch

    return torch.device("cpu")


class Answer(dict[str, list[str]]):
    """The values of a reply's lines, by name."""

    def __init__(self, data: bytes) -> None:
        for line in data.decode().splitlines():
            name, _, value = line.partition(" ")
            self.setdefault(name, []).append(value)

    def number(self, name: str) -> int:
        return int(self.get(name, ["0"])[0])


@dataclass
class Array:
    """Gives a NumPy array the methods that Triton expects of a tensor."""

    base: Any

    def __getattr__(self, name: str) -> Any:
        return getattr(self.base, name)

    def data_ptr(self) -> int:
        return int(self.base.ctypes.data)

    def stride(self) -> tuple[int, ...]:
        return tuple(stride // self.base.itemsize for stride in self.base.strides)

    def zero_(self) -> None:
        self.base[...] = 0

    def clone(self) -> Any:
        return self.base.copy()

    def copy_(self, values: Any) -> None:
        self.base[...] = values


def storage_of(tensor: Any) -> Any:
    """Finds the object that holds the memory of a tensor and of all its views."""
    if hasattr(tensor, "untyped_storage"):
        return tensor.untyped_storage()
    base = getattr(tensor, "base", None)
    return storage_of(base) if hasattr(base, "data_ptr") or hasattr(base, "__array_interface__") else tensor


def extent_of(storage: Any) -> range:
    if hasattr(storage, "data_ptr"):
        start, size = storage.data_ptr(), getattr(storage, "nbytes", None)
        if size is None and not hasattr(storage, "numel"):
            raise TypeError(f"warpsim cannot tell the size of a {type(storage).__name__}; give it `nbytes`")
        size = storage.numel() * storage.element_size() if size is None else size() if callable(size) else size
        return range(start, start + size)
    start = storage.ctypes.data
    if storage.size == 0:
        return range(start, start)
    spans = [(size - 1) * stride for size, stride in zip(storage.shape, storage.strides)]
    return range(start + sum(min(span, 0) for span in spans), start + sum(max(s, 0) for s in spans) + storage.itemsize)


@dataclass(eq=False)
class Allocation:
    """The GPU's copy of a storage."""

    name: str
    storage: weakref.ref[Any]
    extent: range
    address: int
    # The script knows its address, so a kernel may reach it without having it as an argument.
    exposed: bool = False

    @property
    def start(self) -> int:
        # Triton compiles for the alignment that it sees on the host, so the copy must have the same.
        return self.address + self.extent.start % 16

    def address_of(self, host_address: int) -> int:
        return self.start + host_address - self.extent.start

    def contents(self) -> memoryview:
        return memoryview((ctypes.c_char * len(self.extent)).from_address(self.extent.start)).cast("B")


class Gpu:
    def __init__(self) -> None:
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(os.environ["WARPSIM_SOCKET"])
        self.socket = connection.makefile("rwb")
        self.lock = threading.RLock()
        self.allocations: list[Allocation] = []
        self.launches = 0
        self.properties = self.ask("device")
        self.capability = self.properties.number("major"), self.properties.number("minor")

    def call(self, call: str, data: bytes | memoryview = b"", /, **fields: object) -> bytes:
        with self.lock:
            self.socket.write(f"{len(data)} {json.dumps({call: fields})}\n".encode())
            self.socket.write(data)
            self.socket.flush()
            line = self.socket.readline()
            if not line:
                # It has said why.
                raise SystemExit(2)
            code, size = map(int, line.split())
            reply = self.socket.read(size)
        if code:
            raise error(code)
        return reply

    def ask(self, call: str, data: bytes = b"", /, **fields: object) -> Answer:
        return Answer(self.call(call, data, **fields))

    def free_unused(self) -> None:
        """Frees the copies of storages that are gone, or that have moved to grow."""
        for allocation in list(self.allocations):
            storage = allocation.storage()
            if storage is None or extent_of(storage) != allocation.extent:
                self.allocations.remove(allocation)
                self.call("free", address=allocation.address)

    def allocation_of(self, storage: Any, name: str) -> Allocation | None:
        """An empty storage has none."""
        extent = extent_of(storage)
        if not extent:
            return None
        with self.lock:
            self.free_unused()
            # Two storages share memory after a call such as `torch.from_numpy`. The newer allocation is the wider.
            for known in reversed(self.allocations):
                if extent.start in known.extent and extent[-1] in known.extent:
                    return known
            address = self.ask("allocate", bytes=extent.start % 16 + len(extent), name=name).number("address")
            self.allocations.append(Allocation(name, weakref.ref(storage), extent, address))
            return self.allocations[-1]

    def launch(self, parameters: bytes, arguments: Iterable[Allocation], **fields: object) -> None:
        with self.lock:
            self.free_unused()
            used = dict.fromkeys([*arguments, *(each for each in self.allocations if each.exposed)])
            # These must outlast the launch, whenever Python collects its garbage.
            storages = {each: storage for each in used if (storage := each.storage()) is not None}
            for allocation in storages:
                self.call("write", allocation.contents(), address=allocation.start)
            answer = self.ask("launch", parameters, **fields)
            self.launches += 1
            if answer.number("output"):
                print(self.call("output").decode(errors="replace"), end="", flush=True)
            if answer.number("failure"):
                raise error(answer.number("failure"))
            for allocation in storages:
                if str(allocation.address) in answer.get("written", ()):
                    self.copy_back(allocation, storages)

    def copy_back(self, written: Allocation, storages: dict[Allocation, Any]) -> None:
        if not getattr(getattr(storages[written], "flags", None), "writeable", True):
            raise ValueError(f"the kernel wrote to `{written.name}`, which is a read-only array")
        for other in storages:
            if other is not written and (other.extent.start in written.extent or written.extent.start in other.extent):
                raise ValueError(f"`{written.name}` and `{other.name}` overlap, so make them views of one tensor")
        written.contents()[:] = self.call("read", address=written.start, bytes=len(written.extent))


gpu = Gpu()
numbers = itertools.count(1)


class Stream:
    """Stands in for `torch.cuda.Stream`."""

    def __init__(self, device: object = None, priority: int = 0, *, default: bool = False) -> None:
        self.cuda_stream = 0 if default else next(numbers)
        if not default:
            gpu.call("stream", stream=self.cuda_stream, non_blocking=True)

    def __enter__(self) -> None:
        streams.outer.append(streams.current)
        streams.current = self

    def __exit__(self, *_: object) -> None:
        streams.current = streams.outer.pop()

    def record_event(self, event: "Event | None" = None) -> "Event":
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: "Event") -> None:
        event.wait(self)

    def wait_stream(self, stream: "Stream") -> None:
        self.wait_event(stream.record_event())

    def synchronize(self) -> None:
        gpu.call("synchronize", stream=self.cuda_stream)


DEFAULT_STREAM = Stream(default=True)


class Streams(threading.local):
    def __init__(self) -> None:
        self.current = DEFAULT_STREAM
        self.outer: list[Stream] = []


streams = Streams()


class Event:
    """Stands in for `torch.cuda.Event`, and measures simulated time."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> None:
        self.number = next(numbers)
        self.launches_before: int | None = None

    def record(self, stream: Stream | None = None) -> None:
        gpu.call("record", stream=(stream or streams.current).cuda_stream, event=self.number)
        self.launches_before = gpu.launches

    def wait(self, stream: Stream | None = None) -> None:
        if self.launches_before is not None:
            gpu.call("wait", stream=(stream or streams.current).cuda_stream, event=self.number)

    def synchronize(self) -> None:
        if self.launches_before is not None:
            gpu.call("wait", stream=None, event=self.number)

    def query(self) -> bool:
        return True

    def elapsed_time(self, end_event: "Event") -> float:
        """In milliseconds."""
        microseconds = float(gpu.ask("elapsed", start=self.number, end=end_event.number)["microseconds"][0])
        if self.launches_before == end_event.launches_before:
            # A time of zero would make PyTorch's own operations look infinitely fast.
            note("warpsim times only Triton kernels, so a time that includes none is NaN")
            return math.nan
        return microseconds / 1000


class Cuda:
    """Stands in for the functions and classes of `torch.cuda`."""

    Event = Event
    Stream = Stream

    @staticmethod
    def synchronize(device: object = None) -> None:
        gpu.call("synchronize", stream=None)

    @staticmethod
    def current_stream(device: object = None) -> Any:
        return streams.current

    @staticmethod
    def default_stream(device: object = None) -> Any:
        return DEFAULT_STREAM

    @staticmethod
    def set_stream(stream: Any) -> None:
        streams.current = stream

    @staticmethod
    def stream(stream: Any) -> Any:
        return stream or streams.current

    @staticmethod
    def current_device() -> int:
        return 0

    @staticmethod
    def set_device(device: object) -> None:
        pass

    @staticmethod
    @contextmanager
    def device(device: object) -> Iterator[None]:
        yield

    @staticmethod
    def get_device_capability(device: object = None) -> tuple[int, int]:
        return gpu.capability

    @staticmethod
    def get_device_name(device: object = None) -> str:
        return gpu.properties["name"][0]
