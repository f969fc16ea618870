"""Running, comparing and sweeping."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeAlias

from ._cluster import run_parts
from ._command import File, Gpu, assignments, base, call, describe, flatten, gpu_options, options, spell
from ._native import InputError
from ._results import Comparison, Report, Sweep
from ._sources import Kernel, Pattern, Source, file_name

if TYPE_CHECKING:
    from distributed import Client

Traceable: TypeAlias = File | Source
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


def inputs(sources: Sequence[Traceable], folder: Path, is_sweep: bool) -> list[str]:
    """A lone pattern or kernel goes to the command as it is, to be launched anew for each GPU and point."""
    match sources:
        case [Pattern() as pattern]:
            _, file, *launch = pattern._command(folder)
            return [file.removeprefix("--file="), *launch]
        case [Kernel() as kernel] if not kernel.save:
            _, file, *launch = replace(kernel, name=kernel.name if is_sweep else "")._command(folder)
            return [f"{file}@{kernel.name}" if kernel.name and not is_sweep else file, *launch]
    if any(isinstance(source, Kernel) and Path(source.file).suffix.lower() != ".ptx" for source in sources):
        warnings.warn(
            "a Kernel beside other sources is compiled once, for the h100, whatever GPU runs it", stacklevel=3
        )
    return trace_paths(sources, folder)


def call_with_page(folder: Path, why: bool, *arguments: str) -> tuple[str, Any, str | None]:
    page = folder / "page.html"
    text, data = call(*arguments, *options(html=page if why else None))
    return text, data, page.read_text(encoding="utf-8") if why else None


def run(
    source: Traceable,
    gpu: Gpu = "h100",
    *,
    kernels: Launches = None,
    why: bool = True,
    misses: bool = False,
    source_files: Sequence[File] = (),
    threads: int | None = None,
) -> Report:
    """Simulates a trace file in any supported format, a `Pattern`, a `Kernel` or `Addresses`.

    `gpu` is a built-in GPU's name, a config file, or a mapping with the keys of one. `kernels` picks launches by index
    or name. `why=False` leaves out the findings, breakdowns and page, and `misses=True` adds the causes of misses.
    """
    if kernels is not None and isinstance(source, Kernel):
        raise InputError("`kernels` picks a trace's launches; give a Kernel its `name` instead")
    with TemporaryDirectory() as name:
        if isinstance(source, Source):
            command = source._command(Path(name))
        else:
            command = ["pattern" if Path(source).suffix.lower() == ".pattern" else "run", os.path.abspath(source)]
        flags = ["--why"] * why + ["--misses"] * misses
        chosen = options(kernel=several(kernels), source=several(source_files), threads=threads)
        return Report(*call_with_page(Path(name), why, *command, *gpu_options(gpu), *flags, *chosen))


def compare(
    *sources: Traceable, gpus: Gpu | Iterable[Gpu] = "h100", why: bool = True, threads: int | None = None
) -> Comparison:
    """Runs every source on every GPU. A path may pick launches with `@`, as in "app.wtrace@3-5"."""
    described = [",".join([name, *changes]) for _, name, changes in map(describe, several(gpus))]
    with TemporaryDirectory() as name:
        arguments = [*inputs(sources, Path(name), False), *options(gpu=described, threads=threads)]
        return Comparison(*call_with_page(Path(name), why, "compare", *arguments))


def sweep(
    *sources: Traceable,
    vary: Mapping[str, Any] | None = None,
    gpu: Gpu | None = None,
    settings: Mapping[str, Any] | None = None,
    baseline: Mapping[str, Any] | None = None,
    kernels: Launches = None,
    output: File | None = None,
    threads: int | None = None,
    client: "Client | None" = None,
) -> Sweep:
    """Runs every source under every combination of `vary`, whose keys each have a list of values.

    A source may also be a sweep's TOML file. `settings` hold at every point. `output` names a CSV or JSON file to write.
    With a Dask `client` its workers run the points, and must see the same files at the same paths.
    """
    lists = {key: several(values) for key, values in flatten(vary or {})}
    if client is not None and "gpu" in lists:
        lists["gpu"] = [base(each)[1] for each in lists["gpu"]]
    varied = [f"{key}={','.join(map(spell, values))}" for key, values in lists.items()]
    chosen = options(vary=varied, set=assignments(settings), baseline=assignments(baseline), kernel=several(kernels))
    # Workers on other machines share the working folder far more often than the temporary one.
    is_shared = client is not None and any(isinstance(source, Source) for source in sources)
    with TemporaryDirectory(prefix=".warpsim-", dir=os.getcwd() if is_shared else None) as name:
        arguments = [*inputs(sources, Path(name), True), *([] if gpu is None else gpu_options(gpu)), *chosen]
        if client is not None:
            parts = Path(name, "parts.json")
            parts.write_text(run_parts(client, arguments, output), encoding="utf-8")
            arguments += options(join=parts)
        return Sweep(*call_with_page(Path(name), True, "sweep", *arguments, *options(output=output, threads=threads)))
