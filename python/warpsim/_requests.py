"""What the native half takes. It is plain data, so it can travel to a worker."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

File: TypeAlias = str | os.PathLike[str]
Gpu: TypeAlias = File | Mapping[str, Any]
Dimensions: TypeAlias = int | Sequence[int] | NDArray[np.integer[Any]]
Settings: TypeAlias = list[tuple[str, str]]


@dataclass
class GpuChoice:
    name: str
    is_file: bool
    settings: Settings


@dataclass
class Launch:
    grid: Dimensions | None = None
    block: Dimensions | None = None
    registers: int | None = None
    shared_bytes: int | str | None = None
    seed: int | None = None
    defines: Settings = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)


@dataclass
class TraceFile:
    trace: File


@dataclass
class PatternFile:
    pattern: File
    launch: Launch


@dataclass
class KernelFile:
    code: File
    launch: Launch
    kernels: list[str]
    saves: Settings


SourceFile: TypeAlias = TraceFile | PatternFile | KernelFile


@dataclass
class Tuning:
    constraints: list[str]
    block: str | None
    grid: str | None
    shared_bytes: str | None
    best: int
    checks_values: bool


@dataclass
class SweepRequest:
    inputs: list[str]
    launch: Launch
    vary: list[tuple[str, list[str]]]
    gpu: str | None
    settings: Settings
    baseline: Settings
    kernels: list[str]
    output: File | None
    threads: int | None
    fast: bool
    tuning: Tuning | None = None


def flatten(tables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tables.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def setting_text(value: object) -> str:
    """As a config takes it, and as results name it."""
    if isinstance(value, np.ndarray | np.bool_):
        return setting_text(value.tolist())
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        return json.dumps(value)
    if isinstance(value, tuple):
        return "x".join(map(str, value))
    return os.path.abspath(value) if isinstance(value, os.PathLike) else str(value)


def settings_of(tables: Mapping[str, Any] | None) -> Settings:
    return [(key, setting_text(value)) for key, value in flatten(tables or {})]


def gpu_choice(gpu: Gpu) -> GpuChoice:
    """A file's path is made absolute, so that workers find it."""
    changes = dict(gpu) if isinstance(gpu, Mapping) else {"extends": gpu}
    base = changes.pop("extends", "h100")
    is_file = isinstance(base, os.PathLike) or "." in base or os.sep in base
    return GpuChoice(os.path.abspath(base) if is_file else str(base), is_file, settings_of(changes))


def source_file(path: File) -> SourceFile:
    file = os.path.abspath(path)
    return PatternFile(file, Launch()) if Path(file).suffix.lower() == ".pattern" else TraceFile(file)
