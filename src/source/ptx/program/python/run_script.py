"""Runs a Triton script unchanged, with the simulated GPU in place of a real one."""

# A Python that is too old for Triton must get far enough to say so.
from __future__ import annotations

import builtins
import functools
import importlib.util
import os
import re
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType, SimpleNamespace, TracebackType
from typing import Any, NoReturn, SupportsIndex

FOLDER = os.path.dirname(os.path.abspath(__file__))
OLDEST_TRITON = (3, 6)
TORCH_PROPERTIES = {
    "major": "major",
    "minor": "minor",
    "multi_processor_count": "sms",
    "total_memory": "memory_bytes",
    "L2_cache_size": "l2_bytes",
    "clock_rate": "clock_khz",
    "memory_clock_rate": "memory_clock_khz",
    "memory_bus_width": "memory_bus_bits",
    "regs_per_multiprocessor": "sm_registers",
    "max_threads_per_block": "block_threads",
    "max_threads_per_multi_processor": "sm_threads",
    "shared_memory_per_block_optin": "block_shared_bytes",
    "shared_memory_per_multiprocessor": "sm_shared_bytes",
}


def fail(message: str) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(2)


def adapt_triton(triton: Any) -> None:
    if tuple(map(int, re.findall(r"\d+", triton.__version__)[:2])) < OLDEST_TRITON:
        oldest = ".".join(map(str, OLDEST_TRITON))
        fail(f"warpsim needs Triton {oldest} or later, but {sys.executable} has {triton.__version__}")
    import warpsim_triton
    from warpsim_gpu import Cuda, gpu

    if gpu.capability < (7, 0):
        fail(f"Triton cannot compile for {Cuda.get_device_name()}; choose a GPU that is Volta or later")
    warpsim_triton.install()
    if folder := os.environ.get("WARPSIM_CONFIGS"):
        import warpsim_configs

        warpsim_configs.install(Path(folder), os.environ["WARPSIM_KERNEL"])


def asked_by(*packages: str) -> bool:
    """Says whether the caller's caller belongs to one of these packages. Generated code counts as Triton's."""
    return sys._getframe(2).f_globals.get("__name__", "triton").partition(".")[0] in packages


def adapt_torch(torch: Any) -> None:
    """Shows the script a GPU. PyTorch itself still sees none, or it would call CUDA's libraries."""
    from warpsim_gpu import Cuda, gpu, torch_device

    for name in vars(Cuda):
        if not name.startswith("_"):
            setattr(torch.cuda, name, getattr(Cuda, name))
    # Portable scripts find the module by its device's type. Dynamo refuses one function under two names.
    torch.cpu.Event, torch.cpu.Stream = Cuda.Event, Cuda.Stream
    for name in ("current_stream", "set_stream", "stream", "synchronize"):
        setattr(torch.cpu, name, functools.partial(getattr(Cuda, name)))
    torch.cuda.is_available = lambda: not asked_by("torch")
    torch.cuda.device_count = lambda: int(not asked_by("torch"))
    torch.cuda.is_bf16_supported = lambda including_emulation=True: including_emulation or gpu.capability >= (8, 0)
    torch.cuda.get_device_properties = lambda device=None: SimpleNamespace(
        name=Cuda.get_device_name(),
        warp_size=32,
        shared_memory_per_block=48 << 10,
        **{key: gpu.properties.number(name) for key, name in TORCH_PROPERTIES.items()},
    )
    torch.Tensor.is_cuda = property(lambda tensor: not asked_by("torch"))
    torch.Tensor.record_stream = lambda tensor, stream: None
    host_address = torch.Tensor.data_ptr

    def data_ptr(tensor: Any) -> Any:
        """The script gets the address on the GPU, so that it can hand kernels tables of pointers."""
        # The mode would call this function again.
        with torch._C.DisableTorchFunction():
            address = host_address(tensor)
        if not address or asked_by("torch", "triton", "warpsim_configs", "warpsim_gpu", "warpsim_triton"):
            return address
        allocation = gpu.allocation_of(tensor.untyped_storage(), "tensor")
        if allocation is None:
            return 0
        allocation.exposed = True
        return allocation.address_of(address)

    torch.Tensor.data_ptr = data_ptr
    keep_tensors_on_processor(torch, torch_device())


