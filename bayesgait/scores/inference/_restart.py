"""Starting a score fit from an earlier one, when labels, items or annotators have been added."""

import torch
from torch import Tensor

from bayesgait.core._ids import Ids, positions
from bayesgait.core._labels import Labels, attribute_scales
from bayesgait.scores.results._draws import ScoreDraws

_ENOUGH = 0.5


def restart_values(
    earlier: ScoreDraws, labels: Labels, rough: dict[str, Tensor], spreads: set[str]
) -> dict[str, Tensor]:
    """``rough``, with the earlier posterior means wherever that fit knew the item or annotator.

    ``spreads`` names the shared sites to carry over.
    """
    before = earlier.labels
    same_shape = attribute_scales(before) == attribute_scales(labels) and list(
        map(str, before.attributes)
    ) == list(map(str, labels.attributes))
    if not same_shape or earlier.draw_count == 1 or len(before) < _ENOUGH * len(labels):
        return rough  # The new labels say more than that fit can.
    if (positions(before.items, labels.items) >= 0).mean() < _ENOUGH:
        return rough  # Habits that suited other items would only start the fit in the wrong mode.
    device = rough["score"].device
    terms = {name: value.mean(0).to(device) for name, value in earlier.terms.items()}

    def carried(old: Tensor, new: Tensor, known: Ids, wanted: Ids) -> Tensor:
        at = torch.from_numpy(positions(known, wanted)).to(device)
        old, merged = old.unflatten(0, (len(known), -1)), new.unflatten(0, (len(wanted), -1)).clone()
        if old.shape[1:] == merged.shape[1:]:
            merged[at >= 0] = old[at[at >= 0]]
        return merged.flatten(0, 1)

    sds = {
        name: value.median(0)[0].to(device)
        for name, value in (earlier.terms | earlier.shared).items()
        if name in spreads
    }
    start, centre = rough | sds, terms["score"].mean(0)
    # A new item's rough score must be in the earlier fit's unit.
    unit = terms["score"].std(0, correction=0) / rough["score"].std(0, correction=0).clamp_min(0.1)
    start["score"] = carried(terms["score"] - centre, unit * rough["score"], before.items, labels.items)
    if "location" in rough:
        inside = (earlier.data.observation.outside == 0).to(device)  # type: ignore[attr-defined]
        start["location"] = (terms["boundaries"] * inside).sum(1) / inside.sum(1) - centre
    start["log_ambiguity"] = carried(terms["ambiguity"].log(), 0 * rough["score"], before.items, labels.items)
    habits = {
        "log_acuity": terms["acuity"].log(),
        "log_width": terms["width"].log(),
        "offset": terms["offset"],
    }
    for site, old in habits.items():
        start[site] = carried(
            old, rough.get(site, 0 * rough["log_acuity"]), before.annotators, labels.annotators
        )
    if "spacing" in terms and "spacing" in rough:
        start["spacing"] = carried(terms["spacing"], rough["spacing"], before.annotators, labels.annotators)
    if "transition" in terms and terms["transition"].shape[1:] == rough["transition"].shape[1:]:
        kept = carried(terms["transition"], rough["transition"], before.annotators, labels.annotators)
        # The labels may since have shown that an annotator is reversed, which no gradient step would find.
        reversed_ = rough["transition"][:, :1, :1] < rough["transition"][:, :1, -1:]
        start["transition"] = torch.where(reversed_, rough["transition"], kept)
    return start
