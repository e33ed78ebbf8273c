"""Rankings, whole or in part: the model of Plackett and Luce, with an annotator who may lapse.

An annotator orders the items shown by what they perceive plus Gumbel noise. Equal ranks are not ordered, so a
top-k list, a best-worst choice and a ranking with ties are each the sum over the orders that they allow. For
a whole ranking, the annotator follows what they perceive, or answers at random, or turns it round.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from bayesgait.core._ids import Ids
from bayesgait.core._labels import Labels
from bayesgait.scores.model._bins import pick
from bayesgait.scores.model._data import Table
from bayesgait.scores.model._observation import Observation, Perception, Terms

_GUMBEL_SD = math.pi / math.sqrt(6)
_FIRST_NODE, _LAST_NODE, _NODES = -9.0, 4.5, 41
_SIMULATED = 16


@dataclass(frozen=True, eq=False)
class Rankings(Observation):
    """A row is one item of a ranking, and its answer is its rank: 0 has most of the attribute."""

    @property
    def levels(self) -> int:
        return 3

    def log_probability(self, seen: Perception, terms: Terms, table: Table, answer: Tensor) -> Tensor:
        """A ranking's rows share its log probability equally."""
        ranking, sizes = _rankings(table)
        worth = _log_worth(seen, ranking, sizes)
        found = _log_order(worth, ranking, answer, table.grades)
        if "transition" in terms:
            counts = _by_rank(torch.ones_like(answer).float(), ranking, answer, table.grades)
            at_random = torch.lgamma(counts + 1).sum(-1) - torch.lgamma(sizes + 1)
            ways = torch.stack(
                [found, at_random + 0 * found, _log_order(-worth, ranking, answer, table.grades)]
            )
            habit = ranking.new_zeros(len(sizes)).scatter(0, ranking, table.habit)
            found = (ways + pick(_ways(terms), habit).log()).logsumexp(0)
        return pick(found / sizes, ranking)

    def simulate(self, seen: Perception, terms: Terms, table: Table) -> Tensor:
        """With the ties that each ranking has, if the table has answers."""
        ranking, sizes = _rankings(table)
        worth = _log_worth(seen, ranking, sizes)
        if "transition" in terms:
            habit = ranking.new_zeros(len(sizes)).scatter(0, ranking, table.habit)
            way = torch.distributions.Categorical(pick(_ways(terms), habit).movedim(0, -1)).sample()
            worth = worth * pick(1 - way, ranking)
        felt = worth.double() - (-torch.rand_like(worth).clamp_min(1e-30).log()).log()
        place = (1e3 * ranking - felt).argsort(-1).argsort(-1)  # Among all rows, ranking after ranking.
        if table.answer is None:
            return (place - (sizes.cumsum(0) - sizes).long()[ranking]).clamp_max(table.grades - 1)
        return ((ranking * table.grades + table.answer).sort()[0] % table.grades)[place]

    def probabilities(self, seen: Perception, terms: Terms, table: Table) -> Tensor:
        """Of each row's own rank, by simulation. They are meant to be averaged over draws."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(1e3 * seen.mean.abs().sum()))
            ranks = [self.simulate(seen, terms, table) for _ in range(_SIMULATED)]
        return sum(torch.nn.functional.one_hot(own, table.grades) for own in ranks) / _SIMULATED  # type: ignore[return-value]

    def information(self, seen: Perception, terms: Terms, table: Table) -> Tensor:
        """Roughly: that of a full ranking of alike items, less for ties and lapses."""
        ranking, sizes = _rankings(table)
        ranks = (
            sizes
            if table.answer is None
            else sizes.scatter_reduce(0, ranking, table.answer + 1.0, "amax", include_self=False)
        )
        share = (1 - (torch.digamma(sizes + 1) + 0.5772) / sizes) * (
            (ranks - 1) / (sizes - 1).clamp_min(1)
        ).sqrt()
        earnest = 1 - pick(_ways(terms)[1], table.habit) if "transition" in terms else 1
        return 0.8 * (_GUMBEL_SD * seen.slope * earnest).square() * share[ranking]

    def curves(self, seen: Perception, terms: Terms, attribute: int) -> Tensor:
        """Whether one of two items is ranked below the other, or above it."""
        above = torch.sigmoid(_GUMBEL_SD * seen.mean * (seen.variance / 2).rsqrt())
        if "transition" in terms:
            kept, lapsed, turned = _ways(terms)[..., None]
            above = kept * above + lapsed / 2 + turned * (1 - above)
        return torch.stack([1 - above, above], -1)

    def answer_values(self, labels: Labels) -> Ids:
        return (-1, 1)


def _ways(terms: Terms) -> Tensor:
    """(3, ..., H) the chances of following what is perceived, of a lapse, and of turning it round."""
    return terms["transition"][..., 0, :].movedim(-1, 0)


def _rankings(table: Table) -> tuple[Tensor, Tensor]:
    """(N,) each row's ranking, counted from 0, and (Q,) their sizes."""
    assert table.ranking is not None
    _, ranking, sizes = table.ranking.unique(return_inverse=True, return_counts=True)
    return ranking, sizes.float()


