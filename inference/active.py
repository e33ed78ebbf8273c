"""Active learning: Long and Hua's Figures 2 to 6 and Table 2, our default beside them, and pairs.

    python inference/active.py [--only PART ...] [--jobs N] [--quick]
    python inference/active.py --labels L.csv --features F.csv --truth T.csv --out DIR

The paper's albums are not public, so simulated stand-ins have their shapes. On real labels (music, labelme,
or your own) only those who did answer can be asked. The truth only scores the curves.
"""

import hashlib
import warnings
from pathlib import Path

import pandas as pd
from _active_classes import METHODS, OURS, all_labels, learning_curve, warm_update
from _active_data import PILOT_LABELS, Source, pilot_kernel
from _active_pairs import PANELS, ROUNDS, STEPS, pair_curve, suggestion_cost
from _active_report import Results, write_results
from _study import parser, run_cells

from bayesgait import BayesgaitWarning, InputError

PARTS = {
    "three": [Source("G-Album", 3)],
    "pairs": [],
    "speed": [],
    "replay": [],
    "half": [Source("G-Album", 3, half=True)],
    "irresponsible": [Source("G-Album", 2), Source("G-Album", 4)],
    "albums": [Source("E-Album"), Source("G-Album")],
    "imagenet": [Source("ImageNet")],
}
_ABLATIONS = ("items only", "annotators only")
_PRINTED = ("printed-ASRA", "printed-RSAA", "printed-RSRA")


def methods_for(source):
    """The ablations run where annotators differ most. Eq. 4 as printed has all variants on two tasks."""
    left_out = () if source.files or source.irresponsible == 3 else _ABLATIONS
    if source not in (Source("G-Album"), Source("ImageNet")):
        left_out += _PRINTED
    return [name for name in METHODS if name not in left_out]


def from_files(name, *files):
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
    return Source(name, files=tuple(path.resolve() for path in files), digest=digest)


def replays(data):
    for name in ("music", "labelme"):
        folder = data / "classes" / name
        if folder.is_dir():
            yield from_files(name, *(folder / f"{part}.csv" for part in ("labels", "features", "truth")))
        else:
            print(f"Skipping {name}: {folder} is missing.")


def run_classes(source, results, args, seeds, table):
    kernel = run_cells(
        pilot_kernel, [{"source": source, "labels": 30 if args.quick else PILOT_LABELS}], args
    )[0]
    shared = {"source": source, "kernel": kernel}
    cells = [
        shared | {"method": method, "seed": seed, "budget": results.class_budget}
        for seed in range(seeds)
        for method in (METHODS if args.quick else methods_for(source))
    ]
    results.add(source.title, cells, run_cells(learning_curve, cells, args), source)
    if table:
        cells = [shared | {"seed": seed} for seed in range(seeds)]
        results.all_labels[source.title] = pd.DataFrame(run_cells(all_labels, cells, args))


def run_pairs(results, args):
    size = {"items": 100, "budget": results.pair_budget, "rounds": ROUNDS, "steps": STEPS}
    if args.quick:
        size |= {"items": 12, "rounds": (0.5, 1.0), "steps": (5, 5)}
    for panel, methods in zip(PANELS, (OURS, () if args.quick else ("default", "random")), strict=True):
        cells = [
            size | {"panel": panel, "method": method, "seed": seed}
            for seed in range(args.seeds)
            for method in methods
        ]
        results.add(f"pairs, {panel}", cells, run_cells(pair_curve, cells, args))


def run_speed(results, args):
    source = Source("E-Album" if args.quick else "G-Album")
    kernel = run_cells(
        pilot_kernel, [{"source": source, "labels": 30 if args.quick else PILOT_LABELS}], args
    )[0]
    cells = [{"source": source, "kernel": kernel, "seed": seed} for seed in range(args.seeds)]
    results.warm = pd.DataFrame(run_cells(warm_update, cells, args))
    cell = (
        {"items": 50, "count": 10, "steps": (5, 5)}
        if args.quick
        else {"items": 10_000, "count": 100, "steps": STEPS}
    )
    results.cost = pd.DataFrame(run_cells(suggestion_cost, [cell], args)[0])


def main(argv=None):
    options = parser("active", __doc__)
    options.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="the parts to run")
    options.add_argument("--seeds", type=int, help="10 by default, and 2 with --quick")
    options.add_argument("--other-seeds", type=int, help="for the parts beyond three, pairs and speed")
    for name in ("labels", "features", "truth"):
        options.add_argument(f"--{name}", type=Path, metavar="FILE", help=f"your own {name}; give all three")
    args = options.parse_args(argv)
    own = (args.labels, args.features, args.truth)
    if any(own) and not all(path and path.is_file() for path in own):
        options.error("--labels, --features and --truth go together, and each is a file")
    args.seeds = args.seeds or (2 if args.quick else 10)
    if args.out == options.get_default("out") and (args.quick or any(own)):
        args.out = args.cache / "results"  # The committed figures come from the full study alone.
    results = Results(*((40, 60) if args.quick else (300, 1000)))
    with warnings.catch_warnings():
        if args.quick:
            warnings.simplefilter("ignore", BayesgaitWarning)
        if any(own):
            try:
                run_classes(
                    from_files(args.labels.resolve().parent.name, *own), results, args, args.seeds, table=True
                )
            except InputError as error:
                options.error(str(error))
        for part in () if any(own) else ("three", "pairs", "speed") if args.quick else args.only:
            if part in ("pairs", "speed"):
                (run_pairs if part == "pairs" else run_speed)(results, args)
            sources = replays(args.data) if part == "replay" else PARTS[part]
            for source in [Source("E-Album", 3)] if args.quick and sources else sources:
                seeds = args.seeds if part == "three" else args.other_seeds or args.seeds
                run_classes(source, results, args, seeds, table=part == "albums" or args.quick)
    write_results(results, args.out)


if __name__ == "__main__":
    main()
