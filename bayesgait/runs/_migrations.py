"""Reading the runs of earlier formats."""

from pathlib import Path
from typing import Any

from torch import Tensor

_FORMAT_1 = {"scores": {"taste": False}}
"""The settings that format 1 lacks, at the values which give the models that its runs were fitted with."""


def current_settings(manifest: dict[str, Any]) -> list[dict[str, Any]]:
    """The run's settings, as recipes to merge."""
    return [_FORMAT_1, manifest["settings"]] if manifest["format_version"] == 1 else [manifest["settings"]]


def current_tensors(manifest: dict[str, Any], tensors: dict[str, Tensor], draws: Path) -> dict[str, Tensor]:
    """The fit's tensors under their present names. ``draws`` is the run's ``posterior.nc``."""
    return tensors
