"""Giving one group of flags to several commands."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from typer import Option

Command = Callable[..., None]
Flag = tuple[Any, Any]
"""A parameter's annotation and its default."""


def flag(name: str, kind: Any, metavar: str | None, help: str) -> Flag:
    """An optional flag such as ``--fps``, or a switch if ``kind`` is bool."""
    if kind is bool:
        return Annotated[bool, Option(name, help=help)], False
    return Annotated[kind | None, Option(name, metavar=metavar, help=help)], None


def with_flags(
    command: Command, target: str, flags: Mapping[str, Flag], gather: Callable[[dict[str, Any]], Any]
) -> Command:
    """Add flags to a command, whose parameter ``target`` gets ``gather`` of those that were given, by name.

    A command that has a parameter of a flag's name keeps it, and ``gather`` sees that too.
    """
    signature = inspect.signature(command, eval_str=True)
    own = {name: parameter for name, parameter in signature.parameters.items() if name != target}
    added = [name for name in flags if name not in own]

    @functools.wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        values = {name: kwargs.pop(name, None) if name in added else kwargs.get(name) for name in flags}
        given = {name: value for name, value in values.items() if value is not None and value is not False}
        command(*args, **kwargs, **{target: gather(given)})

    for name in added:
        annotation, default = flags[name]
        own[name] = inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
        )
    run.__signature__ = signature.replace(parameters=list(own.values()))  # type: ignore[attr-defined]
    run.__annotations__ = {name: parameter.annotation for name, parameter in own.items()}
    return run
