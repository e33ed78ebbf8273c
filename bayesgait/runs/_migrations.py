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
    # Chains once ran only up to a number of labels.
    svi = {name: own for name, own in settings.get("svi", {}).items() if name != "refine_up_to"}
    settings = settings | {"svi": svi, "encoder": {"pretrained": False} | settings["encoder"]}
    if manifest["format_version"] < 3 and settings["classes"]["annotators"] != "dependent":
        # These models have no such prior, and its default has changed since it was recorded.
        settings = settings | {"classes": settings["classes"] | {"misleading_prior": None}}
    return [_FORMAT_1, settings] if manifest["format_version"] == 1 else [settings]


def current_labels(manifest: dict[str, Any], header: dict[str, Any]) -> dict[str, Any]:
    """The facts about the labels, which were spread over the manifest and the header."""
    if manifest["format_version"] > 2:
        return header["labels"]
    facts = {"kind": manifest["kind"], "skipped": manifest["skipped"], "declared": header["declared"]}
    return facts | header["labels"] | header.get("table", {})


def current_tensors(manifest: dict[str, Any], tensors: dict[str, Tensor], draws: Path) -> dict[str, Tensor]:
    """The fit's tensors under their present names. ``draws`` is the run's ``posterior.nc``."""
    if manifest["format_version"] < 3 and manifest["kind"] == "classes":
        return _classes_before_3(tensors, _read_draws(draws))
    if manifest["format_version"] < 3 and "terms.score" in tensors:
        return _scores_before_3(tensors)
    return tensors


def _scores_before_3(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The terms of the likelihood stand as they are, so that the run predicts what it did."""
    # The boundaries hold the location already, and the tastes' sd is among the terms.
    found = {
        name: value
        for name, value in tensors.items()
        if name not in ("shared.location", "shared.taste_ratio")
    }
    if "regression.weights" in found:  # Its basis left out the items' own parts too, in units of the scale.
        variance = found["shared.score_scale"].square()
        found |= {"regression.finest": variance, "regression.own": 0 * variance}
    if "settled" in found:  # The table's means were not quite those of the draws.
        draws = found["terms.score"]
        found["terms.score"] = draws + (found.pop("settled") - draws.mean(0)).float()
    return found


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
    kept["other_priors"] = torch.tensor(True)  # The present model would give these draws wrong densities.
    return kept | {"true": true} | prefixed(crowd, "crowd.") | prefixed(draws, "draws.")
