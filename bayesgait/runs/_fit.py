"""What every fitted model offers, whatever its kind and engine."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesgait.core._errors import InputError
from bayesgait.core._ids import absent
from bayesgait.core._labels import Labels
from bayesgait.core._progress import Progress, silent
from bayesgait.core._runtime import Runtime, isolated
from bayesgait.inputs._sources import Sources, given_kind, read_inputs
from bayesgait.runs._posterior import Posterior
from bayesgait.runs._record import Located
from bayesgait.runs._run import claimed, write_run
from bayesgait.runs._summary import summarise
from bayesgait.tables._queries import read_queries
from bayesgait.video._index import recipe_of
from bayesgait.video._new_walks import extracted


class Fit:
    """A fitted model. Its ``posterior`` is how the package's own parts ask it, and may change."""

    def __init__(self, posterior: Posterior) -> None:
        self.posterior = posterior

    @property
    def converged(self) -> bool:
        """False if a stage stopped at its limit."""
        return self.posterior.converged

    def annotators(self) -> pd.DataFrame:
        """One row per annotator, as in ``annotators.csv``."""
        return self.posterior.everyone()

    @property
    def labels(self) -> Labels:
        """The training labels."""
        return self.posterior.record.labels

    @property
    def engine(self) -> str:
        """The engine that ran."""
        return self.posterior.record.engine

    def __repr__(self) -> str:
        state = "" if self.converged else ", NOT CONVERGED"
        return f"<{type(self).__name__}: {len(self.labels):,} {self.labels.kind} by {self.engine}{state}>"

    def predict(
        self,
        queries: Any = None,
        *,
        labels: Any = None,
        items: Any = None,
        videos: Any = None,
        silhouettes: Any = None,
        poses: Any = None,
        features: Any = None,
        kernel: Any = None,
        views: Sequence[str] | None = None,
        item_depth: int | None = None,
        device: str = "auto",
        progress: Progress = silent,
    ) -> pd.DataFrame:
        """Predict for items, or predict the answers to questions.

        Parameters
        ----------
        queries
            A table (path or DataFrame) of questions. Its rows come back with ``p_<label>`` for each possible
            answer: that row's annotator's, a typical new one's if they are unknown, or the consensus if
            there is no annotator column. Without it, every item in the inputs gets a row of scores or
            classes, with ``seen`` and ``unfamiliar``.
        labels
            For scores, a few labels of new items, by known or new annotators. They update those items'
            scores, and the fit stays as it is.
        silhouettes, poses, features, kernel
            Inputs of the kind that the fit had. Training items need none.
        items
            For scores, a table of the new items' subjects and of the formula's columns.
        videos
            In place of silhouettes: a video, a folder of them or a list, to be extracted as the training
            walks were.
        """
        runtime, table = self.posterior.runtime(device, progress), self._described(items)
        given = {"silhouettes": silhouettes, "poses": poses, "features": features, "kernel": kernel}
        given |= {"views": views, "item_depth": item_depth}
        if labels is not None:
            if queries is not None:
                raise InputError("New labels update the scores of items, so they cannot go with queries.")
            options = {"items": items, "videos": videos, "device": device, "progress": progress}
            return self.predict_jointly(labels=labels, **given, **options).items
        with self._sources(given, videos, device, progress) as sources:
            if queries is None:
                return self.posterior.predict_items(self._located(sources, table, item_depth, runtime))
            kinds = {own.labels.kind for own in self.posterior.by_table}
            asked = read_queries(queries, self.labels.kind if len(kinds) == 1 else None)
            posterior = self.posterior.of_kind(asked.kind)
            others = asked.table.drop(columns=asked.columns.columns, errors="ignore").set_axis(
                asked.columns.index
            )
            probabilities = posterior.answer(asked.columns.join(others), sources, runtime, table)
        names = [f"p_{answer}" for answer in posterior.labels.scale]
        rows = asked.table.drop(columns=names, errors="ignore")
        return pd.concat([rows, pd.DataFrame(probabilities, columns=names, index=rows.index)], axis=1)

    def predict_jointly(self, **options: Any) -> Any:
        raise InputError("Only a run of scores takes new labels. For classes, fit them all, --from this run.")

    def _described(self, items: Any) -> pd.DataFrame | None:
        if items is not None:
            raise InputError("A table of items is for a run of scores.")
        return None

    @contextmanager
    def _sources(self, sources: Sources, videos: Any, device: str, progress: Progress) -> Iterator[Sources]:
        """The inputs as the run's own were read. Videos are extracted into a folder that lasts meanwhile."""
        record = self.posterior.record
        if videos is None:
            yield self.posterior.as_in_training(sources)
            return
        if kind := given_kind(sources):
            raise InputError(f"Give only one of videos and {kind}.")
        if record.inputs is None or record.inputs.kind != "silhouettes":
            raise InputError("Only a run that was fitted with --silhouettes can predict from videos.")
        with extracted(videos, record.extraction, device=device, progress=progress) as folder:
            yield self.posterior.as_in_training({**sources, "silhouettes": folder})

    def _located(
        self, sources: Sources, table: pd.DataFrame | None, depth: int | None, runtime: Runtime
    ) -> Located:
        """Every item in the inputs; or without inputs, in the ``table``."""
        posterior, folder = self.posterior, sources.get("silhouettes")
        if (inputs := read_inputs(**sources, progress=runtime.progress)) is None:
            if table is None:
                raise InputError("There is nothing to predict: give queries, or the inputs of some items.")
            posterior.without_inputs(absent(list(table["item"]), posterior.labels.items))
            return Located(tuple(table["item"]), None, np.zeros(len(table), dtype=bool), table)
        guessed = depth is None and isinstance(folder, str | os.PathLike) and not recipe_of(folder)
        if guessed and posterior.record.inputs:
            posterior.record.inputs.refuse_accidental_pooling(inputs)
        with isolated(posterior.record.settings.seed, runtime.device):
            return replace(posterior.locate(inputs, runtime), table=table)

    def summary(self) -> str:
        """The fit's findings in a few lines."""
        return summarise(self.posterior)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the run folder, whole or not at all. ``overwrite`` replaces only an earlier run."""
        with claimed(Path(path), overwrite=overwrite):
            write_run(self.posterior, Path(path), overwrite=overwrite)

    def to_arviz(
        self,
        *,
        posterior_predictive: bool = False,
        log_likelihood: bool = False,
        prior_predictive: bool = False,
    ) -> Any:
        """The posterior, the prior and the labels, with named coordinates, for the installed ArviZ."""
        from bayesgait.runs._arviz import to_arviz

        return to_arviz(self.posterior, posterior_predictive, log_likelihood, prior_predictive)
