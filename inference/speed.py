"""Speed beside the peers, in one run on the same data and threads; and growth with the size of the data.

    python inference/speed.py [--only PART ...] [--device cuda]

Each part writes a table of its own. Run it on a quiet machine; OMP_NUM_THREADS sets everyone's threads.
"""

import warnings

import pandas as pd
import speed_classes
import speed_encoder
import speed_numpyro
import speed_scores
import torch
from _study import chain_limit, parser, report


def main() -> None:
    def sizes(largest: int, quick: int) -> tuple[int, ...]:
        return (quick,) if args.quick else (largest // 10, largest)

    def few(count: int) -> int | None:
        return count if args.quick else None

    parts = {
        "comparisons": lambda: speed_scores.peers(
            args.data / "comparisons" / "ukpconvarg1", options, few(300)
        ),
        "numpyro": lambda: speed_numpyro.effective_draws(
            args.data / "gait" / "cow_pairs" / "train.csv", few(300)
        ),
        "classifiers": lambda: [
            row
            for name in ("music", "labelme")
            for row in speed_classes.gp_peers(args.data, name, args.device, few(60))
        ],
        "sweep": lambda: [speed_classes.one_sweep(few(100) or 1000, device=args.device)],
        "aggregators": lambda: speed_classes.labels_only(args.data, rows=few(200)),
        "encoder": lambda: [speed_encoder.measure(args.device, repeats=few(1) or 7)],
        "start": lambda: [speed_scores.start_up()],
        "many-comparisons": lambda: [
            speed_scores.comparisons_at_scale(n, options) for n in sizes(1_000_000, 600)
        ],
        "many-classes": lambda: [
            speed_classes.scale(n, few(16) or 768, args.device) for n in sizes(100_000, 200)
        ],
        "many-walks": lambda: [speed_scores.silhouettes_at_scale(n, options) for n in sizes(10_000, 12)],
    }
    arguments = parser("speed", __doc__)
    arguments.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments.add_argument("--device", default="cpu")
    arguments.add_argument("--sweeps", type=int, help="stop the chains of scores by then, mixed or not")
    args = arguments.parse_args()
    config = chain_limit(args.sweeps)
    options = {"device": args.device, "config": config}
    warnings.simplefilter("ignore")
    speed_classes.warm_up(args.device)
    for part in args.only:
        heading = f"{args.device}, {torch.get_num_threads()} thread(s)"
        report(args.out / f"{part}.md", f"Speed: {part}", {heading: pd.DataFrame(parts[part]())})


if __name__ == "__main__":
    main()
