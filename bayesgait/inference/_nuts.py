"""NUTS for the score model, in coordinates that SVI has made roughly standard normal.

The change of coordinates only makes trajectories short. The density is the model's own, so the draws are
exact however wrong the guide is.
"""

import torch
from pyro.infer import MCMC, NUTS
from pyro.ops.stats import effective_sample_size, split_gelman_rubin
from torch import Tensor
from torch.distributions import biject_to

from bayesgait._errors import InputError
from bayesgait._settings import Settings
from bayesgait.inference._elbo import log_joint
from bayesgait.inference._guide_parts import Sites, split
from bayesgait.inference._runtime import Convergence, Runtime, isolated
from bayesgait.inference._score_guide import ScoreGuide, latent_sites
from bayesgait.models._score_data import ScoreData
from bayesgait.models._scores import SPREADS, ScoreModel

STAGE = "Sampling by NUTS"
_LARGEST = 200_000
_DENSE_SCORES = 1500
_R_HAT, _DIVERGENT = 1.05, 0.02


def check_size(data: ScoreData) -> None:
    size = 2 * data.items * data.attributes + data.habits * data.grades**2
    if size > _LARGEST:
        raise InputError(
            f"NUTS would take days over {size:,} unknowns (its limit is {_LARGEST:,}). Use --engine svi."
        )


class _Coordinates:
    """A smooth map from a flat vector onto the sites.

    Effects are partly non-centred, as far as the guide found best. Each row of a transition matrix gets a free
    total, with a Gaussian density of its own, which makes the row's logarithms nearly independent.
    """

    def __init__(self, model: ScoreModel, data: ScoreData, guide: ScoreGuide) -> None:
        sites = latent_sites(model, data)
        draws = {name: value.to(data.first.device) for name, value in guide.draw(200).items()}
        draws = _rescaled(draws, 1)[0]
        self._follow = {}
        if guide.effects:
            self._follow = dict(
                zip(guide.effects.shapes, guide.effects.follow.clamp(0, 1).tolist(), strict=True)
            )
        own = {"score", "transition", *self._follow}
        self._transforms = {
            name: biject_to(site["fn"].support) for name, site in sites.items() if name not in own
        }
        free = {name: transform.inv(draws[name]) for name, transform in self._transforms.items()}
        for name, power in self._follow.items():
            free[name] = draws[name] / _against(draws[SPREADS[name]], draws[name]) ** power
        if guide.transitions:
            self._total_sd = (-0.5 * guide.transitions.log_total.detach().T).exp()
            totals = self._total_sd * torch.randn_like(draws["transition"][..., 0])
            free["transition"] = draws["transition"].log() + totals[..., None]
        free["score"] = draws["score"]
        self._shapes = {name: value.shape[1:] for name, value in free.items()}
        flat = torch.cat([value.reshape(len(value), -1) for value in free.values()], 1)
        self._centre, self._root = flat.mean(0), None
        self._scale, size = flat.std(0), guide.graph.size
        if size <= _DENSE_SCORES:
            identity = torch.eye(size, device=flat.device, dtype=torch.float64)
            factor = torch.linalg.cholesky(guide.gaussian().times(identity))
            self._root = torch.linalg.solve_triangular(factor, identity, upper=False).float()
            self._scale[-size:] = 1

    def start(self) -> Tensor:
        return torch.randn_like(self._centre) * 0.7

    def __call__(self, flat: Tensor) -> tuple[Sites, Tensor]:
        """The sites, and what the change of coordinates adds to one point's log density."""
        if self._root is not None:
            size = len(self._root)
            flat = torch.cat([flat[..., :-size], flat[..., -size:] @ self._root], -1)
        free = split(torch.addcmul(self._centre, self._scale, flat), self._shapes)
        sites, extra = {"score": free["score"]}, []
        for name, transform in self._transforms.items():
            sites[name] = transform(free[name])
            extra.append(transform.log_abs_det_jacobian(free[name], sites[name]).sum())
        for name, power in self._follow.items():
            sites[name] = free[name] * _against(sites[SPREADS[name]], free[name]) ** power
            extra.append(power * self._shapes[name].numel() * free[SPREADS[name]].sum())
        if "transition" in free:
            totals = free["transition"].logsumexp(-1)
            logs = free["transition"] - totals[..., None]
            sites["transition"] = logs.exp()
            extra.append(logs.sum() - 0.5 * (totals / self._total_sd).square().sum())
        sites, jacobian = _rescaled(sites, -1)
        return sites, torch.stack([*extra, jacobian]).sum()


