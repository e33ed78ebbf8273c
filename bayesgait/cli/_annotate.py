"""``bayesgait annotate``."""

import shlex
import signal
import socket
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesgait.cli._console import note, progress_bars
from bayesgait.cli._flags import Flag, Group, argument, repeated, split_list, split_pairs, switch, with_flags
from bayesgait.cli._options import SILHOUETTES, VIEWS
from bayesgait.cli._outputs import OVERWRITE
from bayesgait.cli._pose_options import POSES_WITHOUT_FPS
from bayesgait.cli._table_options import QUERY_READING
from bayesgait.core._errors import InputError, import_extra, warn

if TYPE_CHECKING:
    from bayesgait.annotate._gallery import Gallery
    from bayesgait.tables._store import Store

_HOST, _PORT = "127.0.0.1", 8765
_PAGE = {
    "attributes": repeated(
        "NAME[=WORDING]",
        "An attribute to ask about.",
        name="--attribute",
        parse=partial(split_pairs, "--attribute"),
    ),
    "instructions": Flag(str, "TEXT", "Shown above every question."),
    "cannot_judge": Flag(
        bool, None, "Offer that answer in each row.", name="--cannot-judge/--no-cannot-judge"
    ),
}
_ACTIONS = {
    "remove_round": Flag(int, "N", "Stop asking this round, keep its answers, and exit.", min=1),
    "remove_annotator": Flag(str, "NAME", "Close this person's link, keep their answers, and exit."),
    "new_link": Flag(str, "NAME", "Replace this person's link, and exit."),
    "export": Flag(Path, "FILE.csv", "Write the answers so far, and exit."),
}


@with_flags(
    queries=argument(
        Path, "[QUERIES]", "Questions to add, as `bayesgait suggest` writes them.", required=False
    ),
    store=Flag(Path, "FILE.sqlite", "Keeps the study. It is made, or continued.", required=True),
    host=Flag(str, "ADDRESS", "0.0.0.0 lets other machines connect.", default=_HOST),
    port=Flag(int, "N", "0 picks a free one.", default=_PORT, min=0, max=65535),
    add=switch("Add to the study, which may be running, and exit."),
    accept_clips=switch("Clips whose files were replaced are the same footage."),
    overwrite=OVERWRITE,
    silhouettes=SILHOUETTES,
    media=Flag(Path, "DIR", "Videos or images, at DIR/<item>."),
    poses=POSES_WITHOUT_FPS,
    views=VIEWS,
    fps=Flag(float, "N", "Frames per second: of silhouettes (25), or of poses whose files lack it.", min=1),
    annotators=Flag(str, "A,B", "People to give links to, besides those named in QUERIES.", parse=split_list),
    page=Group(_PAGE),
    actions=Group(_ACTIONS),
    reading=QUERY_READING,
)
def annotate(
    store: Path,
    poses: Any,
    page: dict[str, Any],
    actions: dict[str, Any],
    reading: dict[str, Any],
    queries: Path | None = None,
    host: str = _HOST,
    port: int = _PORT,
    add: bool = False,
    accept_clips: bool = False,
    overwrite: bool = False,
    annotators: Sequence[str] = (),
    **options: Any,
) -> None:
    """Collect judgements on a local web page, with one private link for each annotator."""
    from bayesgait.annotate import _people, _rounds, _source, _study
    from bayesgait.annotate._address import base_url, listen
    from bayesgait.annotate._clips import vet_clips
    from bayesgait.annotate._gallery import warn_of_faults
    from bayesgait.core._labels import ITEM_COLUMNS
    from bayesgait.tables._headers import key
    from bayesgait.tables._queries import read_queries
    from bayesgait.tables._store import Store, is_worded

    if overwrite and "export" not in actions:
        raise InputError(
            "--overwrite is for --export. A store is never replaced: name a new one to start again."
        )
    if queries is None and set(reading) - {"kind", "scale"}:
        raise InputError("Options for reading a table need QUERIES, and none were given.")
    folders = {kind: options.pop(kind) for kind in options.keys() & {"silhouettes", "media"}}
    if poses:
        folders["poses"] = poses.path
        of_poses = asdict(replace(poses.options, fps=options.get("fps")))
        options |= {name: value for name, value in of_poses.items() if value is not None}
    if actions:
        if len(actions) > 1 or queries or add or annotators or page or accept_clips:
            raise InputError(
                "Give --export, --remove-round, --remove-annotator or --new-link alone, with only --store."
            )
        opened = Store(store)
        _study.plan_study(opened.study, None, scale=reading.get("scale"))  # refuses another scale
        if folders or options:
            warn("No clips are shown here, so the options about them are not needed.")
        return _act(opened, actions, base_url(host, port), overwrite)
    if add and not store.exists():
        raise InputError(
            f"{store} does not exist, so --add cannot add to it. To start a study, leave --add out."
        )
    if not add:
        import_extra("fastapi", "annotate")
        import_extra("uvicorn", "annotate")

    earlier = Store(store) if store.exists() else None
    source = _source.choose_source(earlier, folders, options, adding=add)
    kind = reading.pop("kind", earlier.study.kind if earlier else None)
    asked = None if queries is None else read_queries(queries, kind, **reading)
    if asked and kind is None and asked.kind == "classes" and "label" not in map(key, asked.table.columns):
        raise InputError(f"{queries} lists single items. Pass --kind ratings or --kind classes.")
    study = _study.plan_study(earlier.study if earlier else None, asked, scale=reading.get("scale"), **page)
    items = {str(item) for role in ITEM_COLUMNS[study.kind] for item in asked.columns[role]} if asked else ()
    with ExitStack() as stack:
        listener = None if add else stack.enter_context(listen(host, port))
        gallery = stack.enter_context(_source.open_gallery(source))
        with progress_bars() as progress:
            _source.check_clips(gallery, source, earlier, set(items), progress, every=accept_clips or not add)
        saved = earlier or Store.create(store, study)
        added = _rounds.save_study(
            saved, study, asked, annotators, list(page.get("attributes", ())), restore=add
        )
        _source.record_source(saved, source)
        gallery.vet = partial(vet_clips, saved)
        warn_of_faults(gallery.admit(None, partial(vet_clips, saved, accept=accept_clips)))
        if asked:
            note(
                f"Questions added to {store}: {added:,}."
                if added
                else f"{store} holds these queries already."
            )
        note(_rounds.describe_rounds(_rounds.round_sizes(saved)))
        for grades in dict.fromkeys(tuple(study.grades_of(name)) for name in study.attributes):
            if study.kind == "comparisons" and is_worded(grades):
                note(f"The answer {grades[-1]!r} gives the left item the higher score.")
        _study.warn_of_gaps(saved)
        _print_links(_people.roster(saved), base_url(host, listener.getsockname()[1] if listener else port))
        if listener:
            _serve(saved, gallery, listener)


