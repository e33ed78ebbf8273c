"""The default annotators: one shared matrix of logits, scaled by each one's ability, plus personal terms."""

import math

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import constraints

from bayesgait.classes._votes import Votes
from bayesgait.classes.annotators._likeness import Likeness
from bayesgait.classes.annotators._matrices import Dense, Factored, Matrices, off_diagonal
from bayesgait.classes.annotators._sites import normal, outside_plates, record_shared, sample_shared
from bayesgait.core._settings._classes import ClassSettings

FIXED_HABIT, FIXED_SD = 7.0, 1.0
"""An inattentive annotator's logit of their one answer above the others, and the sd of each logit."""
MOST_CELLS = 250_000
"""Past this many cells in all matrices, labels could not fill them, and annotators have no ``deviation``."""


class Habit(dist.TorchDistribution):
    """Normal logits around zero or, for an ``inattentive`` share of people, around one fixed answer.

    Which of these it is, is summed out.
    """

    arg_constraints: dict[str, constraints.Constraint] = {}  # noqa: RUF012
    support = constraints.real_vector

    def __init__(self, inattentive: Tensor, sd: float, classes: int) -> None:
        self._share, self._sd = inattentive, sd
        super().__init__(inattentive.shape, torch.Size([classes]), validate_args=False)

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        noise = self._share.new_empty(self.shape(sample_shape)).normal_()
        choice = torch.rand_like(noise)
        answer = (choice == choice.amax(-1, keepdim=True)).to(noise) - 1 / noise.shape[-1]
        fixed = torch.rand_like(noise[..., 0]) < self._share
        return torch.where(fixed[..., None], FIXED_HABIT * answer + FIXED_SD * noise, self._sd * noise)

    def log_prob(self, value: Tensor) -> Tensor:
        squares, classes = value.square().sum(-1), self.event_shape[0]
        usual, fixed = (
            squares * (-0.5 / sd**2) - classes * math.log(sd * math.sqrt(2 * math.pi))
            for sd in (self._sd, FIXED_SD)
        )
        pull = FIXED_HABIT / FIXED_SD**2
        towards = (pull * (value - value.mean(-1, keepdim=True))).logsumexp(-1)
        fixed = fixed + towards - (pull * FIXED_HABIT * (1 - 1 / classes) / 2 + math.log(classes))
        fixed = fixed + self._share.log()
        return fixed + torch.nn.functional.softplus(usual + (1 - self._share).log() - fixed)


def typical_skill(settings: ClassSettings, classes: int) -> float:
    """The logit of a right answer against one wrong one, at the prior's median."""
    return math.log(1 + classes * settings.skill / (1 - settings.skill))


def sample_matrices(
    settings: ClassSettings, votes: Votes, likeness: Likeness, *, with_inputs: bool
) -> Matrices:
    """The crowd's logits are Luce's choice model: the classes' similarity, and a bias for each answer.

    With one label an item, nothing tells a rare class from mistakes about a common one. The prior then
    decides, through ``reluctance``: near 1, a label is about as often right whichever class it names.
    Likewise only inputs can tell a mistake that runs one way from a larger class, so only they free it.
    """
    classes, like = votes.classes, likeness.similarity.new_zeros(())
    median = like + math.log(typical_skill(settings, classes))
    skill = sample_shared("skill", dist.LogNormal(median, like + settings.skill_sd))[..., None, None]
    bias = sample_shared("bias", normal(like, settings.bias_sd, classes)).unsqueeze(-2)
    reluctance = sample_shared("reluctance", dist.Beta(*like.new_tensor(settings.reluctance_prior)))
    habits = normal(like, settings.habit_sd, classes)
    if not votes.lone:  # Nothing could show that a lone annotator ignores the items.
        inattentive = pyro.sample("inattentive", dist.Beta(*like.new_tensor(settings.inattentive_prior)))
        habits = Habit(outside_plates(inattentive, 0), settings.habit_sd, classes)
    others = off_diagonal(classes, like)
    wrong = ((classes - 1) * likeness.similarity + (1 - others)).log()
    if with_inputs:
        skill = skill + sample_shared("ease", normal(like, settings.ease_sd, classes)).unsqueeze(-2)
    if with_inputs and classes > 2:
        asymmetry = sample_shared("asymmetry", normal(like, settings.asymmetry_sd, classes, classes))
        wrong = wrong + others * asymmetry
    wrong = wrong + reluctance[..., None, None] * likeness.log_balance

    size = like + 1
    if not with_inputs and not votes.lone and votes.gold is None and len(votes.item) <= votes.items:
        # People who use the classes equally often may have weak habits, or else would seem to be accurate.
        size = sample_shared("habit_size", dist.Beta(size, size))[..., None, None]

    with pyro.plate("annotators", votes.annotators, dim=-1, device=like.device):
        gain = pyro.sample("ability", normal(like + 1, settings.ability_sd))[..., None]
        habit = size * pyro.sample("habit", habits)
        if votes.annotators * classes**2 <= MOST_CELLS:
            deviation = pyro.sample("deviation", normal(like, settings.deviation_sd, classes, classes))
            shared = (wrong + skill * (1 - others) + bias).unsqueeze(-3)
            logits = gain[..., None] * shared + habit.unsqueeze(-2) + size[..., None] * deviation
            return Dense(
                pyro.deterministic("confusion", logits.movedim(-1, 0).softmax(0).movedim(0, -1), event_dim=2)
            )
        # In factors, ability scales only the right answers' logits.
        right = pyro.deterministic("right_odds", (gain * skill).exp().expand_as(habit), event_dim=1)
        preference = pyro.deterministic("preference_odds", (habit + bias).softmax(-1), event_dim=1)
    return Factored(right, record_shared("wrong_odds", wrong.exp() * others), preference)
