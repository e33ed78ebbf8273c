"""``bayesgait.check``."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bayesgait.api._open import FitOrRun, opened
from bayesgait.core._errors import FitError, InputError, warn
from bayesgait.core._files import scratch_folder, write_file
from bayesgait.core._progress import Progress, silent
from bayesgait.inputs._base import Inputs
from bayesgait.inputs._sources import read_inputs
from bayesgait.report._contents import Contents
from bayesgait.report._findings import TOPICS
from bayesgait.runs._fit import Fit
from bayesgait.runs._folder import unchanging
from bayesgait.runs._run import run_checksum
from bayesgait.tables._write import check_writable, write_table

FILES = ("checks.csv", "agreement.csv", "report.html")


class Checks:
    """How a fit's labels compare with labels replicated from it. Made by :func:`bayesgait.check`."""

    def __init__(self, fit: Fit, walks: Inputs | None, seed: int, progress: Progress) -> None:
        self.contents = Contents(fit, walks, seed, progress)  # For the plots and the page; it may change.

    def __repr__(self) -> str:
        table = self.contents.evidence.table
        return f"<Checks: {table['tail'].notna().sum():,} made, {table['alarm'].sum():,} with an alarm>"

    def table(self) -> pd.DataFrame:
        """One row per check, alarms first, as in ``checks.csv``."""
        return self.contents.evidence.table.copy()

    def agreement(self) -> pd.DataFrame:
        """Krippendorff's alpha and, for ratings, ICC(2,1) and ICC(2,k), as in ``agreement.csv``."""
        return self.contents.agreement.copy()

    def summary(self) -> str:
        """The findings in plain words, as at the top of the report."""
        sections = (
            (title, [f"  - {finding.text}" for finding in self.contents.findings if finding.topic == topic])
            for topic, title in TOPICS.items()
        )
        return "\n\n".join("\n".join([title, *lines]) for title, lines in sections if lines)

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write ``checks.csv``, ``agreement.csv`` and ``report.html``, each whole or not at all."""
        check_folder(Path(folder), overwrite)
        _write(self, Path(folder))


def _write(checks: Checks, folder: Path, run: str | None = None) -> None:
    """``run`` is the checksum of the run that the folder must still hold."""
    from bayesgait.report._html import render

    page = render(checks.contents, folder.resolve().name)
    try:
        with unchanging(folder):
            if run is not None and run != run_checksum(folder):
                raise FitError(f"{folder} was fitted again while it was being checked. Check it again.")
            with scratch_folder(folder, "checks") as draft:
                write_table(checks.table(), draft / "checks.csv")
                write_table(checks.agreement(), draft / "agreement.csv")
                write_file(draft / "report.html", page.encode(errors="replace"))
                for name in FILES:
                    (draft / name).replace(folder / name)
    except OSError as error:
        raise FitError(f"Could not write the checks in {folder}: {error.strerror or error}.") from None


def check_folder(folder: Path, overwrite: bool) -> None:
    for name in FILES:
        check_writable(folder / name, overwrite)


def check(
    fit: FitOrRun,
    *,
    silhouettes: Any = None,
    poses: Any = None,
    features: Any = None,
    kernel: Any = None,
    views: Sequence[str] | None = None,
    seed: int | None = None,
    progress: Progress = silent,
) -> Checks:
    """Replicate a fit's labels from its posterior, and compare them with the real ones.

    Parameters
    ----------
    fit
        A fit, or a run folder. A folder gets ``checks.csv``, ``agreement.csv`` and ``report.html``, in place
        of any earlier ones. A fit writes nothing until you call ``save`` on the result.
    silhouettes, poses, features, kernel, views
        The checks need none. Walks are shown in the report; any input draws a warning if it is not
        what the run was fitted with.
    seed
        For the replicates; the fit's own by default.

    Returns
    -------
    Checks
        With ``summary()``, ``table()``, ``agreement()`` and ``save(folder)``.
    """
    folder, run = Path(fit) if isinstance(fit, str | os.PathLike) else None, None
    if folder is not None:
        with unchanging(folder):
            run = run_checksum(folder)
    fit = opened(fit)
    if seed is not None and seed < 0:
        raise InputError(f"The seed is a whole number from 0 up, not {seed}.")
    if folder is not None:
        check_folder(folder, overwrite=True)
    sources = {
        "silhouettes": silhouettes,
        "poses": poses,
        "features": features,
        "kernel": kernel,
        "views": views,
    }
    inputs = read_inputs(**fit.posterior.as_in_training(sources), items=fit.labels.items, progress=progress)
    if inputs is not None:
        _compare_inputs(fit, inputs)
    walks = None if inputs is None or inputs.is_table else inputs
    checks = Checks(fit, walks, fit.posterior.record.settings.seed if seed is None else seed, progress)
    if folder is not None:
        progress("Writing the report", 0, 1)
        _write(checks, folder, run)
        progress("Writing the report", 1, 1)
    return checks


def _compare_inputs(fit: Fit, inputs: Inputs) -> None:
    kind = inputs.kind
    trained = fit.posterior.record.hashes.get(kind)
    if trained is None and inputs.is_table:
        warn(f"This run was fitted without --{kind}, so the checks make no use of that file.")
    # A fit may also have read the walks of unlabelled items, which its hash then covers.
    comparable = inputs.is_table or len(fit.posterior.items) == len(fit.labels.items)
    if trained and comparable and trained != inputs.digest():
        warn(f"The --{kind} given here are not those that the run was fitted with.")
