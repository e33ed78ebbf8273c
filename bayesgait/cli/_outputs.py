"""The tables that a command writes."""

from pathlib import Path
from typing import TYPE_CHECKING

from bayesgait.cli._flags import flag_name
from bayesgait.core._errors import InputError

if TYPE_CHECKING:
    import pandas as pd


class Outputs:
    """Files by the keywords of their options, and None for those not wanted. They are checked at once."""

    def __init__(self, overwrite: bool, **paths: Path | None) -> None:
        from bayesgait.tables._write import check_writable

        self._overwrite = overwrite
        self._paths = {name: path for name, path in paths.items() if path is not None}
        names: dict[Path, str] = {}
        for name, path in self._paths.items():
            if (other := names.setdefault(path.resolve(), name)) != name:
                raise InputError(
                    f"{flag_name(other)} and {flag_name(name)} name the same file, and need a file each."
                )
            check_writable(path, overwrite)

    def write(self, **tables: "pd.DataFrame") -> None:
        """Write those of the tables that are wanted."""
        from bayesgait.tables._write import write_table

        for name, table in tables.items():
            if name in self._paths:
                write_table(table, self._paths[name], overwrite=self._overwrite)
