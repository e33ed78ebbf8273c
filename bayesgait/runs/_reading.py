"""Reading a table that goes with an earlier run's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._ids import absent, positions
from bayesgait.core._labels import DEFAULT_ATTRIBUTE, Labels
from bayesgait.runs._posterior import Posterior
from bayesgait.tables._read_labels import declared_scale, read_labels

Some = TypeVar("Some", bound=Posterior)


def read_on_scales(source: Any, earlier: Sequence[Labels], **reading: Any) -> Labels:
    """Read a table on the scale that was declared for the earlier table of its kind, if there is one."""
    if isinstance(source, Labels) or "scale" in reading:
        return read_labels(source, **reading)
    errors = []
    for old in earlier:
        try:
            if (new := read_labels(source, **reading, scale=declared_scale(old, source))).kind == old.kind:
                return new
        except InputError as error:
            errors.append((old.kind, error))
    try:
        new = read_labels(source, **reading)
    except InputError as error:
        raise errors[0][1] if errors else error from None
    if own := [error for kind, error in errors if kind == new.kind]:
        raise own[0]
    return new


def read_like(fit: Posterior, source: Any, **reading: Any) -> Labels:
    """Read labels of the fit's kind and on its scale, in the words in which that was declared."""
    known = [own.labels for own in fit.by_table]
    if len(known) > 1:
        source = read_on_scales(source, known, **reading)
    elif not isinstance(source, Labels):
        scale = (
            None if fit.labels.kind == "rankings" else declared_scale(fit.labels, source) or fit.labels.scale
        )
        like: dict[str, Any] = {"kind": fit.labels.kind, "scale": scale}
        source = read_labels(source, **like | reading)
    fit = view_of(fit, source)
    if source.attributes == (DEFAULT_ATTRIBUTE,) and DEFAULT_ATTRIBUTE not in fit.labels.attributes:
        if len(names := fit.labels.attributes) > 1:
            raise InputError(f"The labels need an attribute column: the run has {name_list(names, 12)}.")
        source = replace(source, attributes=names)
    used = [source.scale[at] for at in np.unique(source.answer)]
    if source.kind != "rankings" and (strays := absent(used, fit.labels.scale)):
        raise InputError(
            f"The answers {name_list(strays)} are not on the run's scale, {name_list(fit.labels.scale, 12)}."
        )
    return source


def view_of(fit: Some, labels: Labels) -> Some:
    """The fit as its table of this kind sees it. Of two, that with these attributes and annotators."""

    def shared(own: Labels) -> tuple[float, ...]:
        return tuple(
            np.isin(positions(getattr(own, f"{name}s"), getattr(labels, f"{name}s")), getattr(own, name))[
                getattr(labels, name)
            ].mean()
            for name in ("attribute", "annotator")
        )

    alike = [own for own in fit.by_table if own.labels.kind == labels.kind]
    if not alike:
        kinds = " and ".join(own.labels.kind for own in fit.by_table)
        raise InputError(f"The run is of {kinds}, and these labels are {labels.kind}.")
    return max(alike, key=lambda own: shared(own.labels))
