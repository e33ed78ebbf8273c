"""The default guide of the score model.

Independent Gaussians are overconfident here, so this guide keeps the dependences that matter:

- the few shared sites (scales, boundaries, kappa, and any that a custom model adds) are jointly Gaussian;
- scores and tastes have the comparison graph's covariance, and stretch with the scale and boundaries;
- per-item and per-annotator terms widen with their spread, and an annotator's acuity, width, offset and
  transition matrix make up for each other.

Every density is evaluated with the parameters detached. That leaves the gradient unbiased and removes most
of its noise (Roeder et al. 2017), which is why a few hundred steps are enough.
"""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor, nn

from bayesgait.engines._optimiser import ROUND
from bayesgait.scores._data import ScoreData
from bayesgait.scores._design import Design, LinearGaussian
from bayesgait.scores._guide_linear import Linear
from bayesgait.scores._guide_parts import Effects, Shared, Sites, Transitions, split
from bayesgait.scores._item_covariance import ItemCovariance
from bayesgait.scores._likelihood import fisher_information, slopes
from bayesgait.scores._model import ScoreModel, pooled_terms, shared_sites, with_fixed

_ROWS = 100_000
_COLUMNS = 50
_BLOCK = 2_000_000


def latent_sites(model: nn.Module, data: ScoreData) -> dict[str, dict]:
    trace = pyro.poutine.trace(model).get_trace(replace(data.rows(slice(0, 1)), fixed={}))
    sites = pyro.poutine.util.prune_subsample_sites(trace).nodes
    return {
        name: site for name, site in sites.items() if site["type"] == "sample" and not site["is_observed"]
    }


