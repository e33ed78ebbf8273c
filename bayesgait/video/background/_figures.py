"""Finding the people in one frame, and parting them from their shadows."""

import cv2
import numpy as np
from scipy.signal import find_peaks

from bayesgait.video._pass import Figure, middle_column, without_specks
from bayesgait.video.background._camera import expose
from bayesgait.video.background._scene import Scene, difference, is_ghost

_WEAK, _STRONG = 3.0, 6.0
"""In units of noise: a region is kept if it is above the first throughout and the second somewhere."""
_DARKEST_SHADOW = 0.4
"""The least share of the light that a shadow leaves."""
_LEAST_HEIGHT = 24


def count_heads(figure: Figure) -> int:
    """Bumps of a head's size along the top. Two people who overlap make one figure with two."""
    skyline = np.pad((figure.height - figure.mask.argmax(0)) * figure.mask.any(0), 1) / figure.height
    skyline += 1e-6 * np.arange(len(skyline))  # or equal peaks on one head would both count
    return len(find_peaks(skyline, height=0.85, prominence=0.07, width=0.06 * figure.height)[0])


def find_figures(picture: np.ndarray, scene: Scene) -> list[Figure] | None:
    """The figures in a picture, largest first; None if so much has changed that the scene is not this one."""
    background = expose(scene.picture, picture)
    change = difference(picture, background) * scene.known
    # Noise can rise in one frame: at a codec's keyframe, or with the camera's gain.
    noise = scene.noise * max(1, 1.2 * float(np.median((change / scene.noise)[::4, ::4])))
    # An edge lies where the contrast has fallen by half, however far above the noise its blur reaches.
    changed = (change > _WEAK * noise) & (change > 0.45 * cv2.dilate(change, _box(3, 3)))
    changed &= change > 0.12 * cv2.dilate(change, _box(9, 9))  # a codec's ringing
    changed = _touching(_open(changed, 2, 2), change > _STRONG * noise)
    if changed.mean() > 0.45:
        return None
    least = max(_LEAST_HEIGHT, len(picture) // 10)
    if changed.sum() < least**2 / 20:
        return []

    left, top, width, height = cv2.boundingRect(changed.astype(np.uint8))
    x, y = max(left - 4 - height // 6, 0), max(top - 4, 0)
    part = np.s_[y : top + height + 4, x : left + width + 4 + height // 6]
    edge = cv2.dilate((~scene.known).astype(np.uint8), _box(3, 3))[part] > 0
    # The rest is costly, so it looks only around what has changed.
    picture, background, noise, change, changed = (
        image[part] for image in (picture, background, noise, change, changed)
    )
    light, shaded, texture = _shading(picture, background, noise, changed)
    changed = changed & ~(shaded & (texture > 0.25))
    figures = []
    for _ in range(5):
        region = _tallest(changed, least)
        if region is None:
            break
        body = _tidy(region & ~_ground_shadow(region, light, shaded, texture))
        changed &= ~region
        left, top, width, height = cv2.boundingRect(body.astype(np.uint8))
        box = np.s_[top : top + height, left : left + width]
        upright = height >= least and width < 1.3 * height and body.sum() > 0.04 * height**2
        if upright and not is_ghost(body, picture, background):
            faults = _faults(body[box], change[box], shaded[box])
            figures.append(Figure(body[box].copy(), x + left, y + top, _is_cut(body, height, edge), faults))
    return sorted(figures, key=lambda figure: -figure.mask.sum())


def _faults(body: np.ndarray, change: np.ndarray, shaded: np.ndarray) -> tuple[str, ...]:
    """Shadows on walls and reflections in floors are much fainter than the body that they adjoin."""
    strongest = (change * body).max(1)
    bands = np.array([band.mean() for band in np.array_split(strongest, 12)])
    trunk = slice(len(body) // 6, 3 * len(body) // 5)
    beside = _open(body & shaded & (change < 0.35 * strongest[:, None]), 3, 3)
    tests = {
        "shadow": beside[trunk].sum() > 0.2 * body[trunk].sum(),
        "reflection": bands[-2:].max() < 0.3 * bands[6:9].max(),
    }
    return tuple(fault for fault, present in tests.items() if present)


def _shading(
    picture: np.ndarray, background: np.ndarray, noise: np.ndarray, changed: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Three images (H, W) that tell a shadow from a body.

    Returns
    -------
    light
        The brightness, as a share of the background's.
    shaded
        Darker, but not too dark, and of the background's hue: a shadow, or grey clothes on grey ground.
    texture
        Towards 1 where the background's texture shows through, -1 where it is hidden, 0 where it has none.
    """
    ours, theirs = picture.astype(np.float32) + 4, background + 4
    grey, behind = (cv2.transform(image, np.full((1, 3), 1 / 3)) for image in (ours, theirs))
    light = cv2.medianBlur(grey / behind, 3)
    tint = difference(ours, theirs * (grey / behind)[..., None])
    shaded = (light > _DARKEST_SHADOW) & (light < 1) & (tint < 1.5 * noise + 0.06 * grey)

    smooth_light = cv2.medianBlur(light, 5)
    seen, expected = _gradient(grey), _gradient(behind) * smooth_light[..., None]
    explained = np.abs(seen) - np.abs(seen - expected)
    # Across the body's own edges the sign of that is chance, so they count against it.
    possible = np.abs(expected) + 0.3 * np.abs(seen - expected)
    explained, possible = (cv2.blur(image.sum(-1) * changed, (7, 7)) for image in (explained, possible))
    return light, shaded, explained / (possible + 0.5 * noise)


def _ground_shadow(
    region: np.ndarray, light: np.ndarray, shaded: np.ndarray, texture: np.ndarray
) -> np.ndarray:
    """The shaded pixels that lie where, or how, no part of a walker would."""
    counts = region.sum(0)
    centre = middle_column(region & (counts > 0.5 * counts.max()))
    across = np.abs(np.arange(region.shape[1]) - centre)
    rows = np.flatnonzero(region[:, across <= 0.3 * counts.max()].any(1))
    height = rows[-1] - rows[0] + 1
    down = (np.arange(len(region))[:, None] - rows[0]) / height

    shadow = shaded & (across > 0.5 * height)
    low = region & shaded & (down > 0.78)
    shadow |= low & _open(region, 1, max(3, round(0.22 * height))) & (texture > -0.3)
    shadow |= low & ~_open(region, max(3, round(0.06 * height)), 1) & (across > 0.25 * height)
    legs = region & (down > 0.55) & (down < 0.78) & (across < 0.2 * height)
    if legs.any():
        if shaded[legs].mean() < 0.5:
            shadow |= shaded & (down > 0.6) & (texture > -0.3)
        else:
            shadow |= low & (light > 0.35 + 0.65 * np.median(light[legs & shaded]))
    return shadow


def _tallest(changed: np.ndarray, least: int) -> np.ndarray | None:
    """The tallest group of changed pixels. Clothes of the background's shade can cut a body in pieces."""
    reach = max(3, int(changed.sum(0).max()) // 4) | 1
    joined = cv2.dilate(changed.astype(np.uint8), _box(reach, max(3, reach // 3) | 1))
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(joined)
    if count == 1:
        return None
    tallest = 1 + int(boxes[1:, cv2.CC_STAT_HEIGHT].argmax())
    return changed & (labels == tallest) if boxes[tallest, cv2.CC_STAT_HEIGHT] >= least else None


def _tidy(body: np.ndarray) -> np.ndarray:
    """Drop specks and what the shadow's removal has left adrift, close thin gaps, and fill small holes."""
    main = _tallest(_open(body, 2, 2), 1)
    if main is None:
        return np.zeros_like(body)
    height = cv2.boundingRect(main.astype(np.uint8))[3]
    closed = cv2.morphologyEx(main.astype(np.uint8), cv2.MORPH_CLOSE, _box(max(3, height // 25) | 1, 1)) > 0
    pieces = without_specks(closed, 0.002 * height**2)
    large = without_specks(pieces, 0.012 * height**2)
    if not large.any():
        return large
    near = cv2.dilate(pieces.astype(np.uint8), _box(height // 12 | 1, height // 30 | 1)) > 0
    feet = np.arange(len(body))[:, None] > np.flatnonzero(large.any(1))[-1]
    return ~without_specks(~(pieces & _touching(near, large | feet)), 0.003 * height**2)


def _is_cut(body: np.ndarray, height: int, edge: np.ndarray) -> bool:
    """Whether the body touches the edge, or is so near that a faint foot or leg may be over it."""
    reach = cv2.dilate(body.astype(np.uint8), _box(1, height // 12 | 1)) > 0
    centre = int(middle_column(body))
    reach[body.any(1), max(centre - height // 6, 0) : centre + height // 6 + 1] = True
    return bool((reach & edge).any())


def _gradient(grey: np.ndarray) -> np.ndarray:
    return np.dstack([cv2.Sobel(grey, -1, *order, scale=0.25) for order in ((1, 0), (0, 1))])


def _box(height: int, width: int) -> np.ndarray:
    return np.ones((height, width), np.uint8)


def _open(mask: np.ndarray, height: int, width: int) -> np.ndarray:
    """The pixels that a box of this size can cover while it lies within the mask."""
    box = _box(height, width)
    # Opposite anchors, since OpenCV's own opening shifts the image when a side is even.
    inner = cv2.erode(mask.astype(np.uint8), box, anchor=(0, 0), borderValue=0)
    return cv2.dilate(inner, box, anchor=(width - 1, height - 1)) > 0


def _touching(mask: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    count, labels = cv2.connectedComponents(mask.astype(np.uint8))
    return (np.bincount(labels[seeds & mask], minlength=count) > 0)[labels]
