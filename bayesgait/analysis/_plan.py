"""``bayesgait.plan``."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from bayesgait.analysis._agreement import MDC
from bayesgait.analysis._pilot import DESIGNS, Pilot, comparisons_per_clip, learn_pilot, power
from bayesgait.api._load import FitOrRun, opened
from bayesgait.api._refit import redesigned, with_design
from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._progress import Progress, silent
from bayesgait.runs._record import interval
from bayesgait.scores._result import ScoreFit
from bayesgait.scores.study._layout import Layout

Counts = int | Iterable[int]
_MOST = {"raters": 1_000, "clips": 50, "subjects": 1_000_000}
_MOST_DESIGNS = 500
_DESCRIBED = {
    "trial": "the difference between two equal arms in their change from before to after",
    "parallel": "the difference between two equal arms, each seen once",
    "paired": "one group's change from before to after",
}


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """Made by :func:`bayesgait.plan`. The intervals show what the pilot leaves uncertain.

    Attributes
    ----------
    reliability
        For each attribute and number of raters and clips: the ``reliability`` (absolute agreement) of a
        subject's mean at one visit, with its standard error ``sem`` and minimal detectable change ``mdc95``.
    power
        With an effect, also for each number of subjects: the chance that the interval of
        :func:`bayesgait.contrast` excludes zero, on the effect's side.
    notes
        What the tables assume.
    """

    reliability: pd.DataFrame
    power: pd.DataFrame
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return self.summary()

    def summary(self) -> str:
        """Each table under its note."""
        parts = []
        for note, table in zip(self.notes, (self.reliability, self.power), strict=False):
            parts += [note, table.to_string(index=False, float_format="{:.2f}".format)]
        return "\n\n".join(parts)


def plan(
    fit: FitOrRun,
    items: Any = None,
    *,
    subject: str | None = None,
    formula: str | None = None,
    raters: Counts = (1, 2, 3, 5),
    clips: Counts | None = None,
    effect: float | None = None,
    effect_in_grades: float | None = None,
    subjects: Counts | None = None,
    design: str | None = None,
    attribute: Hashable | None = None,
    level: float | None = None,
    progress: Progress = silent,
) -> Plan:
    """From a pilot, the reliability and power of other studies with subjects and raters like its own.

    Parameters
    ----------
    fit
        The pilot: a fit of ratings or comparisons, or its run folder.
    items, subject, formula
        The pilot's own layout, as for :func:`contrast`. They tell how much subjects, visits and clips vary.
        By default the run's own. Without any, each item is a subject with one clip.
    raters, clips
        Raters of each clip, and clips of each subject at each visit. Clips are by default 1, 2 and 3, if the
        pilot has several.
    effect, effect_in_grades
        For power: the true effect, in the fit's scores, or as the change in the mean grade.
    subjects
        For power: the number of subjects in all.
    design
        ``trial``: two arms, before and after. ``parallel``: two arms, once. ``paired``: one group, before and
        after. By default ``trial`` if the pilot has visits, and otherwise ``parallel``.
    attribute
        By default, each in turn.
    level
        Of the future study's interval, and of those here. By default the fit's.
    """
    if effect is not None and effect_in_grades is not None:
        raise InputError("Give the effect in scores or in grades, not both.")
    size = effect_in_grades if effect is None else effect
    if (size is None) != (subjects is None) or (size is None and design is not None):
        raise InputError("Power needs both --subjects and an --effect (or --effect-in-grades).")
    if size is not None and not (np.isfinite(size) and size != 0):
        raise InputError(f"The effect must be a number other than zero, not {size}.")
    fit = opened(fit)
    if not isinstance(fit, ScoreFit) or fit.posterior.draw_count == 1:
        raise InputError("A plan starts from a Bayesian fit of comparisons or ratings.")
    posterior = fit.posterior
    if posterior.paired and effect_in_grades is not None:
        raise InputError("Comparisons give an item no grade. State the --effect in scores.")
    ends = interval(level := posterior.record.settings.level if level is None else level)
    study = redesigned(posterior.study, items, formula=formula, subject=subject)
    layout, names = study.layout, fit.labels.attributes
    places = range(len(names)) if attribute is None else [posterior.attribute_position(attribute)]
    sizes = list(product(_counts("raters", raters, 1), _clips(clips, layout)))
    people = [] if subjects is None else _counts("subjects", subjects, 4)
    if len(sizes) * max(1, len(people)) > _MOST_DESIGNS:
        raise InputError(f"A plan compares up to {_MOST_DESIGNS} designs. Ask for fewer.")
    design, posterior = _design(design, layout), with_design(posterior, study, progress)
    for caution in posterior.cautions:
        warn(caution)

    reliabilities, powers = [], []
    for at in places:
        name = names[at]
        if len(set(layout.subjects()[0][posterior.counts[:, at] > 0])) < 3:
            raise InputError(f"The pilot has too few subjects with labels of {str(name)!r} to plan from.")
        pilot = learn_pilot(posterior, at)
        shift = pilot.in_scores(effect_in_grades) if effect_in_grades else effect
        for panel, takes in sizes:
            row = {"attribute": name, "raters": panel, "clips": takes}
            reliabilities.append(row | _reliability(pilot, panel, takes, ends))
            if shift is not None:
                error, each = pilot.error(design, shift, panel, takes)
                for count in people:
                    freedom = each * (count - len(DESIGNS[design]))
                    chances = _figures("power", power(shift, error, count, freedom, level), ends)
                    powers.append(row | {"subjects": count, "effect": shift} | chances)
    notes = _notes(fit, places[0], layout, design, level)[: 1 if size is None else 2]
    return Plan(pd.DataFrame(reliabilities), pd.DataFrame(powers), notes)


def _counts(name: str, given: Counts, least: int) -> list[int]:
    counts: list[Any] = list(given) if isinstance(given, Iterable) else [given]
    if not counts or not all(isinstance(n, int | np.integer) and least <= n <= _MOST[name] for n in counts):
        raise InputError(f"The {name} must be whole numbers from {least} to {_MOST[name]:,}, not {given}.")
    return sorted(set(map(int, counts)))


def _clips(asked: Counts | None, layout: Layout) -> list[int]:
    several = layout.clips > 1
    clips = _counts("clips", ((1, 2, 3) if several else 1) if asked is None else asked, 1)
    if clips != [1] and not several:
        raise InputError(
            "To plan for several clips, the pilot must show how a subject's clips differ: it needs several "
            "clips of a visit, and --items with --subject."
        )
    return clips


def _design(asked: str | None, layout: Layout) -> str:
    visits = bool(set(layout.within) & set(layout.factors))
    design = asked or ("trial" if visits else "parallel")
    if design not in DESIGNS:
        raise InputError(f"The design is one of {name_list(DESIGNS)}, not {design!r}.")
    if design != "parallel" and not visits:
        raise InputError(
            f"The design {design!r} needs a pilot that shows how subjects change: give --items, "
            "--subject, and a --formula that names the visits."
        )
    return design


def _figures(name: str, draws: np.ndarray, ends: tuple[float, float]) -> dict[str, Any]:
    return {name: draws.mean()} | dict(zip(("lower", "upper"), np.quantile(draws, ends), strict=True))


def _reliability(pilot: Pilot, raters: int, clips: int, ends: tuple[float, float]) -> dict[str, Any]:
    true, of_clips, of_raters, rest = pilot.components()
    error = of_clips / clips + of_raters / raters + rest / (raters * clips)
    sem = np.sqrt(error.mean())
    return _figures("reliability", true / (true + error), ends) | {"sem": sem, "mdc95": MDC * sem}


def _notes(fit: ScoreFit, attribute: int, layout: Layout, design: str, level: float) -> tuple[str, ...]:
    what = "an item's" if layout.subject is None else "a subject's"
    first = f"The reliability of {what} mean grade over raters and clips, with {100 * level:g}% intervals."
    if fit.posterior.paired:
        times = comparisons_per_clip(fit.posterior, attribute)
        first = first.replace("mean grade", "score")
        first += f" A rater compares each of their clips as often as in the pilot: about {times:.1f} times."
    second = (
        f"The power for {_DESCRIBED[design]}: the chance that its {100 * level:g}% interval excludes zero. "
        "The effect is in scores, and the subjects are those of all arms."
    )
    return first, second
