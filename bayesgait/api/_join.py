"""Adding labels to those of a stored study, as ``--add-to`` and ``--anchor`` do."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesgait.api._load import FitOrRun, opened
from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import positions
from bayesgait.core._labels import (
    ANSWER_COLUMN,
    Labels,
    attribute_scales,
    grade_names,
    joined_columns,
    make_labels,
)
from bayesgait.core._settings import Config, Settings, read_settings
from bayesgait.scores._result import ScoreFit
from bayesgait.scores.study._read import described_annotators, described_items, read_study
from bayesgait.scores.study._study import Study

_COPIED = 20
"""So many questions answered again without one change are a copy of the old rows, and not new answers."""


def earlier_run(run: FitOrRun, flag: str, unwanted: dict[str, Any]) -> ScoreFit:
    """The fit that ``flag`` names. ``unwanted`` are the arguments that cannot go with it."""
    if given := [name for name, value in unwanted.items() if value is not None]:
        raise InputError(
            f"{flag} goes on with the earlier run's model, so it cannot go with {name_list(given)}."
        )
    earlier = opened(run)
    if not isinstance(earlier, ScoreFit) or earlier.posterior.draw_count == 1:
        raise InputError(
            f"{flag} takes a Bayesian fit of scores. For any other, fit all the labels together, --from that "
            "run."
        )
    if "model" in earlier.posterior.record.custom:
        raise InputError(
            f"{flag} cannot take a run of a custom model. Fit all the labels together, with that model."
        )
    return earlier


def earlier_settings(earlier: ScoreFit, *configs: Config | None) -> Settings:
    """The earlier run's model and tables, under the user's own settings."""
    before = earlier.posterior.record.settings
    settings = read_settings(before.model_dump(include={"scores", "level", "total"}), *configs)
    if settings.scores.per_attribute != before.scores.per_attribute or settings.engine == "paper":
        raise InputError("The earlier run's model is kept: leave out --per-attribute or --engine paper.")
    return settings


def joined_study(before: Study, tables: Sequence[Labels], told: dict[str, Any], *, anchored: bool) -> Study:
    """The earlier study with more labels, and with whatever else the user has ``told`` this fit."""
    joined = list(before.tables)
    for new in tables:
        at = next((at for at, old in enumerate(joined) if old.kind == new.kind), None)
        if anchored and (at is None or len(joined) > 1):
            raise InputError(
                f"--anchor takes one table, of the anchor's own kind, which is {joined[0].kind}."
            )
        if anchored and (positions(before.labels.items, new.items) >= 0).all():
            raise InputError(
                "Every item here has a published score already, so there is nothing to anchor. New clips "
                "need ids of their own. To update the old scores with more labels, use --add-to."
            )
        if at is None:
            joined.append(new)
        else:
            joined[at] = _joined_labels(joined[at], new, anchored=anchored)
    kept = ("items", "annotators", "subject", "formula", "baselines")
    given = {name: getattr(before, name) for name in kept} | told
    for noun, read in (("item", described_items), ("annotator", described_annotators)):
        if (name := f"{noun}s") in told:
            rows = pd.concat([read(told[name]), getattr(before, name)])
            given[name] = rows.groupby(noun, sort=False).first().reset_index()
    return read_study(joined, **given)


def _joined_labels(old: Labels, new: Labels, *, anchored: bool) -> Labels:
    """Both tables as one, on the old one's scales."""
    at = positions(old.attributes, new.attributes)
    if anchored and (at < 0).any():
        raise InputError(
            f"The anchor has no scale for {name_list(np.array(new.attributes, object)[at < 0])}. Its "
            f"attributes are {name_list(old.attributes, 12)}."
        )
    if old.ranking is None:
        _check_scales(old, new, at)
    new = new.select(~_copies(old, new, surely=not anchored))
    before, after = old.to_frame(), new.to_frame()
    if old.ranking is not None:
        after["ranking"] += before["ranking"].max() + 1
    table = pd.concat([before, after], join="inner", ignore_index=True)
    scales = {
        str(name): both
        for own in (new, old)
        for name, *both in zip(own.attributes, attribute_scales(own), grade_names(own), strict=True)
    }
    own = None if old.ranking is not None else {name: grades for name, (grades, _) in scales.items()}
    joined = make_labels(old.kind, table, scales=own, skipped=new.skipped)
    declared, each = old.declared, old.declared_scales
    if (at < 0).any() and any(own.declared or own.declared_scales for own in (old, new)):
        declared, each = None, tuple(scales[str(name)][1] for name in joined.attributes)
    joined = replace(joined, declared=declared, declared_scales=each, abstentions=new.abstentions)
    return replace(joined, sided=old.sided and new.sided, columns=joined_columns(old, new))


def _check_scales(old: Labels, new: Labels, places: np.ndarray) -> None:
    for at in np.flatnonzero(places >= 0):
        theirs, ours = ([*map(str, names)] for names in (grade_names(new)[at], grade_names(old)[places[at]]))
        used = [new.scale[code] for code in np.unique(new.answer[new.attribute == at])]
        declared = (new.declared_scales[at] if new.declared_scales else new.declared) is not None
        if (declared and theirs != ours) or (positions(attribute_scales(old)[places[at]], used) < 0).any():
            raise InputError(
                f"The earlier run has {str(new.attributes[at])!r} on the scale {name_list(ours, 12)}, and "
                f"this table on {name_list(theirs, 12)}. They must agree: if the first study never used a "
                "grade, fit it again with the whole --scale."
            )


def _copies(old: Labels, new: Labels, *, surely: bool) -> np.ndarray:
    """The new table's rows that are the old table's, as when a year's answers were added to the same file.

    Unless a repeated row is ``surely`` a copy, a few of them are taken for a second look at those items.
    """
    before, after, answer = old.to_frame(columns=True), new.to_frame(columns=True), ANSWER_COLUMN[old.kind]
    common = [name for name in before if name in after and name != "ranking"]

    def keys(table: pd.DataFrame) -> tuple[pd.MultiIndex, pd.MultiIndex]:
        text = table[common].astype(str)
        numbered = text.assign(repeat=text.groupby(list(text), dropna=False).cumcount())
        return pd.MultiIndex.from_frame(text.drop(columns=answer)), pd.MultiIndex.from_frame(numbered)

    (old_questions, old_rows), (new_questions, new_rows) = keys(before), keys(after)
    again, copies = old_questions.isin(new_questions), new_rows.isin(old_rows)
    copied = again.sum() >= min(_COPIED, len(before)) and old_rows[again].isin(new_rows).mean() >= 0.98
    copies &= surely or copied
    if new.ranking is not None:
        copies = pd.Series(copies).groupby(new.ranking).transform("all").to_numpy()
    if copies.any():
        warn(f"{copies.sum():,} rows repeat the earlier run's own labels exactly, and are counted once.")
    return copies


def advise_on_start(earlier: Labels, labels: Labels) -> None:
    """For ``start=``, which is often mistaken for an anchor, or for a way to add labels."""
    if labels.kind == "classes":
        return
    if (positions(earlier.items, labels.items) < 0).mean() > 0.5:
        warn(
            "Most of these items are not in the earlier fit. --from only gives the fit a start: the scores "
            "are centred on this table's items, and cannot be compared with the earlier ones. To score them "
            "on the earlier scale, use --anchor in its place."
        )
    elif len(labels) < len(earlier):
        warn(
            "This table has fewer labels than the earlier fit. --from only gives the fit a start, and that "
            "fit's labels are not used. To add these to them, use --add-to in its place."
        )
