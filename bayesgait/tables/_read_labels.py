"""Reading a table of judgements, in our layout or another tool's."""

import os
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import Ids
from bayesgait.core._labels import ANSWER_COLUMN, ITEM_COLUMNS, Labels, make_labels
from bayesgait.tables._answers import blank_answers, read_classes, read_comparisons, read_ratings
from bayesgait.tables._platforms import bare, recognise, unusable, unwrap
from bayesgait.tables._reading import Reading
from bayesgait.tables._roles import Roles, find_roles, item_ids
from bayesgait.tables._scale import Scale, parse_scale
from bayesgait.tables._spelling import fold_class, merge_twins, twins
from bayesgait.tables._store import Store, is_store
from bayesgait.tables._table import Cells, Mask, Table, map_cells, read_table
from bayesgait.tables._times import read_times


def read_labels(
    source: str | os.PathLike[str] | pd.DataFrame | Labels,
    *,
    kind: str | None = None,
    scale: str | Iterable[Hashable] | None = None,
    columns: Mapping[str, Hashable | None] | None = None,
    answers: str | Sequence[Hashable] | Mapping[str, Hashable] | None = None,
    wide: bool = False,
    missing: Hashable | Iterable[Hashable] = (),
    winner_ids: bool = False,
    id_pattern: str | None = None,
    keep_case: bool = False,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Labels:
    """Read comparisons, ratings or classes. A table that could be read in two ways is refused.

    Parameters
    ----------
    source
        A CSV, TSV, .xlsx or JSON file, the store of ``bayesgait annotate``, or a DataFrame, whose ids
        keep their types. ``Labels`` are returned as they are.
    kind
        ``comparisons``, ``ratings`` or ``classes``. By default the columns tell.
    scale
        The possible answers, lowest first: ``"1..7"``, ``"worse,same,better"`` or a sequence. In a
        comparison the highest means that the first item has most.
    columns
        The table's own name for any of ``first``, ``second``, ``item``, ``annotator``, ``attribute``,
        ``label``, ``rating`` and ``time``. None says that no column has that role.
    answers
        The columns that hold answers, one for each attribute, or a mapping from attribute to column.
    wide
        The table has one column for each annotator: all that have no other role, or ``answers``.
    missing
        Values that stand for no answer, such as -1 or 99.
    winner_ids
        A comparison's label is the id of the winning item. Needed only where ids look like grades.
    id_pattern
        A regular expression whose first group cuts an item's id out of a URL or a path.
    keep_case
        Keep apart classes, annotators and attributes that differ only in case.
    sheet, encoding
        The workbook's sheet and the text's encoding, where they cannot be told.

    Raises
    ------
    InputError
        Names the file, the row, the cause, and the option that settles it.
    """
    if isinstance(source, Labels):
        return source
    reading = Reading(
        kind=kind,
        scale=scale,
        columns=columns,
        answers=answers,
        wide=wide,
        missing=missing,
        winner_ids=winner_ids,
        id_pattern=id_pattern,
        keep_case=keep_case,
        sheet=sheet,
        encoding=encoding,
    )
    labels, _ = read_and_describe(source, reading)
    if labels.skipped:
        name = "the DataFrame" if isinstance(source, pd.DataFrame) else source
        warn(f"{name}: skipped {reasons(labels.skipped)}.")
    return labels


def declared_scale(earlier: Labels, source: object) -> Ids | None:
    """The scale on which to read more of a study's answers. A store knows its own."""
    return None if is_store(source) else earlier.declared


def reasons(skipped: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in skipped.items())


def read_and_describe(source: object, reading: Reading) -> tuple[Labels, dict[str, str]]:
    """The labels, and a few lines on how the table was read."""
    if is_store(source):
        return _from_store(str(source), reading), {"Format": "annotation store"}
    table = read_table(source, named=reading.named_columns, sheet=reading.sheet, encoding=reading.encoding)
    skipped: Counter[str] = Counter()
    table, export = recognise(_skip(table, table.repeated_header(), "repeating the header", skipped))
    roles = find_roles(table, export, reading, answered=True)
    if not len(table):
        table.fail("it has a header but no rows.")
    ruled_out = np.zeros(len(table), dtype=bool)
    for reason, rows in unusable(table, export):
        skipped[reason] += int((rows & ~ruled_out).sum())
        ruled_out |= rows
    scale = None if reading.scale is None else parse_scale(roles.kind, reading.scale)
    long = _one_answer_per_row(table.keep(~ruled_out), roles, reading)
    cells = dict(zip(long.header, long.columns, strict=True))
    sides = [cells[role] for role in ITEM_COLUMNS[roles.kind]]
    long = _skip(long, blank_answers(cells["label"], roles.kind, scale, reading, sides), "blank", skipped)
    if not len(long):
        table.fail(f"it holds no answers (skipped: {reasons(+skipped) or 'none'}).")
    names = [bare(table.header[roles.at[role]]) for role in ("first", "second") if role in roles.at]
    names.append(bare(table.header[roles.answers[0][1]]) if roles.answers else "")
    frame = _interpret(long, roles, names, scale, reading)
    labels = make_labels(roles.kind, frame, scale=scale.grades if scale else None, skipped=+skipped)
    return replace(labels, declared=scale.names if scale else None), _account(table, roles, scale)


def _from_store(path: str, reading: Reading) -> Labels:
    store = Store(path)
    study, table, skipped = store.study, store.answers(), store.skipped()
    if reading.kind not in (None, study.kind):
        raise InputError(f"{path}: this study holds {study.kind}, not {reading.kind}.")
    if table.empty:
        raise InputError(f"{path}: this study has no answers yet.")
    scale = parse_scale(study.kind, study.grades if reading.scale is None else reading.scale)
    column = ANSWER_COLUMN[study.kind]
    given = table[column].to_numpy(object)
    if study.kind != "classes":
        # Stored answers are grades already, so a declared scale only says which grades there are.
        scale = replace(scale, names=scale.grades)
    places = scale.places(given)
    if (places < 0).any():
        raise InputError(
            f"{path}: {name_list(pd.unique(given[places < 0]))} is not on the scale "
            f"{name_list(scale.names, 12)}."
        )
    table[column] = np.fromiter(scale.grades, object)[places]
    table["time"] = read_times(table["time"].to_numpy(object))
    return make_labels(
        study.kind, table, scale=scale.grades, skipped={"passed over": skipped} if skipped else {}
    )


def _skip(table: Table, rows: Mask, reason: str, skipped: Counter[str]) -> Table:
    skipped[reason] += int(rows.sum())
    return table.keep(~rows)


def _one_answer_per_row(table: Table, roles: Roles, reading: Reading) -> Table:
    """A table under our own column names, with the answers of all columns in ``label``."""
    cells = {role: table.columns[at] for role, at in roles.at.items()}
    if reading.wide and roles.kind != "comparisons" and "item" not in cells:
        cells["item"] = _row_ids(table, reading)
    if roles.winner_first:
        cells["label"] = np.full(len(table), 1, dtype=object)
        return replace(table, header=list(cells), columns=list(cells.values()))
    answers = [table.columns[at] for _, at in roles.answers]
    # The gaps of a wide sheet are questions that nobody asked, not answers that are missing.
    kept = [np.flatnonzero(column != "") if reading.wide else np.arange(len(table)) for column in answers]
    rows = np.concatenate(kept)
    order = np.argsort(rows, kind="stable")
    cells = {role: column[rows[order]] for role, column in cells.items()}
    if roles.answers[0][0] is not None:
        names = np.fromiter((name for name, _ in roles.answers), object)
        cells["annotator" if reading.wide else "attribute"] = names.repeat([len(at) for at in kept])[order]
    table = replace(table, numbers=table.numbers[rows[order]])
    cells["label"] = unwrap(
        table, np.concatenate([column[at] for column, at in zip(answers, kept, strict=True)])[order]
    )
    return replace(table, header=list(cells), columns=list(cells.values()))


def _row_ids(table: Table, reading: Reading) -> Cells:
    """Ids for a wide sheet that has none: a DataFrame's index, or the rows counted from 1."""
    if not reading.answer_columns and len(pd.unique(table.columns[0])) == len(table):
        table.fail(
            f"the column {table.listed([0])} looks like ids. If it is, pass --column item=NAME; "
            "if not, name each annotator's column with --answers."
        )
    if table.unit == "index":
        return table.numbers.astype(object)
    warn(f"{table.name} has no item column, so its rows are the items 1 to {len(table):,}.")
    return np.array([str(row) for row in range(1, len(table) + 1)], dtype=object)


def _interpret(
    table: Table, roles: Roles, names: list[str], scale: Scale | None, reading: Reading
) -> pd.DataFrame:
    """The clean table that `make_labels` takes."""
    cells = dict(zip(map(str, table.header), table.columns, strict=True))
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
    if roles.winner_first:
        answers = _alternate_sides(clean)
    elif roles.kind == "comparisons":
        # A winner may be named by the whole URL, or by the id cut out of it.
        if reading.id_pattern:
            for role in ("first", "second"):
                given = np.where(given == cells[role], clean[role], given)
        answers = read_comparisons(table, given, sides, names, scale, reading)
    elif roles.kind == "ratings":
        answers = read_ratings(table, given, sides[0], scale)
    else:
        answers = read_classes(table, given, sides[0], scale, reading)
    frame = pd.DataFrame(clean | {ANSWER_COLUMN[roles.kind]: answers}, dtype=object)
    if "time" in cells and (cells["time"] != "").any():
        if (times := read_times(cells["time"])) is not None:
            frame["time"] = times
        else:
            warn(
                f"{table.name}: the time column is ignored, because it has gaps or dates that cannot be read "
                "in one way only. Write them as 2024-03-05 14:30:00."
            )
    return frame


def _alternate_sides(clean: dict[str, Cells]) -> np.ndarray:
    """Put every other winner second. Were it always first, everyone would seem just to favour that side."""
    order = np.lexsort([map_cells(cells, str).astype(str) for cells in clean.values()])
    swap = np.argsort(order) % 2 == 1
    first, second = clean["first"], clean["second"]
    clean["first"], clean["second"] = np.where(swap, second, first), np.where(swap, first, second)
    return np.where(swap, -1, 1)


def _account(table: Table, roles: Roles, scale: Scale | None) -> dict[str, str]:
    answers = [at for _, at in roles.answers]
    parts = [
        f"{role} = {table.listed([at])}" for role, at in sorted(roles.at.items(), key=lambda entry: entry[1])
    ]
    parts += [f"answers = {table.listed(answers)}"] if answers else []
    lines = {"Format": table.form, "Columns": ", ".join(parts)}
    if unused := sorted(set(range(len(table.header))) - {*roles.at.values(), *answers}):
        lines["Not used"] = table.listed(unused)
    if scale and [str(name) for name in scale.names] != [str(grade) for grade in scale.grades]:
        lines["Grades"] = ", ".join(
            f"{name!r} = {grade}" for name, grade in zip(scale.names, scale.grades, strict=True)
        )
    return lines
