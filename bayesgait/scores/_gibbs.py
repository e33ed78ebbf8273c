"""Gibbs steps between Hamiltonian trajectories. Each restates part of the model, and first asks it to agree.

The matrices' prior is a mixture, whose modes no trajectory crosses, and it forms a funnel with kappa. Scores
and tastes move together along the comparison graph, which trajectories do slowly. Given what each label's
annotator perceived, the matrices are Dirichlet and the scores, tastes and offsets are Gaussian.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from bayesgait.engines._elbo import log_joint
from bayesgait.scores._bins import bin_probabilities
from bayesgait.scores._data import ScoreData
from bayesgait.scores._design import Design, LinearGaussian
from bayesgait.scores._guide_parts import Sites
from bayesgait.scores._likelihood import Terms, log_likelihood, perception
from bayesgait.scores._model import ScoreModel, in_use, prior_on_device, with_fixed
from bayesgait.scores._tastes import taste_sd, taste_sizes
from bayesgait.scores._transitions import TransitionPrior

_MATRIX_ROUNDS, _PROBED = 2, 300
_FAR = 8.0


class Gibbs:
    """The steps that this model allows, for C chains. ``centre`` is one plausible draw of every site."""

    def __init__(self, model: ScoreModel, data: ScoreData, centre: Sites) -> None:
        self._model, self._data = model, data
        self._linear: list[str] = [name for name in ("score", "taste") if name in centre]
        # In comparisons an offset is nearly independent of the scores.
        if "offset" in centre and data.second is None and all(term.role != "gain" for term in data.terms):
            self._linear.append("offset")
        self._design = Design(data, offsets="offset" in self._linear)
        with torch.no_grad():
            self.moves_matrices = "transition" in centre and self._suits_matrices(centre)
            self.moves_scores = self._suits_scores(centre)

    def __call__(self, sites: Sites) -> Sites:
        """New values of the sites that it moves."""
        if not self.moves_matrices and not self.moves_scores:
            return {}
        data = self._data
        found: Sites = {}
        terms = self._derive(sites)
        edges, slope = perception(terms, data)
        bins, transition = bin_probabilities(edges).clamp_min(0) + 1e-12, terms.get("transition")
        for _ in range(_MATRIX_ROUNDS if self.moves_matrices else 1):
            grade = self._perceived(bins, transition)
            if self.moves_matrices:
                counts = _moves(grade, (sites | found)["transition"], data)
                found = self._matrices(sites | found, counts)
                transition = in_use(found["transition"], data)
        if self.moves_scores:
            found |= self._scores(sites, terms, _truncated_normal(edges, grade), slope)
        return found

    def _derive(self, sites: Sites) -> Terms:
        return self._model.derive(with_fixed(sites, self._data), self._data)

    def _perceived(self, bins: Tensor, transition: Tensor | None) -> Tensor:
        """(C, N) a draw of the grade that each label's annotator perceived. ``bins`` is (K, C, N)."""
        data = self._data
        assert data.answer is not None
        if transition is None:
            return data.answer.expand_as(bins[0])
        return _choose(bins * data.observation.columns(transition, data.habit, data.attribute, data.answer))

    def _matrix_prior(self, kappa: Tensor) -> TransitionPrior:
        data = self._data
        return TransitionPrior(
            kappa[:, None], data.observation.levels, self._model.settings.careless, data.trusted
        )

    def _matrices(self, sites: Sites, counts: Tensor) -> Sites:
        """Kappa by a Metropolis step with the matrices summed out, and then the matrices."""
        prior, kappa = (
            prior_on_device(self._model, "concentration", self._data, sites),
            sites["concentration"],
        )
        proposal = kappa * (torch.rand_like(kappa) * torch.randn_like(kappa)).exp()
        new, old = (
            prior.log_prob(value) + value.log() + self._matrix_prior(value).log_evidence(counts).sum(1)
            for value in (proposal, kappa)
        )
        kappa = torch.where(torch.rand_like(kappa).log() < new - old, proposal, kappa)
        return {
            "concentration": kappa,
            "transition": self._matrix_prior(kappa).given(counts).clamp_min(1e-12),
        }

    def _gaussian(self, sites: Sites, terms: Terms, weights: Tensor) -> tuple[LinearGaussian, Tensor, Tensor]:
        """Their Gaussian, the linear sites as (X, C) unknowns, and what those were divided by."""
        data, sites = self._data, with_fixed(sites, self._data)
        sds, units = [], [torch.ones_like(sites[name].flatten(1)) for name in self._linear]
        if data.cells:
            sds.append(taste_sd(taste_sizes(sites), data.cells.habit, data.cells.attribute))
        if "offset" in self._linear:
            sds.append(sites["offset_spread"][:, None] / terms["acuity"])
            units[-1] = terms["acuity"]
        others, unit = torch.cat(sds, 1).T if sds else None, torch.cat(units, 1)
        unknowns = torch.cat([sites[name].flatten(1) for name in self._linear], 1) / unit
        gaussian = LinearGaussian(self._design, weights, sites["score_scale"].T, data.covariance, others)
        return gaussian, unknowns.T.contiguous(), unit

    def _moved(self, sites: Sites, change: Tensor) -> Sites:
        parts = change.split([sites[name][0].numel() for name in self._linear], 1)
        return {
            name: sites[name] + part.reshape_as(sites[name])
            for name, part in zip(self._linear, parts, strict=True)
        }

    def _scores(self, sites: Sites, terms: Terms, noise: Tensor, slope: Tensor) -> Sites:
        """``noise`` (C, N) is what was perceived less its mean, in sds."""
        gaussian, unknowns, unit = self._gaussian(sites, terms, slope.square().T.contiguous())
        pull = self._design.totals((slope * noise).T.contiguous()) - gaussian.prior_times(unknowns)
        return self._moved(sites, gaussian.solve(pull + gaussian.noise(len(noise))).T * unit)

    def _agrees(self, one: Sites, other: Sites, expected: Callable[[ScoreData], Tensor]) -> bool:
        """Whether the model's density changes from one draw to the other by as much as a step expects."""
        if self._data.fixed.keys() & {name for name in one if one[name] is not other[name]}:
            return False
        rows = self._data.rows(slice(_PROBED))
        before, after = (
            log_joint(self._model, {name: value[0] for name, value in sites.items()}, rows)
            for sites in (one, other)
        )
        return bool((after - before - expected(rows)).abs() < 0.01 + 2e-6 * before.abs())

    def _suits_matrices(self, one: Sites) -> bool:
        if one["transition"].shape[-1] != self._data.observation.levels:
            return False
        blurred = one["transition"].clone()
        blurred[:, 0] = 0.7 * blurred[:, 0] + 0.3 * blurred[:, 0].roll(1, -1)
        other, terms = (
            one | {"concentration": 1.5 * one["concentration"], "transition": blurred},
            self._derive(one),
        )

        def density(sites: Sites, rows: ScoreData) -> Tensor:
            kappa, matrices = sites["concentration"], sites["transition"]
            total = log_likelihood(terms | {"transition": in_use(matrices, rows)}, rows).sum()
            total += prior_on_device(self._model, "concentration", rows, sites).log_prob(kappa).sum()
            return total + self._matrix_prior(kappa).log_prob(matrices).sum()

        return self._agrees(one, other, lambda rows: density(other, rows) - density(one, rows))

    def _suits_scores(self, one: Sites) -> bool:
        terms = self._derive(one)
        gaussian, unknowns, unit = self._gaussian(one, terms, one["score"].new_zeros((len(self._data), 1)))
        change = (
            0.3 * torch.arange(len(unknowns), device=unit.device)[:, None].cos() * gaussian.diagonal.rsqrt()
        )
        prior = -((unknowns + 0.5 * change) * gaussian.prior_times(change)).sum()
        shift = self._design.signals(change)[:_PROBED, 0]

        def expected(rows: ScoreData) -> Tensor:
            return prior + (log_likelihood(terms, rows, shift=shift) - log_likelihood(terms, rows)).sum()

        return self._agrees(one, one | self._moved(one, change.T * unit), expected)


