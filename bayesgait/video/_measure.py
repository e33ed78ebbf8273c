"""``bayesgait.measure``: the measures of `inputs`, which may also start from videos."""

import inspect
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from bayesgait.core._errors import InputError
from bayesgait.core._progress import Progress, silent
from bayesgait.inputs.measures import _table
from bayesgait.inputs.measures._heights import read_heights
from bayesgait.tables._write import check_writable
from bayesgait.video._extract import Videos, extract, listed


def measure(
    *,
    videos: Videos | None = None,
    pose_model: str | os.PathLike[str] | None = None,
    progress: Progress = silent,
    **options: Any,
) -> pd.DataFrame:
    """Notes
    -----
    ``videos`` stands in for ``poses``: a video of a person, a folder of them, or a list of either. Each pass
    gets a row, ``<video>/pass01``, and a video with none gets a blank one. ``pose_model`` is as in `extract`.
    """
    if videos is None:
        if pose_model is not None:
            raise InputError("--pose-model needs --videos.")
        return _table.measure(**options, progress=progress)
    for name in ("silhouettes", "poses", "fps", "views", "item_depth"):
        if options.pop(name, None) is not None:
            raise InputError(f"--{name.replace('_', '-')} does not go with --videos.")
    # Extraction takes a while, so whatever would be refused after it is refused now.
    names = [path.stem for path in listed(videos)]
    read_heights(options.get("height"), [f"{name}/pass01" for name in names])
    events, pictures = options.get("events_out"), options.get("pictures")
    for path in filter(None, [events, *(pictures and Path(pictures, name, "pass01.png") for name in names)]):
        check_writable(path, options.get("overwrite", False))
    with TemporaryDirectory(prefix="bayesgait-") as folder:
        out, poses = Path(folder, "passes"), Path(folder, "poses")
        passes = extract(videos, out, poses_out=poses, pose_model=pose_model, progress=progress)
        table = _table.measure(poses=poses, **options, progress=progress)
    failures = {name: dict.fromkeys(table.columns[1:], why) for name, why in passes.attrs["failures"].items()}
    whole = table.set_index("item").reindex([*table["item"], *failures]).reset_index()
    whole.attrs["reasons"] = table.attrs["reasons"] | failures
    return whole


measure.__doc__ = f"{inspect.getdoc(_table.measure)}\n\n{inspect.getdoc(measure)}"
