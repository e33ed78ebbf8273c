"""``fit(anchor=...)``: checking the request, and joining the earlier run's labels with the new."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesgait.api._open import FitOrRun, opened
from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import positions
from bayesgait.core._labels import ANSWER_COLUMN, Labels, attribute_scales, grade_names, make_labels
from bayesgait.core._settings import Config, Settings, read_settings
from bayesgait.scores._result import ScoreFit

_COPIED = 20
"""So many questions answered again without one change are a copy of the old rows, and not new answers."""


def anchor_run(anchor: FitOrRun, others: dict[str, Any]) -> ScoreFit:
    """The earlier fit. ``others`` are the arguments that cannot go with it."""
    if given := [name for name, value in others.items() if value is not None]:
        raise InputError(
            f"--anchor scores new items from their labels alone, with the earlier run's model, so it cannot "
            f"go with {name_list(given)}."
        )
    earlier = opened(anchor)
    if not isinstance(earlier, ScoreFit) or earlier.posterior.draw_count == 1:
        raise InputError(
            "An anchor is a Bayesian fit of comparisons or ratings: it has a scale to carry over."
        )
    if "model" in earlier.posterior.record.custom:
        raise InputError("A run of a custom model cannot be an anchor. Fit its labels with the usual model.")
    return earlier


def anchored_settings(earlier: ScoreFit, *configs: Config | None) -> Settings:
    """The earlier run's model and tables, under the user's own settings."""
    before = earlier.posterior.record.settings
    settings = read_settings(before.model_dump(include={"scores", "level", "total"}), *configs)
    if settings.scores.per_attribute != before.scores.per_attribute or settings.engine == "paper":
        raise InputError(
            "--anchor keeps the earlier run's model: leave out --per-attribute or --engine paper."
        )
    return settings


def joined_labels(old: Labels, new: Labels) -> Labels:
    """Both tables as one, on the old one's scales."""
    if new.kind != old.kind:
        raise InputError(f"The anchor is of {old.kind}, and these labels are {new.kind}.")
    at = positions(old.attributes, new.attributes)
    if (at < 0).any():
        raise InputError(
            f"The anchor has no scale for {name_list(np.array(new.attributes, object)[at < 0])}. Its "
            f"attributes are {name_list(old.attributes, 12)}."
        )
    if (positions(old.items, new.items) >= 0).all():
        raise InputError(
            "Every item here has a published score already, so there is nothing to anchor. New clips need "
            "ids of their own. To update the old scores with more labels, use --from."
        )
    _check_scales(old, new, at)
    before, after = old.to_frame(), new.to_frame()
    table = pd.concat([before, after[~_copies(before, after, ANSWER_COLUMN[old.kind])]], join="inner")
    own = dict(zip(map(str, old.attributes), attribute_scales(old), strict=True))
    return replace(
        make_labels(old.kind, table.reset_index(drop=True), scales=own, skipped=new.skipped),
        declared=old.declared,
        declared_scales=old.declared_scales,
        abstentions=new.abstentions,
        sided=old.sided and new.sided,
    )


def _check_scales(old: Labels, new: Labels, places: np.ndarray) -> None:
    for at, (name, place) in enumerate(zip(new.attributes, places, strict=True)):
        theirs, ours = ([*map(str, names)] for names in (grade_names(new)[at], grade_names(old)[place]))
        used = [new.scale[code] for code in np.unique(new.answer[new.attribute == at])]
        declared = (new.declared_scales[at] if new.declared_scales else new.declared) is not None
        if (declared and theirs != ours) or (positions(attribute_scales(old)[place], used) < 0).any():
            raise InputError(
                f"The anchor has {str(name)!r} on the scale {name_list(ours, 12)}, and this table on "
                f"{name_list(theirs, 12)}. They must agree: if the first study never used a grade, fit it "
                "again with the whole --scale."
            )


def _copies(before: pd.DataFrame, after: pd.DataFrame, answer: str) -> np.ndarray:
    """The new table's rows that are the old table's, as when a year's answers were added to the same file."""

    def keys(table: pd.DataFrame) -> tuple[pd.MultiIndex, pd.MultiIndex]:
        text = table.drop(columns="time", errors="ignore").astype(str)
        numbered = text.assign(repeat=text.groupby(list(text)).cumcount())
        return pd.MultiIndex.from_frame(text.drop(columns=answer)), pd.MultiIndex.from_frame(numbered)

    (old_questions, old_rows), (new_questions, new_rows) = keys(before), keys(after)
    again = old_questions.isin(new_questions)
    if again.sum() < min(_COPIED, len(before)) or old_rows[again].isin(new_rows).mean() < 0.98:
        return np.zeros(len(after), dtype=bool)
    copies = new_rows.isin(old_rows)
    warn(f"{copies.sum():,} rows repeat the anchor's own labels exactly, and are counted once.")
    return copies


def suggest_anchor(earlier: Labels, labels: Labels) -> None:
    """For ``start=``, which is often mistaken for an anchor."""
    if labels.kind != "classes" and (positions(earlier.items, labels.items) < 0).mean() > 0.5:
        warn(
            "Most of these items are not in the earlier fit. --from only gives the fit a start: the scores "
            "are centred on this table's items, and cannot be compared with the earlier ones. To score them "
            "on the earlier scale, use --anchor."
        )
