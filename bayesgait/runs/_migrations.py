"""Reading the runs of earlier formats."""

from typing import Any

_FORMAT_1 = {"scores": {"taste": False}}
"""The settings that format 1 lacks, at the values which give the models that its runs were fitted with."""


def current_settings(manifest: dict[str, Any]) -> list[dict[str, Any]]:
    """The run's settings, as recipes to merge."""
    return [_FORMAT_1, manifest["settings"]] if manifest["format_version"] == 1 else [manifest["settings"]]
