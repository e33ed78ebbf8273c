"""Reading a table of judgements, in our layout or another tool's."""

import logging
import os
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import repeat

import numpy as np
import pandas as pd

from bayesgait.core._errors import name_list, warn
from bayesgait.core._labels import (
    ANSWER_COLUMN,
    DEFAULT_ANNOTATOR,
    DEFAULT_ATTRIBUTE,
    ITEM_COLUMNS,
    Labels,
    attribute_scales,
    grade_names,
)
from bayesgait.tables._answers import check_rankings, read_answers, unanswered
from bayesgait.tables._attribute_scales import Scales, StudyScales, labels_on_scales, parse_scales
from bayesgait.tables._doubts import warn_of_unused
from bayesgait.tables._file import read_table
from bayesgait.tables._layout import NoAnswersError, long_rows, other_columns, recognise
from bayesgait.tables._mapping import Roles, as_flags
from bayesgait.tables._reading import ROLES, DeclaredScale, Reading
from bayesgait.tables._scale import Scale
from bayesgait.tables._scale_doubts import check_order, warn_of_ranges
from bayesgait.tables._source import NOT_WANTED
from bayesgait.tables._spelling import fold, fold_class, item_ids, merge_twins, twins
from bayesgait.tables._store import is_store
from bayesgait.tables._stored_labels import read_store
from bayesgait.tables._table import Cells, Table, int_if_whole, map_cells
from bayesgait.tables._times import read_times

_UNREADABLE_TIMES = (
    "has gaps or dates that cannot be read in one way only. Write them as 2024-03-05 14:30:00."
)


