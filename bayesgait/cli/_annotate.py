"""``bayesgait annotate``."""

import signal
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from typer import Argument, Option

from bayesgait.cli._console import note, progress_bars
from bayesgait.cli._options import Overwrite, Silhouettes, Views, split_list
from bayesgait.cli._table_options import split_pairs, with_query_options
from bayesgait.core._errors import InputError, import_extra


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
    views: Views = None,
    fps: Annotated[
        float, Option(min=1, max=100, metavar="N", help="Frames per second for silhouettes.")
    ] = 25,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="0.0.0.0 lets other machines connect.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 picks a free one.")] = 8765,
    add: Annotated[bool, Option("--add", help="Add to the study, which may be running, and exit.")] = False,
    export: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write the answers so far, and exit.")
    ] = None,
    overwrite: Overwrite = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Collect judgements on a local web page, with one private link for each annotator."""
    from bayesgait.annotate._address import base_url, listen
    from bayesgait.annotate._gallery import media_gallery, silhouette_gallery
    from bayesgait.annotate._study import plan_study, query_items, roster, save_study, study_items
    from bayesgait.tables._headers import key
    from bayesgait.tables._queries import read_queries
    from bayesgait.tables._store import Store

    if export:
        if queries or add or annotators or attribute or instructions:
            raise InputError("--export changes nothing in the study. Give it only --store.")
        return _export(store, export, overwrite)
    if overwrite:
        raise InputError(
            "--overwrite is for --export. A store is never replaced: name a new one to start again."
        )
    folder = silhouettes or media
    if folder is None or (silhouettes and media):
        raise InputError("Give one of --silhouettes DIR and --media DIR.")
    if views and media:
        raise InputError("--views needs --silhouettes.")
    if not add:
        import_extra("fastapi", "annotate")
        import_extra("uvicorn", "annotate")

    earlier = Store(store) if store.exists() else None
    kind = reading.pop("kind", earlier.study.kind if earlier else None)
    asked = None if queries is None else read_queries(queries, kind, **reading)
    if asked and kind is None and asked.kind == "classes" and "label" not in map(key, asked.table.columns):
        raise InputError(f"{queries} lists single items. Pass --kind ratings or --kind classes.")
    wording = split_pairs("--attribute", attribute or ())
    study = plan_study(
        earlier.study if earlier else None,
        asked,
        scale=reading.get("scale"),
        attributes=wording,
        instructions=instructions,
    )
    items = query_items(asked) if asked else []
    with ExitStack() as stack:
        listener = None if add else stack.enter_context(listen(host, port))
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="bayesgait-")))
        if silhouettes:
            gallery = silhouette_gallery(folder, scratch, views=split_list(views), fps=fps)
        else:
            gallery = media_gallery(folder, scratch)
        with progress_bars() as progress:
            gallery.prepare(
                sorted({*items, *(study_items(earlier) if earlier and not add else ())}), progress
            )
        saved, added = save_study(store, study, asked, split_list(annotators) or (), list(wording))
        if asked:
            note(
                f"Questions added to {store}: {added:,}."
                if added
                else f"{store} holds these queries already."
            )
        _print_links(roster(saved), base_url(host, listener.getsockname()[1] if listener else port))
        if listener:
            from bayesgait.annotate._server import make_app, serve

            # Being told to terminate should also remove the copies of the videos.
            stack.callback(
                signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler)
            )
            with suppress(KeyboardInterrupt):
                note(
                    "Give each annotator their own link. Ctrl-C stops the server; the same command continues."
                )
                serve(make_app(saved, gallery), listener)
            note(f"Stopped. `bayesgait fit {store}` reads the answers.")


def _print_links(roster: list[tuple[str, str, int, int]], base: str) -> None:
    width = max(len(name) for name, *_ in roster)
    for name, token, answered, total in roster:
        print(f"{name:<{width}}  {base}/{token}/  {answered:,} of {total:,} answered", flush=True)


def _export(store: Path, path: Path, overwrite: bool) -> None:
    from bayesgait.tables._store import Store, is_store
    from bayesgait.tables._write import write_table

    if is_store(path):
        raise InputError(f"{path} is a database, and --export never replaces one.")
    opened = Store(store)
    answers, study = opened.answers(), opened.study
    write_table(answers, path, overwrite=overwrite)
    print(f"Wrote {len(answers):,} answers to {path}.")
    if study.kind != "classes":
        from bayesgait.tables._scale import parse_scale

        grades = ",".join(map(str, parse_scale(study.kind, study.grades).grades))
        note(f"The file does not record the scale. Read it with --scale={grades}")
