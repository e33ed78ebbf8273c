import os
import subprocess
import sys

import pytest

SCRIPT = """
import os, sys
from bayesgait.cli._app import main
sys.argv = ["bayesgait", "--version"]
try:
    main()
finally:
    print("torch" in sys.modules, os.environ.get("GOMP_SPINCOUNT"))
"""


@pytest.mark.parametrize(
    ("given", "spins"),
    [({}, "10000"), ({"GOMP_SPINCOUNT": "5"}, "5"), ({"OMP_WAIT_POLICY": "active"}, "None")],
)
def test_threads_wait_briefly_unless_the_user_says_otherwise(given, spins):
    others = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=others | given, capture_output=True, text=True)
    assert done.stdout.splitlines()[-1] == f"False {spins}"
