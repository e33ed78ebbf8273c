"""What a GP sees of a walk: its embedding, its mean silhouette and its mean frame difference."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from bayesgait.core._progress import Progress, silent
from bayesgait.core._settings._encoder import EncoderSettings
from bayesgait.encoders._gaitset import GaitSet
from bayesgait.inputs.silhouettes._align import HEIGHT, WIDTH
from bayesgait.inputs.silhouettes._clips import Device, crop, encode, frame_pairs, spread

if TYPE_CHECKING:
    from bayesgait.inputs.silhouettes._read import Silhouettes

_NARROW_FRAMES = 32


@torch.no_grad()
def describe(
    encoder: nn.Module | None,
    silhouettes: "Silhouettes",
    settings: EncoderSettings,
    device: Device,
    progress: Progress = silent,
) -> dict[str, Tensor]:
    """The blocks that ``settings.describe`` names, each float32 (I, D_b) on the device.

    An item's row is the mean over its sequences, and depends on no other item. With ``settings.mirror``,
    mirroring any sequence changes nothing. The encoder is needed only for the block "embedding".
    """
    blocks = {}
    if "embedding" in settings.describe:
        assert encoder is not None
        modes = [(module, module.training) for module in encoder.modules()]
        try:
            blocks["embedding"] = _embeddings(
                encoder.to(device).eval(), silhouettes, settings, device, progress
            )
        finally:
            for module, training in modes:
                module.training = training
    for name, image in (("shape", _mean_silhouette), ("motion", _mean_difference)):
        if name in settings.describe:
            rows = [
                np.mean([_fold(image(clip.records()), settings.mirror) for clip in clips], axis=0)
                for clips in silhouettes.clips
            ]
            blocks[name] = torch.from_numpy(np.array(rows, dtype=np.float32)).to(device)
    return {name: blocks[name] for name in settings.describe}


def _embeddings(
    encoder: nn.Module,
    silhouettes: "Silhouettes",
    settings: EncoderSettings,
    device: Device,
    progress: Progress,
) -> Tensor:
    narrow = isinstance(encoder, GaitSet) and encoder.width == "narrow"
    table = torch.empty(0, 0, device=device)
    for position, clips in enumerate(silhouettes.clips):
        embeddings = []
        for clip in clips:
            records = clip.records()
            if narrow:
                chosen = np.unique(spread(records, np.full(_NARROW_FRAMES, 0.5)))
            else:
                chosen = np.arange(len(records))
            pairs = frame_pairs(records, chosen)
            sides = [crop(pairs, mirrored=side) for side in (False, True)[: 1 + settings.mirror]]
            embeddings.append(encode(encoder, np.stack(sides, axis=1), device).mean(0))
        if position == 0:
            table = embeddings[0].new_empty(len(silhouettes), len(embeddings[0]))
        table[position] = torch.stack(embeddings).mean(0)
        progress("Encoding walks", position + 1, len(silhouettes))
    return table


def _mean_silhouette(records: np.ndarray) -> np.ndarray:
    return records["pixels"].sum(axis=0, dtype=np.uint32) / (255 * len(records))


def _mean_difference(records: np.ndarray) -> np.ndarray:
    frames, following = frame_pairs(records, np.flatnonzero(records["continues"]))
    change = np.maximum(frames, following) - np.minimum(frames, following)
    return change.sum(axis=0, dtype=np.uint32) / (255 * max(len(change), 1))


def _fold(image: np.ndarray, mirror: bool) -> np.ndarray:
    """An image (64, 45), pooled 2 x 2, as the part that a mirror keeps and the part that it negates.

    Averaging with the mirror image would erase the second part, and with it most of what shows a lean.
    Its absolute value is invariant too.
    """
    half = WIDTH // 2
    rows = image.reshape(HEIGHT // 2, 2, WIDTH).mean(1)
    left, right = ((side[:, 0:half:2] + side[:, 1:half:2]) / 2 for side in (rows, rows[:, ::-1]))
    odd = np.abs(left - right) if mirror else left - right
    return np.concatenate([(left + right).ravel(), rows[:, half], odd.ravel()])
