"""Reading GaitSet weights: the original's, OpenGait's, or an earlier run's."""

import warnings
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor

from bayesgait.core._errors import InputError, name_list
from bayesgait.encoders._gaitset import SCALES

PREFIX = "encoder."
"""What the encoder's tensors begin with in a run's weights."""

_OURS = [f"frame_layers.{n}.weight" for n in range(6)] + [f"global_layers.{n}.weight" for n in range(4)]
_ORIGINAL = [f"set_layer{n}.forward_block.conv.weight" for n in range(1, 7)] + [
    f"gl_layer{n}.conv.weight" for n in range(1, 5)
]
_OPENGAIT = [f"set_block{n}.forward_block.{m}.conv.weight" for n in (1, 2, 3) for m in (0, 2)] + [
    f"gl_block{n}.{m}.conv.weight" for n in (2, 3) for m in (0, 2)
]
# Our strips in order: map g (0 main, 1 global), scale b, strip j.
_STRIPS = [(g, b, j) for g in (0, 1) for b in SCALES for j in range(b)]
# For each layout: its convolutions, its strip matrices, and where each of our strips is among those.
_LAYOUTS = (
    (_OURS, ["strip_weights"], list(range(len(_STRIPS)))),
    (_ORIGINAL, ["fc_bin.0"], [2 * (b - 1) + g * b + j for g, b, j in _STRIPS]),
    (_ORIGINAL, ["x_hpm.fc_bin.0", "gl_hpm.fc_bin.0"], list(range(len(_STRIPS)))),
    (_OPENGAIT, ["Head.fc_bin"], [31 * g + 32 - 2 * b + j for g, b, j in _STRIPS]),
)


def read_checkpoint(path: Path) -> dict[str, Tensor]:
    """A checkpoint's tensors under `GaitSet`'s own names, with the strips in its order."""
    tensors = _read_tensors(path)
    for convolutions, heads, rows in _LAYOUTS:
        if tensors.keys() == {*convolutions, *heads}:
            matrices = [tensors[head] for head in heads]
            if any(
                m.ndim != 3 or m.shape != (len(rows) // len(heads), *matrices[0].shape[1:]) for m in matrices
            ):
                raise InputError(
                    f"{path}: not GaitSet, since {name_list(heads)} is not one matrix for each strip."
                )
            state = {ours: tensors[theirs] for ours, theirs in zip(_OURS, convolutions, strict=True)}
            return state | {"strip_weights": torch.cat(matrices)[torch.tensor(rows, device="cpu")]}

    closest = max(
        ([*layout[0], *layout[1]] for layout in _LAYOUTS), key=lambda keys: len(tensors.keys() & keys)
    )
    extra = [key for key in tensors if key not in closest]
    missing = [key for key in closest if key not in tensors]
    if not tensors:
        cause = "it holds no network's weights"
    else:
        cause = f"it has {name_list(extra, 3)}" if extra else f"it lacks {name_list(missing, 3)}"
    raise InputError(
        f"{path}: not a GaitSet checkpoint ({cause}). Expected the original's -encoder.ptm, OpenGait's "
        "GaitSet-<iteration>.pt, or a run that was fitted on silhouettes with GaitSet."
    )


def _read_tensors(path: Path) -> dict[str, Tensor]:
    file = path / "weights.safetensors" if path.is_dir() else path
    if not file.is_file():
        cause = "not a run, since it has no weights.safetensors" if path.is_dir() else "no such file"
        raise InputError(f"{path}: {cause}.")
    try:
        with torch.device("cpu"), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about old pickle protocols
            if file.suffix == ".safetensors":
                with safe_open(file, "pt") as weights:
                    keys = list(weights.keys())
                    keys = [key for key in keys if key.startswith(PREFIX)] or keys
                    content = {key.removeprefix(PREFIX): weights.get_tensor(key) for key in keys}
            else:
                content = torch.load(file, map_location="cpu", weights_only=True)
    except MemoryError:
        raise
    except Exception:
        # torch's own message advises turning the protection off.
        raise InputError(
            f"{file}: not a GaitSet checkpoint. It is damaged, or holds objects other than weights, which "
            "are never loaded."
        ) from None
    for wrapper in ("model", "state_dict"):
        if isinstance(content, Mapping) and isinstance(content.get(wrapper), Mapping):
            content = content[wrapper]
    if not isinstance(content, Mapping):
        return {}
    return {str(key).removeprefix("module."): t for key, t in content.items() if isinstance(t, Tensor)}
