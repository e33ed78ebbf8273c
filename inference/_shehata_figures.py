"""Figures 4, 6 and 7 of Shehata et al., from the first seed."""

from pathlib import Path

import numpy as np
from _shehata_tables import NAMES, Results
from matplotlib.figure import Figure

from bayesgait.core._labels import Labels
from bayesgait.shehata._metrics import empirical_transitions
from bayesgait.shehata._pairs import Pairs

ANNOTATORS_SHOWN = 12


def write_figures(out: Path, name: str, results: Results) -> None:
    labels = results["proposed"][0][0].labels
    shown = np.sort(np.argsort(-np.bincount(labels.annotator), kind="stable")[:ANNOTATORS_SHOWN])
    figures = {4: _disagreement(labels), 6: _matrices(results, shown), 7: _accuracies(results, shown)}
    for number, figure in figures.items():
        figure.savefig(out / f"{name}_figure{number}.png", dpi=80)


def _plain(text: object) -> str:
    return str(text).replace("$", r"\$")


def _disagreement(labels: Labels) -> Figure:
    pairs, grades = Pairs(labels), np.array(labels.scale)
    mean = pairs.shares @ grades
    sd = np.sqrt((pairs.shares * np.square(grades - mean[:, None])).sum(1))
    figure = Figure((9, 3.2), layout="constrained")
    top = grades[-1]
    panels = {"Mean": (mean, np.linspace(-top - 0.01, top + 0.01, 14)), "SD": (sd, np.linspace(0, top, 13))}
    for axes, (title, (values, bins)) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        groups = [values[pairs.attribute == at] for at in range(len(labels.attributes))]
        axes.hist(groups, bins, label=[_plain(attribute) for attribute in labels.attributes])
        axes.set(xlabel=f"{title} of a pair's grades over the annotators", ylabel="Pairs")
        axes.locator_params(axis="x", nbins=7)
    axes.legend(frameon=False)
    return figure


def _matrices(results: Results, shown: np.ndarray) -> Figure:
    labels = results["proposed"][0][0].labels
    rows = {"Counted from\nthe labels": empirical_transitions(Pairs(labels))}
    for method in ("sinkhorn_adul", "proposed", "recipe", "bayesian"):
        if method in results:
            rows[NAMES[method].replace(" ", "\n", 1)] = results[method][0][1].transitions
    figure = Figure((2.5 + 0.95 * len(shown), 0.8 + len(rows)), layout="constrained")
    panels = figure.subplots(len(rows), squeeze=False)[:, 0]
    grades = len(labels.scale)
    for axes, (title, matrices) in zip(panels, rows.items(), strict=True):
        spaced = np.pad(matrices[0, shown], [(0, 0), (0, 0), (0, 1)], constant_values=np.nan)
        image = axes.imshow(np.hstack(list(spaced))[:, :-1], vmin=0, vmax=1, interpolation="nearest")
        axes.set(xticks=[], yticks=[], frame_on=False)
        axes.set_ylabel(title, rotation=0, ha="right", va="center")
    centres = np.arange(len(shown)) * (grades + 1) + (grades - 1) / 2
    panels[-1].set_xticks(centres, [_plain(labels.annotators[at]) for at in shown])
    figure.colorbar(image, ax=panels, label="Probability", shrink=0.7)
    figure.suptitle(
        f"{_plain(labels.attributes[0])}: from the common grade (rows) to the answer (columns), "
        f"each {labels.scale[0]} to {labels.scale[-1]}"
    )
    return figure


def _accuracies(results: Results, shown: np.ndarray) -> Figure:
    first = results["proposed"][0][0]
    cells = [(split.test, found) for split, found in results["proposed"] if split.seed == first.seed]
    labels = first.labels
    counts = sum(np.bincount(Pairs(test).majority, minlength=len(labels.scale)) for test, _ in cells)
    annotator = np.concatenate([test.annotator for test, _ in cells])
    right = np.concatenate([found.own == test.answer for test, found in cells])
    figure = Figure((9, 3.2), layout="constrained")
    left, second = figure.subplots(1, 2)
    left.bar([str(grade) for grade in labels.scale], counts)
    left.set(xlabel="Majority grade", ylabel="Test pairs, all attributes")
    shown = shown[np.isin(shown, annotator)]
    second.bar(
        [_plain(labels.annotators[at]) for at in shown], [100 * right[annotator == at].mean() for at in shown]
    )
    second.set(xlabel="Annotator", ylabel="Accuracy of the proposed method, %")
    return figure
