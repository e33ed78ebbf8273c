"""The ``bayesgait`` command. Command modules import torch only inside their ``run``, to keep help quick."""

import os
from importlib import import_module
from typing import Annotated

import typer

from bayesgait._version import __version__
from bayesgait.cli._console import guarded

_COMMANDS = (
    "demo",
    "simulate",
    "extract",
    "measure",
    "suggest",
    "annotate",
    "inspect",
    "fit",
    "check",
    "predict",
    "evaluate",
    "cross-validate",
    "compare",
    "contrast",
    "explain",
    "reliability",
    "plan",
)

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"bayesgait {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Scores and classes with honest uncertainty, from several people's noisy judgements."""


for _name in _COMMANDS:
    app.command(_name)(guarded(import_module(f"bayesgait.cli._{_name.replace('-', '_')}").run))


def main() -> None:
    # torch's idle threads spin 300,000 times by default, which slows a fit severalfold when a core is busy.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    app(prog_name="bayesgait")
