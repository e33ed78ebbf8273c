"""Runs of scores, and any run's labels, as formats 1 and 2 stored them."""

from typing import Any

from torch import Tensor


def current_labels(manifest: dict[str, Any], header: dict[str, Any]) -> dict[str, Any]:
    """The facts about the labels, which were spread over the manifest and the header."""
    if manifest["format_version"] > 2:
        return header["labels"]
    facts = {"kind": manifest["kind"], "skipped": manifest["skipped"], "declared": header["declared"]}
    return facts | header["labels"] | header.get("table", {})


def without_size_switch(settings: dict[str, Any]) -> dict[str, Any]:
    """Chains once ran only up to a number of labels."""
    return settings | {
        "svi": {name: own for name, own in settings.get("svi", {}).items() if name != "refine_up_to"}
    }


def current_scores(manifest: dict[str, Any], tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The terms of the likelihood stand as they are, so that the run predicts what it did."""
    if manifest["format_version"] > 2 or "terms.score" not in tensors:
        return tensors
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
