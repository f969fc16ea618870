"""What can be simulated beside a trace file."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._requests import Dimensions, File, KernelFile, Launch, PatternFile, SourceFile, TraceFile, settings_of


class Source(ABC):
    name: str

    @abstractmethod
    def _request(self, folder: Path) -> SourceFile:
        """The files that it needs go in `folder`."""

    def write(self, path: File) -> Path:
        """Writes its trace as a `.wtrace` file."""
        with TemporaryDirectory() as folder:
            _native.write_trace(self._request(Path(folder)), os.path.abspath(path))
        return Path(path)


def file_name(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name)[:100]


@dataclass
class Pattern(Source):
    """Statements that say what every thread does, parted by lines or `;`."""

    statements: str
    _: KW_ONLY
    grid: Dimensions | None = None
    block: Dimensions | None = None
    registers: int | None = None
    shared_bytes: int | str | None = None
    define: Mapping[str, int] | None = None
    seed: int | None = None
    name: str = "pattern"

    def _request(self, folder: Path) -> PatternFile:
        file = folder / f"{file_name(self.name)}.pattern"
        file.write_text(self.statements, encoding="utf-8")
        return PatternFile(file, launch_of(self))


@dataclass
class Kernel(Source):
    """A kernel of a `.cu` or `.ptx` file, which runs on the processor.

    `args` are numbers, text such as "f32[1024]", or what NumPy takes for an array, such as a Series or a DataFrame.
    A mapping names them, in the signature's order.
    """

    file: File
    name: str = ""
    _: KW_ONLY
    args: Sequence[object] | Mapping[str, object] = ()
    variables: Mapping[str, object] = field(default_factory=dict)
    grid: Dimensions | None = None
    block: Dimensions | None = None
    registers: int | None = None
    shared_bytes: int | str | None = None
    define: Mapping[str, object] | None = None
    seed: int | None = None
    save: Mapping[str, File] = field(default_factory=dict)
    nvcc_flags: Sequence[str] = ()
    _ptx: str | None = field(default=None, repr=False)

    @classmethod
    def from_triton(cls, compiled: Any, *, grid: Dimensions, args: Sequence[object] | Mapping[str, object]) -> "Kernel":
        """`compiled` is what `triton.compile` or a launch returns. `args` leave out its compile-time constants."""
        about = compiled.metadata
        block, ptx = 32 * about.num_warps, compiled.asm["ptx"]
        return cls(
            f"{about.name}.ptx", about.name, args=args, grid=grid, block=block, shared_bytes=about.shared, _ptx=ptx
        )

    def _request(self, folder: Path) -> KernelFile:
        file = Path(self.file)
        if self._ptx is not None:
            file = folder / file.name
            file.write_text(self._ptx, encoding="utf-8")
        saved: dict[int, Path] = {}

        def typed(name: str | None, value: object) -> str:
            if hasattr(value, "__array__") and not isinstance(value, np.generic):
                # One array given twice is one buffer.
                if id(value) in saved:
                    return saved[id(value)].stem
                saved[id(value)] = folder / f"{name or f'array{len(saved)}'}.npy"
                # A kernel indexes rows, so a transposed array or a frame is laid out as it is shown.
                np.save(saved[id(value)], np.asarray(value, order="C"))
                name, value = saved[id(value)].stem, saved[id(value)]
            text = str(value).lower() if isinstance(value, bool) else str(value)
            return f"{name}={text}" if name else text

        named = list(self.args.items()) if isinstance(self.args, Mapping) else [(None, value) for value in self.args]
        launch = launch_of(self)
        launch.flags = list(self.nvcc_flags)
        launch.arguments = [typed(name, value) for name, value in named]
        launch.variables = [typed(name, value) for name, value in self.variables.items()]
        return KernelFile(os.path.abspath(file), launch, [self.name] if self.name else [], settings_of(self.save))


def launch_of(source: Pattern | Kernel) -> Launch:
    defines = settings_of(source.define)
    return Launch(source.grid, source.block, source.registers, source.shared_bytes, source.seed, defines)


@dataclass
class Access:
    """One instruction. `addresses` has a byte address for each thread, or a row of them for each round of a loop.

    A thread with a negative address makes no access.
    """

    addresses: ArrayLike
    op: str = "load"
    _: KW_ONLY
    bytes: int = 4
    space: str = "global"
    array: str = ""


@dataclass
class Addresses(Source):
    """A launch in which every thread makes each of `accesses` in turn."""

    accesses: Sequence[Access]
    _: KW_ONLY
    block: Dimensions = 256
    registers: int | None = None
    shared_bytes: int | str | None = None
    name: str = "kernel"

    def _request(self, folder: Path) -> TraceFile:
        return TraceFile(self.write(folder / f"{file_name(self.name)}.wtrace"))

    def write(self, path: File) -> Path:
        arrays = [np.atleast_1d(access.addresses) for access in self.accesses]
        for number, array in enumerate(arrays, 1):
            if array.dtype.kind not in "iu" or array.max(initial=0) >= 2**63:
                raise _native.InputError(f"access {number}: addresses must be integers below 2^63")
        threads = {array.shape[-1] for array in arrays}
        if len(threads) != 1:
            raise _native.InputError(
                f"the accesses have {sorted(threads)} threads; give each an address for every thread"
            )
        shared_bytes = None if self.shared_bytes is None else str(self.shared_bytes)
        launch = (self.name, threads.pop(), self.block, self.registers, shared_bytes)
        columns = [
            (access.array, access.op, access.space, access.bytes, array.astype(np.int64, copy=False).tobytes())
            for access, array in zip(self.accesses, arrays, strict=True)
        ]
        _native.write_arrays(path, launch, columns)
        return Path(path)
