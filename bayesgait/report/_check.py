"""``bayesgait.check``."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bayesgait.analysis._contrast_result import Contrast
from bayesgait.analysis._explain import explain
from bayesgait.api._load import FitOrRun, opened
from bayesgait.checks import _split_panel
from bayesgait.checks._sensitivity import sensitivity
from bayesgait.core._errors import FitError, InputError, warn
from bayesgait.core._files import scratch_folder, write_file
from bayesgait.core._progress import Progress, silent
from bayesgait.inputs._base import Inputs
from bayesgait.inputs._sources import read_inputs
from bayesgait.report._contents import Contents
from bayesgait.report._findings import TOPICS
from bayesgait.report._methods import methods
from bayesgait.runs._fit import Fit
from bayesgait.runs._folder import unchanging
from bayesgait.runs._run import run_checksum
from bayesgait.tables._write import check_writable, write_table

FILES = ("checks.csv", "agreement.csv", "report.html")


class Checks:
    """How a fit's labels compare with labels replicated from it. Made by :func:`bayesgait.check`."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents  # For the plots and the page; it may change.

    def __repr__(self) -> str:
        table = self.table()
        return f"<Checks: {table['tail'].notna().sum():,} made, {table['alarm'].sum():,} with an alarm>"

    def table(self) -> pd.DataFrame:
        """One row per check, alarms first, as in ``checks.csv``."""
        table = _stacked({name: own.table for name, own in self.contents.tables.items()})
        return table.sort_values("alarm", ascending=False, kind="stable", ignore_index=True)

    def agreement(self) -> pd.DataFrame:
        """Agreement between annotators and within them, as in ``agreement.csv``."""
        return _stacked(self.contents.agreements)

    def camps(self) -> pd.DataFrame:
        """Who sides with whom: ``factor, annotator, camp, loading``. It has no rows if no camps were found.

        The camp is ``A``, ``B``, or blank for someone in between. A second factor is a second division.
        """
        return self.contents.evidence.camps.annotators.copy()

    def disputed(self) -> pd.DataFrame:
        """The items that camps differ on, the most first.

        ``camp_a`` and ``camp_b`` are the score as each camp sees it, with their ``difference``. For classes
        they are each camp's commonest class, and the share of one's labels that differ from the other's.
        """
        return self.contents.evidence.camps.items.copy()

    def split_panel(self) -> pd.DataFrame:
        """A row per split of the annotators, with the share of scores on which the halves ``agree``."""
        if self.contents.panels is None:
            raise InputError("The split-panel test was not run. Ask for it: check(fit, split_panel=True).")
        return self.contents.panels.copy()

    def sensitivity(self) -> pd.DataFrame:
        """For each effect and the scores' spread, the ``prior`` that moves it most.

        ``shift`` is how far an end of its 90% interval would move, in posterior sds, if that prior counted
        twice. The report names those where ``rests_on_it``.
        """
        return sensitivity(self.contents.fit.posterior)

    def methods(self) -> str:
        """A methods paragraph from the run's settings, and then its references, as at the report's end."""
        text, references = methods(self.contents)
        return "\n".join([text, "", *references])

    def summary(self) -> str:
        """The verdict and the findings in plain words, as at the top of the report."""
        sections = (
            (title, [f"  - {finding.text}" for finding in self.contents.findings if finding.topic == topic])
            for topic, title in TOPICS.items()
        )
        return "\n\n".join("\n".join([title, *lines]) for title, lines in sections if lines)

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write ``checks.csv``, ``agreement.csv`` and ``report.html``, each whole or not at all."""
        check_folder(Path(folder), overwrite)
        _write(self, Path(folder))


def _stacked(parts: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """With a column ``table`` if the run has several."""
    named = [part.assign(table=name) if len(parts) > 1 else part for name, part in parts.items()]
    return pd.concat(named, ignore_index=True)


def _write(checks: Checks, folder: Path, run: str | None = None) -> None:
    """``run`` is the checksum of the run that the folder must still hold."""
    from bayesgait.report._html import render

    page = render(checks.contents)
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
    split_panel: bool | int = False,
    measures: Any = None,
    contrast: Contrast | None = None,
    title: str | None = None,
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
    split_panel
        Also refit two random halves of the annotators, and see whether their scores agree within their
        intervals. True tries five splits, and a number that many. Each costs two fits.
    measures
        A table of named measures, for a section with what :func:`bayesgait.explain` finds.
    contrast
        A result of :func:`bayesgait.contrast` on this fit, to show in place of the run's own effects.
    title
        Of the report. By default it says what was judged.
    seed
        For the replicates; the fit's own by default.

    Returns
    -------
    Checks
        With ``summary()``, ``table()``, ``agreement()``, ``camps()``, ``disputed()``, ``split_panel()``,
        ``sensitivity()``, ``methods()`` and ``save(folder)``.
    """
    if seed is not None and seed < 0:
        raise InputError(f"The seed is a whole number from 0 up, not {seed}.")
    folder, run = Path(fit) if isinstance(fit, str | os.PathLike) else None, None
    if folder is not None:
        with unchanging(folder):
            run = run_checksum(folder)
        check_folder(folder, overwrite=True)
    fit = opened(fit)
    given = {"silhouettes": silhouettes, "poses": poses, "features": features, "kernel": kernel}
    sources = fit.posterior.as_in_training(given | {"views": views})
    inputs = read_inputs(**sources, items=fit.labels.items, progress=progress)
    if inputs is not None:
        _compare_inputs(fit, inputs)
    walks = None if inputs is None or inputs.is_table else inputs
    if contrast is not None and not isinstance(contrast, Contrast):
        raise InputError("`contrast` takes what bayesgait.contrast returns.")
    explanation = None if measures is None else explain(fit, measures)
    seed, panels = fit.posterior.record.settings.seed if seed is None else seed, None
    if split_panel is not False:
        splits = _split_panel.SPLITS if split_panel is True else split_panel
        panels = _split_panel.split_panel(fit, splits, seed=seed, progress=progress)
    checks = Checks(Contents(fit, title, walks, panels, explanation, contrast, seed, progress))
    if folder is not None:
        progress("Writing the report", 0, 1)
        _write(checks, folder, run)
        progress("Writing the report", 1, 1)
    return checks


def _compare_inputs(fit: Fit, inputs: Inputs) -> None:
    kind = inputs.kind
    trained = fit.posterior.record.hashes.get(kind)
    if trained is None and inputs.is_table:
        raise InputError(
            f"This run was fitted without --{kind}, so the checks have no use for it. Leave it out."
        )
    # A fit may also have read the walks of unlabelled items, which its hash then covers.
    comparable = inputs.is_table or len(fit.posterior.items) == len(fit.labels.items)
    if trained and comparable and trained != inputs.digest():
        warn(f"The --{kind} given here are not those that the run was fitted with.")
