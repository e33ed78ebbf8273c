"""Classes from a crowd: accuracy on public data, with the default settings throughout.

    python inference/classes.py [--data DIR] [--only consensus crowds uci gait] [--jobs N]

Truth files are read only to score a finished fit, or as its gold where a table says so. Finished cells are
kept under out/classes/, so an interrupted study continues; delete that folder to start afresh.
"""

import time
import warnings
from importlib.util import find_spec

import numpy as np
import pandas as pd
from _study import ROOT, parser, report, run_cells
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF
from sklearn.metrics import balanced_accuracy_score, brier_score_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, train_test_split
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import bayesgait as bg

VARIANTS = {
    "default": {},
    "independent labels": {"config": {"classes": {"annotators": "confusion"}}},
    "SVI": {"engine": "svi"},
    "flip": {"config": {"classes": {"annotators": "flip"}}},
    "paper's recipe": {"config": ROOT / "models" / "marmgpc.toml"},
}
CROWDS = [
    *((name, variant) for name in ("music", "labelme") for variant in VARIANTS),
    *(("sentiment", variant) for variant in ("default", "independent labels")),
]
ALONE, GOLD = ("dog", "web", "music", "labelme", "sentiment"), 100
BINS = (0, 0.5, 0.7, 0.85, 0.95, 0.99, 1)
PARTS = ("consensus", "crowds", "uci", "gait")
UCI, REDRAWN, SPLITS = ("wine", "glass", "new_thyroid"), (0.0, 0.1, 0.2), 5


def read(path):
    return pd.read_csv(path, dtype={"item": str, "annotator": str, "label": str})


def majority(labels):
    """Each item's commonest label. A tie goes to the first by name."""
    return pd.crosstab(labels["item"], labels["label"]).idxmax(axis=1)


def score(table, truth):
    """Accuracy and log-loss of a classes table on the items of ``truth``."""
    rows = table.set_index("item").loc[truth["item"]]
    chance = np.array([rows[f"p_{label}"].iloc[row] for row, label in enumerate(truth["label"])])
    return (rows["label"].to_numpy() == truth["label"].to_numpy()).mean(), -np.log(chance.clip(1e-15)).mean()


def tuned_svm(features, labels):
    grid = {"C": [0.3, 1, 3, 10, 30], "gamma": np.array([0.3, 1, 3]) / features.var(axis=0).sum()}
    return GridSearchCV(SVC(), grid, cv=KFold(3, shuffle=True, random_state=0)).fit(features, labels)


def crowd_cell(data, name, variant):
    folder = data / "classes" / name
    labels = read(folder / "labels.csv")
    features = read(folder / "features.csv")
    began = time.process_time()
    fit = bg.fit(labels, features=features, device="cpu", **VARIANTS[variant])
    seconds = time.process_time() - began
    table, truth = fit.classes(), read(folder / "truth.csv")
    train = truth[truth["item"].isin(labels["item"])]
    row = {"data": name, "settings": variant, "engine": fit.engine, "converged": fit.converged}
    row["majority vote"] = (majority(labels)[train["item"]].to_numpy() == train["label"].to_numpy()).mean()
    row["consensus"], row["consensus log-loss"] = score(table, train)
    row["test accuracy"], row["test log-loss"] = score(table, truth[truth["split"] == "test"])
    # An item without labels is an outlier with probability rho.
    row["rho"] = table.loc[table["labels"] == 0, "outlier"].iloc[0]
    return row | {"CPU s": seconds}


def _by_class(fit):
    table = fit.classes()
    return (
        table.set_index(table["item"].astype(str)).filter(regex="^p_").rename(columns=lambda name: name[2:])
    )


