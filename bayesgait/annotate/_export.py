"""A store's answers as a table of labels."""

import re
from pathlib import Path

from bayesgait.core._errors import InputError
from bayesgait.core._labels import ANSWER_COLUMN
from bayesgait.tables._spelling import fold
from bayesgait.tables._store import CANNOT_JUDGE, Store, Study, is_store
from bayesgait.tables._write import write_table

_NUMBERED = re.compile(r"([+-]?\d+(?:\.\d+)?)(?:$|[\s:=.()-]+[^\W\d])")


def export(store: Store, path: Path, overwrite: bool) -> tuple[int, list[str]]:
    """Write the grades that were pressed. Returns their count, and the flags that read the file."""
    if is_store(path):
        raise InputError(f"{path} is a database, and --export never replaces one.")
    answers, study = store.answers(), store.study
    column, flags = ANSWER_COLUMN[study.kind], []
    declined = answers[column].isna()
    if study.kind != "classes":
        written = {name: _as_written(study, name) for name in study.attributes}
        answers[column] = [written[name].get(grade) for name, grade in answers[["attribute", column]].values]
        for name, grades in written.items():
            listed = (";" if any("," in grade for grade in grades.values()) else ",").join(grades.values())
            flags.append(f"--scale={name}={listed}" if study.scales else f"--scale={listed}")
        if len({(fold(name), *grades) for name, grades in written.items()}) > len(set(map(fold, written))):
            flags.append("--keep-case")  # An earlier format allowed "Limp" and "limp", on two scales.
    if declined.any():
        answers.loc[declined, column] = CANNOT_JUDGE
        flags += ["--missing", CANNOT_JUDGE]
    write_table(answers, path, overwrite=overwrite)
    return len(answers), list(dict.fromkeys(flags))


def _as_written(study: Study, attribute: str) -> dict[str, str]:
    """A rating such as "2 mild" is written as 2, if each grade has a number of its own."""
    grades = study.grades_of(attribute)
    numbers = [match[1] for grade in grades if (match := _NUMBERED.match(grade))]
    numbered = study.kind == "ratings" and len(set(map(float, numbers))) == len(grades)
    return dict(zip(grades, numbers if numbered else grades, strict=True))
