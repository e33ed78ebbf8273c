"""Simulated data together with the truth behind it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """Simulated judgements, ready for :func:`bayesgait.fit`.

    Attributes
    ----------
    labels, test
        Judgements of the training items, and of items that appear in no training label.
    truth
        ``item, attribute, score, split`` or ``item, label, split``.
    annotators
        Each annotator's planted ``habit``, and their ``camp`` if there are camps.
    features
        ``item`` and numbers, for every item.
    silhouettes
        Item -> its sequences, uint8 (frames, height, width): from the side, then from the front.
    poses
        Item -> its ``keypoints``, ``joints`` and ``fps``.
    """

    labels: pd.DataFrame
    test: pd.DataFrame
    truth: pd.DataFrame
    annotators: pd.DataFrame
    features: pd.DataFrame | None = None
    silhouettes: dict[str, list[np.ndarray]] | None = None
    poses: dict[str, dict[str, Any]] | None = None

    def __repr__(self) -> str:
        return f"<Simulation: {len(self.labels):,} labels of {self.truth['item'].nunique():,} items>"


def numbered(prefix: str, count: int, digits: int = 2) -> np.ndarray:
    """Names from ``a01`` on, padded so that they sort in order."""
    return np.array([f"{prefix}{number:0{max(digits, len(str(count)))}}" for number in range(1, count + 1)])
