"""`--engine paper` on a random tenth of mocap_walks' labels, with silhouettes and no weights.

    python inference/shehata_engine.py

The time is CPU time, and includes aligning the silhouettes into an empty cache.
"""

import os
import tempfile
import time

import pandas as pd
import torch
from _study import parser, report

import bayesgait as bg


def main() -> None:
    args = parser("shehata", __doc__).parse_args()
    folder = args.data / "gait" / "mocap_walks"
    table = pd.read_csv(folder / "train.csv").sample(frac=0.001 if args.quick else 0.1, random_state=0)
    labels, walks = bg.read_labels(table, scale="-3..3"), folder / "silhouettes"
    with tempfile.TemporaryDirectory() as cache:
        os.environ["BAYESGAIT_CACHE"] = cache
        began = time.process_time()
        fit = bg.fit(labels, silhouettes=walks, engine="paper", device="cpu")
        seconds = time.process_time() - began
        truth = pd.read_csv(folder / "truth.csv").query("split == 'test'")
        found = fit.predict(
            silhouettes=bg.read_silhouettes(walks, items=truth["item"].unique()), device="cpu"
        )
    size = {"labels": len(labels), "walks": len(labels.items), "threads": torch.get_num_threads()}
    ranks = [
        {"attribute": name, "walks": len(rows), "Spearman": rows["mean"].corr(rows["score"], "spearman")}
        for name, rows in found.merge(truth).groupby("attribute")
    ]
    sections = {
        "Fit": pd.DataFrame([size | {"CPU seconds": round(seconds)}]),
        "New walks": pd.DataFrame(ranks),
    }
    report(args.out / "engine.md", "The paper's engine without weights (simulated labels)", sections, 2)


if __name__ == "__main__":
    main()
