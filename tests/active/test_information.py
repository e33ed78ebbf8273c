"""The default choosers, against brute force and on posteriors made by hand."""

import math
from collections import Counter
from itertools import product

import numpy as np
import pytest
import torch
from scipy.sparse import coo_array
from scipy.stats import norm

from bayesgait.active import _candidates, _classes
from bayesgait.active._beliefs import Panel
from bayesgait.active._classes import choose_classes, information
from bayesgait.active._pool import NOBODY, Pool, Question
from bayesgait.active._precision import Precisions, through_tastes
from bayesgait.active._scores import ScoreBeliefs, choose_scores
from bayesgait.scores.model._grades import Grades


def test_class_information_against_the_joint_distribution():
    random = np.random.default_rng(0)
    probabilities, confusion = random.dirichlet(np.ones(3), 2), random.dirichlet(np.ones(3), (4, 2, 3))
    about_class, about_annotator = information(probabilities, confusion)
    for item, person in product(range(2), range(2)):
        joint = probabilities[item][:, None] * confusion[:, person] / 4  # matrix, class, answer
        apart = joint.sum(2, keepdims=True) * joint.sum((0, 1))
        total = about_class[:, person, item].mean() + about_annotator[person, item]
        assert total == pytest.approx((joint * np.log(joint / apart)).sum())
        one = 4 * joint[0]
        expected = (one * np.log(one / np.outer(one.sum(1), one.sum(0)))).sum()
        assert about_class[0, person, item] == pytest.approx(expected)


def ask_classes(probabilities, accuracy, count, *, labels=10_000, points=None, room=999, **options):
    accuracy, probabilities = np.array(accuracy), np.array(probabilities)
    labels = np.broadcast_to(labels, accuracy.shape)
    tally = (labels[:, None] + 4) * np.stack([accuracy, 1 - accuracy], 1)
    panel = Panel(accuracy, tally, np.array([[[a, 1 - a], [1 - a, a]] for a in accuracy]), labels)
    allowed = np.ones((len(probabilities), len(accuracy)), dtype=bool)
    options |= {"points": points, "room": np.full(len(accuracy), room), "random": np.random.default_rng(0)}
    return [question[:2] for question in choose_classes(probabilities, panel, allowed, count, **options)]


def test_the_most_doubtful_item_goes_to_the_most_telling_annotator():
    # Someone who is nearly always wrong about two classes tells more than someone mostly right.
    chosen = ask_classes([[0.99, 0.01], [0.5, 0.5], [0.7, 0.3]], [0.5, 0.8, 0.03], 2)
    assert chosen == [(1, 2), (2, 2)]


def test_little_known_annotators_get_a_few_sure_items_and_the_best_gets_the_rest():
    items = [[0.5, 0.5]] * 200 + [[0.99, 0.01], [0.01, 0.99]] * 2
    chosen = ask_classes(items, [0.85, 0.7, 0.7] + [0.7] * 30, 100, labels=[500, 0, 500] + [3] * 30)
    shares = Counter(person for _, person in chosen)
    assert [shares[person] for person in range(3)] == [80, 4, 0]
    assert {item for item, person in chosen if person == 1} == {200, 201, 202, 203}


def test_a_questions_gain_is_the_capacity_of_its_annotator_on_an_even_item():
    confusion = np.array([[[0.9, 0.1], [0.1, 0.9]]])
    panel = Panel(np.array([0.9]), np.array([[9e3, 1e3]]), confusion, np.array([10_000]))
    options = {"points": None, "room": np.array([1]), "random": np.random.default_rng(0)}
    gain = choose_classes(np.array([[0.5, 0.5]]), panel, np.ones((1, 1), bool), 1, **options)[0][2]
    assert gain == pytest.approx(np.log(2) + 0.9 * np.log(0.9) + 0.1 * np.log(0.1), abs=1e-3)
    assert information(np.array([[0.5, 0.5]]), confusion[None])[0].item() == pytest.approx(gain, abs=1e-3)


def test_a_batch_visits_every_cluster_before_it_repeats_one():
    cluster = np.arange(40) // 10
    points = 10.0 * np.eye(4)[cluster] + 0.01 * np.random.default_rng(0).normal(size=(40, 4))
    probabilities = [[0.5 + 0.03 * at, 0.5 - 0.03 * at] for at in cluster]
    assert [cluster[item] for item, _ in ask_classes(probabilities, [0.9], 4, points=points)] == [0, 1, 2, 3]
    assert [cluster[item] for item, _ in ask_classes(probabilities, [0.9], 4)] == [0] * 4


def test_an_item_whose_answer_is_still_to_come_waits():
    assert ask_classes([[0.5, 0.5], [0.6, 0.4]], [0.9], 1, waiting=[0]) == [(1, 0)]


