"""Options and arguments that are declared once, and reach a command as keywords."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from typer import Argument, Option

from bayesgait.core._errors import InputError

Command = Callable[..., None]


@dataclass(frozen=True)
class Flag:
    """An option. ``parse`` turns what was typed into the keyword's value; ``name`` is for another name."""

    kind: Any
    metavar: str | None
    help: str
    _: KW_ONLY
    parse: Callable[[Any], Any] = lambda value: value
    name: str | None = None
    default: Any = None
    min: float | None = None
    max: float | None = None
    required: bool = False
    positional: bool = False

    def parameter(self, keyword: str) -> inspect.Parameter:
        """The option as typer expects to find it in a command's signature."""
        name = self.name or flag_name(keyword)
        make: Callable[..., Any] = Argument if self.positional else functools.partial(Option, name)
        option = make(metavar=self.metavar, help=self.help, min=self.min, max=self.max)
        annotation = Annotated[self.kind | None, option]  # type: ignore[name-defined]
        default = inspect.Parameter.empty if self.required else self.default
        return inspect.Parameter(
            keyword, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
        )


@dataclass(frozen=True)
class Group:
    """Flags that reach a command as one argument, which ``gather`` makes of those that were given."""

    flags: Mapping[str, Flag]
    gather: Callable[..., Any] = dict


def argument(kind: Any, metavar: str | None, help: str, *, required: bool = True) -> Flag:
    return Flag(kind, metavar, help, required=required, positional=True)


def switch(help: str, **more: Any) -> Flag:
    return Flag(bool, None, help, default=False, **more)


def repeated(metavar: str, help: str, **more: Any) -> Flag:
    return Flag(list[str], metavar, f"{help} May be repeated.", **more)


def with_flags(**declared: Flag | Group) -> Callable[[Command], Command]:
    """Give a command its options. A flag left at its default is not passed, so the callee's default holds."""
    groups = {name: group for name, group in declared.items() if isinstance(group, Group)}
    plain = {name: flag for name, flag in declared.items() if isinstance(flag, Flag)}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**values: Any) -> None:
            gathered = {name: group.gather(**_take(group.flags, values)) for name, group in groups.items()}
            command(**_take(plain, values), **gathered)

        parameters = []
        for name, entry in declared.items():
            flags = entry.flags if isinstance(entry, Group) else {name: entry}
            parameters += [flag.parameter(keyword) for keyword, flag in flags.items()]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _take(flags: Mapping[str, Flag], values: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given, parsed."""
    given = [name for name, flag in flags.items() if values[name] not in (flag.default, [])]
    return {name: flags[name].parse(values[name]) for name in given}


def flag_name(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


def split_list(text: str) -> list[str]:
    """The parts of a comma-separated option."""
    return [part.strip() for part in text.split(",") if part.strip()]


def split_pairs(option: str, entries: Iterable[str]) -> dict[str, str]:
    """A repeated ``KEY=VALUE`` option. A bare key is its own value."""
    pairs: dict[str, str] = {}
    for entry in entries:
        name, equals, value = (part.strip() for part in entry.partition("="))
        if not name or name in pairs:
            raise InputError(
                f"{option} {entry!r}: the part before '=' must be there, and be given only once."
            )
        pairs[name] = value if equals else name
    return pairs
