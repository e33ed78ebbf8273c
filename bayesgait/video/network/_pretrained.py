"""The networks that transformers runs: DETR finds bodies, and SAM 2 outlines the one in a box."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from transformers import DetrConfig, DetrForObjectDetection, Sam2Config, Sam2Model
from transformers.utils import logging

from bayesgait.core._errors import InputError

_DETECTOR_SIDES = (320, 512)
"""The least and the most for a picture's longer side."""
_LEAST_SCORE = 0.8
_MEAN, _SD = 255 * np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)

# DETR's backbone is published under timm's names, and timm needs torchvision. These are transformers' own.
_RESNET_NAMES = {
    r"model\.conv1": "model.embedder.embedder.convolution",
    r"model\.bn1": "model.embedder.embedder.normalization",
    r"downsample\.0": "shortcut.convolution",
    r"downsample\.1": "shortcut.normalization",
    **{rf"\.layer{n + 1}\.": f".encoder.stages.{n}.layers." for n in range(4)},
    **{rf"\.conv{n + 1}\.": f".layer.{n}.convolution." for n in range(3)},
    **{rf"\.bn{n + 1}\.": f".layer.{n}.normalization." for n in range(3)},
}


class Detector:
    """`Networks.detect`, for one species."""

    def __init__(self, folder: Path, species: str, device: torch.device) -> None:
        with _loading(folder):
            backbone = {"model_type": "resnet", "out_features": ["stage4"]}
            no_timm = {"backbone": None, "use_timm_backbone": False, "use_pretrained_backbone": False}
            config = DetrConfig.from_dict(
                DetrConfig.get_config_dict(folder)[0] | no_timm | {"backbone_config": backbone}
            )
            weights = {}
            for name, value in load_file(folder / "model.safetensors").items():
                for old, new in _RESNET_NAMES.items() if "backbone." in name else ():
                    name = re.sub(old, new, name)
                weights[name] = value
            self._model = _complete(DetrForObjectDetection, None, device, config=config, state_dict=weights)
            self._label = self._model.config.label2id[species]

    @torch.no_grad()
    def __call__(self, picture: np.ndarray) -> np.ndarray:
        scale = np.clip(max(picture.shape), *_DETECTOR_SIDES) / max(picture.shape)
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        small = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=method)
        found = self._model(_pixels(small).to(self._model.device))
        scores, order = found.logits[0].softmax(-1)[:, self._label].cpu().sort(descending=True)
        centres, sizes = np.split(found.pred_boxes[0].cpu()[order[scores > _LEAST_SCORE]].numpy(), 2, axis=1)
        return np.hstack([centres - sizes / 2, centres + sizes / 2]) * np.tile(picture.shape[1::-1], 2)


class Segmenter:
    side = 448
    """Twice the 224 pixels of SAM 2's attention windows. At 512 they are padded, which costs 40% more."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        with _loading(folder):
            config: Any = Sam2Config.from_pretrained(folder)
            config.prompt_encoder_config.image_size = self.side
            config.vision_config.backbone_config.image_size = [self.side] * 2
            config.vision_config.backbone_feature_sizes = [[self.side // stride] * 2 for stride in (4, 8, 16)]
            self._model = _complete(Sam2Model, folder, device, config=config, use_safetensors=True)

    @torch.no_grad()
    def embed(self, crop: np.ndarray) -> Any:
        """The costly part of outlining, which several prompts can share."""
        return self._model.get_image_embeddings(_pixels(crop).to(self._model.device))

    @torch.no_grad()
    def outline(
        self, embedding: Any, box: np.ndarray, points: np.ndarray, prior: np.ndarray | None
    ) -> np.ndarray:
        """Logits (side / 4, side / 4) of the body in a box (4,), which has these points (N, 2) on it.

        `prior` is an earlier answer to start from.
        """

        def batch(values: np.ndarray) -> torch.Tensor:
            return torch.from_numpy(values.astype(np.float32))[None, None].to(self._model.device)

        found = self._model(
            image_embeddings=embedding,
            input_boxes=batch(box),
            input_points=batch(points) if len(points) else None,
            input_masks=None if prior is None else batch(prior),
            multimask_output=False,
        )
        return found.pred_masks[0, 0, 0].cpu().numpy()


def _pixels(picture: np.ndarray) -> torch.Tensor:
    return torch.from_numpy((picture - _MEAN) / _SD).permute(2, 0, 1)[None].contiguous()


def _complete(kind: Any, folder: Path | None, device: torch.device, **options: Any) -> Any:
    """transformers fills what a file lacks with random numbers, which would outline rubbish."""
    model, report = kind.from_pretrained(folder, dtype=torch.float32, output_loading_info=True, **options)
    if report["missing_keys"]:
        raise ValueError(f"it lacks {min(report['missing_keys'])}")
    return model.to(device)


@contextmanager
def _loading(folder: Path) -> Iterator[None]:
    """Keep transformers' reports and bars off the screen, and name the folder if it cannot be loaded."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except (OSError, KeyError, RuntimeError, SafetensorError, TypeError, ValueError) as error:
        raise InputError(f"{folder} does not hold the expected network: {error}") from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
