"""The contact sheet: a few frames of each pass above their silhouettes, for checking by eye."""

from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw

from bayesgait.video._decode import Frames
from bayesgait.video._pass import Figure, Pass, Sighting

_COLUMNS, _WIDTH, _HEIGHT, _CAPTION = 10, 108, 144, 22


def samples(walk: Pass) -> list[Sighting]:
    """Evenly spaced frames of a pass. The first and last are among them, since faults show there first."""
    return [walk.sightings[round(at)] for at in np.linspace(0, len(walk.sightings) - 1, _COLUMNS)]


def write_sheet(rows: Mapping[str, list[Sighting]], frames: Frames, path: Path) -> None:
    """A row of `samples` under each caption."""
    figures = dict(sighting for row in rows.values() for sighting in row)
    photos = {tick: _photograph(picture, figures[tick]) for tick, picture in frames.at(figures)}
    height = _CAPTION + 2 * _HEIGHT
    sheet = Image.new("RGB", (_COLUMNS * (_WIDTH + 2), len(rows) * height), "white")
    for place, (caption, row) in enumerate(rows.items()):
        ImageDraw.Draw(sheet).text((4, place * height + 3), caption, fill="black", font_size=14)
        for column, (tick, _) in enumerate(row):
            sheet.paste(photos[tick], (column * (_WIDTH + 2), place * height + _CAPTION))
    sheet.save(path)


def _photograph(picture: np.ndarray, figure: Figure) -> Image.Image:
    """A figure, with any keypoints, above its silhouette."""
    scale = min(_HEIGHT / (1.25 * figure.height), _WIDTH / figure.mask.shape[1])
    shift = ([_WIDTH, _HEIGHT] - scale * (figure.box[:2] + figure.box[2:])) / 2
    photo, mask = (
        cv2.warpAffine(image, np.column_stack([scale * np.eye(2), shift]), (_WIDTH, _HEIGHT))
        for image in (picture, figure.in_picture(picture.shape))
    )
    for point in () if figure.keypoints is None else scale * figure.keypoints[11:, :2] + shift:
        cv2.circle(photo, point.astype(int).tolist(), 1, (255, 255, 0), -1)
    return Image.fromarray(np.vstack([photo, np.dstack([mask] * 3)]))