def _scored(chances, truth, **columns):
    """Each item's confidence, whether it is right, and its log-loss."""
    chances = chances.div(chances.sum(axis=1), axis=0).loc[truth["item"]]
    true = chances.to_numpy()[np.arange(len(truth)), chances.columns.get_indexer(truth["label"])]
    found = {
        "item": truth["item"].to_numpy(),
        "class": chances.idxmax(axis=1).to_numpy(),
        "confidence": chances.max(axis=1).to_numpy(),
        "accuracy": chances.idxmax(axis=1).to_numpy() == truth["label"].to_numpy(),
        "log-loss": -np.log(true.clip(1e-15)),
    }
    return pd.DataFrame(found | columns)


def consensus_cell(data, name, method):
    """From the labels alone. The default is also given gold, for items that are then not scored."""
    labels, truth = (read(data / "classes" / name / f"{part}.csv") for part in ("labels", "truth"))
    truth = truth[truth["item"].isin(labels["item"])]
    if method == "vote shares":
        return _scored(pd.crosstab(labels["item"], labels["label"]) + 0.5, truth, data=name, method=method)
    if method == "crowd-kit Dawid-Skene":
        from crowdkit.aggregation import DawidSkene

        chances = DawidSkene().fit_predict_proba(labels.set_axis(["task", "worker", "label"], axis=1))
        return _scored(chances, truth, data=name, method=method)
    fit = bg.fit(labels, device="cpu", **VARIANTS[method])
    chains = fit.posterior.record.stages[-1]
    about = {"sweeps": chains.steps, "R-hat": chains.details["rhat"]}
    found = _scored(_by_class(fit), truth, data=name, method=method, **about)
    if method != "default":
        return found
    gold = truth[truth["item"].isin(found.nsmallest(GOLD, "confidence")["item"])]
    again = _scored(_by_class(bg.fit(labels, gold=gold, device="cpu")), truth.drop(gold.index))
    return found.merge(again[["item", "log-loss"]], "left", "item", suffixes=("", " with gold"))


def held_out_cell(data, name, method):
    """The log-loss of a random fifth of the labels, from the rest."""
    labels = read(data / ("gait" if name == "limps" else "classes") / name / "labels.csv")
    held = np.random.default_rng(0).random(len(labels)) < 0.2
    with warnings.catch_warnings(
        action="ignore", category=bg.BayesgaitWarning
    ):  # Some items lose every label.
        table = bg.fit(labels[~held], device="cpu", **VARIANTS[method]).predict(labels[held])
    chance = [row[f"p_{row['label']}"] for row in table.to_dict("records")]
    return {"data": name, "method": method, "log-loss": -np.log(chance).mean()}


def consensus_sections(run, quick):
    names = ALONE[:3:2] if quick else ALONE
    methods = ["default", "independent labels", "vote shares"]
    methods += ["crowd-kit Dawid-Skene"] * bool(find_spec("crowdkit"))
    cells = [{"name": name, "method": method} for method in methods for name in names]
    items = pd.concat(run(consensus_cell, cells), ignore_index=True)
    default = items[items["method"] == "default"]
    gold = default.dropna().groupby("data", sort=False)[["log-loss", "log-loss with gold"]].mean()
    sure = default[default["confidence"] > 0.8].groupby(["data", "class"])[["confidence", "accuracy"]]

    def by_set(rows, measure):
        table = rows.pivot_table(measure, "method", "data", sort=False)
        return table.assign(mean=table.mean(axis=1)).reset_index()

    def calibration(rows):
        grouped = rows.groupby(["method", pd.cut(rows["confidence"], BINS).rename("bin")], observed=True)
        table = grouped[["confidence", "accuracy"]].mean()
        return table.assign(items=grouped.size()).reset_index()

    cells = [{"name": name, "method": "default"} for name in (*names, "limps")]
    return {
        "Consensus log-loss": by_set(items, "log-loss"),
        "Consensus accuracy": by_set(items, "accuracy"),
        f"Log-loss of the other items, without and with gold for the {GOLD} least certain": gold.assign(
            change=gold["log-loss with gold"] - gold["log-loss"]
        ).reset_index(),
        "Calibration, with all sets pooled": calibration(items[items["method"].isin(methods[:2])]),
        "Items over 0.8, by their likeliest class": sure.mean().assign(items=sure.size()).reset_index(),
        "The chains": default.groupby("data", sort=False, as_index=False)[["sweeps", "R-hat"]].first(),
        "Log-loss of a random fifth of the labels": by_set(
            pd.DataFrame(run(held_out_cell, cells)), "log-loss"
        ),
    }


