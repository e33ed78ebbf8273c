"""Full-width GaitSet inference, beside the same layers in plain PyTorch with the default memory layout.

`speed.py` runs it. The weights are random, which changes no timing.
"""

import time

import torch
from torch.nn import functional

from bayesgait.encoders import GaitSet

FRAMES = 30


def plain(network, frames):
    """GaitSet as it is usually written, with this network's weights."""
    walks = frames.shape[:2]

    def block(layers, maps):
        for layer in layers:
            maps = functional.leaky_relu(layer(maps), inplace=True)
        return maps

    def set_max(maps):
        return maps.unflatten(0, walks).max(1).values

    first = functional.max_pool2d(block(network.frame_layers[:2], frames.flatten(0, 1).unsqueeze(1)), 2)
    second = functional.max_pool2d(block(network.frame_layers[2:4], first), 2)
    main = set_max(block(network.frame_layers[4:], second))
    overall = functional.max_pool2d(block(network.global_layers[:2], set_max(first)), 2) + set_max(second)
    overall = block(network.global_layers[2:], overall) + main
    cuts = [maps.reshape(*maps.shape[:2], n, -1) for maps in (main, overall) for n in (1, 2, 4, 8, 16)]
    strips = torch.cat([cut.mean(3) + cut.max(3).values for cut in cuts], dim=2)
    return (strips.permute(2, 0, 1) @ network.strip_weights).transpose(0, 1).flatten(1)


@torch.no_grad()
def measure(device="cpu", *, width="casia-b", repeats=7):
    """Time both on batches of pairs of 30-frame walks, in turn, and keep the median of each.

    On CUDA ours runs in bfloat16, as it does in a fit, and the plain network in float32.
    """
    device = torch.device(device)
    cuda = device.type == "cuda"
    pairs = 64 if cuda else 4
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        network = GaitSet(width).to(device)
        frames = (torch.rand(2 * pairs, FRAMES, 64, 44) < 0.3).float().to(device)

    def ours():
        with torch.autocast(device.type, torch.bfloat16, enabled=cuda):
            return network(frames).float()

    runs = {"ours": ours, "plain": lambda: plain(network, frames)}
    outputs = {name: run() for name, run in runs.items()}  # also the warm-up
    times = {name: [] for name in runs}
    for _ in range(repeats):
        for name, run in runs.items():
            if cuda:
                torch.cuda.synchronize(device)
            start = time.perf_counter()
            run()
            if cuda:
                torch.cuda.synchronize(device)
            times[name].append(time.perf_counter() - start)
    seconds = {name: sorted(taken)[repeats // 2] / pairs for name, taken in times.items()}
    difference = (outputs["ours"] - outputs["plain"]).abs().max() / outputs["plain"].abs().max()
    return {
        "device": torch.cuda.get_device_name(device) if cuda else "cpu",
        "threads": torch.get_num_threads(),
        "width": width,
        "frames": FRAMES,
        "seconds_per_pair": seconds["ours"],
        "plain_seconds_per_pair": seconds["plain"],
        "speedup": seconds["plain"] / seconds["ours"],
        "relative_difference": difference.item(),
    }
