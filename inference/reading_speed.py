"""CPU time and peak memory for reading large simulated tables: python inference/reading_speed.py"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from _study import parser

from bayesgait.inputs._features import read_features
from bayesgait.tables._read_labels import read_labels


def write_labels(path: Path, percent: int) -> None:
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        file.write("first,second,annotator,attribute,label\n")
        for _ in range(percent):
            rows = rng.integers([0, 0, 0, 0, -3], [20_000, 20_000, 500, 4, 4], (10_000, 5))
            np.savetxt(file, rows, fmt="walk%05d,walk%05d,rater%03d,trait%d,%d")


def write_features(path: Path, percent: int) -> None:
    rows = [",".join(f"{x:.6f}" for x in row) for row in np.random.default_rng(0).normal(size=(500, 768))]
    with path.open("w") as file:
        file.write("item," + ",".join(f"f{at}" for at in range(768)) + "\n")
        file.writelines(f"walk{at},{rows[at % len(rows)]}\n" for at in range(1000 * percent))


CASES = {
    "1,000,000 comparisons": (write_labels, read_labels),
    "100,000 x 768 features": (write_features, read_features),
}


def measure(case: str, path: str) -> None:
    start = time.process_time()
    CASES[case][1](path)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    size = Path(path).stat().st_size
    print(f"| {case} | {size / 1e6:.0f} | {time.process_time() - start:.1f} | {peak / 1e6:.0f} |")


def main() -> None:
    args = parser("reading_speed", __doc__).parse_args()
    table = "| Simulated CSV | File (MB) | CPU time (s) | Peak memory (MB) |\n|---|---|---|---|\n"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for case, (write, _) in CASES.items():
            write(path, 1 if args.quick else 100)
            # Peak memory belongs to a process, so each case gets its own.
            table += subprocess.check_output([sys.executable, __file__, "measure", case, path], text=True)
    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / "table.md").write_text(table)
    print(table)


if __name__ == "__main__":
    measure(*sys.argv[2:]) if sys.argv[1:2] == ["measure"] else main()
