"""The flags that say how to read a table of labels, shared by every command that reads one."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer


def _text(flag: str, metavar: str, help: str) -> Any:
    return Annotated[str | None, typer.Option(flag, metavar=metavar, help=help)]


_OPTIONS = {
    "kind": _text("--kind", "KIND", "comparisons, ratings or classes. [default: told by the columns]"),
    "scale": _text("--scale", "GRADES", "The possible answers, lowest first."),
}


def with_table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the reading flags to a command; those given reach its parameter ``reading`` as keywords."""

    @functools.wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        flags = {name: kwargs.pop(name, None) for name in _OPTIONS}
        command(*args, reading={name: value for name, value in flags.items() if value}, **kwargs)

    signature = inspect.signature(command, eval_str=True)
    parameters = [parameter for name, parameter in signature.parameters.items() if name != "reading"]
    parameters += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in _OPTIONS.items()
    ]
    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
