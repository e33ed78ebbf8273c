"""Arithmetic on series of frames that have gaps. Time is the first axis, and NaN is missing."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks


def mean(values: np.ndarray, axis: int = 0) -> np.ndarray:
    """As ``numpy.nanmean``, with no warning where nothing is known."""
    count = np.isfinite(values).sum(axis)
    return np.where(count > 0, np.nansum(values, axis) / np.maximum(count, 1), np.nan)


def quantiles(values: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """(len(shares), ...) as ``numpy.nanquantile`` over time, which takes one column at a time."""
    ordered = np.sort(values, axis=0)
    places = np.multiply.outer(shares, np.maximum(np.isfinite(values).sum(0) - 1, 0))
    below, above = (np.take_along_axis(ordered, at(places).astype(int), 0) for at in (np.floor, np.ceil))
    return below + (above - below) * (places % 1)


def fill(values: np.ndarray) -> np.ndarray:
    """Straight lines across the frames in which anything is missing."""
    columns = values.reshape(len(values), -1)
    known = np.flatnonzero(np.isfinite(columns).all(1))
    lines = [np.interp(np.arange(len(values)), known, column[known]) for column in columns.T]
    return np.stack(lines, 1).reshape(values.shape)


def smooth(values: np.ndarray, frames: float) -> np.ndarray:
    """A Gaussian mean of the known values near each known one, with an sd of this many frames."""
    known = np.isfinite(values)
    total, weight = (
        gaussian_filter1d(part, frames, axis=0, mode="constant")
        for part in (np.where(known, values, 0), known.astype(values.dtype))
    )
    return np.where(known, total / np.maximum(weight, 1e-12), np.nan)


def trend(values: np.ndarray, frames: float) -> np.ndarray:
    """Local linear regression of (F, D) values. Unlike a mean, it follows a line to its ends and gaps."""
    time = np.where(np.isfinite(values), np.arange(len(values), dtype=float)[:, None], np.nan)
    middle, level = smooth(time, frames), smooth(values, frames)
    slope = (smooth(time * values, frames) - middle * level) / np.maximum(
        smooth(time**2, frames) - middle**2, 1e-6
    )
    return level + slope * (time - middle)


def runs(usable: np.ndarray) -> list[slice]:
    """The unbroken stretches of true frames."""
    edges = np.flatnonzero(np.diff(usable, prepend=False, append=False))
    return [slice(start, stop) for start, stop in edges.reshape(-1, 2)]


def period(values: np.ndarray) -> tuple[float, float]:
    """The frames after which (F, ...) values best repeat, and their correlation then; NaN if they do not."""
    count = len(values)
    centred = np.nan_to_num(values - mean(values)).reshape(count, -1)
    products = np.fft.irfft(np.square(np.abs(np.fft.rfft(centred, 2 * count, axis=0))).sum(1))[:count]
    # These sums shrink with the lag, which favours the period over its multiples.
    peaks = find_peaks(products, height=0, prominence=0.1 * products[0])[0]
    if not len(peaks := peaks[peaks > np.argmax(products < 0)]):
        return np.nan, np.nan
    lag = peaks[np.argmax(products[peaks] > 0.8 * products[peaks].max())]
    energy = np.square(centred).sum(1).cumsum()
    lags = lag + np.arange(-1, 2)
    overlap = np.sqrt(energy[count - 1 - lags] * (energy[-1] - energy[lags - 1]))
    correlations = products[lags] / np.maximum(overlap, 1e-12)
    return lag + float(vertex(*correlations)), float(correlations[1])


def vertex(before: Any, at: Any, after: Any) -> np.ndarray:
    """How far from the middle of three values the parabola through them peaks, at most one place."""
    return np.clip(0.5 * (after - before) / np.maximum(2 * at - before - after, 1e-12), -1, 1)
