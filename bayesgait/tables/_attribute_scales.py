"""A scale for each attribute, as the user or an earlier table declared it."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._labels import DEFAULT_ATTRIBUTE, Kind, Labels, make_labels
from bayesgait.tables._limits import MAX_CLASSES
from bayesgait.tables._reading import DeclaredScale
from bayesgait.tables._scale import Scale, margin_scale, parse_scale, scale_names
from bayesgait.tables._spelling import fold, fold_class
from bayesgait.tables._table import Cells, Mask, map_cells


class StudyScales(dict[Hashable, Iterable[Hashable]]):
    """A whole study's scales by attribute, of which one table may need only some."""


@dataclass(frozen=True)
class Scales:
    """Declared scales: ``named`` by attribute, and ``plain`` for the attributes that are not named."""

    named: Mapping[str, Scale]
    plain: Scale | None

    def of(self, attribute: Hashable) -> Scale | None:
        if str(attribute) in self.named:
            return self.named[str(attribute)]
        return next(
            (scale for name, scale in self.named.items() if fold(name) == fold(attribute)), self.plain
        )

    def groups(self, attributes: Cells) -> Iterator[tuple[Scale | None, Mask]]:
        """Each scale in use, with its rows."""
        scales = list(dict.fromkeys(map(self.of, pd.unique(attributes))))
        codes = map_cells(attributes, lambda name: scales.index(self.of(name)), np.int64)
        yield from ((scale, codes == at) for at, scale in enumerate(scales))

    def of_margins(self) -> "Scales":
        named = {name: margin_scale(scale) for name, scale in self.named.items()}
        return Scales(named, self.plain and margin_scale(self.plain))

    def as_spelt(self, attributes: Cells, answers: Cells) -> "Scales":
        """The scales by their grades, where a table that bayesgait wrote has those in place of words."""
        as_grades = {
            scale: replace(scale, names=scale.grades)
            for scale, rows in self.groups(attributes)
            if scale and scale.worded and (scale.places(answers[rows]) < 0).all()
        }
        return Scales({name: as_grades.get(scale, scale) for name, scale in self.named.items()}, self.plain)

    def check_names(self, attributes: Iterable[Hashable], source: str) -> None:
        """Refuse a scale for an attribute that is not there, if it may have been meant for another."""
        found = {fold(name): name for name in attributes}
        unknown = [name for name in self.named if fold(name) not in found]
        if not unknown:
            return
        listed = name_list(found.values(), 12)
        cause = f"{source}: --scale names {name_list(unknown)}, but the attributes are {listed}."
        if set(found) - set(map(fold, self.named)):
            raise InputError(cause)
        warn(cause)


def parse_scales(kind: str, declared: DeclaredScale | None) -> Scales:
    """Read one scale, or a mapping from attribute to scale in which the key None serves the rest."""
    given: dict[Any, Any] = dict(declared) if isinstance(declared, Mapping) else {None: declared}
    plain = given.pop(None, None)
    if given and kind == "classes":
        raise InputError(
            f"--scale names the attribute {name_list(given, 1)}, but classes have no attributes. "
            "If the answers are ordered grades, pass --kind ratings."
        )
    named = {}
    for name, grades in given.items():
        try:
            named[str(name)] = parse_scale(kind, grades)
        except InputError as error:
            raise InputError(f"For the attribute {str(name)!r}: {error}") from None
    return Scales(named, None if plain is None else parse_scale(kind, plain))


def declared_answers(declared: DeclaredScale | None) -> set[str]:
    """Every answer that any of the scales names, folded. The table's kind need not be known yet."""
    given = declared.values() if isinstance(declared, Mapping) else [declared]
    return {
        fold_class(name) for scale in given if scale is not None for name in scale_names(scale, MAX_CLASSES)
    }


def labels_on_scales(kind: Kind, frame: pd.DataFrame, scales: Scales, skipped: Mapping[str, int]) -> Labels:
    """As `make_labels`, keeping the words in which each scale was declared."""
    names = pd.unique(frame["attribute"]) if "attribute" in frame else [DEFAULT_ATTRIBUTE]
    own = {str(name): scale.grades for name in names if (scale := scales.of(name))}
    labels = make_labels(kind, frame, scales=own, skipped=skipped)
    words = tuple(scale.names if (scale := scales.of(name)) else None for name in labels.attributes)
    if len(set(words)) == 1:
        return replace(labels, declared=words[0])
    return replace(labels, declared_scales=words)
