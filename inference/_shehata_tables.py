"""Tables 1 to 7 of Shehata et al., and held-out log-loss, as means with standard errors over seeds."""

from pathlib import Path

import numpy as np
import pandas as pd
from _shehata_baselines import Prediction
from _shehata_data import Split
from _study import report

from bayesgait.core._ids import take
from bayesgait.shehata._metrics import (
    divergences,
    empirical_transitions,
    expectation_errors,
    paired_t_test,
    transition_errors,
)
from bayesgait.shehata._pairs import Pairs

Results = dict[str, list[tuple[Split, Prediction]]]
NAMES = {
    "ranknet": "RankNet",
    "dra": "DRA",
    "sqcl": "SQCL",
    "sinkhorn": "Sinkhorn",
    "sinkhorn_adul": "Sinkhorn + ADUL",
    "unconstrained": "Proposed, unconstrained",
    "proposed": "Proposed",
    "recipe": "Proposed, section 4.2",
    "bayesian": "Bayesian default",
}
DIGITS = {"accuracy_ai": 1, "accuracy_ad": 1}


def measures(results: Results) -> pd.DataFrame:
    """``method, seed, fold, measure, attribute, annotator, value``, for each fold's test labels."""
    parts = []
    for method, cells in results.items():
        seeds = [split.seed for split, _ in cells]
        for at, (split, found) in enumerate(cells):
            fold = seeds[:at].count(split.seed)
            parts.append(_measured(split, found).assign(method=method, seed=split.seed, fold=fold))
    return pd.concat(parts, ignore_index=True)


def _measured(split: Split, found: Prediction) -> pd.DataFrame:
    test, pairs = split.test, Pairs(split.test)
    by_label = {"accuracy_ad": 100.0 * (found.own == test.answer)}
    by_pair = {"accuracy_ai": 100.0 * (found.common == pairs.majority)}
    if found.answers is not None:
        by_label["log_loss"] = -np.log(found.answers[np.arange(len(test)), test.answer].clip(min=1e-12))
        by_pair["divergence"] = divergences(pairs, found.consensus)
    tables = [
        pd.DataFrame(values)
        .groupby(take(test.attributes, attribute).rename("attribute"))
        .mean()
        .reset_index()
        for values, attribute in ((by_label, test.attribute), (by_pair, pairs.attribute))
    ]
    parts = [table.melt("attribute", var_name="measure") for table in tables]
    if found.transitions is not None:
        # A matrix describes an annotator and predicts no label, so all the labels estimate the truth.
        typical, norm = transition_errors(found.transitions, empirical_transitions(Pairs(split.labels)))
        index = pd.MultiIndex.from_product(
            [test.attributes, test.annotators], names=["attribute", "annotator"]
        )
        errors = pd.DataFrame({"matrix_rms": typical.ravel(), "matrix_frobenius": norm.ravel()}, index)
        parts.append(errors.reset_index().melt(["attribute", "annotator"], var_name="measure").dropna())
    if found.margins is not None:
        margins = pd.DataFrame(found.margins).rename(columns=lambda at: f"m_{at + 1}")
        parts.append(margins.assign(attribute=test.attributes).melt("attribute", var_name="measure"))
    return pd.concat(parts)


def _spread(by_seed: pd.Series, digits: int, sign: str = "") -> str:
    error = f" ± {by_seed.sem():.{digits}f}" if by_seed.count() > 1 else ""
    return f"{by_seed.mean():{sign}.{digits}f}{error}"


def _means(rows: pd.DataFrame, *by: str) -> pd.Series:
    """Averaged within each seed."""
    return rows.groupby([*by, "seed"], sort=False)["value"].mean()


def _summary(rows: pd.DataFrame, *by: str) -> pd.Series:
    def shown(values: pd.Series) -> str:
        return _spread(values, DIGITS.get(values.index.get_level_values("measure")[0], 3))

    keys = list(dict.fromkeys([*by, "measure"]))
    return _means(rows, *keys).groupby(list(by), sort=False).agg(shown)


def _named(table: pd.DataFrame, names: dict[str, str]) -> pd.DataFrame:
    return table.rename(index=names, level="method").reset_index().rename(columns={"method": "Method"})


def _by_attribute(rows: pd.DataFrame, measure: str, names: dict[str, str]) -> pd.DataFrame:
    rows = rows[rows["measure"] == measure]
    table = _summary(rows, "method", "attribute").unstack(sort=False)
    return _named(table.assign(**{"Avg.": _summary(rows, "method")}), names)


def _overview(rows: pd.DataFrame, names: dict[str, str]) -> pd.DataFrame:
    titles = {
        "accuracy_ai": "CA-AI %",
        "accuracy_ad": "CA-AD %",
        "matrix_rms": "TME (rms)",
        "matrix_frobenius": "TME (Frobenius)",
        "divergence": "JSD",
        "log_loss": "Log-loss",
    }
    table = _summary(rows, "method", "measure").unstack().loc[rows["method"].unique()]
    return _named(table.reindex(columns=list(titles)).rename(columns=titles), names)


def _matrix_errors(rows: pd.DataFrame, names: dict[str, str]) -> pd.DataFrame:
    errors = rows[rows["measure"] == "matrix_rms"]
    table = errors.pivot_table("value", ["attribute", "method"], "annotator", sort=False)
    table["Avg."] = _summary(errors, "attribute", "method")
    margins = rows[rows["measure"].str.startswith("m_")]
    if len(margins):
        table = table.join(margins.pivot_table("value", ["attribute", "method"], "measure"))
    return _named(table, names).sort_values("attribute", kind="stable")


