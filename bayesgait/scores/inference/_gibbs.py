"""Gibbs steps between Hamiltonian trajectories. Each restates part of the model, and first asks it to agree.

The matrices' prior is a mixture, whose modes no trajectory crosses. Blocks trade against each other along
the study's design, which trajectories follow slowly. Given what each label's annotator perceived, the
matrices are Dirichlet, and all linear blocks together are one Gaussian.
"""

from collections import deque
from collections.abc import Callable

import torch
from torch import Tensor

from bayesgait.engines._elbo import log_joint
from bayesgait.scores.inference._design import Design, LinearGaussian
from bayesgait.scores.model._bins import bin_probabilities
from bayesgait.scores.model._blocks import Sites
from bayesgait.scores.model._data import ScoreData, Table
from bayesgait.scores.model._grades import Grades
from bayesgait.scores.model._likelihood import log_likelihood, perceive
from bayesgait.scores.model._model import ScoreModel, in_use, prior_on_device, table_terms, with_fixed
from bayesgait.scores.model._transitions import TransitionPrior

_PROBED, _FAR = 300, 8.0


class Gibbs:
    """The steps that this model allows, for C chains. ``centre`` is one plausible draw of every site.

    Until ``steps`` is set, conjugate gradients take as many as they need, and ``needed`` records those.
    """

    @torch.no_grad()
    def __init__(self, model: ScoreModel, data: ScoreData, design: Design, centre: Sites) -> None:
        self._model, self._data, self._design = model, data, design
        self.steps: int | None = None
        self.needed: deque[int] = deque(maxlen=20)
        self._probed = data.changed(lambda table: table.rows(slice(_PROBED)))
        graded = [isinstance(table.observation, Grades) for table in data.tables]
        self.moves_matrices = [own and self._suits_matrices(centre, at) for at, own in enumerate(graded)]
        self.moves_blocks = all(graded) and self._suits_blocks(centre)

    def __call__(self, sites: Sites) -> Sites:
        """New values of the sites that it moves."""
        found: Sites = {}
        weights, residuals = [], []
        every = zip(
            self._data.tables,
            all_terms := table_terms(self._model, sites, self._data),
            self.moves_matrices,
            strict=True,
        )
        for table, terms, moves_matrices in every:
            if not isinstance(table.observation, Grades) or not (moves_matrices or self.moves_blocks):
                continue
            seen, name = perceive(terms, table), f"transition{table.suffix}"
            edges = table.observation.edges(seen, terms, table)
            bins, transition = bin_probabilities(edges).clamp_min(0) + 1e-12, terms.get("transition")
            if moves_matrices:
                found[name] = self._jumped(sites, bins, table)
                transition = in_use(found[name], table)
            assert table.answer is not None
            grade = table.answer.expand_as(bins[0])
            if transition is not None:
                grade = _choose(_routes(bins, transition, table))
            if moves_matrices:
                found |= self._matrices(sites, _moves(grade, found[name], table), table)
            weights.append(seen.slope.square())
            residuals.append(_truncated_normal(edges, grade) / seen.slope)
        if self.moves_blocks:
            found |= self._own_share(sites, weights)
            found |= self._blocks(
                self._design.at(all_terms),
                sites | found,
                torch.cat(weights, 1).T.contiguous(),
                torch.cat(residuals, 1).T,
            )
        return found

    def _matrix_prior(self, kappa: Tensor, table: Table) -> TransitionPrior:
        levels, careless = table.observation.levels, self._model.settings.careless
        return TransitionPrior(kappa[:, None], levels, careless, table.trusted)

    def _jumped(self, sites: Sites, bins: Tensor, table: Table) -> Tensor:
        """Given the grades perceived, nobody would turn from faithful to erratic. Here they sum out."""
        now, kappa = sites[f"transition{table.suffix}"], sites[f"concentration{table.suffix}"]

        def evidence(matrices: Tensor) -> Tensor:
            logs = _routes(bins, in_use(matrices, table), table).sum(0).log()
            return logs.new_zeros(now.shape[:2]).index_add_(1, table.habit, logs)

        return self._matrix_prior(kappa, table).jumped(now, evidence)

    def _matrices(self, sites: Sites, counts: Tensor, table: Table) -> Sites:
        """Kappa by a Metropolis step with the matrices summed out, and then the matrices."""
        name = f"concentration{table.suffix}"
        prior, kappa = prior_on_device(self._model, name, self._data, sites), sites[name]
        both = torch.cat([kappa * (torch.rand_like(kappa) * torch.randn_like(kappa)).exp(), kappa])
        evidence = self._matrix_prior(both, table).log_evidence(torch.cat([counts, counts])).sum(1)
        new, old = (prior.log_prob(both) + both.log() + evidence).chunk(2)
        kappa = torch.where(torch.rand_like(kappa).log() < new - old, both[: len(kappa)], kappa)
        matrices = self._matrix_prior(kappa, table).given(counts).clamp_min(1e-12)
        return {name: kappa, f"transition{table.suffix}": matrices}

    def _own_share(self, sites: Sites, weights: list[Tensor]) -> Sites:
        """Where own part and noise add up to the unit, what was perceived says nothing of their shares.

        So those come from their prior, and the noise's ``weights`` change to match.
        """
        data, name = self._data, "score_scale"
        prior = prior_on_device(self._model, name, data, sites)
        if data.tables[0].own is None or name in data.fixed or self._model.terms or "taste" in sites:
            return {}
        found = {name: prior.sample(sites[name].shape).clamp(1e-3, 0.999)}
        terms = table_terms(self._model, sites | found, data)[0]
        weights[0] = perceive(terms, data.tables[0]).slope.square()
        return found

    def _blocks(self, design: Design, sites: Sites, weights: Tensor, residuals: Tensor) -> Sites:
        """``residuals`` (N, C) are what was perceived less its mean, in the signal's unit."""
        unknowns, sds = self._design.stack(with_fixed(sites, self._data))
        gaussian = LinearGaussian(design, weights, sds)
        pull = design.totals(weights * residuals) - gaussian.prior_times(unknowns)
        change, solved, steps = gaussian.iterate(pull + gaussian.noise(len(sds.T)), self.steps)
        self.needed.append(steps)
        # The way back has the opposite right-hand side, which is solved just as soon. So a chain whose solve
        # is unfinished may stay where it is, and detailed balance holds.
        return self._design.unstack(torch.where(solved, unknowns + change, unknowns), sites)

    def _agrees(self, one: Sites, other: Sites, expected: Callable[[], Tensor]) -> bool:
        """Whether the model's density changes from one draw to the other by as much as a step expects."""
        if self._data.fixed.keys() & {name for name in one if one[name] is not other[name]}:
            return False
        before, after = (
            log_joint(self._model, {name: value[0] for name, value in sites.items()}, self._probed)
            for sites in (one, other)
        )
        return bool((after - before - expected()).abs() < 0.01 + 2e-6 * before.abs())

    def _suits_matrices(self, one: Sites, at: int) -> bool:
        rows = self._probed.tables[at]
        name, kappa = f"transition{rows.suffix}", f"concentration{rows.suffix}"
        if name not in one or one[name].shape[-1] != rows.observation.levels:
            return False
        blurred, terms = one[name].clone(), table_terms(self._model, one, self._data)[at]
        blurred[:, 0] = 0.7 * blurred[:, 0] + 0.3 * blurred[:, 0].roll(1, -1)
        other = one | {kappa: 1.5 * one[kappa], name: blurred}

        def density(sites: Sites) -> Tensor:
            total = log_likelihood(terms | {"transition": in_use(sites[name], rows)}, rows).sum()
            total += prior_on_device(self._model, kappa, self._data, sites).log_prob(sites[kappa]).sum()
            return total + self._matrix_prior(sites[kappa], rows).log_prob(sites[name]).sum()

        return self._agrees(one, other, lambda: density(other) - density(one))

    def _suits_blocks(self, one: Sites) -> bool:
        unknowns, sds = self._design.stack(with_fixed(one, self._data))
        gaussian = LinearGaussian(self._design, sds.new_zeros((len(self._data), 1)), sds)
        change = 0.3 * torch.arange(len(sds), device=sds.device)[:, None].cos() * sds.clamp_max(1)
        change[self._design.parts] /= max(1, self._design.parts.stop) ** 0.5
        first = self._design.scores.start
        change[first] = 3 * sds[first]  # A prior may differ from a Gaussian only in its tails.
        shifts = (
            self._design.at(table_terms(self._model, one, self._data))
            .signals(change)[:, 0]
            .split(list(map(len, self._data.tables)))
        )

        def expected() -> Tensor:
            total = -((unknowns + 0.5 * change) * gaussian.prior_times(change)).sum()
            every = zip(table_terms(self._model, one, self._data), self._probed.tables, shifts, strict=True)
            for terms, rows, shift in every:
                total += (
                    log_likelihood(terms, rows, shift=shift[:_PROBED]) - log_likelihood(terms, rows)
                ).sum()
            return total

        return self._agrees(one, one | self._design.unstack(unknowns + change, one), expected)


def _routes(bins: Tensor, transition: Tensor, table: Table) -> Tensor:
    """(K, C, N) the chance of perceiving each grade, as in ``bins``, and then giving each row's answer."""
    assert table.answer is not None
    assert isinstance(table.observation, Grades)
    return bins * table.observation.columns(transition, table.habit, table.attribute, table.answer)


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


def _moves(grade: Tensor, transition: Tensor, data: Table) -> Tensor:
    """(C, H, G, G) how often each entry of the matrices was used, given the (C, N) grades perceived."""
    assert data.answer is not None
    assert isinstance(data.observation, Grades)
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
