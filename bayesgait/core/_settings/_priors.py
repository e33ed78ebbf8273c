"""Priors as text, such as ``HalfNormal(1)``, so that a recipe can give them and a run can store them."""

import re
from typing import Any

_OF_POSITIVES = {"LogNormal": 2, "HalfNormal": 1, "HalfCauchy": 1, "Exponential": 1, "Gamma": 2}
_FORM = re.compile(r"\s*(\w+)\s*\(([^()]*)\)\s*")
_HELP = (
    "a prior is LogNormal(mu, sigma), HalfNormal(sd), HalfCauchy(scale), Exponential(rate) or "
    "Gamma(shape, rate); or for an effect, Normal(0, sd)"
)


def prior_text(prior: Any) -> str:
    """Of one of Pyro's distributions. Parameters that are not single numbers are left out."""
    values = [getattr(prior, name, None) for name in prior.arg_constraints]
    numbers = [f"{float(own):.4g}" for own in values if own is not None and own.numel() == 1]
    return f"{type(prior).__name__}({', '.join(numbers)})"


def parse_prior(text: str) -> tuple[str, list[float]]:
    """The family, as Pyro names it, and its parameters."""
    families = _OF_POSITIVES | {"Normal": 2}
    found = _FORM.fullmatch(text)
    family = found and {name.lower(): name for name in families}.get(found[1].lower())
    if not found or not family:
        raise ValueError(_HELP)
    numbers = [float(own) for own in found[2].split(",")]
    scales = numbers[family in ("Normal", "LogNormal") :]
    usable = all(own > 0 for own in scales) and all(abs(own) < 1e6 for own in numbers)
    if len(numbers) != families[family] or not usable or (family == "Normal" and numbers[0]):
        raise ValueError(_HELP)
    return family, numbers


def checked_prior(given: Any) -> str:
    family, numbers = parse_prior(prior_text(given) if hasattr(given, "arg_constraints") else str(given))
    return f"{family}({', '.join(f'{own:g}' for own in numbers)})"
