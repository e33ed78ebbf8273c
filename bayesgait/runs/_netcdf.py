"""Draws as a plain xarray tree, which both generations of ArviZ read. ArviZ itself is not imported."""

import numpy as np
import xarray

from bayesgait.core._labels import ANSWER_COLUMN, ITEM_COLUMNS
from bayesgait.runs._posterior import Posterior
from bayesgait.runs._record import Variables

_STORED_NUMBERS = 10_000_000


def dataset(posterior: Posterior, variables: Variables, *, chains: int = 1, thin: int = 1) -> xarray.Dataset:
    """Draws, stored chain after chain, under the dimensions (chain, draw, ...)."""
    arrays = {
        name: (("chain", "draw", *dims), values.unflatten(0, (chains, -1))[:, ::thin].numpy())
        for name, (dims, values) in variables.items()
    }
    data = xarray.Dataset(arrays)
    ticks = {name: _ticks(values) for name, values in posterior.coordinates().items() if name in data.dims}
    return data.assign_coords(ticks | {name: np.arange(data.sizes[name]) for name in ("chain", "draw")})


def posterior_tree(posterior: Posterior) -> xarray.DataTree:
    """The posterior, thinned to a bounded size, and the labels."""
    variables = posterior.variables()
    size = sum(values.numel() for _, values in variables.values())
    chains = posterior.chains
    group = dataset(posterior, variables, chains=chains, thin=-(-size // _STORED_NUMBERS))
    group.attrs = {"inference_library": "bayesgait", "engine": posterior.record.engine}
    return xarray.DataTree.from_dict({"posterior": group, **label_groups(posterior)})


def posterior_bytes(posterior: Posterior) -> bytes:
    # Built in memory: HDF5 does not fail cleanly when the disk fills under it.
    return bytes(posterior_tree(posterior).to_netcdf(engine="h5netcdf"))


def label_groups(posterior: Posterior) -> dict[str, xarray.Dataset]:
    """``observed_data`` holds the answers; ``constant_data`` the position of each row's ids on the ticks."""
    labels = posterior.labels
    rows = {"observation": np.arange(len(labels), dtype=np.int32)}
    answers = labels.answer if labels.kind == "classes" else np.array(labels.scale)[labels.answer]
    observed = xarray.Dataset({"label": ("observation", answers.astype(np.int16))}, rows)
    observed.attrs = {"kind": labels.kind, "column": ANSWER_COLUMN[labels.kind]}
    columns = dict(zip(ITEM_COLUMNS[labels.kind], (labels.item, labels.second), strict=False))
    columns |= {"annotator": labels.annotator, "attribute": labels.attribute}
    ticks = {"item": labels.items, "annotator": labels.annotators, "attribute": labels.attributes}
    design = xarray.Dataset(
        {f"{name}_index": ("observation", np.asarray(index, np.int32)) for name, index in columns.items()},
        rows | {name: _ticks(ids) for name, ids in (ticks | {"answer": labels.scale}).items()},
    )
    return {"observed_data": observed, "constant_data": design}


def _ticks(ids: object) -> np.ndarray:
    values = list(ids)  # type: ignore[call-overload]
    if all(type(value) is int and abs(value) < 2**63 for value in values):
        return np.array(values, dtype=np.int64)
    return np.array([str(value) for value in values], dtype=object)
