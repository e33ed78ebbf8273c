"""What every fitted model offers, whatever its kind and engine."""

import os
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
import pandas as pd
from torch import Tensor, nn

from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import Ids, positions
from bayesgait.core._labels import ITEM_COLUMNS, Labels
from bayesgait.core._progress import Progress, silent
from bayesgait.core._runtime import Convergence, Runtime, isolated, resolve_device
from bayesgait.core._settings import Settings
from bayesgait.inputs._input_map import Blocks, InputMap, Inputs, read_inputs, section
from bayesgait.tables._queries import read_queries
from bayesgait.tables._spelling import fold

if TYPE_CHECKING:
    import xarray

Variables = dict[str, tuple[tuple[str, ...], Tensor]]
"""Draws by name, each with the names of its dimensions after the first."""
_Model = TypeVar("_Model", bound=nn.Module)
INTERVAL = (0.05, 0.95)
_BLOCK = 4_000_000


@dataclass(frozen=True, eq=False)
class Record:
    """How a fit came about. ``hashes`` are the inputs' SHA-256, and ``custom`` names the user's own parts."""

    labels: Labels
    settings: Settings
    engine: str
    stages: tuple[Convergence, ...]
    inputs: InputMap | None = None
    hashes: dict[str, str] = field(default_factory=dict)
    custom: tuple[str, ...] = ()
    views: tuple[str, ...] | None = None


@dataclass(frozen=True, eq=False)
class Located:
    """Items in the fit's input space. Without inputs, ``blocks`` is None and all are training items."""

    items: Ids
    blocks: Blocks | None
    unfamiliar: np.ndarray


def with_saved_weights(model: _Model, tensors: dict[str, Tensor]) -> _Model:
    """Give the user's model the weights that it had at the end of the fit."""
    try:
        model.load_state_dict(section(tensors, "model."))
    except RuntimeError as error:
        raise InputError(f"This model is not the one that the run was fitted with: {error}") from None
    return model


