"""Where a study's clips are, and how they are shown. One folder holds them all."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from tempfile import gettempdir
from typing import Any

from bayesgait.annotate._gallery import Found, Gallery, describe_faults, warn_of_faults
from bayesgait.annotate._media import find_media
from bayesgait.annotate._rounds import study_items
from bayesgait.annotate._session import NEW_HANDLE
from bayesgait.annotate._walks import find_poses, find_silhouettes
from bayesgait.core._errors import InputError, warn
from bayesgait.core._files import scratch_folder
from bayesgait.core._progress import Progress
from bayesgait.tables._store import Store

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


def choose_source(
    store: Store | None, folders: dict[str, Path], options: dict[str, Any], *, adding: bool
) -> Source:
    """The study's own source, changed only in what is given now. ``folders`` are by kind."""
    before = _recorded(store) if store else None
    if len(folders) > 1 or not (folders or before):
        raise InputError("Give one of --silhouettes DIR, --poses DIR and --media DIR.")
    source = next((Source(kind, str(path.absolute())) for kind, path in folders.items()), None) or before
    assert source is not None
    if "views" in options and source.kind != "silhouettes":
        raise InputError("--views needs --silhouettes.")
    if "fps" in options and source.kind == "media":
        raise InputError("--fps needs --silhouettes or --poses. Videos play at their own rate.")
    if options.get("fps", 0) > 100 and source.kind == "silhouettes":
        raise InputError("Browsers cannot show silhouettes at an --fps over 100.")
    kept = before.options if before and before.kind == source.kind else {}
    changed = [name for name, value in options.items() if json.dumps(value) != json.dumps(kept.get(name))]
    flags = ", ".join(f"--{name.replace('_', '-')}" for name in changed)
    # A server that is running would not see the change.
    if before and adding and (changed or not source.is_same_folder(before)):
        raise InputError(
            f"This study is shown from {before}, and --add cannot change {flags or 'that'}. "
            "Put new clips in that folder; to change how the study is shown, restart it without --add."
        )
    if before and changed:
        warn(f"This changes {flags} from what the study had, for all its questions from now on.")
    if source.kind == "poses" and (changed or "bones" not in kept):
        options = options | {"bones": []}
    return Source(source.kind, source.folder, kept | options)


def check_clips(
    gallery: Gallery,
    source: Source,
    store: Store | None,
    asked: set[str],
    progress: Progress,
    *,
    every: bool,
) -> None:
    """Refuse new questions that cannot be shown, and a folder that is not this study's.

    Otherwise an earlier question's missing clip only draws a warning, so that the study can go on.
    """
    earlier, before = (set(study_items(store)), _recorded(store)) if store else (set(), None)
    same = before is not None and source.is_same_folder(before)
    # A few of the earlier items are enough to show that new ones go with them, as poses must.
    checked = earlier if every or not same else sorted(earlier)[:3]
    faults = gallery.look_for(sorted({*asked, *checked}), progress)
    if new := {item: fault for item, fault in faults.items() if item not in earlier}:
        raise InputError(describe_faults(new))
    where = f" The study was last given {before}." if before and not same else ""
    if faults and not same and asked - earlier:
        raise InputError(
            "One folder must hold all of a study's clips. "
            f"Of its earlier questions, {describe_faults(faults)}{where}"
        )
    if faults and set(faults) == earlier | asked:
        raise InputError(describe_faults(faults) + where)
    warn_of_faults(faults)


def record_source(store: Store, source: Source) -> None:
    before = _recorded(store)
    with store.transaction(write=True) as database:
        if before and json.dumps(before.options) != json.dumps(source.options):
            database.execute(f"UPDATE turns SET {NEW_HANDLE}")  # Browsers keep a view under its address.
        database.execute("DELETE FROM source")
        database.execute("INSERT INTO source VALUES (?)", [json.dumps(asdict(source))])


def _recorded(store: Store) -> Source | None:
    with store.transaction() as database:
        row = database.execute("SELECT * FROM source").fetchone()
    return row and Source(**json.loads(row[0]))
