"""Reading the answers in an annotation store as labels."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._labels import (
    ANSWER_COLUMN,
    DEFAULT_ATTRIBUTE,
    ITEM_COLUMNS,
    Labels,
)
from bayesgait.tables._attribute_scales import (
    Scales,
    StudyScales,
    labels_on_scales,
    parse_scales,
)
from bayesgait.tables._reading import Reading
from bayesgait.tables._spelling import fold
from bayesgait.tables._store import CANNOT_JUDGE, Store
from bayesgait.tables._times import read_times


def read_store(path: str, reading: Reading) -> Labels:
    # A store keeps its own answers of "cannot judge" apart, so that much of --missing is met.
    others = [value for value in reading.missing_values if fold(value) != CANNOT_JUDGE]
    why = f"{path} is an annotation store"
    replace(reading, missing=others).allow_only("kind", "scale", "keep_case", why=why)
    store = Store(path)
    table, study = store.answers(abstentions=True), store.study
    if reading.kind not in (None, study.kind):
        raise InputError(f"{path}: this study holds {study.kind}, not {reading.kind}.")
    column = ANSWER_COLUMN[study.kind]
    table, declined = table[table[column].notna()].reset_index(drop=True), table[table[column].isna()]
    if table.empty:
        but = f", only {len(declined):,} of {CANNOT_JUDGE!r}" if len(declined) else ""
        raise InputError(f"{path}: this study has no answers yet{but}.")
    scales = parse_scales(study.kind, reading.scale)
    if not isinstance(reading.scale, StudyScales):
        scales.check_names(study.attributes, path)
    own = parse_scales(study.kind, {None: study.grades} | study.scales)
    kept = {name: scale for name, scale in own.named.items() if scales.of(name) is None}
    scales = Scales({**kept, **scales.named}, scales.plain or own.plain)
    given = table[column].to_numpy(object, copy=True)
    attributes = table["attribute"].to_numpy(object) if "attribute" in table else given
    for scale, rows in scales.groups(attributes):
        assert scale is not None
        # Stored answers are grades already, so a declared scale only says which grades there are.
        places = replace(scale, names=scale.grades).places(given[rows])
        if (places < 0).any():
            raise InputError(
                f"{path}: {name_list(pd.unique(given[rows][places < 0]))} is not on the scale "
                f"{name_list(scale.grades, 12)}."
            )
        given[rows] = np.fromiter(scale.grades, object)[places]
    table[column] = given
    table["time"] = read_times(table["time"].to_numpy(object))
    skipped = Counter({"passed over": store.skipped(), f"answered {CANNOT_JUDGE!r}": len(declined)})
    ids = {
        "annotator": declined["annotator"],
        "item": declined[list(ITEM_COLUMNS[study.kind])].stack(),
        "attribute": declined.get("attribute", [DEFAULT_ATTRIBUTE] * len(declined)),
    }
    counts = {role: dict(Counter(sorted(names)).most_common()) for role, names in ids.items() if len(names)}
    labels = labels_on_scales(study.kind, table, scales, +skipped)
    # Only words are kept as names. Numbers such as 1..7 for -3..3 would misread the store's own export.
    words = tuple(
        scale.names if (scale := scales.of(name)) and scale.worded else None for name in labels.attributes
    )
    return replace(labels, declared=None, declared_scales=words if any(words) else None, abstentions=counts)