def _totals(values: Tensor, index: Tensor, size: int) -> Tensor:
    return values.new_zeros((*values.shape[:-1], size)).index_add(-1, index, values)


def _by_rank(values: Tensor, ranking: Tensor, answer: Tensor, ranks: int) -> Tensor:
    """(..., N) -> (..., Q, K)."""
    return _totals(values, ranking * ranks + answer, (int(ranking.max()) + 1) * ranks).unflatten(
        -1, (-1, ranks)
    )


def _log_worth(seen: Perception, ranking: Tensor, sizes: Tensor) -> Tensor:
    """(..., N) about each ranking's mean, in the unit of Gumbel noise that has the perceptions' variance."""
    both = torch.stack(torch.broadcast_tensors(seen.mean, seen.variance))
    mean, variance = pick(_totals(both, ranking, len(sizes)) / sizes, ranking)
    return (_GUMBEL_SD * (seen.mean - mean) * variance.rsqrt()).clamp(-25, 25)


def _log_order(worth: Tensor, ranking: Tensor, answer: Tensor, ranks: int) -> Tensor:
    """(..., Q) the log chance that each rank's items all come before those of the later ranks.

    Each item finishes a race after an exponential time, whose rate is its worth. A tied group is ahead if its
    slowest finishes before the fastest of the rest, which takes one integral over that fastest time.
    """
    later = torch.ones((ranks, ranks), device=worth.device).tril(-1)
    counts, cell = _by_rank(torch.ones_like(answer).float(), ranking, answer, ranks), ranking * ranks + answer
    rest = pick((_by_rank(worth.exp(), ranking, answer, ranks) @ later).flatten(-2), cell)
    followed = (counts @ later).flatten()[cell] > 0
    single = counts.flatten()[cell] == 1
    alone, tied = ((followed & own).nonzero()[:, 0] for own in (single, ~single))
    odds = pick(rest, alone).log() - pick(worth, alone)
    found = _totals(-torch.nn.functional.softplus(odds), ranking[alone], len(counts))
    if len(tied):
        groups, group = cell[tied].unique(return_inverse=True)
        logs = torch.linspace(_FIRST_NODE, _LAST_NODE, _NODES, device=worth.device)[:, None]
        rates = (pick(worth, tied) - pick(rest, tied).log())[..., None, :] + logs
        ahead = _totals((-torch.expm1(-rates.clamp(-60, 4).exp())).log(), group, len(groups))
        step = (_LAST_NODE - _FIRST_NODE) / (_NODES - 1)
        found = found + _totals(
            (ahead + logs - logs.exp()).logsumexp(-2) + math.log(step), groups // ranks, len(counts)
        )
    return found
