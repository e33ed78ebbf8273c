"""Surveys: a row for each annotator and a column for each item, among the survey tool's own columns."""

import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from bayesgait.core._errors import warn
from bayesgait.tables._headers import key, words
from bayesgait.tables._numbers import NO_NUMBER, number
from bayesgait.tables._spelling import fold_class
from bayesgait.tables._table import Table, map_cells

# Google Forms names its first column in the owner's language.
_TIMESTAMPS = {
    *("timestamp", "zeitstempel", "horodateur", "marcatemporal", "carimbodedatahora", "tijdstempel"),
    *("informazionicronologiche", "tidsstämpel", "tidsstempel", "aikaleima", "sygnaturaczasowa"),
    *("отметкавремени", "タイムスタンプ", "时间戳记", "타임스탬프"),
}
_RESPONDENTS = (
    *("responseid", "recordid", "respondentid", "respondent", "participantid", "participant"),
    *("subjectid", "subject", "prolificpid", "emailaddress", "username", "email", "id", "name", "yourname"),
)
_BOOKKEEPING = {
    *("startdate", "enddate", "status", "ipaddress", "progress", "durationinseconds", "finished"),
    *("recordeddate", "externalreference", "externaldatareference", "locationlatitude", "locationlongitude"),
    *("distributionchannel", "userlanguage", "responseset", "locationaccuracy", "sessionid", "studyid"),
    *("complete", "surveytimestamp", "surveyidentifier", "eventname", "repeatinstrument", "repeatinstance"),
    *("dataaccessgroup", "starttime", "completiontime", "lastmodifiedtime", "score", "totalscore"),
    *_TIMESTAMPS,
    *_RESPONDENTS,
}
_BOOKKEEPING_FORMS = re.compile(
    r"^(Recipient[A-Z]|Q_[A-Z][A-Za-z]|redcap_|SC\d+$)|(?i:_(complete|timestamp)$)|_DO(_|$)|\[(Score|Feedback)\]$"
    r"|_(First Click|Last Click|Page Submit|Click Count|Browser|Version|Operating System|Resolution)$"
)
_REDCAP = re.compile(r"^redcap_|_complete$|^complete\?$", re.IGNORECASE)
# How Google Forms and Qualtrics name the rows of a grid of questions.
_GRID_ROW = re.compile(r"\s*\[[^\]]*\]$| - .*$")
_ABOUT_THE_RESPONDENT = {
    *(
        "age",
        "old",
        "gender",
        "sex",
        "consent",
        "experience",
        "years",
        "education",
        "profession",
        "occupation",
    ),
    *("country", "language", "comment", "comments", "feedback", "attention", "condition", "group", "site"),
}
_ITEM_WORDS = {"item", "video", "clip", "walk", "stimulus", "image", "file", "patient"}
_ANNOTATOR_WORDS = {"rater", "annotator", "judge", "observer", "coder", "reader", "assessor", "expert"}
# Qualtrics exports a response's type as a word or as a code.
_NOT_RESPONSES = {
    "preview": ("surveypreview", "surveytest", "offlinesurveypreview", "1", "2", "17"),
    "spam": ("spam", "surveypreviewspam", "importedspam", "8", "9", "12"),
}


@dataclass(frozen=True)
class Survey:
    """What a survey tool's export says of its columns.

    ``tool`` is None if the table has no tool's marks. ``wordings`` are the questions as they were put,
    and ``own`` the columns that the tool filled in by itself.
    """

    tool: str | None
    wordings: list[str]
    own: set[int]

    def form_of(self, at: int) -> str:
        """A column's wording with 0 for each number. Columns of one form put one question."""
        return re.sub(r"\d+", "0", self.wordings[at])


