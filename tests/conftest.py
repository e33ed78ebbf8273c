import os
import tempfile
from importlib.util import find_spec
from pathlib import Path

# Tests run in parallel, one process per core; more threads only fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

import pytest

_CACHE = tempfile.TemporaryDirectory(prefix="bayesgait-tests-")
os.environ["BAYESGAIT_CACHE"] = _CACHE.name
# No test downloads weights by accident, or finds those of an earlier download.
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": f"{_CACHE.name}/hub", "BAYESGAIT_WEIGHTS": ""}
os.environ["BAYESGAIT_POSE_MODEL"] = ""

DATA = Path(os.environ.get("BAYESGAIT_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session", autouse=True)
def short_chains():
    """Most tests are not about how well the chains mix, so theirs stop sooner than the defaults would."""
    if find_spec("torch") is None:  # The ArviZ adapter is also tested on its own.
        yield
        return
    from bayesgait.core._settings import Settings
    from bayesgait.core._settings._chains import ChainSettings
    from bayesgait.scores import _pipeline

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ChainSettings.model_fields["warmup"], "default", 20)
        patch.setattr(ChainSettings.model_fields["r_hat"], "default", 2.0)
        ChainSettings.model_rebuild(force=True)
        patch.setattr(Settings.model_fields["chains"], "default", ChainSettings())
        Settings.model_rebuild(force=True)
        patch.setattr(_pipeline, "DRAWS", 160)
        yield


def pytest_runtest_setup(item):
    if item.get_closest_marker("realdata") and not DATA.is_dir():
        pytest.skip(f"the public data sets are not at {DATA}; set BAYESGAIT_DATA")
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")


@pytest.fixture(scope="session")
def data():
    return DATA


@pytest.fixture(scope="session")
def cli():
    """Run a command in this process, and check its exit code."""
    from typer.testing import CliRunner

    from bayesgait.cli._app import app

    def run(*args, code=0):
        result = CliRunner().invoke(app, [str(arg) for arg in args], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run
