"""What every command shares: exit codes, warnings and progress on stderr, tables on stdout."""

import functools
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn

import typer

from bayesgait.core._errors import BayesgaitWarning, FitError, InputError
from bayesgait.core._progress import Progress

if TYPE_CHECKING:
    import pandas as pd


def note(message: str) -> None:
    print(message, file=sys.stderr)


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a command's errors into one line and an exit code, and its warnings into one line each."""

    @functools.wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        with warnings.catch_warnings():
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
            except MemoryError:
                _stop("Failed: out of memory.", 1)
            except KeyboardInterrupt:
                _stop("Interrupted.", 130)

    return run


def _stop(message: str, code: int) -> NoReturn:
    note(message)
    raise typer.Exit(code) from None


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """One bar per stage with the time remaining; in a log file, one line per stage."""
    from rich import progress as rich
    from rich.console import Console

    console = Console(stderr=True)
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
            tasks[stage] = bars.add_task(stage, total=total)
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
