"""What a release made public is still there: names, arguments, commands, flags and settings.

To pin a new release, run this file as a script with the release's number. Never remake an existing list.
"""

import dataclasses
import inspect
import sys
from importlib import import_module
from pathlib import Path

import pytest
import typer
from pydantic import BaseModel

HERE = Path(__file__).parent
MODULES = ["bayesgait", *(f"bayesgait.{name}" for name in ("models", "encoders", "plots", "simulate"))]


def arguments(name, function):
    """A new argument may be added, but only with a default."""
    for place, argument in enumerate(inspect.signature(function).parameters.values()):
        if argument.name == "self":
            continue
        yield f"{name}({argument.name})"
        if argument.kind is argument.POSITIONAL_OR_KEYWORD:
            yield f"{name}({argument.name}) is at position {place}"
        if argument.default is not argument.empty:
            yield f"{name}({argument.name}) is optional"


def members(name, kind):
    own = [base for base in kind.__mro__ if base.__module__.startswith("bayesgait")]
    if dataclasses.is_dataclass(kind):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(kind) if field.name[0] != "_")
    for member in {member for base in own for member in vars(base) if member[0] != "_"}:
        yield f"{name}.{member}"
        if inspect.isroutine(value := getattr(kind, member)):
            yield from arguments(f"{name}.{member}", value)


def python_names():
    from bayesgait.report._check import Checks

    for module in map(import_module, MODULES):
        for short in module.__all__:
            name, value = f"{module.__name__}.{short}", getattr(module, short)
            yield name
            if inspect.isfunction(value):
                yield from arguments(name, value)
            elif inspect.isclass(value) and not issubclass(value, Exception):
                yield from members(name, value)
                if not short.endswith("Fit"):  # Fits come from `fit` and `load`.
                    yield from arguments(name, value.__init__)
    yield from members("bayesgait.check()", Checks)


def commands():
    from bayesgait.cli._app import app

    for name, command in typer.main.get_command(app).commands.items():
        yield f"bayesgait {name}"
        positional = [option for option in command.params if option.param_type_name == "argument"]
        yield from (f"bayesgait {name} argument {place}" for place in range(len(positional)))
        for option in command.params:
            for flag in [] if option in positional else [*option.opts, *option.secondary_opts]:
                yield f"bayesgait {name} {flag}"
                if not option.required:
                    yield f"bayesgait {name} {flag} is optional"


def settings(section, prefix="setting "):
    for name, value in section:
        yield from settings(value, f"{prefix}{name}.") if isinstance(value, BaseModel) else [prefix + name]


def surface():
    from bayesgait.core._settings import Settings

    return {*python_names(), *commands(), *settings(Settings())}


@pytest.mark.parametrize("pinned", sorted(HERE.glob("surface_*.txt")), ids=lambda path: path.stem)
def test_nothing_public_has_gone(pinned):
    promised, found = set(pinned.read_text(encoding="utf-8").splitlines()), surface()
    assert len(promised) > 500
    assert sorted(promised - found) == []
    old_callables = {line.split("(")[0] for line in promised}
    added = [line for line in found - promised if line.endswith(")") and line.split("(")[0] in old_callables]
    assert [line for line in added if f"{line} is optional" not in found and "check()" not in line] == []


if __name__ == "__main__":
    with open(HERE / f"surface_{sys.argv[1]}.txt", "x", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in sorted(surface()))
