"""The run folder: writing it, and reading it back."""

import copy
import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from bayesgait._version import __version__
from bayesgait.core._errors import FitError, InputError
from bayesgait.core._files import locked
from bayesgait.core._runtime import Convergence
from bayesgait.core._settings import read_settings
from bayesgait.core._tensor_files import read_tensors, write_tensors
from bayesgait.inputs._input_map import InputMap, prefixed, section
from bayesgait.runs._folder import recover, replacing, unchanging
from bayesgait.runs._labels import labels_state, restored_labels
from bayesgait.runs._migrations import current_labels, current_settings, current_tensors
from bayesgait.runs._posterior import Posterior
from bayesgait.runs._record import Record
from bayesgait.tables._write import write_table
from bayesgait.video._index import Recipe

FORMAT = "bayesgait run"
FORMAT_VERSION = 3
_MANIFEST, _WEIGHTS, _POSTERIOR = "run.json", "weights.safetensors", "posterior.nc"
_EARLIER_TABLES = ("scores.csv", "classes.csv", "annotators.csv")
"""The tables of formats 1 and 2, whose manifests do not list them."""
_CHECK_FILES = {"report.html", "checks.csv", "agreement.csv"}


def check_target(path: Path, *, overwrite: bool) -> None:
    """Refuse, before any long work, a place where a run may not be written."""
    recover(path)
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        if not _is_run(path):
            raise InputError(
                f"{path} exists and is not a bayesgait run, so it is never replaced. "
                "Choose another name, or remove it yourself."
            )
        if not overwrite:
            raise InputError(f"{path} already holds a run. Pass --overwrite to replace it.")
    parent = next(folder for folder in path.resolve().parents if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"Cannot write {path}: {parent} is not a folder that you may write to.")


@contextmanager
def claimed(path: Path, *, overwrite: bool) -> Iterator[None]:
    """Be the only one to write a run at ``path``. A second writer is refused before it does any work."""
    with locked(path.resolve(), busy=f"Another fit is writing {path}. Wait for it, or choose another name."):
        check_target(path, overwrite=overwrite)
        yield


def run_checksum(path: Path) -> str:
    """What tells the run at ``path`` from one that replaces it. Hold the folder `unchanging` meanwhile."""
    return _read_manifest(path)["checksum"]


def snapshot_folder(path: Path) -> Path:
    """Where a fit that will be saved at ``path`` keeps its snapshots meanwhile."""
    return Path(f"{path.resolve()}.checkpoint")


def _is_run(path: Path) -> bool:
    try:
        return f'"format": "{FORMAT}"'.encode() in (path / _MANIFEST).read_bytes()
    except OSError:
        return False


