"""``bayesgait annotate``."""

import shlex
import signal
import socket
from contextlib import ExitStack, suppress
from dataclasses import asdict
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
    from bayesgait.annotate._source import Source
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
    export: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write the answers so far, and exit.")
    ] = None,
    overwrite: Overwrite = False,
    *,
    poses: Any,
    reading: dict[str, Any],
) -> None:
    """Collect judgements on a local web page, with one private link for each annotator."""
    from bayesgait.annotate import _source, _study
    from bayesgait.annotate._address import base_url, listen
    from bayesgait.tables._headers import key
    from bayesgait.tables._queries import read_queries
    from bayesgait.tables._store import Store

    if overwrite and not export:
        raise InputError(
            "--overwrite is for --export. A store is never replaced: name a new one to start again."
        )
    if export or remove_round:
        changes = queries or add or annotators or attribute or instructions or cannot_judge is not None
        if changes or (export and remove_round) or set(reading) - {"kind", "scale"}:
            raise InputError(f"Give {'--export' if export else '--remove-round'} only --store.")
        opened = Store(store)
        _study.plan_study(opened.study, None, scale=reading.get("scale"))  # refuses another scale
        if silhouettes or poses or media or views or fps:
            warn("No clips are shown here, so the options about them are not needed.")
        return _export(opened, export, overwrite) if export else _remove_round(opened, remove_round or 0)
    source = _choose_source(silhouettes, poses, media, split_list(views), fps)
    if not add:
        import_extra("fastapi", "annotate")
        import_extra("uvicorn", "annotate")

    earlier = Store(store) if store.exists() else None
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
    if earlier and add:
        source = _source.source_for_adding(earlier, source)
    with ExitStack() as stack:
        listener = None if add else stack.enter_context(listen(host, port))
        gallery = stack.enter_context(_source.open_gallery(source))
        with progress_bars() as progress:
            items = _study.query_items(asked) if asked else []
            _source.check_clips(gallery, source, earlier, items, progress, adding=add)
        saved, added = _study.save_study(store, study, asked, split_list(annotators) or (), list(wording))
        _source.record_source(saved, source)
        if asked:
            note(
                f"Questions added to {store}: {added:,}."
                if added
                else f"{store} holds these queries already."
            )
        note(_study.describe_rounds(_study.round_sizes(saved)))
        _study.warn_of_gaps(saved)
        if listener:
            stack.enter_context(_source.being_served(saved))
        _print_links(_study.roster(saved), base_url(host, listener.getsockname()[1] if listener else port))
        if listener:
            _serve(saved, gallery, listener)


def _choose_source(
    silhouettes: Path | None, poses: Any, media: Path | None, views: list[str] | None, fps: float | None
) -> "Source":
    from bayesgait.annotate._source import Source

    folders = {"silhouettes": silhouettes, "poses": poses, "media": media}
    kinds = [kind for kind, folder in folders.items() if folder]
    if len(kinds) != 1:
        raise InputError("Give one of --silhouettes DIR, --poses DIR and --media DIR.")
    if views and not silhouettes:
        raise InputError("--views needs --silhouettes.")
    if fps and media:
        raise InputError("--fps needs --silhouettes or --poses. Videos play at their own rate.")
    if fps and silhouettes and fps > 100:
        raise InputError("Browsers cannot show silhouettes at an --fps over 100.")
    options = asdict(poses.options) if poses else {"views": views, "fps": fps}
    given = {name: value for name, value in options.items() if value is not None}
    return Source(kinds[0], str(Path(folders[kinds[0]] or "").absolute()), given)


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
    width = max(len(name) for name, *_ in roster)
    for name, token, answered, total in roster:
        print(f"{name:<{width}}  {base}/{token}/  {answered:,} of {total:,} answered", flush=True)


def _remove_round(store: "Store", number: int) -> None:
    from bayesgait.annotate._study import describe_rounds, remove_round, round_sizes

    questions, kept = remove_round(store, number)
    print(f"Removed round {number}. Questions no longer asked: {questions:,}. Answers kept: {kept:,}.")
    note(describe_rounds(round_sizes(store)))


def _export(store: "Store", path: Path, overwrite: bool) -> None:
    from bayesgait.core._labels import ANSWER_COLUMN
    from bayesgait.tables._scale import parse_scale
    from bayesgait.tables._store import CANNOT_JUDGE, is_store
    from bayesgait.tables._write import write_table

    if is_store(path):
        raise InputError(f"{path} is a database, and --export never replaces one.")
    answers, study = store.answers(abstentions=True), store.study
    declined = answers[ANSWER_COLUMN[study.kind]].isna()
    answers.loc[declined, ANSWER_COLUMN[study.kind]] = CANNOT_JUDGE
    write_table(answers, path, overwrite=overwrite)
    print(f"Wrote {len(answers):,} answers to {path}.")
    flags = []
    if study.kind != "classes":
        scales = (
            {f"{name}=": study.grades_of(name) for name in study.attributes}
            if study.scales
            else {"": study.grades}
        )
        for whose, names in scales.items():
            flags.append(f"--scale={whose}{','.join(map(str, parse_scale(study.kind, names).grades))}")
    if declined.any():
        flags += ["--missing", CANNOT_JUDGE]
    if flags:
        note(f"The file does not record the scale. Read it with {shlex.join(flags)}")
