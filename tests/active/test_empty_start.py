import pandas as pd
import pytest

import bayesgait as bg


def test_a_learner_starts_from_a_table_with_no_answers(tmp_path):
    features = pd.DataFrame({"item": list("abcdef"), "x": range(6)})
    options = {"scale": ["u", "v"], "features": features, "annotators": ["ann"]}
    first = bg.Learner("classes", **options).ask(3)
    for content in ("item,annotator,label\n", "item,annotator,label\na,ann,\n"):
        (tmp_path / "t.csv").write_text(content)
        learner = bg.Learner("classes", labels=tmp_path / "t.csv", **options)
        pd.testing.assert_frame_equal(learner.ask(3), first)
    (tmp_path / "t.csv").write_text("x,y\n")
    with pytest.raises(bg.InputError, match="no column"):
        bg.Learner("classes", labels=tmp_path / "t.csv", **options)
