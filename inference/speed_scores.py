"""The score model's speed beside its peers, and its growth with the data. `speed.py` runs these.

The `options` are those of `bayesgait.fit`.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from _measure import in_fresh_process, peak_gb, timed
from scipy.optimize import minimize
from scipy.special import expit

import bayesgait as bg
from bayesgait.simulate._annotators import PANEL
from bayesgait.simulate._walkers import draw_walkers, render_walker


def _ours(train: pd.DataFrame, options: dict) -> pd.Series:
    fit = bg.fit(train, **options)
    fit.annotators()
    scores = fit.scores().set_index("item")["mean"]
    scores.attrs = _chains(fit)
    return scores


def _chains(fit: bg.ScoreFit) -> dict:
    last = fit.posterior.record.stages[-1]
    return {"sweeps": last.steps, "R-hat": last.details.get("rhat"), "converged": fit.converged}


def _noisy_bradley_terry(train: pd.DataFrame, options: dict) -> pd.Series:
    from crowdkit.aggregation import NoisyBradleyTerry

    wins = train[train["label"] != 0].rename(
        columns={"first": "left", "second": "right", "annotator": "worker"}
    )
    scores = NoisyBradleyTerry().fit_predict(
        wins.assign(label=wins["left"].where(wins["label"] > 0, wins["right"]))
    )
    return np.log(scores.clip(1e-9, 1 - 1e-9) / (1 - scores.clip(1e-9, 1 - 1e-9)))


def _choix(train: pd.DataFrame, options: dict) -> pd.Series:
    import choix

    wins = train[train["label"] != 0]
    codes, items = pd.factorize(wins[["first", "second"]].to_numpy().ravel())
    pairs = np.where(
        (wins["label"] > 0).to_numpy()[:, None], codes.reshape(-1, 2), codes.reshape(-1, 2)[:, ::-1]
    )
    return pd.Series(choix.ilsr_pairwise(len(items), pairs.tolist(), alpha=0.001, max_iter=1000), items)


def _evalica(train: pd.DataFrame, options: dict) -> pd.Series:
    import evalica

    winners = train["label"].map({1: evalica.Winner.X, 0: evalica.Winner.Draw, -1: evalica.Winner.Y})
    return np.log(evalica.newman(train["first"], train["second"], winners.tolist()).scores)


METHODS = {
    "bayesgait": _ours,
    "crowd-kit NoisyBradleyTerry": _noisy_bradley_terry,
    "choix": _choix,
    "evalica newman": _evalica,
}


def _one_method(name: str, folder: Path, options: dict, rows: int | None) -> dict:
    train, test = (pd.read_csv(folder / f"{part}.csv") for part in ("train", "test"))
    METHODS[name](train[:60], options)  # Loads what it imports on first use.
    seconds, scores = timed(METHODS[name], train[:rows], options)

    def margins(table: pd.DataFrame) -> np.ndarray:
        wins = table[table["label"] != 0]
        return ((wins["first"].map(scores) - wins["second"].map(scores)) * wins["label"]).fillna(0).to_numpy()

    # Scores alone, so that all are judged alike: who wins a decided pair, with a slope fitted on training.
    slope = minimize(lambda at: -np.log(expit(at * margins(train)).clip(1e-12)).mean(), 0.5).x[0]
    held = margins(test)
    quality = {
        "winner accuracy": (held > 0).mean(),
        "winner log-loss": -np.log(expit(slope * held).clip(1e-12)).mean(),
    }
    return {"method": name, "seconds": seconds, **quality, "peak GB": peak_gb(), **scores.attrs}


def peers(folder: Path, options: dict, rows: int | None = None) -> pd.DataFrame:
    table = pd.DataFrame([in_fresh_process(_one_method, name, folder, options, rows) for name in METHODS])
    table.insert(2, "time / ours", table["seconds"] / table["seconds"][0])
    return table


def _whole_job(labels: Path, options: dict, walks: Path | None = None) -> dict:
    run, started = labels.parent / "run", time.process_time()
    seconds, fit = timed(bg.fit, labels, silhouettes=walks, out=run, **options)
    truth = pd.read_csv(labels.parent / "truth.csv")
    found = {"Spearman": fit.scores().merge(truth)[["mean", "score"]].corr("spearman").iloc[0, 1]}
    found |= _chains(fit)
    del fit
    checking = timed(bg.check, run, silhouettes=walks)[0]
    times = {"fit and save, s": seconds, "check, s": checking, "CPU s": time.process_time() - started}
    return times | found | {"peak GB": peak_gb()}


def comparisons_at_scale(labels: int, options: dict) -> dict:
    """Ten simulated labels an item, by so few annotators that each sees most of their items again."""
    annotators = list(PANEL)
    study = bg.simulate.simulate_comparisons(
        items=labels // 10, new_items=0, pairs=labels, annotators=annotators, answers=1, taste=0.4
    )
    with tempfile.TemporaryDirectory() as name:
        study.labels.to_csv(Path(name) / "labels.csv", index=False)
        study.truth.to_csv(Path(name) / "truth.csv", index=False)
        found = in_fresh_process(_whole_job, Path(name) / "labels.csv", options)
    return {"comparisons": labels, "items": labels // 10, "annotators": len(annotators), **found}


def silhouettes_at_scale(walks: int, options: dict) -> dict:
    """Simulated walks of 16 frames, read from disk into an empty cache."""
    study = bg.simulate.simulate_comparisons(items=walks, new_items=0, answers=3)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "walks").mkdir()
        for row in draw_walkers(walks, seed=0).to_dict("records"):
            np.save(folder / "walks" / f"{row['item']}.npy", render_walker(row, frames=16, size=80))
        study.labels.to_csv(folder / "labels.csv", index=False)
        study.truth.to_csv(folder / "truth.csv", index=False)
        found = in_fresh_process(_whole_job, folder / "labels.csv", options, folder / "walks")
    return {"sequences": walks, "comparisons": len(study.labels), **found}


def start_up() -> dict:
    def run(*arguments: str) -> tuple[float, str]:
        seconds, done = timed(
            subprocess.run, [sys.executable, *arguments], capture_output=True, text=True, check=True
        )
        return seconds, done.stderr

    loaded = run("-X", "importtime", "-m", "bayesgait", "--help")[1]
    return {
        "bayesgait --help, s": run("-m", "bayesgait", "--help")[0],
        "import torch, s": run("-c", "import torch")[0],
        "help imports torch": any(line.endswith(" torch") for line in loaded.splitlines()),
    }
