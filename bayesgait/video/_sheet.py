"""The contact sheet: a few frames of each pass above their silhouettes, for checking by eye."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from bayesgait.video._pass import Pass

_COLUMNS = 10
_CAPTION = 22


def sheet_row(walk: Pass, caption: str) -> Image.Image:
    """Evenly spaced frames of a pass. The first and last are among them, since faults show there first."""
    places = np.linspace(0, len(walk.sightings) - 1, _COLUMNS).round().astype(int)
    photos = [Image.open(io.BytesIO(walk.sightings[place].photo)) for place in places]
    width, height = photos[0].size
    row = Image.new("RGB", (_COLUMNS * (width + 2), _CAPTION + height), "white")
    ImageDraw.Draw(row).text((4, 3), caption, fill="black", font_size=14)
    for column, photo in enumerate(photos):
        row.paste(photo, (column * (width + 2), _CAPTION))
    return row


def write_sheet(rows: Sequence[Image.Image], path: Path) -> None:
    width, height = rows[0].size
    sheet = Image.new("RGB", (width, height * len(rows)))
    for place, row in enumerate(rows):
        sheet.paste(row, (0, place * height))
    sheet.save(path)
