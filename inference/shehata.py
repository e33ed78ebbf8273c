"""Shehata et al. (2023): Tables 1 to 7 and Figures 4, 6 and 7, with the Bayesian default as an extra row.

With no arguments it runs on simulated data in the paper's two shapes, and on mocap_walks if --data has it.
For your own data:

    python inference/shehata.py --labels pairs.csv --silhouettes walks/ --encoder-weights GaitSet.pt

Each walk is encoded once, by a frozen GaitSet. docs/shehata.md describes the method and the results.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd
from _shehata_baselines import METHODS, Prediction, Search, run_method
from _shehata_data import Split, from_files, simulated
from _shehata_figures import write_figures
from _shehata_tables import write_tables
from _study import chain_limit, parser, run_cells

import bayesgait as bg
from bayesgait.core._errors import FitError, InputError
from bayesgait.core._labels import make_labels
from bayesgait.core._settings import read_settings
from bayesgait.core._settings._paper import Recipe
from bayesgait.shehata._metrics import fitted_transitions
from bayesgait.shehata._pairs import Pairs

SETS = ("mocap_walks", "simulated_7grade", "simulated_3grade")
COMPARED = ("recipe", "proposed", "bayesian")
"""Also trained on a tenth of the labels."""


def network(split: Split, method: str, recipe: Recipe, search: Search | None) -> Prediction:
    return run_method(
        method, split.train, split.test, split.inputs, recipe=recipe, search=search, seed=split.seed
    )


def bayesian(split: Split, config: dict) -> Prediction:
    """``bayesgait.fit`` on the inputs that the networks get."""
    test, started = split.test, time.process_time()
    features = pd.DataFrame(split.inputs.numpy()).add_prefix("x").assign(item=split.labels.items)
    labels = make_labels("comparisons", split.train.to_frame(), scale=test.scale)
    fit = bg.fit(labels, features=features, config=config, seed=split.seed, device="cpu")
    fitted, pairs = time.process_time(), Pairs(test)
    consensus = fit.predict(pairs.questions()).filter(regex="^p_").to_numpy()
    seconds = {"training": fitted - started, "pair": (time.process_time() - fitted) / len(pairs)}
    found = Prediction.of(consensus, fit.predict(test.to_frame()).filter(regex="^p_").to_numpy(), test)
    return replace(found, transitions=fitted_transitions(fit, test), seconds=seconds)


def predictions(splits: list[Split], method: str, args: argparse.Namespace) -> list[tuple[Split, Prediction]]:
    if method == "bayesian":
        config = chain_limit(args.sweeps)
        config = {"draws": 20, "svi": {"max_steps": 20}} if args.quick else config
        found = run_cells(bayesian, [{"split": split, "config": config} for split in splits], args)
        return list(zip(splits, found, strict=True))
    short = {"paper": {"epochs": 5}} if args.quick else None
    options = {
        "method": "proposed" if method == "recipe" else method,
        "recipe": read_settings(args.config, short).paper.for_grades(len(splits[0].labels.scale)),
        "search": None if method == "recipe" or args.untuned else Search(steps=3) if args.quick else Search(),
    }
    found = run_cells(network, [{"split": split, **options} for split in splits], args)
    return list(zip(splits, found, strict=True))


def study(splits: list[Split], args: argparse.Namespace) -> tuple[dict, dict]:
    """Each method's (split, prediction)s with all the labels, and with a tenth of them."""
    methods = [*METHODS, "recipe", "bayesian"]
    if len(splits[0].labels.scale) <= 3:  # The paper tries these two on seven grades only.
        methods = [name for name in methods if name not in ("sinkhorn", "unconstrained")]
    if args.untuned:
        methods.remove("recipe")
    folds = len(splits) // args.seeds
    few = [split for at, split in enumerate(splits) if at % folds < (args.bayesian_folds or folds)]
    tenths = [split.tenth() for split in few]
    tenth = {name: predictions(tenths, name, args) for name in COMPARED if name in methods}
    return {name: predictions(few if name == "bayesian" else splits, name, args) for name in methods}, tenth


def arguments(argv: list[str] | None) -> argparse.Namespace:
    found = parser("shehata", __doc__)
    add = found.add_argument
    add("--labels", type=Path, help="your own comparisons")
    add("--silhouettes", type=Path, help="their walks")
    add("--test", type=Path, help="held-out comparisons, in place of a protocol")
    add(
        "--protocol",
        choices=["folds", "pairs"],
        help="six folds of walkers (default for three grades), or 90/10 by pair",
    )
    add("--most-pairs", type=int, nargs=2, metavar=("TRAIN", "TEST"), help="in a fold; the paper has 800 100")
    add("--views", help="which sequences of a walker to use, such as 090,000")
    add("--encoder-weights", type=Path, help="a GaitSet checkpoint; by default the encoder is untrained")
    add("--device", default="auto", help="where the walks are encoded")
    add("--components", type=int, default=64, help="principal components of the descriptors to keep")
    add("--config", type=Path, help="a recipe, whose [paper] table is used")
    add("--untuned", action="store_true", help="train every network with section 4.2's settings")
    add("--sets", nargs="+", choices=SETS, default=SETS, help="without --labels: the data sets to run")
    add("--seeds", type=int, help="3 by default")
    add(
        "--bayesian-folds",
        type=int,
        help="fit the Bayesian model, the dearest, on only this many folds a seed",
    )
    add("--sweeps", type=int, help="stop the Bayesian model's chains by then, mixed or not")
    args = found.parse_args(argv)
    if (args.labels is None) != (args.silhouettes is None):
        found.error("--labels and --silhouettes go together")
    if args.labels is None and (args.test or args.protocol or args.most_pairs):
        found.error("--test, --protocol and --most-pairs need --labels")
    if any(count is not None and count < 1 for count in (args.seeds, args.components, args.bayesian_folds)):
        found.error("--seeds, --components and --bayesian-folds are at least 1")
    args.seeds = args.seeds or (1 if args.quick else 3)
    if args.out == found.get_default("out") and (args.quick or args.labels):
        args.out = args.cache / "results"  # The default folder holds the published results.
    return args


def data_sets(args: argparse.Namespace) -> Iterator[tuple[str, list[Split]]]:
    if args.labels:
        yield args.labels.stem, from_files(args.labels, args.test, args.silhouettes, args)
        return
    mocap = args.data / "gait" / "mocap_walks"
    for name in args.sets:
        if name != "mocap_walks":
            yield name, simulated(3 if name == "simulated_3grade" else 7, args)
        elif args.quick or not mocap.is_dir():
            print(f"Skipping mocap_walks: {'--quick' if args.quick else f'no {mocap}'}.", file=sys.stderr)
        else:
            yield name, from_files(mocap / "train.csv", mocap / "test.csv", mocap / "silhouettes", args)


def main(argv: list[str] | None = None) -> None:
    args = arguments(argv)
    try:
        for name, splits in data_sets(args):
            full, tenth = study(splits, args)
            write_tables(args.out, name, full, tenth, tuned=not args.untuned)
            write_figures(args.out, name, full)
    except (InputError, FitError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)


if __name__ == "__main__":
    main()
