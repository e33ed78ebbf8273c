"""A study's annotators and their links."""

import secrets
import sqlite3
from collections.abc import Iterable

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._labels import DEFAULT_ANNOTATOR
from bayesgait.tables._spelling import fold
from bayesgait.tables._store import Store


def enrol(database: sqlite3.Connection, wanted: Iterable[str]) -> dict[str, str]:
    """Give new annotators a token. Returns everyone's name by its folded form, so "Ann" is "ann"."""
    names = {fold(name): name for (name,) in database.execute("SELECT name FROM annotators")}
    for name in dict.fromkeys(wanted) or ([] if names else [DEFAULT_ANNOTATOR]):
        if fold(name) not in names:
            names[fold(name)] = name
            database.execute("INSERT INTO annotators VALUES (?, ?, 0)", [name, secrets.token_hex(16)])
    return names


def revoke_link(store: Store, wanted: str, *, remove: bool) -> str:
    """Give an annotator a new link or, with ``remove``, none. Their answers stay. Returns their name."""
    names = {fold(name): name for name, *_ in roster(store)}
    if (name := names.get(fold(wanted))) is None:
        raise InputError(f"{wanted!r} has no link. These do: {name_list(names.values(), 20) or 'nobody'}.")
    with store.transaction(write=True) as database:
        database.execute(
            "UPDATE annotators SET token = ?, removed = ? WHERE name = ?",
            [secrets.token_hex(16), remove, name],
        )
    return name


def roster(store: Store) -> list[tuple[str, str, int, int]]:
    """Each present annotator's name, token, questions answered and questions in all."""
    with store.transaction() as database:
        return database.execute(
            "SELECT name, token, count(CASE WHEN state = 'answered' THEN 1 END), count(id) "
            "FROM annotators LEFT JOIN turns ON annotator = name "
            "WHERE NOT removed GROUP BY name ORDER BY name"
        ).fetchall()
