"""Eqs. 2 to 12 of Shehata et al., against quadrature and plain loops."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import integrate, special, stats
from scipy.spatial.distance import jensenshannon

from bayesgait.core._labels import make_labels
from bayesgait.core._settings._paper import PaperSettings
from bayesgait.shehata._heads import Heads
from bayesgait.shehata._objective import PaperObjective, gaussian_scores, unconstrained_answers
from bayesgait.shehata._pairs import Pairs

CPU = torch.device("cpu")
COLUMNS = ["first", "second", "annotator", "attribute", "label"]
ROWS = [
    ("a", "b", "x", "cool", 1),
    ("c", "a", "y", "cool", -1),
    ("a", "b", "y", "cool", 0),
    ("b", "a", "z", "cool", -1),
    ("b", "c", "x", "fast", 1),
    ("b", "c", "z", "fast", -1),
]


def labelled(rows, top=3):
    return make_labels("comparisons", pd.DataFrame(rows, columns=COLUMNS), scale=range(-top, top + 1))


def by_quadrature(mean, sd, margins):
    bounds = [-np.inf, *(-m for m in margins[::-1]), *margins, np.inf]
    density = stats.norm(mean, sd).pdf
    return np.array([integrate.quad(density, *bounds[at : at + 2])[0] for at in range(len(bounds) - 1)])


@pytest.mark.parametrize(("top", "margins", "divergence"), [(3, [0.5, 1.5, 3], 1), (1, [1], 0)])
def test_the_loss_is_the_papers(top, margins, divergence):
    labels, generator = labelled(ROWS, top), torch.Generator().manual_seed(0)
    objective = PaperObjective(labels, PaperSettings().for_grades(2 * top + 1), CPU)
    objective.layer.data.normal_(generator=generator)
    of_items = torch.randn((2, 2, 3), generator=generator)  # attribute, output, item
    batch = Pairs(labels).whole(CPU)
    outputs = torch.stack([own[:, items] for own, items in zip(of_items, batch.items, strict=True)])[:, None]
    mu, sigma = (part.numpy() for part in gaussian_scores(of_items))

    def relative(attribute, first, second):
        i, j = "abc".index(first), "abc".index(second)
        sd = np.sqrt(sigma[attribute, i] ** 2 + sigma[attribute, j] ** 2)
        return by_quadrature(mu[attribute, i] - mu[attribute, j], sd, margins)

    expected, answers = np.zeros(2), []
    for first, second, annotator, name, label in ROWS:
        attribute = ["cool", "fast"].index(name)
        matrix = special.softmax(objective.layer[attribute, 0, "xyz".index(annotator)].detach().numpy(), 1)
        answers.append(relative(attribute, first, second) @ matrix)
        expected[attribute] -= np.log(answers[-1][label + top])
    for attribute, first, second, given in [
        (0, "a", "b", [1, 0, 1]),
        (0, "c", "a", [-1]),
        (1, "b", "c", [1, -1]),
    ]:
        shares = np.bincount(np.add(given, top), minlength=2 * top + 1) / len(given)
        expected[attribute] += divergence * jensenshannon(shares, relative(attribute, first, second)) ** 2

    with torch.no_grad():
        bins = objective.consensus(outputs)
        np.testing.assert_allclose(bins[:, 0, 0], relative(0, "a", "b"), atol=1e-6)
        for grade, own in enumerate(np.transpose(answers)):
            found = objective.chances(bins, replace(batch, answer=torch.full_like(batch.answer, grade)))
            np.testing.assert_allclose(found[Pairs(labels).batch_places], own, atol=1e-6)
        np.testing.assert_allclose(objective(outputs, batch)[:, 0], expected, rtol=1e-5)


def test_far_tails_leave_the_gradient_finite():
    labels = labelled(ROWS[:1])
    outputs = torch.tensor([[[[-500.0, 500.0], [-30.0, -30.0]]]], requires_grad=True)
    PaperObjective(labels, PaperSettings().for_grades(7), CPU)(outputs, Pairs(labels).whole(CPU)).backward()
    assert outputs.grad.isfinite().all()


@pytest.mark.parametrize("transition", ["stochastic", "unconstrained"])
def test_matrices_start_near_the_identity(transition):
    objective = PaperObjective(labelled(ROWS, 1), PaperSettings(transition=transition).for_grades(3), CPU)
    np.testing.assert_allclose(objective.matrices()[1, 2].detach(), 0.05 + 0.85 * np.eye(3), rtol=1e-6)


def test_an_unconstrained_product_is_cut_at_zero_and_normalised():
    matrix = torch.tensor([[[2.0, -1.0, 1.0], [0.0, 0.0, 0.0], [2.0, 0.0, 0.0]]])
    found = unconstrained_answers(torch.tensor([[0.5], [0.25], [0.25]]), matrix, torch.tensor([0]))
    np.testing.assert_allclose(found, [[0.75, 0, 0.25]], atol=1e-6)


@pytest.mark.parametrize(
    ("given", "majority"), [([3, 3, 0], 3), ([0, 0, 2, 2, 3], 2), ([1, 2], 1), ([-1, -2], -1), ([1, -1], -1)]
)
def test_ties_in_the_majority_go_to_the_mean_and_then_the_middle(given, majority):
    pairs = Pairs(labelled([("a", "b", "x", "cool", label) for label in given]))
    assert pairs.majority.tolist() == [majority + 3]


def test_an_epoch_holds_every_label_once_with_its_own_pair():
    rng = np.random.default_rng(0)
    rows = [(*rng.choice(list("abcdef"), 2), who, rng.choice(["p", "p", "q"]), 0) for who in range(80)]
    labels, seen = labelled(rows), []
    for batch in Pairs(labels).epoch(4, CPU):
        assert batch.real.shape[1] <= 4
        first, second = (side[batch.attribute, batch.place] for side in batch.items.chunk(2, 1))
        shown = torch.where(batch.flipped, torch.stack([second, first]), torch.stack([first, second]))
        seen += torch.stack([batch.annotator, batch.attribute, *shown], 1).tolist()
    assert sorted(seen) == sorted(
        np.c_[labels.annotator, labels.attribute, labels.item, labels.second].tolist()
    )


def test_each_stacked_head_is_a_plain_network():
    heads, inputs = Heads((2, 3), (4, 5, 2), device=CPU), torch.randn(2, 6, 4)
    for bias in heads.biases:
        bias.data.normal_()
    (w0, w1), (b0, b1) = ([part[1, 2] for part in parts] for parts in (heads.weights, heads.biases))
    linear = torch.nn.functional.linear
    torch.testing.assert_close(
        heads(inputs)[1, 2].T, linear(linear(inputs[1], w0, b0[:, 0]).relu(), w1, b1[:, 0])
    )
