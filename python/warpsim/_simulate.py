"""Running, comparing, sweeping and tuning."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _native
from ._cluster import run_parts
from ._native import InputError
from ._requests import (
    File,
    Gpu,
    Launch,
    SweepRequest,
    Tuning,
    flatten,
    gpu_choice,
    setting_text,
    settings_of,
    source_file,
)
from ._results import Comparison, Ranking, Report, Sweep
from ._sources import Kernel, Pattern, Source, file_name

if TYPE_CHECKING:
    from distributed import Client

Traceable: TypeAlias = File | Source
Formulas: TypeAlias = int | str | Sequence[int | str] | None
Launches: TypeAlias = int | str | Iterable[int | str] | None


def several(values: Any) -> list[Any]:
    is_one = isinstance(values, str | Mapping) or not isinstance(values, Iterable)
    return [values] if is_one else list(values)


def trace_paths(sources: Iterable[Traceable], folder: Path) -> list[str]:
    """A source's trace takes its name, which then labels its results."""
    paths: list[str] = []
    for source in sources:
        if isinstance(source, Source):
            path = folder / f"{file_name(source.name or 'kernel')}.wtrace"
            paths.append(str(source.write(path.with_stem(f"{path.stem}_{len(paths)}") if path.exists() else path)))
        else:
            paths.append(os.path.abspath(source))
    return paths


def selectors(kernels: Launches) -> list[str]:
    return [str(each) for each in several(kernels) if each is not None]


def inputs(sources: Sequence[Traceable], folder: Path) -> tuple[list[str], Launch, list[str]]:
    """Files, their launch, and the kernels to run. A lone pattern or kernel is launched anew for each GPU and point."""
    match sources:
        case [Pattern() as pattern]:
            typed = pattern._request(folder)
            return [str(typed.pattern)], typed.launch, []
        case [Kernel() as kernel] if not kernel.save:
            file = kernel._request(folder)
            return [str(file.code)], file.launch, file.kernels
    if any(isinstance(source, Kernel) and Path(source.file).suffix.lower() != ".ptx" for source in sources):
        warnings.warn(
            "a Kernel beside other sources is compiled once, for the h100, whatever GPU runs it", stacklevel=3
        )
    return trace_paths(sources, folder), Launch(), []


def run(
    source: Traceable,
    gpu: Gpu = "h100",
    *,
    kernels: Launches = None,
    why: bool = True,
    misses: bool = False,
    source_files: Sequence[File] = (),
    timeline: File | None = None,
    threads: int | None = None,
    fast: bool = False,
) -> Report:
    """Simulates a trace file in any supported format, a `Pattern`, a `Kernel` or `Addresses`.

    `gpu` is a built-in GPU's name, a config file, or a mapping with the keys of one. `kernels` picks launches by index
    or name. `why=False` leaves out the findings, breakdowns and page, and `misses=True` adds the causes of misses.
    `timeline` names a file to write for Perfetto. `fast=True` simulates a part and extends it, as `--fast` does.
    """
    if kernels is not None and isinstance(source, Kernel):
        raise InputError("`kernels` picks a trace's launches; give a Kernel its `name` instead")
    with TemporaryDirectory() as name:
        request = source._request(Path(name)) if isinstance(source, Source) else source_file(source)
        files: list[File] = [setting_text(file) for file in several(source_files) if file is not None]
        choice, launches = gpu_choice(gpu), selectors(kernels)
        return Report(*_native.run(request, choice, launches, why, misses, files, timeline, threads, fast))


def compare(
    *sources: Traceable,
    gpus: Gpu | Iterable[Gpu] = "h100",
    why: bool = True,
    threads: int | None = None,
    fast: bool = False,
) -> Comparison:
    """Runs every source on every GPU. A path may pick launches with `@`, as in "app.wtrace@3-5"."""
    choices = [gpu_choice(gpu) for gpu in several(gpus)]
    with TemporaryDirectory() as name:
        files, launch, kernels = inputs(sources, Path(name))
        traces = ["@".join([file, *kernels]) for file in files]
        return Comparison(*_native.compare(traces, launch, choices, why, threads, fast))


