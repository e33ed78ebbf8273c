"""GaitSet (Chao et al. 2019): a walk as an unordered set of silhouettes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from bayesgait.core._errors import InputError, name_list

WIDTHS = {"narrow": ((8, 16, 32), 8), "casia-b": ((32, 64, 128), 256), "oumvlp": ((64, 128, 256), 256)}
"""The channels of the three stages, and the size of a strip's vector."""
SCALES = (1, 2, 4, 8, 16)
STRIPS = 2 * sum(SCALES)

_CHUNK_CHANNELS = 512
"""Frames times first-stage channels in one pass: what stays in a CPU's cache."""


class GaitSet(nn.Module):
    """GaitSet: set pooling, the multilayer global pipeline, and 62 pyramid strips.

    Parameters
    ----------
    width : {"narrow", "casia-b", "oumvlp"}
        Channels 8/16/32 with 8 numbers per strip, or a published size: 32/64/128 or 64/128/256, with 256.
    motion
        Add each frame's difference from the next as a second channel. A set has no order, so without it the
        network cannot see cadence. By default the narrow network has it, and the published ones do not.
    device
        Where the weights are made.

    Attributes
    ----------
    embedding_size : int
        E, the length of the output.
    """

    def __init__(
        self, width: str = "narrow", *, motion: bool | None = None, device: torch.device | str | None = None
    ) -> None:
        super().__init__()
        if width not in WIDTHS:
            raise InputError(f"GaitSet's width is one of {name_list(WIDTHS)}, not {width!r}.")
        (c1, c2, c3), strip_size = WIDTHS[width]
        self.width = width
        self.motion = width == "narrow" if motion is None else motion
        self.embedding_size = STRIPS * strip_size

        def conv(inputs: int, outputs: int, size: int = 3) -> nn.Conv2d:
            return nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False, device=device)

        first = conv(1 + self.motion, c1, 5)
        self.frame_layers = nn.ModuleList(
            [first, conv(c1, c1), conv(c1, c2), conv(c2, c2), conv(c2, c3), conv(c3, c3)]
        )
        self.global_layers = nn.ModuleList([conv(c1, c2), conv(c2, c2), conv(c2, c3), conv(c3, c3)])
        self.strip_weights = nn.Parameter(torch.empty(STRIPS, c3, strip_size, device=device))
        for weights in self.parameters():
            nn.init.xavier_uniform_(weights)

    def forward(self, frames: Tensor, following: Tensor | None = None) -> Tensor:
        """Embed sets of frames.

        Parameters
        ----------
        frames : (B, F, 64, 44)
            Aligned silhouettes, from 0 to 1.
        following : (B, F, 64, 44)
            The frame after each. Only a network with motion input needs it.

        Returns
        -------
        (B, E)
            The strips' vectors end to end: the main map's 31 and then the global map's, each from one strip
            to sixteen and from top to bottom.
        """
        if not self.motion:
            channels = frames.unsqueeze(-1)
        elif following is None:
            raise InputError("This GaitSet has motion input, so it needs the frame that follows each frame.")
        else:
            channels = torch.stack([frames, following - frames], dim=-1)

        first, second, main = self._set_maps(channels)
        layers = self.global_layers
        overall = _activate(_pool(layers[1](_activate(layers[0](first))))) + second
        overall = _activate(layers[3](_activate(layers[2](overall)))) + main
        strips = torch.cat([_strips(main), _strips(overall)])
        return torch.bmm(strips, self.strip_weights).transpose(0, 1).flatten(1)

    def _set_maps(self, channels: Tensor) -> list[Tensor]:
        """From (B, F, H, W, channels), each stage's maximum over frames."""
        size = max(1, _CHUNK_CHANNELS // WIDTHS[self.width][0][0]) * (64 if channels.is_cuda else 1)
        walks = []
        for group in channels.split(max(1, size // channels.shape[1])):
            chunks = (self._stages(chunk) for chunk in group.split(size, dim=1))
            maps = next(chunks)
            for more in chunks:
                maps = [torch.maximum(old, new) for old, new in zip(maps, more, strict=True)]
            walks.append(maps)
        return [torch.cat(stage) for stage in zip(*walks, strict=True)]

    def _stages(self, channels: Tensor) -> list[Tensor]:
        # Channels stay last in memory throughout. The activation rises, so it commutes with a maximum:
        # pooling first gives the same numbers for less work.
        def set_max(maps: Tensor) -> Tensor:
            walks = maps.permute(0, 2, 3, 1).unflatten(0, channels.shape[:2])
            return walks.amax(1).permute(0, 3, 1, 2)

        layers = self.frame_layers
        frames = channels.flatten(0, 1).permute(0, 3, 1, 2)
        first = _activate(_pool(layers[1](_activate(layers[0](frames)))))
        second = _activate(_pool(layers[3](_activate(layers[2](first)))))
        third = layers[5](_activate(layers[4](second)))
        return [set_max(first), set_max(second), functional.leaky_relu(set_max(third))]


def _activate(maps: Tensor) -> Tensor:
    return functional.leaky_relu(maps, inplace=True)


def _pool(maps: Tensor) -> Tensor:
    if maps.requires_grad:
        return functional.max_pool2d(maps, 2)
    # max_pool2d also records where each maximum was, which only a gradient needs.
    rows = torch.maximum(maps[:, :, :-1:2], maps[:, :, 1::2])
    return torch.maximum(rows[..., :-1:2], rows[..., 1::2])


def _strips(maps: Tensor) -> Tensor:
    """From (B, channels, H, W), the mean plus the maximum of each horizontal strip: (31, B, channels)."""
    rows = maps.permute(2, 0, 1, 3)
    means, peaks = rows.mean(3), rows.amax(3)
    return torch.cat(
        [means.unflatten(0, (n, -1)).mean(1) + peaks.unflatten(0, (n, -1)).amax(1) for n in SCALES]
    )
