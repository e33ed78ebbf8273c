"""Pretrain the narrow GaitSet on simulated walkers, and on nothing else.

    python inference/pretrain.py [--out bayesgait/encoders/narrow.safetensors] [--steps 900]

It learns to tell their gait and build, through clothes, bags, other views, limps and faulty masks.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors.torch import save_file
from scipy import ndimage

import bayesgait as bg
from bayesgait.core._runtime import isolated
from bayesgait.core._settings._encoder import EncoderSettings
from bayesgait.encoders._build import encoder_state
from bayesgait.engines._amortised import normalised
from bayesgait.inputs.silhouettes._clips import encode_sample
from bayesgait.simulate._walkers import ATTRIBUTES, draw_walkers, render_walker

TRAITS = [*ATTRIBUTES, "girth", "leg_length", "limp", "coat", "bag"]
BATCH = 32


def varied_walkers(count: int, rng: np.random.Generator) -> pd.DataFrame:
    def sometimes(share: float, low: float, high: float) -> np.ndarray:
        return (rng.random(count) < share) * rng.uniform(low, high, count)

    return draw_walkers(count, seed=int(rng.integers(2**31))).assign(
        girth=rng.uniform(0.65, 1.5, count),
        leg_length=rng.uniform(0.88, 1.1, count),
        limp=sometimes(0.4, 0, 0.7),
        coat=sometimes(0.3, 0.2, 1),
        bag=sometimes(0.2, 0.4, 1),
        turn=sometimes(0.5, -0.7, 0.7),
    )


def spoiled(frames: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With ragged edges, a thicker or thinner outline, and in some frames a part of the body missing."""
    noise = ndimage.gaussian_filter(rng.standard_normal(frames.shape, dtype=np.float32), (0, 1.2, 1.2))
    soft = ndimage.gaussian_filter(frames / np.float32(255), (0, 0.8, 0.8))
    masks = (soft > 0.05) & (soft + rng.uniform(0, 0.8) * noise > rng.uniform(0.3, 0.7))
    size = frames.shape[1]
    for mask in masks:
        if rng.random() < 0.1:
            top, left = rng.integers(size // 4, 3 * size // 4, 2)
            mask[top : top + size // 8, left : left + size // 8] = False
    return 255 * masks.astype(np.uint8)


def pretrain(walkers: int, steps: int, seed: int) -> bg.encoders.GaitSet:
    rng, settings = np.random.default_rng(seed), EncoderSettings(frames=10)
    table = varied_walkers(walkers, rng)
    frames = {
        row["item"]: spoiled(render_walker(row, frames=26, size=80), rng) for row in table.to_dict("records")
    }
    walks, traits = bg.read_silhouettes(frames).select(table["item"]), table[TRAITS]
    targets = torch.tensor(((traits - traits.mean()) / (traits.std() + 1e-6)).to_numpy()).float()
    with isolated(seed):
        encoder = bg.encoders.GaitSet()
        head = torch.nn.Sequential(
            torch.nn.BatchNorm1d(encoder.embedding_size), torch.nn.Linear(encoder.embedding_size, len(TRAITS))
        )
        optimiser = torch.optim.Adam([*encoder.parameters(), *head.parameters()])
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.004, total_steps=steps)
        for step in range(steps):
            batch = torch.randint(walkers, (BATCH,))
            found = head(normalised(encode_sample(encoder, walks, batch, settings, "cpu")))
            errors = (found - targets[batch]).square().mean(0)
            optimiser.zero_grad()
            errors.mean().backward()
            optimiser.step()
            schedule.step()
            if step % 100 == 99:
                print(
                    step + 1,
                    dict(zip(TRAITS, errors.detach().double().numpy().round(2).tolist(), strict=True)),
                    flush=True,
                )
    return encoder


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--out", type=Path, default=Path(bg.__file__).parent / "encoders" / "narrow.safetensors"
    )
    parser.add_argument("--walkers", type=int, default=1500)
    parser.add_argument("--steps", type=int, default=900)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    tensors = encoder_state(pretrain(args.walkers, args.steps, args.seed))[0]
    save_file({name: value.half() for name, value in tensors.items()}, args.out)


if __name__ == "__main__":
    main()