def sweep(
    *sources: Traceable,
    vary: Mapping[str, Any] | None = None,
    gpu: Gpu | None = None,
    settings: Mapping[str, Any] | None = None,
    baseline: Mapping[str, Any] | None = None,
    kernels: Launches = None,
    output: File | None = None,
    threads: int | None = None,
    fast: bool = False,
    client: "Client | None" = None,
) -> Sweep:
    """Runs every source under every combination of `vary`, whose keys each have a list of values.

    A source may also be a sweep's TOML file. `settings` hold at every point. `output` names a CSV or JSON file to write.
    With a Dask `client` its workers run the points, and must see the same files at the same paths.
    """
    return Sweep(
        *run_sweep(sources, vary or {}, gpu, settings, baseline, kernels, output, threads, fast, client, tuning=None)
    )


def tune(
    source: Kernel | Pattern,
    *,
    define: Mapping[str, Any] | None = None,
    vary: Mapping[str, Any] | None = None,
    where: str | Iterable[str] = (),
    block: Formulas = None,
    grid: Formulas = None,
    shared_bytes: int | str | None = None,
    gpu: Gpu | None = None,
    best: int = 5,
    check: bool = True,
    output: File | None = None,
    threads: int | None = None,
    fast: bool = True,
    client: "Client | None" = None,
) -> Ranking:
    """Finds the fastest variant that computes what the first one does.

    `define` has the values to try for each constant, and `vary` those of a sweep's other keys, such as "block".
    `where`, `block`, `grid` and `shared_bytes` are formulas: C expressions of the constants, as in "cdiv(4096, TILE)".
    """

    def joined(formulas: Formulas) -> str | None:
        return None if formulas is None else ", ".join(map(str, several(formulas)))

    if isinstance(source, Kernel) and source.save:
        raise InputError("each variant would overwrite the files of `save`; leave it out")
    tuning = Tuning(several(where), joined(block), joined(grid), joined(shared_bytes), best, check)
    varied = {"define": define or {}, **(vary or {})}
    return Ranking(*run_sweep([source], varied, gpu, None, None, None, output, threads, fast, client, tuning))


def run_sweep(
    sources: Sequence[Traceable],
    vary: Mapping[str, Any],
    gpu: Gpu | None,
    settings: Mapping[str, Any] | None,
    baseline: Mapping[str, Any] | None,
    kernels: Launches,
    output: File | None,
    threads: int | None,
    fast: bool,
    client: "Client | None",
    tuning: Tuning | None,
) -> tuple[str, dict[str, Any], str | None]:
    lists = {key: several(values) for key, values in flatten(vary)}
    if client is not None and "gpu" in lists:
        lists["gpu"] = [gpu_choice(each).name for each in lists["gpu"]]
    choice = None if gpu is None else gpu_choice(gpu)
    # Workers on other machines share the working folder far more often than the temporary one.
    is_shared = client is not None and any(isinstance(source, Source) for source in sources)
    with TemporaryDirectory(prefix=".warpsim-", dir=os.getcwd() if is_shared else None) as name:
        files, launch, named = inputs(sources, Path(name))
        request = SweepRequest(
            inputs=files,
            launch=launch,
            vary=[(key, [setting_text(value) for value in values]) for key, values in lists.items()],
            gpu=choice.name if choice else None,
            settings=(choice.settings if choice else []) + settings_of(settings),
            baseline=settings_of(baseline),
            kernels=named + selectors(kernels),
            output=None if output is None else setting_text(output),
            threads=threads,
            fast=fast,
            tuning=tuning,
        )
        return _native.sweep(request, None if client is None else run_parts(client, request))
