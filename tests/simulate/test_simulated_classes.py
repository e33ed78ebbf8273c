import numpy as np
import pytest

from bayesgait import InputError
from bayesgait.simulate import simulate_classes


def test_annotators_are_as_accurate_as_planted_and_test_items_are_unseen():
    made = simulate_classes(
        items=3000, new_items=50, annotators=["careful", "random", "biased", 0.6], answers=4
    )
    truth = made.truth.set_index("item")
    right = made.labels["label"].to_numpy() == truth["label"][made.labels["item"]].to_numpy()
    found = made.labels.assign(right=right).groupby("annotator")["right"].mean()
    np.testing.assert_allclose(found, made.annotators["accuracy"], atol=0.025)
    np.testing.assert_allclose(found.iloc[[1, 3]], [0.25, 0.6], atol=0.025)
    assert (made.labels.query("annotator == 'a03'")["label"] == "class01").mean() > 0.7
    assert set(truth["split"][made.test["item"]]) == {"test"}
    assert set(truth["split"][made.labels["item"]]) == {"train"}


def test_outliers_are_the_items_outside_their_classs_cluster():
    made = simulate_classes(items=400, new_items=0, separation=40, outliers=0.2)
    values = made.features.set_index("item")
    centres = values.groupby(made.truth["label"].to_numpy()).transform("median")
    far = np.linalg.norm(values - centres, axis=1) > 10
    assert far.tolist() == made.truth["outlier"].tolist()
    assert far.mean() == pytest.approx(0.15, abs=0.05)


@pytest.mark.parametrize(
    "options",
    [{"classes": 1}, {"annotators": ["narrow"]}, {"annotators": [1.2]}, {"answers": 9}, {"outliers": 2}],
)
def test_impossible_requests_are_refused(options):
    with pytest.raises(InputError):
        simulate_classes(**options)


def test_annotators_err_together_on_hard_items_and_all_miss_a_misleading_one():
    made = simulate_classes(items=1500, annotators=[1.0] * 4, answers=4, hard=0.3, misleading=0.1)
    table = made.labels.merge(made.truth, on="item", suffixes=("", "_true"))
    right = (table["label"] == table["label_true"]).groupby([table["hard"], table["misleading"]]).mean()
    assert right.tolist() == pytest.approx([1, 0, 0.6, 0.4], abs=0.08)
    assert made.truth[["hard", "misleading"]].mean().tolist() == pytest.approx([0.3, 0.1], abs=0.03)
