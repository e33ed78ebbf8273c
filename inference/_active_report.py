"""The active-learning study's tables. Every error is a standard error over seeds."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from _active_figures import draw_curves, draw_shares
from _study import report

PAPER = "MARMGPC-ASAA"
RIVALS = (
    "MARMGPC-ASRA",
    "MARMGPC-RSAA",
    "MARMGPC-RSRA",
    "RMGPC-MVAS",
    "RMGPC-MVRS",
    "RALF-MVAS",
    "RALF-MVRS",
)
_FIGURES = {"E-Album": "figure3", "G-Album": "figure4", "ImageNet": "figure5"}


@dataclass
class Curves:
    """One task's ``runs``: for each method, a run per seed, in the same order."""

    runs: dict
    budget: int
    source: object

    def axis(self, along="labels"):
        """From the end of the first round to the budget, which in items is a third of the labels."""
        first = max(run["curve"][0][along] for runs in self.runs.values() for run in runs)
        return np.arange(
            min(first, self.budget - 1), (self.budget if along == "labels" else self.budget // 3) + 1
        )

    def values(self, method, measure="test", along="labels"):
        """(seeds, len(axis)), linear between evaluations."""
        axis, curves = self.axis(along), [pd.DataFrame(run["curve"]) for run in self.runs[method]]
        return np.array([np.interp(axis, curve[along], curve[measure]) for curve in curves])

    def lead(self, method, rival, along="labels"):
        """(seeds,) paired differences in the area under the test curve, as a mean height."""
        return (self.values(method, along=along) - self.values(rival, along=along)).mean(1)

    def bought_from(self, method):
        return [np.array(run["annotators"][: self.budget]) for run in self.runs[method]]

    def labels_needed(self, method, rival):
        """The share of the budget at which the mean curve reaches the rival's last value, and its error.

        The error is a bootstrap's over seeds. A curve that never gets there counts as the whole budget.
        """
        own, goal, axis = self.values(method), self.values(rival)[:, -1], self.axis()

        def share(seeds):
            reached = own[seeds].mean(0) >= goal[seeds].mean()
            return axis[reached.argmax()] / self.budget if reached.any() else np.inf

        found = share(slice(None))
        redrawn = np.random.default_rng(0).integers(len(own), size=(500, len(own)))
        error = np.std([min(share(seeds), 1) for seeds in redrawn])
        return f"{found:.0%} ± {error:.0%}" if found <= 1 else "not reached"


@dataclass
class Results:
    class_budget: int
    pair_budget: int
    tasks: dict = field(default_factory=dict)
    all_labels: dict = field(default_factory=dict)
    warm: pd.DataFrame | None = None
    cost: pd.DataFrame | None = None

    def add(self, title, cells, found, source=None):
        for cell, run in zip(cells, found, strict=True):
            curves = self.tasks.setdefault(title, Curves({}, cell["budget"], source))
            curves.runs.setdefault(cell["method"], []).append(run)


def error(values):
    return np.std(values, ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan


def stated(values, scale=100, digits=1, sign=""):
    return f"{scale * np.mean(values):{sign}.{digits}f} ± {scale * error(values):.{digits}f}"


def judged(lead):
    """Bold where the paper's ordering holds by two standard errors, and italic where it is reversed."""
    mark = "**" if lead.mean() > 2 * error(lead) else "*" if lead.mean() < -2 * error(lead) else ""
    return mark + stated(lead, sign="+") + mark


def _rows(tasks, cells):
    return pd.DataFrame([{"task": title} | cells(task) for title, task in tasks.items()])


def _against_random(task):
    digits = 1 if task.source else 2
    row = {"seeds": len(task.runs["default"])}
    row |= {name: stated(task.values(name)[:, -1], digits=digits) for name in ("default", "random")}
    row["labels to match random"] = task.labels_needed("default", "random")
    if task.source:
        row["to match MARMGPC-RSRA"] = task.labels_needed("default", "MARMGPC-RSRA")
    return row


def _ablation(task):
    names, digits = ("items only", "annotators only", "default"), 1 if task.source else 2
    row = {name: stated(task.lead(name, "random"), digits=digits, sign="+") for name in names}
    for name in names:
        late = (task.values(name) - task.values("random"))[:, task.axis() > task.budget / 2]
        row[f"{name}, second half"] = stated(late.mean(1), digits=digits, sign="+")
    return row


def _wasted(task):
    first = 7 - task.source.irresponsible
    return {
        name: stated([(people[len(people) // 2 :] >= first).mean() for people in task.bought_from(name)])
        for name in ("default", "random", PAPER, "printed-ASAA")
    }


def _by_method(tasks, measure):
    columns = {title: {name: measure(task, name) for name in task.runs} for title, task in tasks.items()}
    return pd.DataFrame(columns).rename_axis("method").reset_index()


def _class_sections(tasks):
    printed = {title: task for title, task in tasks.items() if "printed-RSRA" in task.runs}
    spoilt = {title: task for title, task in tasks.items() if task.source.irresponsible}
    return {
        "Questions of the second half that go to irresponsible annotators (%)": _rows(spoilt, _wasted),
        f"{PAPER}'s lead in area under the test curve, at equal labels (points)": _rows(
            tasks, lambda task: {name: judged(task.lead(PAPER, name)) for name in (*RIVALS, "default")}
        ),
        f"{PAPER}'s lead at equal items, however many labels each has (points)": _rows(
            tasks, lambda task: {name: judged(task.lead(PAPER, name, "items")) for name in RIVALS[3:]}
        ),
        "The lead of ASAA with Eq. 4 as printed, at equal labels (points)": _rows(
            printed,
            lambda task: {
                name: judged(task.lead("printed-ASAA", name))
                for name in (rival.replace("MARMGPC", "printed") for rival in RIVALS)
            },
        ),
        "Test accuracy at the budget (%)": _by_method(
            tasks, lambda task, name: stated(task.values(name)[:, -1])
        ),
        "Pool accuracy at the budget (%)": _by_method(
            tasks, lambda task, name: stated(task.values(name, "pool")[:, -1])
        ),
    }


def _draw(results, classes, out):
    figures = {}
    for title, task in results.tasks.items():
        source = task.source
        if source is None:
            name = "pairs"
        elif source.files:
            name = "replay"
        else:
            name = "figure2" if source.irresponsible else _FIGURES[source.name]
        figures.setdefault(name, {})[title] = task
    for name, tasks in figures.items():
        draw_curves(dict(sorted(tasks.items())), out / f"{name}.png")
    shown = [title for title in ("E-Album", "G-Album", "G-Album, 3 at random") if title in classes]
    if classes:
        draw_shares({title: classes[title] for title in shown or classes}, out / "figure6.png")


def write_results(results, out):
    tasks = dict(sorted(results.tasks.items(), key=lambda entry: entry[1].source is None))
    classes = {title: task for title, task in tasks.items() if task.source}
    ablated = {title: task for title, task in tasks.items() if "items only" in task.runs}
    sections = {
        "Our default against random questions (test accuracy or rank correlation at the budget, %)": _rows(
            tasks, _against_random
        ),
        "Ablations: gain over random questions in area under the curve (points)": _rows(ablated, _ablation),
        **(_class_sections(classes) if classes else {}),
    }
    if results.all_labels:
        columns = {title: table.apply(stated) for title, table in results.all_labels.items()}
        sections["Table 2: test accuracy with every label (%)"] = (
            pd.DataFrame(columns).rename_axis("method").reset_index()
        )
    if results.warm is not None:
        summary = results.warm.agg(["mean", error, "min", "max"]).T.rename_axis("measure").reset_index()
        sections["One more item: a warm update against a cold fit"] = summary
        sections["The cost of suggesting pairs"] = results.cost
    about = (
        f"Budgets are {results.class_budget:,} class labels and {results.pair_budget:,} pair labels. "
        "Figures are means ± standard errors over seeds. "
        "The albums, ImageNet and the pairs are simulated stand-ins. "
        "A lead is bold if it is over two standard errors above zero, and italic if as far below."
    )
    kept = {heading: table for heading, table in sections.items() if len(table)}
    report(out / "results.md", "Active learning", {"How to read this": about} | kept, digits=4)
    _draw(results, classes, out)
