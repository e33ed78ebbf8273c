from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from bayesgait.core._errors import InputError
from bayesgait.core._settings._section import Section


@dataclass(frozen=True)
class Recipe:
    """:class:`PaperSettings` with nothing left open."""

    learning_rate: float
    weight_decay: float
    boundary_rate: float
    transition_rate: float
    item_rate: float
    epochs: int
    batch_size: int
    jensen_shannon: bool
    margins: tuple[float, ...]
    transition: str
    diagonal: float
    hidden: tuple[int, ...]


_PUBLISHED = {  # For three grades, and for seven.
    "learning_rate": (5e-5, 1e-4),
    "weight_decay": (5e-10, 5e-6),
    "boundary_rate": (0.0, 5e-3),
    "transition_rate": (1e-3, 1e-4),
    "epochs": (100, 200),
    "jensen_shannon": (False, True),
}


class PaperSettings(Section):
    """The ``[paper]`` table: Shehata et al.'s point objective.

    What is left out comes from section 4.2: its three-grade settings for up to three grades, and otherwise
    its seven-grade settings.
    """

    learning_rate: PositiveFloat | None = None
    """Adam's step size for the fully connected layers, and for the encoder if it is trained."""
    weight_decay: NonNegativeFloat | None = None
    boundary_rate: NonNegativeFloat | None = None
    """The step size for the margins. Zero fixes them."""
    transition_rate: NonNegativeFloat | None = None
    """The step size for the annotators' matrices."""
    item_rate: PositiveFloat = 0.005
    """The step size for the items' own scores, which stand in for the network when there are no inputs."""
    epochs: PositiveInt | None = None
    batch_size: PositiveInt = 64
    """Pairs in one step, each with all its labels."""
    jensen_shannon: bool | None = None
    """Add Eq. 9 to the cross-entropy."""
    margins: tuple[PositiveFloat, ...] | None = None
    """The first values of m_1 < ... < m_M."""
    transition: Literal["stochastic", "unconstrained"] = "stochastic"
    """Softmax rows (Eq. 6), or Table 3's real-valued matrix."""
    diagonal: float = Field(default=0.9, gt=0, lt=1)
    """A matrix's diagonal at the start. The paper starts at the identity, which a softmax cannot reach."""
    hidden: tuple[PositiveInt, ...] = Field(default=(64,), min_length=1)
    """The widths of the hidden fully connected layers."""

    def for_grades(self, grades: int) -> Recipe:
        count = (grades - 1) // 2
        margins = (1.0,) if count == 1 else tuple(max(0.5, 1.5 * place) for place in range(count))
        published = {name: both[grades > 3] for name, both in _PUBLISHED.items()}
        chosen: dict[str, Any] = published | {"margins": margins} | self.model_dump(exclude_none=True)
        recipe = Recipe(**chosen)
        if len(recipe.margins) != count or any(low >= high for low, high in pairwise(recipe.margins)):
            raise InputError(
                f"Setting paper.margins = {list(recipe.margins)}: these labels have {grades} grades, which "
                f"need {count} in rising order. Use the recipe for that scale, or declare it with --scale."
            )
        return recipe