def test_a_shortlist_keeps_the_best_and_limits_hold(monkeypatch):
    monkeypatch.setattr(_classes, "_NUMBERS", 1)
    probabilities = [[value, 1 - value] for value in np.linspace(0.99, 0.5, 30)]
    chosen = ask_classes(probabilities, [0.9, 0.6], 5, room=2)
    assert chosen[0] == (29, 0)
    assert [person for _, person in chosen] == [0, 0, 1, 1]


def three_grades(paired=True):
    return Grades.of(np.ones((1, 3), bool), paired=paired)


def habits(acuity):
    acuity = torch.tensor([acuity])
    boundaries = torch.tensor([[[-0.8, 0.8]]])
    return {"acuity": acuity, "width": acuity * 0 + 1, "offset": acuity * 0, "boundaries": boundaries}


@pytest.mark.parametrize("paired", [True, False])
def test_tabulated_information_against_a_fine_grid(paired):
    mean, variance = np.array([-2.0, 0.0, 2.0]), np.array([0.1, 0.4, 1.6])
    table = Precisions.tabulate(habits([1.0, 2.0]), 0, mean, variance, three_grades(paired))
    found = 0.5 * np.log1p(variance[:, None] * table.values[table.cells(mean, variance), 0])
    z = np.linspace(-7, 7, 2001)
    mass = norm.pdf(z) / norm.pdf(z).sum()
    for at, (person, acuity) in product(range(3), enumerate([1.0, 2.0])):
        signal = mean[at] + math.sqrt(variance[at]) * z
        below = norm.cdf([-0.8, 0.8], acuity * signal[:, None], math.sqrt(1 + paired))
        answers = np.diff(below, prepend=0, append=1).clip(min=1e-300)
        expected = mass @ (answers * np.log(answers / (mass @ answers))).sum(1)
        assert found[at, person] == pytest.approx(expected, rel=0.06, abs=5e-4)


def ask_scores(mean, variance, count, *, edges=None, kind="comparisons", acuity=(1.0,), **changes):
    size, people = len(mean), len(acuity)
    fields = {
        "deviations": np.diag(np.sqrt(size * np.float32(variance))),
        "observation": three_grades(kind == "comparisons"),
        "crowding": np.ones(size),
        "experience": np.full(people, 100),
    }
    room, waiting = np.full(people, changes.pop("room", 10**6)), changes.pop("waiting", [])
    pool = Pool(kind, tuple(range(size)), tuple(range(people)), ("score",), np.zeros(size, int), room)
    pool.waiting = waiting
    for first, second in ((0, item) for item in range(1, size)) if edges is None else edges:
        pool.asked[max(first, second), min(first, second), 0].add(NOBODY)
    beliefs = ScoreBeliefs(
        np.array(mean, float),
        habits=[(0, habits(acuity))],
        **fields | changes,
    )
    return choose_scores(beliefs, pool, count, np.random.default_rng(0)), pool


def pairs(questions):
    return [{question.first, question.second} for question in questions]


def test_close_and_uncertain_pairs_come_first():
    assert pairs(ask_scores([-6, 0, 0.1, 6], [1] * 4, 1)[0]) == [{1, 2}]
    assert pairs(ask_scores([0] * 4, [1, 0.1, 0.1, 1], 1)[0]) == [{0, 3}]
    assert pairs(ask_scores([0] * 4, [1] * 4, 1, crowding=np.array([1, 0.1, 1, 0.1]))[0]) == [{0, 2}]
    assert pairs(ask_scores([0] * 4, [1] * 4, 1, waiting=[0, 1])[0]) == [{2, 3}]


def test_scores_that_move_together_are_not_worth_comparing():
    together = np.array([[1.1, -1.1], [1.2, -1.2], [-1, 1]], dtype=np.float32)
    assert pairs(ask_scores([0] * 3, [1] * 3, 1, deviations=together)[0]) != [{0, 1}]


