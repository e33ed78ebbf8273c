"""Poses as arrays: our own .npz, and motion capture's C3D and BVH."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from bayesgait.core._errors import InputError, import_extra, name_list
from bayesgait.inputs._folders import refusing
from bayesgait.inputs.poses._joints import numbered
from bayesgait.inputs.poses._track import (
    MAX_BYTES,
    METRES,
    NoWalkError,
    People,
    Track,
    check_size,
    frame_period,
)

_NOT_POSITIONS = ("ANGLES", "FORCES", "MOMENTS", "POWERS", "SCALARS", "REACTIONS")
_UNLABELLED = re.compile(r"|\*\d+|unlabell?ed.*", re.IGNORECASE)
_MODELLED = re.compile(r"cent(re|er)_?of_?(mass|pressure|gravity)|co[mpg](_|$)", re.IGNORECASE)


def read_npz(path: Path) -> People:
    with refusing("it cannot be read as .npz"), zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise InputError(f"it holds over {MAX_BYTES >> 20} MiB, which is the limit.")
        with np.load(path, allow_pickle=False) as content:
            arrays = dict(content)
    return from_arrays(arrays, "npz")


def from_arrays(given: Any, form: str = "arrays") -> People:
    """From ``keypoints`` alone, or from a mapping with the keys of our .npz."""
    arrays = given if isinstance(given, Mapping) else {"keypoints": given}
    if "keypoints" not in arrays:
        raise InputError(f"it holds {name_list(arrays)}, and no `keypoints`.")
    with refusing("`keypoints`, `confidence`, `times`, `picture_size` and `fps` hold numbers"):
        keypoints = np.array(arrays["keypoints"], dtype=float)
        confidence, times, picture = (
            None if arrays.get(name) is None else np.array(arrays[name], dtype=float)
            for name in ("confidence", "times", "picture_size")
        )
        fps = None if arrays.get("fps") is None else float(np.asarray(arrays["fps"]).item())
    if keypoints.ndim != 3 or keypoints.shape[2] not in (2, 3):
        raise InputError(f"`keypoints` must be (frames, joints, 2 or 3), not {keypoints.shape}.")
    check_size(*keypoints.shape[:2])
    joints = np.asarray(arrays.get("joints", numbered(keypoints.shape[1]))).astype(str)
    for name, own, shape in (
        ("joints", joints, keypoints.shape[1:2]),
        ("confidence", confidence, keypoints.shape[:2]),
        ("times", times, keypoints.shape[:1]),
        ("picture_size", picture, (2,)),
    ):
        if own is not None and own.shape != shape:
            raise InputError(
                f"`keypoints` is {keypoints.shape}, so `{name}` must be {shape}, not {own.shape}."
            )
    if times is not None and (period := frame_period(times)) > 0.2:
        raise NoWalkError(f"its `times` are {period:.3g} seconds apart, and steps need 5 frames a second.")
    if (unit := arrays.get("unit")) is not None and str(unit) not in METRES:
        raise InputError(f"`unit` is one of {name_list(METRES)}, not {str(unit)[:40]!r}.")
    size = None if picture is None else (picture[0], picture[1])
    track = Track(form, tuple(joints.tolist()), keypoints, confidence, fps, times=times, picture=size)
    return {"1": replace(track, unit=METRES.get(str(unit)), origin=0 if times is None else times.min())}


def read_c3d(path: Path) -> People:
    ezc3d = import_extra("ezc3d", "poses")
    with path.open("rb") as file:
        head = file.read(512)
    if len(head) < 512 or head[1] != 0x50:
        raise InputError("it is not a C3D file.")
    with refusing("it cannot be read as C3D"):
        content = ezc3d.c3d(str(path))
    facts, points = content["parameters"]["POINT"], content["data"]["points"][:3].T
    first, last = np.frombuffer(head[6:10], "<u2").tolist()
    if len(points) < last - first + 1:
        raise InputError(f"it is cut short: {len(points):,} of its {last - first + 1:,} frames are there.")
    derived = {name for group in _NOT_POSITIONS if group in facts for name in facts[group]["value"]}
    labels, descriptions, units = (_listed(facts, name) for name in ("LABELS", "DESCRIPTIONS", "UNITS"))
    labels, rate = labels[: points.shape[1]], float(facts["RATE"]["value"][0])
    # Plug-in Gait stores each bone's origin and three axes as points: PELO, PELA, PELL and PELP.
    derived |= {
        name
        for name in labels
        if name.endswith(tuple("OALP")) and all(name[:-1] + end in labels for end in "OALP")
    }
    owners: dict[str, dict[str, int]] = defaultdict(dict)
    for at, label in enumerate(labels):
        owner, _, name = label.rpartition(":")
        if label not in derived and not _UNLABELLED.fullmatch(name):
            # Labels of four letters may repeat, and then the description tells the markers apart.
            own, choices = owners[owner or "1"], (name, *descriptions[at : at + 1], f"{name}_{at + 1}")
            own[next(choice for choice in choices if choice and choice not in own)] = at
    people, unit = {}, METRES.get(units[0].lower()) if units else None
    for owner, own in owners.items():
        check_size(len(points), len(own))
        virtual = tuple(name for name in own if _MODELLED.match(name))
        people[owner] = Track(
            "C3D", tuple(own), points[:, list(own.values())], None, rate, unit=unit, virtual=virtual
        )
    return people


def _listed(facts: Mapping[str, Any], name: str) -> list[str]:
    """A C3D parameter holds 255 entries at most. LABELS goes on in LABELS2, and so on."""
    parts = takewhile(facts.__contains__, (name + str(at) * (at > 1) for at in count(1)))
    return [str(entry).strip() for part in parts for entry in facts[part]["value"]]


def read_bvh(path: Path) -> People:
    bvhio = import_extra("bvhio", "poses")
    with refusing("it cannot be read as BVH, or is cut short"):
        header = bvhio.readAsBvh(str(path), loadKeyFrames=False)
        check_size(header.FrameCount, len(header.Root.layout()))
        root = bvhio.readAsBvh(str(path)).Root
        fps = 1 / header.FrameTime
    if not header.FrameCount:
        raise InputError("it has a skeleton but no frames.")
    places: list[tuple[str, np.ndarray]] = []

    def visit(joint: Any, origin: np.ndarray, above: Rotation) -> None:
        place = origin + above.apply([tuple(pose.Position) for pose in joint.Keyframes])
        quaternions = [(q.x, q.y, q.z, q.w) for q in (pose.Rotation for pose in joint.Keyframes)]
        turned = above * Rotation.from_quat(quaternions)
        name = joint.Name.rpartition(":")[2]
        places.append((name, place))
        if not joint.Children:
            places.append((f"{name}End", place + turned.apply(tuple(joint.EndSite))))
        for child in joint.Children:
            visit(child, place, turned)

    visit(root, np.zeros(3), Rotation.identity())
    names, points = zip(*places, strict=True)
    # A root that leads to nothing but the hips marks the scene's origin, or the floor under them.
    above, joint = 0, root
    while len(joint.Children) == 1:
        above, joint = above + 1, joint.Children[0]
    origin = names[:above] if joint.Children else ()
    return {"1": Track("BVH", names, np.stack(points, 1), fps=fps, may_have_codes=False, virtual=origin)}