def _act(store: "Store", action: dict[str, Any], base: str, overwrite: bool) -> None:
    """Carry out one of `_ACTIONS`."""
    from bayesgait.annotate import _export, _people, _rounds

    ((name, value),) = action.items()
    if name == "export":
        count, flags = _export.export(store, value, overwrite)
        print(f"Wrote {count:,} answers to {value}.")
        if flags:
            note(f"The file does not record the scale. Read it with {shlex.join(flags)}")
    elif name == "remove_round":
        size, kept = _rounds.remove_round(store, value)
        print(f"Removed round {value}. Questions no longer asked: {size:,}. Answers kept: {kept:,}.")
        note(_rounds.describe_rounds(_rounds.round_sizes(store)))
    else:
        person = _people.revoke_link(store, value, remove=name == "remove_annotator")
        _print_links([row for row in _people.roster(store) if row[0] == person], base)
        note(f"The earlier link of {person} no longer works. Their answers are kept.")


def _serve(store: "Store", gallery: "Gallery", listener: socket.socket) -> None:
    from bayesgait.annotate._ahead import copying_ahead
    from bayesgait.annotate._server import make_app, serve
    from bayesgait.annotate._session import Sessions

    # Being told to terminate should also remove the copies of the videos.
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), copying_ahead(Sessions(store), gallery):
            note("Give each annotator their own link. Ctrl-C stops the server; the same command continues.")
            serve(make_app(store, gallery), listener)
    finally:
        signal.signal(signal.SIGTERM, handler)
    note(f"Stopped. `bayesgait fit {store.path}` reads the answers.")


def _print_links(roster: list[tuple[str, str, int, int]], base: str) -> None:
    width = max((len(name) for name, *_ in roster), default=0)
    for name, token, answered, total in roster:
        print(f"{name:<{width}}  {base}/{token}/  {answered:,} of {total:,} answered", flush=True)
