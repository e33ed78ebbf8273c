"""The active-learning study's figures."""

import io

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from PIL import Image

STYLES = {
    "default": ("black", "-"),
    "items only": ("#0072b2", "-"),
    "annotators only": ("#009e73", "-"),
    "random": ("black", ":"),
    "MARMGPC-ASAA": ("#d55e00", "-"),
    "MARMGPC-ASRA": ("#d55e00", "--"),
    "MARMGPC-RSAA": ("#e69f00", "-"),
    "MARMGPC-RSRA": ("#e69f00", "--"),
    "printed-ASAA": ("#cc79a7", "-"),
    "RMGPC-MVAS": ("#0072b2", "-"),
    "RMGPC-MVRS": ("#0072b2", "--"),
    "RALF-MVAS": ("#009e73", "-"),
    "RALF-MVRS": ("#009e73", "--"),
}
_MEASURES = {"pool": "Pool accuracy", "test": "Test accuracy"}


def _save(figure, path):
    """With a palette, which keeps the committed files small."""
    buffer = io.BytesIO()
    figure.savefig(buffer, dpi=100)
    Image.open(buffer).convert("RGB").quantize(
        256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE
    ).save(path, optimize=True)


def _name(title, task):
    return title if task.source and task.source.files else f"{title} (simulated)"


def draw_curves(tasks, path):
    """A column for each task, with a band of one standard error around each mean."""
    pairs = not next(iter(tasks.values())).source
    measures = {"test": "1 - rank correlation"} if pairs else _MEASURES
    shape = (len(measures), len(tasks)) if len(tasks) > 1 else (1, len(measures))
    figure = Figure((3.7 * shape[1] + 1.9, 3.3 * shape[0]), layout="constrained")
    panels = figure.subplots(*shape, squeeze=False).reshape(len(measures), len(tasks))
    lines = {}
    for row, (measure, label) in zip(panels, measures.items(), strict=True):
        for panel, (title, task) in zip(row, tasks.items(), strict=True):
            for name, (colour, dashes) in STYLES.items():
                if name not in task.runs or (name.endswith("only") and not pairs):
                    continue
                values = 1 - task.values(name) if pairs else task.values(name, measure)
                mean, error = values.mean(0), values.std(0) / np.sqrt(max(1, len(values) - 1))
                panel.fill_between(task.axis(), mean - error, mean + error, color=colour, alpha=0.12, lw=0)
                (lines[name],) = panel.plot(task.axis(), mean, dashes, color=colour, lw=1.4)
            panel.set(xlabel="Labels", ylabel=label, yscale="log" if pairs else "linear")
            if pairs:
                panel.yaxis.set(
                    major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=""
                )
            panel.set_title(_name(title, task), fontsize=10)
            panel.spines[["top", "right"]].set_visible(False)
    figure.legend(lines.values(), lines, loc="outside right center", frameon=False, fontsize=9)
    _save(figure, path)


def draw_shares(tasks, path):
    """Figure 6, as bars: each annotator's share of the labels bought."""
    figure = Figure((3.7 * len(tasks) + 1.9, 3.2), layout="constrained")
    for panel, (title, task) in zip(
        figure.subplots(1, len(tasks), squeeze=False)[0], tasks.items(), strict=True
    ):
        bought = {name: np.concatenate(task.bought_from(name)) for name in ("MARMGPC-ASAA", "default")}
        size = 1 + max(people.max() for people in bought.values())
        for shift, (name, people) in zip((0.8, 1.2), bought.items(), strict=True):
            shares = np.bincount(people, minlength=size) / len(people)
            panel.bar(np.arange(size) + shift, shares, 0.4, color=STYLES[name][0], label=name)
        panel.set(xlabel="Annotator", ylabel="Share of labels")
        if not task.source.files:
            names = [f"{at}\n{accuracy:.0%}" for at, accuracy in enumerate(task.source.accuracies, 1)]
            panel.set_xticks(range(1, len(names) + 1), names, fontsize=9)
            panel.set_xlabel("Annotator, and true accuracy")
        panel.set_title(_name(title, task), fontsize=10)
        panel.spines[["top", "right"]].set_visible(False)
    figure.legend(*panel.get_legend_handles_labels(), loc="outside right center", frameon=False, fontsize=9)
    _save(figure, path)