def write_run(posterior: Posterior, path: Path, *, overwrite: bool) -> None:
    """Write to a path that the caller has `claimed`."""
    from bayesgait.runs._netcdf import posterior_tree

    check_target(path, overwrite=overwrite)
    try:
        with replacing(path) as draft:
            write_tensors(draft / _WEIGHTS, *_weights(posterior))
            # Built in memory: HDF5 does not fail cleanly when the disk fills under it.
            (draft / _POSTERIOR).write_bytes(posterior_tree(posterior).to_netcdf(engine="h5netcdf"))
            for name, table in posterior.tables().items():
                write_table(table, draft / name)
            manifest = _manifest(posterior, draft)
            (draft / _MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")
            _keep_users_files(path, draft)
    except OSError as error:
        raise FitError(
            f"Could not write {path}: {error.strerror or error}. Nothing there was changed."
        ) from None


def _keep_users_files(old: Path, draft: Path) -> None:
    own = {entry.name for entry in draft.iterdir()} | _CHECK_FILES | set(_tables_of(old))
    for entry in old.iterdir() if old.is_dir() else ():
        if entry.name in own or entry.match(".*.partial*"):
            continue
        if entry.is_dir() and not entry.is_symlink():
            shutil.copytree(entry, draft / entry.name, symlinks=True, copy_function=_link_or_copy)
        elif entry.is_symlink():
            (draft / entry.name).symlink_to(entry.readlink())
        else:
            _link_or_copy(str(entry), str(draft / entry.name))


def _tables_of(path: Path) -> Sequence[str]:
    try:
        return json.loads((path / _MANIFEST).read_bytes()).get("tables", _EARLIER_TABLES)
    except (OSError, ValueError):
        return _EARLIER_TABLES


def _link_or_copy(source: str, target: str) -> None:
    # A link keeps a file that is open elsewhere, such as a live annotation store, the same file.
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def _weights(posterior: Posterior) -> tuple[dict[str, Tensor], dict[str, str]]:
    record, (own, facts), (rows, table) = posterior.record, posterior.state(), labels_state(posterior.labels)
    tensors = prefixed(own, "fit.") | prefixed(rows, "labels.")
    header = {"fit": facts, "labels": table, "inputs": None}
    if record.inputs is not None:
        mapped, header["inputs"] = record.inputs.state()
        tensors |= mapped
    return tensors, {"bayesgait": json.dumps(header, default=str)}


def _manifest(posterior: Posterior, folder: Path) -> dict[str, Any]:
    record, labels = posterior.record, posterior.labels
    manifest = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "kind": labels.kind,
        "engine": record.engine,
        "point_estimate": posterior.draw_count == 1,
        "seed": record.settings.seed,
        "converged": posterior.converged,
        "scale": labels.scale,
        "skipped": dict(labels.skipped),
        "views": record.views,
        "extraction": record.extraction and record.extraction._asdict(),
        "custom": record.custom,
        "settings": record.settings.model_dump(mode="json"),
        "versions": {"bayesgait": __version__}
        | {name: version(name) for name in ("torch", "pyro-ppl", "numpy")},
        "input_hashes": record.hashes,
        "convergence": [asdict(stage) for stage in record.stages],
        "tables": sorted(table.name for table in folder.glob("*.csv")),
        "files": {name: _file_hash(folder / name) for name in (_WEIGHTS, _POSTERIOR)},
    }
    manifest = json.loads(json.dumps(manifest, default=str))
    return manifest | {"checksum": _checksum(manifest)}


def _file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _checksum(manifest: dict[str, Any]) -> str:
    content = {key: value for key, value in manifest.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def read_run(path: Path, encoder: nn.Module | None) -> tuple[Record, dict[str, Tensor], dict[str, Any]]:
    """The record, and the tensors and facts of :meth:`Posterior.state`."""
    with unchanging(path):
        manifest = _read_manifest(path)
        tensors, metadata = read_tensors(path / _WEIGHTS)
        header = json.loads(metadata["bayesgait"])
        fitted = current_tensors(manifest, section(tensors, "fit."), path / _POSTERIOR)
    settings = read_settings(*current_settings(manifest))
    encoder = copy.deepcopy(encoder)
    record = Record(
        labels=restored_labels(section(tensors, "labels."), current_labels(manifest, header)),
        settings=settings,
        engine=manifest["engine"],
        stages=tuple(Convergence(**stage) for stage in manifest["convergence"]),
        inputs=header["inputs"] and InputMap.restore(tensors, header["inputs"], settings.encoder, encoder),
        hashes=manifest["input_hashes"],
        custom=tuple(manifest["custom"]),
        views=manifest["views"] and tuple(manifest["views"]),
        extraction=Recipe(**manifest["extraction"]) if manifest.get("extraction") else None,
    )
    return record, fitted, header["fit"]


def _read_manifest(path: Path) -> dict[str, Any]:
    if not (path / _MANIFEST).is_file():
        cause = f"it has no {_MANIFEST}" if path.is_dir() else "there is no such folder"
        raise InputError(f"{path} is not a bayesgait run: {cause}.")
    try:
        manifest = json.loads((path / _MANIFEST).read_bytes())
    except ValueError:
        raise _damaged(path, _MANIFEST) from None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise InputError(f"{path} is not a bayesgait run: its {_MANIFEST} is some other program's.")
    found = manifest.get("format_version")
    if isinstance(found, int) and found > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {found}, newer than this bayesgait reads ({FORMAT_VERSION}). "
            "Upgrade bayesgait."
        )
    if manifest.get("checksum") != _checksum(manifest):
        raise _damaged(path, _MANIFEST)
    for name, expected in manifest["files"].items():
        if not (path / name).is_file() or _file_hash(path / name) != expected:
            raise _damaged(path, name)
    return manifest


def _damaged(path: Path, name: str) -> InputError:
    return InputError(
        f"The run {path} is damaged: {name} is missing, cut short or edited. Restore it, or fit again."
    )
