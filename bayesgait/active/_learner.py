"""``bayesgait.Learner``."""

import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from bayesgait.active._request import known_kind, read_request
from bayesgait.active._round import plan_round
from bayesgait.active._state import read_state, write_state
from bayesgait.api._fit import fit
from bayesgait.core._errors import InputError, name_list
from bayesgait.core._ids import Ids, absent
from bayesgait.core._labels import Labels
from bayesgait.core._progress import Progress, silent
from bayesgait.core._settings import Config, read_settings
from bayesgait.inputs._sources import read_inputs
from bayesgait.runs._fit import Fit
from bayesgait.tables._attribute_scales import Scales, StudyScales, labels_on_scales, parse_scales
from bayesgait.tables._layout import NoAnswersError
from bayesgait.tables._read_labels import read_labels
from bayesgait.tables._reading import DeclaredScale
from bayesgait.tables._spelling import fold


class Learner:
    """Ask and tell: :func:`suggest` and :func:`fit` in a loop, each fit continuing from the last.

    Parameters
    ----------
    kind
        ``comparisons``, ``ratings`` or ``classes``.
    scale
        The possible answers, as in :func:`read_labels`: one scale, or a mapping with one for each
        attribute. The first few answers would not show them all.
    labels
        Answers that are already in hand.
    items, within, annotators, attributes, method, state
        As in :func:`suggest`. Items, annotators and attributes default to those of the inputs and answers.
    silhouettes, poses, features, kernel, views, item_depth
        As in :func:`suggest`.
    config, seed, device, progress
        As in :func:`fit`.

    Examples
    --------
    >>> learner = Learner("comparisons", scale="-3..3", items=walks, annotators=["ann", "bo"])
    >>> questions = learner.ask(50)
    >>> learner.tell(questions.assign(label=answers))
    >>> learner.fit().scores()
    """

    def __init__(
        self,
        kind: str,
        *,
        scale: DeclaredScale,
        labels: Any = None,
        items: Any = None,
        within: Hashable | None = None,
        annotators: Iterable[Hashable] | None = None,
        attributes: Iterable[Hashable] | None = None,
        method: str = "information",
        state: str | os.PathLike[str] | None = None,
        silhouettes: Any = None,
        poses: Any = None,
        features: Any = None,
        kernel: Any = None,
        views: Sequence[str] | None = None,
        item_depth: int | None = None,
        config: Config | None = None,
        seed: int | None = None,
        device: str = "auto",
        progress: Progress = silent,
    ) -> None:
        known_kind(kind)
        self._kind, self._scales = kind, parse_scales(kind, scale)
        self._path, self._state = state, read_state(state)
        self._seed = read_settings(config, {"seed": seed}).seed
        running: dict[str, Any] = {"device": device, "progress": progress}
        self._inputs = inputs = read_inputs(
            silhouettes=silhouettes,
            poses=poses,
            features=features,
            kernel=kernel,
            views=views,
            item_depth=item_depth,
            progress=progress,
        )
        given: dict[str, Any] = {} if inputs is None else {inputs.kind: inputs}
        self._refit: Callable[..., Fit] = partial(
            fit, config=config, seed=seed, views=views, **given, **running
        )
        if attributes is None and self._scales.plain is None and self._scales.named:
            attributes = list(self._scales.named)
        wanted = {"items": items, "annotators": annotators, "attributes": attributes}
        self._wanted: dict[str, Any] = {name: _kept(value) for name, value in wanted.items()}
        self._wanted |= {"kind": kind, "method": method, "within": within, "sources": given, **running}
        self._labels: Labels | None = None
        self._fit: Fit | None = None
        if labels is not None:
            with suppress(NoAnswersError):  # A study may start from a table that nobody has filled in.
                self.tell(labels)
        # Mistakes in the options show now, before any fit.
        _check_scales(read_request(self._labels, None, **self._wanted).attributes, self._scales)

    def __repr__(self) -> str:
        return f"<Learner: {len(self._labels or ()):,} {self._kind}>"

    @property
    def labels(self) -> Labels | None:
        """All the answers so far. Save ``labels.to_frame()`` to carry on another day."""
        return self._labels

    def ask(
        self, count: int, *, annotators: Iterable[Hashable] | None = None, per_annotator: int | None = None
    ) -> pd.DataFrame:
        """The next questions, as :func:`suggest` gives them. ``annotators`` are those available this time."""
        labels = self._labels
        # Until two items have answers, and two answers differ, there is nothing for a model to tell apart.
        enough = labels is not None and len(labels.items) > 1 and labels.answer.min() < labels.answer.max()
        wanted: dict[str, Any] = self._wanted | ({} if annotators is None else {"annotators": annotators})
        request = read_request(labels, self.fit() if enough else None, **wanted)
        table, state = plan_round(
            request, self._state, count=count, per_annotator=per_annotator, seed=self._seed
        )
        if self._path is not None:
            write_state(state, self._path)
        self._state = state
        return table

    def tell(self, answers: Any) -> None:
        """Add new answers: a table of labels, such as ``ask``'s filled in. Blank rows are passed over.

        A table that is refused adds nothing.
        """
        new = self._read(answers)
        if new.kind != self._kind:
            raise InputError(f"This learner takes {self._kind}, and these labels are {new.kind}.")
        if self._inputs is not None and (missing := absent(new.items, self._inputs.items)):
            raise InputError(f"The items {name_list(missing)} are missing from the {self._inputs.kind}.")
        scales = self._scales
        if isinstance(answers, Labels) and new.declared_scales:  # They were read on scales of their own.
            declared = zip(map(str, new.attributes), new.declared_scales, strict=True)
            own = {name: words for name, words in declared if words}
            scales = replace(scales, named={**parse_scales(new.kind, own).named, **scales.named})
        _check_scales(new.attributes, scales)
        tables, sided = [new.to_frame()], new.sided
        if (old := self._labels) is not None:
            people = _respelt(new.annotators, old.annotators)
            topics = _respelt(new.attributes, old.attributes)
            tables = [old.to_frame(), replace(new, annotators=people, attributes=topics).to_frame()]
            sided = sided and old.sided
        whole = pd.concat(tables, join="inner", ignore_index=True)
        self._labels = replace(labels_on_scales(new.kind, whole, scales, {}), sided=sided)
        self._scales = scales

    def fit(self) -> Any:
        """The ScoreFit or ClassFit of all the answers so far. It is refitted only when there are new ones."""
        if self._labels is None:
            raise InputError("There is nothing to fit yet: tell the learner some answers.")
        if self._fit is None or len(self._fit.labels) != len(self._labels):
            self._fit = self._refit(self._labels, start=self._fit)
        return self._fit

    def _read(self, answers: Any) -> Labels:
        named, plain = self._scales.named, self._scales.plain

        def read(shared: Ids | None) -> Labels:
            own = StudyScales({name: scale.names for name, scale in named.items()})
            if shared is not None:
                own[None] = shared
            return read_labels(answers, kind=self._kind, scale=own if named else shared)

        try:
            return read(plain.names if plain else None)
        except InputError:
            # A saved table has grades where the scale has words, and the two cannot be confused.
            if plain and plain.worded:
                with suppress(InputError):
                    return read(plain.grades)
            raise


def _check_scales(attributes: Ids, scales: Scales) -> None:
    if missing := [name for name in attributes if scales.of(name) is None]:
        raise InputError(f"The scale has no entry for the attributes {name_list(missing)}.")


def _kept(value: Any) -> Any:
    """A copy that can be read every round, whatever the caller does with theirs."""
    if isinstance(value, pd.DataFrame):
        return value.copy()
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else value


def _respelt(names: Sequence[Hashable], known: Sequence[Hashable]) -> tuple[Hashable, ...]:
    """Within one table "Ann" is "ann", and so she is across tables."""
    usual = {fold(name): name for name in known}
    return tuple(name if name in known else usual.get(fold(name), name) for name in names)
