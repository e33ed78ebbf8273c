"""Scores and classes with honest uncertainty, from several people's noisy judgements.

Names load on first use, so importing the package does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayesgait._version import __version__
from bayesgait.core._errors import BayesgaitWarning, FitError, InputError

if TYPE_CHECKING:
    from bayesgait import encoders as encoders
    from bayesgait import models as models
    from bayesgait import plots as plots
    from bayesgait import simulate as simulate
    from bayesgait.active._learner import Learner as Learner
    from bayesgait.active._suggest import suggest as suggest
    from bayesgait.analysis._compare import compare as compare
    from bayesgait.analysis._contrast import contrast as contrast
    from bayesgait.analysis._cross_validate import cross_validate as cross_validate
    from bayesgait.analysis._evaluate import evaluate as evaluate
    from bayesgait.analysis._explain import explain as explain
    from bayesgait.analysis._plan import plan as plan
    from bayesgait.analysis._reliability import reliability as reliability
    from bayesgait.api._fit import fit as fit
    from bayesgait.api._load import load as load
    from bayesgait.classes._result import ClassFit as ClassFit
    from bayesgait.core._labels import Labels as Labels
    from bayesgait.inputs._features import read_features as read_features
    from bayesgait.inputs.poses._read import read_poses as read_poses
    from bayesgait.inputs.silhouettes._read import read_silhouettes as read_silhouettes
    from bayesgait.report._check import check as check
    from bayesgait.scores._result import ScoreFit as ScoreFit
    from bayesgait.tables._read_labels import read_labels as read_labels
    from bayesgait.video._extract import extract as extract
    from bayesgait.video._measure import measure as measure

_HOMES = {
    "extract": "video._extract",
    "Labels": "core._labels",
    "read_labels": "tables._read_labels",
    "read_silhouettes": "inputs.silhouettes._read",
    "fit": "api._fit",
    "load": "api._load",
    "ScoreFit": "scores._result",
    "ClassFit": "classes._result",
    "evaluate": "analysis._evaluate",
    "check": "report._check",
    "compare": "analysis._compare",
    "contrast": "analysis._contrast",
    "reliability": "analysis._reliability",
    "plan": "analysis._plan",
    "read_poses": "inputs.poses._read",
    "read_features": "inputs._features",
    "measure": "video._measure",
    "explain": "analysis._explain",
    "cross_validate": "analysis._cross_validate",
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
