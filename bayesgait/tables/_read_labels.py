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
from bayesgait.tables import _answers
from bayesgait.tables._attribute_scales import (
    Scales,
    StudyScales,
    labels_on_scales,
    parse_scales,
    warn_of_ranges,
)
from bayesgait.tables._code_order import check_order
from bayesgait.tables._doubts import warn_of_unused
from bayesgait.tables._headers import bare
from bayesgait.tables._layout import NoAnswersError, long_rows, recognise
from bayesgait.tables._mapping import Roles, as_flags
from bayesgait.tables._other_columns import other_columns
from bayesgait.tables._rankings import read_ranks, unanswered
from bayesgait.tables._reading import ROLES, DeclaredScale, Reading
from bayesgait.tables._roles import item_ids
from bayesgait.tables._scale import Scale
from bayesgait.tables._source import NOT_WANTED
from bayesgait.tables._spelling import fold, fold_class, merge_twins, twins
from bayesgait.tables._store import is_store
from bayesgait.tables._stored_labels import read_store
from bayesgait.tables._table import Cells, Table, int_if_whole, map_cells, read_table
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
    reading = Reading(**{name: value for name, value in locals().items() if name != "source"})
    if isinstance(source, Labels):
        reading.allow_only("kind", "scale", why="these labels have been read already")
        return source
    labels, _ = read_and_describe(source, reading, announce=not isinstance(source, pd.DataFrame))
    if unasked := {reason: count for reason, count in labels.skipped.items() if reason != NOT_WANTED}:
        name = "the DataFrame" if isinstance(source, pd.DataFrame) else source
        warn(f"{name}: skipped {reasons(unasked)}.{_abstention_note(labels)}")
    return labels


def _abstention_note(labels: Labels) -> str:
    if not labels.abstentions:
        return ""
    count = sum(labels.abstentions["annotator"].values())
    return f" For the {count:,} that declined to answer, `bayesgait inspect` lists the annotators and items."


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
    table = read_table(source, named=reading.named_columns, sheet=reading.sheet, encoding=reading.encoding)
    skipped: Counter[str] = Counter()
    found, roles = recognise(table, reading, skipped)
    table, used = found.table, roles.used
    spare = [at for at in range(len(table.header)) if at not in used]
    warn_of_unused(found, roles, reading, spare)
    # A survey's pattern has been used on its columns' names.
    rest = replace(reading, id_pattern=None, survey=True) if roles.layout == "survey" else reading
    labels, rows = _read_answers(long_rows(table, roles, reading), table, roles, rest, skipped)
    # What a survey tool records of its respondents, such as their addresses, has no place in a run.
    private = found.own if roles.layout == "survey" or found.tool == "Qualtrics" else ()
    others = [at for at in spare if at not in private]
    if labels.time is None:
        roles = replace(roles, at={role: at for role, at in roles.at.items() if role != "time"})
    lines = {
        "Format": table.form + (f"; from {found.tool}" if found.tool else ""),
        "Mapping": as_flags(table, roles, reading, others),
        **({"Not used": table.listed(spare)} if spare else {}),
    }
    if announce and not {table.header[at] for at in used} <= set(ROLES):
        logging.getLogger("bayesgait.tables").info("Reading %s with %s", table.name, lines["Mapping"])
    return replace(labels, columns=other_columns(table, others, rows)), lines


def _read_answers(
    long: Table, table: Table, roles: Roles, reading: Reading, skipped: Counter[str]
) -> tuple[Labels, Cells]:
    """The labels in the ``long`` rows of a table, and the row of the table that each came from."""
    if reading.winner_ids and (roles.kind != "comparisons" or "winner" in roles.at):
        table.fail("--winner-ids is for comparisons whose label names one of two items.")
    if reading.scale is not None and roles.kind == "rankings":
        table.fail("--scale cannot be used with rankings, in which 1 is the item that has most.")
    scales = parse_scales(roles.kind, reading.scale)
    if "winner" in roles.at and roles.answers:
        scales = scales.of_margins()
    cells = long.by_name()
    if isinstance(reading.scale, StudyScales):
        scales = scales.as_spelt(_attributes(long), cells["label"])
    elif scales.named and len(long):
        scales.check_names(pd.unique(_attributes(long)), table.name)
    blank = _answers.abstained(cells["label"], reading)
    declined = long.keep(blank.copy())
    for scale, rows in scales.groups(_attributes(long)):
        sides = [cells[role][rows] for role in ITEM_COLUMNS[roles.kind]]
        if roles.kind == "rankings":
            blank |= unanswered(long)
        else:
            blank[rows] |= _answers.blank_answers(cells["label"][rows], roles.kind, scale, sides)
    long = long.skip(blank, "blank", skipped)
    if not len(long):
        raise NoAnswersError(f"{table.name}: it holds no answers (skipped: {reasons(+skipped) or 'none'}).")
    labels = labels_on_scales(roles.kind, _interpret(long, table, roles, scales, reading), scales, +skipped)
    if roles.kind != "rankings":
        warn_of_ranges(labels, table.name)
    if roles.kind == "ratings" and reading.scale is None:
        check_order(labels, table, survey=reading.survey)
    abstentions = _count_abstentions(declined, labels, reading)
    return replace(labels, abstentions=abstentions, sided=roles.sided), long.by_name()["row"]