def _choose(weights: Tensor) -> Tensor:
    """A position along the first dimension, in proportion to the weights."""
    left = torch.rand_like(weights[0]) * weights.sum(0)
    chosen = torch.zeros_like(left)
    for weight in weights[:-1]:
        chosen += left.sub_(weight) >= 0
    return chosen.long()


def _truncated_normal(edges: Tensor, grade: Tensor) -> Tensor:
    """(C, N) standard normals, each within the (K - 1, C, N) boundaries of its grade."""
    low = torch.where(grade > 0, edges.gather(0, (grade - 1).clamp_min(0)[None])[0], -torch.inf)
    high = torch.where(
        grade < len(edges), edges.gather(0, grade.clamp_max(len(edges) - 1)[None])[0], torch.inf
    )
    # Reflected to the left, where small probabilities keep their digits.
    sign = torch.where(low > -high, -1.0, 1.0)
    near = torch.maximum(sign * low, sign * high)
    ends = [0.5 * torch.erfc(-(0.5**0.5) * sign * end) for end in (low, high)]
    drawn = torch.special.ndtri(torch.lerp(ends[0], ends[1], torch.rand_like(low)).clamp(1e-30, 1 - 1e-7))
    return sign * torch.where(near < -_FAR, near, drawn)


def _moves(grade: Tensor, transition: Tensor, data: ScoreData) -> Tensor:
    """(C, H, G, G) how often each entry of the matrices was used, given the (C, N) grades perceived."""
    assert data.answer is not None
    observation, levels = data.observation, transition.shape[-1]
    used, start = in_use(transition, data), data.habit * levels**2
    source, target = grade, data.answer
    if not observation.is_plain(transition):
        scale = observation.scale[data.attribute]
        staying, arriving = observation.routes(used, data.habit, data.attribute, data.answer)
        source = _choose(
            observation.onto[scale, grade].movedim(-1, 0) * (arriving + staying * (grade == target))
        )
        level = torch.arange(levels, device=grade.device)[:, None, None]
        entries = used.flatten(1).expand(levels, -1, -1).gather(2, start + source * levels + level)
        shares = torch.where(level == source, grade == target, observation.back[scale, :, target].T[:, None])
        target = _choose(entries * shares)
    within = source * levels + target
    if not data.sided:  # The matrix in use is an even mixture of this one and its mirror image.
        options = torch.stack([within, levels**2 - 1 - within])
        chances = transition.flatten(1).expand(2, -1, -1).gather(2, start + options)
        within = options.gather(0, _choose(chances)[None])[0]
    counts = torch.zeros_like(transition.flatten(1))
    return counts.scatter_add_(1, start + within, torch.ones_like(within, dtype=counts.dtype)).view_as(
        transition
    )
