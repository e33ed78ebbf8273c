"""The default guide of the score model.

Independent Gaussians are overconfident here, so this guide keeps the dependences that matter:

- the few shared sites (scales, boundaries, kappa, and any that a custom model adds) are jointly Gaussian;
- scores have the comparison graph's covariance, and stretch together with the scale and boundaries;
- per-item and per-annotator terms widen with their spread, and width goes with acuity.

Every density is evaluated with the parameters detached. That leaves the gradient unbiased and removes most
of its noise (Roeder et al. 2017), which is why a few hundred steps are enough.
"""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor, nn
from torch.distributions import biject_to

from bayesgait.inference._graph import Graph, GraphGaussian
from bayesgait.inference._svi import ROUND
from bayesgait.models._item_covariance import ItemCovariance
from bayesgait.models._score_data import ScoreData
from bayesgait.models._scores import SPREADS, ScoreModel, Terms, probabilities, shared_sites

Sampled = dict[str, tuple[Tensor, Tensor]]
"""Each site's value and its log density."""
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_ROWS = 100_000
_COLUMNS = 50


def latent_sites(model: nn.Module, data: ScoreData) -> dict[str, dict]:
    trace = pyro.poutine.trace(model).get_trace(data._rows(slice(0, 1)))
    sites = pyro.poutine.util.prune_subsample_sites(trace).nodes
    return {
        name: site for name, site in sites.items() if site["type"] == "sample" and not site["is_observed"]
    }


@dataclass
class _Deviation:
    """How far the shared sites fell from their centres, unconstrained. ``held`` is for detached densities."""

    centre: dict[str, Tensor]
    live: dict[str, Tensor]
    held: dict[str, Tensor]


class _Shared(nn.Module):
    """One multivariate Gaussian over the unconstrained shared sites."""

    def __init__(self, sites: dict[str, dict], start: Mapping[str, Tensor], labels: int) -> None:
        super().__init__()
        self.transforms = {name: biject_to(site["fn"].support) for name, site in sites.items()}
        centres = {}
        for name, site in sites.items():
            free = self.transforms[name].inv
            given = name in start and start[name].shape == site["value"].shape
            centres[name] = free(start[name]) if given else free(site["fn"].sample((200,))).median(0)[0]
        self.shapes = {name: centre.shape for name, centre in centres.items()}
        self.loc = nn.Parameter(torch.cat([centre.flatten() for centre in centres.values()]))
        self.log_sd = nn.Parameter(torch.full_like(self.loc, math.log(min(0.3, 3 / math.sqrt(labels)))))
        self.mixing = nn.Parameter(self.loc.new_zeros((len(self.loc),) * 2))

    def split(self, flat: Tensor) -> dict[str, Tensor]:
        parts = flat.split([shape.numel() for shape in self.shapes.values()], -1)
        return {
            name: part.reshape((*flat.shape[:-1], *shape))
            for (name, shape), part in zip(self.shapes.items(), parts, strict=True)
        }

    def forward(self, noise: Tensor) -> tuple[Sampled, _Deviation]:
        identity = torch.eye(len(self.loc), device=self.loc.device)
        root = self.log_sd.exp()[:, None] * (self.mixing.tril(-1) + identity)
        live = noise @ root.T
        free = self.loc + live
        held = free - self.loc.detach()
        white = torch.linalg.solve_triangular(root.detach(), held[..., None], upper=False)
        density = -0.5 * white.square().sum() - (self.log_sd.detach() + _LOG_ROOT_TWO_PI).sum()
        sampled = {}
        for name, part in self.split(free).items():
            value = self.transforms[name](part)
            sampled[name] = (value, density - self.transforms[name].log_abs_det_jacobian(part, value).sum())
            density = density.new_zeros(())
        return sampled, _Deviation(self.split(self.loc), self.split(live), self.split(held))


