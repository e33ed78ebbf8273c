"""The default guide of the score model.

Independent Gaussians are overconfident here, so this guide keeps the dependences that matter:

- the few shared sites (scales, boundaries, kappa, and any that a custom model adds) are jointly Gaussian;
- scores have the comparison graph's covariance, and stretch together with the scale and boundaries;
- per-item and per-annotator terms widen with their spread, and an annotator's acuity, width, offset and
  transition matrix make up for each other.

Every density is evaluated with the parameters detached. That leaves the gradient unbiased and removes most
of its noise (Roeder et al. 2017), which is why a few hundred steps are enough.
"""

import copy
from collections.abc import Mapping
from dataclasses import replace

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor, nn

from bayesgait.engines._gaussians import LOG_ROOT_TWO_PI
from bayesgait.engines._optimiser import ROUND
from bayesgait.scores._data import ScoreData
from bayesgait.scores._graph import Graph, GraphGaussian
from bayesgait.scores._guide_parts import Effects, Shared, Sites, Transitions
from bayesgait.scores._item_covariance import ItemCovariance
from bayesgait.scores._likelihood import Terms, fisher_information
from bayesgait.scores._model import ScoreModel, pooled_terms, shared_sites, with_fixed

_ROWS = 100_000
_COLUMNS = 50
_BLOCK = 5_000_000


def latent_sites(model: nn.Module, data: ScoreData) -> dict[str, dict]:
    trace = pyro.poutine.trace(model).get_trace(replace(data.rows(slice(0, 1)), fixed={}))
    sites = pyro.poutine.util.prune_subsample_sites(trace).nodes
    return {
        name: site for name, site in sites.items() if site["type"] == "sample" and not site["is_observed"]
    }