def recognise_survey(table: Table, skipped: Counter[str]) -> tuple[Table, Survey]:
    """The table without Qualtrics' further header rows, previews and spam, and what is known of it."""
    keys = [key(name) for name in table.header]
    wordings = [str(name) for name in table.header]
    own = {
        at for at, name in enumerate(wordings) if keys[at] in _BOOKKEEPING or _BOOKKEEPING_FORMS.search(name)
    }
    first = table.columns[0] if keys else np.empty(0, dtype=object)
    codes = map_cells(first[:2], lambda cell: '"ImportId"' in str(cell), bool)
    if not codes.any() and not (
        "responseid" in keys and {"startdate", "recordeddate", "finished"} & set(keys)
    ):
        tool = None
        if keys and keys[0] in _TIMESTAMPS:
            tool = "Google Forms"
        elif any(_REDCAP.search(name) for name in wordings) and (
            keys[0].endswith("id") or any(name.startswith("redcap") for name in keys)
        ):
            tool = "REDCap"
        return table, Survey(tool, wordings, own)
    codes = map_cells(first, lambda cell: '"ImportId"' in str(cell), bool)
    # The wordings stand above the codes or, in a workbook, which has none, repeat the tool's own names.
    worded = np.append(codes[1:], False) if codes[1:2].any() else np.zeros(len(table), dtype=bool)
    for name in {"responseid", "startdate", "recordeddate"} & set(keys):
        worded |= map_cells(table.columns[keys.index(name)], key) == name
    if worded.any():
        wordings = [str(cells[worded.argmax()]) for cells in table.columns]
    if codes.any():
        imports = [str(cells[codes.argmax()]) for cells in table.columns]
        own |= {at for at, code in enumerate(imports) if "ImportId" in code and "QID" not in code}
    table = table.keep(~worded & ~codes)
    for reason, types in _NOT_RESPONSES.items() if "status" in keys else ():
        status = map_cells(table.columns[keys.index("status")], lambda cell: key(fold_class(cell)))
        table = table.skip(np.isin(status, types), reason, skipped)
    return table, Survey("Qualtrics", wordings, own)


def find_respondents(table: Table, survey: Survey, free: list[int]) -> int | None:
    """The column that says whose answers a row holds, if there is one."""
    keys = {key(table.header[at]): at for at in reversed(free)}
    found = [keys[name] for name in _RESPONDENTS if name in keys]
    if free[:1] == [0] and (survey.tool == "REDCap" or not key(table.header[0]) or _holds_names(table)):
        found.append(0)
    for at in found:
        ids = set(table.columns[at])
        # Anonymous forms leave the address blank, or write the same word in every row.
        if "" not in ids and (len(ids) > 1 or len(table) == 1):
            return at
    return None


def _holds_names(table: Table) -> bool:
    """Whether the first column is all different, and has nothing in common with the others."""
    names = set(table.columns[0])
    return (
        len(names) == len(table) > 1
        and key(table.header[0]) not in _TIMESTAMPS | _BOOKKEEPING
        and all(np.isnan(number(name)) for name in names)
        and all(names.isdisjoint(cells) for cells in table.columns[1:])
    )


def find_questions(
    table: Table, survey: Survey, columns: list[int], known: set[str], declined: set[str]
) -> tuple[list[int], list[int]]:
    """Split columns into those that ask one question about different items, and the others.

    ``known`` are the declared answers, folded. Without any, the answers that most columns share serve.
    ``declined`` stand for no answer.
    """
    blank = (NO_NUMBER - known - {"none"}) | declined
    cells = {
        at: Counter(text for text in map_cells(table.columns[at], fold_class) if text not in blank)
        for at in columns
    }
    forms = {at: survey.form_of(at) for at in columns}
    family = Counter(forms.values())
    personal = [
        at for at in columns if family[forms[at]] == 1 and words(survey.wordings[at]) & _ABOUT_THE_RESPONDENT
    ]
    rest = [at for at in columns if at not in personal] if 2 * len(personal) <= len(columns) else columns
    if known:
        asked = [at for at in rest if _share(cells[at], known) >= 0.5]
    else:
        asked = _within_range(_sharing_answers({at: cells[at] for at in rest}), cells)
    # A unanimous column may share no answer with the rest. Qualtrics' codes say nothing of what was asked.
    stems = {at: _GRID_ROW.sub("", forms[at]) for at in columns}
    usual = {stems[at] for at in asked} - {"Q0", "Q0_0", ""}
    found = {*asked, *(at for at in columns if stems[at] in usual)}
    found = found or set(rest)
    return sorted(found), [at for at in columns if at not in found]