def test_a_batch_spreads_over_subjects_whose_clips_move_together():
    subject = np.arange(12) // 4
    draws = np.hstack([np.eye(3)[subject] * np.array([4.0, 3.6, 3.3]), np.eye(12)]).astype("f4")
    for known, asked in ((subject, [0, 1, 2]), (None, [0, 0, 0])):
        questions, _ = ask_scores(
            [0] * 12, [1] * 12, 3, edges=[], kind="ratings", deviations=draws, subject=known
        )
        assert [question.first // 4 for question in questions] == asked


def test_a_batch_spreads_over_items_and_goes_to_the_keenest():
    questions, _ = ask_scores([0] * 10, [1] * 10, 5, acuity=(0.1, 1.5, 0.7))
    assert set().union(*pairs(questions)) == set(range(10))
    assert {question.annotator for question in questions} == {1}


def test_a_batch_repeats_a_pair_only_when_it_has_them_all():
    found = pairs(ask_scores([0, 0, 5], [9, 9, 0.01], 4, acuity=(1.0, 1.0))[0])
    assert found[0] == found[3] == {0, 1}
    assert len(set(map(frozenset, found[:3]))) == 3


def test_a_newcomer_is_introduced_and_limits_hold():
    questions, _ = ask_scores([0] * 20, [1] * 20, 40, acuity=(2.0, 0.5), experience=np.array([100, 3]))
    assert Counter(question.annotator for question in questions) == {0: 33, 1: 7}
    questions, _ = ask_scores([0] * 20, [1] * 20, 40, acuity=(2.0, 0.5), room=15)
    assert [question.annotator for question in questions] == [0] * 15 + [1] * 15


@pytest.mark.parametrize("every_pair", [20_000, 0])
def test_parts_are_joined_first_and_no_new_part_is_started(monkeypatch, every_pair):
    monkeypatch.setattr(_candidates, "EVERY_PAIR", every_pair)
    # Two chains that are far apart and well known, and ten items that nobody has compared.
    edges = [(item, item + 1) for item in (*range(24), *range(25, 49))]
    questions, pool = ask_scores([-4] * 25 + [4] * 25 + [0] * 10, [0.01] * 50 + [2] * 10, 11, edges=edges)
    assert sorted(item // 25 for item in pairs(questions)[0]) == [0, 1]
    assert len(set(pool.parts().part)) == 1


def test_sampled_candidates_still_reach_the_last_open_question(monkeypatch):
    monkeypatch.setattr(_candidates, "EVERY_PAIR", 0)
    _, pool = ask_scores([0] * 60, [1] * 60, 1)
    for first, second in product(range(60), repeat=2):
        if first > second and (first, second) != (59, 0):
            pool.ask(Question(first, second, 0, 0))
    pool.asked[59, 0, 0].clear()
    beliefs = ScoreBeliefs(
        np.arange(60.0),
        60**0.5 * np.eye(60, dtype="f4"),
        [(0, habits([1.0]))],
        np.ones(60),
        np.array([99]),
        three_grades(),
    )
    assert pairs(choose_scores(beliefs, pool, 2, np.random.default_rng(0))) == [{0, 59}]


def test_ratings_go_to_uncertain_items_within_the_scale():
    questions, _ = ask_scores([0, 0, 9], [0.05, 1, 1], 9, edges=[], kind="ratings")
    assert [question.first for question in questions] == [1, 0, 2]


@pytest.mark.parametrize("evidence", [(0.0, 0.0), (3.0, 0.5), (50.0, 0.0)])
def test_an_answer_through_tastes_against_the_joint_gaussian(evidence):
    precision, taste = 0.8, 0.6
    # The unknowns are two scores and one annotator's two tastes.
    perceived = np.hstack([np.eye(2), np.eye(2)])
    before = np.diag([1.0, 2.0, 1 / taste, 1 / taste]) + perceived.T @ np.diag(evidence) @ perceived
    after = before + precision * np.outer(*[perceived[0] - perceived[1]] * 2)
    added = np.linalg.inv(np.linalg.inv(after)[:2, :2]) - np.linalg.inv(np.linalg.inv(before)[:2, :2])
    slope, found = through_tastes(precision, taste, np.array(evidence))
    np.testing.assert_allclose(found * np.outer(*[slope * [1, -1]] * 2), added)


def tastes(variance, nodes, people):
    exposure = coo_array((np.ones(len(nodes)), (np.array(nodes, int), np.array(people, int))), (8, 2))
    return {"taste_variance": np.full((1, 2), variance), "exposure": exposure}


@pytest.mark.parametrize(("variance", "asked"), [(0.0, {(0, 0), (1, 0)}), (0.5, {(0, 1), (1, 0)})])
def test_with_tastes_an_item_goes_to_someone_who_has_not_seen_it(variance, asked):
    """The keener annotator has seen the first four items ten times each, and the other the last four."""
    seen = tastes(variance, np.arange(80) // 10, np.arange(80) // 40)
    questions, _ = ask_scores([-2] * 4 + [2] * 4, [0.1] * 8, 8, acuity=(1.0, 0.7), **seen)
    assert {(question.first // 4, question.annotator) for question in questions} == asked


def test_one_annotator_saturates_within_a_batch():
    def share(variance):
        questions, _ = ask_scores([0] * 8, [0.1] * 8, 24, acuity=(1.0, 0.7), **tastes(variance, [], []))
        assert questions[0].annotator == 0
        return np.mean([question.annotator for question in questions])

    assert share(0.0) == 0
    assert 0.3 < share(1.0) < 0.6