def _rescaled(sites: Sites, power: int) -> tuple[Sites, Tensor]:
    """Move the annotators' common factors into scores and boundaries (1) or out (-1); and the log Jacobian."""
    gain, stretch = (
        (power * sites[name].mean(-1)).exp() if name in sites else torch.ones_like(sites["score"][..., 0, 0])
        for name in ("log_acuity", "log_width")
    )
    factors = {"score": gain, "score_scale": gain, "gap": stretch, "location": stretch}
    factors = {name: factor for name, factor in factors.items() if name in sites}
    moved = {name: sites[name] * _against(factor, sites[name]) for name, factor in factors.items()}
    return sites | moved, torch.stack(
        [sites[name].numel() * f.log().sum() for name, f in factors.items()]
    ).sum()


def _against(spread: Tensor, values: Tensor) -> Tensor:
    return spread.reshape(spread.shape + (1,) * (values.dim() - spread.dim()))


def sample_nuts(
    model: ScoreModel, data: ScoreData, guide: ScoreGuide, *, settings: Settings, runtime: Runtime
) -> tuple[Convergence, Sites]:
    """The report, and every site's draws on the CPU, chain after chain."""
    options, coordinates = settings.nuts, _Coordinates(model, data, guide)
    length = options.warmup + options.draws

    def potential(point: dict[str, Tensor]) -> Tensor:
        sites, extra = coordinates(point["flat"])
        return -(log_joint(model, sites, data) + extra)

    def run_chain(chain: int) -> tuple[dict[str, Tensor], dict[str, int]]:
        def report(_kernel: NUTS, _point: Sites, phase: str, step: int) -> None:
            done = chain * length + step + 1 + (0 if phase.startswith("Warmup") else options.warmup)
            runtime.progress(STAGE, done, options.chains * length)

        kernel = NUTS(
            potential_fn=potential,
            step_size=0.1,
            adapt_mass_matrix=False,
            target_accept_prob=options.target_accept,
            max_tree_depth=options.max_tree_depth,
        )
        with isolated(settings.seed + 1 + chain, runtime.device):
            start = {"flat": coordinates.start()}
            run = MCMC(kernel, options.draws, options.warmup, start, hook_fn=report, disable_progbar=True)
            run.run()
        return run.get_samples(), {"divergences": len(run._diagnostics[0]["divergences"])}

    chains, divergences = [], 0
    for chain in range(options.chains):
        tensors, facts = runtime.checkpoint.load(f"chain {chain}") or run_chain(chain)
        runtime.checkpoint.save(f"chain {chain}", tensors, facts)
        chains.append(tensors["flat"].to(runtime.device))
        divergences += facts["divergences"]
    with torch.no_grad():
        sites = {name: value.cpu().contiguous() for name, value in coordinates(torch.cat(chains))[0].items()}
        trace = [-potential({"flat": point}).item() for point in chains[0][:: max(1, options.draws // 100)]]
    return _diagnose(sites, options.chains, divergences, trace), sites


def _diagnose(sites: Sites, chains: int, divergences: int, trace: list[float]) -> Convergence:
    """Judged on what users read: the centred scores and the boundaries."""
    score = sites["score"] - sites["score"].mean(1, keepdim=True)
    watched = torch.cat([value.flatten(1) for value in (score, sites.get("gap", score))], 1)
    watched = watched[:, watched.std(0) > 0].unflatten(0, (chains, -1)).double()
    r_hat = split_gelman_rubin(watched).max().item() if watched.numel() else 1.0
    ess = effective_sample_size(watched).abs().min().item() if watched.numel() else float(len(score))
    details = {"chains": chains, "rhat": r_hat, "ess": ess, "divergences": divergences}
    converged = r_hat < _R_HAT and divergences <= _DIVERGENT * len(score)
    return Convergence(STAGE, converged, len(score), "log density", trace, details)
