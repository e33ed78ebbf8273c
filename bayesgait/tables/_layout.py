"""From a table in any layout to one with a row for each answer, under our own column names."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import Index
from bayesgait.core._labels import ITEM_COLUMNS
from bayesgait.tables._attribute_scales import declared_answers
from bayesgait.tables._headers import ANSWER_NAMES, bare, key
from bayesgait.tables._limits import MAX_ROWS
from bayesgait.tables._numbers import number
from bayesgait.tables._platforms import Export, recognise, unusable, unwrap
from bayesgait.tables._reading import Reading, as_texts
from bayesgait.tables._roles import Roles, find_item_columns, find_roles
from bayesgait.tables._sheets import check_header, without_summary_rows
from bayesgait.tables._spelling import fold_class
from bayesgait.tables._survey_roles import find_survey_roles
from bayesgait.tables._surveys import Survey, recognise_survey, warn_if_transposed
from bayesgait.tables._table import Cells, Table, map_cells
from bayesgait.tables._trial_logs import read_trial_log
from bayesgait.tables._unused import warn_of_unused

NOT_WANTED = "left out by --where"


class NoAnswersError(InputError):
    """A table is in order, but nobody has answered yet."""


@dataclass(frozen=True)
class Layout:
    """A table as it was understood.

    ``answers`` has a row for each answer. ``reading`` holds the options that are still to be applied.
    """

    table: Table
    roles: Roles
    answers: Table
    reading: Reading
    spare: list[int]

    @property
    def names(self) -> list[str]:
        """The table's own names for the first item, the second, and the answers."""
        at = self.roles.at
        sides = [bare(self.table.header[at[role]]) if role in at else role for role in ("first", "second")]
        return [*sides, bare(self.table.header[self.roles.answers[0].at]) if self.roles.answers else ""]


def find_layout(table: Table, reading: Reading, skipped: Counter[str]) -> Layout:
    """Recognise the layout, and count in ``skipped`` the rows that hold no usable answer."""
    known = declared_answers(reading.scale)
    table = table.skip(table.repeated_header(), "repeating the header", skipped)
    had_rows = len(table) > 0
    table, survey = recognise_survey(table, skipped)
    if survey.tool is None:
        check_header(table, reading.named_columns, known, grid=reading.wide or reading.survey)
    table, export = (table, None) if reading.survey else recognise(table, reading)
    table = select_rows(table, reading, skipped)
    if export is None and not reading.survey and not reading.wide:
        table, export = read_trial_log(table, reading, skipped)
    if _is_survey(table, survey, export, reading):
        if table.header and key(table.header[0]):
            table = without_summary_rows(table, 0, list(range(1, len(table.header))), skipped)
        roles = find_survey_roles(table, survey, reading, known)
        table = replace(
            table, form=f"{table.form}; {survey.tool or 'a'} survey, with a row for each annotator"
        )
        reading = replace(reading, survey=True, id_pattern=None)
    else:
        if reading.wide and survey.tool in ("REDCap", "Qualtrics"):
            # Here the records are the items, and the tool's own columns are no annotators.
            named = {0, *map(table.named, reading.named_columns), *find_item_columns(table, None, reading)}
            table, survey = table.replace_columns(survey.own - named, {}), Survey(None, [], set())
        if reading.wide and len(ids := find_item_columns(table, export, reading)) == 1:
            others = [at for at in range(len(table.header)) if at not in ids]
            table = without_summary_rows(table, ids[0], others, skipped)
        roles = find_roles(table, export or _respondents(table, survey), reading, answered=True)
        if reading.wide and roles.kind != "comparisons":
            warn_if_transposed(table, roles.at.get("item"), [column.at for column in roles.answers])
    if not had_rows:
        raise NoAnswersError(f"{table.name}: it has a header but no rows.")
    table = _usable(table, export, skipped)
    warn_of_unused(table, roles, reading, survey.own if survey.tool or reading.survey else ())
    spare = sorted(set(range(len(table.header))) - roles.used - set(survey.own if survey.tool else ()))
    return Layout(table, roles, _one_answer_per_row(table, roles, reading), reading, spare)


