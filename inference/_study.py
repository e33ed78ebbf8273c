"""What the study scripts share: their arguments, cells that run through joblib and resume, and tables."""

import argparse
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

ROOT = Path(__file__).resolve().parents[1]


def parser(name: str, description: str | None) -> argparse.ArgumentParser:
    found = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    found.add_argument(
        "--data", type=Path, default=ROOT.parent / "shared" / "data", help="the public data sets"
    )
    found.add_argument(
        "--out", type=Path, default=ROOT / "inference" / "results" / name, help="tables and figures"
    )
    found.add_argument(
        "--cache", type=Path, default=ROOT / "out" / name, help="finished cells; delete to redo"
    )
    found.add_argument("--jobs", type=int, default=1, help="cells at once")
    found.add_argument(
        "--dask", metavar="ADDRESS", help="run the cells on this Dask scheduler, or on a `local` one"
    )
    found.add_argument("--quick", action="store_true", help="a tiny size, to show that the study runs")
    return found


def chain_limit(sweeps: int | None) -> dict[str, Any]:
    """The settings for a script's `--sweeps`, which stops the chains of scores by then, mixed or not."""
    return {} if sweeps is None else {"chains": {"max_sweeps": sweeps}}


def run_cells(
    function: Callable[..., Any], cells: Iterable[dict[str, Any]], args: argparse.Namespace
) -> list[Any]:
    """``function(**cell)`` for each cell, in order. Results are saved as they come, and not redone."""
    cells = list(cells)
    args.cache.mkdir(parents=True, exist_ok=True)
    keys = [
        hashlib.sha256(json.dumps(cell, sort_keys=True, default=str).encode()).hexdigest()[:16]
        for cell in cells
    ]
    paths = [args.cache.resolve() / f"{function.__name__}-{key}.joblib" for key in keys]

    def compute(cell: dict[str, Any], path: Path) -> None:
        joblib.dump(function(**cell), path.with_suffix(".partial"))
        path.with_suffix(".partial").replace(path)

    pending = [(cell, path) for cell, path in zip(cells, paths, strict=True) if not path.exists()]
    if pending:
        with _backend(args):
            joblib.Parallel(verbose=5)(joblib.delayed(compute)(cell, path) for cell, path in pending)
    return [joblib.load(path) for path in paths]


@contextmanager
def _backend(args: argparse.Namespace) -> Iterator[None]:
    if args.dask is None:
        with joblib.parallel_config(n_jobs=args.jobs):
            yield
        return
    from dask.distributed import Client

    # Pyro's handlers are per process, so a worker runs one cell at a time. All share the cache folder.
    local = {
        "n_workers": max(2, args.jobs),
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        Client(**local) if args.dask == "local" else Client(args.dask),
        joblib.parallel_config("dask", n_jobs=-1),
    ):
        yield


def truth_in_fit_unit(seen: pd.DataFrame, new: pd.DataFrame) -> np.ndarray:
    """The new items' true scores, by the line from true ``score`` to fitted ``mean`` among those seen."""
    return np.polyval(np.polyfit(seen["score"], seen["mean"], 1), new["score"])


def markdown(table: pd.DataFrame, digits: int = 3) -> str:
    def cell(value: Any) -> str:
        return "" if pd.isna(value) else f"{value:.{digits}f}" if isinstance(value, float) else str(value)

    rows = [list(map(str, table.columns)), ["---"] * table.shape[1]]
    rows += [list(map(cell, row)) for row in table.itertuples(index=False)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def report(path: Path, title: str, sections: dict[str, pd.DataFrame | str], digits: int = 3) -> None:
    """Print the sections, and write them as one markdown file."""
    parts = [f"# {title}"]
    for heading, body in sections.items():
        parts += [f"## {heading}", body if isinstance(body, str) else markdown(body, digits)]
    text = "\n\n".join(parts) + "\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    print(text)
