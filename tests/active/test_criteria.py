"""The paper's criteria and Q-learning, on cases small enough to work out by hand."""

import math

import numpy as np
import pytest

from bayesgait.active import _paper as criteria
from bayesgait.active._beliefs import Active, Panel
from bayesgait.active._paper import choose_by_criteria
from bayesgait.active._qlearning import ACTIONS, STATES, Agent, Criteria, updated

LINE = np.array([[0.0, 0.0], [1.0, 0.0], [2.0, 1.0], [5.0, 2.0]])


def test_entropy_and_margin_can_disagree():
    probabilities = np.array([[0.5, 0.5, 0.0], [0.5, 0.25, 0.25], [0.0, 0.0, 1.0]])
    assert criteria.entropy(probabilities) == pytest.approx([math.log(2), 1.5 * math.log(2), 0])
    assert criteria.margin(probabilities) == pytest.approx([0, 0.25, 1])


def test_graph_density_by_hand():
    # Nearest neighbours under Manhattan distance: 0-1 (1), 1-0 (1), 2-1 (2), 3-2 (4). Their mean is 2.
    graph = criteria.DensityGraph.build(LINE, neighbours=1)
    a, b, c = math.exp(-1 / 8), math.exp(-4 / 8), math.exp(-16 / 8)
    density = graph.density()
    assert density == pytest.approx([a, (a + b) / 2, (b + c) / 2, c])
    graph.discount(density, 1)
    assert density == pytest.approx([(a - b) / 2, (a + b) / 2, (c - a) / 2, c])


def test_the_graph_is_the_same_when_built_in_blocks(monkeypatch):
    points = np.random.default_rng(0).normal(size=(40, 3))
    whole = criteria.DensityGraph.build(points).weights.toarray()
    monkeypatch.setattr(criteria, "_BLOCK", 280)
    assert criteria.DensityGraph.build(points).weights.toarray() == pytest.approx(whole)
    assert not whole.diagonal().any()


@pytest.mark.parametrize("count", [1, 5])
def test_identical_items_have_a_finite_density(count):
    assert np.isfinite(criteria.DensityGraph.build(np.ones((count, 2))).density()).all()


def test_criteria_combine_by_rank():
    found = criteria.combine(np.array([0.1, 900.0, 0.2]), np.array([3.0, -1.0, 2.0]), 0.25)
    assert found == pytest.approx([0.25 + 2.25, 0.75 + 0.75, 0.5 + 1.5])


def test_the_printed_likelihood_prefers_the_worst_for_a_doubtful_item():
    accuracy, doubtful = np.array([0.9, 0.6]), np.array([0.4, 0.3, 0.3])
    assert criteria.correct_as_printed(accuracy, doubtful) == pytest.approx([0.42, 0.48])
    confusion = np.array([[[0.9, 0.1], [0.4, 0.6]], [[0.5, 0.5], [0.0, 1.0]]])
    assert criteria.correct_likelihood(confusion, np.array([0.8, 0.2])) == pytest.approx([0.84, 0.6])


def test_the_q_update_by_hand():
    table = np.array([[0.2, 0.0], [0.4, -1.0]])
    # 0.2 + 0.5 (1 + 0.5 x 0.4 - 0.2). Eq. 14 as printed would give 0.75.
    assert updated(table, 0, 0, 1.0, 1) == pytest.approx(np.array([[0.7, 0.0], [0.4, -1.0]]))
    assert table[0, 0] == 0.2


def test_rewards_are_rescaled_by_the_falls_so_far():
    stay = ACTIONS.index((1.0, 0))
    agent, values = Agent(), []
    for fall in (2.0, 6.0, 3.0):
        agent = Agent(agent.table, agent.state, stay, 10.0, agent.falls).learn(10.0 - fall)
        values.append(agent.table[0, stay])
    # The rewards are 0, 1 and -0.5.
    assert values == pytest.approx([0, 0.5, 0.5 + 0.5 * (-0.5 + 0.25 - 0.5)])


def test_the_agent_settles_on_the_criteria_that_pay():
    agent, entropy, random, used = Agent(), 1000.0, np.random.default_rng(0), []
    for _ in range(80):
        agent, chosen = agent.learn(entropy).act(entropy, random)
        entropy -= 3.0 if chosen.uncertainty == "margin" else 1.0
        used.append(chosen.uncertainty)
    assert "entropy" in used
    assert set(used[-30:]) == {"margin"}
    assert STATES[agent.state][0] == "margin"


def choose(criterion, count=3, **changes):
    accuracy = np.array([0.6, 0.9, 0.55, 0.8, 0.7])
    confusion = np.array([np.where(np.eye(3), value, (1 - value) / 2) for value in accuracy])
    panel = Panel(
        accuracy, 1e4 * np.stack([accuracy, 1 - accuracy], 1), confusion, np.full(len(accuracy), 100)
    )
    probabilities = np.array([[0.9, 0.05, 0.05], [0.8, 0.1, 0.1], [0.49, 0.49, 0.02], [0.4, 0.3, 0.3]])
    options = {
        "graph": criteria.DensityGraph.build(LINE, neighbours=1),
        "taken": np.array([], dtype=int),
        "room": np.full(5, 99),
        "printed": True,
        "random": np.random.default_rng(0),
    }
    allowed = np.ones((4, 5), dtype=bool)
    return choose_by_criteria(probabilities, panel, allowed, count, criteria=criterion, **options | changes)


def test_each_state_chooses_by_its_own_criteria():
    assert choose(Criteria(1, "entropy", "rate")) == [(3, 1), (3, 3), (3, 4)]
    assert choose(Criteria(1, "margin", "rate")) == [(2, 1), (2, 3), (2, 4)]
    assert choose(Criteria(0, "margin", "rate"))[0] == (0, 1)
    assert choose(Criteria(1, "entropy", "likelihood")) == [(3, 2), (3, 0), (3, 4)]
    assert choose(Criteria(1, "entropy", "likelihood"), printed=False) == [(3, 1), (3, 3), (3, 4)]


def test_a_pick_sends_the_next_one_elsewhere_in_the_graph():
    assert [item for item, _ in choose(Criteria(0, "margin", "rate"), 6)] == [0, 0, 0, 2, 2, 2]
    assert choose(Criteria(0, "margin", "rate"), taken=np.array([0]))[0][0] == 2


def test_items_come_round_again_only_for_other_annotators():
    chosen = choose(Criteria(1, "entropy", "rate"), 99)
    assert len(chosen) == len(set(chosen)) == 20
    assert {item for item, _ in chosen[:12]} == {0, 1, 2, 3}


def test_the_random_halves_are_random():
    firsts = [
        choose(
            Criteria(1, "entropy", "rate"), active=Active(False, False), random=np.random.default_rng(seed)
        )[0]
        for seed in range(40)
    ]
    assert [len(set(side)) for side in zip(*firsts, strict=True)] == [4, 5]
