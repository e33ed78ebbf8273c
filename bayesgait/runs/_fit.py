"""What every fitted model offers, whatever its kind and engine."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesgait.core._errors import InputError
from bayesgait.core._labels import Labels
from bayesgait.core._progress import Progress, silent
from bayesgait.core._runtime import isolated
from bayesgait.inputs._sources import given_kind, read_inputs
from bayesgait.tables._queries import read_queries
from bayesgait.video._index import recipe_of
from bayesgait.video._new_walks import extracted

if TYPE_CHECKING:
    import xarray

from bayesgait.runs._posterior import Posterior
from bayesgait.runs._run import claimed, write_run
from bayesgait.runs._summary import summarise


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
        return self.posterior.annotators.copy()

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
        silhouettes, poses, features, kernel
            Inputs of the kind that the fit had. Training items need none.
        videos
            In place of silhouettes: a video, a folder of them or a list, to be extracted as the training
            walks were.
        """
        runtime = self.posterior.runtime(device, progress)
        sources = {"silhouettes": silhouettes, "poses": poses, "features": features, "kernel": kernel}
        if videos is not None:
            record = self.posterior.record
            if kind := given_kind(sources):
                raise InputError(f"Give only one of videos and {kind}.")
            if record.inputs is None or record.inputs.kind != "silhouettes":
                raise InputError("Only a run that was fitted with --silhouettes can predict from videos.")
            with extracted(videos, record.extraction, device=device, progress=progress) as folder:
                return self.predict(
                    queries,
                    silhouettes=folder,
                    views=views,
                    item_depth=item_depth,
                    device=device,
                    progress=progress,
                )
        sources = self.posterior.as_in_training(sources | {"views": views, "item_depth": item_depth})
        if queries is None:
            inputs = read_inputs(**sources, progress=progress)
            if inputs is None:
                raise InputError("There is nothing to predict: give queries, or the inputs of some items.")
            if (
                item_depth is None
                and isinstance(silhouettes, str | os.PathLike)
                and self.posterior.record.inputs
                and not recipe_of(silhouettes)
            ):
                self.posterior.record.inputs.refuse_accidental_pooling(inputs)
            with isolated(self.posterior.record.settings.seed, runtime.device):
                return self.posterior.predict_items(self.posterior.locate(inputs, runtime))
        asked = read_queries(queries, self.labels.kind)
        if asked.kind != self.labels.kind:
            raise InputError(f"The run is of {self.labels.kind}, and these questions are {asked.kind}.")
        probabilities = self.posterior.answer(asked.columns, sources, runtime)
        names = [f"p_{answer}" for answer in self.labels.scale]
        rows = asked.table.drop(columns=names, errors="ignore")
        return pd.concat([rows, pd.DataFrame(probabilities, columns=names, index=rows.index)], axis=1)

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
    ) -> "xarray.DataTree | Any":
        """The posterior, the prior and the labels, with named coordinates, for the installed ArviZ."""
        from bayesgait.runs._arviz import to_arviz

        return to_arviz(
            self.posterior,
            posterior_predictive=posterior_predictive,
            log_likelihood=log_likelihood,
            prior_predictive=prior_predictive,
        )
