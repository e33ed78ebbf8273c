"""The score model written again in NumPyro, as a peer for speed and a check of the posterior.

Its density shares no code with the package's. Every cell has a taste here, even one that occurs only once.
Neither model has camps.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from _measure import in_fresh_process, timed

import bayesgait as bg
from bayesgait.engines import _diagnostics

GRADES = 7


def _model(first, second, who, cells, answer, items: int, people: int) -> None:
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist
    from jax.scipy.special import logsumexp, ndtr

    def positive(name: str, median: float, shape: tuple = (), log_sd: float = 0.7):
        return numpyro.sample(name, dist.LogNormal(np.log(median), log_sd).expand(shape).to_event())

    def standard(name: str, size: int):
        return numpyro.sample(name, dist.Normal().expand((size,)).to_event())

    def pooled(name: str, median: float, size: int, log_sd: float = 0.7):
        return positive(f"{name}_spread", median, log_sd=log_sd) * standard(name, size)

    scale = positive("scale", 1.5)
    score = numpyro.deterministic("score", scale * standard("z", items))
    log_sd = pooled("ambiguity", 0.15, items)
    variance = jnp.exp(2 * (log_sd - log_sd.mean()))
    gain, width = jnp.exp(pooled("gain", 0.4, people)), jnp.exp(pooled("width", 0.3, people))
    taste_sd = positive("taste_scale", 0.45, log_sd=np.hypot(1, 0.7)) * (
        1 + 0.05 * jnp.exp(pooled("size", 1.5, people, 0.25))
    )
    seen = score + taste_sd[:, None] * standard("taste", people * items).reshape(people, items)
    gaps = GRADES // 2
    spacing = positive("spacing_spread", 0.1, (gaps,)) * standard("spacing", people * gaps).reshape(-1, gaps)
    margins = jnp.cumsum(positive("gap", 1.0, (gaps,)) * (jnp.logaddexp(0, 4 + 4 * spacing) / 4) ** 2, 1)
    mean = gain[who] * (seen.ravel()[cells[0]] - seen.ravel()[cells[1]]) + pooled("offset", 0.2, people)[who]
    edges = width[who, None] * jnp.hstack([-margins[:, ::-1], margins])[who] - mean[:, None]
    bins = jnp.diff(ndtr(edges / jnp.sqrt(variance[first] + variance[second])[:, None]), prepend=0, append=1)

    kappa, flat = positive("kappa", 20.0), dist.Dirichlet(jnp.ones(GRADES))
    matrix = numpyro.sample("matrix", flat.expand((people, GRADES)).to_event())
    diagonal, shares = jnp.eye(GRADES), jnp.array([0.81, *[0.09 / 4] * 4, 0.05, 0.05])
    peaks = jnp.stack([*(diagonal / 3**rung for rung in range(5)), diagonal[::-1], 0 * diagonal])
    kinds = dist.Dirichlet(kappa * peaks + 0.5).log_prob(matrix[:, None]).sum(-1)
    numpyro.factor("mixture", logsumexp(kinds + jnp.log(shares), -1).sum())
    numpyro.factor("labels", jnp.log((bins * matrix[who, :, answer]).sum(-1) + 1e-9).sum())


def _numpyro(table: pd.DataFrame, draws: int) -> np.ndarray:
    import jax
    from numpyro.infer import MCMC, NUTS, init_to_value

    sides, items = pd.factorize(table[["first", "second"]].to_numpy().T.ravel(), sort=True)
    who, people = pd.factorize(table["annotator"])
    sides, label = sides.reshape(2, -1), table["label"].to_numpy()
    margin = np.bincount(sides.ravel(), np.r_[label, -label])
    start = {"z": margin / margin.std(), "matrix": np.tile(0.86 * np.eye(GRADES) + 0.02, (len(people), 1, 1))}
    start |= {name: np.zeros(len(people)) for name in ("gain", "width", "size", "offset")}
    start["spacing"] = np.zeros(len(people) * (GRADES // 2))
    kernel = NUTS(_model, init_strategy=init_to_value(values=start), max_tree_depth=7)
    chains = MCMC(
        kernel,
        num_warmup=draws,
        num_samples=draws,
        num_chains=2,
        chain_method="sequential",
        progress_bar=False,
    )
    chains.run(
        jax.random.key(0), *sides, who, who * len(items) + sides, label + GRADES // 2, len(items), len(people)
    )
    return np.asarray(chains.get_samples(group_by_chain=True)["score"])


def _ours(table: pd.DataFrame, draws: int) -> np.ndarray:
    posterior = bg.fit(table, config={"scores": {"camps": False}}).posterior
    return posterior.score_draws[..., 0].unflatten(0, (posterior.chains, -1)).numpy()


def _one(name: str, path: Path, rows: int | None, draws: int) -> tuple[float, np.ndarray]:
    seconds, scores = timed(
        {"bayesgait": _ours, "NumPyro NUTS": _numpyro}[name], pd.read_csv(path)[:rows], draws
    )
    # Standardised in each draw, since the two have different units.
    return seconds, (scores - scores.mean(-1, keepdims=True)) / scores.std(-1, keepdims=True)


def effective_draws(path: Path, rows: int | None = None) -> pd.DataFrame:
    """Each in a new process, with its imports and NumPyro's compilation."""
    found = {
        name: in_fresh_process(_one, name, path, rows, 10 if rows else 200)
        for name in ("bayesgait", "NumPyro NUTS")
    }
    peer, table = found["NumPyro NUTS"][1], []
    for name, (seconds, scores) in found.items():
        draws = torch.tensor(scores)
        r_hat, ess = float(_diagnostics.r_hat(draws).max()), float(_diagnostics.effective_draws(draws).min())
        row = {
            "method": name,
            "seconds": seconds,
            "R-hat": r_hat,
            "least ESS": ess,
            "ESS a second": ess / seconds,
        }
        row["correlation of means"] = np.corrcoef(scores.mean((0, 1)), peer.mean((0, 1)))[0, 1]
        table.append(row | {"median ratio of sds": float(np.median(scores.std((0, 1)) / peer.std((0, 1))))})
    return pd.DataFrame(table)
