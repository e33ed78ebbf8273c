"""The web application. Every address starts with an annotator's token; without one there is only 404."""

import socket
from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, PlainTextResponse, RedirectResponse
from pydantic import BaseModel, StrictInt

from bayesgait.annotate._choices import buttons
from bayesgait.annotate._gallery import Gallery, Variant
from bayesgait.annotate._session import Sessions, Turn
from bayesgait.core._errors import InputError, warn
from bayesgait.tables._store import Store, Study

_FILES = {
    "page.html": "text/html",
    "page.js": "text/javascript",
    "player.js": "text/javascript",
    "page.css": "text/css",
}
_LARGEST_REQUEST = 65_536
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
# A file's own date would tell "before" from "after".
_MEDIA_HEADERS = {
    "Cache-Control": "private, max-age=3600",
    "Last-Modified": "Thu, 01 Jan 1970 00:00:00 GMT",
    "ETag": '"view"',
}


class _About(BaseModel):
    turn: str


class _Answer(_About):
    places: list[StrictInt | None]
    replaces: int | None = None


def make_app(store: Store, gallery: Gallery) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    sessions = Sessions(store)

    @app.middleware("http")
    async def admit(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        length = request.headers.get("content-length", "0")
        try:
            token = request.scope["path"].removeprefix("/").partition("/")[0]
            request.state.annotator = await run_in_threadpool(sessions.annotator, token)
            if request.state.annotator is None:
                response: Response = PlainTextResponse("Open the personal link that you were given.", 404)
            elif "transfer-encoding" in request.headers or int(length) > _LARGEST_REQUEST:
                response = PlainTextResponse("The request is too large.", 413)
            else:
                response = await proceed(request)
        except (InputError, OSError) as error:
            # The cause may name a file, so only the person who runs the study sees it.
            warn(str(error))
            response = PlainTextResponse("The server has a problem. Tell the person who runs the study.", 503)
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    def showable(turn: Turn) -> bool:
        return all(map(gallery.views, turn.items))

    def describe(turn: Turn, study: Study) -> dict[str, Any]:
        return {
            "turn": turn.handle,
            "sides": [
                [
                    {"kind": view.kind, "moving": view.moving, "url": f"view/{turn.handle}/{side}/{at}"}
                    for at, view in enumerate(gallery.views(item))
                ]
                for side, item in enumerate(turn.items)
            ],
            "rows": [study.attributes[name] for name in turn.attributes],
            "scales": [buttons(study.kind, study.grades_of(name)) for name in turn.attributes],
            "finished": turn.finished,
            "given": [
                None if (grade := turn.given[name]) is None else study.grades_of(name).index(grade)
                for name in turn.attributes
                if turn.given
            ],
        }

    @app.get("/{token}/state")
    def state(request: Request, back_to: str = "") -> dict[str, Any]:
        # The study is read last, so that it has the attributes of any question that was just added.
        (upcoming, last), study = sessions.position(request.state.annotator, showable, back_to), store.study
        return {
            "annotator": request.state.annotator,
            "kind": study.kind,
            "instructions": study.instructions,
            "cannot_judge": study.cannot_judge,
            "last": last,
            "turns": [describe(turn, study) for turn in upcoming],
            **sessions.counts(request.state.annotator),
        }

    @app.post("/{token}/answer")
    def answer(request: Request, given: _Answer) -> dict[str, Any]:
        if turn := sessions.turn(request.state.annotator, given.turn):
            showable(turn)  # If its clip has just been replaced, this answer is about the old one.
        try:
            outcome = sessions.finish(request.state.annotator, given.turn, given.places, given.replaces)
        except InputError:
            raise
        except ValueError as error:
            raise HTTPException(422, str(error)) from None
        return {"outcome": outcome} | state(request)

    @app.post("/{token}/skip")
    def skip(request: Request, given: _About) -> dict[str, Any]:
        return {"outcome": sessions.finish(request.state.annotator, given.turn, None)} | state(request)

    @app.post("/{token}/revisit")
    def revisit(request: Request) -> dict[str, Any]:
        sessions.revisit(request.state.annotator)
        return state(request)

    @app.get("/{token}/view/{handle}/{side}/{at}")
    def view(request: Request, handle: str, side: int, at: int, variant: Variant = "usual") -> Response:
        turn = sessions.turn(request.state.annotator, handle)
        copy = gallery.file(turn.items[side], at, variant) if turn and 0 <= side < len(turn.items) else None
        if copy is None:
            raise HTTPException(404)
        path, media_type = copy
        return FileResponse(path, media_type=media_type, headers=_MEDIA_HEADERS)

    @app.get("/{token}")
    def add_slash(token: str) -> Response:
        return RedirectResponse(f"{token}/")

    @app.get("/{token}/")
    @app.get("/{token}/{name}")
    def part(name: str = "page.html") -> Response:
        if name not in _FILES:
            raise HTTPException(404)
        return Response((files("bayesgait.annotate") / "page" / name).read_bytes(), media_type=_FILES[name])

    return app


def serve(app: FastAPI, listener: socket.socket) -> None:
    """Serve until interrupted. Requests are not logged, because their addresses hold the tokens."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        use_colors=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=3,
    )
    uvicorn.Server(config).run(sockets=[listener])
