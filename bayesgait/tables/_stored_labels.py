"""Reading the answers in an annotation store as labels."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._labels import ANSWER_COLUMN, DEFAULT_ATTRIBUTE, ITEM_COLUMNS, Labels
from bayesgait.tables._attribute_scales import Scales, StudyScales, labels_on_scales, parse_scales
from bayesgait.tables._reading import Reading
from bayesgait.tables._scale import parse_scale
from bayesgait.tables._spelling import fold
from bayesgait.tables._store import CANNOT_JUDGE, Store
from bayesgait.tables._times import read_times


def read_store(path: str, reading: Reading) -> Labels:
    # A store keeps its own answers of "cannot judge" apart, so that much of --missing is met.
    others = [value for value in reading.missing_values if fold(value) != CANNOT_JUDGE]
    why = f"{path} is an annotation store"
    replace(reading, missing=others).allow_only("kind", "scale", "keep_case", why=why)
    store = Store(path)
    table, study = store.answers(), store.study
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
    if "attribute" in table and not reading.keep_case:
        # Earlier formats let "Limp" and "limp" be two attributes. They stay two only if their scales differ.
        forms = {name: (fold(name), *study.grades_of(name)) for name in study.attributes}
        first = {form: name for name, form in reversed(forms.items())}
        table["attribute"] = [first[forms[name]] for name in table["attribute"]]
    attributes = table.get("attribute", pd.Series(DEFAULT_ATTRIBUTE, table.index))
    used = {}
    for name, pressed in table[column].groupby(attributes):
        own = parse_scale(study.kind, study.grades_of(str(name)))
        used[str(name)] = scale = scales.of(name) or own
        cells = pressed.to_numpy(object)
        if study.kind == "comparisons":  # The page has settled which side an answer favours.
            cells, scale = np.array(own.grades)[own.places(cells)], replace(scale, names=scale.grades)
        if (strays := (places := scale.places(cells)) < 0).any():
            raise InputError(
                f"{path}: {name_list(pd.unique(cells[strays]))} is not on the scale "
                f"{name_list(scale.names, 12)}. A store records its scales, so it needs no --scale."
            )
        table.loc[pressed.index, column] = np.fromiter(scale.grades, object)[places]
    table["time"] = read_times(table["time"].to_numpy(object))
    with store.transaction() as database:
        (passed,) = database.execute("SELECT count(*) FROM turns WHERE state = 'skipped'").fetchone()
    skipped = Counter({"passed over": passed, f"answered {CANNOT_JUDGE!r}": len(declined)})
    ids = {
        "annotator": declined["annotator"],
        "item": declined[list(ITEM_COLUMNS[study.kind])].stack(),
        "attribute": declined.get("attribute", [DEFAULT_ATTRIBUTE] * len(declined)),
    }
    counts = {role: dict(Counter(sorted(names)).most_common()) for role, names in ids.items() if len(names)}
    labels = labels_on_scales(study.kind, table, Scales(used, None), +skipped)
    # A comparison's numbers, such as 1..7 for -3..3, would misread the store's own export.
    kept = {name: scale.names for name, scale in used.items() if scale.worded or study.kind == "ratings"}
    names = tuple(kept.get(str(name)) for name in labels.attributes)
    return replace(labels, declared=None, declared_scales=names if kept else None, abstentions=counts)
