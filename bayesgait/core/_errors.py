"""The errors and the warning that users see."""

import warnings
from collections.abc import Iterable
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """The input cannot be used. The message names the cause; the command line exits with 2."""


class FitError(RuntimeError):
    """A fit failed on valid input, or its result could not be written; the command line exits with 1."""


class BayesgaitWarning(UserWarning):
    """Something that a user should know about a result."""


def warn(message: str) -> None:
    warnings.warn(message, BayesgaitWarning, stacklevel=3)


def name_list(names: Iterable[object], limit: int = 5) -> str:
    """List the first few names for a message: ``'a', 'b' and 7 more``."""
    shown = [repr(str(name)) for name in names]
    rest = len(shown) - limit
    return ", ".join(shown[:limit]) + (f" and {rest:,} more" if rest > 0 else "")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs the '{extra}' extra ({module} is missing). "
            f'In the bayesgait checkout, run: pip install ".[{extra}]"'
        ) from error
