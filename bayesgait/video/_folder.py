"""Adding a video's passes to a folder that other commands may be adding to as well."""

import os
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from pathlib import Path

import pandas as pd

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._files import locked, write_file
from bayesgait.tables._write import check_writable, write_table
from bayesgait.video._index import INDEX, Recipe, Row, read_index

_POSES = "pass[0-9]*.npz"


class Folder:
    """Where `videos` are to be written: their silhouettes under `path`, and any keypoints under `poses`."""

    def __init__(self, path: Path, videos: Sequence[Path], *, poses: Path | None, overwrite: bool) -> None:
        self.path, self._poses, self._overwrite = path, poses, overwrite
        self._names = _names(videos, path)
        check_writable(path / INDEX, overwrite=True)
        if poses is not None:
            outer, inner = sorted([path.resolve(), poses.resolve()])
            if inner.is_relative_to(outer):
                raise InputError("--out and --poses-out are read separately, so neither can be in the other.")
            check_writable(poses / INDEX, overwrite=True)
        with locked(path / INDEX) if path.exists() else nullcontext():
            self._index = read_index(path)
            for name in self._names:
                self._check_place(name)

    @property
    def recipe(self) -> Recipe | None:
        return Recipe.of(self._index[-1]) if self._index else None

    def check(self, **wanted: object) -> None:
        """Refuse passes made in another way than those already here, given any of a recipe's fields."""
        if self.recipe is None:
            return
        for name in ("method", "species", "weights"):
            if wanted.get(name) not in (None, held := getattr(self.recipe, name)):
                how = "other weights" if name == "weights" else f"--{name} {held}"
                raise InputError(
                    f"{self.path} holds passes made with {how}, and a folder keeps to one way, since a "
                    "change could pass for a change of gait. Extract all the videos into another --out."
                )
        rates = {row["frame_rate"] for row in self._index if row["video"] not in self._names}
        if wanted.get("frame_rate") and (other := rates - {wanted["frame_rate"]}):
            raise InputError(
                f"{self.path} holds passes at {min(other):g} frames a second, and motion needs one rate "
                f"throughout. Pass --frame-rate {min(other):g}, or choose another --out."
            )

    def add(self, draft: Path, rows: list[Row]) -> None:
        """Move in what `write_draft` wrote, and list its rows."""
        name = rows[0]["video"]
        with locked(self.path / INDEX):
            self._index = read_index(self.path)
            self._check_place(name)
            self.check(**Recipe.of(rows[0])._asdict())
            if (self.path / name).exists():
                os.replace(self.path / name, draft / "replaced")
            os.replace(draft / "passes", self.path / name)
            os.replace(draft / "sheet.png", self.path / f"{name}_sheet.png")
            if self._poses is not None:
                for file in (self._poses / name).glob(_POSES):
                    file.unlink()
                for file in draft.glob(_POSES):
                    write_file(self._poses / name / file.name, file.read_bytes())
            self._index = [row for row in self._index if row["video"] != name] + rows
            write_table(pd.DataFrame(self._index), self.path / INDEX, overwrite=True)

    def unlisted(self) -> str | None:
        """A warning, if a command was killed between moving passes in and listing them."""
        with locked(self.path / INDEX):
            listed = {row["video"] for row in read_index(self.path)}
            names = [one.name for one in self.path.iterdir() if one.name not in listed and _only_passes(one)]
        if not names:
            return None
        return f"{self.path / INDEX} lacks {name_list(names)}. Extract those videos again with --overwrite."

    def _check_place(self, name: str) -> None:
        passes, sheet = self.path / name, self.path / f"{name}_sheet.png"
        listed = any(row["video"] == name for row in self._index)
        ours = {passes: _only_passes(passes), sheet: sheet.is_file() and (listed or _only_passes(passes))}
        if self._poses is not None:
            files = _files(self._poses / name)
            ours[self._poses / name] = files is not None and all(file.match(_POSES) for file in files)
        for target in filter(os.path.lexists, ours):
            if not ours[target] and not (listed and _files(target) == []):
                raise InputError(f"{target} is not just our output, so it is left alone. Use another folder.")
            if not self._overwrite:
                raise InputError(f"{target} already exists. Pass --overwrite to replace it.")


def _names(videos: Sequence[Path], out: Path) -> Collection[str]:
    seen: dict[str, Path] = {}
    for video in videos:
        name = video.stem
        if name.casefold() in seen:
            raise InputError(
                f"{seen[name.casefold()]} and {video} would both be written to {out / name}. "
                "Rename one, or give each its own --out."
            )
        if name.startswith(".") or name.casefold() == INDEX:
            raise InputError(f"{video}: a folder named {name!r} cannot be an item. Rename the video.")
        seen[name.casefold()] = video
    return [video.stem for video in videos]


def _files(folder: Path) -> list[Path] | None:
    if folder.is_symlink() or not folder.is_dir():
        return None
    strays = (".DS_Store", "Thumbs.db")
    return [file for file in folder.rglob("*") if not file.is_dir() and file.name not in strays]


def _only_passes(folder: Path) -> bool:
    files = _files(folder) if any(folder.glob("pass[0-9]*")) else None
    pattern = f"pass[0-9]*/{'[0-9]' * 6}*.png"
    return bool(files) and all(file.parents[1] == folder and file.match(pattern) for file in files or ())
