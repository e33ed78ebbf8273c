"""``--poses``, and the flags that say what a pose file cannot, for every command that takes inputs."""

import functools
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bayesgait.cli._options import split_list
from bayesgait.core._errors import InputError

Command = Callable[..., None]
_OPTIONS = {
    "poses": (Path, "DIR", "Keypoints or markers, at DIR/<item>."),
    "fps": (float, "N", "The poses' frames per second, if their files do not state it."),
    "picture_size": (str, "WxH", "The picture's size, for poses that are fractions of it."),
    "missing_value": (float, "X", "The coordinate that stands for a joint that was not found."),
    "person": (str, "NAME|largest", "Whose poses to take, in files of several people."),
    "up": (str, "AXIS", "The poses' axis that points up, such as z or -y. By default the feet tell."),
    "joints": (str, "A,B", "Use only these joints."),
    "min_confidence": (float, "X", "A joint with less confidence is missing; 0.3 by default."),
}


def with_pose_options(command: Command) -> Command:
    """Add the flags to a command. Its parameter ``poses`` gets None, or the folder and how to read it.

    A command with an ``fps`` of its own keeps it. That must default to None, and is the poses' rate too.
    """
    signature = inspect.signature(command, eval_str=True)
    own = {name: parameter for name, parameter in signature.parameters.items() if name != "poses"}
    added = [name for name in _OPTIONS if name not in own]

    @functools.wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        given = {name: value for name in added if (value := kwargs.pop(name, None)) is not None}
        if given and "poses" not in given:
            raise InputError(f"--{next(iter(given)).replace('_', '-')} needs --poses.")
        if given:
            given.setdefault("fps", kwargs.get("fps"))
        command(*args, poses=_folder(**given) if given else None, **kwargs)

    for name in added:
        kind, metavar, help = _OPTIONS[name]
        annotation = Annotated[kind | None, Option(f"--{name.replace('_', '-')}", metavar=metavar, help=help)]  # type: ignore[valid-type]
        own[name] = inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
        )
    run.__signature__ = signature.replace(parameters=list(own.values()))  # type: ignore[attr-defined]
    run.__annotations__ = {name: parameter.annotation for name, parameter in own.items()}
    return run


def _folder(poses: Path, picture_size: str | None = None, joints: str | None = None, **options: Any) -> Any:
    from bayesgait.inputs.poses._read import PoseFolder
    from bayesgait.inputs.poses._track import PoseOptions

    if picture_size is not None:
        if not (sides := re.fullmatch(r"(\d+)\s*[xX,]\s*(\d+)", picture_size.strip())):
            raise InputError(
                f"--picture-size is a width and a height, as in 1920x1080; not {picture_size!r}."
            )
        options["picture_size"] = int(sides[1]), int(sides[2])
    return PoseFolder(poses, PoseOptions(joints=split_list(joints), **options))
