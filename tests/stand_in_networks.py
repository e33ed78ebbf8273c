"""Stand-ins for the pretrained networks, which know people by their colour: pure red, green or blue."""

from collections import Counter
from functools import partial

import cv2
import numpy as np

from bayesgait.video import _method
from bayesgait.video.network._blazepose import Landmarks, PoseOutliner
from bayesgait.video.network._outline import SegmenterOutliner
from bayesgait.video.network._survey import Networks

LEVELS = {7: 0.11, 11: 0.22, 23: 0.53, 25: 0.75, 27: 0.97}
"""Ears, shoulders, hips, knees and ankles, by MediaPipe's numbers: shares of the height, from the top."""


def people(picture):
    pixels = picture.astype(np.int16)
    for at in range(3):
        mask = 2 * pixels[..., at] - pixels[..., at - 1] - pixels[..., at - 2] > 150
        left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
        if mask.sum() > 40:
            yield mask, np.array([left, top, left + width, top + height], float)


def joints(mask):
    """(39, 3): each on the middle of the body at its own level."""
    rows = np.flatnonzero(mask.any(1))
    top, height = rows[0], np.ptp(rows) + 1
    middle = np.median(mask[top : top + height // 2].nonzero()[1]) + 0.5
    points = np.tile([middle, top + 0.53 * height, 0.9], (39, 1))
    for left, level in LEVELS.items():
        points[left : left + 2, 1] = top + level * height
    points[34, 1] = top
    return points


class StandIns:
    side = 320

    def __init__(self, monkeypatch, digest="w0"):
        self.calls, self.digest = Counter(), digest
        monkeypatch.setattr(_method, "load_networks", self.load)

    def load(self, method, folder, pose_model, species, *_):
        outliner = partial(PoseOutliner, self.landmarks)
        if method == "network":
            outliner = partial(SegmenterOutliner, self, person=species == "person")
        return Networks(self.detect, outliner, quick=method == "pose"), self.digest

    def detect(self, picture):
        self.calls["detect"] += 1
        return np.array([box for _, box in people(picture)]).reshape(-1, 4)

    def landmarks(self, crop):
        self.calls["landmarks"] += 1
        found = list(people(crop[1::2, 1::2]))
        if not found:
            return None
        mask, _ = min(found, key=lambda one: np.abs(one[1] - [44, 16, 84, 112]).sum())
        return Landmarks(joints(mask) * [2, 2, 1], np.where(mask, 5, -5).astype(np.float32))

    def embed(self, crop):
        self.calls["embed"] += 1
        return list(people(cv2.resize(crop, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)))

    def outline(self, embedding, box, points, prior):
        nobody = np.zeros((80, 80)), box
        mask, _ = min(embedding, key=lambda one: np.abs(4 * one[1] - box).sum(), default=nobody)
        return np.where(mask, 5, -5).astype(np.float32)
