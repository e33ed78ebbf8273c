"""How the camera and its exposure have changed between two pictures of one scene."""

import cv2
import numpy as np

STILL = np.eye(2, 3)
_GRID = 10
_SMALL_SIDE = 240
_LEVELS = np.vander(np.arange(256) / 255, 3, increasing=True)


class Keyframe:
    """A picture against which the later ones are placed, in their order."""

    def __init__(self, picture: np.ndarray) -> None:
        self._scale = min(1, _SMALL_SIDE / max(picture.shape))
        self._grey = self._prepare(picture)
        self._detail = self._previous = _detail(self._grey)
        height, width = self._grey.shape
        steps = (np.arange(_GRID) + 0.5) / _GRID
        grid = np.stack(np.meshgrid(steps * width, steps * height), axis=-1)
        self._points = grid.reshape(-1, 2).astype(np.float32)
        self._warp, self._likeness = STILL, 0.0

    def locate(self, picture: np.ndarray) -> np.ndarray | None:
        """The map (2, 3) from the keyframe's pixels to this picture's, or None if the view is another."""
        grey = self._prepare(picture)
        detail = _detail(grey)
        warp = self._follow(self._detail, detail, self._warp)
        if warp is None:
            shift, _ = cv2.phaseCorrelate(self._detail - np.float32(128), detail - np.float32(128))
            warp = self._follow(self._detail, detail, np.column_stack([np.eye(2), shift]))
        if warp is None and (step := self._follow(self._previous, detail, STILL)) is not None:
            warp = _chain(self._warp, step)  # errors add up this way, so it is the last resort
        self._previous = detail
        if warp is not None:
            self._warp = STILL if displacement(warp, grey.shape) * max(grey.shape) < 0.2 else warp
        likeness = cv2.matchTemplate(move(self._detail, self._warp), detail, cv2.TM_CCOEFF_NORMED).item()
        if warp is not None:
            self._likeness = likeness
        elif (self._likeness > 0.5 and likeness < 0.15) or self._mostly_changed(grey):
            return None
        # With nothing to follow, as on a blank wall, the camera is taken to be where it last was.
        return STILL if self._warp is STILL else self._warp / [1, 1, self._scale]

    def _prepare(self, picture: np.ndarray) -> np.ndarray:
        grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
        return cv2.resize(grey, None, fx=self._scale, fy=self._scale, interpolation=cv2.INTER_AREA)

    def _mostly_changed(self, grey: np.ndarray) -> bool:
        before, now = (cv2.blur(one, (5, 5)) + 1.0 for one in (move(self._grey, self._warp), grey))
        return bool((np.abs(now - before * np.median(now / before)) > 15).mean() > 0.4)

    def _follow(self, earlier: np.ndarray, detail: np.ndarray, guess: np.ndarray) -> np.ndarray | None:
        found, tracked, _ = cv2.calcOpticalFlowPyrLK(
            earlier,
            detail,
            self._points,
            (self._points @ guess[:, :2].T + guess[:, 2]).astype(np.float32),
            winSize=(16, 16),
            maxLevel=1,
            criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03),
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        tracked = tracked.ravel() > 0
        enough = len(self._points) // 4
        if tracked.sum() < enough:
            return None
        before = self._points[tracked]
        warp, agree = cv2.estimateAffinePartial2D(
            before, found[tracked], ransacReprojThreshold=0.6, maxIters=100
        )
        if warp is None or agree.sum() < enough:
            return None
        # Points that agree but lie close together may be the walker's.
        left, right = np.quantile(before[agree.ravel() > 0, 0], [0.1, 0.9])
        return warp if right - left > 0.45 * detail.shape[1] else None


def displacement(warp: np.ndarray, shape: tuple[int, ...]) -> float:
    """How far a map moves a picture's corners at most, as a share of the longer side."""
    height, width = shape[:2]
    corners = np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])
    return float(np.linalg.norm((warp - STILL) @ corners, axis=0).max()) / max(height, width)


def rebase(warp: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """A map from a keyframe, as it would start from the picture that `origin` leads to."""
    return _chain(cv2.invertAffineTransform(origin), warp)


def _chain(first: np.ndarray, then: np.ndarray) -> np.ndarray:
    return then @ np.vstack([first, [0, 0, 1]])


def _detail(grey: np.ndarray) -> np.ndarray:
    """Texture relative to the local brightness, which exposure leaves alone."""
    smooth = cv2.GaussianBlur(grey.astype(np.float32) + 8, (3, 3), 0)
    return (128 + 400 * (smooth / cv2.blur(smooth, (21, 21)) - 1)).clip(0, 255).astype(np.uint8)


def move(image: np.ndarray, warp: np.ndarray, *, back: bool = False) -> np.ndarray:
    """An image carried from the keyframe's view to a picture's, or back."""
    if warp is STILL:
        return image
    flags = cv2.INTER_LINEAR | (cv2.WARP_INVERSE_MAP if back else 0)
    return cv2.warpAffine(image, warp, image.shape[1::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)


def expose(image: np.ndarray, like: np.ndarray) -> np.ndarray:
    """An image (H, W, 3) at the exposure and white balance of another, which may hold a walker: float32."""
    step = max(1, max(image.shape) // 32)
    # Smoothed, or noise would flatten the fitted curve.
    x, y = (cv2.blur(one, (3, 3))[::step, ::step].reshape(-1, 3).T / 255 for one in (image, like))
    gain = _middle((y + 0.02) / (x + 0.02))
    plain = np.stack([0.02 * (gain - 1), gain, 0 * gain], axis=1)  # (colours, 3, 1)
    powers = np.stack([np.ones_like(x), x, x * x], axis=1)  # (colours, 3, points)
    rest = y - (plain * powers).sum(1)
    extra = np.zeros_like(plain)
    for _ in range(2):
        error = np.abs(rest - (extra * powers).sum(1))
        kept = powers * ((error <= 3 * _middle(error) + 0.004) & (y < 0.99))[:, None]
        # Shrunk to a plain gain, for scenes that are all of one shade.
        extra = np.linalg.solve(kept @ kept.mT + 0.02 * np.eye(3), kept @ rest[..., None])
    table = 255 * (_LEVELS @ (plain + extra)[..., 0].T).clip(0, 1)
    return cv2.LUT(image, table.astype(np.float32)[None])


def _middle(rows: np.ndarray) -> np.ndarray:
    return np.sort(rows)[:, rows.shape[1] // 2, None]
