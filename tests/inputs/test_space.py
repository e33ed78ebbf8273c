import pytest
import torch
from safetensors.torch import load, save

from bayesgait.core._errors import InputError
from bayesgait.inputs._space import InputSpace


def population(count, width, *, seed=0, rank=None):
    generator = torch.Generator().manual_seed(seed)
    x = torch.randn(count, width, generator=generator, dtype=torch.float64)
    if rank:
        x[:, rank:] *= 0.02
    return x + 3


@pytest.mark.parametrize(("count", "width"), [(2, 1), (2, 400), (30, 256), (30, 700), (500, 300)])
def test_blocks_are_centred_with_unit_mean_squared_distance(count, width):
    blocks = {"x": 40 * population(count, width)}
    x = InputSpace.fit(blocks).transform(blocks)["x"]
    assert x.shape[1] == (width if width <= 256 else min(count, 256))
    assert x.mean(0).abs().max() < 1e-9
    assert torch.pdist(x).square().mean().item() == pytest.approx(1)


def test_projection_keeps_a_new_items_distances_to_few_training_items():
    x = population(25, 600)
    y = InputSpace.fit({"x": x[:20]}).transform({"x": x})["x"]
    unit = torch.pdist(x[:20]).square().mean().sqrt()
    torch.testing.assert_close(torch.cdist(y[20:], y[:20]), torch.cdist(x[20:], x[:20]) / unit)


def test_projection_keeps_the_leading_axes_of_many_items():
    x = population(600, 400, rank=20).flip(1)
    y = InputSpace.fit({"x": x}).transform({"x": x})["x"]
    torch.testing.assert_close(
        torch.pdist(y), torch.pdist(x) / torch.pdist(x).square().mean().sqrt(), atol=0.01, rtol=0
    )


@pytest.mark.parametrize(
    ("count", "width", "copies"), [(300, 3, 1), (300, 900, 1), (300, 8, 4), (3000, 20, 1)]
)
def test_a_few_fresh_items_are_flagged_and_distant_ones_all_are(count, width, copies):
    training = population(count, width).repeat(copies, 1)
    space, fresh = InputSpace.fit({"x": training}), population(1500, width, seed=1)
    assert 0.005 < space.unfamiliar({"x": fresh}).mean() < 0.06
    assert space.unfamiliar({"x": fresh[:100] + 5}).all()


def test_novelty_outside_the_principal_axes_is_seen():
    training, fresh = population(100, 500), population(50, 500, seed=1)
    training[:, 10:], fresh[:, 10:] = 0.1, 0.1
    space = InputSpace.fit({"x": training})
    assert space.unfamiliar({"x": fresh}).mean() < 0.2
    fresh[:, -1] = 8
    assert space.unfamiliar({"x": fresh}).all()


@pytest.mark.parametrize("width", [3, 300])
@pytest.mark.parametrize("count", [1, 2, 7])
def test_identical_items_give_zeros_and_anything_else_is_unfamiliar(width, count):
    same = torch.full((count, width), 0.1, dtype=torch.float64)
    space = InputSpace.fit({"x": same})
    assert not space.transform({"x": same})["x"].any()
    assert space.unfamiliar({"x": torch.stack([same[0], same[0] + 1])}).tolist() == [False, True]


def test_two_training_items():
    space = InputSpace.fit({"x": torch.tensor([[0.0], [1.0]])})
    assert space.unfamiliar({"x": torch.tensor([[0.0], [0.5], [1.5], [9.0]])}).tolist() == [0, 0, 0, 1]


def test_a_saved_space_gives_the_same_answers():
    blocks = {"wide": population(60, 300).float(), "narrow": population(60, 4, seed=1).float()}
    random_state = torch.get_rng_state()
    space = InputSpace.fit({name: block[:30] for name, block in blocks.items()})
    assert torch.equal(random_state, torch.get_rng_state())
    copy = InputSpace(load(save(space.state())))
    blocks["narrow"][50:] += 9
    torch.testing.assert_close(copy.transform(blocks), space.transform(blocks))
    assert copy.unfamiliar(blocks).tolist() == space.unfamiliar(blocks).tolist()
    assert copy.unfamiliar(blocks)[50:].all()
    with pytest.raises(InputError, match="4 columns of narrow, and these have 3"):
        copy.transform(blocks | {"narrow": torch.ones(60, 3)})


@pytest.mark.parametrize("clips", [1, 2])
def test_few_varied_items_notice_a_slight_change_in_many_columns(clips):
    """Styles differ widely along a few directions. Other footage differs slightly along all the rest."""
    generator = torch.Generator().manual_seed(0)
    styles = torch.randn(8, 600, generator=generator)

    def walks(count, noise=0.1, clips=1):
        style = torch.randn(count, 8, generator=generator).repeat(clips, 1)
        return {"x": style @ styles + noise * torch.randn(count * clips, 600, generator=generator)}

    space = InputSpace(InputSpace.fit(training := walks(30 // clips, clips=clips)).state())
    assert not space.unfamiliar(training).any()
    assert space.unfamiliar(walks(300)).mean() < 0.2
    assert space.unfamiliar(walks(100, noise=1.5)).mean() > 0.9
