"""GaitSet against a plain implementation of each published layout, written from its own key names."""

import pytest
import torch
from safetensors.torch import save_file
from torch.nn import functional

from bayesgait.core._errors import InputError
from bayesgait.core._settings._encoder import EncoderSettings
from bayesgait.encoders import GaitSet
from bayesgait.encoders._build import build_encoder, encoder_state, restore_encoder

ORIGINAL = [f"module.set_layer{n}.forward_block.conv.weight" for n in range(1, 7)]
ORIGINAL += [f"module.gl_layer{n}.conv.weight" for n in range(1, 5)]
OPENGAIT = [f"set_block{n}.forward_block.{m}.conv.weight" for n in (1, 2, 3) for m in (0, 2)]
OPENGAIT += [f"gl_block{n}.{m}.conv.weight" for n in (2, 3) for m in (0, 2)]
RISING = (1, 2, 4, 8, 16)
# Convolutions, first-stage channels, and each head with the (map, scale) of its strips in order.
LAYOUTS = {
    "original CASIA-B": (ORIGINAL, 32, {"module.fc_bin.0": [(m, b) for b in RISING for m in "xg"]}),
    "original OUMVLP": (
        ORIGINAL,
        64,
        {f"module.{k}_hpm.fc_bin.0": [(k[0], b) for b in RISING] for k in ("gl", "x")},
    ),
    "OpenGait": (OPENGAIT, 32, {"Head.fc_bin": [(m, b) for m in "xg" for b in RISING[::-1]]}),
}


