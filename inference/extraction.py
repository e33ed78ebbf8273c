"""How well `bayesgait extract` finds walkers: in simulated footage with known masks, and in KTH's videos.

Run ``python inference/extraction.py``. Contact sheets go to out/extraction/.
"""

import argparse
import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from PIL import Image

from bayesgait.core._errors import InputError
from bayesgait.simulate._footage import crossing, film, write_video
from bayesgait.simulate._walkers import FRAME_RATE, draw_walkers
from bayesgait.video._extract import extract

ROOT = Path(__file__).parents[1]
SHAPE = (160, 240)
GREY = {"ground": (140, 140, 140), "top": (50, 50, 50), "trousers": (40, 40, 40)}
SCENES = {
    "colour": {},
    "heavy noise": {"noise": 10},
    "dark shadow": {"shadow": 0.45},
    "blank wall": {"texture": 0},
    "grey": GREY,
    "grey, blank wall": GREY | {"texture": 0},
    "grey, pale clothes": GREY | {"top": (200, 200, 200), "trousers": (175, 175, 175)},
    "grey, low contrast": GREY | {"top": (105, 105, 105), "trousers": (112, 112, 112), "texture": 6},
}


def simulated(scene, seed, out):
    """One walker there and back: the passes found, and each extracted frame's IoU with the true mask."""
    walker = draw_walkers(20, seed=seed).iloc[0]
    truth = np.concatenate([crossing(walker, SHAPE), crossing(walker, SHAPE, leftwards=True)])
    folder = out / f"{scene.replace(',', '').replace(' ', '_')}_{seed}"
    folder.mkdir(parents=True)
    write_video(folder / "walk.mp4", film(truth, seed=seed, **SCENES[scene]))
    try:
        passes = len(extract([folder / "walk.mp4"], folder, rate=FRAME_RATE))
    except InputError:
        passes = 0
    overlaps = []
    for file in folder.glob("walk/*/*.png"):
        found, true = np.asarray(Image.open(file)) > 0, truth[int(file.stem)]
        overlaps.append((found & true).sum() / (found | true).sum())
    whole = truth.any((1, 2)) & ~truth[..., [0, -1]].any((1, 2))
    return {
        "scene": scene,
        "passes": passes,
        "frames": len(overlaps),
        "whole": whole.sum(),
        "iou": sum(overlaps),
    }


def real(video, out):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        index = extract([video], out / video.stem, rate=FRAME_RATE)
    return {
        "video": video.stem,
        "passes": len(index),
        "directions": " ".join(index["direction"]),
        "frames": " ".join(map(str, index["frames"])),
        "warnings": len(caught),
    }


def markdown(table):
    rows = [table.columns, ["---"] * table.shape[1], *table.astype(str).to_numpy()]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared" / "data")
    parser.add_argument("--walkers", type=int, default=3, help="simulated walkers in each scene")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    out = ROOT / "out" / "extraction"
    shutil.rmtree(out, ignore_errors=True)
    run = Parallel(arguments.jobs)

    cells = run(delayed(simulated)(scene, seed, out) for scene in SCENES for seed in range(arguments.walkers))
    totals = pd.DataFrame(cells).groupby("scene", sort=False).sum()
    table = pd.DataFrame(
        {
            f"passes (of {2 * arguments.walkers})": totals["passes"],
            "frames kept": (totals["frames"] / totals["whole"]).map("{:.0%}".format),
            "mean IoU": (totals["iou"] / totals["frames"]).map("{:.3f}".format),
        }
    )
    text = "Simulated footage. Frames kept are counted against those with the whole body in view.\n\n"
    text += markdown(table.reset_index())
    text += f"\nMean IoU over all scenes: {totals['iou'].sum() / totals['frames'].sum():.3f}\n"

    videos = sorted((arguments.data / "gait" / "kth" / "videos").glob("*.avi"))
    if videos:
        text += "\nKTH (Schuldt, Laptev and Caputo 2004), four crossings in each video.\n\n"
        text += markdown(pd.DataFrame(run(delayed(real)(video, out) for video in videos)))
    print(text)
    results = ROOT / "inference" / "results" / "extraction"
    results.mkdir(parents=True, exist_ok=True)
    (results / "extraction.md").write_text(text)


if __name__ == "__main__":
    main()
