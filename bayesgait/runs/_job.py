"""One request to fit, read and checked."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pandas as pd
from torch import Tensor, nn

from bayesgait.core._ids import absent
from bayesgait.core._labels import Labels
from bayesgait.core._runtime import Convergence, Runtime
from bayesgait.core._settings import Settings
from bayesgait.inputs._base import Inputs
from bayesgait.inputs._input_map import InputMap
from bayesgait.runs._fit import Fit
from bayesgait.runs._record import Located, Record
from bayesgait.video._index import Recipe

if TYPE_CHECKING:
    from bayesgait.scores.study._study import Study


@dataclass(frozen=True, eq=False)
class Job:
    """Torch is already seeded when a job runs.

    Attributes
    ----------
    inputs
        Hold every labelled item, and perhaps others; ``inputs.select(labels.items)`` puts them in order.
    model, guide, encoder
        Private copies on the runtime's device. The model and guide are None unless the user gave their own;
        the encoder is there whenever the inputs are silhouettes, and ``settings.encoder.train`` is decided,
        but for the paper's engine, where None means brief training.
    gold
        ``item, label``: known classes.
    start
        An earlier fit of the same kind to start from. Its ids may differ.
    anchor
        An earlier fit of scores whose scale to keep. ``labels`` already hold its labels too.
    study
        For scores, all the tables, of which ``labels`` is the first.
    conditioned
        The sites that ``pyro.condition`` fixed.
    again
        Whether it refits a run's labels, under a design that may lack some of the terms that had priors.
    """

    labels: Labels
    settings: Settings
    runtime: Runtime = field(default_factory=Runtime)
    inputs: Inputs | None = None
    model: nn.Module | None = None
    guide: nn.Module | None = None
    encoder: nn.Module | None = None
    gold: pd.DataFrame | None = None
    start: Fit | None = None
    anchor: Fit | None = None
    hashes: dict[str, str] = field(default_factory=dict)
    views: tuple[str, ...] | None = None
    extraction: Recipe | None = None
    study: "Study | None" = None
    conditioned: dict[str, Tensor] = field(default_factory=dict)
    again: bool = False

    def record(self, engine: str, stages: list[Convergence], inputs: InputMap | None) -> Record:
        custom = tuple(name for name in ("model", "guide") if getattr(self, name) is not None)
        read = (self.hashes, custom, self.views, self.extraction)
        return Record(self.labels, self.settings, engine, tuple(stages), inputs, *read)

    def locate_unlabelled(self, inputs: InputMap) -> Located | None:
        """The items that have inputs and no labels, in the fit's input space."""
        assert self.inputs is not None
        items = absent(self.inputs.items, self.labels.items)
        return Located(items, *inputs.apply(self.inputs.select(items), self.runtime)) if items else None
