"""``--poses``, and the flags that say what a pose file cannot. A command gets the folder, or None."""

import re
from pathlib import Path
from typing import Any

from bayesgait.cli._flags import Flag, Group, flag_name, repeated, split_list
from bayesgait.core._errors import InputError


def _size(text: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"(\d+)\s*[xX,]\s*(\d+)", text.strip())):
        raise InputError(f"--picture-size is a width and a height, as in 1920x1080; not {text!r}.")
    return int(sides[1]), int(sides[2])


def _joints(entries: list[str]) -> dict[str, str]:
    named = [pair.partition("=") for entry in entries for pair in entry.split(",")]
    if not all(part.strip() and name.strip() for part, _, name in named):
        raise InputError("--joint is a part of the body and the file's name for it, as in left_heel=M7.")
    return {part.strip(): name.strip() for part, _, name in named}


def _folder(poses: Path | None = None, **options: Any) -> Any:
    if poses is None:
        if options:
            raise InputError(f"{flag_name(next(iter(options)))} needs --poses.")
        return None
    from bayesgait.inputs.poses._read import PoseFolder
    from bayesgait.inputs.poses._track import PoseOptions

    return PoseFolder(poses, PoseOptions(**options))


_FLAGS = {
    "poses": Flag(Path, "DIR", "Keypoints or markers, at DIR/<item>."),
    "picture_size": Flag(str, "WxH", "The picture's size, for poses that are fractions of it.", parse=_size),
    "missing_value": Flag(float, "X", "The coordinate that stands for a joint that was not found."),
    "person": Flag(str, "NAME|largest", "Whose poses to take, in files of several people."),
    "up": Flag(str, "AXIS", "The poses' axis that points up, such as z or -y. By default the feet tell."),
    "joints": Flag(str, "A,B", "Use only these joints.", parse=split_list),
    "joint": repeated("PART=NAME", "Name a joint that is not recognised, as in left_heel=M7.", parse=_joints),
    "min_confidence": Flag(float, "X", "A joint with less confidence is missing; 0.3 by default."),
}
_FPS = Flag(float, "N", "The poses' frames per second, if their files do not state it.")

POSES = Group(_FLAGS | {"fps": _FPS}, _folder)
POSES_WITHOUT_FPS = Group(_FLAGS, _folder)
"""For a command whose own ``--fps`` also serves silhouettes."""
