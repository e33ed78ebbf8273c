"""Do the intervals of `reliability` cover the population's figures?

    python inference/reliability.py

All data is simulated. A rating is a subject's level, plus the clip's own part, the rater's severity and
noise, cut into grades. Every study draws new subjects and new raters. The truth is from a million clips,
each rated by two raters of its own, by formulas that share no code with the package.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from _study import parser, report, run_cells

import bayesgait as bg

FIVE = (-1.8, -0.6, 0.6, 1.8)


@dataclass(frozen=True)
class Design:
    """``clip``, ``severity`` and ``noise`` are sds, beside the subjects' of 1."""

    subjects: int
    raters: int
    clips: int = 1
    clip: float = 0.0
    severity: float = 0.0
    noise: float = 0.5
    cuts: tuple[float, ...] = FIVE
    step: float = 1.0
    own_raters: bool = False


DESIGNS = {
    "plain: 30 clips, 3 raters": Design(30, 3),
    "nested: 10 patients with 8 clips, 3 raters": Design(10, 3, clips=8, clip=0.3, noise=0.6),
    "severity: 60 clips, 3 raters, sd 0.5": Design(60, 3, severity=0.5, cuts=(-1.0, -0.2, 0.6, 1.4)),
    "rare: 5% yes, 30 clips, 2 raters": Design(30, 2, noise=0.6, cuts=(1.92,)),
    "one-way: 30 patients with 2 raters each": Design(30, 2, severity=0.3, noise=0.4, own_raters=True),
    "half steps: 15 cows, 3 raters": Design(15, 3, noise=0.3, cuts=tuple(np.arange(-3.5, 4) / 2), step=0.5),
    "two raters, severity sd 0.7": Design(50, 2, severity=0.7),
    "rare and nested: 10% yes, 12 patients with 4 clips": Design(12, 3, 4, 0.3, 0.2, cuts=(1.5,)),
    "near perfect: yes or no, 25 clips, 2 raters": Design(25, 2, noise=0.08, cuts=(0.0,)),
    "poor: 20 clips, 8 raters": Design(20, 8, severity=1.0, noise=2.0),
}


def simulate(design: Design, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The ratings, as positions on the scale, and the table of items."""
    subject = np.repeat(np.arange(design.subjects), design.clips)
    level = rng.normal(size=design.subjects)[subject] + rng.normal(0, design.clip, len(subject))
    item, rater = np.indices((len(subject), design.raters)).reshape(2, -1)
    rater = np.arange(len(item)) if design.own_raters else rater
    seen = level[item] + rng.normal(0, design.severity, len(item))[rater]
    rating = np.searchsorted(design.cuts, seen + rng.normal(0, design.noise, len(item)))
    items = pd.DataFrame({"item": range(len(subject)), "patient": subject})
    return pd.DataFrame({"item": item, "annotator": rater, "rating": rating}), items


def truth(design: Design, count: int = 1_000_000) -> pd.Series:
    rng = np.random.default_rng(0)
    level, severity = (
        rng.normal(0, np.hypot(1, design.clip), count),
        rng.normal(0, design.severity, (2, count)),
    )
    one, other = np.searchsorted(design.cuts, level + severity + rng.normal(0, design.noise, (2, count)))
    # Each of the same raters also rates another clip, which shows how much of the variance is severity.
    again = np.searchsorted(design.cuts, np.roll(level, 1) + severity[0] + rng.normal(0, design.noise, count))
    stranger, ranks = np.roll(other, 1), np.bincount(one).cumsum() - np.bincount(one) / 2

    def beyond_chance(distance):
        return 1 - distance(one, other).mean() / distance(one, stranger).mean()

    icc, kappa = beyond_chance(lambda a, b: (a - b) ** 2), beyond_chance(np.not_equal)
    return pd.Series(
        {
            "ICC(1,1)": icc,
            "ICC(2,1)": icc,
            "ICC(3,1)": icc / (1 - np.corrcoef(one, again)[0, 1]),
            "krippendorff_alpha": beyond_chance(lambda a, b: (ranks[a] - ranks[b]) ** 2),
            "kappa_quadratic": icc,
            "kappa_linear": beyond_chance(lambda a, b: abs(a - b)),
            "kappa_cohen": kappa,
            "kappa_fleiss": kappa,
            "percent_agreement": 100 * np.mean(one == other),
            "MDC95": 1.96 * design.step * np.sqrt(np.mean((one - other) ** 2)),
        }
    )


def coverage(name: str, studies: int, seed: int) -> dict[str, float]:
    """Among the studies in which a statistic is defined, the share whose 90% interval holds the truth."""
    design, rng, hits, widths = DESIGNS[name], np.random.default_rng(seed), [], []
    true, scale = truth(design), [f"{design.step * at:g}" for at in range(len(design.cuts) + 1)]
    for _ in range(studies):
        table, items = simulate(design, rng)
        labels = bg.read_labels(table.assign(rating=np.take(scale, table["rating"])), scale=scale)
        found = bg.reliability(labels, items=items, subject="patient").agreement.set_index("statistic")
        widths.append(found["upper"].iloc[0] - found["lower"].iloc[0])
        found = found.reindex(true.index)
        hits.append(true.between(found["lower"], found["upper"]).where(found["value"].notna()))
    shares = pd.DataFrame(hits).astype(float).mean()
    return {"design": name, "true ICC": true["ICC(1,1)"], "its median width": np.nanmedian(widths), **shares}


def main() -> None:
    options = parser("reliability", __doc__)
    options.add_argument("--studies", type=int, default=300, help="simulations of each design")
    options.add_argument("--seed", type=int, default=1000)
    args = options.parse_args()
    studies = 2 if args.quick else args.studies
    cells = [{"name": name, "studies": studies, "seed": args.seed + at} for at, name in enumerate(DESIGNS)]
    table = pd.DataFrame(run_cells(coverage, cells, args))
    title = f"Coverage of 90% intervals, in {studies} simulated studies of each design"
    report(args.out / "reliability.md", "Reliability", {title: table}, digits=2)


if __name__ == "__main__":
    main()
