"""From a user's features, similarities or silhouettes to the coordinates that a GP sees."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._ids import positions
from bayesgait.core._progress import Progress, silent
from bayesgait.core._runtime import CPU, Runtime
from bayesgait.core._settings._encoder import EncoderSettings
from bayesgait.encoders._build import encoder_state, restore_encoder
from bayesgait.inputs._features import Features, Similarity, read_features, read_similarity
from bayesgait.inputs._space import InputSpace
from bayesgait.inputs.silhouettes._describe import describe
from bayesgait.inputs.silhouettes._read import Silhouettes, read_silhouettes

Inputs = Features | Similarity | Silhouettes
Blocks = dict[str, Tensor]
"""Named (I, D) coordinates. Features give ``raw`` and ``standard`` (columns as given, and standardised);
silhouettes give ``embedding``, ``shape`` and ``motion``; a similarity matrix gives ``similarity``, whose dot
products are that matrix."""


def read_inputs(
    *,
    silhouettes: Any = None,
    features: Any = None,
    kernel: Any = None,
    items: Sequence[Hashable] | None = None,
    views: Sequence[str] | None = None,
    item_depth: int | None = None,
    progress: Progress = silent,
) -> Inputs | None:
    """Read whichever input was given. ``items`` says which silhouettes to read; tables are read whole."""
    if sum(source is not None for source in (silhouettes, features, kernel)) > 1:
        raise InputError("Give only one of silhouettes, features and kernel.")
    if silhouettes is not None:
        return read_silhouettes(
            silhouettes, items=items, views=views, item_depth=item_depth, progress=progress
        )
    if views:
        raise InputError("Views select among silhouettes, and no silhouettes were given.")
    if features is not None:
        return read_features(features)
    return None if kernel is None else read_similarity(kernel)


def input_kind(inputs: Inputs) -> str:
    return {Features: "features", Similarity: "kernel", Silhouettes: "silhouettes"}[type(inputs)]


def section(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name[len(prefix) :]: value for name, value in tensors.items() if name.startswith(prefix)}


def prefixed(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {prefix + name: value for name, value in tensors.items()}


@dataclass(frozen=True, eq=False)
class InputMap:
    """Learned from the training items and stored in the run, so that new items land in the same space.

    ``columns`` are the features' names, or the ids of a similarity matrix's columns. Blocks are on the CPU.
    """

    kind: str
    columns: tuple[str, ...]
    constants: dict[str, Tensor]
    encoder: nn.Module | None
    settings: EncoderSettings
    space: InputSpace

    @classmethod
    def learn(
        cls, inputs: Inputs, *, encoder: nn.Module | None, settings: EncoderSettings, runtime: Runtime
    ) -> tuple[Self, Blocks]:
        """Learn the map from the training items' ``inputs``, and give their blocks."""
        columns: tuple[str, ...] = ()
        constants = {}
        if isinstance(inputs, Features):
            columns = inputs.columns
            spread = inputs.values.std(axis=0, dtype=np.float64)
            constant = np.ptp(inputs.values, axis=0) == 0
            constants["centre"] = torch.from_numpy(inputs.values.mean(axis=0, dtype=np.float64))
            constants["spread"] = torch.from_numpy(np.where(constant, 1.0, spread))
        elif isinstance(inputs, Similarity):
            columns = tuple(map(str, inputs.items))
            constants = _factorise(_in_columns(inputs, columns))
        else:
            constants["sequences"] = torch.tensor(max(map(len, inputs._clips)), device=CPU)
        raw = _raw_blocks(inputs, columns, constants, encoder, settings, runtime)
        learned = cls(input_kind(inputs), columns, constants, encoder, settings, InputSpace.fit(raw))
        return learned, learned._place(raw)

    def apply(self, inputs: Inputs, runtime: Runtime) -> tuple[Blocks, np.ndarray]:
        """Any items' blocks, and (I,) whether each is unlike anything in training."""
        if input_kind(inputs) != self.kind:
            raise InputError(f"This run was fitted with --{self.kind}, not --{input_kind(inputs)}.")
        raw = _raw_blocks(inputs, self.columns, self.constants, self.encoder, self.settings, runtime)
        return self._place(raw), self.space.unfamiliar(raw)

    def refuse_accidental_pooling(self, inputs: Inputs) -> None:
        """``p01/before`` and ``p01/after`` look like two views of ``p01``, unless training had none."""
        if isinstance(inputs, Silhouettes) and self.constants.get("sequences") == 1:
            pooled = [item for item, clips in zip(inputs.items, inputs._clips, strict=True) if len(clips) > 1]
            if pooled:
                depth = str(pooled[0]).count("/") + 1
                raise InputError(
                    f"The folders {name_list(pooled)} hold several sequences each, and no training "
                    "item did. Pass "
                    f"--item-depth {depth + 1} or more to score them apart, "
                    f"or --item-depth {depth} to pool them."
                )

    def _place(self, raw: Blocks) -> Blocks:
        return raw if self.kind == "kernel" else self.space.transform(raw)

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        tensors = prefixed(self.constants, "inputs.") | prefixed(self.space.state(), "space.")
        facts: dict[str, Any] = {"kind": self.kind, "columns": list(self.columns), "encoder": None}
        if self.encoder is not None:
            weights, facts["encoder"] = encoder_state(self.encoder)
            tensors |= prefixed(weights, "encoder.")
        return tensors, facts

    @classmethod
    def restore(
        cls,
        tensors: dict[str, Tensor],
        facts: dict[str, Any],
        settings: EncoderSettings,
        encoder: nn.Module | None,
    ) -> Self:
        if facts["encoder"] is not None:
            encoder = restore_encoder(section(tensors, "encoder."), facts["encoder"], encoder)
        space = InputSpace.from_state(section(tensors, "space."))
        return cls(
            facts["kind"], tuple(facts["columns"]), section(tensors, "inputs."), encoder, settings, space
        )


