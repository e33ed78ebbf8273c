"""The files that a command writes."""

from pathlib import Path
from typing import TYPE_CHECKING

from bayesgait.cli._flags import Flag, Group, flag_name, switch
from bayesgait.core._errors import InputError

if TYPE_CHECKING:
    import pandas as pd

OVERWRITE = switch("Replace earlier output.")


class Outputs:
    """The files that are wanted, by the keywords of their options. They are checked before any work."""

    def __init__(self, overwrite: bool = False, **paths: Path) -> None:
        from bayesgait.tables._write import check_writable

        self.overwrite, self.paths = overwrite, paths
        names: dict[Path, str] = {}
        for name, path in paths.items():
            if (other := names.setdefault(path.resolve(), name)) != name:
                raise InputError(
                    f"{flag_name(other)} and {flag_name(name)} name the same file, and need a file each."
                )
            check_writable(path, overwrite)

    def write(self, **tables: "pd.DataFrame") -> None:
        """Write those of the tables that are wanted."""
        from bayesgait.tables._write import write_table

        for name, table in tables.items():
            if name in self.paths:
                write_table(table, self.paths[name], overwrite=self.overwrite)


def writes(**files: str | Flag) -> Group:
    """The options that give a command its `Outputs`. A table that may be left out needs only its help."""
    flags = {name: Flag(Path, "FILE.csv", f) if isinstance(f, str) else f for name, f in files.items()}
    return Group(flags | {"overwrite": OVERWRITE}, Outputs)