def published(layout):
    names, c, heads = LAYOUTS[layout]
    torch.manual_seed(0)
    pairs = [(c, c), (2 * c, c), (2 * c, 2 * c), (4 * c, 2 * c), (4 * c, 4 * c)]
    shapes = [(c, 1, 5, 5)] + [(*pair, 3, 3) for pair in pairs + pairs[1:]]
    weights = {
        name: torch.nn.init.kaiming_normal_(torch.empty(s)) for name, s in zip(names, shapes, strict=True)
    }
    return weights | {name: torch.randn(62 // len(heads), 4 * c, 256) / c for name in heads}


def plain(convolutions, heads, walk):
    """One walk (F, channels, 64, 44): its strip vectors, in the order that GaitSet documents."""

    def block(maps, at):
        for weights in convolutions[at : at + 2]:
            maps = functional.leaky_relu(functional.conv2d(maps, weights, padding="same"), 0.01)
        return maps

    a = functional.max_pool2d(block(walk, 0), 2)
    b = functional.max_pool2d(block(a, 2), 2)
    c = block(b, 4).max(0).values
    g = block(functional.max_pool2d(block(a.max(0).values, 6), 2) + b.max(0).values, 8) + c
    vectors = {}
    for matrices, order in heads:
        rows = iter(matrices)
        for name, scale in order:
            for j, strip in enumerate((c if name == "x" else g).chunk(scale, dim=1)):
                vectors[name, scale, j] = (strip.mean((1, 2)) + strip.amax((1, 2))) @ next(rows)
    return torch.cat([vectors[name, scale, j] for name in "xg" for scale in RISING for j in range(scale)])


def load(path):
    return build_encoder(EncoderSettings(), path)


@pytest.mark.parametrize(("width", "count"), [("casia-b", 2_594_592), ("oumvlp", 6_313_536)])
def test_published_sizes(width, count):
    network = GaitSet(width, device="meta")
    assert sum(weights.numel() for weights in network.parameters()) == count
    assert network.embedding_size == 15_872


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_checkpoint_computes_what_its_own_network_does(tmp_path, layout):
    names, _, heads = LAYOUTS[layout]
    weights = published(layout)
    if layout == "OpenGait":
        optimiser = torch.optim.SGD([torch.zeros(1, requires_grad=True)], 0.1, momentum=0.9)
        scheduler = torch.optim.lr_scheduler.MultiStepLR(optimiser, [10, 20])
        rest = {"optimizer": optimiser.state_dict(), "scheduler": scheduler.state_dict(), "iteration": 4}
        torch.save({"model": weights} | rest, tmp_path / "weights.pt")
    else:
        torch.save(weights, tmp_path / "weights.pt", _use_new_zipfile_serialization=False)
    frames = torch.rand(1, 3, 64, 44) * torch.rand(64, 1)
    random_state = torch.get_rng_state()
    with torch.device("meta"):
        network = load(tmp_path / "weights.pt")
    assert torch.equal(random_state, torch.get_rng_state())
    assert not network.motion
    assert all(parameter.requires_grad for parameter in network.parameters())
    matrices = [(weights[name], order) for name, order in heads.items()]
    expected = plain([weights[name] for name in names], matrices, frames[0, :, None])
    with torch.no_grad():
        torch.testing.assert_close(network(frames)[0], expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("shape", [(3, 25), (1, 70)])
def test_motion_input_values_and_gradients_across_chunks(shape):
    torch.manual_seed(0)
    network = GaitSet().double()
    frames, following = torch.rand(2, *shape, 64, 44, dtype=torch.float64)
    convolutions = [layer.weight for layer in [*network.frame_layers, *network.global_layers]]
    heads = [(network.strip_weights, [(m, b) for m in "xg" for b in RISING])]
    walks = torch.stack([frames, following - frames], dim=2)
    expected = torch.stack([plain(convolutions, heads, walk) for walk in walks])
    with torch.no_grad():
        torch.testing.assert_close(network(frames, following), expected)
    ours, theirs = (
        torch.autograd.grad(output.square().sum(), list(network.parameters()))
        for output in (network(frames, following), expected)
    )
    torch.testing.assert_close(ours, theirs)


def test_an_earlier_run_gives_its_encoder(tmp_path):
    network = GaitSet(motion=False)
    tensors, description = encoder_state(network)
    run = {f"encoder.{name}": tensor for name, tensor in tensors.items()} | {"bins": torch.ones(3)}
    save_file(run, tmp_path / "weights.safetensors")
    frames = torch.rand(1, 2, 64, 44)
    for copy in (
        load(tmp_path),
        load(tmp_path / "weights.safetensors"),
        restore_encoder(tensors, description),
    ):
        assert torch.equal(copy(frames), network(frames))


def test_a_custom_encoder_must_be_given_back():
    custom = torch.nn.Linear(2, 3)
    state = encoder_state(custom)
    assert torch.equal(restore_encoder(*state, torch.nn.Linear(2, 3)).weight, custom.weight)
    with pytest.raises(InputError, match=r"own encoder \(Linear\)"):
        restore_encoder(*state)
    with pytest.raises(InputError, match="do not fit"):
        restore_encoder(*state, torch.nn.Linear(2, 4))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda w: {"model": {"Backbone.conv1.weight": torch.ones(3)}}, "has 'Backbone.conv1.weight'"),
        (lambda w: w | {"BNNecks.fc_bin": torch.ones(3)}, "has 'BNNecks.fc_bin'"),
        (lambda w: {name: w[name] for name in OPENGAIT}, "lacks 'Head.fc_bin'"),
        (lambda w: w | {"Head.fc_bin": torch.ones(16, 128, 256)}, "one matrix for each strip"),
        (lambda w: w | {OPENGAIT[0]: torch.ones(48, 1, 5, 5)}, "known width"),
        (lambda w: w | {OPENGAIT[3]: torch.ones(64, 64, 1, 1)}, "another shape"),
        (lambda w: w | {OPENGAIT[3]: w[OPENGAIT[3]] * torch.nan}, "NaN"),
        (lambda w: {"state": {}, "param_groups": []}, "no network's weights"),
    ],
)
def test_other_networks_are_refused_by_name(tmp_path, change, cause):
    torch.save(change(published("OpenGait")), tmp_path / "other.pt")
    with pytest.raises(InputError, match=f"other.pt: not.*GaitSet.*{cause}"):
        load(tmp_path / "other.pt")


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"model": Touch()}, tmp_path / "code.pt")
    with pytest.raises(InputError, match="never loaded"):
        load(tmp_path / "code.pt")
    assert not (tmp_path / "ran").exists()
    with pytest.raises(InputError, match="not a run"):
        load(tmp_path)
