"""Poses in text tables: ``<joint>_x`` columns, DeepLabCut's CSV, and TRC."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd

from bayesgait.core._errors import InputError, name_list
from bayesgait.inputs.poses._joints import MEDIAPIPE
from bayesgait.inputs.poses._track import (
    MAX_FRAMES,
    METRES,
    People,
    Track,
    at_frames,
    check_size,
    stated_rate,
)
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
_TIME = re.compile(
    r"(frame|elapsed|video)?(time(stamp)?|pts|t)(in)?([mun]?s|m?secs?|(milli)?seconds)?|seconds"
)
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
    frame, person = (
        next((keys.index(name) for name in own if name in keys), None) for own in (_FRAME, _PERSON)
    )
    time = next((at for at, name in enumerate(keys) if _TIME.fullmatch(name)), None)
    digits = [re.sub(r"^\D*", "", name) for name in columns]
    if digits in ([str(at + first) for at in range(len(MEDIAPIPE))] for first in (0, 1)):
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
        facts = dict(zip(head[1], head[2], strict=False))
        # A name stands over its marker's three columns, though some writers leave no room for the other two.
        markers = head[3][2:]
        markers = list(filter(None, markers)) if any(markers[1::3] + markers[2::3]) else markers[::3]
        if len({name.rpartition(":")[0] for name in markers if name}) == 1:  # The subject's name.
            markers = [name.rpartition(":")[2] for name in markers]
        if repeated := [name for name in markers if name and markers.count(name) > 1]:
            raise InputError(f"several markers are named {repeated[0]!r}.")
        markers += [""] * int(np.clip(np.nan_to_num(number(facts.get("NumMarkers"))) - len(markers), 0, 1000))
        header = ["Frame#", "Time", *(f"{name} {axis}" for name in markers for axis in "xyz")]
        # Writers leave off the empty cells at the end of a row.
        body = list(
            _even(((at, row + [""] * (len(header) - len(row))) for at, row in rows if any(row)), header)
        )
    if len(body) < (stated := number(facts.get("NumFrames"))):
        raise InputError(f"it is cut short: {len(body):,} of its {stated:,.0f} frames are there.")
    columns = {
        name: dict(zip("xyz", range(3 * at + 2, 3 * at + 5), strict=True))
        for at, name in enumerate(markers)
        if name and not re.fullmatch(r"\*\d+", name)
    }
    track = _track("TRC", columns, body, header, "\t", frame=0)
    return {
        "1": replace(
            track, fps=number(facts.get("DataRate")), unit=METRES.get(facts.get("Units", "").lower())
        )
    }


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
    times, fps, step = None if time is None else _times([row[time] for _, row in rows]), None, 1
    if times is not None:  # A row without a time is a gap.
        known = np.isfinite(times)
        times, values, counts = times[known], values[known], None if counts is None else counts[known]
    if times is not None and counts is not None:
        # Times that only repeat what the frames' numbers say, to their last digit, give just the rate.
        ticks, period = np.diff(np.unique(times)), np.ptp(times) / max(np.ptp(counts), 1)
        slack = 0.1 * period if len(ticks) + 1 == len(times) else 2 * ticks.min()
        if np.abs(times - times.min() - period * (counts - counts.min())).max() < slack:
            times, fps = None, stated_rate(period)
    if times is None and counts is not None:
        values, step = at_frames(counts.astype(np.int64), values)
    keypoints, confidence = (values[..., :-1], values[..., -1]) if "c" in fields else (values, None)
    return Track(form, tuple(columns), keypoints, confidence, fps, step, form == "CSV", times=times)


def _times(cells: list[str]) -> np.ndarray | None:
    """Numbers, or a clock's readings in seconds. None if most are missing, or they never change."""
    times = np.array([number(cell) for cell in cells])
    if any(":" in cell for cell in cells):
        dated = [cell if "-" in cell else f"2000-01-01 {cell}" for cell in cells]
        clock = pd.to_datetime(dated, format="ISO8601", errors="coerce", utc=True)
        times = (clock - clock.min()).total_seconds().to_numpy()
    known = times[np.isfinite(times)]
    return times if 2 * len(known) > len(times) and np.ptp(known) > 0 else None


def _numbers(rows: list[Row], used: list[int], header: list[str], separator: str) -> np.ndarray:
    numbers = Numbers("its numbers", separator)
    values = np.array([numbers.parse([row[at] for at in used], f"row {line}") for line, row in rows])
    for place, column in np.argwhere(~np.isfinite(values)):
        line, row = rows[place]
        if (cell := row[used[column]]).casefold() not in NO_NUMBER:
            raise InputError(f"row {line}: {header[used[column]]!r} holds {cell[:40]!r}, which is no number.")
    numbers.finish()
    return values
