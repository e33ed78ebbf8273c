"""What every command shares: exit codes, warnings and progress on stderr, tables on stdout."""

import functools
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import TYPE_CHECKING, Any, NoReturn, TextIO

import typer

from bayesgait.core._errors import BayesgaitWarning, FitError, InputError
from bayesgait.core._progress import Progress

if TYPE_CHECKING:
    import pandas as pd

# What a terminal obeys instead of showing: control characters, and overrides of the direction of writing.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# On the CPU, and in CUDA's libraries, torch raises a plain RuntimeError.
_NO_MEMORY = re.compile("out of memory|DefaultCPUAllocator|bad_alloc|ALLOC_FAILED")


def printable(text: str) -> str:
    """Text with its control characters written out, as in ``\\x1b``. Tabs and line feeds stay."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


class _PlainStream:
    """A stream that writes out control characters, and whatever its encoding lacks, as escapes."""

    def __init__(self, stream: TextIO) -> None:
        self.unfiltered = stream

    def write(self, text: str) -> int:
        encoding = self.unfiltered.encoding or "utf-8"
        return self.unfiltered.write(printable(text).encode(encoding, "backslashreplace").decode(encoding))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unfiltered, name)


def note(message: str) -> None:
    # While progress bars are drawn, stderr is theirs and not a `_PlainStream`.
    print(printable(message), file=sys.stderr)


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a command's errors into one line and an exit code, and its warnings into one line each.

    All that it prints is plain text, whatever the user's ids hold.
    """

    @functools.wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        with (
            warnings.catch_warnings(),
            redirect_stdout(_PlainStream(sys.stdout)),
            redirect_stderr(_PlainStream(sys.stderr)),
        ):
            warnings.simplefilter("default", BayesgaitWarning)
            warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
            try:
                command(*args, **kwargs)
            except InputError as error:
                _stop(f"Error: {error}", 2)
            except FitError as error:
                _stop(f"Failed: {error}", 1)
            except BrokenPipeError:
                raise
            except OSError as error:
                _stop(f"Failed: {error}", 1)
            except (MemoryError, RuntimeError) as error:
                if isinstance(error, RuntimeError) and not _NO_MEMORY.search(str(error)):
                    raise
                _stop(_out_of_memory(str(error)), 1)
            except KeyboardInterrupt:
                _stop("Interrupted.", 130)

    return run


def _out_of_memory(cause: str) -> str:
    if re.search("CUDA|CUBLAS|CUDNN|CUSOLVER", cause):
        return "Failed: the GPU is out of memory. Use --device cpu, or fit with a lower encoder.batch_size."
    return "Failed: out of memory. Close other programs, or use fewer items or draws (--set draws=100)."


def _stop(message: str, code: int) -> NoReturn:
    note(message)
    raise typer.Exit(code) from None


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """One bar per stage with the time remaining; in a log file, one line per stage."""
    from rich import progress as rich
    from rich.console import Console

    console = Console(file=getattr(sys.stderr, "unfiltered", sys.stderr))
    bars = rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
        rich.TimeRemainingColumn(elapsed_when_finished=True),
        console=console,
        disable=not console.is_terminal,
        redirect_stdout=False,
    )
    tasks: dict[str, rich.TaskID] = {}

    def report(stage: str, done: int, total: int) -> None:
        if stage not in tasks:
            tasks[stage] = bars.add_task(printable(stage), total=total)
            if not console.is_terminal:
                note(f"{stage} ...")
        bars.update(tasks[stage], completed=done, total=total)

    if console.is_terminal:
        with bars:
            yield report
    else:
        yield report


def show_table(table: "pd.DataFrame") -> None:
    print(table.to_string(index=False, float_format="{:.3f}".format, na_rep=""))