def read_labels(
    source: str | os.PathLike[str] | pd.DataFrame | Labels,
    *,
    kind: str | None = None,
    scale: DeclaredScale | None = None,
    columns: Mapping[str, Hashable | None] | None = None,
    answers: str | Sequence[Hashable] | Mapping[str, Hashable] | None = None,
    wide: bool = False,
    survey: bool = False,
    counts: bool = False,
    where: Mapping[Hashable, Hashable | Iterable[Hashable]] | None = None,
    missing: Hashable | Iterable[Hashable] = (),
    winner_ids: bool = False,
    id_pattern: str | None = None,
    keep_case: bool = False,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Labels:
    """Read comparisons, ratings, classes or rankings. A table that could be read in two ways is refused.

    Parameters
    ----------
    source
        A CSV, TSV, .xlsx or JSON file, the store of ``bayesgait annotate``, or a DataFrame, whose ids
        keep their types. ``Labels`` are returned as they are.
    kind
        ``comparisons``, ``ratings``, ``classes`` or ``rankings``. By default the columns tell.
    scale
        The possible answers, lowest first: ``"1..7"``, ``"worse,same,better"`` or a sequence. In a
        comparison the highest means that the first item has most. A mapping gives attributes
        scales of their own, and its key None serves those that it does not name.
    columns
        The table's own name for any of ``item``, ``first``, ``second``, ``winner``, ``loser``, ``annotator``,
        ``attribute``, ``label``, ``rating``, ``rank``, ``choice``, ``ranking``, ``time`` and ``count``, the
        number of answers that a row stands for. None says that no column has that role.
    answers
        The columns that hold answers, one for each attribute, or a mapping from attribute to column.
    wide
        The table has one column for each annotator: all that have no other role, or ``answers``.
    survey
        The table has one row for each annotator and one column for each item.
    counts
        The table has one column for each answer, which holds the number of votes for it.
    where
        Keep only the rows that have this value, or one of these, in each of these columns.
    missing
        Values that stand for no answer, such as 99 or "cannot judge". They are counted in
        ``Labels.abstentions``.
    winner_ids
        A comparison's label is the id of the winning item. Needed only where ids look like grades.
    id_pattern
        A regular expression whose first group cuts an item's id out of a URL or a path. In a survey it
        picks the columns, and its groups ``item`` (or ``first`` and ``second``) and ``attribute`` split
        their names.
    keep_case
        Keep apart classes, annotators and attributes that differ only in case.
    sheet, encoding
        The workbook's sheet and the text's encoding, where they cannot be told.

    Raises
    ------
    InputError
        Names the file, the row, the cause, and the option that settles it.
    """
    reading = Reading(**{name: x for name, x in locals().items() if name != "source" and x is not None})
    if isinstance(source, Labels):
        reading.allow_only("kind", "scale", why="these labels have been read already")
        return source
    labels, _ = read_and_describe(source, reading, announce=not isinstance(source, pd.DataFrame))
    if unasked := {reason: count for reason, count in labels.skipped.items() if reason != NOT_WANTED}:
        name = "the DataFrame" if isinstance(source, pd.DataFrame) else source
        count = sum(labels.abstentions.get("annotator", {}).values())
        note = (
            f" For the {count:,} that declined to answer, `bayesgait inspect` lists the annotators and items."
        )
        warn(f"{name}: skipped {reasons(unasked)}.{note if count else ''}")
    return labels


def declared_scale(earlier: Labels, source: object) -> DeclaredScale | None:
    """The scale, or scales, on which to read more of a study's answers. A store knows its own."""
    if is_store(source):
        return None
    # The names keep the grades that they had, so that an old run's are never numbered anew.
    scales = map(Scale, grade_names(earlier), attribute_scales(earlier), repeat(earlier.kind != "classes"))
    if earlier.scales is None and earlier.declared_scales is None:
        return earlier.declared and next(scales)
    return StudyScales(zip(earlier.attributes, scales, strict=True))


def reasons(skipped: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in skipped.items())


def read_and_describe(
    source: object, reading: Reading, *, announce: bool = False
) -> tuple[Labels, dict[str, str]]:
    """The labels, and a few lines on how the table was read. ``announce`` logs a mapping of foreign names."""
    if is_store(source):
        return read_store(str(source), reading), {"Format": "annotation store"}
    roles = recognise(read_table(source, reading.named_columns, reading.sheet, reading.encoding), reading)
    table, spare = roles.table, roles.free()
    warn_of_unused(roles)
    labels, rows = _interpret(long_rows(roles), roles)
    foreign = not {table.header[at] for at in roles.used} <= set(ROLES)
    # What a survey tool records of its respondents, such as their addresses, has no place in a run.
    private = table.own if roles.layout == "survey" or table.tool == "Qualtrics" else ()
    others = [at for at in spare if at not in private]
    if labels.time is None:
        roles.at.pop("time", None)
    lines = {
        "Format": table.form + (f"; from {table.tool}" if table.tool else ""),
        "Mapping": as_flags(roles, others),
        **({"Not used": table.listed(spare)} if spare else {}),
    }
    if announce and foreign:
        logging.getLogger("bayesgait.tables").info("Reading %s with %s", table.name, lines["Mapping"])
    return replace(labels, columns=other_columns(table, others, rows)), lines


def _interpret(long: Table, roles: Roles) -> tuple[Labels, Cells]:
    """The labels in the long rows of a table, and the row of the table that each came from."""
    reading, kind = roles.reading, roles.kind
    if reading.winner_ids and (kind != "comparisons" or roles.has("winner")):
        long.fail("--winner-ids is for comparisons whose label names one of two items.")
    if reading.scale is not None and kind == "rankings":
        long.fail("--scale cannot be used with rankings, in which 1 is the item that has most.")
    scales, attributes = parse_scales(kind, reading.scale), long.get("attribute", DEFAULT_ATTRIBUTE)
    if roles.has("winner") and roles.answers:
        scales = scales.of_margins()
    if isinstance(reading.scale, StudyScales):
        scales = scales.as_spelt(attributes, long["label"])
    elif scales.named and len(long):
        scales.check_names(pd.unique(attributes), long.name)
    missing = set(map(fold_class, reading.missing_values)) - {""}
    blank = map_cells(long["label"], lambda cell: fold_class(cell) in missing, bool)
    declined = long.take(blank)
    for scale, rows in scales.groups(attributes):
        blank[rows] |= unanswered(long.keep(rows), kind, scale)
    long = long.skip(blank, "blank")
    if not len(long):
        skipped = reasons(long.skipped) or "none"
        raise NoAnswersError(f"{long.name}: it holds no answers (skipped: {skipped}).")
    labels = labels_on_scales(kind, _clean(long, roles, scales), scales, long.skipped)
    if kind != "rankings":
        warn_of_ranges(labels, long)
    if kind == "ratings" and reading.scale is None:
        check_order(labels, long, survey=roles.layout == "survey")
    abstentions = _count_abstentions(declined, labels, roles) if len(declined) else {}
    return replace(labels, abstentions=abstentions, sided=roles.sided), long["row"]


def _count_abstentions(table: Table, labels: Labels, roles: Roles) -> dict[str, dict[str, int]]:
    """Count rows by annotator, item and attribute: spelt as in ``labels``, and commonest first."""
    pattern, sides = roles.item_pattern, ITEM_COLUMNS[roles.kind]
    spelling = str if roles.reading.keep_case else fold

    def count(ids: Iterable[Hashable], known: Iterable[Hashable] = ()) -> dict[str, int]:
        usual = {spelling(name): name for name in known}
        names = (str(usual.get(spelling(name), name)) or DEFAULT_ANNOTATOR for name in map(int_if_whole, ids))
        return dict(Counter(sorted(names)).most_common())

    return {
        "annotator": count(table.get("annotator"), labels.annotators),
        "item": count(np.concatenate([item_ids(table.keep(table[s] != ""), s, pattern) for s in sides])),
        "attribute": count(table.get("attribute", DEFAULT_ATTRIBUTE), labels.attributes),
    }


def _clean(table: Table, roles: Roles, scales: Scales) -> pd.DataFrame:
    """The table that `make_labels` takes, from long rows that all have an answer."""
    reading = roles.reading
    clean = {role: item_ids(table, role, roles.item_pattern) for role in ITEM_COLUMNS[roles.kind]}
    if not reading.keep_case and (groups := twins(np.concatenate(list(clean.values())), fold_class)):
        table.warn(f"{name_list(groups[0])} look alike but are read as different items.")
    for role in filter(table.is_filled, ("annotator", "attribute")):
        ids = table.ids(table[role], role)
        clean[role] = ids if reading.keep_case else merge_twins(ids, table.name, role)
    given = table["label"]
    if roles.kind == "comparisons" and roles.item_pattern:
        # A winner may be named by the whole URL, or by the id cut out of it.
        for role in ("first", "second"):
            given = np.where(given == table[role], clean[role], given)
    answered = replace(table, header=[*clean, "label"], columns=[*clean.values(), given])
    answers = np.empty(len(table), dtype=object)
    for scale, rows in scales.groups(table.get("attribute", DEFAULT_ATTRIBUTE)):
        answers[rows] = read_answers(answered.keep(rows), roles, scale)
    if not roles.sided:
        answers = answers * _alternate_sides(clean)
    frame = pd.DataFrame(clean | {ANSWER_COLUMN[roles.kind]: answers}, dtype=object)
    if roles.kind == "rankings":
        frame["ranking"] = table.ids(table["ranking"], "ranking") if "ranking" in table.header else 0
        check_rankings(table, frame, delimited="ranking" in {*table.header, *reading.columns})
    if table.is_filled("time"):
        if (times := read_times(table["time"])) is not None:
            frame["time"] = times
        elif reading.names("time"):
            table.fail(f"the time column {_UNREADABLE_TIMES}")
        else:
            table.warn(f"the time column is ignored, because it {_UNREADABLE_TIMES}")
    return frame


def _alternate_sides(clean: dict[str, Cells]) -> np.ndarray:
    """Swap the sides of every other row. Were the winner always first, all would seem to favour that side."""
    order = np.lexsort([map_cells(cells, str).astype(str) for cells in clean.values()])
    swap = np.argsort(order) % 2 == 1
    first, second = clean["first"], clean["second"]
    clean["first"], clean["second"] = np.where(swap, second, first), np.where(swap, first, second)
    return np.where(swap, -1, 1)