def _share(counts: Counter[str], answers: set[str]) -> float:
    return sum(count for text, count in counts.items() if text in answers) / counts.total() if counts else 1


def _sharing_answers(cells: dict[int, Counter[str]]) -> list[int]:
    """The columns of numbers, if those are most; else those that answers link to the most widespread one."""
    numbers = {text for counts in cells.values() for text in counts if re.match(r"[+-]?\d", text)}
    numeric = {at for at, counts in cells.items() if _share(counts, numbers) > 0.5}
    worded = [at for at in cells if at not in numeric]
    answers = {text for text, _ in Counter(text for at in worded for text in cells[at]).most_common(1)}
    found: set[int] = set()
    while more := {at for at in worded if at not in found and _share(cells[at], answers) >= 0.25}:
        found |= more
        answers = answers.union(*(cells[at] for at in more))
    if len(numeric) >= len(found):
        found, answers = numeric, numbers.union(*(cells[at] for at in numeric))
    # Where only the ends of a scale have words, there are columns of both sorts.
    return [at for at, counts in cells.items() if at in found or _share(counts, answers) > 0.5]


def _within_range(columns: list[int], cells: dict[int, Counter[str]]) -> list[int]:
    """Leave out numbers, such as ages, that lie far beyond those of the typical column."""
    sizes = {
        at: [size for text in cells[at].elements() if not np.isnan(size := number(text))] for at in columns
    }
    sizes = {at: found for at, found in sizes.items() if found}
    if len(sizes) < 3:
        return columns
    low, high = (float(np.median([end(found) for found in sizes.values()])) for end in (min, max))
    margin = 2 * max(high - low, 2, high / 2)
    return [at for at in columns if at not in sizes or low - margin <= np.median(sizes[at]) <= high + margin]


def doubt_about_layout(
    table: Table, asked: list[int], others: list[int], respondents: int | None
) -> str | None:
    """Why a tool's export may not have a column for each item; None if nothing suggests so."""
    if named := [
        at
        for at in others
        if words(table.header[at]) & _ITEM_WORDS and not re.search(r"\d", str(table.header[at]))
    ]:
        return f"{table.listed(named[:1])} may name the item of each row"
    if respondents is not None and 2 * len(set(table.columns[respondents])) <= len(table) > 0:
        return f"{table.listed([respondents])} has several rows for each value"
    if all(words(table.header[at]) & _ANNOTATOR_WORDS for at in asked):
        return "its columns seem to be annotators"
    return "it has only one column of answers" if len(asked) < 2 else None


def warn_if_transposed(table: Table, ids: int | None, columns: list[int]) -> None:
    """Say so if the annotators of a wide sheet are named as items are, and its items as people are."""

    def is_question(name: Hashable) -> bool:
        marked = "?" in str(name) or re.fullmatch(r"Q\d+(_\d+)?", str(name)) or words(name) & _ITEM_WORDS
        return bool(marked) and not words(name) & _ANNOTATOR_WORDS

    name = "" if ids is None else table.header[ids]
    by_people = key(name) in ("responseid", "respondent", "respondentid") or words(name) & _ANNOTATOR_WORDS
    if by_people or 2 * sum(is_question(table.header[at]) for at in columns) > len(columns):
        warn(
            f"{table.name}: --wide reads each row as an item, and {table.listed(columns[:2])} and so on as "
            "annotators. If the rows are annotators and the columns are items, pass --survey in its place."
        )