def _raw_blocks(
    inputs: Inputs,
    columns: tuple[str, ...],
    constants: dict[str, Tensor],
    encoder: nn.Module | None,
    settings: EncoderSettings,
    runtime: Runtime,
) -> Blocks:
    if isinstance(inputs, Silhouettes):
        assert encoder is not None
        blocks = describe(encoder.to(runtime.device), inputs, settings, runtime.device, runtime.progress)
        return {name: block.to(CPU) for name, block in blocks.items()}
    values = _in_columns(inputs, columns)
    if isinstance(inputs, Features):
        # Centring comes before the cast, or a column such as a timestamp would lose its detail.
        centred = torch.cat([(part - constants["centre"]).float() for part in values.split(4096)])
        return {"raw": centred, "standard": centred / constants["spread"].float()}
    # What the training items cannot express of a new item goes in a last column, where they have zero.
    inside = values.double() @ constants["projection"]
    outside = (constants["diagonal"] - inside.square().sum(1, keepdim=True)).clamp_min(0).sqrt()
    outside[torch.from_numpy(positions(columns, inputs.items) >= 0)] = 0
    return {"similarity": torch.cat([inside, outside], 1).float()}


def _in_columns(inputs: Features | Similarity, columns: tuple[str, ...]) -> Tensor:
    where = positions(inputs.columns, columns)
    if (where < 0).any():
        missing = [name for name, at in zip(columns, where, strict=True) if at < 0]
        raise InputError(f"The {input_kind(inputs)} table lacks the training columns {name_list(missing)}.")
    return torch.from_numpy(inputs.values[:, where])


def _factorise(similarity: Tensor) -> dict[str, Tensor]:
    """The Nyström map of a similarity matrix, scaled to a mean diagonal of 1; negative eigenvalues go."""
    similarity = similarity.double()
    if not torch.allclose(similarity, similarity.T, rtol=1e-3, atol=1e-4 * similarity.abs().max().item()):
        raise InputError("The similarity matrix is not symmetric.")
    values, vectors = torch.linalg.eigh(similarity)
    if values[-1] <= 0 or -values[0] > 0.5 * values[-1] or similarity.diagonal().mean() <= 0:
        raise InputError(
            "The similarity matrix is far from positive definite. Is it a matrix of distances? "
            "Give similarities, such as exp(-distance**2)."
        )
    kept = values > 1e-8 * values[-1]
    scale = values[kept].sum() / len(values)
    projection = vectors[:, kept] / (values[kept] * scale).sqrt()
    return {"projection": projection, "diagonal": similarity.new_ones(())}
