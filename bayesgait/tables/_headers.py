"""The names that columns go by, and finding the header among a file's first rows."""

import re
from collections.abc import Collection, Hashable, Sequence
from statistics import median_low

SAMPLE_ROWS = 60
"""How many of the first rows are searched for the header."""
# For each role, tiers of names: a column from an earlier tier wins.
ALIASES: dict[str, tuple[tuple[str, ...], ...]] = {
    "first": (("first",), ("left",)),
    "second": (("second",), ("right",)),
    "item": (("item",), ("itemid", "task"), ("taskid",)),
    "annotator": (
        ("annotator",),
        ("annotatorid", "worker", "workerid", "assignmentworkerid", "performer", "rater", "raterid"),
        ("judge", "coder", "observer", "labeler", "labeller", "completedby"),
    ),
    "attribute": (("attribute",), ("trait", "criterion", "criteria")),
    "label": (("label", "rating"), ("answer", "winner"), ("class", "choice", "grade"), ("score",)),
    "ranking": (("ranking",), ("rankingid",)),
    "rank": (("rank",),),
    "time": (
        ("time",),
        ("timestamp",),
        ("submittime", "assignmentsubmitted"),
        ("createdat", "assignmentstarted"),
    ),
}
ANSWER_NAMES = {name for tier in ALIASES["label"] for name in tier}
TIES = ("tie", "tied", "draw", "equal", "same", "tiebothbad")
COUNTS = ("count", "counts", "wins", "frequency", "freq")
RESPONDENTS = (
    *("responseid", "recordid", "respondentid", "respondent", "participantid", "participant"),
    *("subjectid", "subject", "prolificpid", "emailaddress", "username", "email", "id", "name", "yourname"),
)
_PLATFORM_NAMES = {"responseid", "trialtype", "psychopyversion", "hitid"}
# "left" and "right" are also answers, so they are no sign of a header.
_TELLING = {name for tiers in ALIASES.values() for tier in tiers for name in tier} - {"left", "right"}
_UNNAMED = re.compile(r"Unnamed: \d+")
_INPUT = re.compile(r"(input\s*[.:]|_data_)\s*", re.IGNORECASE)
_OUTPUT = re.compile(r"(answer\s*\.|output\s*:)\s*", re.IGNORECASE)


def key(name: Hashable) -> str:
    """A column's name without its case, spaces and punctuation; empty for a column with no name."""
    text = str(name).strip()
    return "" if _UNNAMED.fullmatch(text) else re.sub(r"[\W_]+", "", text.casefold()) or text


def words(name: Hashable) -> set[str]:
    """The words of a name such as ``meanScore_2``, in lower case."""
    return set(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).casefold()))


def is_input(name: Hashable) -> bool:
    """Whether a platform's prefix says that the column was shown to the annotator."""
    return bool(_INPUT.match(str(name)))


def is_output(name: Hashable) -> bool:
    return bool(_OUTPUT.match(str(name)))


def bare(name: Hashable) -> str:
    """A column's name without a platform's prefix."""
    prefix = _INPUT.match(str(name)) or _OUTPUT.match(str(name))
    return str(name)[prefix.end() if prefix else 0 :]


def known_names(row: Sequence[str], named: Collection[Hashable]) -> int:
    """How many different cells are names that we know, or that the user gave."""
    keys = {key(cell) for cell in row if len(cell) < 200} - {""}
    return len(keys & (_TELLING | _PLATFORM_NAMES | {key(name) for name in named}))


def width(row: Sequence[str]) -> int:
    """The number of cells up to the last that holds something."""
    return next((at for at in range(len(row), 0, -1) if row[at - 1].strip()), 0)


def find_header(rows: Sequence[Sequence[str]], named: Collection[Hashable]) -> int:
    """The header's position among the first non-empty rows, below any titles and notes."""
    widths = [width(row) for row in rows]
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = median_low(widths[len(widths) // 2 :])
    # A header may leave one cell empty, above an index; a title leaves more.
    needed = max(min(2, max(filled)), median_low(filled[len(filled) // 2 :]) - 1)
    full = [wide >= usual and count >= needed for wide, count in zip(widths, filled, strict=True)]
    plain = full.index(True) if any(full) else 0
    known = [known_names(row, named) for row in rows]
    sure = [at for at, count in enumerate(known) if count >= 2]
    # Below a full row of three cells or more, one familiar word is more likely to be data than the header.
    end = plain + 1 if filled[plain] > 2 else len(rows)
    likely = [at for at in range(end) if known[at] and filled[at] >= needed]
    # A note such as "Annotator:, Bo" has two cells, so only a longer row outranks a sure one below it.
    strong = [at for at in likely if full[at] and filled[at] > 2]
    if sure or strong:
        return min(sure + strong)
    return next((at for at in likely if full[at]), likely[0] if likely else plain)
