"""The draws that chains keep: a fixed number, evenly spaced however long the chains grow."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import torch

from bayesgait.scores.inference._coordinates import split
from bayesgait.scores.model._blocks import Sites
from bayesgait.scores.model._data import ScoreData


@dataclass
class Kept:
    """``sites`` has (room, C, ...) values on the CPU, of which the first were drawn in these ``sweeps``.

    They are most of a large fit's memory, so that is laid out once. Most of them are tastes, which rest on a
    few labels each, and so need no more than half precision.
    """

    sites: Sites
    sweeps: list[int]

    @classmethod
    def empty(cls, shapes: Mapping[str, torch.Size], room: int, chains: int, data: ScoreData) -> Self:
        kinds = dict.fromkeys((block.name for block in data.personal), torch.half)
        zeros = partial(torch.zeros, device="cpu")
        return cls({name: zeros((room, chains, *shapes[name]), dtype=kinds.get(name)) for name in shapes}, [])

    def wanted(self, length: int) -> list[int]:
        """The sweeps to keep of chains of this length. Of long ones, the first sixth is more warm-up."""
        room = len(self.sites["score"])
        span = max(room, 5 * length // 6)
        return [sweep for at in reversed(range(room)) if (sweep := length - at * span // room) > 0]

    def add(self, sweep: int, sites: Sites) -> None:
        """One copy to the CPU, which is a sweep's only wait for the device."""
        flat = torch.cat([sites[name].flatten() for name in self.sites]).cpu()
        for name, value in split(flat, {name: own.shape[1:] for name, own in self.sites.items()}).items():
            self.sites[name][len(self.sweeps)] = value
        self.sweeps.append(sweep)

    def thin(self, length: int) -> None:
        """Make room for the chains to grow to this length: drop the earliest draws, then the most crowded."""
        wanted, sweeps = np.array(self.wanted(length)), np.array(self.sweeps)
        count = int((wanted <= sweeps[-1]).sum())
        places = np.arange(min((sweeps < wanted[0]).sum(), len(sweeps) - count), len(sweeps))
        while len(places) > count:
            gaps = np.diff(sweeps[places], prepend=wanted[0] - 1)
            places = np.delete(places, (gaps[:-1] * gaps[1:]).argmin() if len(places) > 1 else 0)
        for own in self.sites.values():
            for place, earlier in enumerate(places):
                own[place] = own[earlier]
        self.sweeps = sweeps[places].tolist()

    def draws(self, places: slice = slice(None)) -> Sites:
        """(n C, ...) views, sweep after sweep."""
        return {name: own[: len(self.sweeps)][places].flatten(0, 1) for name, own in self.sites.items()}

    def taken(self, count: int) -> Sites:
        """``count`` draws of each chain, chain after chain. It lets go of each site once that is copied."""
        places = [len(self.sweeps) - 1 - at * len(self.sweeps) // count for at in reversed(range(count))]
        chosen = ((name, self.sites.pop(name)[places]) for name in list(self.sites))
        return {name: own.transpose(0, 1).flatten(0, 1).float() for name, own in chosen}
