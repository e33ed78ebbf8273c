"""The chains' draws stay evenly spaced, in the same memory, however long the chains grow."""

import numpy as np
import pytest
import torch

from bayesgait.scores.inference._kept import Kept


@pytest.mark.parametrize("growth", [1.01, 1.2, 1.5])
@pytest.mark.parametrize("first", [1, 6, 150])
def test_draws_are_distinct_and_cover_the_later_sweeps(first, growth):
    kept, done, length = Kept({"score": torch.zeros(150, 2)}, []), 0, first
    while length < 4000:
        for sweep in (sweep for sweep in kept.wanted(length) if sweep > done):
            kept.add(sweep, {"score": torch.tensor([sweep, -sweep])})
        found, span = kept.draws()["score"][::2].numpy(), min(length, max(150, 5 * length // 6))
        gaps = np.diff(found, prepend=length - span)
        assert (len(found), found[-1]) == (min(length, 150), length)
        assert gaps[1:].min(initial=1) >= 1
        assert np.abs(gaps).max() <= 3 * span / len(found) + 1
        assert gaps.std() < 0.45 * span / len(found)
        done, length = length, round(length * growth) + 1
        kept.thin(length)


def test_the_draws_taken_are_chain_after_chain_and_end_with_the_last():
    kept = Kept({"score": torch.zeros(8, 2), "taste": torch.zeros(8, 2, dtype=torch.half)}, [])
    for sweep in range(6):
        kept.add(sweep, dict.fromkeys(kept.sites, torch.tensor([sweep, 10.0 + sweep])))
    for value in kept.taken(3).values():
        assert (value.tolist(), value.dtype) == ([1, 3, 5, 11, 13, 15], torch.float32)
