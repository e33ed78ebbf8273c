"""How well `bayesgait extract` finds walkers, and at what cost, on real and on simulated footage.

It takes about 12 CPU minutes. The passes and contact sheets are left in the cache folder, to be looked at.
"""

import shutil
import sys
import time
import warnings
from contextlib import nullcontext
from functools import cache
from itertools import islice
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
from bayesgait.simulate._walkers import FRAME_RATE, draw_walkers
from bayesgait.video import _method
from bayesgait.video._decode import Frames
from bayesgait.video._extract import extract
from bayesgait.video.network import _passes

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
def loaded(method, load=_method.load_networks):
    return load(method, None, None, "person", "cpu", silent)


def extracted(video, out, method):
    """The index's new rows, the warnings or the refusal, and the CPU seconds once the networks are loaded."""
    poses = out.with_name(f"{out.name}_poses") if method == "pose" else None
    shutil.rmtree(out, ignore_errors=True)
    networks = None if method == "background" else loaded(method)
    with (
        mock.patch.object(_method, "load_networks", return_value=networks),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always")
        began = time.process_time()
        try:
            index = extract(video, out, method=method, poses_out=poses, overwrite=True)
            said = [str(one.message) for one in caught]
        except InputError as error:
            index, said = pd.DataFrame(columns=["direction", "frames", "quality"]), [str(error)]
    return index, " ".join(said).replace(f"{video}: ", ""), time.process_time() - began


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
    index, *_ = extracted(video, video.with_suffix(""), "background")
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
    index, said, seconds = extracted(video, out / method / video.stem, method)
    row = {
        "video": video.stem,
        "directions": " ".join(index["direction"]),
        "frames": " ".join(map(str, index["frames"])),
        "quality": " ".join(f"{one:.2f}" for one in index["quality"]),
        "IoU": "",
        "CPU s a frame kept": seconds / index["frames"].sum() if len(index) else np.nan,
        "peak GB": peak_gb(),
        "message": said,
    }
    if (masks := video.parent / "masks" / f"{video.stem}.npz").exists():
        truth = np.load(masks)["masks"]
        if found := overlaps(out / method / video.stem, truth, Frames(video).own_rate):
            row["IoU"] = f"{np.mean(list(found.values())):.3f} on {len(found) / len(truth):.0%} of frames"
    return row


def cost(video, frames, out):
    """Both methods on the start of a clip. Finding the walker counts, and loading the networks does not."""
    write_video(start := out / f"start_of_{video.stem}.mp4", islice(pictures(video), frames))
    row = {"video": video.stem}
    for method in ("pose", "network"):
        index, _, seconds = extracted(start, out / method / start.stem, method)
        row[method] = seconds / index["frames"].sum()
    return row | {"ratio": row["pose"] / row["network"]}


def pictures(video):
    return (picture for _, picture in Frames(video, FRAME_RATE))


def heights(folder):
    rows = {int(file.stem): np.asarray(Image.open(file)).any(1).nonzero()[0] for file in folder.glob("*/*/*")}
    return pd.Series({tick: np.ptp(own) + 1 for tick, own in rows.items()})


def hidden_face(picture, centre, radius, how):
    cover = {
        "blurred": lambda: cv2.GaussianBlur(picture, (0, 0), 0.6 * radius),
        "black": lambda: np.zeros_like(picture),
        "wall's colour": lambda: cv2.medianBlur(picture, 6 * radius + 1),
    }[how]()
    disc = cv2.ellipse(np.zeros_like(picture), centre, (round(1.25 * radius), radius), 0, 0, 360, [1] * 3, -1)
    return np.where(disc, cover, picture)


def faces(video, how, out):
    """The walker's height in each frame with the face hidden, against that in the clip as it was filmed."""
    true = heights(out / "pose" / video.stem)
    poses = np.load(out / "pose" / f"{video.stem}_poses" / video.stem / "pass01.npz")
    ears, frames = poses["keypoints"][:, 7:9].mean(1), []
    for tick, picture in enumerate(pictures(video)):
        centre = [np.interp(tick / FRAME_RATE, poses["times"], axis) for axis in ears.T]
        centre = np.rint(np.multiply(centre, picture.shape[1] / poses["picture_size"][0])).astype(int)
        radius = round(0.12 * np.interp(tick, *true.sort_index().reset_index().to_numpy().T))
        frames.append(hidden_face(picture, centre.tolist(), radius, how))
    hidden = out / f"{video.stem}_{how.split()[-1]}.mp4"
    write_video(hidden, (frame[: len(frame) // 2 * 2, : frame.shape[1] // 2 * 2] for frame in frames))
    row = {"video": video.stem, "face": how}
    for name in ("as outlined", "with heads drawn"):
        as_outlined = mock.patch.object(_passes, "with_steady_heads", lambda sightings, *_: sightings)
        with as_outlined if name == "as outlined" else nullcontext():
            extracted(hidden, hidden.with_suffix(""), "pose")
        errors = (heights(hidden.with_suffix("")) / true - 1).dropna()
        row[name] = f"{errors.mean():+.1%}, sd {errors.std():.1%}"
    return row | {"frames kept": f"{len(errors)} of {len(true)}"}


def main():
    arguments = parser("extraction", __doc__)
    arguments.add_argument("--timed-frames", type=int, default=45, help="on which both networks are timed")
    args = arguments.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    out, sections, gait = args.cache, {}, args.data / "gait"
    videos = sorted(gait.glob("videos/*.m*")) + sorted(gait.glob("kth/videos/*.avi"))
    if videos and not args.quick:
        for method in ("pose", "background"):
            cells = ({"video": one, "method": method, "out": out} for one in videos)
            sections[f"Real footage, --method {method}"] = pd.DataFrame(run_cells(real, cells, args))
        cells = ({"video": one, "frames": args.timed_frames, "out": out} for one in videos[:2])
        heading = f"CPU seconds a frame, on the first {args.timed_frames} frames and one thread"
        sections[heading] = pd.DataFrame(run_cells(cost, cells, args))
        cells = (
            {"video": gait / "videos" / name, "how": how, "out": out}
            for name in ("gpjatk_lab_side.mp4", "outdoor_side.mp4")
            for how in ("blurred", "black", "wall's colour")
        )
        heading = "Error in the silhouette's height, with the face hidden by an oval"
        sections[heading] = pd.DataFrame(run_cells(faces, cells, args))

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
