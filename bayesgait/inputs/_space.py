"""The space in which a GP measures distances between items, and which items lie outside the known part."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from bayesgait.core._errors import InputError, name_list
from bayesgait.inputs._novelty import FEW, learn_bound, novelty

_WIDEST = 256
_REFERENCES = 2048
_NEIGHBOURS = 2
_FALSE_ALARMS = 0.025
_CHUNK = 2**22
"""Numbers handled at a time."""


class InputSpace:
    """Centring, projection and scaling of named CPU blocks (I, D_b), as learned from the training items."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self._tensors = dict(tensors)
        self._blocks: dict[str, dict[str, Tensor]] = {}
        for key in sorted(tensors):
            name, _, part = key.rpartition(".")
            if name:
                self._blocks.setdefault(name, {})[part] = tensors[key]

    @classmethod
    @torch.no_grad()
    def fit(cls, blocks: Mapping[str, Tensor]) -> "InputSpace":
        generator = torch.Generator(device="cpu").manual_seed(0)
        order = torch.randperm(len(next(iter(blocks.values()))), generator=generator, device="cpu")
        tensors: dict[str, Tensor] = {}
        for name in sorted(blocks):
            learned = _learn_block(blocks[name], order, generator)
            tensors |= {f"{name}.{key}": tensor for key, tensor in learned.items()}
        sample = {name: block[order[:_REFERENCES]] for name, block in blocks.items()}
        # A duplicate is no evidence of a neighbour.
        references, which = cls(tensors).sketch(sample).unique(dim=0, return_inverse=True)
        if len(references) in FEW and len(references) < max(block.shape[1] for block in blocks.values()):
            distinct = torch.from_numpy(np.unique(which.numpy(), return_index=True)[1])
            few = {f"{name}.references": sample[name][distinct] for name in sorted(blocks)}
            return cls(tensors | few | {"bound": learn_bound(list(few.values()))})
        return cls(tensors | {"references": references, "radius": _radius(references)})

    @property
    def of_few(self) -> bool:
        """Whether the training items were so few that :func:`novelty` tells what is unfamiliar."""
        return "bound" in self._tensors

    def state(self) -> dict[str, Tensor]:
        return {key: tensor.clone().contiguous() for key, tensor in self._tensors.items()}

    def transform(self, blocks: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Each block (I, d_b), centred and scaled to a mean squared distance of 1 between training items.

        A block of over 256 columns becomes at most 256: its principal axes, and an item's distance from them.
        Without that last column, projection would bring a novel item closer to the training items than it is.
        """
        self._check(blocks)
        result = {}
        for name, block in blocks.items():
            own = self._blocks[name]
            if "axes" in own:
                result[name] = (_project(block, own["mean"], own["axes"]) - own["shift"]) / own["scale"]
            else:
                result[name] = (block - own["mean"]) / own["scale"]
        return result

    @torch.no_grad()
    def unfamiliar(self, blocks: Mapping[str, Tensor]) -> np.ndarray:
        """Whether each item (I,) is further from the training items than nearly all fresh ones like them."""
        self._check(blocks)
        flags = []
        for parts in zip(*(blocks[name].split(1024) for name in self._blocks), strict=True):
            if self.of_few:
                few = [own["references"] for own in self._blocks.values()]
                flags.append(novelty(parts, few, self._tensors["bound"]) > 1)
            else:
                points = self.sketch(dict(zip(self._blocks, parts, strict=True)))
                references = self._tensors["references"]
                nearest = _distances(points, references).topk(_rank(len(references)), largest=False).values
                known = nearest[:, 0] < 1e-4
                flags.append(~known & (nearest[:, -1] > self._tensors["radius"]))
        return torch.cat(flags).numpy()

    def _check(self, blocks: Mapping[str, Tensor]) -> None:
        if blocks.keys() != self._blocks.keys():
            raise InputError(
                f"The fit describes items by {name_list(self._blocks)}, not by {name_list(blocks)}."
            )
        for name, block in blocks.items():
            width = len(self._blocks[name]["mean"])
            if block.shape[1] != width:
                raise InputError(
                    f"The fit has {width:,} columns of {name}, and these have {block.shape[1]:,}."
                )

    def sketch(self, blocks: Mapping[str, Tensor]) -> Tensor:
        """All blocks side by side, the wide ones folded to 256 columns with random signs (a count sketch).

        That keeps distances in every direction. Principal axes would favour the training items that they
        came from, and distances among those would no longer stand for a fresh item's.
        """
        parts = []
        for name, own in self._blocks.items():
            part = (blocks[name] - own["mean"]) / own["spread"]
            if "signs" in own:
                part = part[:, own["columns"]] * own["signs"]
                part = torch.nn.functional.pad(part, (0, -part.shape[1] % _WIDEST))
                part = part.unflatten(1, (-1, _WIDEST)).sum(1)
            parts.append(part.float())
        return torch.cat(parts, dim=1)


def _learn_block(block: Tensor, order: Tensor, generator: torch.Generator) -> dict[str, Tensor]:
    width = block.shape[1]
    mean, spread = _moments(block)
    if width <= _WIDEST:
        return {"mean": mean, "spread": spread, "scale": spread}
    axes = _principal_axes(block[order[: max(2048, 4 * _CHUNK // width)]] - mean).to(block)
    shift, scale = _moments(_project(block, mean, axes))
    columns = torch.randperm(width, generator=generator, device="cpu")
    signs = (2 * torch.randint(2, (width,), generator=generator, device="cpu") - 1).to(block)
    projection = {"axes": axes, "shift": shift, "scale": scale, "columns": columns, "signs": signs}
    return {"mean": mean, "spread": spread} | projection


def _chunks(block: Tensor) -> tuple[Tensor, ...]:
    return block.split(max(1, _CHUNK // block.shape[1]))


def _moments(block: Tensor) -> tuple[Tensor, Tensor]:
    """The mean row, and the root mean squared distance between two different rows (1 if all are equal)."""
    origin = block[0].double()  # so that a constant column is centred exactly
    mean = origin + torch.stack([(part - origin).sum(0) for part in _chunks(block)]).sum(0) / len(block)
    squares = torch.stack([(part - mean).square().sum() for part in _chunks(block)]).sum()
    spread = (2 * squares / max(len(block) - 1, 1)).sqrt()
    return mean.to(block), torch.where(spread > 0, spread, 1).to(block)


def _principal_axes(centred: Tensor) -> Tensor:
    """The leading axes (D, at most 255), from the smaller of the two Gram matrices."""
    centred = centred.double()
    tall = len(centred) >= centred.shape[1]
    values, vectors = torch.linalg.eigh(centred.T @ centred if tall else centred @ centred.T)
    count = min(_WIDEST - 1, int((values > 1e-10 * values[-1]).sum()))
    values, vectors = values.flip(0)[:count], vectors.flip(1)[:, :count]
    return vectors if tall else centred.T @ (vectors / values.sqrt())


def _project(block: Tensor, mean: Tensor, axes: Tensor) -> Tensor:
    parts = []
    for part in _chunks(block):
        centred = part - mean
        along = centred @ axes
        parts.append(torch.cat([along, (centred - along @ axes.T).norm(dim=1, keepdim=True)], dim=1))
    return torch.cat(parts)


def _distances(points: Tensor, references: Tensor) -> Tensor:
    return torch.cdist(points.double(), references.double())


def _rank(references: int) -> int:
    """Which neighbour counts. Not the nearest: that may be a second clip of the same recording."""
    return max(1, min(_NEIGHBOURS, references // 5))


def _radius(references: Tensor) -> Tensor:
    """The conformal bound on a fresh item's distance, from each reference's distance to the others."""
    count = len(references)
    if count == 1:
        return references.new_zeros(())
    apart = _distances(references, references).fill_diagonal_(math.inf)
    left_out = apart.kthvalue(_rank(count)).values.sort().values
    place = math.ceil((1 - _FALSE_ALARMS) * (count + 1))
    # One fresh item in count + 1 exceeds even the largest. With under 39 references that is too many.
    allowance = 1 + 3 * max(0, 1 / (count + 1) - _FALSE_ALARMS)
    return (allowance * left_out[min(place, count) - 1]).float()
