"""Making the copies for everyone's next questions before they are asked for, and watching the clips."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, zip_longest
from time import monotonic

from bayesgait.annotate._gallery import Gallery
from bayesgait.annotate._people import roster
from bayesgait.annotate._rounds import study_items
from bayesgait.annotate._session import Sessions
from bayesgait.core._errors import InputError

_QUESTIONS = 20
"""For each annotator. Copying a whole large study could fill the temporary folder."""
_PAUSE_SECONDS = 2


@contextmanager
def copying_ahead(sessions: Sessions, gallery: Gallery) -> Iterator[None]:
    """Keep one thread at it for the length of the block."""
    stop = threading.Event()

    def work() -> None:
        next_sweep = 0.0
        while not stop.is_set():
            with suppress(InputError):  # A store that cannot be read is reported by the next request.
                for item in _coming_items(sessions):
                    for view in range(len(gallery.views(item))):
                        if stop.is_set():
                            return
                        gallery.file(item, view)
                if (start := monotonic()) > next_sweep:
                    for item in study_items(sessions.store):
                        gallery.views(item)  # This notices a clip that was lost or replaced.
                    next_sweep = start + 20 * (monotonic() - start)  # At most a twentieth of the time.
            stop.wait(_PAUSE_SECONDS)

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(_PAUSE_SECONDS)


def _coming_items(sessions: Sessions) -> list[str]:
    """Those of everyone's first question, then of everyone's second, and so on."""
    queues = [sessions.queue(annotator, _QUESTIONS) for annotator, *_ in roster(sessions.store)]
    turns = filter(None, chain.from_iterable(zip_longest(*queues)))
    return list(dict.fromkeys(item for turn in turns for item in turn.items))
