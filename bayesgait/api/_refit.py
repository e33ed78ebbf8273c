"""A stored study, fitted again with other blocks. Every analysis is then a summary of the draws."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from bayesgait.core._progress import Progress, silent
from bayesgait.core._runtime import Runtime, isolated
from bayesgait.encoders._build import build_encoder
from bayesgait.inputs._base import Inputs
from bayesgait.runs._job import Job
from bayesgait.scores._pipeline import fit_scores
from bayesgait.scores._posterior import ScorePosterior
from bayesgait.scores.study._read import described_items, read_study
from bayesgait.scores.study._study import Study
from bayesgait.scores.study._variables import column_named


def with_design(posterior: ScorePosterior, study: Study, progress: Progress) -> ScorePosterior:
    """The posterior under a :func:`redesigned` study, from the labels alone. It may be the run's own."""
    known = posterior.labels_alone or posterior
    if known.regression is None and known.draw_count > 1 and _same_design(study, posterior.study):
        return known
    return refit(posterior, study, progress=progress)


def redesigned(
    before: Study,
    items: Any = None,
    *,
    formula: str | None = None,
    subject: str | None = None,
    baselines: Sequence[Hashable] = (),
) -> Study:
    """What is not given is as before. A new table of items keeps the subjects' column, if it has it."""
    if subject is None and items is None:
        subject = before.subject or "item"
    elif subject is None and before.subject is not None:
        subject = column_named(described_items(items), before.subject)
    return read_study(
        before.tables,
        before.items if items is None else items,
        before.annotators,
        subject=subject,
        formula=formula or before.formula,
        baselines=baselines or (before.baselines if formula is None else ()),
    )


def _same_design(one: Study, other: Study) -> bool:
    if (one.subject, one.layout.groups) != (other.subject, other.layout.groups):
        return False
    names = [(own.layout.effects.names, own.layout.shifts.names) for own in (one, other)]
    return names[0] == names[1] and one.layout.described.equals(other.layout.described)


def refit(
    posterior: ScorePosterior, study: Study, inputs: Inputs | None = None, progress: Progress = silent
) -> ScorePosterior:
    """With the run's own model and settings, on the CPU."""
    settings = posterior.record.settings
    if settings.engine == "paper":
        settings, model = settings.model_copy(update={"engine": "auto"}), None
    else:
        model = posterior.model_for("Fitting the study again")
    # Under another formula, a site of effects stands for other terms.
    fixed, before, after = dict(posterior.conditioned), posterior.study.layout, study.layout
    if before.effects.names != after.effects.names:
        fixed.pop("coefficient", None)
    if before.shifts.names != after.shifts.names:
        fixed.pop("shift_coefficient", None)
    with isolated(settings.seed):
        encoder = posterior.record.inputs.encoder if inputs and posterior.record.inputs else None
        if encoder is not None and settings.encoder.train:  # The run's own has learned from all its labels.
            encoder = build_encoder(settings.encoder)
        job = Job(study.labels, settings, Runtime(progress=progress), inputs, model, encoder=encoder)
        return fit_scores(replace(job, study=study, conditioned=fixed, again=True)).posterior
