"""The flags that say how to read a table of labels, shared by every command that reads one."""

import functools
import inspect
import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any

from typer import Option

from bayesgait.core._errors import InputError

Command = Callable[..., None]


def _text(flag: str, metavar: str, help: str) -> tuple[Any, None]:
    return Annotated[str | None, Option(flag, metavar=metavar, help=help)], None


def _texts(flag: str, metavar: str, help: str) -> tuple[Any, None]:
    return Annotated[list[str] | None, Option(flag, metavar=metavar, help=f"{help} May be repeated.")], None


def _switch(flag: str, help: str) -> tuple[Any, bool]:
    return Annotated[bool, Option(flag, help=help)], False


_OPTIONS: dict[str, tuple[Any, Any]] = {
    "kind": _text("--kind", "KIND", "comparisons, ratings or classes. By default the columns tell."),
    "scale": _texts(
        "--scale",
        "[ATTRIBUTE=]GRADES",
        "The possible answers, lowest first: -3..3, worse,same,better or, for one attribute, gait=0..4.",
    ),
    "columns": _texts(
        "--column",
        "ROLE=NAME",
        "The table's name for first, second, item, annotator, attribute, label, rating, time or count.",
    ),
    "answers": _texts("--answers", "[ATTRIBUTE=]NAME", "A column of answers, one for each attribute."),
    "wide": _switch("--wide", "The table has one column for each annotator."),
    "survey": _switch("--survey", "The table has one row for each annotator and one column for each item."),
    "where": _texts("--where", "COLUMN=VALUE", "Keep only the rows that have this value."),
    "missing": _texts(
        "--missing", "VALUE", "A value that stands for no answer, such as 99 or 'cannot judge'."
    ),
    "winner_ids": _switch("--winner-ids", "A comparison's label is the winning item's id."),
    "id_pattern": _text(
        "--id-pattern",
        "REGEX",
        "Its first group cuts an item's id out of a URL or a path. In a survey, its groups item and "
        "attribute split a column's name.",
    ),
    "keep_case": _switch("--keep-case", "Keep apart classes and annotators that differ only in case."),
    "sheet": _text("--sheet", "NAME", "The workbook's sheet that holds the table."),
    "encoding": _text("--encoding", "NAME", "The text's encoding, if not UTF-8, UTF-16 or Windows-1252."),
}


def with_table_options(command: Command) -> Command:
    """Add the reading flags to a command. Those given reach its parameter ``reading`` as keywords."""
    return _with_options(command, list(_OPTIONS))


def with_query_options(command: Command) -> Command:
    """As `with_table_options`, for a command whose table holds no answers."""
    return _with_options(command, ["kind", "scale", "columns", "id_pattern", "sheet", "encoding"])


def _with_options(command: Command, names: list[str]) -> Command:
    @functools.wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        reading = {name: value for name in names if (value := kwargs.pop(name, None))}
        if "scale" in reading:
            reading["scale"] = split_scales(reading["scale"])
        if "columns" in reading:
            reading["columns"] = _columns(reading["columns"])
        if "where" in reading:
            reading["where"] = _where(reading["where"])
        if any("=" in entry for entry in reading.get("answers", ())):
            reading["answers"] = split_pairs("--answers", reading["answers"])
        command(*args, reading=reading, **kwargs)

    signature = inspect.signature(command, eval_str=True)
    parameters = [parameter for name, parameter in signature.parameters.items() if name != "reading"]
    for name in names:
        annotation, default = _OPTIONS[name]
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        )
    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def split_scales(entries: Iterable[str]) -> str | dict[str | None, str]:
    """A repeated ``--scale``: one scale, or scales by attribute with any plain one under None."""
    scales: dict[str | None, str] = {}
    for entry in entries:
        name, _, grades = entry.partition("=")
        attribute = name.strip() if _names_attribute(entry) else None
        if attribute in scales:
            whom = "with no attribute" if attribute is None else f"for {attribute!r}"
            raise InputError(f"--scale is given twice {whom}. Name each attribute once, as in gait=0..4.")
        scales[attribute] = entry if attribute is None else grades
    return scales[None] if list(scales) == [None] else scales


def _names_attribute(entry: str) -> bool:
    """Tell ``gait=0..4`` from grades that hold the sign themselves: ``<,=,>`` or ``1=poor,2,3=good``."""
    if re.fullmatch(r"[^=]+=\s*[+-]?\d+\.\.[+-]?\d+\s*", entry):
        return True
    first, *others = re.split("[,;]", entry)
    if not re.match(r"[^=]*\w[^=]*=", first):
        return False
    return first.count("=") > 1 or not any(re.search(r"\w\s*=", grade) for grade in others)


def _where(entries: list[str]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for entry in entries:
        column, equals, value = (part.strip() for part in entry.partition("="))
        # Columns are matched without their punctuation, so phase!=practice would mean its opposite.
        if not column or not equals or column.endswith(("!", "<", ">", "~", "^")):
            raise InputError(f"--where takes COLUMN=VALUE, once for each value to keep, not {entry!r}.")
        values.setdefault(column, []).append(value)
    return values


def _columns(entries: list[str]) -> dict[str, str]:
    for entry in entries:
        if "=" not in entry:
            raise InputError(f"--column takes ROLE=NAME, as in annotator=Participant, not {entry!r}.")
    return split_pairs("--column", entries)


def split_pairs(flag: str, entries: Iterable[str]) -> dict[str, str]:
    """A repeated ``KEY=VALUE`` option. A bare key is its own value."""
    pairs: dict[str, str] = {}
    for entry in entries:
        name, equals, value = (part.strip() for part in entry.partition("="))
        if not name or name in pairs:
            raise InputError(f"{flag} {entry!r}: the part before '=' must be there, and be given only once.")
        pairs[name] = value if equals else name
    return pairs
