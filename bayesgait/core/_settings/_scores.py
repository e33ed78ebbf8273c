from typing import Annotated

from pydantic import BeforeValidator, Field, PositiveFloat

from bayesgait.core._settings._priors import checked_prior
from bayesgait.core._settings._section import Section


class ScoreSettings(Section):
    """The ``[scores]`` table: the model for comparisons and ratings."""

    per_attribute: bool = False
    """Give each annotator separate habits for each attribute."""
    acuity: bool = True
    width: bool = True
    offset: bool = True
    ambiguity: bool = True
    transitions: bool = True
    taste: bool = True
    camps: bool = True
    """Each of these seven, when false, leaves its term out of the model. The spacing goes with the width."""
    score_scale: PositiveFloat = 1.5
    """Prior median of the scores' sd."""
    concentration: PositiveFloat = 20.0
    """Prior median of kappa, the weight on a transition matrix's diagonal."""
    priors: dict[str, Annotated[str, BeforeValidator(checked_prior)]] = Field(default_factory=dict)
    """By the name of a positive site, such as ``sd_subject``, or of one of the formula's terms."""
    careless: float = Field(default=0.1, ge=0, lt=0.5)
    """Prior share of annotators who reverse the scale or answer erratically, half each."""
    trusted: tuple[Annotated[str, BeforeValidator(str)], ...] = ()
    """Annotators who are known to use the scale the right way round, which settles its direction."""
