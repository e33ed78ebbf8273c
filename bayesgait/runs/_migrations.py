"""Reading the runs of earlier formats."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from bayesgait.inputs._input_map import prefixed, section

_FORMAT_1 = {"scores": {"taste": False}}
"""The settings that format 1 lacks, at the values which give the models that its runs were fitted with."""
_LEVEL_STEP = 0.225 / 0.4
"""Format 2's step between levels of difficulty, over the present one. The look-alikes make up for it."""
_ITEM_DRAWS = ("class", "apparent_class", "difficulty_level", "outlier", "score")
_ODDS = ("right_odds", "wrong_odds", "preference_odds")


def current_settings(manifest: dict[str, Any]) -> list[dict[str, Any]]:
    """The run's settings, as recipes to merge."""
    settings = manifest["settings"]
    if manifest["format_version"] < 3 and settings["classes"]["annotators"] != "dependent":
        # These models have no such prior, and its default has changed since it was recorded.
        settings = settings | {"classes": settings["classes"] | {"misleading_prior": None}}
    return [_FORMAT_1, settings] if manifest["format_version"] == 1 else [settings]


def current_tensors(manifest: dict[str, Any], tensors: dict[str, Tensor], draws: Path) -> dict[str, Tensor]:
    """The fit's tensors under their present names. ``draws`` is the run's ``posterior.nc``."""
    if manifest["format_version"] < 3 and manifest["kind"] == "classes":
        return _classes_before_3(tensors, _read_draws(draws))
    return tensors


def _read_draws(path: Path) -> dict[str, Tensor]:
    import xarray

    found = xarray.load_dataset(path, group="posterior", engine="h5netcdf")
    return {str(name): torch.tensor(array.values).flatten(0, 1) for name, array in found.items()}


def _classes_before_3(tensors: dict[str, Tensor], draws: dict[str, Tensor]) -> dict[str, Tensor]:
    """Those fits kept their draws only in ``posterior.nc``, and had one misleading rate for all items."""
    crowd, apparent = section(tensors, "crowd."), tensors["probabilities"]
    own_weights = "draws.weights" in tensors
    draws = {name: value for name, value in draws.items() if name not in _ITEM_DRAWS}
    draws = {name: value for name, value in draws.items() if name != "weights" or own_weights}
    count, classes = len(draws["accuracy" if "accuracy" in draws else "confusion"]), apparent.shape[1]
    draws.setdefault("accuracy", crowd["accuracy"].float().repeat(count, 1))
    if "confusion" not in draws:  # Matrices in factors were left out. The accuracies give their spread.
        draws |= {name: crowd[name].float().repeat(count, 1, 1) for name in _ODDS}
        draws["right_odds"] *= (draws["accuracy"].logit(1e-4) - crowd["accuracy"].logit(1e-4)).exp()[
            ..., None
        ]
    crowd["truth"] = torch.eye(classes, dtype=apparent.dtype, device="cpu")
    if "misleading_rate" in crowd:
        shares = crowd["shares"] + 1e-9
        moved = crowd["lookalikes"] * (shares / shares[:, None]).clamp(max=1)
        leaving = moved.sum(1)
        crowd["truth"] = crowd["truth"] + crowd["misleading_rate"] * (moved - leaving.diag())
        stays = torch.eye(classes, dtype=moved.dtype, device="cpu")
        crowd["lookalikes"], leaving = stays.lerp(crowd["lookalikes"], _LEVEL_STEP), leaving / _LEVEL_STEP
        crowd["levels"] = crowd["difficulty"][:, None].expand(-1, classes)
        crowd["misleading"] = crowd["misleading_rate"] * leaving.expand_as(crowd["levels"])
        draws |= {name: crowd[name].float().repeat(count, 1, 1) for name in ("levels", "lookalikes")}
        draws["misleading"] = draws["misleading_rate"][:, None, None] * leaving.float().expand_as(
            crowd["levels"]
        )
    true = apparent @ crowd["truth"]
    if (gold := tensors.get("gold")) is not None:
        true[gold >= 0] = torch.nn.functional.one_hot(gold[gold >= 0], classes).to(true)
    kept = {name: value for name, value in tensors.items() if not name.startswith("draws.")}
    return kept | {"true": true} | prefixed(crowd, "crowd.") | prefixed(draws, "draws.")
