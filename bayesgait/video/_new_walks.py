"""Bringing new videos, or a folder that `extract` wrote, to a run in the way that its training walks came."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bayesgait.core._errors import name_list, warn
from bayesgait.core._progress import Progress
from bayesgait.video._extract import Videos, extract
from bayesgait.video._index import Recipe, passes_in


@contextmanager
def extracted(videos: Videos, trained: Recipe | None, *, device: str, progress: Progress) -> Iterator[Path]:
    """A temporary folder of these videos' passes. `trained` is the run's recipe, if it has one."""
    options: dict[str, Any] = {}
    if trained is None:
        warn(
            "The run does not record how its silhouettes were made, so the videos are extracted with the "
            "defaults. Another segmenter or frame rate can shift the result."
        )
    else:
        options |= {"method": trained.method, "species": trained.species, "frame_rate": trained.frame_rate}
        # The device is the run's too, and so no reason to insist on the networks.
        options |= {} if trained.method == "background" else {"device": device}
    with TemporaryDirectory(prefix="bayesgait-") as folder:
        extract(videos, folder, **options, progress=progress)
        yield Path(folder)


def reading_of(
    silhouettes: object, items: Iterable[Hashable], views: Sequence[str] | None, trained: Recipe | None
) -> tuple[Sequence[str] | None, int] | None:
    """The views and the item depth for a run with these items and views, if `extract` wrote the folder.

    An item is a pass if the run's are, and otherwise a video. It warns if the folder was made in another way
    than the run's own silhouettes.
    """
    if not (rows := passes_in(silhouettes)):
        return None
    recipe = Recipe.of(rows[-1])
    if trained is not None and recipe != trained:
        name = next(name for name in Recipe._fields if getattr(recipe, name) != getattr(trained, name))
        warn(
            f"These walks were extracted with {name.replace('_', ' ')} {getattr(recipe, name)}, and the "
            f"run's with {getattr(trained, name)}. That difference can pass for one of gait."
        )
    if views and not any(row[name] in views for row in rows for name in ("video", "pass")):
        warn(f"The run was fitted on the views {name_list(views)}. Film new walks from the same direction.")
        views = None
    return views, 2 if all(re.search(r"/pass\d+$", str(item)) for item in items) else 1
