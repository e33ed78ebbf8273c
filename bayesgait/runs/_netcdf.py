"""Draws as a plain xarray tree, which both generations of ArviZ read. ArviZ itself is not imported."""

from collections.abc import Hashable, Sequence

import numpy as np
import xarray

from bayesgait.core._labels import ANSWER_COLUMN, ITEM_COLUMNS, Labels
from bayesgait.runs._posterior import Posterior
from bayesgait.runs._record import Variables

_STORED_NUMBERS = 10_000_000
_OF_A_TABLE = ("boundary", "perceived", "answer")
_RESULTS = ("score", "subject_score", "effect", "class")


def suffix(table: int) -> str:
    """What the names of a table's variables and dimensions end in."""
    return f"_table{table + 1}" if table else ""


def of_all_tables(variables: list[Variables]) -> Variables:
    """The first table's, and what each later one has for itself. That is in the later table's own unit."""
    found = dict(variables[0])
    for at, own in enumerate(variables[1:], 1):
        for name, (dims, values) in own.items():
            if {"annotator", *_OF_A_TABLE} & {*dims} or name.startswith("kind"):
                dims = tuple(dim + suffix(at) * (dim in _OF_A_TABLE) for dim in dims)
                found[name.removesuffix(suffix(at)) + suffix(at)] = (dims, values)
    return found


def dataset(posterior: Posterior, variables: Variables, chains: int = 1, thin: int = 1) -> xarray.Dataset:
    """Draws, stored chain after chain, under the dimensions (chain, draw, ...)."""
    arrays = {
        name: (("chain", "draw", *dims), values.unflatten(0, (chains, -1))[:, ::thin].numpy())
        for name, (dims, values) in variables.items()
    }
    data = xarray.Dataset(arrays, attrs={"inference_library": "bayesgait", "engine": posterior.record.engine})
    ticks = {
        name + suffix(at): _ticks(values)
        for at, own in enumerate(posterior.by_table)
        for name, values in own.coordinates().items()
        if name + suffix(at) in data.dims
    }
    return data.assign_coords(ticks | {name: np.arange(data.sizes[name]) for name in ("chain", "draw")})


def posterior_tree(posterior: Posterior) -> xarray.DataTree:
    """The posterior, cut to a bounded size, and the labels.

    Thinning makes R-hat noisy, and its largest value high. So the largest variables that are not results are
    left out first.
    """
    variables = of_all_tables([own.variables() for own in posterior.by_table])
    sizes = {name: values.numel() for name, (_, values) in variables.items()}
    size, left_out = sum(sizes.values()), []
    for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if size > _STORED_NUMBERS and sizes[name] > _STORED_NUMBERS / 100 and name not in _RESULTS:
            size -= variables.pop(name)[1].numel()
            left_out.append(name)
    found = groups(posterior, variables, thin=-(-size // _STORED_NUMBERS))
    found["posterior"].attrs |= {"left_out": ", ".join(left_out)} if left_out else {}
    return xarray.DataTree.from_dict(found)


def groups(posterior: Posterior, variables: Variables, thin: int) -> dict[str, xarray.Dataset]:
    """``observed_data`` holds the answers; ``constant_data`` the position of each row's ids on the ticks.

    ArviZ's test of prior sensitivity reads ``log_prior``, which runs of earlier releases lack.
    """
    logs: Variables = {name: ((), value) for name, value in posterior.log_priors().items()}
    drawn = {"posterior": variables, "log_prior": logs}
    found = {name: dataset(posterior, own, posterior.chains, thin) for name, own in drawn.items() if own}
    tables = (_rows(own.labels, suffix(at)) for at, own in enumerate(posterior.by_table))
    observed, design = zip(*tables, strict=True)
    return found | {"observed_data": xarray.merge(observed), "constant_data": xarray.merge(design)}


def codes(labels: Labels) -> np.ndarray:
    """(K,) how each answer is stored: as its grade, or a class's position."""
    found = np.array(range(len(labels.scale)) if labels.kind == "classes" else labels.scale, dtype=np.int64)
    return found.astype(np.int16) if abs(found).max() < 2**15 else found


def _rows(labels: Labels, suffix: str) -> tuple[xarray.Dataset, xarray.Dataset]:
    rows = {(row := f"observation{suffix}"): np.arange(len(labels), dtype=np.int32)}
    about = {"kind": labels.kind, "column": ANSWER_COLUMN[labels.kind]}
    observed = xarray.Dataset({f"label{suffix}": (row, codes(labels)[labels.answer])}, rows, about)
    columns = dict(zip(ITEM_COLUMNS[labels.kind], (labels.item, labels.second), strict=False))
    columns |= {"annotator": labels.annotator, "attribute": labels.attribute, "ranking": labels.ranking}
    design = {
        f"{name}_index{suffix}": (row, own.astype(np.int32))
        for name, own in columns.items()
        if own is not None
    }
    ticks = {"item": labels.items, "annotator": labels.annotators, "attribute": labels.attributes}
    ticks[f"answer{suffix}"] = labels.scale
    return observed, xarray.Dataset(design, rows | {name: _ticks(ids) for name, ids in ticks.items()})


def _ticks(values: Sequence[Hashable]) -> np.ndarray:
    if all(type(value) is int and abs(value) < 2**63 for value in values):
        return np.array(values, dtype=np.int64)
    return np.array([str(value) for value in values], dtype=object)
