"""Draws as a plain xarray tree, which both generations of ArviZ read. ArviZ itself is not imported."""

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


def dataset(posterior: Posterior, variables: Variables, *, chains: int = 1, thin: int = 1) -> xarray.Dataset:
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
    group = dataset(posterior, variables, chains=posterior.chains, thin=(thin := -(-size // _STORED_NUMBERS)))
    group.attrs |= {"left_out": ", ".join(left_out)} if left_out else {}
    return xarray.DataTree.from_dict(
        {"posterior": group, **prior_group(posterior, thin), **label_groups(posterior)}
    )


def prior_group(posterior: Posterior, thin: int) -> dict[str, xarray.Dataset]:
    """``log_prior``, which ArviZ's test of prior sensitivity reads. Runs of earlier releases have none."""
    logs: Variables = {name: ((), value) for name, value in posterior.log_priors().items()}
    return {"log_prior": dataset(posterior, logs, chains=posterior.chains, thin=thin)} if logs else {}


def posterior_bytes(posterior: Posterior) -> bytes:
    # Built in memory: HDF5 does not fail cleanly when the disk fills under it.
    return bytes(posterior_tree(posterior).to_netcdf(engine="h5netcdf"))


def label_groups(posterior: Posterior) -> dict[str, xarray.Dataset]:
    """``observed_data`` holds the answers; ``constant_data`` the position of each row's ids on the ticks."""
    observed, design = zip(
        *(_rows(own.labels, suffix(at)) for at, own in enumerate(posterior.by_table)), strict=True
    )
    return {"observed_data": xarray.merge(observed), "constant_data": xarray.merge(design)}


def _rows(labels: Labels, suffix: str) -> tuple[xarray.Dataset, xarray.Dataset]:
    rows = {"observation": np.arange(len(labels), dtype=np.int32)}
    answers = labels.answer if labels.kind == "classes" else np.array(labels.scale)[labels.answer]
    observed = xarray.Dataset({"label": ("observation", answers.astype(np.int16))}, rows)
    observed.attrs = {"kind": labels.kind, "column": ANSWER_COLUMN[labels.kind]}
    columns = dict(zip(ITEM_COLUMNS[labels.kind], (labels.item, labels.second), strict=False))
    columns |= {"annotator": labels.annotator, "attribute": labels.attribute}
    columns |= {} if labels.ranking is None else {"ranking": labels.ranking}
    ticks = {"item": labels.items, "annotator": labels.annotators, "attribute": labels.attributes}
    design = xarray.Dataset(
        {f"{name}_index": ("observation", np.asarray(index, np.int32)) for name, index in columns.items()},
        rows | {name: _ticks(ids) for name, ids in (ticks | {"answer": labels.scale}).items()},
    )
    names = {name: f"{name}{suffix}" for name in ("observation", "answer", *design)}
    return observed.rename({name: name + suffix for name in ("observation", "label")}), design.rename(names)


def _ticks(ids: object) -> np.ndarray:
    values = list(ids)  # type: ignore[call-overload]
    if all(type(value) is int and abs(value) < 2**63 for value in values):
        return np.array(values, dtype=np.int64)
    return np.array([str(value) for value in values], dtype=object)
