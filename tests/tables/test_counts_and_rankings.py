"""Tables of votes, of wins and of ranks."""

import numpy as np
import pandas as pd
import pytest

from bayesgait import InputError, read_labels
from bayesgait.analysis._table_summary import summarise
from bayesgait.core._labels import components
from bayesgait.tables import _read_labels
from bayesgait.tables._reading import Reading

pytestmark = [
    pytest.mark.filterwarnings("error::bayesgait.BayesgaitWarning"),
    pytest.mark.usefixtures("pasted"),
]


def read(table, **options):
    return _read_labels.read_and_describe(table, Reading(**options))[0]


def wins(labels):
    rows = labels.to_frame()[["first", "second", "label"]].itertuples(index=False)
    return sorted("".join(sorted((a, b))) + "=" if not won else (a + b)[::won] for a, b, won in rows)


@pytest.mark.parametrize("voters", [(10, 10), (8, 12)])
def test_votes_are_not_annotators(voters):
    rng = np.random.default_rng(0)
    votes = [
        rng.multinomial(rng.integers(*voters, endpoint=True), rng.dirichlet([0.5] * 3)) for _ in range(15)
    ]
    table = pd.DataFrame(votes, columns=["limp", "normal", "shuffle"]).rename_axis("item")
    with pytest.raises(InputError, match="--counts"):
        read_labels(table, wide=True, kind="classes")
    found = read_labels(table, counts=True).to_frame()
    assert pd.crosstab(found["item"], found.label).to_numpy().tolist() == table.to_numpy().tolist()
    assert len(read_labels(table, wide=True, kind="classes", answers=list(table)).annotators) == 3


def test_votes_for_grades_and_their_agreement():
    table = pd.DataFrame({"item": ["a", "b"], "1": [2, ""], "2": [1, 1], "3": [0, 2]})
    with pytest.raises(InputError, match="--kind"):
        read_labels(table, counts=True)
    assert read_labels(table, counts=True, kind="ratings").to_frame().rating.tolist() == [1, 1, 2, 2, 3, 3]
    # By hand: 4 of the 6 coincidences disagree, against 24 of 30 by chance.
    agreement = summarise(read_labels(table, counts=True, kind="classes"), votes=True)["Agreement"]
    assert f"{1 - (4 / 6) / (24 / 30):.3f}" in agreement


@pytest.mark.parametrize(
    ("names", "options"),
    [
        (["player1", "player2", "win1", "win2", "ties"], {}),
        (["model_a", "model_b", "wins_a", "wins_b", "draws"], {}),
        (
            ["home", "away", "h", "a", "d"],
            {
                "counts": True,
                "columns": {"first": "home", "second": "away"},
                "answers": {"first": "h", "second": "a", "tie": "d"},
            },
        ),
    ],
)
def test_win_counts(names, options):
    labels = read_labels(pd.DataFrame([["x", "y", 3, 1, 0], ["y", "z", 2, 0, 1]], columns=names), **options)
    assert (wins(labels), labels.sided) == (["xy", "xy", "xy", "yx", "yz", "yz", "yz="], False)


def test_wins_are_not_given_to_the_other_side():
    table = pd.DataFrame({"player1": ["x"], "player2": "y", "win1": 3, "win2": 0})
    with pytest.raises(InputError, match="--answers first=NAME"):
        read_labels(table, columns={"first": "player2", "second": "player1"})


@pytest.mark.parametrize("names", [("candidate_chosen", "candidate_not_chosen"), ("winner_id", "loser_id")])
def test_chosen_and_not_chosen(names):
    table = pd.DataFrame([["j", "x", "y"], ["j", "z", "x"]], columns=["judge", *names])
    assert wins(read_labels(table)) == ["xy", "zx"]
    table.columns = ["judge", "kept", "dropped"]
    with pytest.raises(
        InputError, match=r"--column winner=NAME.*So far the mapping is --column annotator=judge"
    ):
        read_labels(table)
    assert wins(read_labels(table, columns={"winner": "kept", "loser": "dropped"})) == ["xy", "zx"]
    with pytest.raises(InputError, match="no column 'loser'"):
        read_labels(table, columns={"winner": "kept"})


def ranked(ranks, column="rank", **more):
    return pd.DataFrame({"ranking": "r", "annotator": "ann", "item": list("abcd"), column: ranks} | more)


@pytest.mark.parametrize(
    ("table", "answers"),
    [
        (ranked([2, 1, 4, 3]), [1, 0, 3, 2]),
        (ranked([1, 1, 3, 12]), [0, 0, 1, 2]),
        (ranked([None, 2, "NA", 1]), [2, 1, 2, 0]),
        (ranked(["", "Worst", "best", ""], "choice"), [1, 2, 0, 1]),
        (ranked(["", "", "best", ""], "choice"), [1, 1, 0, 1]),
        (ranked([2, 1, 4, 3]).drop(columns="ranking"), [1, 0, 3, 2]),
    ],
)
def test_ranks_are_dense_and_count_from_the_most(table, answers):
    labels = read(table)
    assert (labels.kind, labels.answer.tolist(), labels.ranking.tolist()) == ("rankings", answers, [0] * 4)
    assert read(labels.to_frame()).answer.tolist() == answers


def test_a_ranking_has_one_annotator_and_one_attribute():
    parts = [{}, {"annotator": "bo"}, {"attribute": "pace"}, {"ranking": "s", "item": list("efgh")}]
    table = pd.concat([ranked([1, 2, 3, 4], **{"attribute": "grace"} | part) for part in parts])
    labels = read(pd.concat([table, ranked(None, ranking="t", attribute="grace")]))
    assert (np.bincount(labels.ranking).tolist(), labels.skipped) == ([4] * 4, {"blank": 4})
    assert components(labels).max(1).tolist() == [2, 1]
    assert len(set(labels.select(labels.annotator == 0).ranking)) == 3


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (ranked([1, 2, 3, 4], item=list("abca")), "index 3: the item 'a' is twice"),
        (ranked([1, 1, 1, 1]), "orders nothing"),
        (ranked([1, 2, 3, 1], ranking=list("rrrs")), "index 3: this ranking orders nothing"),
        (ranked(["best", "", "wrost", ""], "choice"), "'wrost' is no rank"),
        (ranked([1, 2, 0, 0]), "'0' is no rank"),
        (ranked([1, 2, 1, 2]).drop(columns="ranking"), "--column ranking=NAME"),
    ],
)
def test_rankings_that_cannot_be_read(table, cause):
    with pytest.raises(InputError, match=cause):
        read(table)


def test_a_surveys_ranks_are_not_grades():
    rng = np.random.default_rng(0)
    table = pd.DataFrame([rng.permutation(4) + 1 for _ in range(6)], columns=["w1", "w2", "w3", "w4"])
    with pytest.raises(InputError, match="--kind rankings"):
        read(table, survey=True)
    labels = read(table, survey=True, kind="rankings")
    assert (labels.answer.reshape(6, 4) + 1 == table).all(axis=None)
    assert labels.ranking.tolist() == np.arange(6).repeat(4).tolist()
