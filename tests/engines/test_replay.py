import random
import weakref

import pytest
import torch

from bayesgait.engines.replay._replayed import Replayed

INDEX = torch.tensor([0, 2, 2, 1])
SHAPES = [(), (1,), (4,), (3, 1), (3, 4), (1, 4)]
MOVES = [
    lambda x, y: x + y,
    lambda x, y: x - 2 * y,
    lambda x, y: 1 - x * y,
    lambda x, y: -x / (2 + y.square()),
    lambda x, y: x / 3 + y * torch.full((3, 4), 0.5),
    lambda x, y: torch.addcmul(x, x, y, value=-0.3),
    lambda x, y: (x * y).sum() - y,
    lambda x, y: x.sum() + y.mean(),
    lambda x, y: x.expand(3, 4).T.sum(0)[:, None] * y,
    lambda x, y: (-x).expand(3, 4)[1] + y.detach(),
    lambda x, y: x.expand(3, 4).flatten().index_select(0, INDEX) + y,
    lambda x, y: x - x.expand(3, 4) @ y.expand(3, 4).T @ torch.ones(3, 4) / 12,
    lambda x, y: x.expand(3, 4).softmax(0) + y.expand(3, 4).T.log_softmax(0).T,
    lambda x, y: torch.where(x > 0, x, y).clone(),
    lambda x, y: sum(torch.var_mean(x.expand(3, 4), 0)) * y.tanh(),
    lambda x, y: torch.stack([x.expand(3, 4)[:, 0]], 1) + torch.cat([y.flatten()[:0], y.flatten()[:1]]),
    lambda x, y: x.clamp(-0.5, 0.5) + (y > 0) + torch.zeros_like(y),
]


@pytest.fixture
def doubles():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def drawn_function(seed, state, calls):
    """A random tangle of arithmetic, views and sums, with its gradients."""

    def function(given):
        calls.append(1)
        choices, values = random.Random(seed), [given, *state]
        for _ in range(14):
            value = choices.choice(MOVES)(*choices.choices(values[-6:], k=2))
            values.append(value.atan() if len(values) % 3 == 0 else value)  # Or they would explode.
        total = sum(value.sin().sum() for value in values[-3:])
        return [
            total.detach(),
            values[-1].detach(),
            *torch.autograd.grad(total, state, materialize_grads=True),
        ]

    return function


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.usefixtures("doubles")
def test_a_replay_follows_its_arguments_and_state_without_running_the_function(seed):
    torch.manual_seed(seed)
    state, calls = [torch.rand(shape, requires_grad=True) for shape in SHAPES], []
    function = drawn_function(seed, state, calls)
    replayed = Replayed(function, state)
    for given in torch.rand(4, 3, 4):
        for value in state:
            value.data.uniform_(-1, 1)
        for found, expected in zip(replayed(given), function(given), strict=True):
            torch.testing.assert_close(found, expected)
    assert len(calls) == 4 + 2


def test_recording_holds_on_to_nothing_that_the_function_lets_go_of():
    held = []

    def function(x):
        step = weakref.ref(x := x + 1)
        x = x * 2
        held.append(step() is not None)
        return [x]

    replayed = Replayed(function)
    assert [replayed(torch.tensor([own]))[0].item() for own in (0.0, 1.0, 2.0)] == [2, 4, 6]
    assert held == [False, False]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: [x if x.sum() > 0 else -x],
        lambda x: [x * x.tolist()[0]],
        lambda x: [x[x > 0].sum()],
        lambda x: [x + torch.zeros(3).add_(x)],
        lambda x: [x.to_sparse().to_dense()],
        lambda x: [x.view(torch.int32).float()],
    ],
    ids=["branch", "python number", "mask", "in place", "sparse", "other type"],
)
def test_what_cannot_be_replayed_is_run(function):
    replayed = Replayed(function)
    for values in torch.randn(8, 3):
        assert torch.equal(replayed(values)[0], function(values)[0])
