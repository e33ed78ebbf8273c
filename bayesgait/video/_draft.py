"""Checking one video's passes, and writing them where they wait to be moved into the folder."""

from pathlib import Path

import numpy as np
from PIL import Image

from bayesgait.inputs.poses._joints import MEDIAPIPE
from bayesgait.video._decode import Frames
from bayesgait.video._index import Recipe, Row
from bayesgait.video._pass import Pass, Passes
from bayesgait.video._shape import Quality, assess
from bayesgait.video._sheet import samples, write_sheet

_SHEET_ROWS = 100
_USE_POSE = "--method pose, into a new folder, copes with more."


def write_draft(passes: Passes, recipe: Recipe, draft: Path) -> tuple[list[Row], list[str]]:
    """Write ``passes/<pass>/<frame>.png``, ``sheet.png`` and any ``<pass>.npz`` of keypoints, in `draft`.

    Returns the index's rows, and the warnings or, without rows, the causes: sentences that follow the
    video's name.
    """
    video, rate = passes.frames.path.stem, recipe.frame_rate
    rows: list[Row] = []
    strips, messages = {}, []
    for walk in passes:
        quality = assess(walk, rate, person=recipe.species == "person")
        times = f"{walk.sightings[0].tick / rate:.1f} to {walk.sightings[-1].tick / rate:.1f} s"
        if quality.useless:
            messages.append(f"left out {times}: of the silhouettes, {quality}.")
            continue
        name = f"pass{len(rows) + 1:02}"
        if quality.doubtful:
            messages.append(f"{name} has quality {quality.figure:.2f}: of its silhouettes, {quality}.")
        if all(figure.drawn for _, figure in walk.sightings):
            messages.append(
                f"the face seems hidden in {name}, so the head is drawn from the keypoints. A blur that "
                "reaches the shoulders makes the walker too short, and lengths in body heights too long."
            )
        (draft / "passes" / name).mkdir(parents=True)
        for tick, figure in walk.sightings:
            Image.fromarray(figure.in_picture(walk.shape)).save(draft / "passes" / name / f"{tick:06}.png")
        if walk.poses:
            _write_poses(walk, passes.frames.full_shape, draft / f"{name}.npz")
        rows.append(_row(video, name, walk, quality, recipe))
        if len(rows) <= _SHEET_ROWS:
            caption = f"{name}: {walk.direction}, {times}, {len(walk.sightings)} frames"
            strips[f"{caption}, quality {quality.figure:.2f}"] = samples(walk)
    if rows:
        write_sheet(strips, passes.frames, draft / "sheet.png")
        messages += [f"{caveat}." for caveat in passes.caveats()]
    elif not messages:
        messages.append(passes.why_nothing())
    if messages and recipe.method == "background":
        messages[-1] += f" {_USE_POSE}"
    return rows, messages + _about_the_file(passes.frames, bool(rows))


def _write_poses(walk: Pass, full_shape: tuple[int, int], path: Path) -> None:
    """As the model gave them, in the video's own pixels. They are repaired when they are read."""
    times, points = map(np.array, zip(*walk.poses, strict=True))
    np.savez_compressed(
        path,
        keypoints=(points[..., :2] * np.divide(full_shape, walk.shape)[::-1]).astype(np.float32),
        confidence=points[..., 2].astype(np.float32),
        joints=MEDIAPIPE,
        times=times,
        picture_size=full_shape[::-1],
    )


def _row(video: str, name: str, walk: Pass, quality: Quality, recipe: Recipe) -> Row:
    return {
        "item": f"{video}/{name}",
        "video": video,
        "pass": name,
        "direction": walk.direction,
        "frames": len(walk.sightings),
        "first_frame": walk.sightings[0].tick,
        "last_frame": walk.sightings[-1].tick,
        "frame_rate": recipe.frame_rate,
        "height_pixels": round(np.median([sighting.figure.height for sighting in walk.sightings])),
        "speed_heights_per_s": round(float(walk.speed), 3),
        "quality": round(quality.figure, 2),
        "faults": " ".join(quality.faults),
        **recipe._asdict(),
    }


def _about_the_file(frames: Frames, used: bool) -> list[str]:
    messages = []
    if frames.reached < frames.seconds - max(0.5, 2 / frames.own_rate):
        messages.append(
            f"only {frames.reached:.1f} s of its {frames.seconds:.1f} s can be decoded. "
            "The file is damaged, or was not copied whole."
        )
    elif frames.damaged:
        messages.append("part of the file is damaged, and was skipped.")
    if used and frames.own_rate < 0.9 * frames.rate:
        messages.append(
            f"it has {frames.own_rate:.3g} frames a second, so frames are repeated to reach {frames.rate:g}. "
            "A lower --frame-rate for the whole study avoids that."
        )
    return messages
