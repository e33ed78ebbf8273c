"""Poses in text tables: ``<joint>_x`` columns, DeepLabCut's CSV, and TRC."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np

from bayesgait.core._errors import InputError, name_list
from bayesgait.inputs.poses._joints import MEDIAPIPE
from bayesgait.inputs.poses._track import MAX_FRAMES, People, Track, at_frames, check_size
from bayesgait.tables._delimited import decode, delimited_rows
from bayesgait.tables._headers import key
from bayesgait.tables._numbers import NO_NUMBER, Numbers, number

Row = tuple[int, list[str]]
_FIELD = "[xyz]|likelihood|confidence|conf|score|visibility|vis|prob|[cpv]"
_COLUMNS = (
    re.compile(rf"(?P<joint>.+?)[\s_.:-]+(?P<field>{_FIELD})", re.IGNORECASE),
    re.compile(rf"(?P<field>{_FIELD})(?:[\s_.:-]+|(?=\d))(?P<joint>.+)", re.IGNORECASE),
)
_FRAME = ("frame", "frameidx", "frameindex", "framenumber", "framenum", "frameno", "frameid")
_TIME = ("time", "times", "timesec", "seconds")
_PERSON = ("person", "personid", "track", "trackid", "individual")
_HEADER_ROWS = 30


def read_csv(path: Path) -> People:
    with path.open("rb") as file, decode(file, path.name, path.stat().st_size, None) as text:
        # The right separator is the one that leaves these as cells of their own.
        cells = {cell.strip('" ') for cell in re.split("[,;\t|\r\n]", text.read(4096))}
        named = [cell for cell in cells if cell == "scorer" or any(form.fullmatch(cell) for form in _COLUMNS)]
        text.seek(0)
        found, separator = delimited_rows(text, path.name, named)
        rows = ((at, [cell.strip() for cell in row]) for at, row in found if row)
        head = list(islice(rows, _HEADER_ROWS))
        for place, (_, row) in enumerate(head):
            body = chain(head[place + 1 :], rows)
            if "coords" in row and place:
                return _deeplabcut([cells for _, cells in head[: place + 1]], body, separator)
            if columns := _joint_columns(row):
                return _named_columns(row, columns, body, separator)
    raise InputError("it has no columns such as `nose_x, nose_y`, and is not DeepLabCut's.")


def _joint_columns(header: Sequence[str]) -> dict[str, dict[str, int]]:
    """For each joint, where its ``x``, ``y`` and perhaps ``z`` and confidence ``c`` stand."""
    for pattern in _COLUMNS:
        columns: dict[str, dict[str, int]] = defaultdict(dict)
        for at, name in enumerate(header):
            if match := pattern.fullmatch(name):
                field = match["field"].lower()
                if field in "xyz" and field in columns[match["joint"]]:
                    raise InputError(f"several columns are named {name!r}.")
                columns[match["joint"]].setdefault(field if field in "xyz" else "c", at)
        if sum({"x", "y"} <= own.keys() for own in columns.values()) > 1:
            if halves := [name for name, own in columns.items() if ("x" in own) != ("y" in own)]:
                raise InputError(f"the joints {name_list(halves)} have only one of x and y.")
            return {name: own for name, own in columns.items() if "x" in own}
    return {}


def _named_columns(
    header: list[str], columns: dict[str, dict[str, int]], body: Iterable[Row], separator: str
) -> People:
    keys = [key(name) for name in header]
    frame, time, person = (
        next((keys.index(name) for name in names if name in keys), None) for names in (_FRAME, _TIME, _PERSON)
    )
    digits = [re.sub(r"^\D*", "", name) for name in columns]
    if digits == [str(at) for at in range(len(MEDIAPIPE))]:
        columns = dict(zip(MEDIAPIPE, columns.values(), strict=True))
    groups: dict[str, list[Row]] = defaultdict(list)
    for at, row in _even(body, header):
        # Where rows are not numbered, an empty one is a frame in which nobody was found.
        if any(row) or (frame, time, person) == (None, None, None):
            groups["1" if person is None else row[person]].append((at, row))
    return {
        name: _track("CSV", columns, rows, header, separator, frame=frame, time=time)
        for name, rows in groups.items()
    }


def _deeplabcut(head: list[list[str]], body: Iterable[Row], separator: str) -> People:
    first = head[-1].index("coords")
    levels = {row[first]: row for row in head if len(row) == len(head[-1])}
    if "bodyparts" not in levels:
        raise InputError("it has DeepLabCut's row `coords`, but no row `bodyparts` above it.")
    owners = levels.get("individuals", ["1"] * len(head[-1]))
    names = [f"{part}_{field}" for part, field in zip(levels["bodyparts"], head[-1], strict=True)]
    rows = [(at, row) for at, row in _even(body, head[-1]) if any(row)]
    people = {}
    for owner in dict.fromkeys(owners[first + 1 :]):
        own = [name if whose == owner else "" for name, whose in zip(names, owners, strict=True)]
        if owner != "single" and (columns := _joint_columns(own)):  # "single" holds parts of the scene
            people[owner] = _track("DeepLabCut CSV", columns, rows, names, separator, frame=first)
    return people


def read_trc(path: Path) -> People:
    with path.open("rb") as file, decode(file, path.name, path.stat().st_size, None) as text:
        rows = ((at, [cell.strip() for cell in line.split("\t")]) for at, line in enumerate(text, 1))
        head = [row for _, row in islice(rows, 5)]
        if len(head) < 5 or "DataRate" not in head[1] or not head[3][0].startswith("Frame"):
            raise InputError("it lacks a TRC file's five header rows, with tabs between their cells.")
        facts = dict(zip(head[1], map(number, head[2]), strict=False))
        markers = [name for name in head[3][2:] if name]
        if len({name.rpartition(":")[0] for name in markers}) == 1:  # The subject's name.
            markers = [name.rpartition(":")[2] for name in markers]
        if len(set(markers)) < len(markers):
            raise InputError(f"several markers are named {max(markers, key=markers.count)!r}.")
        header = ["Frame#", "Time", *(f"{name} {axis}" for name in markers for axis in "xyz")]
        # Writers leave off the empty cells at the end of a row.
        body = list(
            _even(((at, row + [""] * (len(header) - len(row))) for at, row in rows if any(row)), header)
        )
    if len(body) < facts.get("NumFrames", 0):
        raise InputError(f"it is cut short: {len(body):,} of its {facts['NumFrames']:,.0f} frames are there.")
    columns = {
        name: dict(zip("xyz", range(3 * at + 2, 3 * at + 5), strict=True)) for at, name in enumerate(markers)
    }
    return {"1": _track("TRC", columns, body, header, "\t", frame=0, fps=facts.get("DataRate"))}


def _even(rows: Iterable[Row], header: list[str]) -> Iterator[Row]:
    size = len(header)
    filled = max(at for at, name in enumerate(header) if name) + 1
    for count, (at, row) in enumerate(rows):
        if count > 20 * MAX_FRAMES:
            check_size(count, 0)
        if any(row[size:]) or (len(row) < filled and any(row)):
            raise InputError(f"row {at} has {len(row)} cells, but the header has {size}.")
        if row != header and len(row) >= filled:
            yield at, row


def _track(
    form: str,
    columns: dict[str, dict[str, int]],
    rows: list[Row],
    header: list[str],
    separator: str,
    *,
    frame: int | None,
    time: int | None = None,
    fps: float | None = None,
) -> Track:
    check_size(len(rows), len(columns))
    if not rows:
        raise InputError("it has a header but no rows.")
    fields = [field for field in "xyzc" if all(field in own for own in columns.values())]
    used = [own[field] for own in columns.values() for field in fields]
    values = _numbers(rows, used, header, separator).reshape(len(rows), len(columns), len(fields))
    counts = None
    if frame is not None:
        counts = np.array([number(row[frame]) for _, row in rows])
        if (broken := ~(np.abs(counts) < 2**53) | (counts != counts.round())).any():
            at, row = rows[int(broken.argmax())]
            raise InputError(f"row {at}: the frame {row[frame][:40]!r} is not a whole number.")
    if time is not None:
        counts, fps = _timed(np.array([number(row[time]) for _, row in rows]), counts)
    values, step = (values, 1) if counts is None else at_frames(counts.astype(np.int64), values)
    keypoints, confidence = (values[..., :-1], values[..., -1]) if "c" in fields else (values, None)
    return Track(form, tuple(columns), keypoints, confidence, fps, step, may_be_fractions=form == "CSV")


def _timed(seconds: np.ndarray, counts: np.ndarray | None) -> tuple[np.ndarray | None, float | None]:
    """The rows' frames, and their rate if the times can only be seconds."""
    order = np.argsort(seconds)
    steps = np.diff(seconds[order])
    if not (len(steps) and np.isfinite(steps).all() and np.median(steps) > 0):
        return counts, None
    if counts is None:
        counts = np.zeros(len(seconds))
        counts[order[1:]] = np.where(steps > 0, np.maximum(1, (steps / np.median(steps)).round()), 0).cumsum()
    rate = float(np.ptp(counts) / np.ptp(seconds))
    return counts, rate if 5 <= rate <= 2000 else None


def _numbers(rows: list[Row], used: list[int], header: list[str], separator: str) -> np.ndarray:
    numbers = Numbers("its numbers", separator)
    values = np.array([numbers.parse([row[at] for at in used], f"row {line}") for line, row in rows])
    for place, column in np.argwhere(~np.isfinite(values)):
        line, row = rows[place]
        if (cell := row[used[column]]).casefold() not in NO_NUMBER:
            raise InputError(f"row {line}: {header[used[column]]!r} holds {cell[:40]!r}, which is no number.")
    numbers.finish()
    return values
