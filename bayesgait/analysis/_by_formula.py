"""``contrast --formula``: a mixed model of each attribute's scores."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from bayesgait.analysis._contrast_result import Contrast
from bayesgait.analysis._effects import (
    DRAWS,
    Scale,
    described,
    described_grades,
    estimable,
    gathered,
    profiles,
    unlinked,
)
from bayesgait.analysis._formula import Layout
from bayesgait.analysis._label_likelihood import AttributeLabels, indicators
from bayesgait.analysis._mixed_model import MixedModel
from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import Index
from bayesgait.core._labels import components
from bayesgait.scores._draws import ScoreDraws

_ROUNDS, _SETTLED = 8, 0.02
_TOO_FEW = "it takes at least two more subjects with labels than there are terms between subjects"


def by_formula(posterior: ScoreDraws, layout: Layout, level: float, cautions: list[str]) -> Contrast:
    if layout.fixed.columns.empty:
        raise InputError("The formula names no column of the table, so there is nothing to compare.")
    rng, panels = np.random.default_rng(posterior.record.settings.seed), components(posterior.labels)
    rows, spreads, lines, draws, reasons = [], [], [], {}, []
    plotted = _plotted(layout)
    for at, attribute in enumerate(posterior.labels.attributes):
        own = layout.keep(posterior.counts[layout.items, at] > 0)
        fixed, terms = own.fixed.to_numpy(), own.fixed.columns
        why = _why_not(own, panels[at], posterior.paired)
        effects = np.full((DRAWS, len(terms)), np.nan)
        grades = None if posterior.paired else effects
        if not (why != "").all():
            scale = Scale(posterior, at)
            effects, sds = fit_layout(posterior, at, own, panels[at], scale, rng)
            reading = np.linalg.pinv(fixed - fixed.mean(0), rcond=1e-10)
            grades, means = scale.realised(own.items, fixed, reading, effects)
            spreads += [
                {"attribute": attribute, "between": name} | described("sd", sd, level)
                for name, sd in sds.items()
            ]
            lines.append(profiles(attribute, means, **plotted.loc[own.items]))
        for place, term in enumerate(terms):
            blank = np.nan if why[place] else 0.0
            draws[attribute, term] = effects[:, place] + blank
            rows.append(
                {"attribute": attribute, "term": term}
                | described("estimate", draws[attribute, term], level)
                | described_grades(None if grades is None else grades[:, place] + blank, level)
                | {"subjects": own.subject.nunique(), "items": len(fixed)}
            )
        reasons += [(attribute, terms[why == reason], reason) for reason in dict.fromkeys(why) if reason]
    table = pd.DataFrame(rows)
    if table["estimate"].isna().all():
        raise InputError(f"No term can be estimated, because {reasons[0][2]}.")
    for attribute, terms, reason in reasons:
        warn(f"{attribute}: {name_list(terms)} cannot be estimated, because {reason}.")
    return Contrast(
        table,
        draws=pd.DataFrame(draws).rename_axis(columns=["attribute", "term"]),
        spreads=pd.DataFrame(spreads).drop(columns="p_positive"),
        profiles=gathered(lines, list(plotted["visit"].sort_values().unique())),
        level=level,
        cautions=tuple(cautions),
    )


def _why_not(layout: Layout, panels: Index, paired: bool) -> np.ndarray:
    """(P,) why each term cannot be estimated, or an empty text."""
    fixed = layout.fixed.to_numpy()
    if not len(fixed) or layout.freedom() < 2:
        return np.full(fixed.shape[1], _TOO_FEW)
    found, panel = np.unique(panels[layout.items], return_inverse=True)
    return np.select(
        [
            ~estimable(fixed, np.ones((len(fixed), 1))),
            ~estimable(fixed, indicators(panel, len(found)).toarray()),
        ],
        ["some groups have no items, or one term follows from the others", unlinked(paired)],
        "",
    )


def fit_layout(
    posterior: ScoreDraws,
    attribute: int,
    layout: Layout,
    panels: Index,
    scale: Scale,
    rng: np.random.Generator,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Draws of the (DRAWS, P) coefficients, and of each random effect's sd.

    The labels' likelihood is not Gaussian, least of all where an item is at the end of its scale. So it is
    expanded again about the mixed model's own posterior, until that stays put.
    """
    labels, items, random = AttributeLabels(posterior, attribute, panels), layout.items, layout.random()
    # Twice the scores' variance, so that the scores outside the table are hardly shrunk either.
    likelihood, variance = labels.likelihood(), 2 * scale.unit**2
    before, sds = np.full(len(items), np.inf), np.full(likelihood.items, np.nan)
    for _ in range(_ROUNDS):
        evidence = likelihood.of_items(items, variance)
        model = MixedModel(*evidence, layout.fixed.to_numpy(), list(random.values()), scale.unit)
        means, sds[items] = model.values()
        if np.sqrt(np.square(means - before).mean()) < _SETTLED * scale.unit:
            break
        likelihood, before = labels.likelihood(likelihood.given(items, means, variance), sds), means
    effects, spreads = (part * scale.stretch[:, None] for part in model.draw(DRAWS, rng))
    return effects, dict(zip(random, spreads.T, strict=True))


def _plotted(layout: Layout) -> pd.DataFrame:
    """The visits run along the plot, and the arms have colours."""
    factors, within = layout.factors, layout.within
    visits = [name for name in factors if name in within] or factors
    arms = [name for name in factors if name not in (*within, *visits[:1])]

    def column(names: list[Hashable]) -> Any:
        return layout.variables[names[0]] if names else ""

    return pd.DataFrame({"subject": layout.subject, "arm": column(arms), "visit": column(visits)})
