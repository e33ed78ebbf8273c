import re
import shlex
import warnings

import pytest
import typer

from bayesgait.cli._flags import with_flags
from bayesgait.cli._table_options import READING
from bayesgait.tables import _read_labels
from bayesgait.tables._reading import Reading


@pytest.fixture(scope="session")
def parse_flags():
    """The keywords that the command line makes of a line of flags."""
    app, parsed = typer.Typer(), []

    @app.command()
    @with_flags(reading=READING)
    def command(*, reading):
        parsed.append(reading)

    run = typer.main.get_command(app)

    def parse(flags):
        run.main(shlex.split(flags), standalone_mode=False)
        return parsed.pop()

    return parse


def contents(labels):
    ids = (labels.items, labels.annotators, labels.attributes, labels.scale)
    rows = (labels.item, labels.second, labels.annotator, labels.attribute, labels.answer, labels.ranking)
    lists = [None if column is None else column.tolist() for column in (*rows, labels.time)]
    return labels.kind, labels.sided, [list(map(str, names)) for names in ids], lists


@pytest.fixture
def pasted(monkeypatch, parse_flags):
    """Read each table of a test again with its printed mapping, and require the same labels."""
    read = _read_labels.read_and_describe

    def read_twice(source, reading, **options):
        labels, lines = read(source, reading, **options)
        if "Mapping" in lines and not re.search("Excel|UTF-16|semicolons", lines["Format"]):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                again, _ = read(source, Reading(**parse_flags(lines["Mapping"])))
            assert contents(again) == contents(labels), lines["Mapping"]
        return labels, lines

    monkeypatch.setattr(_read_labels, "read_and_describe", read_twice)
