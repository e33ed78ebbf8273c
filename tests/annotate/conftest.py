import re
import subprocess
import sys
from contextlib import ExitStack, nullcontext
from types import SimpleNamespace

import av
import numpy as np
import pytest
from fastapi.testclient import TestClient

from bayesgait.annotate import _source
from bayesgait.annotate._people import roster
from bayesgait.annotate._server import make_app
from bayesgait.cli import _annotate

# Each walk is a block of its own width, so a test can tell from the picture which one it is shown.
WIDTHS = {"p07_after": 6, "p07_before": 12, "p08_after": 18, "p08_before": 24}


@pytest.fixture
def study(tmp_path):
    """Four walks with two views each, and queries for all six pairs."""
    for item, width in WIDTHS.items():
        (tmp_path / "walks" / item).mkdir(parents=True)
        frames = np.zeros((4, 64, 64), np.uint8)
        frames[:, :, 32 - width // 2 : 32 + width // 2] = 255
        frames[1::2, 40:, 31:33] = 0
        for view in ("front", "side"):
            np.save(tmp_path / "walks" / item / view, frames)
    pairs = [f"{one},{two},\n" for one in WIDTHS for two in WIDTHS if one < two]
    (tmp_path / "queries.csv").write_text("first,second,label\n" + "".join(pairs))
    store = tmp_path / "study.sqlite"
    return SimpleNamespace(
        folder=tmp_path,
        queries=tmp_path / "queries.csv",
        store=store,
        widths=WIDTHS,
        flags=["--store", store, "--silhouettes", tmp_path / "walks"],
    )


@pytest.fixture
def clips(tmp_path):
    """Three videos of a moving bar, and queries that ask for a rating of each."""
    (tmp_path / "clips").mkdir()
    for name in "abc":
        with av.open(str(tmp_path / "clips" / f"{name}.avi"), "w") as video:
            stream = video.add_stream("mpeg4", rate=5, width=64, height=96)
            for at in range(20):
                pixels = np.full((96, 64, 3), (40, 110, 60), np.uint8)
                pixels[20:80, 3 * at : 3 * at + 6] = 255
                video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
            video.mux(stream.encode(None))
    (tmp_path / "items.csv").write_text("item,rating\na,\nb,\nc,\n")
    store = tmp_path / "ratings.sqlite"
    return SimpleNamespace(
        folder=tmp_path / "clips",
        queries=tmp_path / "items.csv",
        store=store,
        flags=["--store", store, "--media", tmp_path / "clips"],
    )


@pytest.fixture
def launch(cli, monkeypatch):
    """Run the command in this process, up to where it would serve. Returns a client for each annotator."""
    apps, open_gallery = [], _source.open_gallery

    def launch(*args):
        launch.told = cli("annotate", *args, "--port", 0).stderr
        store, app = apps.pop()
        return {name: TestClient(app, f"http://testserver/{token}/") for name, token, *_ in roster(store)}

    with ExitStack() as stack:
        monkeypatch.setattr(
            _source, "open_gallery", lambda source: nullcontext(stack.enter_context(open_gallery(source)))
        )
        monkeypatch.setattr(
            _annotate, "_serve", lambda store, gallery, _: apps.append((store, make_app(store, gallery)))
        )
        yield launch


@pytest.fixture
def start(launch, study):
    return lambda *flags: launch(study.queries, *study.flags, *flags)


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Start the real command on a free loopback port. Returns its process and its annotators' links."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    processes = []

    def start(*args, port=0):
        command = [sys.executable, "-m", "bayesgait", "annotate", *map(str, args), "--port", str(port)]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        processes.append(process)
        output = ""
        for line in process.stdout:
            output += line
            if "Ctrl-C" in line:
                return process, dict(re.findall(r"^(\S+) +(http://127\.0\.0\.1:\S+)", output, re.MULTILINE))
        pytest.fail(output)

    yield start
    for process in processes:
        process.kill()
        process.communicate()
