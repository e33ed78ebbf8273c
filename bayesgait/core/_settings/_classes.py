from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from bayesgait.core._settings._section import Section

Pair = tuple[PositiveFloat, PositiveFloat]
_OF_ITEMS = ("misleading_prior", "hard_misleading_prior", "difficulty_prior", "class_sd")
_OF_MATRICES = (
    *("skill", "skill_sd", "asymmetry_sd", "ease_sd", "similarity_sd", "bias_sd", "reluctance_prior"),
    *("ability_sd", "habit_sd", "inattentive_prior", "deviation_sd"),
)
_UNUSED = {"confusion": _OF_ITEMS, "flip": _OF_ITEMS + _OF_MATRICES, "paper": _OF_ITEMS + _OF_MATRICES}


class ClassSettings(Section):
    """The ``[classes]`` table: the robust multi-class GP."""

    annotators: Literal["dependent", "confusion", "flip", "paper"] = "dependent"
    """Labels that err together on hard and misleading items. Or independent ones: a confusion matrix each;
    one accuracy each, with errors spread evenly; or Eq. 4 as printed."""
    misleading_prior: Pair = (1.0, 24.0)
    """alpha and beta of the Beta prior on the share of clear items that mislead the whole crowd."""
    hard_misleading_prior: Pair = (7.0, 21.0)
    """The same for hard items."""
    difficulty_prior: Pair = (2.0, 2.0)
    """Beta prior on the share of hard items, as a part of the most that there can be: a half."""
    class_sd: PositiveFloat = 0.35
    """How far a class's log odds of each of those three lie from the other classes'."""
    frequency_prior: PositiveFloat = 2.0
    """Each class's weight in the Dirichlet prior of the classes' shares, without inputs."""
    skill: float = Field(default=0.7, gt=0, lt=1)
    """How far from chance to perfect a typical annotator is on a clear item, at the prior's median."""
    skill_sd: PositiveFloat = 0.5
    """Of the log of the crowd's logit of a right answer."""
    ease_sd: PositiveFloat = 0.3
    """Of what each class adds to that logit, where there are inputs."""
    similarity_sd: PositiveFloat = 1.2
    """Of the log similarity of two classes."""
    asymmetry_sd: PositiveFloat = 1.0
    """Of the logit that the whole crowd adds to one mistake, and not to its reverse, likewise."""
    bias_sd: PositiveFloat = 0.3
    """Of the logit that the whole crowd adds to an answer."""
    reluctance_prior: Pair = (9.0, 1.0)
    """Beta prior on how far mistakes avoid rare classes: at 0 not at all, at 1 in proportion to shares."""
    ability_sd: PositiveFloat = 0.5
    """Of an annotator's factor on the crowd's logits, around 1."""
    habit_sd: PositiveFloat = 0.6
    """Of the logit that an attentive annotator adds to an answer."""
    inattentive_prior: Pair = (1.0, 19.0)
    """Beta prior on the share of annotators who give one answer whatever the item."""
    deviation_sd: PositiveFloat = 0.25
    """Of the logit that an annotator adds to one cell of their matrix."""
    outliers: bool = True
    """When false, rho is 0: an item's class is always the one with the highest score."""
    outlier_prior: Pair = (1.0, 9.0)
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
    """Of one run of EP, and of GEM's rounds. Without inputs, the chains may take six times as many."""
    inducing: PositiveInt = 512
    """Inducing points of the sparse GP."""
    batch_size: PositiveInt = 1024
    """Items in one step of SVI."""

    @model_validator(mode="after")
    def _priors_are_used(self) -> Self:
        for name in _UNUSED.get(self.annotators, ()):
            if getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"{name} needs annotators = 'dependent', not '{self.annotators}'")
        return self
