"""The ``bayesgait`` command. Its commands import torch only when they run, to keep help quick."""

import os
from typing import Annotated

import typer

from bayesgait._version import __version__
from bayesgait.cli import _effects, _held_out, _labels, _simulate, _videos
from bayesgait.cli._annotate import annotate
from bayesgait.cli._check import check
from bayesgait.cli._console import guarded
from bayesgait.cli._fit import fit
from bayesgait.cli._predict import predict
from bayesgait.cli._suggest import suggest

_COMMANDS = (
    *(_simulate.demo, _simulate.simulate, _videos.extract, _videos.measure),
    *(suggest, annotate, _labels.inspect, fit, check, predict),
    *(_held_out.evaluate, _held_out.cross_validate, _held_out.compare),
    *(_effects.contrast, _effects.explain, _labels.reliability, _effects.plan),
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


for _command in _COMMANDS:
    app.command()(guarded(_command))


def main() -> None:
    # torch's idle threads spin 300,000 times by default, which slows a fit severalfold when a core is busy.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    app(prog_name="bayesgait")
