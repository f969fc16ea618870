"""A fast, trace-driven simulator of NVIDIA GPU memory hierarchies.

>>> import warpsim
>>> report = warpsim.run(warpsim.Pattern("load f32 in[i + n] for n in 0..10"))
>>> report.total.l1.load.merged
42
"""

from importlib.metadata import version

from ._native import Error, InputError
from ._results import Comparison, Fields, Ranking, Report, Sweep
from ._simulate import compare, run, sweep, tune
from ._sources import Access, Addresses, Kernel, Pattern
from ._tuners import perf_model, tune_kernel

__version__ = version("warpsim")
__all__ = [
    "Access",
    "Addresses",
    "Comparison",
    "Error",
    "Fields",
    "InputError",
    "Kernel",
    "Pattern",
    "Ranking",
    "Report",
    "Sweep",
    "compare",
    "perf_model",
    "run",
    "sweep",
    "tune",
    "tune_kernel",
]
