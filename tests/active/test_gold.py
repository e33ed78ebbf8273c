import pandas as pd
import pytest

import bayesgait as bg


@pytest.mark.slow
def test_items_for_gold_go_from_suggest_back_into_fit(cli, tmp_path):
    sim, run, gold = (tmp_path / name for name in ("sim", "run", "gold.csv"))
    cli("simulate", "classes", "--items", 80, "--misleading", 0.2, "--inputs", "none", "--out", sim)
    assert "--for-gold" in cli("fit", sim / "labels.csv", "--out", run).output
    cli("suggest", run, "--for-gold", "--count", 30, "--out", gold)
    picked = pd.read_csv(gold)
    assert picked["item"].nunique() == 30
    truth = pd.read_csv(sim / "truth.csv").set_index("item")["label"]
    picked.assign(label=picked["item"].map(truth)).to_csv(gold, index=False)
    assert (
        "From 30 gold items"
        in cli("fit", sim / "labels.csv", "--gold", gold, "--out", run, "--overwrite").output
    )
    with pytest.warns(bg.BayesgaitWarning, match="Only 50"):
        assert not set(bg.suggest(run, count=60, for_gold=True)["item"]) & set(picked["item"])
    with pytest.raises(bg.InputError, match="annotators"):
        bg.suggest(run, count=5, for_gold=True, annotators=["a01"])
    with pytest.raises(bg.InputError, match="run of classes"):
        bg.suggest(count=5, for_gold=True)