def keep_tensors_on_processor(torch: Any, processor: Any) -> None:
    def is_gpu(device: object) -> bool:
        named = isinstance(device, (str, torch.device)) and str(device).partition(":")[0] == "cuda"
        return named or device is processor or type(device) is int

    def call(mode: object, function: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        # A move gives a copy, so that a kernel's writes do not reach the script's reference values.
        if function in (torch.Tensor.cuda, torch.Tensor.cpu):
            return args[0].clone(memory_format=kwargs.get("memory_format"))
        if function is torch.device and is_gpu(args[0] if args else kwargs.get("type")):
            return processor
        moves = isinstance(kwargs.get("device"), str)
        if is_gpu(kwargs.get("device")):
            kwargs["device"], moves = processor, True
        if function is torch.Tensor.to and len(args) > 1 and (is_gpu(args[1]) or args[1] == "cpu"):
            args, moves = (args[0], processor, *args[2:]), True
        if function is torch.Tensor.pin_memory:
            return args[0].clone()
        kwargs.pop("pin_memory", None)
        result = function(*args, **kwargs)
        return result.clone() if moves and function is torch.Tensor.to and result is args[0] else result

    mode = type("OnProcessor", (torch.overrides.TorchFunctionMode,), {"__torch_function__": call})
    mode().__enter__()

    # PyTorch suspends a mode during each of its own functions, and `backward` is one.
    node = torch.autograd.function.BackwardCFunction
    backward = node.apply

    @functools.wraps(backward)
    def apply(*args: Any) -> Any:
        with mode():
            return backward(*args)

    node.apply = apply

    # No mode sees this constructor.
    generator = torch.Generator

    class AnyGenerator(type):
        def __call__(cls, device: object = "cpu") -> Any:
            return generator(processor if is_gpu(device) else device)

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, generator)

    torch.Generator = AnyGenerator("Generator", (), {})


class AfterImport:
    """Adapts a package only once the script imports it, since scripts set environment variables before that."""

    def __init__(self, **adapters: Callable[[Any], None]) -> None:
        self.adapters = adapters

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self.adapters:
            return None
        finders = (finder for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_adapt(module: ModuleType) -> None:
            execute(module)
            # One loader may serve many modules.
            if module.__name__ == name and name in self.adapters:
                self.adapters.pop(name)(module)

        spec.loader.exec_module = execute_and_adapt
        return spec  # type: ignore[no-any-return]


class Finders(list[Any]):
    """Keeps its first finder first, so that one which the script adds, as pytest does, cannot bypass it."""

    def insert(self, index: SupportsIndex, finder: Any) -> None:
        super().insert(int(index) or 1, finder)


def without_our_frames(traceback: TracebackType | None) -> TracebackType | None:
    kept = []
    while traceback is not None:
        if os.path.dirname(os.path.abspath(traceback.tb_frame.f_code.co_filename)) != FOLDER:
            kept.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(kept):
        entry.tb_next, traceback = traceback, entry
    return traceback


def main() -> None:
    del sys.argv[0]
    path = os.path.abspath(sys.argv[0])
    sys.path[:] = [os.path.dirname(os.path.realpath(path)), *(entry for entry in sys.path if entry != FOLDER), FOLDER]
    if importlib.util.find_spec("triton") is None:
        fail(f"{sys.executable} has no Triton; install it with `pip install triton`")
    sys.meta_path = Finders([AfterImport(triton=adapt_triton, torch=adapt_torch), *sys.meta_path])

    script, loader = ModuleType("__main__"), SourceFileLoader("__main__", path)
    vars(script).update(__file__=path, __loader__=loader, __builtins__=builtins, __cached__=None)
    sys.modules["__main__"] = script
    try:
        exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(script))  # noqa: S102
    except (Exception, KeyboardInterrupt) as error:  # noqa: BLE001
        error.__traceback__ = without_our_frames(error.__traceback__)
        sys.excepthook(type(error), error, error.__traceback__)
        sys.exit(130 if isinstance(error, KeyboardInterrupt) else 1)


if __name__ == "__main__":
    main()