def _significance(results: Results, names: dict[str, str], *, through_layer: bool) -> pd.DataFrame:
    """``through_layer`` takes a pair's expected grade from its annotators' distributions, if any."""

    def errors(split: Split, found: Prediction) -> pd.DataFrame:
        pairs, expected = Pairs(split.test), found.expected
        if through_layer and found.answers is not None:
            each = np.where(pairs.flipped, -1, 1) * (found.answers @ np.array(split.labels.scale))
            expected = np.bincount(pairs.pair, each) / np.bincount(pairs.pair)
        attribute = take(split.labels.attributes, pairs.attribute)
        return pd.DataFrame({"attribute": attribute, "error": expectation_errors(pairs, expected)})

    ours, rows = dict(results["proposed"]), []
    for method in (method for method in results if method != "proposed"):
        paired = pd.concat(
            errors(split, found).assign(ours=errors(split, ours[split])["error"], seed=split.seed)
            for split, found in results[method]
        )
        for attribute, own in paired.groupby("attribute"):
            found = pd.Series([paired_t_test(one["ours"], one["error"])[1] for _, one in own.groupby("seed")])
            text = f"{found.median():.4f} ({(found < 0.05).sum()} of {len(found)})"
            rows.append({"method": method, "attribute": attribute, "p": text})
    return _named(pd.DataFrame(rows).set_index(["method", "attribute"])["p"].unstack(sort=False), names)


def _times(results: Results, names: dict[str, str]) -> pd.DataFrame:
    rows = [
        {
            "method": method,
            "Encoding a pair, ms": 2000 * split.encoding,
            "The rest, µs": 1e6 * found.seconds["pair"],
            "Training on one fold, s": found.seconds["training"],
        }
        for method, cells in results.items()
        for split, found in cells
    ]
    return _named(pd.DataFrame(rows).groupby("method", sort=False).mean().map("{:.1f}".format), names)


def _differences(rows: pd.DataFrame, ours: str, measure: str) -> pd.Series:
    """``ours`` less each other method, on the folds that both have."""
    folds = rows[rows["measure"] == measure].pivot_table("value", ["seed", "fold"], "method", sort=False)
    gaps = folds.rsub(folds[ours], axis=0).drop(columns=ours).groupby("seed").mean()
    return gaps.apply(_spread, args=(DIGITS.get(measure, 3), "+"))


def _claims(rows: pd.DataFrame, names: dict[str, str]) -> pd.DataFrame:
    titles = {"accuracy_ai": "CA-AI", "accuracy_ad": "CA-AD", "matrix_rms": "TME (rms)", "divergence": "JSD"}
    table = pd.DataFrame(
        {title: _differences(rows, "proposed", measure) for measure, title in titles.items()}
    )
    return _named(table.loc[[name for name in names if name in table.index]].rename_axis("method"), names)


def _log_losses(rows: pd.DataFrame, tenth: pd.DataFrame) -> pd.DataFrame:
    columns = {}
    matched = rows.merge(tenth[["method", "seed", "fold"]].drop_duplicates())
    for title, own in (("All labels", matched), ("A tenth", tenth)):
        columns[title] = _summary(own[own["measure"] == "log_loss"], "method")
        columns[f"{title}: Bayesian less this"] = _differences(own, "bayesian", "log_loss")
    return _named(pd.DataFrame(columns).loc[tenth["method"].unique()].rename_axis("method"), NAMES)


def write_tables(out: Path, name: str, results: Results, tenth: Results, *, tuned: bool) -> None:
    results = {method: results[method] for method in NAMES if method in results}
    rows, split = measures(results), results["proposed"][0][0]
    seeds = rows["seed"].nunique()
    folds, few = len(results["proposed"]) // seeds, len(results["bayesian"]) // seeds
    names = NAMES | ({"bayesian": f"Bayesian default ({few} of {folds} folds)"} if few < folds else {})
    labels, accuracy = split.labels, "Table 1" if len(split.labels.scale) <= 3 else "Table 2"
    training = "tuned alike on training pairs" if tuned else "trained with section 4.2's settings"
    sections = {
        "Data": (
            f"{len(labels):,} labels of {len(labels.items):,} walks; {len(labels.scale)} grades; "
            f"{len(labels.annotators)} annotators. Seeds: {seeds}. Folds a seed: {folds}, the first with "
            f"{len(split.train):,} training and {len(split.test):,} test labels. The encoder is frozen, "
            f"and the networks are {training}. Figures are means ± standard errors over seeds. Made by "
            "`inference/shehata.py`; `docs/shehata.md` says which data are simulated, and what the rows mean."
        ),
        f"{accuracy}a: annotator-dependent accuracy, %": _by_attribute(rows, "accuracy_ad", names),
        f"{accuracy}b: annotator-independent accuracy, %": _by_attribute(rows, "accuracy_ai", names),
        "Table 3: stochastic and unconstrained matrices, beside the other methods": _overview(rows, names),
        "Table 4: transition-matrix error (root mean square), and the margins": _matrix_errors(rows, names),
        "Table 5: Jensen-Shannon divergence, bits": _by_attribute(rows, "divergence", names),
        "Table 6a: median p-value for Proposed erring less (seeds under 0.05)": _significance(
            results, names, through_layer=False
        ),
        "Table 6b: the same, with expected grades taken after the annotator layer": _significance(
            results, names, through_layer=True
        ),
        "Table 7: CPU time": _times(results, names),
        "Proposed less each other method, fold by fold": _claims(rows, names),
        "Held-out log-loss, nats per label, on the Bayesian model's folds": _log_losses(
            rows, measures(tenth)
        ),
    }
    report(out / f"{name}.md", f"Shehata et al. on {name}", sections)
