"""Neither a kill nor a second command loses anything, and nothing hidden stays behind."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from bayesgait import InputError
from bayesgait.core._files import locked, scratch_folder, write_file
from bayesgait.runs._folder import recover, replacing

# Each child dies one line later than the last, in a folder of its own.
KILLER = """
import itertools, os, sys
from pathlib import Path
from bayesgait.core._files import write_file
from bayesgait.runs._folder import replacing

def count(frame, event, arg):
    global left
    if frame.f_code.co_name not in ("replacing", "scratch_folder", "write_file", "drafted"): return None
    left -= event == "line"
    if left < 0: os._exit(9)
    return count

for left in itertools.count():
    target = Path(sys.argv[1], str(left), "run")
    target.mkdir(parents=True)
    for name in "ab": (target / name).write_text("old")
    if not os.fork():
        sys.settrace(count)
        if sys.argv[2] == "file":
            write_file(target / "a", b"new")
        else:
            with replacing(target) as draft:
                for name in "ab": (draft / name).write_text("new")
        os._exit(0)
    if os.wait()[1] == 0: break
"""
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def killed(folder, what):
    subprocess.run([sys.executable, "-c", KILLER, folder, what], check=True)
    return list(folder.glob("*/"))


@forks
def test_a_kill_at_any_line_leaves_a_whole_folder_and_the_next_write_clears_up(tmp_path):
    found = set()
    for parent in killed(tmp_path, "folder"):
        recover(parent / "run")
        found.add("".join((parent / "run" / name).read_text() for name in "ab"))
        with replacing(parent / "run"):
            pass
        assert os.listdir(parent) == ["run"]
    assert found == {"oldold", "newnew"}


@forks
def test_a_kill_at_any_line_leaves_a_whole_file_and_the_next_write_clears_up(tmp_path):
    found = set()
    for parent in killed(tmp_path, "file"):
        found.add((parent / "run/a").read_text())
        write_file(parent / "run/a", b"again")
        assert sorted(os.listdir(parent / "run")) == ["a", "b"]
    assert found == {"old", "new"}


def test_only_abandoned_scratch_folders_are_removed(tmp_path):
    for name in (".run.0123abcd.partial", ".theirs.partial"):
        (tmp_path / name).mkdir()
    with scratch_folder(tmp_path, "one") as one, scratch_folder(tmp_path, "two"):
        assert one.is_dir()
    assert os.listdir(tmp_path) == [".theirs.partial"]


def test_a_lock_has_one_holder_at_a_time(tmp_path):
    counter = tmp_path / "counter"
    counter.write_text("0")

    def add(_):
        with locked(counter):
            write_file(counter, b"%d" % (int(counter.read_text()) + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(40)))
    with locked(counter), pytest.raises(InputError, match="taken"), locked(counter, busy="taken"):
        pass
    assert (counter.read_text(), os.listdir(tmp_path)) == ("40", ["counter"])