def uci_cell(data, name, redrawn, seed):
    """One annotator, a share of whose labels is redrawn uniformly from all classes."""
    folder = data / "classes" / name
    truth = read(folder / "truth.csv")
    features = read(folder / "features.csv").set_index("item").loc[truth["item"]]
    train, test = train_test_split(truth, test_size=1 / 3, stratify=truth["label"], random_state=seed)
    random = np.random.default_rng(seed)
    given = train["label"].to_numpy(copy=True)
    chosen = random.permutation(len(given))[: round(redrawn * len(given))]
    given[chosen] = random.choice(np.unique(given), len(chosen))
    corrupted = given != train["label"].to_numpy()

    labels = pd.DataFrame({"item": train["item"], "annotator": "only", "label": given})
    table = bg.fit(labels, features=features.reset_index(), device="cpu").classes().set_index("item")
    scaler = StandardScaler().fit(features.loc[train["item"]])
    known, new = (scaler.transform(features.loc[part["item"]]) for part in (train, test))
    process = GaussianProcessClassifier(1.0 * RBF(known.shape[1] ** 0.5), random_state=0)
    predicted = {
        "bayesgait": table.loc[test["item"], "label"],
        "scikit-learn GP": process.fit(known, given).predict(new),
        "SVM": tuned_svm(known, given).predict(new),
    }
    row = {"data": name, "redrawn": redrawn}
    row |= {method: balanced_accuracy_score(test["label"], guess) for method, guess in predicted.items()}
    outlier = table.loc[train["item"], "outlier"]
    if corrupted.any():
        row["outlier AUC"] = roc_auc_score(corrupted, outlier)
        row["outlier Brier"] = brier_score_loss(corrupted, outlier)
        row["base-rate Brier"] = corrupted.var()
    return row


def gait_cell(data, method):
    """The seven styles of the bn2 walks, labelled by a simulated crowd. Test recordings are unseen."""
    from bayesgait.inputs.silhouettes._read import read_silhouettes
    from bayesgait.simulate._classes import CROWD, ask_crowd, make_crowd

    folder = data / "gait" / "mocap_walks"
    truth = read(folder / "truth.csv").drop_duplicates("item").query("item.str.startswith('bn2_')")
    truth = truth.assign(label=truth["item"].str.split("_").str[1])
    train, test = (truth[truth["split"] == split] for split in ("train", "test"))
    styles, true = np.unique(train["label"], return_inverse=True)
    item, who, answer = ask_crowd(true, make_crowd(CROWD, len(styles))[1], 3, np.random.default_rng(0))
    labels = pd.DataFrame({"item": train["item"].to_numpy()[item], "annotator": who, "label": styles[answer]})
    known, new = (
        read_silhouettes(folder / "silhouettes", items=list(part["item"])) for part in (train, test)
    )
    row = {"method": method, "training walks": len(train), "test walks": len(test)}
    began = time.process_time()
    if method == "majority vote + SVM":
        votes = majority(labels)[list(known.items)]
        images, unseen = mean_images(known), mean_images(new)
        spreads = np.sqrt(images.var(axis=1).sum(axis=1))[:, None, None]
        machine = tuned_svm(np.hstack(images / spreads), votes)
        guess = pd.Series(machine.predict(np.hstack(unseen / spreads)), list(new.items))
        row["consensus"] = (votes[train["item"]].to_numpy() == train["label"].to_numpy()).mean()
        row["test accuracy"] = (guess[test["item"]].to_numpy() == test["label"].to_numpy()).mean()
    else:
        config = {"encoder": {"train": method == "default"}}
        fit = bg.fit(labels, silhouettes=known, config=config, device="cpu")
        row["consensus"] = score(fit.classes(), train)[0]
        row["test accuracy"], row["test log-loss"] = score(fit.predict(silhouettes=new, device="cpu"), test)
    return row | {"CPU s": time.process_time() - began}


