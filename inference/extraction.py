"""How well `bayesgait extract` finds walkers, and at what cost, on real and on simulated footage.

It takes about 25 CPU minutes. The passes and contact sheets are left in the cache folder, to be looked at.
"""

import os
import shutil
import sys
import time
import warnings
from collections import Counter
from functools import cache
from unittest import mock

import cv2
import numpy as np
import pandas as pd
import torch
from _measure import peak_gb
from _study import ROOT, parser, report, run_cells
from PIL import Image

from bayesgait.core._errors import InputError
from bayesgait.core._progress import silent
from bayesgait.simulate._walkers import FRAME_RATE, draw_walkers, render_walker
from bayesgait.video import _method
from bayesgait.video._decode import Frames, probe
from bayesgait.video._extract import extract

sys.path.append(str(ROOT / "tests"))
from footage import crossing, film, write_video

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


@cache
def real_networks(load=_method.load_networks):
    return load(None, "person", "cpu", silent)[0]


class Watched:
    """The real networks, with their calls and CPU time counted. With `repeat`, each answers only once."""

    def __init__(self, repeat=False):
        self.real, self.repeat, self.answers = real_networks(), repeat, {}
        self.side, self.calls, self.seconds = self.real.side, Counter(), Counter()

    def __getattr__(self, name):
        def call(*arguments):
            began = time.process_time()
            if not (self.repeat and name in self.answers):
                self.answers[name] = getattr(self.real, name)(*arguments)
            self.calls[name] += 1
            self.seconds[name] += time.process_time() - began
            return self.answers[name]

        return call


