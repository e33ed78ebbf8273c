"""Making an encoder from settings or weights, and putting one into a run."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._settings._encoder import EncoderSettings
from bayesgait.encoders._checkpoints import read_checkpoint
from bayesgait.encoders._gaitset import WIDTHS, GaitSet

_PRETRAINED = Path(__file__).with_name("narrow.safetensors")
"""Made by ``inference/pretrain.py``."""


def build_encoder(settings: EncoderSettings, weights: str | os.PathLike[str] | None = None) -> GaitSet:
    """A GaitSet on the CPU: as a checkpoint or a run has it, pretrained, or drawn from torch's global RNG."""
    weights = weights or (_PRETRAINED if settings.starts_pretrained else None)
    if weights is None:
        return GaitSet(settings.width, motion=settings.motion, device="cpu")
    return _from_tensors(read_checkpoint(Path(weights)), str(weights))


def encoder_state(encoder: nn.Module) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """An encoder's tensors, copied to the CPU without a prefix, and a description that fits in JSON."""
    tensors = {
        name: tensor.detach().to("cpu", copy=True).contiguous()
        for name, tensor in encoder.state_dict().items()
    }
    if type(encoder) is GaitSet:
        return tensors, {"kind": "gaitset", "width": encoder.width, "motion": encoder.motion}
    return tensors, {"kind": "custom", "class": type(encoder).__qualname__}


def restore_encoder(
    tensors: Mapping[str, Tensor], description: Mapping[str, Any], custom: nn.Module | None = None
) -> nn.Module:
    """Undo `encoder_state`. The weights are loaded into `custom`, which a user's own encoder requires."""
    if custom is not None:
        _load(custom, tensors, f"The run's weights do not fit this {type(custom).__qualname__}")
        return custom
    if description.get("kind") != "gaitset":
        raise InputError(
            f"This run was fitted with its own encoder ({description.get('class')}). "
            "Load it in Python, with bayesgait.load(run, encoder=...)."
        )
    return _from_tensors(tensors, "The run's encoder")


def _from_tensors(tensors: Mapping[str, Tensor], where: str) -> GaitSet:
    first = tensors.get("frame_layers.0.weight")
    shape = () if first is None else tuple(first.shape)
    for width, (channels, _) in WIDTHS.items():
        if shape in ((channels[0], 1, 5, 5), (channels[0], 2, 5, 5)):
            # Built without values, so that no random numbers are drawn.
            encoder = GaitSet(width, motion=shape[1] == 2, device="meta")
            copies = {name: tensor.to("cpu", torch.float32, copy=True) for name, tensor in tensors.items()}
            _load(encoder, copies, f"{where}: not GaitSet at its {width} width", assign=True)
            return encoder
    raise InputError(
        f"{where}: not GaitSet at a known width ({name_list(WIDTHS)}); its first layer is {shape}."
    )


def _load(encoder: nn.Module, tensors: Mapping[str, Tensor], failure: str, *, assign: bool = False) -> None:
    wanted = encoder.state_dict()
    wrong = sorted(wanted.keys() ^ tensors.keys())
    wrong = wrong or [name for name in wanted if wanted[name].shape != tensors[name].shape]
    if wrong:
        raise InputError(f"{failure}: {name_list(wrong, 3)} missing, unexpected or of another shape.")
    broken = [name for name, tensor in tensors.items() if tensor.isnan().any()]
    if broken:
        raise InputError(f"{failure}: there is NaN in {name_list(broken, 3)}.")
    encoder.load_state_dict(tensors, assign=assign)
