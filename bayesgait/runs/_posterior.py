"""All that checks, analyses, active learning and the run folder may ask of a fit."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from torch import Tensor, nn

from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import Ids, Index, absent, positions
from bayesgait.core._labels import ITEM_COLUMNS, Labels
from bayesgait.core._progress import Progress, silent
from bayesgait.core._runtime import Runtime, isolated, resolve_device
from bayesgait.inputs._base import Inputs
from bayesgait.inputs._sources import Sources, as_in_training, read_inputs
from bayesgait.runs._record import Located, Record, Variables
from bayesgait.tables._spelling import fold
from bayesgait.video._new_walks import reading_of

Draws = slice | Index
"""Some of the S draws."""
Predictive = Callable[[Draws], Tensor]
"""Gives (S, N, K) chances under some draws. One answer from each row replicates the labels."""
_BLOCK = 4_000_000


class Posterior(ABC):
    """Draws are kept on the CPU, chain after chain."""

    def __init__(self, record: Record) -> None:
        self.record, self.labels = record, record.labels

    @property
    def converged(self) -> bool:
        """False if a stage stopped at its limit."""
        return all(stage.converged is not False for stage in self.record.stages)

    @property
    def chains(self) -> int:
        """How many equal runs of successive draws there are; 1 if the draws are in no order."""
        return self.record.stages[-1].details.get("chains", 1)

    @cached_property
    def cautions(self) -> list[str]:
        """What the labels cannot tell. A fit warns of each, and its summary and report repeat them."""
        return []

    def thinned(self, count: int) -> Index:
        """At most ``count`` draws that stand for them all: evenly spaced along every chain."""
        count = min(count, self.draw_count)
        if "chains" in self.record.stages[-1].details:
            return np.arange(count) * self.draw_count // count
        return np.arange(count)  # Independent draws come in mirrored pairs, which are best kept together.

    def draw_blocks(self, numbers_per_draw: int, count: int | None = None) -> Iterator[Index]:
        """The :meth:`thinned` draws, in blocks small enough to hold in memory."""
        draws, size = self.thinned(count or self.draw_count), max(1, _BLOCK // max(1, numbers_per_draw))
        return (draws[start : start + size] for start in range(0, len(draws), size))

    def held_out_probabilities(self, draws: Draws) -> Tensor:
        """(S, N, K) for the training labels, in the form that leave-one-out needs."""
        return self.label_probabilities(self.labels, draws)

    def log_likelihood(self, draws: Draws) -> Tensor:
        """(S, N) of the training labels, in that form. A ranking's rows share its value."""
        chances = self.held_out_probabilities(draws)
        return chances[:, np.arange(len(self.labels)), self.labels.answer.copy()].clamp(1e-12, 1).log()

    def predictive(self, draws: Draws) -> Tensor:
        """The posterior's :data:`Predictive`. The caller seeds torch."""
        return self.label_probabilities(self.labels, draws)

    def runtime(self, device: str, progress: Progress = silent) -> Runtime:
        """For predictions, in which only an encoder gains from a GPU."""
        encodes = self.record.inputs is not None and self.record.inputs.encoder is not None
        return Runtime(resolve_device(device, large=encodes), progress)

    def answer(
        self,
        questions: pd.DataFrame,
        sources: dict[str, Any],
        runtime: Runtime,
        table: pd.DataFrame | None = None,
    ) -> np.ndarray:
        """(N, K) probabilities for a table under our column names, reading inputs for its new items only."""
        named = pd.concat([questions[name].astype(object) for name in ITEM_COLUMNS[self.labels.kind]])
        wanted = list({str(item): item for item in named.unique()}.values())
        new = absent(wanted, self.items)
        inputs = read_inputs(**sources, items=new, progress=runtime.progress) if new else None
        self.warn_of_strangers(new, questions["annotator"].unique() if "annotator" in questions else ())
        with isolated(self.record.settings.seed, runtime.device):
            located = self.without_inputs(new) if inputs is None else self.locate(inputs.select(new), runtime)
            return self.predict_rows(questions, replace(located, table=table))

    def warn_of_strangers(self, new: Sequence[Hashable], annotators: Iterable[Hashable]) -> None:
        """Questions about a mistyped id get an answer too, which would pass for the real one's."""
        if new and self.record.inputs is None:
            warn(f"The items {name_list(new)} were not in training, so they are predicted from the prior.")
        exact, loose = ({form(name): name for name in self.labels.annotators} for form in (str, fold))
        if alike := [name for name in annotators if str(name) not in exact and fold(name) in loose]:
            warn(
                f"The annotators {name_list(alike)} are taken to be new. If they are the run's "
                f"{name_list(loose[fold(name)] for name in alike)}, spell them so."
            )

    def without_inputs(self, new: Sequence[Hashable]) -> Located:
        if new and self.record.inputs is not None:
            raise InputError(
                f"The items {name_list(new)} were not in training. Give their --{self.record.inputs.kind}."
            )
        return Located(tuple(new), None, np.ones(len(new), dtype=bool))

    def locate(self, inputs: Inputs, runtime: Runtime) -> Located:
        if self.record.inputs is None:
            raise InputError("This run was fitted on labels alone, so it cannot use inputs. Refit with them.")
        blocks, unfamiliar = self.record.inputs.apply(inputs, runtime)
        return Located(inputs.items, blocks, unfamiliar & (positions(self.labels.items, inputs.items) < 0))

    def as_in_training(self, sources: Sources) -> Sources:
        """Fill in the views and the depth of ids that the run's own inputs had."""
        record = self.record
        if reading := reading_of(
            sources.get("silhouettes"), self.labels.items, record.views, record.extraction
        ):
            return as_in_training(sources, *reading)
        depths = {str(item).count("/") + 1 for item in self.labels.items}
        return as_in_training(sources, self.record.views, depths.pop() if len(depths) == 1 else None)

    @property
    def by_table(self) -> tuple[Self, ...]:
        """The fit as each table of its labels sees it. This one is the first's."""
        return (self,)

    def of_kind(self, kind: str) -> Self:
        for own in self.by_table:
            if own.labels.kind == kind:
                return own
        kinds = " and ".join(own.labels.kind for own in self.by_table)
        raise InputError(f"The run is of {kinds}, and this table is of {kind}.")

    def log_priors(self) -> dict[str, Tensor]:
        """(S,) for each site whose prior is at the top of the hierarchy, and so is the user's to choose."""
        return {}

    def described_priors(self) -> dict[str, str]:
        return {}

    def everyone(self) -> pd.DataFrame:
        """The annotators of all those tables."""
        return self.annotators.copy()

    @property
    def items(self) -> Ids:
        """Items that the fit can answer for without inputs."""
        return self.labels.items

    @property
    @abstractmethod
    def draw_count(self) -> int:
        """S, the posterior draws kept; 1 for a point estimate."""

    @abstractmethod
    def predict_items(self, located: Located) -> pd.DataFrame:
        """The scores or classes table of these items, with ``seen`` and ``unfamiliar``."""

    @abstractmethod
    def predict_rows(self, questions: pd.DataFrame, new: Located) -> np.ndarray:
        """(N, K) answer probabilities. ``new`` holds the questions' items that are not in ``_items``."""

    @abstractmethod
    def label_probabilities(self, rows: Labels, draws: Draws) -> Tensor:
        """(S, N, K) each row's distribution of answers under each draw. ``rows`` has the fit's own ids."""

    @abstractmethod
    def variables(self) -> Variables:
        """The posterior draws for ``posterior.nc``."""

    @abstractmethod
    def prior(self, count: int) -> tuple[Variables, Predictive]:
        """Draws of the same variables from the prior, and their predictive. The caller seeds torch."""

    @abstractmethod
    def coordinates(self) -> dict[str, Sequence[Hashable]]:
        """The ticks of each dimension that the variables name."""

    @abstractmethod
    def tables(self) -> dict[str, pd.DataFrame]:
        """The run folder's tables, by file name."""

    @abstractmethod
    def findings(self) -> list[str]:
        """The summary's lines about items."""

    @abstractmethod
    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """All that ``_restore`` needs beside the record: tensors, and facts that JSON can hold."""

    @classmethod
    @abstractmethod
    def restore(
        cls, record: Record, tensors: dict[str, Tensor], facts: dict[str, Any], model: nn.Module | None
    ) -> Self:
        """The inverse of ``_state``. ``model`` is the user's own, if they passed one to ``load``."""

    @property
    @abstractmethod
    def annotators(self) -> pd.DataFrame:
        """One row per annotator, as in ``annotators.csv``."""
