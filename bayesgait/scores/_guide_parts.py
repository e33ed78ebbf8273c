"""The score guide's distributions over everything but the scores.

Each works on one flat vector, because a small fit's time goes on the number of operations, not their size.
Each gives its sites' values and their log density under the *detached* parameters, summed over draws.
"""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.distributions import biject_to, constraints

from bayesgait.engines._gaussians import LOG_ROOT_TWO_PI
from bayesgait.scores._bins import pick
from bayesgait.scores._data import ScoreData
from bayesgait.scores._terms import Term, spread_site

Sites = dict[str, Tensor]
_BY_ATTRIBUTE = ("score_scale", "gap", "gap_scale", "location", "taste_ratio")
_FULL_LINKS = 10
_LEAST_LOG = math.log(1e-12)


def split(flat: Tensor, shapes: Mapping[str, torch.Size]) -> Sites:
    parts = flat.split_with_sizes([shape.numel() for shape in shapes.values()], -1)
    return {
        name: part if len(shape) == 1 else part.reshape(flat.shape[:-1] + shape)
        for (name, shape), part in zip(shapes.items(), parts, strict=True)
    }


def _is_positive(support: constraints.Constraint) -> bool:
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    return support is constraints.positive or support is constraints.nonnegative


class Shared(nn.Module):
    """One multivariate Gaussian over the unconstrained shared sites, whatever a model makes them."""

    def __init__(self, sites: Mapping[str, dict], start: Mapping[str, Tensor], data: ScoreData) -> None:
        super().__init__()
        sites = dict(sorted(sites.items(), key=lambda site: site[0] in _BY_ATTRIBUTE))
        supports = {name: site["fn"].support for name, site in sites.items()}
        self._transforms = {name: biject_to(support) for name, support in supports.items()}
        centres = {}
        for name, site in sites.items():
            free = self._transforms[name].inv(site["fn"].sample((200,))).median(0)[0]
            if (
                name in start
                and start[name].shape == site["value"].shape
                and supports[name].check(start[name]).all()
            ):
                free = self._transforms[name].inv(start[name])
            centres[name] = free
        self.shapes = {name: centre.shape for name, centre in centres.items()}
        self._others = [name for name, support in supports.items() if not _is_positive(support)]
        flat = torch.cat([centre.flatten() for centre in centres.values()])
        self._identity = torch.eye(len(flat), device=flat.device)
        self._basis, self.scaling = self._scaling_basis(centres, data)
        self._links = self._linked(data.attributes)
        self._log_determinant = torch.linalg.slogdet(self._basis)[1]
        self.loc = nn.Parameter(torch.linalg.solve(self._basis, flat))
        self.log_sd = nn.Parameter(
            torch.full_like(self.loc, math.log(min(0.3, 3 / math.sqrt(len(data) / data.attributes))))
        )
        self.mixing = nn.Parameter(self.loc.new_zeros((len(self.loc),) * 2))
        self._positive = torch.cat(
            [torch.full_like(centre, name not in self._others).flatten() for name, centre in centres.items()]
        )

    def _scaling_basis(self, centres: Sites, data: ScoreData) -> tuple[Tensor, Tensor]:
        """Coordinates in which one number per attribute scales its boundaries and scores together.

        The labels fix the ratio of scores to boundaries far better than their common size against the noise.
        Along any other axes, that valley is slow to descend and the guide comes out too narrow. Gives the
        (P, P) matrix from the coordinates to the sites, and the (P, R) one that picks out those numbers.
        """
        basis = self._identity.clone()
        scaling = basis.new_zeros((len(basis), data.attributes))
        places = split(torch.arange(len(basis), device=basis.device), self.shapes)
        if "gap" not in places or "gap" in self._others:
            return basis, scaling
        for attribute, used in enumerate(data.observation.used):
            gaps, sizes = places["gap"][attribute][used], centres["gap"][attribute][used].exp()
            if "gap_scale" in places:
                leader = places["gap_scale"][attribute]
                basis[leader, gaps] = -sizes / sizes.sum()
            elif len(gaps):
                leader = gaps[sizes.argmax()]
                basis[leader, gaps] = -sizes / sizes.max()
                basis[gaps, leader] = 1
            else:
                continue
            basis[places["score_scale"][attribute], leader] = scaling[leader, attribute] = 1
            if "location" in places:
                basis[places["location"][attribute], leader] = centres["location"][attribute]
        return basis, scaling

    def _linked(self, attributes: int) -> Tensor:
        """(P, P) weights below the diagonal: attributes depend on each other only through the common sites.

        Adam moves every entry equally fast, so those of a long row are scaled down, or together they explode.
        """
        own = torch.stack([self.averager(name, attributes) for name in _BY_ATTRIBUTE]).sum(0) > 0
        links = ((own * 1.0) @ (own.T * 1.0) + ~own.any(1)).tril(-1)
        return links * (_FULL_LINKS / links.sum(1, keepdim=True)).clamp_max(1)

    def median(self, name: str) -> Tensor:
        return self._transforms[name](split(self._basis @ self.loc.detach(), self.shapes)[name])

    def averager(self, name: str, groups: int) -> Tensor:
        """(P, groups): takes the flat vector to a site's mean within each of its rows, or to 0 if absent."""
        if name not in self.shapes:
            return self._identity.new_zeros((len(self._identity), groups))
        return split(self._identity, self.shapes)[name].reshape(len(self._identity), groups, -1).mean(-1)

    def root(self) -> Tensor:
        """(P, P) the Cholesky factor of the coordinates' covariance."""
        return self.log_sd.exp()[:, None] * (torch.addcmul(self._identity, self.mixing, self._links))

    def place(self, coordinates: Tensor) -> tuple[Sites, Tensor]:
        """The sites at these coordinates, and each draw's log Jacobian but for a constant."""
        free = coordinates @ self._basis.T
        logs = free * self._positive
        sites, jacobian = split(logs.exp(), self.shapes), logs.sum(-1)
        for name in self._others:
            part = split(free, self.shapes)[name]
            sites[name] = self._transforms[name](part)
            terms = self._transforms[name].log_abs_det_jacobian(part, sites[name])
            jacobian = jacobian + terms.reshape((*jacobian.shape, -1)).sum(-1)
        return sites, jacobian

    def forward(self, noise: Tensor) -> tuple[Sites, Tensor, Tensor, Tensor]:
        """Also gives the distance from the centre twice: live, and as the detached guide sees it."""
        root = self.root()
        live = noise @ root.T
        free = self.loc + live
        held = free - self.loc.detach()
        white = torch.linalg.solve_triangular(root.detach(), held[..., None], upper=False)
        sites, jacobian = self.place(free)
        constant = self.log_sd.detach().sum() + (self._log_determinant + len(root) * LOG_ROOT_TWO_PI)
        density = -(0.5 * white.square().sum() + jacobian.sum() + noise.shape[:-1].numel() * constant)
        return sites, density, live, held