def mean_images(walks):
    """(2, I, pixels) the mean silhouette and the mean frame difference."""
    clips = [walks.sequences(place)[0] / 255 for place in range(len(walks))]
    shape = np.array([clip.mean(axis=0).ravel() for clip in clips])
    motion = np.array([np.abs(np.diff(clip, axis=0)).mean(axis=0).ravel() for clip in clips])
    return np.stack([shape, motion])


def plot_uci(table, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3), layout="constrained")
    styles = {"bayesgait": ("#0072B2", "o"), "scikit-learn GP": ("#E69F00", "s"), "SVM": ("#009E73", "^")}
    parts = table.groupby("data", sort=False)
    for axes, (name, part) in zip(figure.subplots(1, len(parts), squeeze=False)[0], parts, strict=True):
        for shift, (method, (colour, marker)) in enumerate(styles.items()):
            found = part.groupby("redrawn")[method].agg(["mean", "sem"])
            at = 100 * found.index + 0.6 * (shift - 1)
            axes.errorbar(at, found["mean"], found["sem"], color=colour, marker=marker, label=method)
        axes.set(title=name, xlabel="training labels redrawn (%)", xticks=[100 * share for share in REDRAWN])
    figure.axes[0].set_ylabel("balanced test accuracy (± s.e.)")
    figure.axes[0].legend(frameon=False)
    figure.savefig(path, dpi=110)


def main():
    arguments = parser("classes", __doc__)
    arguments.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    args = arguments.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    warnings.filterwarnings("ignore", module="sklearn")

    def run(function, cells):
        return run_cells(function, [{"data": args.data, **cell} for cell in cells], args)

    def table(function, cells):
        return pd.DataFrame(run(function, cells))

    if "consensus" in args.only:
        report(args.out / "consensus.md", "Consensus from labels alone", consensus_sections(run, args.quick))
    if "crowds" in args.only:
        cells = [{"name": name, "variant": variant} for name, variant in CROWDS[: 1 if args.quick else None]]
        found = table(crowd_cell, cells)
        found["CPU s"] = found.pop("CPU s").map("{:.1f}".format)
        report(
            args.out / "crowds.md",
            "Classes from real crowds, with features",
            {"Against the data sets' truth": found},
        )
    if "uci" in args.only:
        names, seeds = (UCI[:1], 2) if args.quick else (UCI, SPLITS)
        cells = [
            {"name": name, "redrawn": share, "seed": seed}
            for name in names
            for share in REDRAWN
            for seed in range(seeds)
        ]
        found = table(uci_cell, cells)
        plot_uci(found, args.out / "uci.png")
        found = found.groupby(["data", "redrawn"], sort=False, as_index=False).mean()
        found["redrawn"] = found["redrawn"].map("{:.0%}".format)
        heading = f"Balanced test accuracy, and detection of the changed labels (means of {seeds} splits)"
        report(args.out / "uci.md", "Simulated label noise on UCI data", {heading: found})
    if "gait" in args.only:
        methods = ["default", "frozen encoder", "majority vote + SVM"]
        found = table(gait_cell, [{"method": method} for method in methods[2 * args.quick :]])
        found["CPU s"] = found.pop("CPU s").map("{:.1f}".format)
        report(args.out / "gait.md", "Walking styles", {"Seven styles, from simulated crowd labels": found})


if __name__ == "__main__":
    main()