class _Effects(nn.Module):
    """Gaussians, one per item or annotator, in units of their spread."""

    def __init__(self, loc: Tensor, log_sd: Tensor) -> None:
        super().__init__()
        self.loc, self.log_sd = nn.Parameter(loc), nn.Parameter(log_sd)
        self.slope = nn.Parameter(torch.zeros_like(loc))
        self.follow = nn.Parameter(loc.new_full((), 0.5))

    def forward(
        self, noise: Tensor, spread: str, shared: _Deviation, partner: tuple[Tensor, Tensor] | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The value, its log density, and the noise as the detached parameters would infer it."""
        ones = (1,) * self.loc.dim()
        centre, live, held = (
            part[spread].reshape(*part[spread].shape, *ones)
            for part in (shared.centre, shared.live, shared.held)
        )
        shifted = noise if partner is None else noise + self.slope * partner[0]
        value = (centre + self.follow * live).exp() * torch.addcmul(self.loc, self.log_sd.exp(), shifted)
        log_unit, log_sd = centre.detach() + self.follow.detach() * held, self.log_sd.detach()
        white = (value * (-log_unit).exp() - self.loc.detach()) * (-log_sd).exp()
        if partner is not None:
            white = white - self.slope.detach() * partner[1]
        density = (
            -0.5 * white.square().sum() - log_sd.sum() - log_sd.numel() * (log_unit.sum() + _LOG_ROOT_TWO_PI)
        )
        return value, density, white


class ScoreGuide(nn.Module):
    """``start`` holds a first value for any of the sites. Call :meth:`refresh` every few steps."""

    weights: Tensor

    def __init__(self, model: ScoreModel, data: ScoreData, graph: Graph, start: Mapping[str, Tensor]) -> None:
        super().__init__()
        sites = latent_sites(model, data)
        self._derive = model.derive
        self.data, self.graph = data, graph
        self.shared = _Shared(shared_sites(sites), start, len(data))
        centres = self.shared.split(self.shared.loc.detach())
        per_habit = torch.bincount(data.habit, minlength=data.habits).float()
        per_item = graph.degrees(graph.total(torch.ones_like(data.first).float())).view(graph.shape)
        self.effects = nn.ModuleDict()
        for name in (name for name in SPREADS if name in sites):
            counts, spread = per_item if name == "log_ambiguity" else per_habit, centres[SPREADS[name]].exp()
            loc = start[name] / spread if name in start else torch.zeros_like(counts)
            self.effects[name] = _Effects(loc, -0.5 * (0.3 * counts * spread.square()).log1p())
        self.score = nn.Parameter(start["score"].clone())
        self.stretch = nn.Parameter(self.score.new_zeros((3, data.attributes)))
        self.transition = nn.ParameterDict()
        if "transition" in sites:
            total = centres["concentration"].exp() + (0.5 + 0.3 * per_habit / data.grades**2) * data.grades
            self.transition["logits"] = nn.Parameter(start["transition"].clamp_min(1e-4).log())
            self.transition["log_total"] = nn.Parameter(total.log()[:, None, None].repeat(1, data.grades, 1))
        self.register_buffer("weights", self.score.new_zeros(len(graph.low)))
        self._pool: list[tuple[Tensor, Tensor]] = []
        self._mirror: list[Tensor] = []
        self._log_determinant = self.score.new_zeros(())
        self._observe([self._terms(self._noise(()), still=True)], memory=0.0)

    def groups(self, rate: float) -> list[dict]:
        """Adam's groups. What every label pulls on takes smaller steps."""
        gentle = [
            self.shared.loc,
            self.shared.mixing,
            self.stretch,
            *(e.follow for e in self.effects.values()),
        ]
        rest = [p for p in self.parameters() if all(p is not other for other in gentle)]
        return [{"params": gentle, "lr": 0.3 * rate}, {"params": rest, "lr": rate}]

    def forward(self, data: ScoreData, skip_scores: bool = False) -> None:
        # Every other step mirrors the last one's noise, which cancels its first-order effect.
        noise, self._mirror = (
            ([-part for part in self._mirror], []) if self._mirror else (self._noise(()), [])
        )
        if not self._pool and not skip_scores:
            self._fill_pool()
        sampled = self._sample(noise, None if skip_scores else self._pool.pop())
        if not skip_scores and len(self._pool) % 2:
            self._mirror = noise
        for name, (value, density) in sampled.items():
            pyro.sample(name, dist.Delta(value, density, event_dim=value.dim()))

    @torch.no_grad()
    def refresh(self) -> None:
        """Move the scores' covariance towards the labels' information under the current guide."""
        self._pool, self._mirror = [], []
        self._fill_pool()
        self._observe([self._terms(self._noise(()), deviation=self._pool[0])], memory=0.6)

    @torch.no_grad()
    def draw(self, count: int) -> dict[str, Tensor]:
        """``count`` draws of every site, in mirrored pairs, on the CPU."""
        self._fill_pool()
        self._observe([self._terms(self._noise(()), deviation=pair) for pair in self._pool[:8]], memory=0.2)
        gaussian = self.gaussian()
        width = max(1, min(_COLUMNS, 10_000_000 // len(self.weights)))
        parts: dict[str, list[Tensor]] = {}
        for done in range(0, count, 2 * width):
            half = min(width, (count - done + 1) // 2)
            deviation = gaussian.sample(half)[0].T.float().unflatten(1, self.score.shape)
            deviation, *noise = (
                torch.stack([part, -part], 1).flatten(0, 1) for part in (deviation, *self._noise((half,)))
            )
            for name, (value, _) in self._sample(noise, (deviation, deviation)).items():
                parts.setdefault(name, []).append(value.cpu())
        return {name: torch.cat(parts.pop(name))[:count] for name in list(parts)}

    @torch.no_grad()
    def under(self, covariance: ItemCovariance) -> "ScoreGuide":
        """A copy for the model with this prior covariance, its means moved to suit."""
        guide = copy.deepcopy(self, {id(shared): shared for shared in (self.data, self.graph, self._derive)})
        guide.data, guide._pool = replace(self.data, covariance=covariance), []
        pull = self.gaussian().times(self.mean_scores().double().view(-1, 1))
        guide.score.copy_(guide.gaussian().solve(pull).view_as(self.score))
        guide.stretch[0] = 0
        return guide

    def mean_scores(self) -> Tensor:
        return self.score * self.stretch[0].exp()

    def scale(self) -> Tensor:
        return self.shared.split(self.shared.loc.detach())["score_scale"].exp()

    def gaussian(self) -> GraphGaussian:
        return GraphGaussian(self.graph, self.weights, self.scale(), self.data.covariance)

    def _fill_pool(self) -> None:
        gaussian = self.gaussian()
        deviations, forces = (
            part.T.float().unflatten(1, self.score.shape) for part in gaussian.sample(ROUND // 2)
        )
        self._pool = [
            (sign * x, sign * f) for x, f in zip(deviations, forces, strict=True) for sign in (1, -1)
        ]
        self._log_determinant = gaussian.log_determinant().float()

    def _noise(self, shape: tuple[int, ...]) -> list[Tensor]:
        locs = [self.shared.loc, *(effects.loc for effects in self.effects.values())]
        return [torch.randn((*shape, *loc.shape), device=loc.device) for loc in locs]

    def _sample(self, noise: list[Tensor], deviation: tuple[Tensor, Tensor] | None) -> Sampled:
        sampled, shared = self.shared(noise[0])
        partner = None
        for (name, effects), own in zip(self.effects.items(), noise[1:], strict=True):
            value, density, white = effects(
                own, SPREADS[name], shared, partner if name == "log_width" else None
            )
            sampled[name] = (value, density)
            if name == "log_acuity":
                partner = (own, white)
        if deviation is not None:
            sampled["score"] = self._scores(*deviation, shared)
        if self.transition:
            weights = (self.transition["logits"].softmax(-1) * self.transition["log_total"].exp()) + 0.05
            value = dist.Dirichlet(weights).rsample(noise[0].shape[:-1]).clamp_min(1e-12)
            scored = torch.is_grad_enabled() or value.dim() == weights.dim()
            density = (
                dist.Dirichlet(weights.detach(), validate_args=False).log_prob(value) if scored else value
            )
            sampled["transition"] = (value, density.sum())
        return sampled

    def _scores(self, deviation: Tensor, force: Tensor, shared: _Deviation) -> tuple[Tensor, Tensor]:
        def log_stretch(follow: Tensor, moved: dict[str, Tensor]) -> Tensor:
            total = follow[1] * moved["score_scale"]
            return (total + follow[2] * moved["gap"].mean(-1) if "gap" in moved else total)[..., None, :]

        mean = self.mean_scores()
        value = log_stretch(self.stretch, shared.live).exp() * (mean + deviation)
        held = log_stretch(self.stretch.detach(), shared.held)
        inferred = value * (-held).exp() - mean.detach()
        # ``force`` is the precision times ``deviation``, so this has the quadratic form's value and gradient.
        density = -(force * (inferred - 0.5 * deviation)).sum() - len(mean) * held.sum()
        return value, density + 0.5 * self._log_determinant - mean.numel() * _LOG_ROOT_TWO_PI

    @torch.no_grad()
    def _terms(
        self, noise: list[Tensor], *, deviation: tuple[Tensor, Tensor] | None = None, still: bool = False
    ) -> Terms:
        zero = torch.zeros_like(self.score)
        sampled = self._sample([0 * part for part in noise] if still else noise, deviation or (zero, zero))
        return self._derive({name: value for name, (value, _) in sampled.items()}, self.data)

    def _observe(self, draws: list[Terms], *, memory: float) -> None:
        """Blend in each label's Fisher information about its difference of scores."""
        step = 0.05
        information = []
        for start in range(0, len(self.data), _ROWS):
            rows = self.data._rows(slice(start, start + _ROWS))
            total = self.score.new_zeros(len(rows))
            for terms in draws:
                high, low = (probabilities(terms, rows, shift).clamp_min(0).sqrt() for shift in (step, -step))
                total += (high - low).square().sum(-1) / step**2
            information.append(total / len(draws))
        self.weights.lerp_(self.graph.total(torch.cat(information)), 1 - memory)