class Effects(nn.Module):
    """Gaussians, one per item or annotator, in units of their spread. ``terms`` count their labels."""

    def __init__(
        self, terms: Mapping[Term, Tensor], shared: Shared, start: Mapping[str, Tensor], grades: int
    ) -> None:
        super().__init__()
        counts = {term.name: count for term, count in terms.items()}
        self.shapes = {name: count.shape for name, count in counts.items()}
        self._spreads = torch.cat([shared.averager(spread_site(term) or "", 1) for term in terms], 1)
        self._sizes = shared.loc.new_tensor([count.numel() for count in counts.values()])
        self._site = torch.repeat_interleave(self._sizes.long())
        unit = (shared.loc.detach() @ self._spreads).exp()[self._site]
        given = torch.cat([start.get(name, 0 * count).flatten() for name, count in counts.items()])
        labels = torch.cat([count.flatten() for count in counts.values()])
        self.loc = nn.Parameter(given / unit)
        self.log_sd = nn.Parameter(-0.5 * (0.3 * labels * unit.square()).log1p())
        self.follow = nn.Parameter(torch.full_like(self._sizes, 0.5))
        # Only the ratio of acuity to width is well determined, so width follows acuity's noise.
        self._partner = torch.arange(len(given), device=given.device)
        self._paired = torch.zeros_like(given)
        if "log_acuity" in counts and "log_width" in counts:
            places = split(self._partner.clone(), self.shapes)
            self._partner[places["log_width"]] = places["log_acuity"]
            self._paired[places["log_width"]] = 1
        self.slope = nn.Parameter(torch.zeros_like(given))
        # An annotator's effects, which come last, also make up for the draw of their transition matrix.
        habits = [len(count) for term, count in terms.items() if term.dims == ("annotator",)]
        self.loadings = nn.Parameter(given.new_zeros((len(habits), grades**2, max(habits, default=0))))

    def _answer_to(self, surprise: Tensor, loadings: Tensor) -> Tensor:
        shift = (loadings * surprise[..., None, :, :]).sum(-2).flatten(-2)
        return torch.cat([shift.new_zeros((*shift.shape[:-1], len(self.loc) - shift.shape[-1])), shift], -1)

    def place(
        self, noise: Tensor, centre: Tensor, live: Tensor, surprise: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The flat values for this noise, and each draw's log Jacobian but for a constant."""
        log_unit = torch.addcmul(centre @ self._spreads, self.follow, live @ self._spreads)
        noise = torch.addcmul(noise, self.slope * self._paired, pick(noise, self._partner))
        if surprise is not None:
            noise = noise + self._answer_to(surprise, self.loadings)
        value = pick(log_unit.exp(), self._site) * torch.addcmul(self.loc, self.log_sd.exp(), noise)
        return value, log_unit @ self._sizes

    def forward(
        self, noise: Tensor, centre: Tensor, live: Tensor, held: Tensor, surprise: Tensor | None
    ) -> tuple[Sites, Tensor]:
        """``surprise`` (..., K K, H) is the transition matrices' standardised distance from their means."""
        surprise = surprise if self.loadings.numel() else None
        value = self.place(noise, centre, live, surprise)[0]
        slope, sd = self.slope.detach() * self._paired, self.log_sd.detach().exp()
        log_unit = torch.addcmul(centre.detach() @ self._spreads, self.follow.detach(), held @ self._spreads)
        white = (value / pick(log_unit.exp(), self._site) - self.loc.detach()) / sd
        if surprise is not None:
            white = white - self._answer_to(surprise, self.loadings.detach())
        white = torch.addcmul(white, slope, pick(white, self._partner), value=-1)
        constant = noise.shape[:-1].numel() * (self.log_sd.detach().sum() + len(sd) * LOG_ROOT_TWO_PI)
        return split(value, self.shapes), -(
            0.5 * white.square().sum() + (log_unit @ self._sizes).sum() + constant
        )


class Transitions(nn.Module):
    """A Dirichlet for each row of each transition matrix. Parameters are (answer, perceived, H)."""

    def __init__(self, start: Tensor, labels: Tensor, concentration: Tensor) -> None:
        super().__init__()
        grades = start.shape[-1]
        total = concentration + 0.5 * grades + 0.3 * labels / grades
        self.logits = nn.Parameter(start.clamp_min(1e-4).log().permute(2, 1, 0).contiguous())
        self.log_total = nn.Parameter(total.log().repeat(grades, 1))

    def forward(self, normal: Tensor, uniform: Tensor, scored: bool) -> tuple[Sites, Tensor, Tensor]:
        """Also gives the draw's ``surprise``, for :class:`Effects`."""
        weights = self.logits.softmax(0) * self.log_total.exp() + 0.05
        logs = (
            log_gamma_variates(weights, normal, uniform.movedim(-4, 0)).log_softmax(-3).clamp_min(_LEAST_LOG)
        )
        weights, root, density = weights.detach(), (0.5 * logs).exp(), logs.new_zeros(())
        if scored:
            constant = weights.sum(0).lgamma().sum() - weights.lgamma().sum()
            density = ((weights - 1) * logs).sum() + logs.shape[:-3].numel() * constant
        surprise = (root * weights.sum(0).sqrt() - weights.sqrt()).flatten(-3, -2)
        return {"transition": root.square().transpose(-3, -1)}, density, surprise


def log_gamma_variates(shape: Tensor, normal: Tensor, uniform: Tensor) -> Tensor:
    """Logs of Gamma(shape), to 1% in the quantiles, from a normal and (2, ...) uniforms on (-1/2, 1/2).

    Wilson and Hilferty's cube gives Gamma(shape + 2), and each uniform takes 1 off the shape, exactly. Unlike
    torch's sampler this can be mirrored, and with its gradient it takes a tenth of the time.
    """
    raised = shape + 2
    step = raised.rsqrt() / 3
    root = (1 + step * (normal - step)).clamp_min(1e-3)
    first, second = (uniform + 0.5).clamp_min(1e-9).log()
    return raised.log() + 3 * root.log() + first / shape + second / (shape + 1)
