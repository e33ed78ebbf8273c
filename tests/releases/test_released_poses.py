"""A run that release 2 fitted on simulated poses. The legs of walk004 and walk008 change names."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesgait as bg

FOLDER = Path(__file__).with_name("poses")


@pytest.mark.filterwarnings("ignore:.*(put back|were bridged)")
def test_it_is_given_the_walks_as_it_knew_them_and_says_so(tmp_path):
    expected = pd.read_csv(FOLDER / "predicted.csv")
    bg.load(FOLDER / "run").save(tmp_path / "again")
    for run in (FOLDER / "run", tmp_path / "again"):
        with pytest.warns(bg.BayesgaitWarning, match="without repairs.*walk008.*Fit it again"):
            found = bg.load(run).predict(poses=FOLDER / "walks")
        np.testing.assert_allclose(found[["mean", "sd"]], expected[["mean", "sd"]], atol=0.02)
