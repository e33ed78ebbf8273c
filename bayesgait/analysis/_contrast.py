"""``bayesgait.contrast``."""

from collections.abc import Hashable
from typing import Any

from bayesgait.analysis._by_annotators import by_annotators
from bayesgait.analysis._by_items import by_formula, by_group
from bayesgait.analysis._contrast_result import Contrast
from bayesgait.api._fit import listed
from bayesgait.api._load import FitOrRun, opened
from bayesgait.api._refit import redesigned, with_design
from bayesgait.core._errors import InputError, warn
from bayesgait.core._progress import Progress, silent
from bayesgait.runs._record import interval
from bayesgait.scores._result import ScoreFit

_ONE_OR_THE_OTHER = (
    "Give either one column of groups with --by, or a --formula for several, such as 'arm*visit'."
)


def contrast(
    fit: FitOrRun,
    items: Any = None,
    *,
    by: str | None = None,
    formula: str | None = None,
    subject: str | None = None,
    paired: str | None = None,
    baseline: Hashable | list[Hashable] | None = None,
    annotators: Any = None,
    level: float | None = None,
    progress: Progress = silent,
) -> Contrast:
    """Compare the scores of groups of items, such as walks after treatment with walks before it.

    The effects are those of the study model, with subjects, visits and annotators in it, and without inputs.
    If the run was fitted with this design they are read from its draws, and otherwise it is fitted again.

    Parameters
    ----------
    fit
        A fit of comparisons or ratings, or its run folder.
    items
        A table (path or DataFrame) with a column ``item``. By default the run's own.
    by
        Its column of groups. Each group is compared with the baseline.
    formula
        In place of ``by``, a formula such as ``"arm*visit + age"``. By default the run's own.
    subject
        Its column of subjects, where they have several items. By default a column with a name such as person
        or patient, if its values repeat. ``"item"`` makes each item a subject.
    paired
        The same as ``subject``, with a warning if no subject is in both groups.
    baseline
        By default the group called baseline, before, pre, control, placebo or sham, or else
        the first listed. A formula may have a list, with one for each column.
    annotators
        In place of ``items``, a table with a column ``annotator``, to compare its groups ``by`` a column.
    level
        Of the intervals. By default the fit's, which is 0.9 unless it was set.
    """
    baselines = listed(baseline)
    if isinstance(by, list | tuple) or (by is not None and formula is not None):
        raise InputError(_ONE_OR_THE_OTHER)
    if items is not None and annotators is not None:
        raise InputError("Give either --items, or --annotators to compare groups of annotators.")
    if paired is not None and subject is not None:
        raise InputError("--paired and --subject both name the column of subjects. Give one of them.")
    subject = paired if subject is None else subject
    if annotators is not None and (by is None or subject is not None):
        raise InputError("Groups of annotators are compared --by one column, with no formula or subjects.")
    if by is not None and len(baselines) > 1:
        raise InputError("--by compares groups with one --baseline.")
    fit = opened(fit)
    if not isinstance(fit, ScoreFit):
        raise InputError("A contrast compares scores, so it needs a run of comparisons or ratings.")
    posterior = fit.posterior
    interval(level := posterior.record.settings.level if level is None else level)
    if by is None and formula is None and posterior.study.formula is None:
        raise InputError(_ONE_OR_THE_OTHER)
    if annotators is not None and by is not None:
        found = by_annotators(fit, annotators, by, baselines, level)
    else:
        if by is not None and by in (subject, "item"):
            raise InputError(f"The column of groups, {by!r}, cannot also be the items or the subjects.")
        formula = formula if by is None else f"C(`{by}`)"
        study = redesigned(posterior.study, items, formula=formula, subject=subject, baselines=baselines)
        if by is not None and (source := study.layout.variables[by].source) != "item":
            raise InputError(
                f"{by!r} is a column of the {source}s, and --by compares groups of items. Use --formula."
            )
        posterior = with_design(posterior, study, progress)
        found = by_formula(posterior, level) if by is None else by_group(posterior, by, level)
        if paired is not None and by is not None and not found.differences["paired"].all():
            warn(f"No {paired!r} is in both groups, so the groups' subjects are compared unpaired.")
    for caution in found.cautions:
        warn(caution)
    return found