class Fit(ABC):
    """A fitted model. Its tensors are on the CPU, wherever it was fitted."""

    def __init__(self, record: Record) -> None:
        self._record = record

    @property
    def labels(self) -> Labels:
        """The training labels."""
        return self._record.labels

    @property
    def engine(self) -> str:
        """The engine that ran."""
        return self._record.engine

    @property
    def converged(self) -> bool:
        """False if a stage stopped at its limit."""
        return all(stage.converged is not False for stage in self._record.stages)

    def __repr__(self) -> str:
        state = "" if self.converged else ", NOT CONVERGED"
        return f"<{type(self).__name__}: {len(self.labels):,} {self.labels.kind} by {self.engine}{state}>"

    @abstractmethod
    def annotators(self) -> pd.DataFrame:
        """One row per annotator, as in ``annotators.csv``."""

    def predict(
        self,
        queries: Any = None,
        *,
        silhouettes: Any = None,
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
        silhouettes, features, kernel
            Inputs of the kind that the fit had. Training items need none.
        """
        runtime = Runtime(resolve_device(device), progress)
        sources = {"silhouettes": silhouettes, "features": features, "kernel": kernel}
        if silhouettes is not None:
            sources |= {"views": views or self._record.views, "item_depth": item_depth}
        if queries is None:
            if silhouettes is not None and item_depth is None:
                sources["item_depth"] = self._item_depth()
            inputs = read_inputs(**sources, progress=progress)
            if inputs is None:
                raise InputError("There is nothing to predict: give queries, or the inputs of some items.")
            if item_depth is None and isinstance(silhouettes, str | os.PathLike) and self._record.inputs:
                self._record.inputs.refuse_accidental_pooling(inputs)
            with isolated(self._record.settings.seed, runtime.device):
                return self._predict_items(self._locate(inputs, runtime))
        asked = read_queries(queries, self.labels.kind)
        if asked.kind != self.labels.kind:
            raise InputError(f"The run is of {self.labels.kind}, and these questions are {asked.kind}.")
        probabilities = self._answer(asked.columns, sources, runtime)
        names = [f"p_{answer}" for answer in self.labels.scale]
        rows = asked.table.drop(columns=names, errors="ignore")
        return pd.concat([rows, pd.DataFrame(probabilities, columns=names, index=rows.index)], axis=1)

    def summary(self) -> str:
        """The fit's findings in a few lines."""
        from bayesgait.runs._summary import summarise

        return summarise(self)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the run folder, whole or not at all. ``overwrite`` replaces only an earlier run."""
        from bayesgait.runs._run import write_run

        write_run(self, Path(path), overwrite=overwrite)

    def to_arviz(
        self, *, posterior_predictive: bool = False, log_likelihood: bool = False
    ) -> "xarray.DataTree | Any":
        """The posterior, the prior and the labels, with named coordinates, for the installed ArviZ."""
        from bayesgait.runs._arviz import to_arviz

        return to_arviz(self, posterior_predictive=posterior_predictive, log_likelihood=log_likelihood)

    def _answer(self, questions: pd.DataFrame, sources: dict[str, Any], runtime: Runtime) -> np.ndarray:
        """(N, K) probabilities for a table under our column names, reading inputs for its new items only."""
        named = pd.concat([questions[name].astype(object) for name in ITEM_COLUMNS[self.labels.kind]])
        wanted = list({str(item): item for item in named.unique()}.values())
        new = [item for item, at in zip(wanted, positions(self._items, wanted), strict=True) if at < 0]
        inputs = read_inputs(**sources, items=new, progress=runtime.progress) if new else None
        self._warn_of_strangers(new, questions["annotator"].unique() if "annotator" in questions else ())
        with isolated(self._record.settings.seed, runtime.device):
            located = (
                self._without_inputs(new) if inputs is None else self._locate(inputs.select(new), runtime)
            )
            return self._predict_rows(questions, located)

    def _warn_of_strangers(self, new: Sequence[Hashable], annotators: Iterable[Hashable]) -> None:
        """Questions about a mistyped id get an answer too, which would pass for the real one's."""
        if new and self._record.inputs is None:
            warn(f"The items {name_list(new)} were not in training, so they are predicted from the prior.")
        exact, loose = ({form(name): name for name in self.labels.annotators} for form in (str, fold))
        if alike := [name for name in annotators if str(name) not in exact and fold(name) in loose]:
            warn(
                f"The annotators {name_list(alike)} are taken to be new. If they are the run's "
                f"{name_list(loose[fold(name)] for name in alike)}, spell them so."
            )

    def _without_inputs(self, new: Sequence[Hashable]) -> Located:
        if new and self._record.inputs is not None:
            raise InputError(
                f"The items {name_list(new)} were not in training. Give their --{self._record.inputs.kind}."
            )
        return Located(tuple(new), None, np.ones(len(new), dtype=bool))

    def _locate(self, inputs: Inputs, runtime: Runtime) -> Located:
        if self._record.inputs is None:
            raise InputError("This run was fitted on labels alone, so it cannot use inputs. Refit with them.")
        blocks, unfamiliar = self._record.inputs.apply(inputs, runtime)
        return Located(inputs.items, blocks, unfamiliar & (positions(self.labels.items, inputs.items) < 0))

    def _item_depth(self) -> int | None:
        depths = {str(item).count("/") + 1 for item in self.labels.items}
        return depths.pop() if len(depths) == 1 else None

    def _draw_slices(self, numbers_per_draw: int, count: int | None = None) -> Iterator[slice]:
        """Cut the first ``count`` draws into slices small enough to hold in memory."""
        count = min(count or self._draw_count, self._draw_count)
        size = max(1, _BLOCK // max(1, numbers_per_draw))
        return (slice(start, min(start + size, count)) for start in range(0, count, size))

    # What a kind of model supplies.

    @property
    def _items(self) -> Ids:
        """Items that the fit can answer for without inputs."""
        return self.labels.items

    @property
    @abstractmethod
    def _draw_count(self) -> int:
        """S, the posterior draws kept; 1 for a point estimate."""

    @abstractmethod
    def _predict_items(self, located: Located) -> pd.DataFrame:
        """The scores or classes table of these items, with ``seen`` and ``unfamiliar``."""

    @abstractmethod
    def _predict_rows(self, questions: pd.DataFrame, new: Located) -> np.ndarray:
        """(N, K) answer probabilities. ``new`` holds the questions' items that are not in ``_items``."""

    @abstractmethod
    def _label_probabilities(self, rows: Labels, draws: slice) -> Tensor:
        """(S, N, K) each row's distribution of answers under each draw. ``rows`` has the fit's own ids."""

    @abstractmethod
    def _variables(self) -> Variables:
        """The posterior draws for ``posterior.nc``."""

    @abstractmethod
    def _prior_variables(self, count: int) -> Variables:
        """Draws of the same variables from the prior. The caller seeds torch."""

    @abstractmethod
    def _coordinates(self) -> dict[str, Sequence[Hashable]]:
        """The ticks of each dimension that the variables name."""

    @abstractmethod
    def _tables(self) -> dict[str, pd.DataFrame]:
        """The run folder's tables, by file name."""

    @abstractmethod
    def _findings(self) -> list[str]:
        """The summary's lines about items."""

    @abstractmethod
    def _state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """All that ``_restore`` needs beside the record: tensors, and facts that JSON can hold."""

    @classmethod
    @abstractmethod
    def _restore(
        cls, record: Record, tensors: dict[str, Tensor], facts: dict[str, Any], model: nn.Module | None
    ) -> Self:
        """The inverse of ``_state``. ``model`` is the user's own, if they passed one to ``load``."""
