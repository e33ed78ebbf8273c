"""Noticing that an item's files have been replaced, so that answers about two clips never share a name."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from bayesgait.annotate._session import NEW_HANDLE
from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.tables._store import Store

_ITS_TURNS = "question IN (SELECT id FROM questions WHERE ? IN (first, second))"


def stamp(files: Sequence[Path]) -> str:
    """Changes whenever one of these files may have, without reading any. Empty if one is missing."""
    with suppress(OSError):
        facts = [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(Path.stat, files)]
        return hashlib.sha256(repr(facts).encode()).hexdigest()
    return ""


def vet_clips(
    store: Store, files: Mapping[str, Sequence[Path]], accept: bool = False
) -> dict[str, InputError]:
    """Record each item's content. Returns the faults of those with answers about other content."""
    with store.transaction() as database:
        known = {item: rest for item, *rest in database.execute("SELECT item, stamp, digest FROM clips")}
    stamps = {item: stamp(own) for item, own in files.items()}
    digests = {item: _digest(files[item]) for item, now in stamps.items() if now not in known.get(item, ())}
    faults, replaced = {}, []
    with store.transaction(write=bool(digests)) as database:
        for item, digest in digests.items():
            if item in known and digest != known[item][1]:
                answered = f"SELECT 1 FROM turns WHERE state = 'answered' AND {_ITS_TURNS}"
                if not accept and database.execute(answered, [item]).fetchone():
                    faults[item] = InputError(
                        f"The clip of {item!r} was replaced after people judged it. Other footage needs a "
                        "name of its own; if this is the same footage, pass --accept-clips"
                    )
                    continue
                replaced.append(item)
                database.execute(f"UPDATE turns SET {NEW_HANDLE} WHERE {_ITS_TURNS}", [item])
            database.execute("REPLACE INTO clips VALUES (?, ?, ?)", [item, stamps[item], digest])
    if replaced:
        warn(f"The clips of {name_list(replaced)} were replaced. Annotators see the new ones from now on.")
    return faults


def _digest(files: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with suppress(OSError), path.open("rb") as file:  # What cannot be read counts as a change.
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
