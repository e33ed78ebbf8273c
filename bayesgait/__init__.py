"""Scores and classes with honest uncertainty, from several people's noisy judgements.

Names load on first use, so importing the package does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayesgait._errors import BayesgaitWarning, FitError, InputError
from bayesgait._version import __version__

if TYPE_CHECKING:
    from bayesgait import encoders as encoders
    from bayesgait import models as models
    from bayesgait import plots as plots
    from bayesgait import simulate as simulate
    from bayesgait.active._learner import Learner as Learner
    from bayesgait.active._suggest import suggest as suggest
    from bayesgait.api._fit import fit as fit
    from bayesgait.api._load import load as load
    from bayesgait.checks._check import check as check
    from bayesgait.checks._compare import compare as compare
    from bayesgait.checks._contrast import contrast as contrast
    from bayesgait.checks._evaluate import evaluate as evaluate
    from bayesgait.data._labels import Labels as Labels
    from bayesgait.data._read_labels import read_labels as read_labels
    from bayesgait.data._silhouettes import read_silhouettes as read_silhouettes
    from bayesgait.results._class_fit import ClassFit as ClassFit
    from bayesgait.results._score_fit import ScoreFit as ScoreFit

_HOMES = {
    "Labels": "data._labels",
    "read_labels": "data._read_labels",
    "read_silhouettes": "data._silhouettes",
    "fit": "api._fit",
    "load": "api._load",
    "ScoreFit": "results._score_fit",
    "ClassFit": "results._class_fit",
    "evaluate": "checks._evaluate",
    "check": "checks._check",
    "compare": "checks._compare",
    "contrast": "checks._contrast",
    "suggest": "active._suggest",
    "Learner": "active._learner",
}
_MODULES = ("encoders", "models", "plots", "simulate")

__all__ = ["BayesgaitWarning", "FitError", "InputError", "__version__", *_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"bayesgait.{_HOMES[name]}"), name)
    if name in _MODULES:
        return import_module(f"bayesgait.{name}")
    raise AttributeError(f"module 'bayesgait' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
