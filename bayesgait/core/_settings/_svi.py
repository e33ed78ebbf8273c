from pydantic import PositiveFloat, PositiveInt

from bayesgait.core._settings._section import Section


class SVISettings(Section):
    """The ``[svi]`` table."""

    max_steps: PositiveInt = 5000
    """A stage that has not converged by then stops and says so."""
    learning_rate: PositiveFloat = 0.1
    """Adam's first step size, halved whenever the ELBO levels off."""
    batch_size: PositiveInt | None = None
    """Labels in one step; smaller tables are used whole. By default a million, or fewer on a long scale."""
