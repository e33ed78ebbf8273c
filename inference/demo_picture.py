"""Draw the README's picture from what `make demo` wrote: python inference/demo_picture.py [DEMO_FOLDER]"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from _study import ROOT, truth_in_fit_unit
from matplotlib.figure import Figure

import bayesgait as bg

ATTRIBUTE, SHOWN = "arm_swing", "arm swing"


def main(demo: Path) -> None:
    fit = bg.load(demo / "run")
    table = fit.predict(silhouettes=demo / "silhouettes").merge(pd.read_csv(demo / "truth.csv"))
    table = table[table["attribute"] == ATTRIBUTE]
    seen, new = table[table["seen"]], table[~table["seen"]].sort_values("mean")
    figure = Figure(figsize=(11, 3.1), layout="constrained")
    axes = figure.subplot_mosaic("asp;bsp", width_ratios=[1.35, 1, 0.75])

    for place, row in zip("ab", new.iloc[[-1, 0]].itertuples(), strict=True):
        frames = bg.read_silhouettes(demo / "silhouettes", items=[row.item], views=["side"]).sequences(0)[0]
        axes[place].imshow(np.hstack(frames[:12:2]), cmap="gray_r")
        interval = f"{row.mean:+.1f} ({row.lower:+.1f} to {row.upper:+.1f})"
        axes[place].set_title(f"Unjudged; {SHOWN} {interval}", fontsize=10)
        axes[place].axis("off")

    truth = truth_in_fit_unit(seen, new)
    bars = [new["mean"] - new["lower"], new["upper"] - new["mean"]]
    axes["s"].errorbar(truth, new["mean"], bars, fmt="o", markersize=3, linewidth=0.8, color="#0072B2")
    axes["s"].axline((0, 0), slope=1, color="grey", linewidth=0.6)
    axes["s"].set(xlabel=f"true {SHOWN} (simulated)", ylabel="score, with 90% interval")
    axes["s"].set_title(f"All {len(new)} unjudged walkers", fontsize=10)
    axes["s"].spines[["top", "right"]].set_visible(False)
    bg.plots.annotators(fit, ax=axes["p"]).set_title("The simulated annotators", fontsize=10)
    figure.savefig(ROOT / "docs" / "demo.png", dpi=100)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "demo")
