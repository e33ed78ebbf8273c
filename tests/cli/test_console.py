"""Whatever ids hold and whatever fails, a command prints plain text and no traceback."""

import io
import re
import sys

import pytest
import torch
import typer

from bayesgait.cli._console import guarded, note, progress_bars
from bayesgait.core._errors import warn

NAME = "\x1b]0;title\x07\x9b2J\u202e步"
WRITTEN_OUT = r"\x1b]0;title\x07\x9b2J\u202e步"


def test_no_command_passes_on_an_ids_escape_codes(cli, tmp_path):
    rows = [
        f"{NAME}{item},{NAME}{who},{NAME},{(item + who // 2) % 5}" for item in range(6) for who in range(3)
    ]
    labels, run = tmp_path / "labels.csv", tmp_path / "run"
    labels.write_text("\n".join(["item,annotator,attribute,rating", *rows]), encoding="utf-8")
    outputs = [
        cli("inspect", labels).output,
        cli("fit", labels, "--out", run, "--set", "svi.max_steps=20", "--set", "draws=20").output,
        cli("inspect", tmp_path / NAME, code=2).output,
    ]
    assert WRITTEN_OUT in outputs[1]
    assert WRITTEN_OUT in outputs[-1]
    assert not re.search("[\x1b\x07\x9b\u202e]", "".join(outputs))


def test_progress_bars_keep_their_own_codes_and_no_others(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")

    def command():
        with progress_bars() as progress:
            progress(NAME, 1, 2)
            warn(NAME)

    guarded(command)()
    assert "\x1b[" in terminal.getvalue()
    assert f"Warning: {WRITTEN_OUT}" in terminal.getvalue()
    assert not re.search("\x1b]0|[\x07\x9b\u202e]", terminal.getvalue())


@pytest.mark.parametrize(("stream", "write"), [("stdout", print), ("stderr", note)])
def test_names_that_windows_1252_lacks_are_written_out(monkeypatch, stream, write):
    file = io.TextIOWrapper(io.BytesIO(), "cp1252", newline="\n", write_through=True)
    monkeypatch.setattr(sys, stream, file)
    guarded(lambda: write("Zoë 步"))()
    assert file.buffer.getvalue() == b"Zo\xeb \\u6b65\n"


def fail(error):
    raise error


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (lambda: torch.empty(2**60, dtype=torch.uint8), "Failed: out of memory"),
        (lambda: fail(MemoryError()), "Failed: out of memory"),
        (lambda: fail(torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")), "--device cpu"),
    ],
)
def test_running_out_of_memory_is_one_line(capsys, command, message):
    with pytest.raises(typer.Exit) as stop:
        guarded(command)()
    (line,) = capsys.readouterr().err.splitlines()
    assert (stop.value.exit_code, message in line) == (1, True)


def test_other_faults_are_not_passed_off_as_lack_of_memory():
    with pytest.raises(RuntimeError, match="size"):
        guarded(lambda: torch.ones(2) + torch.ones(3))()
