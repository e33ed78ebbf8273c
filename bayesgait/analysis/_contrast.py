"""``bayesgait.contrast``."""

from collections.abc import Hashable
from typing import Any

from bayesgait.analysis._by_annotators import by_annotators
from bayesgait.analysis._by_formula import by_formula
from bayesgait.analysis._by_group import by_group
from bayesgait.analysis._contrast_result import Contrast
from bayesgait.analysis._formula import lay_out
from bayesgait.analysis._study_table import StudyTable
from bayesgait.api._open import FitOrRun, opened
from bayesgait.core._errors import InputError, warn
from bayesgait.runs._record import interval
from bayesgait.scores._result import ScoreFit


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
) -> Contrast:
    """Compare the scores of groups of items, such as walks after treatment with walks before it.

    A fit shrinks every score towards the common mean, and so would hide part of a real difference. This goes
    back to what the labels say, and shrinks each subject towards their own group instead. The interval allows
    for the uncertainty of the scores, for annotators' tastes and for the variation between subjects. Inputs
    play no part in it.

    Parameters
    ----------
    fit
        A fit of comparisons or ratings, or its run folder.
    items
        A table (path or DataFrame) with a column ``item``. Rows with a blank group are left out.
    by
        Its column of groups. Each group is compared with the baseline.
    formula
        In place of ``by``, the fixed effects of a mixed model, such as ``"arm*visit + age"``.
    subject
        Its column of subjects, where they have several items. By default a column with a name such as person
        or patient, if its values repeat. ``"item"`` makes each item a subject.
    paired
        The same as ``subject``, with a warning if no subject is in both groups.
    baseline
        By default the group called baseline, before, pre, control or placebo (in a formula, also sham), or
        else the first listed. A formula may have a list, with one for each column.
    annotators
        In place of ``items``, a table with a column ``annotator``, to compare its groups ``by`` a column.
    level
        Of the intervals. By default the fit's, which is 0.9 unless it was set.
    """
    baselines = [] if baseline is None else baseline if isinstance(baseline, list) else [baseline]
    if isinstance(by, list | tuple) or (by is None) == (formula is None):
        raise InputError(
            "Give either one column of groups with --by, or a --formula for several, such as 'arm*visit'."
        )
    if (items is None) == (annotators is None):
        raise InputError("Give either --items, or --annotators to compare groups of annotators.")
    if paired is not None and subject is not None:
        raise InputError("--paired and --subject both name the column of subjects. Give one of them.")
    subject = paired if subject is None else subject
    if annotators is not None and (formula is not None or subject is not None):
        raise InputError("Groups of annotators are compared --by one column, with no formula or subjects.")
    if by is not None and len(baselines) > 1:
        raise InputError("--by compares groups with one --baseline.")
    fit = opened(fit)
    if not isinstance(fit, ScoreFit):
        raise InputError("A contrast compares scores, so it needs a run of comparisons or ratings.")
    posterior, base = fit.posterior, baselines[0] if baselines else None
    interval(level := posterior.record.settings.level if level is None else level)
    if annotators is not None:
        found = by_annotators(
            fit, StudyTable.of_annotators(annotators, fit.labels.annotators), by, base, level
        )
    elif formula is not None:
        layout, doubts = lay_out(StudyTable.of_items(items, fit.labels.items), formula, subject, baselines)
        found = by_formula(posterior, layout, level, [*posterior.cautions, *doubts])
    else:
        table, both = StudyTable.of_items(items, fit.labels.items), paired is not None
        found = by_group(posterior, table, by, subject=subject, paired=both, baseline=base, level=level)
    for caution in found.cautions:
        warn(caution)
    return found
