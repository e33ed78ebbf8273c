"""Simulated camera footage of a walker, with the true silhouette of every frame."""

import os
from collections.abc import Iterable, Iterator

import av
import numpy as np
from scipy import ndimage

from bayesgait.simulate._walkers import FRAME_RATE, Walker, render_walker

Colour = tuple[int, int, int]


def crossing(walker: Walker, shape: tuple[int, int], *, leftwards: bool = False) -> np.ndarray:
    """Masks (F, H, W) of a walk across the picture, from outside it to outside it, at 25 frames a second."""
    height, width = shape
    size = round(0.8 * height)
    step = 0.75 * size * np.exp(0.16 * walker["cadence"] + 0.15 * walker["step_length"]) / FRAME_RATE
    places = np.arange(0, width + size, step).round().astype(int)
    wide = np.zeros((len(places), height, width + 2 * size), bool)
    for frame, body, left in zip(
        wide, render_walker(walker, "side", len(places), size=size), places, strict=True
    ):
        frame[height // 16 :][:size, left : left + size] = body
    masks = wide[..., size:-size]
    return masks[..., ::-1] if leftwards else masks


def film(
    masks: np.ndarray,
    *,
    seed: int,
    ground: Colour = (150, 145, 125),
    top: Colour = (140, 50, 50),
    trousers: Colour = (40, 50, 90),
    texture: float = 12,
    noise: float = 4,
    shadow: float = 0.6,
    exposure: float = 0.15,
    gloss: float = 0,
) -> Iterator[np.ndarray]:
    """Composite masks (F, H, W) over a background, as uint8 RGB frames.

    Parameters
    ----------
    texture, noise
        The sd in grey levels of the background's pattern, and of the sensor's noise.
    shadow
        The share of the light left in the shadow, which lies on the ground, beside and behind the walker.
    exposure
        How far the camera's gain swings, as a share.
    gloss
        The strength of the walker's reflection in the floor, at the feet. It fades with the distance.
    """
    rng = np.random.default_rng(seed)
    shape = masks.shape[1:]
    layers = [ndimage.gaussian_filter(rng.standard_normal(shape), scale) for scale in (1, 8)]
    pattern = sum(layer / layer.std() for layer in layers) * texture / np.sqrt(2)
    scene = (np.array(ground) + np.asarray(pattern)[..., None]).astype(np.float32)
    for number, mask in enumerate(masks):
        picture = scene.copy()
        rows = np.flatnonzero(mask.any(1))
        if len(rows):
            feet = rows[-1]
            # Each point falls a fifth of its height up the picture, and 0.6 of it to the right.
            cast = ndimage.affine_transform(
                mask.astype(np.float32), [[5, 0], [3, 1]], (-4 * feet, -3 * feet), order=0
            )
            picture *= 1 - (1 - shadow) * ndimage.gaussian_filter(cast, 0.8)[..., None]
            clothes = np.where(np.arange(shape[0])[:, None, None] < (rows[0] + feet) / 2, top, trousers)
            cover = ndimage.gaussian_filter(mask.astype(np.float32), 0.5)[..., None]
            below = np.arange(feet + 1, min(shape[0], 2 * feet - rows[0]))
            fading = gloss * (1 - (below - feet) / max(1, feet - rows[0]))[:, None, None]
            picture[below] += fading * cover[2 * feet - below] * (clothes[2 * feet - below] - picture[below])
            picture += cover * (clothes - picture)
        picture *= 1 + exposure * np.sin(number / 14)
        yield (picture + noise * rng.standard_normal(picture.shape, np.float32)).clip(0, 255).astype(np.uint8)


def write_video(
    path: str | os.PathLike[str], pictures: Iterable[np.ndarray], *, rate: int = FRAME_RATE
) -> None:
    """Compress RGB frames with H.264."""
    with av.open(os.fspath(path), "w") as container:
        stream = container.add_stream("libx264", rate, options={"crf": "20", "preset": "veryfast"})
        for number, picture in enumerate(pictures):
            if number == 0:
                stream.codec_context.height, stream.codec_context.width = picture.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")))
        container.mux(stream.encode())
