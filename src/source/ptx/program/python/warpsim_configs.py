"""For `warpsim tune`: compiles every config of an autotuned kernel, and saves each with its launch."""

import ctypes
import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import triton
from warpsim_gpu import extent_of, note, storage_of
from warpsim_triton import taking_numpy

# NumPy lacks these types, so such a tensor gets random values.
RANDOM_TYPES = {"bf16": ("bf16", 2), "fp8e4nv": ("e4m3", 1), "fp8e5": ("e5m2", 1)}
NUMPY_KINDS = {"fp": "f", "i": "i", "u": "u"}


def argument(name: str, kind: Any, value: Any, folder: Path) -> str:
    """As `--arg` takes it."""
    if not isinstance(kind, str) or kind.startswith("tensordesc"):
        sys.exit(
            f"error: tune cannot pass `{name}`, which is a tuple or a descriptor; use `warpsim exec` on the script"
        )
    if not kind.startswith("*"):
        return str(value).lower()
    element, start = kind.lstrip("*k"), value.data_ptr()
    size = extent_of(storage_of(value)).stop - start
    if element in RANDOM_TYPES:
        return f"{name}={RANDOM_TYPES[element][0]}[{size // RANDOM_TYPES[element][1]}]:random"
    path, letters = folder / f"{name}.npy", element.rstrip("0123456789")
    if not path.exists():
        dtype = f"{NUMPY_KINDS[letters]}{max(int(element[len(letters) :]) // 8, 1)}"
        np.save(path, np.frombuffer(ctypes.string_at(start, size), dtype))
    return f"{name}={path}"


def save_variants(autotuner: Any, folder: Path, args: Any, kwargs: dict[str, Any]) -> None:
    autotuner.nargs = dict(zip(autotuner.arg_names, args))
    autotuner.perf_model = None
    variants: list[dict[str, Any]] = []
    for config in autotuner.prune_configs(kwargs):
        settings = config.kwargs | {"num_warps": config.num_warps, "num_stages": config.num_stages}
        try:
            compiled = autotuner.fn.run(*args, **kwargs | config.all_kwargs() | {"warmup": True})
        except triton.TritonError as error:
            note(f"{settings} does not compile: {str(error).splitlines()[-1]}")
            continue
        about, source = compiled.metadata, compiled.src
        constants = {source.fn.arg_names[path[0]]: value for path, value in source.constants.items()}
        values = {own.name: own.default for own in source.fn.params} | constants
        values |= autotuner.nargs | kwargs | config.all_kwargs()
        grid = kwargs["grid"](values) if callable(kwargs["grid"]) else kwargs["grid"]
        x, y, z = [*map(int, grid), 1, 1][:3]
        file = folder / f"{about.name}_{len(variants)}.ptx"
        file.write_text(compiled.asm["ptx"])
        given = [(name, kind) for name, kind in source.signature.items() if kind != "constexpr"]
        variants.append(
            {
                "file": str(file),
                "settings": settings,
                "grid": [x * about.num_ctas, y, z],
                "threads": 32 * about.num_warps,
                "shared_bytes": about.shared,
                "arguments": [argument(name, kind, values[name], folder) for name, kind in given],
            }
        )
    if not variants:
        sys.exit(1)
    (folder / "variants.json").write_text(json.dumps(variants, default=str))


def install(folder: Path, wanted: str) -> None:
    run = triton.runtime.Autotuner.run

    def intercept(autotuner: Any, *args: Any, **kwargs: Any) -> Any:
        if wanted not in ("", autotuner.base_fn.__name__):
            autotuner.configs = autotuner.configs[:1]
            return run(autotuner, *args, **kwargs)
        save_variants(autotuner, folder, args, kwargs)
        sys.stdout.flush()
        os._exit(0)

    triton.runtime.Autotuner.run = taking_numpy(intercept)
