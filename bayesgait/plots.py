"""Plots of fits and checks. Each draws on the matplotlib axes ``ax``, or on new ones, and returns them."""

from bayesgait.report._check_plots import calibration, camps, confusion, grade_use, shared_errors
from bayesgait.report._contrast_plots import before_and_after
from bayesgait.report._explain_plots import associations
from bayesgait.report._fit_plots import (
    annotators,
    boundaries,
    gold_calibration,
    label_means,
    label_sds,
    response_curves,
    scores,
    trace,
)

__all__ = [
    "annotators",
    "associations",
    "before_and_after",
    "boundaries",
    "calibration",
    "camps",
    "confusion",
    "gold_calibration",
    "grade_use",
    "label_means",
    "label_sds",
    "response_curves",
    "scores",
    "shared_errors",
    "trace",
]
