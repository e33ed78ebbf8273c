"""Qualtrics, Google Forms and REDCap: a row for each respondent, among the tool's own columns."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from bayesgait.core._errors import name_list
from bayesgait.tables._headers import RESPONDENTS, key
from bayesgait.tables._reading import Reading
from bayesgait.tables._source import Source
from bayesgait.tables._spelling import fold_class
from bayesgait.tables._table import map_cells

# Google Forms names its first column in the owner's language.
_TIMESTAMPS = {
    *("timestamp", "zeitstempel", "horodateur", "marcatemporal", "carimbodedatahora", "tijdstempel"),
    *("informazionicronologiche", "tidsstämpel", "tidsstempel", "aikaleima", "sygnaturaczasowa"),
    *("отметкавремени", "タイムスタンプ", "时间戳记", "타임스탬프"),
}
_BOOKKEEPING = {
    *("startdate", "enddate", "status", "ipaddress", "progress", "durationinseconds", "finished"),
    *("recordeddate", "externalreference", "externaldatareference", "locationlatitude", "locationlongitude"),
    *("distributionchannel", "userlanguage", "responseset", "locationaccuracy", "sessionid", "studyid"),
    *("complete", "surveytimestamp", "surveyidentifier", "eventname", "repeatinstrument", "repeatinstance"),
    *("dataaccessgroup", "starttime", "completiontime", "lastmodifiedtime", "score", "totalscore"),
    *_TIMESTAMPS,
    *RESPONDENTS,
}
_BOOKKEEPING_FORMS = re.compile(
    r"^(Recipient[A-Z]|Q_[A-Z][A-Za-z]|redcap_|SC\d+(_\d)?$|DO-)|(?i:_(complete|timestamp)$)|_DO(_|$)"
    r"|\[(Score|Feedback)\]$"
    r"|_(First Click|Last Click|Page Submit|Click Count|Browser|Version|Operating System|Resolution)$"
)
_REDCAP = re.compile(r"^redcap_|_complete$|^complete\?$", re.IGNORECASE)
_IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']""")
# A response's type is a code, or words in the account's language. Its channel is never translated.
_NOT_RESPONSES = {
    "preview": ("surveypreview", "surveytest", "offlinesurveypreview", "preview", "test", "1", "2", "17"),
    "spam": ("spam", "surveypreviewspam", "importedspam", "exspam", "8", "9", "12", "40"),
}
_RESPONSES = {"ipaddress", "imported", "offline", "ex", "exoffline", "0", "4", "16", "32", "48", ""}


def read_qualtrics(table: Source, reading: Reading) -> Source | None:
    """An export of any age, without its further header rows, its previews and its spam."""
    if not table.header:
        return None
    # The oldest exports head their own columns V1, V2, and name them in the row of wordings.
    if len(table) and table.keys[0] == "v1" and key(table.columns[0][0]) == "responseid":
        named = zip(table.header, table.columns, strict=True)
        table = replace(table, header=[c[0] if re.fullmatch(r"v\d+", key(n)) else n for n, c in named])
    keys = table.keys
    codes = np.zeros(len(table), dtype=bool)
    if any(_IMPORT_ID.match(str(cell)) for cell in table.columns[0][:2]):
        codes = map_cells(table.columns[0], lambda cell: bool(_IMPORT_ID.match(str(cell))), bool)
    elif not ("responseid" in keys and {"startdate", "recordeddate", "finished"} & set(keys)):
        return None
    # The wordings stand above the codes. A workbook has no codes, but its wordings have words for a date.
    worded = np.append(codes[1:], False) if codes[1:2].any() else np.zeros(len(table), dtype=bool)
    for name in {"responseid", "startdate", "recordeddate"} & set(keys):
        cells = table.columns[keys.index(name)]
        worded |= map_cells(cells, key) == name
        if name != "responseid" and [bool(re.search(r"\d", str(c))) for c in cells[:2]] == [False, True]:
            worded |= (cells == cells[0]) & (cells != "")
    wordings = [str(cells[worded.argmax()]) for cells in table.columns] if worded.any() else None
    own = _own_columns(table)
    if codes.any():
        imports = [str(cells[codes.argmax()]) for cells in table.columns]
        own |= {at for at, code in enumerate(imports) if "ImportId" in code and "QID" not in code}
    table = _responses(table.keep(~worded & ~codes), reading)
    defaults = {"annotator": keys.index("responseid")} if "responseid" in keys and not reading.wide else {}
    return replace(table, tool="Qualtrics", survey=True, defaults=defaults, own=own, wordings=wordings)


def _responses(table: Source, reading: Reading) -> Source:
    marks = {name: at for at, name in enumerate(table.keys)}
    for at in (marks[name] for name in ("status", "distributionchannel") if name in marks):
        for reason, types in _NOT_RESPONSES.items():
            found = map_cells(table.columns[at], lambda cell: key(fold_class(cell)))
            table = table.skip(np.isin(found, types), reason)
    if "status" in marks and "distributionchannel" not in marks:
        unknown = {cell for cell in table.columns[marks["status"]] if key(fold_class(cell)) not in _RESPONSES}
        if len(unknown) > 1 and "status" not in map(key, reading.where):
            table.fail(
                f"its responses are of the types {name_list(sorted(map(str, unknown)))}, and some may be "
                "previews. Keep the real ones with --where Status=VALUE."
            )
    return table


def read_form(table: Source, reading: Reading) -> Source | None:
    """An export of Google Forms or REDCap, or any other table that the user calls a survey."""
    keys = table.keys
    tool = None
    if keys and keys[0] in _TIMESTAMPS:
        tool = "Google Forms"
    elif any(_REDCAP.search(str(name)) for name in table.header) and (
        keys[0].endswith("id") or any(name.startswith("redcap") for name in keys)
    ):
        tool = "REDCap"
    if tool is None and not reading.survey:
        return None
    return replace(_number_repeats(table), tool=tool, survey=True, own=_own_columns(table))


def _own_columns(table: Source) -> set[int]:
    names = enumerate(table.header)
    return {at for at, name in names if key(name) in _BOOKKEEPING or _BOOKKEEPING_FORMS.search(str(name))}


def _number_repeats(table: Source) -> Source:
    """A form that asks one question under each clip heads all those columns alike. Add (1), (2) and so on."""
    counts, seen, header = Counter(table.header), Counter[object](), []
    for name in table.header:
        seen[name] += 1
        header.append(f"{name} ({seen[name]})" if counts[name] > 1 and key(name) else name)
    return replace(table, header=header)
