from pydantic import Field, NonNegativeInt

from bayesgait.core._settings._section import Section


class ChainSettings(Section):
    """The ``[chains]`` table: the Markov chains that follow SVI in a fit of scores."""

    warmup: int = Field(default=50, ge=10)
    """Sweeps in which the step size and the metric are learned. None of them is kept."""
    r_hat: float = Field(default=1.05, gt=1)
    """The chains run until every reported quantity has a lower R-hat, and an ESS of 5 / (r_hat - 1)."""
    max_sweeps: NonNegativeInt = 4000
    """Chains that have not mixed by then stop and say so. With 0, SVI's draws stand, and are too sure."""
