import numpy as np
import pytest
import torch
from PIL import Image

from bayesgait.core._errors import InputError
from bayesgait.core._settings._encoder import EncoderSettings
from bayesgait.encoders import GaitSet
from bayesgait.encoders._build import build_encoder
from bayesgait.inputs._space import InputSpace
from bayesgait.inputs.silhouettes._clips import encode_sample
from bayesgait.inputs.silhouettes._describe import describe
from bayesgait.inputs.silhouettes._read import read_silhouettes
from bayesgait.simulate._walkers import ATTRIBUTES, draw_walkers, render_walker

SETTINGS = EncoderSettings()


class Spy(torch.nn.Module):
    def forward(self, frames, following):
        self.given, self.was_training = (frames, following), self.training
        return frames.mean((1, 3))


@pytest.fixture(scope="module")
def walks():
    return [render_walker(row, "side", 8) for _, row in draw_walkers(2, seed=0).iterrows()]


@pytest.mark.parametrize("mirror", [True, False])
def test_mirroring_any_sequence_changes_nothing_by_default(walks, mirror):
    a, b = walks
    silhouettes = read_silhouettes(
        {"plain": [a, b], "one": [a[..., ::-1], b], "both": [b[..., ::-1], a[..., ::-1]]}
    )
    for block in describe(GaitSet(), silhouettes, EncoderSettings(mirror=mirror), "cpu").values():
        assert [torch.allclose(block[0], other, atol=1e-6) for other in block[1:]] == [mirror, mirror]


def test_an_item_is_the_mean_of_its_sequences(walks):
    silhouettes = read_silhouettes({"a": walks[0], "b": walks[1], "both": walks})
    for block in describe(GaitSet(), silhouettes, SETTINGS, "cpu").values():
        torch.testing.assert_close(block[2], block[:2].mean(0))
        assert not torch.allclose(block[0], block[1], atol=1e-3)


def test_shape_and_motion_carry_every_attribute_whichever_way_people_walk():
    walkers = draw_walkers(90, seed=0)
    arrays = {at: render_walker(row, size=80)[..., :: (-1) ** at] for at, row in walkers.iterrows()}
    blocks = describe(None, read_silhouettes(arrays), EncoderSettings(describe=("shape", "motion")), "cpu")
    x = torch.cat(list(InputSpace.fit(blocks).transform(blocks).values()), 1).numpy()
    y = walkers[list(ATTRIBUTES)].to_numpy()
    predicted = x[60:] @ x[:60].T @ np.linalg.solve(x[:60] @ x[:60].T + 0.05 * np.eye(60), y[:60])
    assert min(np.corrcoef(predicted[:, r], y[60:, r])[0, 1] for r in range(4)) > 0.75


def test_a_gap_is_not_motion(tmp_path, walks, monkeypatch):
    monkeypatch.setenv("BAYESGAIT_CACHE", str(tmp_path / "cache"))
    for item, numbers in {"gap": [1, 2, 3, 7, 8, 9], "none": range(6)}.items():
        (tmp_path / "walks" / item).mkdir(parents=True)
        for place, number in enumerate(numbers):
            Image.fromarray(walks[place // 3][0]).save(tmp_path / "walks" / item / f"{number}.png")
    silhouettes, spy = read_silhouettes(tmp_path / "walks"), Spy()
    assert describe(spy, silhouettes, SETTINGS, "cpu")["motion"].any(1).tolist() == [False, True]
    for position, still in enumerate([True, False]):
        encode_sample(spy, silhouettes, [position], SETTINGS, "cpu")
        assert torch.equal(*spy.given) == still


def test_training_draws_every_sequence_and_side_with_the_true_next_frame(walks):
    silhouettes, spy = read_silhouettes({"a": walks}), Spy()
    known = {}
    for which, frames in enumerate(silhouettes.sequences(0)):
        for side in (1, -1):
            known |= {
                frame[:, ::side][:, :44].tobytes(): (which, side, at) for at, frame in enumerate(frames)
            }
    torch.manual_seed(0)
    encode_sample(spy, silhouettes, torch.zeros(40, dtype=torch.long), EncoderSettings(frames=3), "cpu")
    now, then = (
        [known[f.tobytes()] for f in (255 * x).round().byte().flatten(0, 1).numpy()] for x in spy.given
    )
    assert then == [(which, side, at + 1) for which, side, at in now]
    assert {place[:2] for place in now} == {(0, 1), (0, -1), (1, 1), (1, -1)}
    assert {place[2] for place in now} == set(range(7))


def test_describing_leaves_the_encoder_and_the_random_state_alone(walks):
    spy, state = Spy(), torch.get_rng_state()
    describe(spy, read_silhouettes({"a": walks[0]}), SETTINGS, "cpu")
    assert (spy.was_training, spy.training) == (False, True)
    assert torch.equal(state, torch.get_rng_state())


def test_every_tensor_follows_the_device_even_for_a_single_frame(walks):
    silhouettes = read_silhouettes({"a": walks[0], "b": walks[1][:1]})
    with torch.device("meta"):
        encoder = build_encoder(SETTINGS)
        encode_sample(encoder, silhouettes, [0, 1], SETTINGS, "cpu").sum().backward()
        blocks = describe(encoder, silhouettes, SETTINGS, "cpu")
        space = InputSpace.fit(blocks)
        assert not space.unfamiliar(blocks).any()
        assert all(block.isfinite().all() for block in space.transform(blocks).values())
    assert all(weights.grad.any() for weights in encoder.parameters())


def test_an_encoder_must_return_rows(walks):
    class Wrong(torch.nn.Module):
        def forward(self, frames, following):
            return frames.mean(1)

    with pytest.raises(InputError, match=r"Wrong returned \(2, 64, 44\)"):
        describe(Wrong(), read_silhouettes({"a": walks[0]}), SETTINGS, "cpu")


@pytest.mark.gpu
@pytest.mark.parametrize("width", ["narrow", "casia-b"])
def test_cuda_agrees_with_the_cpu(walks, width):
    silhouettes, encoder = read_silhouettes(dict(enumerate(walks))), GaitSet(width)
    results = []
    for device in ("cpu", "cuda"):
        blocks = describe(encoder, silhouettes, SETTINGS, device)
        torch.manual_seed(0)
        sample = encode_sample(encoder, silhouettes, [0, 1], SETTINGS, device)
        gradients = torch.autograd.grad(sample.square().sum(), list(encoder.parameters()))
        results.append([*blocks.values(), sample.detach(), torch.cat([part.ravel() for part in gradients])])
    for cpu, cuda in zip(*results, strict=True):
        assert (cuda.device.type, cuda.dtype) == ("cuda", torch.float32)
        assert (cuda.cpu() - cpu).norm() < 0.1 * cpu.norm()  # bfloat16 has 8 bits
