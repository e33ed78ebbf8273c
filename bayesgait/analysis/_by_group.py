"""``contrast --by``: each group of items against a baseline."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from bayesgait.analysis._contrast_result import SUBJECT_COLUMNS, Contrast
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
from bayesgait.analysis._group_model import fit_groups
from bayesgait.analysis._label_likelihood import AttributeLabels, Likelihood, indicators
from bayesgait.analysis._study_table import StudyTable
from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import Index
from bayesgait.core._labels import components
from bayesgait.scores._draws import ScoreDraws

_MOST_SUBJECTS = 3_000


def by_group(
    posterior: ScoreDraws,
    table: StudyTable,
    by: Hashable,
    *,
    subject: Hashable | None,
    paired: bool,
    baseline: Hashable | None,
    level: float,
) -> Contrast:
    """``paired`` says that the subjects are expected to be in both groups."""
    table.need(by, subject)
    if by in (subject, "item"):
        raise InputError(f"The column of groups, {by!r}, cannot also be the items or the subjects.")
    table, cautions = table.keep(table.filled(by)), list(posterior.cautions)
    base, others = table.baseline(by, baseline)
    table = table.in_run()
    if subject is None:
        subject, doubts = table.subject_column([by])
        cautions += doubts
    rows = pd.DataFrame({"group": table.rows[by].astype(object), "subject": table.subjects(subject)})
    rng, panels = np.random.default_rng(posterior.record.settings.seed), components(posterior.labels)
    differences, subjects, lines, draws, reasons = [], [], [], {}, []
    for at, attribute in enumerate(posterior.labels.attributes):
        measured, likelihood = rows[posterior.counts[rows.index, at] > 0], None
        for group in others:
            names = {"attribute": attribute, "group": group, "baseline": base}
            both = measured[measured["group"].isin([group, base])]
            design = _design(both, names, len(posterior.labels.items), subject if paired else None)
            effect, spread = np.full(DRAWS, np.nan), np.nan
            grades = None if posterior.paired else effect
            if not design.enough:
                reasons.append((names, "it takes two subjects or more with labels in each group"))
            elif not design.linked(panels[at]):
                reasons.append((names, unlinked(posterior.paired)))
            else:
                likelihood = likelihood or AttributeLabels(posterior, at, panels[at]).likelihood()
                scale = Scale(posterior, at)
                effect, spread, changes = _estimate(likelihood, design, scale, rng)
                grades, means = _realised(design, scale, effect)
                subjects += [
                    names | {"subject": name} | described("change", own, level)
                    for name, own in changes.items()
                ]
                who, visit = design.rows["subject"], design.rows["group"]
                lines.append(profiles(attribute, means, subject=who, arm=[""] * len(who), visit=visit))
            draws[attribute, group] = effect
            differences.append(
                names
                | described("difference", effect, level)
                | {"subject_sd": spread, "paired": design.paired, "subjects": len(design.subjects)}
                | described_grades(grades, level)
            )
    if not lines:
        raise InputError(f"{table.source}: no difference can be estimated, because {reasons[-1][1]}.")
    for names, reason in reasons:
        warn(f"{_about(names)}: {reason}.")
    return Contrast(
        pd.DataFrame(differences),
        pd.DataFrame(subjects, columns=SUBJECT_COLUMNS),
        draws=pd.DataFrame(draws).rename_axis(columns=["attribute", "group"]),
        profiles=gathered(lines, [base, *others]),
        level=level,
        cautions=tuple(cautions),
    )


@dataclass(frozen=True, eq=False)
class _Design:
    """P subjects' values as (P, I) ``weights`` on the scores: a change if paired, otherwise a mean score."""

    paired: bool
    subjects: np.ndarray
    group: np.ndarray
    weights: csr_array
    rows: pd.DataFrame

    @property
    def enough(self) -> bool:
        return bool(np.bincount(self.group, minlength=1 if self.paired else 2).min() >= 2)

    def linked(self, panels: Index) -> bool:
        """Whether the difference stands however far each of the (I,) panels is shifted."""
        shifts = self.weights @ indicators(panels - 1, panels.max())
        free = shifts[:, np.flatnonzero(abs(shifts).sum(0) > 1e-9)].toarray()
        return bool(estimable((self.group + self.paired)[:, None].astype(float), free)[0])


def _design(rows: pd.DataFrame, names: dict[str, Hashable], items: int, expected: Hashable | None) -> _Design:
    """``expected`` is the column by which the user expects the subjects to be paired."""
    both = rows.groupby("subject", sort=False)["group"].transform("nunique") == 2
    paired = bool(both.any())
    if paired and not both.all():
        warn(
            f"{_about(names)}: the subjects {name_list(rows['subject'][~both].unique())} are not in both, "
            "and are left out."
        )
    if expected is not None and not paired and len(rows):
        warn(f"{_about(names)}: no {expected!r} is in both, so the groups' subjects are compared unpaired.")
    rows = rows[both] if paired else rows
    subject, subjects = pd.factorize(rows["subject"])
    if len(subjects) > _MOST_SUBJECTS:
        raise InputError(
            f"A contrast takes up to {_MOST_SUBJECTS:,} subjects, and this has {len(subjects):,}. "
            "List a random sample of them."
        )
    later = (rows["group"] == names["group"]).to_numpy().astype(int)
    shares = 1 / np.bincount(2 * subject + later)[2 * subject + later]
    group = np.zeros(len(subjects), dtype=int)
    if paired:
        shares = shares * (2 * later - 1)
    else:
        group[subject] = later
    weights = csr_array((shares, (subject, rows.index.to_numpy())), shape=(len(subjects), items))
    return _Design(paired, np.asarray(subjects), group, weights, rows.assign(later=later))


def _estimate(
    likelihood: Likelihood, design: _Design, scale: Scale, rng: np.random.Generator
) -> tuple[np.ndarray, float, dict[Hashable, np.ndarray]]:
    """Draws of the difference; the subjects' sd; and if they are paired, draws of each one's change."""
    # Twice the scores' variance, so that the scores outside the contrast are hardly shrunk either.
    draws = fit_groups(
        *likelihood.of(design.weights, 2 * scale.unit**2), design.group, scale.unit, DRAWS, rng
    )
    difference = draws.means[:, -1] - (0 if design.paired else draws.means[:, 0])
    changes = zip(design.subjects, draws.values.T * scale.stretch, strict=True) if design.paired else ()
    return difference * scale.stretch, np.median(np.sqrt(np.square(draws.spreads).mean(1))), dict(changes)


def _realised(design: _Design, scale: Scale, effect: np.ndarray) -> tuple[np.ndarray | None, pd.DataFrame]:
    items = design.rows.index.to_numpy()
    shares = (1 if design.paired else 2 * design.group - 1) / np.bincount(design.group)[design.group]
    reading = (shares @ design.weights)[None, items]
    grades, means = scale.realised(items, design.rows[["later"]].to_numpy(float), reading, effect[:, None])
    return None if grades is None else grades[:, 0], means


def _about(names: dict[str, Any]) -> str:
    return f"{names['attribute']}, {str(names['group'])!r} against {str(names['baseline'])!r}"
