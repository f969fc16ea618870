from typing import Any, TypeAlias

from ._requests import Dimensions, File, GpuChoice, Launch, SourceFile, SweepRequest

__all__ = [
    "Error",
    "InputError",
    "compare",
    "main",
    "run",
    "sweep",
    "sweep_part",
    "sweep_shape",
    "write_arrays",
    "write_trace",
]

# A result's text, its fields and its page.
_Drawn: TypeAlias = tuple[str, dict[str, Any], str | None]

class Error(Exception): ...
class InputError(Error): ...

def run(
    source: SourceFile,
    gpu: GpuChoice,
    kernels: list[str],
    why: bool,
    misses: bool,
    source_files: list[File],
    timeline: File | None,
    threads: int | None,
    fast: bool,
) -> _Drawn: ...
def compare(
    traces: list[str], launch: Launch, gpus: list[GpuChoice], why: bool, threads: int | None, fast: bool
) -> _Drawn: ...
def sweep(request: SweepRequest, parts: list[bytes] | None) -> _Drawn: ...
def sweep_shape(request: SweepRequest) -> tuple[int, int]: ...
def sweep_part(request: SweepRequest, start: int, end: int) -> bytes: ...
def write_trace(source: SourceFile, path: File) -> None: ...
def write_arrays(
    path: File,
    launch: tuple[str, int, Dimensions, int | None, str | None],
    arrays: list[tuple[str, str, str, int, bytes]],
) -> None: ...
def main(arguments: list[str]) -> int: ...
