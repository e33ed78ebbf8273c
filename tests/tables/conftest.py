import shlex
import warnings

import pandas as pd
import pytest
import typer

from bayesgait.cli._table_options import with_table_options
from bayesgait.tables import _read_labels
from bayesgait.tables._reading import Reading


@pytest.fixture(scope="session")
def parse_flags():
    """The keywords that the command line makes of a line of flags."""
    app, parsed = typer.Typer(), []

    @app.command()
    @with_table_options
    def command(*, reading):
        parsed.append(reading)

    run = typer.main.get_command(app)

    def parse(flags):
        run.main(shlex.split(flags), standalone_mode=False)
        return parsed.pop()

    return parse


@pytest.fixture
def pasted(monkeypatch, parse_flags):
    """Read each table of a test again with its printed mapping, and require the same labels."""
    read = _read_labels.read_and_describe

    def read_twice(source, reading, **options):
        labels, lines = read(source, reading, **options)
        if "Mapping" in lines:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                again, _ = read(source, Reading(**parse_flags(lines["Mapping"])))
            one, two = (found.to_frame(columns=True).astype(str) for found in (labels, again))
            pd.testing.assert_frame_equal(one, two, obj=lines["Mapping"])
            assert (again.kind, again.sided) == (labels.kind, labels.sided)
            assert list(map(str, again.scale)) == list(map(str, labels.scale))
        return labels, lines

    monkeypatch.setattr(_read_labels, "read_and_describe", read_twice)