def select_rows(table: Table, reading: Reading, skipped: Counter[str]) -> Table:
    """The rows that ``--where`` keeps: those that have, in each of its columns, one of the values."""
    kept = np.ones(len(table), dtype=bool)
    for name, values in (reading.where or {}).items():
        cells = table.columns[table.named(name)]
        texts = map_cells(cells, fold_class)
        wanted = {fold_class(value): value for value in as_texts(values) or [""]}
        if len(table) and (absent := set(wanted) - set(texts)):
            table.fail(
                f"--where: no row has {name_list(wanted[text] for text in sorted(absent))} in the column "
                f"{name!r}. Its values are {name_list((str(cell)[:60] for cell in pd.unique(cells)), 12)}."
            )
        kept &= map_cells(texts, wanted.__contains__, bool)
    return table.skip(~kept, NOT_WANTED, skipped)


def _is_survey(table: Table, survey: Survey, export: Export | None, reading: Reading) -> bool:
    """A survey tool's export is read as a survey, unless some column holds the items."""
    if reading.survey or survey.tool is None or export is not None or reading.wide:
        return reading.survey
    answer_names = ANSWER_NAMES - {"score"}  # Google Forms gives a quiz its Score.
    one_answer = len(reading.answer_columns) < 2 and (
        reading.names_answers or bool(answer_names & set(map(key, table.header)))
    )
    # With no column of answers, walk1 and walk2 are two items and not a pair.
    return not one_answer and not reading.item_columns and len(find_item_columns(table, None, reading)) != 1


def _respondents(table: Table, survey: Survey) -> Export | None:
    """Where Qualtrics asks each respondent about one item, the response is the annotator."""
    keys = [key(name) for name in table.header]
    if survey.tool != "Qualtrics" or "responseid" not in keys:
        return None
    return Export(list(range(len(keys))), [], {"annotator": keys.index("responseid")})


def _usable(table: Table, export: Export | None, skipped: Counter[str]) -> Table:
    ruled_out = np.zeros(len(table), dtype=bool)
    for reason, rows in unusable(table, export):
        skipped[reason] += int((rows & ~ruled_out).sum())
        ruled_out |= rows
    return table.keep(~ruled_out)


def _one_answer_per_row(table: Table, roles: Roles, reading: Reading) -> Table:
    """A table under our own column names, with the answers of all columns in ``label``."""
    cells = {role: table.columns[at] for role, at in roles.at.items()}
    if reading.survey and "annotator" not in cells and "annotator" not in (reading.columns or ()):
        cells["annotator"] = _row_ids(table)
    elif reading.wide and ITEM_COLUMNS[roles.kind][0] not in cells:
        cells["item"] = _row_ids(table)
        if table.unit != "index":
            warn(f"{table.name} has no item column, so its rows are the items 1 to {len(table):,}.")
    answers = [table.columns[column.at] for column in roles.answers] or [np.full(len(table), 1, dtype=object)]
    kept = [np.flatnonzero(column != "") if roles.grid else np.arange(len(table)) for column in answers]
    rows = np.concatenate(kept)
    order = np.argsort(rows, kind="stable")
    if "count" in cells:
        order = order.repeat(_counts(table, cells.pop("count"), rows[order]))
    cells = {role: column[rows[order]] for role, column in cells.items()}
    cells["row"] = rows[order]
    for role in roles.answers[0].ids if roles.answers else ():
        names = np.fromiter((column.ids[role] for column in roles.answers), object)
        cells[role] = names.repeat([len(at) for at in kept])[order]
    table = replace(table, numbers=table.numbers[rows[order]])
    given = np.concatenate([column[at] for column, at in zip(answers, kept, strict=True)])
    cells["label"] = unwrap(table, given[order])
    return replace(table, header=list(cells), columns=list(cells.values()))


def _counts(table: Table, cells: Cells, rows: Index) -> Index:
    """How many times each of the ``rows`` stands in a table of tallies."""
    counts = map_cells(cells, number, float)
    table.refuse(~((counts % 1 == 0) & (counts >= 0)), "the count {} is not a whole number from 0 up.", cells)
    thousands = map_cells(cells, lambda cell: bool(re.fullmatch(r"[1-9]\d{0,2}[.,]000", str(cell))), bool)
    table.refuse(thousands, "the count {} may be in thousands. Write it with digits alone.", cells)
    if counts[rows].sum() > MAX_ROWS:
        table.fail(f"its counts add up to more than {MAX_ROWS:,} answers, which is the limit.")
    return counts[rows].astype(np.int64)


def _row_ids(table: Table) -> Cells:
    """Ids for rows that have none: a DataFrame's index, or the rows counted from 1."""
    if table.unit == "index":
        return table.numbers.astype(object)
    return np.array([str(row) for row in range(1, len(table) + 1)], dtype=object)
