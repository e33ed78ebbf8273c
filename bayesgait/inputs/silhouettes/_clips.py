"""Taking frames from silhouettes to an encoder."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from bayesgait.core._errors import InputError
from bayesgait.core._settings._encoder import EncoderSettings
from bayesgait.inputs.silhouettes._align import CROP, Pixels

if TYPE_CHECKING:
    from bayesgait.inputs.silhouettes._read import Silhouettes

Device = torch.device | str


def encode_sample(
    encoder: nn.Module,
    silhouettes: "Silhouettes",
    positions: Sequence[int] | np.ndarray | Tensor,
    settings: EncoderSettings,
    device: Device,
) -> Tensor:
    """Embed the items at these positions for a training step: (B, E), with gradients.

    Each item gives one of its sequences, ``settings.frames`` of its frames and, if ``settings.mirror``, one
    of its two mirror images, all drawn from torch's global generator on the CPU.
    """
    places = positions.tolist() if isinstance(positions, Tensor) else positions
    draws = torch.rand(len(places), 2 + settings.frames, dtype=torch.float64, device="cpu").numpy()
    batch = []
    for place, (which, mirror, *within) in zip(places, draws, strict=True):
        clips = silhouettes.clips[place]
        records = clips[int(which * len(clips))].records()
        pairs = frame_pairs(records, spread(records, np.array(within)))
        batch.append(crop(pairs, mirrored=settings.mirror and mirror < 0.5))
    return encode(encoder, np.stack(batch, axis=1), device)


def spread(records: np.ndarray, within: NDArray[np.float64]) -> NDArray[np.int64]:
    """One frame from each of ``len(within)`` equal stretches of a walk, `within` (0 to 1) of the way along.

    Frames with no frame after them show no motion, and are passed over while there are others.
    """
    usable = np.flatnonzero(records["continues"])
    if not len(usable):
        usable = np.arange(len(records))
    places = (np.arange(len(within)) + within) * len(usable) / len(within)
    return usable[np.minimum(places.astype(np.int64), len(usable) - 1)]


def frame_pairs(records: np.ndarray, chosen: NDArray[np.int64]) -> Pixels:
    """These frames and the frame after each, (2, F, 64, 45). Before a gap, a frame is followed by itself."""
    return records["pixels"][np.stack([chosen, chosen + records["continues"][chosen]])]


def crop(frames: Pixels, *, mirrored: bool) -> Pixels:
    return (frames[..., ::-1] if mirrored else frames)[..., :CROP]


def encode(encoder: nn.Module, pairs: Pixels, device: Device) -> Tensor:
    """Run an encoder on frames and their followers, (2, B, F, 64, 44), giving float32 (B, E)."""
    device = torch.device(device)
    frames, following = _upload(pairs, device).to(torch.float32).div_(255)
    if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        with torch.autocast("cuda", torch.bfloat16):
            embedding = encoder(frames, following)
    else:
        embedding = encoder(frames, following)
    if not isinstance(embedding, Tensor) or embedding.ndim != 2 or len(embedding) != len(frames):
        found = tuple(embedding.shape) if isinstance(embedding, Tensor) else type(embedding).__name__
        raise InputError(
            f"An encoder returns one row for each walk; given {tuple(frames.shape)}, "
            f"{type(encoder).__qualname__} returned {found}."
        )
    return embedding.float()


def _upload(pixels: Pixels, device: torch.device) -> Tensor:
    host = torch.from_numpy(np.ascontiguousarray(pixels))
    if device.type != "cuda":
        return host.to(device)
    # Prefetch: the host does not wait for a pinned copy, and on its own stream the copy overlaps the
    # kernels of the batch before.
    work, copy = torch.cuda.current_stream(device), torch.cuda.Stream(device)
    with torch.cuda.stream(copy):
        batch = host.pin_memory().to(device, non_blocking=True)
    work.wait_stream(copy)
    batch.record_stream(work)
    return batch
