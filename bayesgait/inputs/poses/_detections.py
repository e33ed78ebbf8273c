"""Pose detectors' JSON: OpenPose's file for each frame, and the lists of COCO and AlphaPose."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from bayesgait.core._errors import InputError
from bayesgait.inputs._folders import entries, frame_numbers, refusing
from bayesgait.inputs.poses._joints import COCO, OPENPOSE, numbered
from bayesgait.inputs.poses._track import People, Track, at_frames, check_size

_MOST_PEOPLE = 50


@dataclass(frozen=True, eq=False)
class _Detection:
    """``points`` (J, 3) are x, y and confidence. ``person`` is the detector's own track, if it kept any."""

    frame: int
    points: np.ndarray
    person: str | None = None


def openpose_files(folder: Path, files: list[str]) -> list[str]:
    """Those of a folder's files that are OpenPose's frames, under its own names or others."""
    if named := [name for name in files if name.endswith("_keypoints.json")]:
        return named
    counted = [name for name in files if re.search(r"\d.*\.json$", name)]
    with suppress(OSError, IndexError), (folder / counted[0]).open("rb") as file:
        if b'"people"' in file.read(200):
            return counted
    return []


def read_openpose(folder: Path) -> People:
    names = openpose_files(folder, entries(folder)[1])
    check_size(len(names), 0)
    frames = frame_numbers(names)
    if len(videos := {re.sub(r"\d*\D*$", "", name) for name in names}) > 1:
        raise InputError(f"it holds the frames of {len(videos)} videos. Give each a folder of its own.")
    if frames is None:
        raise InputError("its files' names do not number the frames.")
    found = []
    for frame, path in zip(frames.tolist(), map(folder.joinpath, names), strict=True):
        content = path.read_bytes()
        with refusing(f"{path.name} is not OpenPose's JSON"):
            for person in json.loads(content)["people"]:
                points = person.get("pose_keypoints_2d", person.get("pose_keypoints"))
                found.append(_Detection(frame, _points(points)))
    return _people("OpenPose JSON", found, OPENPOSE)


def read_coco(path: Path) -> People:
    text = path.read_bytes()
    with refusing("it is not COCO's or AlphaPose's JSON, with `image_id` and `keypoints`"):
        content, skeletons, files = json.loads(text), COCO, {}
        if isinstance(content, dict):
            named = [kind["keypoints"] for kind in content.get("categories", ()) if "keypoints" in kind]
            skeletons = COCO | {len(names): list(map(str, names)) for names in named}
            files = {image["id"]: image.get("file_name", "") for image in content.get("images", ())}
            content = content["annotations"]
        ids = list(dict.fromkeys(one["image_id"] for one in content))
        numberings = (
            frame_numbers([Path(str(own.get(id_, id_))).stem for id_ in ids]) for own in (files, {})
        )
        numbers = next((own for own in numberings if own is not None and len(set(own)) == len(ids)), None)
        if numbers is None and ids:
            raise ValueError("neither its images' names nor their ids number the frames of one video")
        frames = dict(zip(ids, [] if numbers is None else numbers.tolist(), strict=True))
        found = [
            _Detection(frames[one["image_id"]], _points(one["keypoints"]), _person(one)) for one in content
        ]
    alone = sorted(found, key=lambda one: one.frame) if len(found) == len(ids) > 20 else []
    next_to, far_off = (list(map(_moved, alone, alone[lag:])) for lag in (1, 7))
    if alone and np.median(next_to) > max(0.8 * np.median(far_off), 0.15):
        raise InputError("its frames are shuffled. The images' names must hold the frames' numbers.")
    return _people("COCO JSON", found, skeletons)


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
        # A tracker that loses someone for a moment gives them a new number.
        owners = {found[0].person: found[0].person or "1"}
        for last, one in pairwise(found):
            same = one.frame - last.frame <= 5 and _moved(last, one) < 0.3
            owners.setdefault(one.person, owners[last.person] if same else str(one.person))
        for one in found:
            tracks[owners[one.person] if len(set(owners.values())) > 1 else "1"].append(one)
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
        # A track that has been lost for a while comes second.
        links = [
            (_moved(own[-1], one) + 0.02 * min(one.frame - own[-1].frame - 1, 10), own, one)
            for own in recent
            for one in present
        ]
        for distance, own, one in sorted(links, key=lambda link: link[0]):
            if distance < 1 and one in present and own[-1].frame < one.frame:
                own.append(one)
                present.remove(one)
        tracks += [[one] for one in present]
    return tracks


def _moved(last: _Detection, one: _Detection) -> float:
    """The joints' mean distance in body sizes."""
    distances = np.linalg.norm(last.points[:, :2] - one.points[:, :2], axis=1)
    size = (np.nanmax(one.points[:, :2], axis=0) - np.nanmin(one.points[:, :2], axis=0)).max()
    if not np.isfinite(distances).any() or size == 0:
        return np.inf
    return float(np.nanmean(distances) / size)