class ScoreGuide(nn.Module):
    """``start`` holds a first value for any of the sites. Call :meth:`refresh` every few steps."""

    weights: Tensor
    prior_scale: Tensor
    log_determinant: Tensor
    deviations: Tensor
    forces: Tensor

    def __init__(self, model: ScoreModel, data: ScoreData, start: Mapping[str, Tensor]) -> None:
        super().__init__()
        sites = latent_sites(model, data)
        self._derive = model.derive
        self.data, self.design = data, Design(data)
        self.shared = Shared(shared_sites(model, sites), start, data)
        pooled = [term for name, term in pooled_terms(model).items() if name in sites]
        pooled.sort(key=lambda term: term.dims != ("item",))
        counts = {term: self.design.counts() if term.dims == ("item",) else data.workload for term in pooled}
        self.transitions, levels = None, 0
        if "transition" in sites:
            levels = sites["transition"]["value"].shape[-1]
            first = start["transition"]
            if first.shape[-1] != levels:  # A prior of the user's own, over a long scale's grades.
                first = data.observation.matrices(first, 0)
            self.transitions = Transitions(first, data.workload, self.shared.median("concentration"))
        self.effects = Effects(counts, self.shared, start, levels) if counts else None
        self.linear = Linear(data, self.design, self.shared, start)
        self._normals = {"shared": self.shared.loc.shape}
        self._normals |= {"effects": self.effects.loc.shape} if self.effects else {}
        self._normals |= {"transitions": self.transitions.logits.shape} if self.transitions else {}
        self.register_buffer("weights", self.linear.score.new_zeros(len(data)))
        self.register_buffer("prior_scale", self.scale())
        self.register_buffer("log_determinant", self.weights.new_zeros(()))
        columns = max(2, min(ROUND // 2, _ROWS // len(data)))
        self.register_buffer("deviations", self.weights.new_zeros((self.design.size, columns)))
        self.register_buffer("forces", torch.zeros_like(self.deviations))
        self._mirror: list[Tensor] = []
        self._observe(self.centre(), memory=0.0)
        if self.design.cells:  # Each taste starts where one Newton step takes it.
            terms = self._derive(with_fixed(self.centre(), data), data)
            pull = self.design.totals(slopes(terms, data).T.detach())[self.design.scores :, 0]
            self.linear.unshrunk.data.copy_((0.7 * pull / (self.linear.information + 0.05)).clamp(-5, 5))
        self.restart()

    def groups(self, rate: float) -> list[dict]:
        """Adam's groups. What every label pulls on takes smaller steps."""
        gentle = [self.shared.loc, self.shared.mixing, self.linear.stretch, self.linear.follow]
        gentle += [self.effects.follow, self.effects.loadings] if self.effects else []
        rest = [p for p in self.parameters() if all(p is not other for other in gentle)]
        return [{"params": gentle, "lr": 0.4 * rate}, {"params": rest, "lr": rate}]

    def forward(self, data: ScoreData, noise: Sequence[Tensor] | None = None) -> None:
        deviation, force, *rest = noise or self.next_noise()
        sites, density = self._sample(rest, deviation, force)
        density = density + 0.5 * self.log_determinant
        nothing = torch.zeros_like(density)
        for name, value in sites.items():
            pyro.sample(name, dist.Delta(value, density, event_dim=value.dim()))
            density = nothing  # The first site carries the joint density.

    @torch.no_grad()
    def next_noise(self) -> list[Tensor]:
        """For one draw. Every other one mirrors the last, which cancels first-order noise."""
        if self._mirror:
            parts, self._mirror = [-part for part in self._mirror], []
        else:
            # Any mixture of unit length is an exact draw too, so a round needs only a few solves.
            mixture = nn.functional.normalize(torch.randn_like(self.deviations[0]), dim=0)
            parts = self._mirror = [self.deviations @ mixture, self.forces @ mixture, *self._noise(())]
        return parts

    @torch.no_grad()
    def refresh(self) -> None:
        """Move the precision towards the labels' information at one draw, and solve for a round's draws."""
        before = self.gaussian()
        self._observe(self._sample(self._noise((1,)), self.deviations.T[:1])[0], memory=0.6)
        after = self.gaussian()
        deviations, forces = after.sample(self.deviations.shape[1])
        # Only the ELBO's record needs the determinant. It moves by tr(covariance @ change of precision).
        # The first of the old draws made that change, so it is left out.
        old = (self.deviations * (after.times(self.deviations) - self.forces))[:, 1:]
        new = deviations * (forces - before.times(deviations))
        # That trapezoid overshoots a large change, by about as much as it would for the diagonal alone.
        ratio = after.diagonal / before.diagonal
        self.log_determinant += (
            0.5 * (old.sum(0).mean() + new.sum(0).mean()) + (ratio.log() - ratio.log().sinh()).sum()
        )
        self._keep(deviations, forces)

    def _keep(self, deviations: Tensor, forces: Tensor) -> None:
        self.deviations.copy_(deviations)
        self.forces.copy_(forces)
        self._mirror = []

    @torch.no_grad()
    def restart(self) -> None:
        """Before training, or after the prior has changed."""
        gaussian = self.gaussian()
        self._keep(*gaussian.sample(self.deviations.shape[1]))
        self.log_determinant.copy_(gaussian.log_determinant())

    @torch.no_grad()
    def finish(self) -> None:
        """Refresh the precision from more draws than a training round can afford."""
        count = max(4, min(32, _ROWS // len(self.data)))
        self._observe(self._sample(self._noise((count,)), self.gaussian().sample(count)[0].T)[0], memory=0.3)

    @torch.no_grad()
    def others(self) -> Sites:
        """One draw of every site but the scores, with the tastes at their means."""
        sites = self._sample(self._noise(()), self.weights.new_zeros(self.design.size))[0]
        return {name: value for name, value in sites.items() if name != "score"}

    @torch.no_grad()
    def draw(self, count: int, *, mirrored: bool = True) -> Sites:
        """``count`` draws of every site, on the CPU; in mirrored pairs, unless told otherwise."""
        gaussian, signs = self.gaussian(), (1, -1) if mirrored else (1,)
        entries = self.transitions.logits.numel() if self.transitions else 0
        width = max(4, min(_COLUMNS, _BLOCK // (len(self.weights) + entries)))
        parts: dict[str, list[Tensor]] = {}
        for done in range(0, count, len(signs) * width):
            fresh = min(width, -(-(count - done) // len(signs)))
            deviation, *noise = (
                torch.stack([sign * part for sign in signs], 1).flatten(0, 1)
                for part in (gaussian.sample(fresh)[0].T, *self._noise((fresh,)))
            )
            for name, value in self._sample(noise, deviation)[0].items():
                parts.setdefault(name, []).append(value.cpu().contiguous())
        return {name: torch.cat(parts.pop(name))[:count] for name in list(parts)}

    @torch.no_grad()
    def under(self, covariance: ItemCovariance) -> "ScoreGuide":
        """A copy for the model with this prior covariance, its mean scores moved to suit."""
        guide = copy.deepcopy(self, {id(shared): shared for shared in (self.data, self.design, self._derive)})
        guide.data = replace(self.data, covariance=covariance)
        moved = guide.gaussian().solve(self.gaussian().times(self.means()))[: self.design.scores]
        guide.linear.score.copy_(moved.view_as(self.linear.score) / self.linear.size(self.shared.loc))
        guide.restart()
        return guide

    @torch.no_grad()
    def centre(self) -> Sites:
        """Every site at the middle of the guide, as one draw."""
        noise = self._noise((1,), still=True)
        return self._sample(noise, self.weights.new_zeros((1, self.design.size)))[0]

    def means(self) -> Tensor:
        """(X, 1) the scores and tastes."""
        centre = self.centre()
        return torch.cat([centre[name].flatten() for name in ("score", "taste") if name in centre])[:, None]

    def scale(self) -> Tensor:
        return self.shared.median("score_scale")

    def gaussian(self) -> LinearGaussian:
        columns = (part[:, None].clone() for part in (self.weights, self.prior_scale, self.linear.prior_sd))
        weights, scale, others = columns
        return LinearGaussian(self.design, weights, scale, self.data.covariance, others)

    def _noise(self, shape: tuple[int, ...], *, still: bool = False) -> list[Tensor]:
        """One vector of standard normals for all parts; and for the matrices, pairs of uniforms about 0."""
        shapes = [(*shape, sum(map(torch.Size.numel, self._normals.values())))]
        shapes += [(*shape, 2, *self.transitions.logits.shape)] if self.transitions else []
        if still:
            return list(map(self.weights.new_zeros, shapes))
        normal, *uniform = map(self.weights.new_empty, shapes)
        return [normal.normal_(), *(pairs.uniform_(-0.5, 0.5) for pairs in uniform)]

    def _sample(
        self, noise: Sequence[Tensor], deviation: Tensor, force: Tensor | None = None
    ) -> tuple[Sites, Tensor]:
        """Every site's value; and given the ``force`` of a single draw, its log density."""
        normal = split(noise[0], self._normals)
        sites, density, live, held = self.shared(normal["shared"])
        surprise = None
        if self.transitions:
            values, term, surprise = self.transitions(normal["transitions"], noise[1], force is not None)
            sites, density = sites | values, density + term
        if self.effects:
            values, term = self.effects(normal["effects"], self.shared.loc, live, held, surprise)
            sites, density = sites | values, density + term
        if force is None:
            return sites | self.linear.place(deviation, self.shared.loc, live, sites)[0], density
        values, term = self.linear(deviation, force, self.shared.loc, live, held, sites)
        return sites | values, density + term

    @torch.no_grad()
    def _observe(self, sites: Sites, memory: float) -> None:
        """Blend in the labels' Fisher information, averaged over some draws."""
        terms = self._derive(with_fixed(sites, self.data), self.data)
        size = max(1, 7 * _ROWS // self.data.grades // len(terms["score"]))
        parts = (self.data.rows(slice(start, start + size)) for start in range(0, len(self.data), size))
        self.weights.lerp_(torch.cat([fisher_information(terms, rows).mean(0) for rows in parts]), 1 - memory)
        self.prior_scale.copy_(self.scale())
        if self.design.cells:
            self.linear.prior_sd.copy_(self.linear.sd_of_tastes(self.centre())[0])
            self.linear.information.copy_(self.gaussian().information[self.design.scores :, 0])
