"""What a file leaves open: whose joints, at what rate, in what shape of picture, and which are missing."""

from dataclasses import replace

import numpy as np

from bayesgait.core._errors import InputError, name_list
from bayesgait.inputs._signals import quantiles
from bayesgait.inputs.poses._track import People, PoseOptions, Track, check_rate

MIN_CONFIDENCE = 0.3
LONGEST_BRIDGE = 0.2
"""Seconds."""
_STRAY = 0.005
"""Up to this share of impossible points are a detector's slips, and no code to ask about."""
_GLIMPSE = 0.1
"""Someone with under this share of the most seen person's points is a false or passing detection."""


def settle(people: People, options: PoseOptions) -> Track:
    """One person's track, with joints in sorted order, NaN for all that is missing, and its rows' rate."""
    track = _with_joints(_choose(people, options.person), options)
    points = np.where(np.isfinite(track.keypoints).all(2, keepdims=True), track.keypoints, np.nan)
    if track.confidence is not None:
        least = MIN_CONFIDENCE if options.min_confidence is None else options.min_confidence
        points[track.confidence < least] = np.nan
    elif options.min_confidence is not None:
        raise InputError("it has no confidences, so --min-confidence does not apply.")
    needs = []
    if options.missing_value is not None:
        points[(points[..., :2] == options.missing_value).all(2)] = np.nan
    elif track.may_have_codes and (code := _missing_code(points)) is not None:
        coded = (points == code).all(2)
        if coded.mean() > _STRAY:
            needs.append(
                f"{coded.sum():,} points have {code:g} for every coordinate. If that means 'not found', pass "
                f"--missing-value {code:g}; if they are real, --missing-value nan"
            )
        points[coded] = np.nan
    if not np.isfinite(points).any():
        raise InputError("every point is missing, or below --min-confidence.")
    fractions = _look_like_fractions(points)
    if options.picture_size is not None:
        if not fractions:
            raise InputError(
                "its coordinates are not fractions of a picture, so --picture-size does not apply."
            )
        width, height = options.picture_size
        # A detector's depth is a rough guess, measured from the hips; 1x1 says that this is no picture.
        points = points if width == height == 1 else points[..., :2] * [width, height]
    elif fractions and track.may_be_fractions:
        needs.append(
            "its coordinates look like fractions of a picture. Pass the picture's --picture-size, such as "
            "1920x1080; or 1x1 if all axes have the same unit"
        )
    if track.fps is None and options.fps is None:
        needs.append("it does not state its frame rate. Pass --fps")
    if needs:
        raise InputError(". Also, ".join(needs) + ".")
    if track.fps is not None and options.fps is not None and abs(options.fps / track.fps - 1) > 0.01:
        raise InputError(f"it states {track.fps:g} frames a second, and --fps says {options.fps:g}.")
    stated = options.fps if track.fps is None else track.fps
    assert stated is not None
    fps = check_rate(stated / track.step, "its rate")
    points[_glitches(points, fps)] = np.nan
    return replace(track, keypoints=points, fps=fps, step=1)


def _choose(people: People, wanted: str | int | None) -> Track:
    if not people:
        raise InputError("it holds no joints, or no frames.")
    if wanted is not None and str(wanted) in people:
        return people[str(wanted)]
    seen = {name: np.isfinite(track.keypoints[..., 0]).sum() for name, track in people.items()}
    present = {name: track for name, track in people.items() if seen[name] >= _GLIMPSE * max(seen.values())}
    if len(present) == 1 and wanted in (None, "largest"):
        return next(iter(present.values()))
    sizes = {name: _extent(track.keypoints) for name, track in present.items()}
    if wanted == "largest":
        return people[max(sizes, key=lambda name: sizes[name])]
    listed = "; ".join(
        f"{name!r} is {sizes[name]:.3g} across, in {np.isfinite(x).any(1).sum():,} frames, "
        f"from x = {x[np.isfinite(x)][0]:.4g}"
        for name, x in [(name, track.keypoints[..., 0]) for name, track in present.items() if seen[name]][:6]
    )
    cause = f"it holds {len(present)} people" if wanted is None else f"it has no person {str(wanted)!r}"
    raise InputError(f"{cause}. Pass --person with a name, or --person largest: {listed}.")


