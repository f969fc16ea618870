"""Results, as objects, frames and pages. `docs/output.md` describes the fields."""

import html
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ._native import InputError
from ._requests import File, flatten

if TYPE_CHECKING:
    import pandas as pd

FINDING_COLUMNS = ["kind", "speedup", "microseconds", "cost", "pc", "file", "line", "title", "evidence", "remedy"]


class Fields(Mapping[str, Any]):
    """A JSON object whose fields are attributes too. `global` is spelt `global_` as one."""

    def __init__(self, data: dict[str, Any]) -> None:
        self._data = data

    def __getitem__(self, name: str) -> Any:
        return wrap(self._data[name])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name.removesuffix("_") not in self._data:
            raise AttributeError(f"there is no field {name!r}", name=name, obj=self)
        return self[name.removesuffix("_")]

    def __iter__(self) -> Iterator[str]:
        return iter(self._data)

    def __len__(self) -> int:
        return len(self._data)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._data]

    def __repr__(self) -> str:
        return repr(self._data)

    def to_dict(self) -> dict[str, Any]:
        """The plain JSON."""
        return self._data


def wrap(value: Any) -> Any:
    if isinstance(value, list):
        return [wrap(item) for item in value]
    return Fields(value) if isinstance(value, dict) else value


def frame(rows: list[dict[str, Any]], empty_columns: Sequence[str] = ()) -> "pd.DataFrame":
    # Importing pandas takes longer than most simulations.
    import pandas as pd

    return pd.DataFrame([dict(flatten(row)) for row in rows], columns=None if rows else list(empty_columns))


class Result(Fields):
    """It prints as the command's text, and shows as its page in a notebook."""

    def __init__(self, text: str, data: dict[str, Any], page: str | None) -> None:
        super().__init__(data)
        self._text, self._page = text, page

    def __repr__(self) -> str:
        return self._text.rstrip()

    def _repr_html_(self) -> str | None:
        # The frame keeps the page's styles and scripts apart from the notebook's.
        style = "width: 100%; height: 720px; border: 0; resize: vertical"
        return (
            self._page
            and f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self._page)}"></iframe>'
        )

    def save_html(self, path: File) -> None:
        """Writes the page, which works offline."""
        if self._page is None:
            raise InputError("there is no page; leave out why=False")
        Path(path).write_text(self._page, encoding="utf-8")


class Report(Result):
    """What a trace did on a GPU: `gpu`, `kernels`, `total` and `groups`."""

    def by_kernel(self) -> "pd.DataFrame":
        """A row for each launch."""
        return frame(
            [{key: value for key, value in row.items() if key != "attribution"} for row in self._data["kernels"]]
        )

    def by_group(self, kind: Literal["kernels", "operators", "ranges", "bounds"] = "kernels") -> "pd.DataFrame":
        """A row for each kernel name, PyTorch operator, NVTX range or bottleneck, longest first."""
        groups = self._data["groups"]
        if kind not in groups:
            raise InputError(f"there are no groups of {kind!r}; choose one of {', '.join(groups)}")
        return frame(groups[kind], ["name", "launches", "microseconds", "share"])

    def by_line(self) -> "pd.DataFrame":
        """A row for each source line of each launch."""
        return self._parts("lines")

    def by_array(self) -> "pd.DataFrame":
        """A row for each array of each launch."""
        return self._parts("arrays")

    def by_instruction(self) -> "pd.DataFrame":
        """A row for each instruction of each launch."""
        return self._parts("instructions")

    def findings(self) -> "pd.DataFrame":
        """What matters most in each launch, with remedies."""
        return self._parts("findings", FINDING_COLUMNS)

    def remarks(self) -> "pd.DataFrame":
        """What looks wasteful, but whose cure would gain nothing."""
        return self._parts("remarks", FINDING_COLUMNS)

    def _parts(self, kind: str, empty_columns: Sequence[str] = ("name",)) -> "pd.DataFrame":
        if self._page is None:
            raise InputError(f"there are no {kind}; leave out why=False")
        kernels = self._data["kernels"]
        return frame(
            [
                {"kernel_index": kernel["index"], "kernel": kernel["name"], **part}
                for kernel in kernels
                for part in (kernel.get("attribution") or {}).get(kind, [])
            ],
            ["kernel_index", "kernel", *empty_columns],
        )


class Comparison(Result):
    """Runs side by side: `columns`."""

    def frame(self) -> "pd.DataFrame":
        """A row for each pair of trace and GPU."""
        return frame(self._data["columns"])


class Sweep(Result):
    """Runs under every combination of some settings: `points` and `geometric_means`."""

    def frame(self) -> "pd.DataFrame":
        """A row for each point, with a column for each varied key."""
        return frame([setting_columns(point) for point in self._data["points"]])

    def means(self) -> "pd.DataFrame":
        """A row for each combination, with the geometric means of its normalised measures over the traces."""
        return frame([setting_columns(mean) for mean in self._data["geometric_means"]])


class Ranking(Result):
    """A kernel's `variants`, fastest first, and then those that are left out."""

    @property
    def best(self) -> dict[str, Any]:
        """The fastest variant's settings."""
        return dict(self._data["variants"][0]["settings"])

    def frame(self) -> "pd.DataFrame":
        """A row for each variant, with a column for each varied key."""
        return frame([setting_columns(variant) for variant in self._data["variants"]])


def setting_columns(row: dict[str, Any]) -> dict[str, Any]:
    trace = {"trace": row["trace"]} if "trace" in row else {}
    settings: dict[str, Any] = row["settings"]
    return trace | settings | {key: value for key, value in row.items() if key != "settings" and key not in settings}
