"""``bayesgait annotate``."""

import shlex
import signal
import socket
from contextlib import ExitStack, suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from bayesgait.cli._console import note, progress_bars
from bayesgait.cli._options import Overwrite, Silhouettes, Views, split_list
from bayesgait.cli._pose_options import with_pose_options
from bayesgait.cli._table_options import split_pairs, with_query_options
from bayesgait.core._errors import InputError, import_extra, warn

if TYPE_CHECKING:
    from bayesgait.annotate._gallery import Gallery
    from bayesgait.tables._store import Store


@with_pose_options
@with_query_options
def run(
    store: Annotated[Path, Option(metavar="FILE.sqlite", help="Keeps the study. It is made, or continued.")],
    queries: Annotated[
        Path | None,
        Argument(metavar="[QUERIES]", help="Questions to add, as `bayesgait suggest` writes them."),
    ] = None,
    silhouettes: Silhouettes = None,
    media: Annotated[Path | None, Option(metavar="DIR", help="Videos or images, at DIR/<item>.")] = None,
    annotators: Annotated[
        str | None, Option(metavar="A,B", help="People to give links to, besides those named in QUERIES.")
    ] = None,
    attribute: Annotated[
        list[str] | None, Option(metavar="NAME[=WORDING]", help="An attribute to ask about. May be repeated.")
    ] = None,
    instructions: Annotated[str | None, Option(metavar="TEXT", help="Shown above every question.")] = None,
    cannot_judge: Annotated[
        bool | None,
        Option("--cannot-judge/--no-cannot-judge", help="Offer that answer in each row.", show_default=False),
    ] = None,
    views: Views = None,
    fps: Annotated[
        float | None,
        Option(
            min=1,
            metavar="N",
            help="Frames per second: of silhouettes (25), or of poses whose files lack it.",
        ),
    ] = None,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="0.0.0.0 lets other machines connect.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 picks a free one.")] = 8765,
    add: Annotated[bool, Option("--add", help="Add to the study, which may be running, and exit.")] = False,
    remove_round: Annotated[
        int | None, Option(min=1, metavar="N", help="Stop asking this round, keep its answers, and exit.")
    ] = None,
    remove_annotator: Annotated[
        str | None, Option(metavar="NAME", help="Close this person's link, keep their answers, and exit.")
    ] = None,
    new_link: Annotated[
        str | None, Option(metavar="NAME", help="Replace this person's link, and exit.")
    ] = None,
    accept_clips: Annotated[
        bool, Option("--accept-clips", help="Clips whose files were replaced are the same footage.")
    ] = False,
    export: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write the answers so far, and exit.")
    ] = None,
    overwrite: Overwrite = False,
    *,
    poses: Any,
    reading: dict[str, Any],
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

    if overwrite and not export:
        raise InputError(
            "--overwrite is for --export. A store is never replaced: name a new one to start again."
        )
    places = {"silhouettes": silhouettes, "poses": poses, "media": media}
    folders = {kind: Path(folder) for kind, folder in places.items() if folder}
    options = asdict(poses.options) if poses else {"fps": fps}
    options = {
        name: value for name, value in (options | {"views": split_list(views)}).items() if value is not None
    }
    if actions := sum(action is not None for action in (export, remove_round, remove_annotator, new_link)):
        changes = queries or add or annotators or attribute or instructions or accept_clips
        if changes or cannot_judge is not None or actions > 1 or set(reading) - {"kind", "scale"}:
            raise InputError(
                "Give --export, --remove-round, --remove-annotator or --new-link alone, with only --store."
            )
        opened = Store(store)
        _study.plan_study(opened.study, None, scale=reading.get("scale"))  # refuses another scale
        if folders or options:
            warn("No clips are shown here, so the options about them are not needed.")
        if export:
            return _export(opened, export, overwrite)
        if remove_round:
            size, kept = _rounds.remove_round(opened, remove_round)
            print(
                f"Removed round {remove_round}. Questions no longer asked: {size:,}. Answers kept: {kept:,}."
            )
            return note(_rounds.describe_rounds(_rounds.round_sizes(opened)))
        name = _people.revoke_link(opened, remove_annotator or new_link or "", remove=new_link is None)
        _print_links([row for row in _people.roster(opened) if row[0] == name], base_url(host, port))
        return note(f"The earlier link of {name} no longer works. Their answers are kept.")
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
    wording = split_pairs("--attribute", attribute or ())
    study = _study.plan_study(
        earlier.study if earlier else None,
        asked,
        scale=reading.get("scale"),
        attributes=wording,
        instructions=instructions,
        cannot_judge=cannot_judge,
    )
    items = {str(item) for role in ITEM_COLUMNS[study.kind] for item in asked.columns[role]} if asked else ()
    with ExitStack() as stack:
        listener = None if add else stack.enter_context(listen(host, port))
        gallery = stack.enter_context(_source.open_gallery(source))
        with progress_bars() as progress:
            _source.check_clips(gallery, source, earlier, set(items), progress, every=accept_clips or not add)
        saved = earlier or Store.create(store, study)
        added = _rounds.save_study(
            saved, study, asked, split_list(annotators) or (), list(wording), restore=add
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


def _export(store: "Store", path: Path, overwrite: bool) -> None:
    from bayesgait.annotate._export import export

    count, flags = export(store, path, overwrite)
    print(f"Wrote {count:,} answers to {path}.")
    if flags:
        note(f"The file does not record the scale. Read it with {shlex.join(flags)}")