class ScoreGuide(nn.Module):
    """``start`` holds a first value for any of the sites. Call :meth:`refresh` every few steps."""

    weights: Tensor

    def __init__(self, model: ScoreModel, data: ScoreData, graph: Graph, start: Mapping[str, Tensor]) -> None:
        super().__init__()
        sites = latent_sites(model, data)
        self._derive = model.derive
        self.data, self.graph = data, graph
        self.shared = Shared(shared_sites(model, sites), start, len(data))
        per_item = graph.degrees(graph.total(torch.ones_like(data.first).float())).view(graph.shape)
        pooled = [term for name, term in pooled_terms(model).items() if name in sites]
        pooled.sort(key=lambda term: term.dims != ("item",))
        counts = {term: per_item if term.dims == ("item",) else data.workload for term in pooled}
        self.effects = (
            Effects(counts, self.shared, start, data.grades * ("transition" in sites)) if counts else None
        )
        self.transitions = None
        if "transition" in sites:
            self.transitions = Transitions(
                start["transition"], data.workload, self.shared.median("concentration")
            )
        self.score = nn.Parameter(start["score"].clone())
        # The log of one factor on all of an attribute's means, beyond the zoom.
        self.stretch = nn.Parameter(-self.shared.loc.detach() @ self.shared.zoom)
        self.follow = nn.Parameter(self.score.new_zeros((2, *self.shared.zoom.shape)))
        scale, gap = (self.shared.averager(name, data.attributes) for name in ("score_scale", "gap"))
        self._leaders = (scale + gap > 0).float()
        self._zoom = torch.stack([self.shared.zoom, 0 * self.shared.zoom])
        self.register_buffer("weights", self.score.new_zeros(len(graph.low)))
        self._pool: list[tuple[Tensor, Tensor]] = []
        self._mirror: list[Tensor] = []
        self._log_determinant = self.score.new_zeros(())
        self._observe(self._terms([0 * part for part in self._noise((1,))], 0 * self.score[None]), memory=0.0)

    def groups(self, rate: float) -> list[dict]:
        """Adam's groups. What every label pulls on takes smaller steps."""
        gentle = [self.shared.loc, self.shared.mixing, self.stretch, self.follow]
        gentle += [self.effects.follow, self.effects.loadings] if self.effects else []
        rest = [p for p in self.parameters() if all(p is not other for other in gentle)]
        return [{"params": gentle, "lr": 0.4 * rate}, {"params": rest, "lr": rate}]

    def forward(self, data: ScoreData, skip_scores: bool = False) -> None:
        sites, density = self._sample(self._noise(()), None) if skip_scores else self._propose()
        nothing = torch.zeros_like(density)
        for name, value in sites.items():
            pyro.sample(name, dist.Delta(value, density, event_dim=value.dim()))
            density = nothing  # The first site carries the joint density.

    def _propose(self) -> tuple[Sites, Tensor]:
        """One draw and its log density. Every other one mirrors the last, which cancels first-order noise."""
        if self._mirror:
            parts, self._mirror = [-part for part in self._mirror], []
        else:
            if not self._pool:
                self._fill_pool(ROUND // 2)
            parts = self._mirror = [*self._pool.pop(), *self._noise(())]
        return self._sample(parts[2:], (parts[0], parts[1]))

    @torch.no_grad()
    def refresh(self, count: int = 1, memory: float = 0.6) -> None:
        """Move the scores' covariance towards the labels' information at ``count`` draws from the guide."""
        deviations = self.gaussian().sample(count)[0].T.float().unflatten(1, self.score.shape)
        self._observe(self._terms(self._noise((count,)), deviations), memory)
        self._pool, self._mirror = [], []

    def finish(self) -> None:
        """Refresh the covariance from more draws than a training round can afford."""
        self.refresh(max(4, min(32, _ROWS // len(self.data))), memory=0.3)

    @torch.no_grad()
    def draw(self, count: int) -> Sites:
        """``count`` draws of every site, in mirrored pairs, on the CPU."""
        self.finish()
        gaussian = self.gaussian()
        width = max(1, min(_COLUMNS, _BLOCK // (len(self.weights) + self.data.habits * self.data.grades**2)))
        parts: dict[str, list[Tensor]] = {}
        for done in range(0, count, 2 * width):
            half = min(width, (count - done + 1) // 2)
            deviation = gaussian.sample(half)[0].T.float().unflatten(1, self.score.shape)
            deviation, *noise = (
                torch.stack([part, -part], 1).flatten(0, 1) for part in (deviation, *self._noise((half,)))
            )
            for name, value in self._sample(noise, (deviation, deviation), scored=False)[0].items():
                parts.setdefault(name, []).append(value.cpu().contiguous())
        return {name: torch.cat(parts.pop(name))[:count] for name in list(parts)}

    @torch.no_grad()
    def under(self, covariance: ItemCovariance) -> "ScoreGuide":
        """A copy for the model with this prior covariance, its means moved to suit."""
        self._pool, self._mirror = [], []
        guide = copy.deepcopy(self, {id(shared): shared for shared in (self.data, self.graph, self._derive)})
        guide.data = replace(self.data, covariance=covariance)
        pull = self.gaussian().times(self.mean_scores().double().view(-1, 1))
        guide.score.copy_(guide.gaussian().solve(pull).view_as(self.score))
        guide.stretch.copy_(-self.shared.loc @ self.shared.zoom)
        return guide

    @torch.no_grad()
    def centre(self) -> Sites:
        """Every site at the middle of the guide, as one draw."""
        with torch.random.fork_rng(devices=[]):
            noise, still = [0 * part for part in self._noise((1,))], 0 * self.score[None]
        return self._sample(noise, (still, still), scored=False)[0]

    def mean_scores(self) -> Tensor:
        return self.score * (self.stretch + self.shared.loc @ self.shared.zoom).exp()

    def scale(self) -> Tensor:
        return self.shared.median("score_scale")

    def gaussian(self) -> GraphGaussian:
        return GraphGaussian(self.graph, self.weights, self.scale(), self.data.covariance)

    @torch.no_grad()
    def _fill_pool(self, count: int) -> None:
        """A round's deviations of the scores, solved for together, each with the precision times it."""
        gaussian = self.gaussian()
        parts = (part.T.float().reshape(-1, *self.score.shape) for part in gaussian.sample(count))
        self._pool = list(zip(*parts, strict=True))
        self._log_determinant = gaussian.log_determinant().float()

    def _noise(self, shape: tuple[int, ...]) -> list[Tensor]:
        locs = [self.shared.loc, *([self.effects.loc] if self.effects else [])]
        noise = [torch.randn((*shape, *loc.shape), device=loc.device) for loc in locs]
        return noise + (self.transitions.noise(shape) if self.transitions else [])

    def _sample(
        self, noise: list[Tensor], deviation: tuple[Tensor, Tensor] | None, *, scored: bool = True
    ) -> tuple[Sites, Tensor]:
        """Every site's value, and if ``scored`` the draws' summed log density."""
        sites, density, live, held = self.shared(noise[0])
        parts, surprise = [], None
        if self.transitions:
            values, term, surprise = self.transitions(noise[-3:], scored)
            parts.append((values, term))
        if self.effects:
            parts.append(self.effects(noise[1], self.shared.loc, live, held, surprise))
        if deviation is not None:
            parts.append(self._scores(*deviation, live, held))
        for values, term in parts:
            sites, density = sites | values, density + term
        return sites, density

    def followers(self) -> Tensor:
        """(2, P, R) how the logs of the scores' means (0) and deviations (1) move with the shared sites."""
        return torch.addcmul(self._zoom, self._leaders, self.follow)

    def _scores(self, deviation: Tensor, force: Tensor, live: Tensor, held: Tensor) -> tuple[Sites, Tensor]:
        mean, follow = self.mean_scores(), self.followers()
        of_mean, of_deviation = (live @ follow).exp()[..., None, :]
        value = torch.addcmul(of_mean * mean, of_deviation, deviation)
        of_mean, held = (held @ follow.detach())[..., None, :]
        inferred = (value - of_mean.exp() * mean.detach()) / held.exp()
        # ``force`` is the precision times ``deviation``, so this has the quadratic form's value and gradient.
        density = -(force * (inferred - 0.5 * deviation)).sum() - len(mean) * held.sum()
        constant = 0.5 * self._log_determinant - mean.numel() * LOG_ROOT_TWO_PI
        return {"score": value}, density + live.shape[:-1].numel() * constant

    @torch.no_grad()
    def _terms(self, noise: list[Tensor], deviations: Tensor) -> Terms:
        sites = self._sample(noise, (deviations, deviations), scored=False)[0]
        return self._derive(with_fixed(sites, self.data), self.data)

    def _observe(self, terms: Terms, memory: float) -> None:
        """Blend in the labels' Fisher information, averaged over some draws."""
        size = max(1, _ROWS // len(terms["score"]))
        parts = (self.data.rows(slice(start, start + size)) for start in range(0, len(self.data), size))
        information = torch.cat([fisher_information(terms, rows).mean(0) for rows in parts])
        self.weights.lerp_(self.graph.total(information), 1 - memory)