def extracted(video, out, method, networks=None):
    """The index's new rows, and the warnings or the refusal."""
    shutil.rmtree(out, ignore_errors=True)
    with (
        mock.patch.object(_method, "load_networks", return_value=(networks, "watched")),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always")
        try:
            index, said = extract(video, out, method=method), [str(one.message) for one in caught]
        except InputError as error:
            index, said = pd.DataFrame(columns=["direction", "frames", "quality"]), [str(error)]
    return index, " ".join(said).replace(f"{video}: ", "")


def overlaps(folder, truth, rate=FRAME_RATE):
    """IoU by the number of each true mask (F, H, W) whose frame was extracted."""
    found = {}
    for file in folder.glob("*/*/*.png"):
        number = min(round(int(file.stem) * rate / FRAME_RATE), len(truth) - 1)
        mask, true = cv2.resize(np.asarray(Image.open(file)), truth.shape[:0:-1]) > 127, truth[number] > 0
        found[number] = (mask & true).sum() / (mask | true).sum()
    return found


def simulated(scene, seed, out):
    """One walker there and back, by the background method."""
    walker = draw_walkers(20, seed=seed).iloc[0]
    truth = np.concatenate([crossing(walker, SHAPE), crossing(walker, SHAPE, leftwards=True)])
    video = out / f"{scene.replace(',', '').replace(' ', '_')}_{seed}.mp4"
    write_video(video, film(truth, seed=seed, **SCENES[scene]))
    index, _ = extracted(video, video.with_suffix(""), "background")
    found = overlaps(video.with_suffix(""), truth)
    return {
        "scene": scene,
        "passes": len(index),
        "doubted": int((index["quality"] < 0.8).sum()),
        "frames": len(found),
        "whole": (truth.any((1, 2)) & ~truth[..., [0, -1]].any((1, 2))).sum(),
        "iou": sum(found.values()),
    }


def real(video, method, out):
    networks = Watched() if method == "network" else None
    began = np.array([time.process_time(), time.perf_counter()])
    index, said = extracted(video, out / method / video.stem, method, networks)
    cpu, wall = [time.process_time(), time.perf_counter()] - began
    row = {
        "video": video.stem,
        "directions": " ".join(index["direction"]),
        "frames": " ".join(map(str, index["frames"])),
        "quality": " ".join(f"{one:.2f}" for one in index["quality"]),
        "message": said,
        "kept": index["frames"].sum(),
        "all": sum(1 for _ in Frames(video, FRAME_RATE, 16)),
        "cpu": cpu,
        "wall": wall,
        "peak": peak_gb(),
    }
    if networks:
        row["detecting"] = row["all"] * networks.seconds["detect"] / networks.calls["detect"]
        row["outlining"] = networks.seconds["embed"] + networks.seconds["outline"] / 2
        row["outlined"] = networks.calls["embed"]
    if (masks := video.parent / "masks" / f"{video.stem}.npz").exists():
        truth = np.load(masks)["masks"]
        if found := overlaps(out / method / video.stem, truth, probe(video).rate):
            row["IoU"] = f"{np.mean(list(found.values())):.3f} on {len(found) / len(truth):.0%} of frames"
    return row


def treadmill(frames, out):
    """The most memory: passes of the greatest length, with a walker who fills a portrait picture."""
    masks = render_walker(draw_walkers(20, seed=0).iloc[0], "side", 26, size=640)[..., 140:500] > 0
    loop = list(film(masks, seed=0, noise=0, exposure=0))
    write_video(out / "treadmill.mp4", (loop[at % len(loop)] for at in range(frames)))
    index, _ = extracted(out / "treadmill.mp4", out / "treadmill", "network", Watched(repeat=True))
    return {
        "frames": frames,
        "passes": len(index),
        "frames kept": index["frames"].sum(),
        "peak GB": peak_gb(),
    }


def costs(rows):
    """Per frame kept. Both networks on every frame is worked out from the time that their calls took."""
    total = rows.sum(numeric_only=True)
    plain = total["detecting"] + total["all"] * total["outlining"] / total["outlined"]
    return {
        "frames": int(total["all"]),
        "frames kept": int(total["kept"]),
        "CPU s": total["cpu"] / total["kept"],
        "wall s": total["wall"] / total["kept"],
        "CPU s with both networks on every frame": plain / total["kept"],
        "peak GB": rows["peak"].max(),
    }


def main():
    arguments = parser("extraction", __doc__)
    arguments.add_argument("--threads", type=int, default=1, help="for the networks")
    args = arguments.parse_args()
    torch.set_num_threads(args.threads)
    cv2.setNumThreads(args.threads)
    out, sections = args.cache, {}
    sets = {
        "colour clips": sorted((args.data / "gait" / "videos").glob("*.m*"), reverse=True),
        "KTH": sorted((args.data / "gait" / "kth" / "videos").glob("*.avi")),
    }
    sets = {name: videos for name, videos in sets.items() if videos and not args.quick}
    for method in ("network", "background") if sets else ():
        tables = {
            name: pd.DataFrame(
                run_cells(real, ({"video": one, "method": method, "out": out} for one in videos), args)
            )
            for name, videos in sets.items()
        }
        shown = ["video", "directions", "frames", "quality", "IoU", "message"]
        sections[f"Real footage, --method {method}"] = (
            pd.concat(tables.values()).filter(shown).sort_values("video")
        )
        if method == "network":
            heading = (
                f"Cost of --method network per frame kept, on {args.threads} of {os.cpu_count()} threads"
            )
            sections[heading] = pd.DataFrame(
                {"videos": name} | costs(rows[rows["kept"] > 0]) for name, rows in tables.items()
            )
            sections["Memory on a simulated treadmill, with the networks' first answers repeated"] = (
                pd.DataFrame(run_cells(treadmill, [{"frames": 3100, "out": out}], args))
            )

    walkers = 1 if args.quick else 3
    cells = ({"scene": scene, "seed": seed, "out": out} for scene in SCENES for seed in range(walkers))
    totals = pd.DataFrame(run_cells(simulated, cells, args)).groupby("scene", sort=False).sum()
    totals.loc["all"] = totals.sum()
    sections[f"Simulated footage, --method background, {2 * walkers} crossings of each scene"] = pd.DataFrame(
        {
            "passes": totals["passes"].astype(int),
            "warned of": totals["doubted"].astype(int),
            "whole-body frames kept": (totals["frames"] / totals["whole"]).map("{:.0%}".format),
            "mean IoU": totals["iou"] / totals["frames"],
        }
    ).reset_index()
    report(args.out / "extraction.md", "Extraction", sections)


if __name__ == "__main__":
    main()