def _extent(points: np.ndarray) -> float:
    """The longest side of the body's box, in a typical frame."""
    shown = points[np.isfinite(points).all(2).any(1)]
    return float(np.median((np.nanmax(shown, 1) - np.nanmin(shown, 1)).max(1))) if len(shown) else 0.0


def _with_joints(track: Track, options: PoseOptions) -> Track:
    wanted = track.joints if options.joints is None else tuple(dict.fromkeys(options.joints))
    if absent := [name for name in wanted if name not in track.joints]:
        raise InputError(f"it has no joints {name_list(absent)}. It has {name_list(track.joints, 60)}.")
    if repeated := sorted({name for name in wanted if track.joints.count(name) > 1}):
        raise InputError(f"several joints are named {name_list(repeated)}. Choose others with --joints.")
    if len(wanted) < 3:
        raise InputError(f"a pose needs at least 3 joints, and it has {len(wanted)}.")
    order = [track.joints.index(name) for name in sorted(wanted)]
    confidence = None if track.confidence is None else track.confidence[:, order]
    return replace(
        track, joints=tuple(sorted(wanted)), keypoints=track.keypoints[:, order], confidence=confidence
    )


def _missing_code(points: np.ndarray) -> float | None:
    """A number that stands for every coordinate of several joints at once, or of one far from the body."""
    level = (points == points[..., :1]).all(2)
    if not level.any():
        return None
    others = np.ma.masked_invalid(np.where(level[..., None], np.nan, points))
    reach = np.ma.sqrt(((np.ma.masked_invalid(points) - others.mean(1, keepdims=True)) ** 2).sum(2))
    far = (reach > 1.2 * reach[~level].max()).filled(False) if not level.all() else level
    for value in np.unique(points[level][:, 0]):
        own = level & (points[..., 0] == value)
        if own.sum(1).max() >= 3 or (own & far).any():
            return float(value)
    return None


def _look_like_fractions(points: np.ndarray) -> bool:
    """Detectors place a joint that is out of view a little outside the picture."""
    flat = points[..., :2][np.isfinite(points[..., 0])]
    return bool(((flat > -0.05) & (flat < 1.05)).mean() > 0.9 and np.abs(flat).max() < 3)


def _glitches(points: np.ndarray, fps: float) -> np.ndarray:
    """(F, J) where a joint jumps by an eighth of the body's length, and is back within 1/15 of a second."""
    frames = np.arange(len(points)) + max(1, round(fps / 30)) * np.arange(-2, 3)[:, None]
    around = points[frames.clip(0, len(points) - 1)]
    # A neighbour counts only with its opposite, or a moving joint would lag behind the median beside a gap.
    around[np.isnan(around[::-1])] = np.nan
    return np.linalg.norm(points - quantiles(around, [0.5])[0], axis=2) > _extent(points) / 8


def bridge(points: np.ndarray, fps: float) -> np.ndarray:
    """(F, J, D) with straight lines across each joint's short gaps."""
    points, frames = points.copy(), np.arange(len(points))
    for joint in np.flatnonzero(np.isnan(points[..., 0]).any(0)):
        known = frames[np.isfinite(points[:, joint, 0])]
        if len(known) < 2:
            continue
        inside = frames[known[0] : known[-1]]
        short = inside[
            np.diff(known)[np.searchsorted(known, inside, "right") - 1] - 1 <= LONGEST_BRIDGE * fps
        ]
        for axis in range(points.shape[2]):
            points[short, joint, axis] = np.interp(short, known, points[known, joint, axis])
    return points
