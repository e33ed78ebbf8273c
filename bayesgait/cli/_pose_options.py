"""``--poses``, and the flags that say what a pose file cannot, for every command that takes inputs."""

import inspect
import re
from pathlib import Path
from typing import Any

from bayesgait.cli._flags import Command, flag, with_flags
from bayesgait.cli._options import split_list
from bayesgait.core._errors import InputError

_OPTIONS: dict[str, tuple[Any, str, str]] = {
    "poses": (Path, "DIR", "Keypoints or markers, at DIR/<item>."),
    "fps": (float, "N", "The poses' frames per second, if their files do not state it."),
    "picture_size": (str, "WxH", "The picture's size, for poses that are fractions of it."),
    "missing_value": (float, "X", "The coordinate that stands for a joint that was not found."),
    "person": (str, "NAME|largest", "Whose poses to take, in files of several people."),
    "up": (str, "AXIS", "The poses' axis that points up, such as z or -y. By default the feet tell."),
    "joints": (str, "A,B", "Use only these joints."),
    "joint": (list[str], "PART=NAME", "Name a joint that is not recognised, as in left_heel=M7. Repeatable."),
    "min_confidence": (float, "X", "A joint with less confidence is missing; 0.3 by default."),
}


def with_pose_options(command: Command) -> Command:
    """Add the flags to a command. Its parameter ``poses`` gets None, or the folder and how to read it.

    A command with an ``fps`` of its own keeps it. That must default to None, and is the poses' rate too.
    """
    own = set(inspect.signature(command).parameters) - {"poses"}

    def gather(given: dict[str, Any]) -> Any:
        given = {name: value for name, value in given.items() if value != []}
        if "poses" not in given and (stray := [name for name in given if name not in own]):
            raise InputError(f"--{stray[0].replace('_', '-')} needs --poses.")
        return _folder(**given) if "poses" in given else None

    flags = {name: flag(f"--{name.replace('_', '-')}", *facts) for name, facts in _OPTIONS.items()}
    return with_flags(command, "poses", flags, gather)


def _folder(poses: Path, picture_size: str | None = None, joints: str | None = None, **options: Any) -> Any:
    from bayesgait.inputs.poses._read import PoseFolder
    from bayesgait.inputs.poses._track import PoseOptions

    if picture_size is not None:
        if not (sides := re.fullmatch(r"(\d+)\s*[xX,]\s*(\d+)", picture_size.strip())):
            raise InputError(
                f"--picture-size is a width and a height, as in 1920x1080; not {picture_size!r}."
            )
        options["picture_size"] = int(sides[1]), int(sides[2])
    named = [pair.partition("=") for given in options.pop("joint", ()) for pair in given.split(",")]
    if not all(part.strip() and name.strip() for part, _, name in named):
        raise InputError("--joint is a part of the body and the file's name for it, as in left_heel=M7.")
    options["joint"] = {part.strip(): name.strip() for part, _, name in named} or None
    return PoseFolder(poses, PoseOptions(joints=split_list(joints), **options))
