"""Simulated times for other tuners: Triton's autotuner, and Kernel Tuner."""

import math
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np

from ._native import InputError
from ._requests import Gpu
from ._simulate import run
from ._sources import Kernel

MOST_THREADS = 1024


def bytes_from(tensor: Any) -> Any:
    """A kernel can reach all of a tensor's storage from its first element on. Bytes suit any pointer."""
    if not hasattr(tensor, "untyped_storage"):
        array = np.ascontiguousarray(tensor if isinstance(tensor, np.ndarray) else tensor.base)
        return array.reshape(-1).view(np.uint8)
    length = tensor.untyped_storage().nbytes() // tensor.element_size() - tensor.storage_offset()
    return tensor.detach().as_strided((length,), (1,)).cpu().view(import_module("torch").uint8).numpy()


def perf_model(kernel: Any, gpu: Gpu = "h100", *, fast: bool = True) -> Callable[..., float]:
    """For `prune_configs_by` of `triton.autotune`: gives the simulated milliseconds of a config of `kernel`.

    `kernel` is what `triton.jit` returned. A config that does not compile or fit takes for ever.
    """
    triton = import_module("triton")

    def milliseconds(*, grid: Any, **given: Any) -> float:
        try:
            compiled = kernel.run(grid=grid, **given | {"warmup": True})
        except triton.TritonError:
            return math.inf
        source = compiled.src
        constants = {source.fn.arg_names[path[0]]: value for path, value in source.constants.items()}
        values = {own.name: own.default for own in source.fn.params} | constants | given
        kinds = {name: kind for name, kind in source.signature.items() if kind != "constexpr"}
        if not all(isinstance(kind, str) and not kind.startswith("tensordesc") for kind in kinds.values()):
            raise InputError("perf_model cannot pass tuples or tensor descriptors")
        args = {name: bytes_from(values[name]) if kind[0] == "*" else values[name] for name, kind in kinds.items()}
        first, *others = map(int, grid(values) if callable(grid) else grid)
        launch = Kernel.from_triton(compiled, grid=[first * compiled.metadata.num_ctas, *others], args=args)
        try:
            return float(run(launch, gpu, why=False, fast=fast).total.microseconds) / 1e3
        except InputError as error:
            if "shared memory" not in str(error) and "registers" not in str(error):
                raise
            return math.inf

    return milliseconds


class SimulatedDevice:
    """What Kernel Tuner's runner needs of a device."""

    max_threads = MOST_THREADS
    requires_warmup = False

    def __init__(self, gpu: Gpu, fast: bool, flags: list[str]) -> None:
        self.gpu, self.fast, self.flags = gpu, fast, flags
        self.name, self.units, self.dev = f"warpsim {gpu}", {"time": "ms"}, SimpleNamespace(max_threads=MOST_THREADS)

    def get_environment(self) -> dict[str, Any]:
        return {"device_name": self.name}

    def ready_argument_list(self, arguments: list[Any]) -> list[Any]:
        return arguments

    def compile_and_benchmark(self, source: Any, _: object, params: Any, options: Any, tuning: Any) -> dict[str, Any]:
        tuner, start = import_module("kernel_tuner"), time.perf_counter()
        instance = tuner.core.DeviceInterface.create_kernel_instance(self, source, options, params, tuning.verbose)
        if isinstance(instance, tuner.util.ErrorConfig):
            result = {"__error__": instance}
        else:
            try:
                result = {"time": self.milliseconds(instance, options, tuning)}
            except InputError as error:
                # As on a GPU, only a variant that is too large is passed over.
                if not any(cause in str(error) for cause in ["too much", "shared memory", "registers"]):
                    raise
                result = {"__error__": tuner.util.CompilationFailedConfig()}
            finally:
                instance.delete_temp_files()
        return result | {
            "compile_time": 0,
            "verification_time": 0,
            "benchmark_time": 1e3 * (time.perf_counter() - start),
        }

    def milliseconds(self, instance: Any, options: Any, tuning: Any) -> float:
        args = {f"arg{position}": value for position, value in enumerate(instance.arguments)}
        shared = (options.smem_args or {}).get("size")
        with TemporaryDirectory() as name:
            file = Path(name, "kernel.cu")
            file.write_text(instance.kernel_string, encoding="utf-8")
            answers = zip(args, tuning.answer or [])
            saves = {arg: Path(name, f"{arg}.npy") for arg, answer in answers if answer is not None or tuning.verify}
            saves = {arg: path for arg, path in saves.items() if isinstance(args[arg], np.ndarray)}
            kernel = Kernel(
                file,
                instance.name,
                args=args,
                variables=options.cmem_args or {},
                grid=instance.grid,
                block=instance.threads,
                shared_bytes=shared(instance.params) if callable(shared) else shared,
                save=saves,
                nvcc_flags=[f"-I{Path.cwd()}", *self.flags],
            )
            report = run(kernel, self.gpu, why=False, fast=self.fast)
            if saves:
                verify(instance, tuning, [np.load(saves[arg]) if arg in saves else None for arg in args])
        return float(report.total.microseconds) / 1e3


def verify(instance: Any, tuning: Any, results: list[Any]) -> None:
    if tuning.verify:
        is_right = tuning.verify(tuning.answer, results, atol=tuning.atol)
    else:
        pairs = [(answer, own) for answer, own in zip(tuning.answer, results) if answer is not None and own is not None]
        is_right = all(np.allclose(np.ravel(answer), np.ravel(own), atol=tuning.atol) for answer, own in pairs)
    if not is_right:
        raise RuntimeError(f"Kernel result verification failed for: {instance.params}")


def tune_kernel(*args: Any, gpu: Gpu = "h100", fast: bool = True, **options: Any) -> Any:
    """`kernel_tuner.tune_kernel`, with a runner that simulates each variant. It needs nvcc, and no GPU."""
    tuner = import_module("kernel_tuner")
    device = SimulatedDevice(gpu, fast, list(options.get("compiler_options") or []))
    # Kernel Tuner has no parameter for a runner. Its own does the caching and the metrics, so only the device changes.
    with patch("kernel_tuner.runners.sequential.DeviceInterface", return_value=device):
        return tuner.tune_kernel(*args, **{"lang": "CUDA"} | options)
