"""Where a study's clips are. One server shows one folder, so every question's clips must be in it."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from tempfile import gettempdir
from typing import Any

from bayesgait.annotate._gallery import Found, Gallery, describe_faults, warn_of_faults
from bayesgait.annotate._media import find_media
from bayesgait.annotate._study import study_items
from bayesgait.annotate._walks import find_poses, find_silhouettes
from bayesgait.core._errors import InputError, warn
from bayesgait.core._files import locked, scratch_folder
from bayesgait.core._progress import Progress
from bayesgait.tables._store import Store, format_version

_FINDERS: dict[str, Callable[..., list[Found]]] = {
    "silhouettes": find_silhouettes,
    "poses": find_poses,
    "media": find_media,
}


@dataclass(frozen=True)
class Source:
    """``--KIND FOLDER``, as an absolute path, with the options that say how it is read and shown."""

    kind: str
    folder: str
    options: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"--{self.kind} {self.folder}"

    def is_same_folder(self, other: "Source") -> bool:
        return self.kind == other.kind and os.path.realpath(self.folder) == os.path.realpath(other.folder)


@contextmanager
def open_gallery(source: Source) -> Iterator[Gallery]:
    with scratch_folder(Path(gettempdir()), "bayesgait") as scratch:
        scratch.chmod(0o700)
        yield Gallery(partial(_FINDERS[source.kind], Path(source.folder), **source.options), scratch)


def source_for_adding(store: Store, given: Source) -> Source:
    """The source in which added clips must be found: the running server's, if there is one."""
    served = _recorded(store)
    if served is None or not _is_being_served(store):
        return given
    if not given.is_same_folder(served):
        raise InputError(
            f"This study is being served with {served}, so annotators would not see the clips in "
            f"{given.folder}. Put them in that folder, and add the questions with {served}."
        )
    for name, value in given.options.items():
        if json.dumps(value) != json.dumps(served.options.get(name)):
            flag = name.replace("_", "-")
            raise InputError(f"The server was started without this --{flag}. Restart it to change that.")
    return served


def check_clips(
    gallery: Gallery,
    source: Source,
    store: Store | None,
    asked: Sequence[str],
    progress: Progress,
    *,
    adding: bool,
) -> None:
    """Refuse new questions that cannot be shown, and a folder that is not this study's.

    Otherwise an earlier question's missing clip only draws a warning, so that the study can go on.
    """
    earlier, before = (set(study_items(store)), _recorded(store)) if store else (set(), None)
    same = before is not None and source.is_same_folder(before)
    # A few of the earlier items are enough to show that new ones go with them, as poses must.
    checked = sorted(earlier)[:3] if adding and same else earlier
    faults = gallery.look_for(sorted({*asked, *checked}), progress)
    if new := {item: fault for item, fault in faults.items() if item not in earlier}:
        raise InputError(describe_faults(new))
    where = f" The study was last given {before}." if before and not same else ""
    if faults and not same and (adding or set(asked) - earlier):
        raise InputError(
            "One folder must hold all of a study's clips. "
            f"Of its earlier questions, {describe_faults(faults)}{where}"
        )
    if faults and set(faults) == earlier | set(asked):
        raise InputError(describe_faults(faults) + where)
    warn_of_faults(faults)
    if before and not same and earlier and os.path.isdir(before.folder):
        warn(f"Earlier questions now show the clips in {source.folder}.{where}")


def record_source(store: Store, source: Source) -> None:
    with store.transaction(write=True) as database:
        database.execute("DELETE FROM source")
        database.execute("INSERT INTO source VALUES (?)", [json.dumps(asdict(source))])


def _recorded(store: Store) -> Source | None:
    with store.transaction() as database:
        row = database.execute("SELECT * FROM source").fetchone() if format_version(database) > 1 else None
    return row and Source(**json.loads(row[0]))


@contextmanager
def being_served(store: Store) -> Iterator[bool]:
    """Let other commands tell that a server is running. Gives False if another one says so already."""
    with ExitStack() as stack:
        first = False
        with suppress(InputError):
            stack.enter_context(locked(store.path.resolve(), busy="in use"))
            first = True
        yield first


def _is_being_served(store: Store) -> bool:
    with being_served(store) as first:
        return not first
