"""Pose detectors' JSON: OpenPose's file for each frame, and the lists of COCO and AlphaPose."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bayesgait.core._errors import InputError
from bayesgait.inputs.poses._joints import COCO, OPENPOSE, numbered
from bayesgait.inputs.poses._track import People, Track, at_frames, check_size

OPENPOSE_FILES = "*_keypoints.json"
_MOST_PEOPLE = 50


@dataclass(frozen=True, eq=False)
class _Detection:
    """``points`` (J, 3) are x, y and confidence. ``person`` is the detector's own track, if it kept any."""

    frame: int
    points: np.ndarray
    person: str | None = None


def read_openpose(folder: Path) -> People:
    files = sorted(path for path in folder.glob(OPENPOSE_FILES) if not path.name.startswith("."))
    check_size(len(files), 0)
    if len(videos := {re.sub(r"\d*_keypoints.json$", "", path.name) for path in files}) > 1:
        raise InputError(f"it holds the frames of {len(videos)} videos. Give each a folder of its own.")
    found = []
    for path in files:
        try:
            for person in json.loads(path.read_bytes())["people"]:
                points = person.get("pose_keypoints_2d", person.get("pose_keypoints"))
                found.append(_Detection(_frame(path.name), _points(points)))
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(f"{path.name} is not OpenPose's JSON ({error}).") from None
    return _people("OpenPose JSON", found, OPENPOSE)


def read_coco(path: Path) -> People:
    try:
        content, skeletons, files = json.loads(path.read_bytes()), COCO, {}
        if isinstance(content, dict):
            named = [kind["keypoints"] for kind in content.get("categories", ()) if "keypoints" in kind]
            skeletons = COCO | {len(names): list(map(str, names)) for names in named}
            files = {image["id"]: image.get("file_name", "") for image in content.get("images", ())}
            if len({re.sub(r"\d+", "", name) for name in files.values()}) > 1 or not all(
                re.search(r"\d", Path(name).stem) for name in files.values()
            ):
                files = {}
            content = content["annotations"]
        found = [
            _Detection(
                _frame(files.get(one["image_id"], one["image_id"])), _points(one["keypoints"]), _person(one)
            )
            for one in content
        ]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"it is not COCO's or AlphaPose's JSON, with `image_id` and `keypoints` ({error})."
        ) from None
    return _people("COCO JSON", found, skeletons)


def _frame(name: object) -> int:
    digits = re.findall(r"\d{1,18}", Path(str(name)).stem)
    if not digits:
        raise ValueError(f"{str(name)[:40]!r} has no frame number")
    return int(digits[-1])


def _points(values: Any) -> np.ndarray:
    points = np.array(values, dtype=float).reshape(-1, 3)
    points[points[:, 2] <= 0] = np.nan
    return points


def _person(detection: dict[str, Any]) -> str | None:
    given = np.ravel(detection.get("track_id", detection.get("idx", [])))
    return str(given[0]).removesuffix(".0") if len(given) else None


def _people(form: str, found: list[_Detection], skeletons: dict[int, list[str]]) -> People:
    found = sorted((one for one in found if np.isfinite(one.points).any()), key=lambda one: one.frame)
    if not found:
        raise InputError("nobody was detected in it.")
    if len(sizes := {len(one.points) for one in found}) > 1:
        raise InputError(f"its detections have from {min(sizes)} to {max(sizes)} joints.")
    count = sizes.pop()
    check_size(0, count)
    tracks: dict[str, list[_Detection]] = defaultdict(list)
    if len({one.frame for one in found}) == len(found):
        tracks["1"] = found
    elif len({(one.frame, one.person) for one in found if one.person is not None}) == len(found):
        for one in found:
            tracks[str(one.person)].append(one)
    else:
        tracks = {str(at): own for at, own in enumerate(_linked(found), 1)}
    people = {}
    for name, own in tracks.items():
        values, step = at_frames(np.array([one.frame for one in own]), np.array([one.points for one in own]))
        joints = tuple(skeletons.get(count, numbered(count)))
        people[name] = Track(form, joints, values[..., :2], values[..., 2], step=step, may_be_fractions=True)
    return people


def _linked(found: list[_Detection]) -> list[list[_Detection]]:
    """Detectors list people in any order. Each continues the nearest track within a body's size."""
    frames: dict[int, list[_Detection]] = defaultdict(list)
    for one in sorted(found, key=lambda one: (one.frame, np.nanmean(one.points[:, 0]))):
        frames[one.frame].append(one)
    tracks: list[list[_Detection]] = []
    for present in frames.values():
        if len(present) > _MOST_PEOPLE:
            raise InputError(f"frame {present[0].frame} has over {_MOST_PEOPLE} people, which is the limit.")
        recent = sorted(tracks, key=lambda own: -own[-1].frame)[: 2 * _MOST_PEOPLE]
        links = [(_apart(own[-1], one), own, one) for own in recent for one in present]
        for distance, own, one in sorted(links, key=lambda link: link[0]):
            if distance < 1 and one in present and own[-1].frame < one.frame:
                own.append(one)
                present.remove(one)
        tracks += [[one] for one in present]
    return tracks


def _apart(last: _Detection, one: _Detection) -> float:
    """The joints' mean distance in body sizes. A track that has been lost for a while comes second."""
    distances = np.linalg.norm(last.points[:, :2] - one.points[:, :2], axis=1)
    size = (np.nanmax(one.points[:, :2], axis=0) - np.nanmin(one.points[:, :2], axis=0)).max()
    if not np.isfinite(distances).any() or size == 0:
        return np.inf
    return float(np.nanmean(distances) / size) + 0.02 * min(one.frame - last.frame - 1, 10)
