"""Gather the wheels that a stock PyTorch image lacks, for a machine with no network.

    python inference/gpu_wheels.py [--out out/wheels] [--python-version 3.12]

They are for Linux on x86-64, at the versions installed here. This file imports nothing of bayesgait's.
"""

import argparse
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from collections.abc import Callable, Iterator
from importlib.metadata import Distribution, distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parents[1]
WHEELS = ROOT / "out" / "wheels"
STOCK = ("torch", "numpy", "scipy", "pandas", "matplotlib", "pillow")
PLATFORMS = ("manylinux_2_28", "manylinux_2_27", "manylinux_2_17", "manylinux2014", "manylinux1")
MOST_MIB = 50


def installed(name: str) -> Distribution | None:
    return next(iter(distributions(name=name)), None)


def needed(lacking: Callable[[Requirement], Distribution | None]) -> Iterator[Distribution]:
    """The package's dependencies and theirs, as far as ``lacking`` gives a distribution for them."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    waiting, found = list(project["dependencies"]), set()
    while waiting:
        wanted = Requirement(waiting.pop())
        name = canonicalize_name(wanted.name)
        applies = wanted.marker is None or wanted.marker.evaluate({"extra": ""})
        if applies and name not in found and (own := lacking(wanted)) is not None:
            found.add(name)
            waiting += own.requires or []
            yield own


def unpack_what_is_lacking(wheels: Path, target: Path) -> list[str]:
    """Into ``target``, for this Python. One that it has in too old a version is lacking too."""
    files = {canonicalize_name(path.name.partition("-")[0]): path for path in wheels.glob("*.whl")}

    def lacking(wanted: Requirement) -> Distribution | None:
        if (own := installed(wanted.name)) and wanted.specifier.contains(own.version, prereleases=True):
            return None
        if (path := files.get(canonicalize_name(wanted.name))) is None:
            sys.exit(f"This Python lacks {wanted}, and {wheels} has no wheel of it. Run `make gpu-wheels`.")
        with zipfile.ZipFile(path) as wheel:
            wheel.extractall(target)
        return next(iter(distributions(name=wanted.name, path=[str(target)])))

    return sorted(own.name for own in needed(lacking))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, default=WHEELS)
    parser.add_argument("--python-version", default="3.12")
    args = parser.parse_args()
    wanted = needed(lambda own: None if canonicalize_name(own.name) in STOCK else installed(own.name))
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    command += ["--python-version", args.python_version, *(f"--platform={own}_x86_64" for own in PLATFORMS)]
    args.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=args.out) as folder:
        subprocess.run(
            [*command, "--dest", folder, *(f"{own.name}=={own.version}" for own in wanted)], check=True
        )
        for old in args.out.glob("*.whl"):
            old.unlink()
        paths = [path.replace(args.out / path.name) for path in Path(folder).iterdir()]
    size = sum(path.stat().st_size for path in paths) / 2**20
    print(f"{args.out} has {len(paths)} wheels, of {size:.1f} MiB.")
    if size > MOST_MIB:
        sys.exit(f"That is over {MOST_MIB} MiB.")


if __name__ == "__main__":
    main()
