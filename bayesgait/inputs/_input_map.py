"""From a user's inputs to the coordinates that a GP sees."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._runtime import Runtime, all_threads
from bayesgait.core._settings._encoder import EncoderSettings
from bayesgait.encoders._build import encoder_state, restore_encoder
from bayesgait.inputs._base import Arrays, Blocks, Inputs, Learned
from bayesgait.inputs._features import Features
from bayesgait.inputs._space import InputSpace
from bayesgait.inputs.silhouettes._read import Silhouettes


def section(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name[len(prefix) :]: value for name, value in tensors.items() if name.startswith(prefix)}


def prefixed(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {prefix + name: value for name, value in tensors.items()}


def _tensors(arrays: Arrays) -> dict[str, Tensor]:
    return {name: torch.from_numpy(np.asarray(own, order="C")) for name, own in arrays.items()}


@dataclass(frozen=True, eq=False)
class InputMap(Learned):
    """Learned from the training items and stored in the run, so that new items land in the same space."""

    kind: str
    space: InputSpace

    @classmethod
    def learn(
        cls, inputs: Inputs, *, encoder: nn.Module | None, settings: EncoderSettings, runtime: Runtime
    ) -> tuple[Self, Blocks]:
        """Learn the map from the training items' ``inputs``, and give their blocks."""
        columns, constants = inputs.learn()
        with all_threads(encoder is not None or len(inputs.items) > 1000):
            raw = _tensors(inputs.blocks(Learned(columns, constants, encoder, settings), runtime))
            learned = cls(columns, constants, encoder, settings, inputs.kind, InputSpace.fit(raw))
        return learned, learned.place(raw)

    def apply(self, inputs: Inputs, runtime: Runtime) -> tuple[Blocks, np.ndarray]:
        """Any items' blocks, and (I,) whether each is unlike anything in training."""
        if inputs.kind != self.kind:
            raise InputError(f"This run was fitted with --{self.kind}, not --{inputs.kind}.")
        with all_threads(self.encoder is not None or len(inputs.items) > 1000):
            raw = _tensors(inputs.blocks(self, runtime))
            return self.place(raw), self._unfamiliar(inputs, raw, runtime)

    def _unfamiliar(self, inputs: Inputs, raw: Blocks, runtime: Runtime) -> np.ndarray:
        """Pooling averages away what sets footage apart, so if training did not pool, sequences vote."""
        flags = self.space.unfamiliar(raw)
        if isinstance(inputs, Features):
            flags |= inputs.newly_blank(self)
        if isinstance(inputs, Silhouettes) and self.constants.get("sequences") == 1 and self.space.of_few:
            for at, clips in enumerate(inputs.clips):
                if len(clips) > 1:
                    apart = Silhouettes(range(len(clips)), [[clip] for clip in clips])
                    votes = self.space.unfamiliar(_tensors(apart.blocks(self, Runtime(runtime.device))))
                    flags[at] = votes.mean() >= 0.5
        return flags

    def refuse_accidental_pooling(self, inputs: Inputs) -> None:
        """``p01/before`` and ``p01/after`` look like two views of ``p01``, unless training had none."""
        if isinstance(inputs, Silhouettes) and self.constants.get("sequences") == 1:
            pooled = [item for item, clips in zip(inputs.items, inputs.clips, strict=True) if len(clips) > 1]
            if pooled:
                depth = str(pooled[0]).count("/") + 1
                raise InputError(
                    f"The folders {name_list(pooled)} hold several sequences each, and no training item did. "
                    f"Pass --item-depth {depth + 1} or more to score them apart, "
                    f"or --item-depth {depth} to pool them."
                )

    def place(self, raw: Blocks) -> Blocks:
        """Centre and scale the blocks; but not a similarity matrix's, whose dot products are that matrix."""
        return raw if self.kind == "kernel" else self.space.transform(raw)

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        tensors = prefixed(_tensors(self.constants), "inputs.") | prefixed(self.space.state(), "space.")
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
        space = InputSpace(section(tensors, "space."))
        constants = {name: tensor.numpy() for name, tensor in section(tensors, "inputs.").items()}
        return cls(tuple(facts["columns"]), constants, encoder, settings, facts["kind"], space)
