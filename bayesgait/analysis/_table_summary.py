"""What a table of labels holds, in words."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bayesgait.checks._alpha import krippendorff_alpha
from bayesgait.core._errors import name_list
from bayesgait.core._ids import Ids, Index, absent, positions
from bayesgait.core._labels import (
    DEFAULT_ATTRIBUTE,
    Labels,
    attribute_scales,
    components,
    grade_names,
    label_counts,
)
from bayesgait.inputs.silhouettes._layout import group_items
from bayesgait.tables._read_labels import reasons

_MOST_ANSWERS = 15


def summarise(labels: Labels, *, votes: bool = False) -> dict[str, str]:
    """Lines by their titles: counts, the use of the scale, connectivity and agreement.

    ``votes`` says that the labels were counted, so that each is by another person, whose name is unknown.
    """
    counts = label_counts(labels).sum(0)
    lines = {
        **_grades(labels),
        "Kind": labels.kind,
        "Scale": _by_attribute(labels, [_scale(labels.kind, grades) for grades in attribute_scales(labels)]),
        "Labels": f"{len(labels):,}",
        "Answers": _answers(labels),
        "Skipped": reasons(labels.skipped) or "none",
        **({"No answer": _abstentions(labels.abstentions)} if labels.abstentions else {}),
        "Items": _spread(labels.items, counts),
        "Annotators": _spread(labels.annotators, np.bincount(labels.annotator)),
    }
    if labels.kind != "classes":
        lines["Attributes"] = _spread(labels.attributes, np.bincount(labels.attribute))
    if labels.ranking is not None:
        sizes = np.bincount(labels.ranking)
        lines["Rankings"] = f"{len(sizes):,}, of {sizes.min()} to {sizes.max()} items"
    if labels.second is not None and (itself := int((labels.item == labels.second).sum())):
        lines["Self-pairs"] = f"{itself:,}; they inform only the annotators' habits"
    if labels.kind != "classes":
        texts = [_connectivity(labels.kind, parts) for parts in components(labels)]
        lines["Connectivity"] = _by_attribute(labels, texts)
    if votes and len(labels.annotators) == 1:
        labels = replace(labels, annotators=tuple(range(len(labels))), annotator=np.arange(len(labels)))
    level = "nominal" if labels.kind == "classes" else "ordinal"
    lines["Agreement"] = _by_attribute(
        labels,
        [
            "unknown: it needs questions with two annotators, and more than one answer in use"
            if np.isnan(alpha)
            else f"Krippendorff's alpha {alpha:.3f} ({level})"
            for alpha in krippendorff_alpha(labels)
        ],
    )
    return lines


def coverage(labels: Labels, available: Ids) -> str:
    """Which labelled items have no inputs, and how many inputs have no labels."""
    lacking = absent(labels.items, available)
    spare = len(available) - (len(labels.items) - len(lacking))
    text = f"all {len(labels.items):,} items have them"
    if lacking:
        text = f"missing for {len(lacking):,} of {len(labels.items):,} items: {name_list(lacking, 20)}"
    return text + (f"; {spare:,} more items have no labels" if spare else "")


def silhouette_ids(labels: Labels, folder: Path, views: Sequence[str] | None) -> Ids:
    """The items in a folder of silhouettes, at the depths of the labels' ids. No frame is read."""
    spelt = {
        tuple(unicodedata.normalize("NFC", str(item)).replace("\\", "/").rstrip("/").split("/")): item
        for item in labels.items
    }
    depths = set(map(len, spelt))
    names = [source.name for sources in group_items(folder, 1).values() for source in sources]
    found = {name[:depth] for name in names if not views or set(views) & set(name) for depth in depths}
    return tuple(spelt.get(name, "/".join(name)) for name in found)


def _grades(labels: Labels) -> dict[str, str]:
    """The grade that each name stands for, if they are not the same."""
    pairs = [
        list(zip(*both, strict=True))
        for both in zip(grade_names(labels), attribute_scales(labels), strict=True)
    ]
    if all(str(name) == str(grade) for own in pairs for name, grade in own):
        return {}
    texts = [", ".join(f"{name!r} = {grade}" for name, grade in own) for own in pairs]
    return {"Grades": _by_attribute(labels, texts)}


def _scale(kind: str, scale: Ids) -> str:
    if kind == "classes":
        return f"{len(scale):,} classes"
    if kind == "rankings":
        return f"ranks 1 to {len(scale)}; 1 is the item that has most"
    text = f"{len(scale)} grades, {scale[0]} to {scale[-1]}"
    if kind == "ratings":
        return text
    return f"{text}{'' if 0 in scale else ', with no tie'}; positive means that the first item has more"


def _answers(labels: Labels) -> str:
    if labels.scales is None:
        return _tally(labels.scale, np.bincount(labels.answer, minlength=len(labels.scale)))
    texts = []
    for at, grades in enumerate(labels.scales):
        counts = np.bincount(labels.answer[labels.attribute == at], minlength=len(labels.scale))
        texts.append(_tally(grades, counts[positions(labels.scale, grades)]))
    return _by_attribute(labels, texts)


def _abstentions(counted: Mapping[str, Mapping[str, int]]) -> str:
    lines = [
        f"by {role}: {_tally(tuple(counts), np.array(list(counts.values())), 8)}"
        for role, counts in counted.items()
        if set(counts) != {DEFAULT_ATTRIBUTE}
    ]
    return "\n".join([f"{sum(counted['annotator'].values()):,} of the skipped declined to answer", *lines])


def _tally(names: Ids, counts: Index, most: int = _MOST_ANSWERS) -> str:
    shown = np.sort(np.argsort(-counts, kind="stable")[:most])
    rest = f", and {len(counts) - len(shown):,} rarer" if len(counts) > len(shown) else ""
    return ", ".join(f"{names[at]!r}: {counts[at]:,}" for at in shown) + rest


def _spread(ids: Ids, counts: Index) -> str:
    low, high = counts.min(), counts.max()
    each = f"{low:,}" if low == high else f"{low:,} to {high:,} (median {np.median(counts):,.0f})"
    return f"{len(ids):,} ({name_list(ids, 4)}); labels each: {each}"


def _connectivity(kind: str, parts: Index) -> str:
    never, *sizes = np.bincount(parts).tolist()
    if not sizes:
        return "no two items are compared"
    text = "connected"
    if len(sizes) > 1:
        link = "only the prior on the annotators' severity" if kind == "ratings" else "no label"
        text = f"{len(sizes):,} separate parts, the largest of {sizes[0]:,} items; {link} links their scores"
    return text + (f"; never {'rated' if kind == 'ratings' else 'compared'}: {never:,}" if never else "")


def _by_attribute(labels: Labels, texts: Sequence[str]) -> str:
    if len(set(texts)) == 1:
        return texts[0]
    return "\n".join(f"{name}: {text}" for name, text in zip(labels.attributes, texts, strict=True))
