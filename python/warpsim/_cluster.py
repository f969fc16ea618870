"""Spreads a sweep's points over the workers of a Dask cluster."""

import json
from importlib.metadata import version
from typing import TYPE_CHECKING

from ._command import File, call, options
from ._native import Error

if TYPE_CHECKING:
    from distributed import Client

# Enough parts to keep workers evenly busy, and few enough that opening a trace for each costs little.
LEAST_PARTS = 64
PARTS_FOR_EACH_THREAD = 8


def run_part(arguments: list[str], start: int, end: int, expected_version: str) -> str:
    if version("warpsim") != expected_version:
        raise Error(f"a worker has warpsim {version('warpsim')} and the client {expected_version}; install one version")
    return call("sweep", *arguments, "--threads=1", "--part", str(start), str(end))[0]


def run_parts(client: "Client", arguments: list[str], output: File | None) -> str:
    """Every part's outcomes, as a JSON list. Dask runs a part again if its worker is lost."""
    # This also refuses an output that cannot be written.
    traces, each = json.loads(call("sweep", *arguments, *options(output=output), "--shape")[0])
    threads = sum(client.nthreads().values())
    size = -(-traces * each // max(LEAST_PARTS, PARTS_FOR_EACH_THREAD * threads))
    # A part stays within one trace. It is not pure, because the trace's file may have changed since an earlier sweep.
    futures = [
        client.submit(run_part, arguments, start, min(start + size, end), version("warpsim"), pure=False)
        for end in range(each, traces * each + 1, each)
        for start in range(end - each, end, size)
    ]
    try:
        return f"[{','.join(client.gather(futures))}]"
    finally:
        client.cancel(futures)