def _attributes(table: Table) -> Cells:
    cells = table.by_name().get("attribute")
    if cells is None or (cells == "").all():
        return np.full(len(table), DEFAULT_ATTRIBUTE, dtype=object)
    return cells


def _count_abstentions(table: Table, labels: Labels, reading: Reading) -> dict[str, dict[str, int]]:
    """Count rows by annotator, item and attribute: spelt as in ``labels``, and commonest first."""
    if not len(table):
        return {}
    cells = table.by_name()
    sides = [
        item_ids(table.keep(cells[role] != ""), cells[role][cells[role] != ""], role, reading.id_pattern)
        for role in ITEM_COLUMNS[labels.kind]
    ]
    spelling = str if reading.keep_case else fold

    def count(ids: Iterable[Hashable], known: Iterable[Hashable] = ()) -> dict[str, int]:
        usual = {spelling(name): name for name in known}
        counts: Counter[str] = Counter()
        for name, rows in Counter(ids).items():
            name = int_if_whole(name)
            counts[str(usual.get(spelling(name), name)) or DEFAULT_ANNOTATOR] += rows
        return dict(sorted(counts.items(), key=lambda entry: (-entry[1], entry[0])))

    return {
        "annotator": count(cells.get("annotator", [""] * len(table)), labels.annotators),
        "item": count(np.concatenate(sides)),
        "attribute": count(_attributes(table), labels.attributes),
    }


def _interpret(table: Table, given_as: Table, roles: Roles, scales: Scales, reading: Reading) -> pd.DataFrame:
    """The clean table that `make_labels` takes, from the long rows of the table ``given_as``."""
    cells = table.by_name()
    clean = {
        role: item_ids(table, cells[role], role, reading.id_pattern) for role in ITEM_COLUMNS[roles.kind]
    }
    sides = list(clean.values())
    if not reading.keep_case and (groups := twins(np.concatenate(sides), fold_class)):
        warn(f"{table.name}: {name_list(groups[0])} look alike but are read as different items.")
    for role in ("annotator", "attribute"):
        if role in cells and (cells[role] != "").any():
            ids = table.ids(cells[role], role)
            clean[role] = ids if reading.keep_case else merge_twins(ids, table.name, role)
    given = cells["label"]
    if roles.kind == "comparisons" and reading.id_pattern:
        # A winner may be named by the whole URL, or by the id cut out of it.
        for role in ("first", "second"):
            given = np.where(given == cells[role], clean[role], given)
    places = [roles.at.get("first"), roles.at.get("second"), roles.answers[0].at if roles.answers else None]
    names = ["" if at is None else bare(given_as.header[at]) for at in places]
    answers = np.empty(len(table), dtype=object)
    for scale, rows in scales.groups(_attributes(table)):
        part, items = table.keep(rows), [side[rows] for side in sides]
        if "winner" in roles.at:
            answers[rows] = _answers.read_margins(part, given[rows], scale) if roles.answers else 1
        elif roles.kind == "comparisons":
            answers[rows] = _answers.read_comparisons(part, given[rows], items, names, scale, reading)
        elif roles.kind == "ratings":
            answers[rows] = _answers.read_ratings(part, given[rows], items[0], scale)
        elif roles.kind == "classes":
            answers[rows] = _answers.read_classes(part, given[rows], items[0], scale, reading)
    if not roles.sided:
        answers = answers * _alternate_sides(clean)
    frame = pd.DataFrame(clean | {ANSWER_COLUMN[roles.kind]: answers}, dtype=object)
    if roles.kind == "rankings":
        frame = read_ranks(table, frame, delimited="ranking" in {*cells, *(reading.columns or ())})
    if "time" in cells and (cells["time"] != "").any():
        if (times := read_times(cells["time"])) is not None:
            frame["time"] = times
        elif (reading.columns or {}).get("time"):
            table.fail(f"the time column {_UNREADABLE_TIMES}")
        else:
            warn(f"{table.name}: the time column is ignored, because it {_UNREADABLE_TIMES}")
    return frame


def _alternate_sides(clean: dict[str, Cells]) -> np.ndarray:
    """Swap the sides of every other row. Were the winner always first, all would seem to favour that side."""
    order = np.lexsort([map_cells(cells, str).astype(str) for cells in clean.values()])
    swap = np.argsort(order) % 2 == 1
    first, second = clean["first"], clean["second"]
    clean["first"], clean["second"] = np.where(swap, second, first), np.where(swap, first, second)
    return np.where(swap, -1, 1)
