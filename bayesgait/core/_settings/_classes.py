from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from bayesgait.core._settings._section import Section

_MISLEADING_PRIOR = (1.0, 12.0)


class ClassSettings(Section):
    """The ``[classes]`` table: the robust multi-class GP."""

    annotators: Literal["dependent", "confusion", "flip", "paper"] = "dependent"
    """Labels that err together on hard and misleading items. Or independent ones: a confusion matrix each;
    one accuracy each, with errors spread evenly; or Eq. 4 as printed."""
    misleading_prior: tuple[PositiveFloat, PositiveFloat] = _MISLEADING_PRIOR
    """alpha and beta of the Beta prior on the share of items that mislead the whole crowd."""
    outliers: bool = True
    """When false, rho is 0: an item's class is always the one with the highest score."""
    outlier_prior: tuple[PositiveFloat, PositiveFloat] = (1.0, 9.0)
    """alpha and beta of rho's Beta prior."""
    learn_outlier_prior: bool = False
    """Let the M-step move alpha and beta, as the paper does."""
    predict_outliers: Literal["posterior", "prior"] = "posterior"
    """Which mean of rho goes into Eq. 12."""
    kernel: Literal["rbf", "matern", "dot"] = "rbf"
    length: PositiveFloat | None = None
    """The kernel's length, in root-mean-square distances between items. Learned by default."""
    noise: float | None = Field(default=None, ge=1e-6)
    """White noise in the scores, as a share of the kernel's variance. Learned by default."""
    standardise: bool | None = None
    """Scale each feature column to unit variance. By default the training labels decide."""
    schedule: Literal["parallel", "sequential"] = "parallel"
    """EP refines all sites at once, or one at a time as in Algorithm 1."""
    damping: float = Field(default=0.7, gt=0, le=1)
    """The share of a site's proposed change that EP takes."""
    tolerance: PositiveFloat = 0.005
    """EP has converged when a sweep moves no class probability by more."""
    max_sweeps: PositiveInt = 100
    inducing: PositiveInt = 512
    """Inducing points of the sparse GP."""
    batch_size: PositiveInt = 1024
    """Items in one step of SVI."""

    @model_validator(mode="after")
    def _prior_is_used(self) -> Self:
        if self.annotators != "dependent" and self.misleading_prior != _MISLEADING_PRIOR:
            raise ValueError(f"misleading_prior needs annotators = 'dependent', not '{self.annotators}'")
        return self
