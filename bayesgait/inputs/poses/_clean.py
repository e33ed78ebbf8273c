"""What a file leaves open: whose joints, at what rate, in what shape of picture, and which are missing."""

import re
from dataclasses import replace

import numpy as np

from bayesgait.core._errors import InputError, name_list
from bayesgait.inputs.poses._joints import human_parts
from bayesgait.inputs.poses._track import (
    NoWalkError,
    People,
    PoseOptions,
    Track,
    check_rate,
    extent,
    frame_period,
    stated_rate,
)

MIN_CONFIDENCE = 0.3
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
        raise NoWalkError("every point is missing, or below --min-confidence.")
    fractions = _look_like_fractions(points)
    if options.picture_size is not None:
        if not fractions:
            raise InputError(
                "its coordinates are not fractions of a picture, so --picture-size does not apply."
            )
        width, height = options.picture_size
        # A detector's depth is a rough guess, measured from the hips; 1x1 says that this is no picture.
        if not width == height == 1:
            points, track = points[..., :2] * [width, height], replace(track, picture=options.picture_size)
    elif fractions and track.may_be_fractions:
        needs.append(
            "its coordinates look like fractions of a picture. Pass the picture's --picture-size, such as "
            "1920x1080; or 1x1 if all axes have the same unit"
        )
    stated, slack = track.fps, 0.01
    if track.times is not None:  # Frames that come unevenly only roughly keep to the camera's setting.
        stated, slack = stated_rate(frame_period(track.times)) or stated, 0.1
    if stated is None and options.fps is None:
        needs.append("it does not state its frame rate. Pass --fps")
    if needs:
        raise InputError(". Also, ".join(needs) + ".")
    if stated is not None and options.fps is not None and abs(options.fps / stated - 1) > slack:
        raise InputError(f"it states {stated:g} frames a second, and --fps says {options.fps:g}.")
    fps = check_rate((stated or options.fps or 0) / track.step, "its rate")
    return replace(track, keypoints=points, confidence=None, fps=fps, step=1, up=options.up)


def bodies(people: People, options: PoseOptions) -> People:
    """Everyone without the points that are no part of them, or a prefix such as ``Skeleton_001_``."""
    found: People = {}
    asked = set(options.joints or ())
    for name, track in people.items():
        if track.virtual and not asked & set(track.virtual):
            track = _keeping(track, {own: own for own in track.joints if own not in track.virtual})
        prefixes = {own[: gap.end()] for own in track.joints for gap in re.finditer("[_ .-]", own)}
        owners = {}
        for prefix in () if human_parts(track.joints) or asked & set(track.joints) else sorted(prefixes):
            names = {own.removeprefix(prefix): own for own in track.joints if own.startswith(prefix)}
            if "ankle" in human_parts(tuple(names)):
                owners[prefix[:-1] if len(people) == 1 else name] = _keeping(track, names)
        found |= owners or {name: track}
    return found


def _keeping(track: Track, names: dict[str, str]) -> Track:
    """With only these joints: the new names, each with the present one."""
    order = [track.joints.index(name) for name in names.values()]
    confidence = None if track.confidence is None else track.confidence[:, order]
    return replace(track, joints=tuple(names), keypoints=track.keypoints[:, order], confidence=confidence)


def _choose(people: People, wanted: str | int | None) -> Track:
    if not people:
        raise InputError("it holds no joints, or no frames.")
    if wanted is not None and str(wanted) in people:
        return people[str(wanted)]
    seen = {name: np.isfinite(track.keypoints[..., 0]).sum() for name, track in people.items()}
    present = {name: track for name, track in people.items() if seen[name] >= _GLIMPSE * max(seen.values())}
    if len(present) == 1 and wanted in (None, "largest"):
        return next(iter(present.values()))
    sizes = {name: extent(track.keypoints) for name, track in present.items()}
    if wanted == "largest":
        return people[max(sizes, key=lambda name: sizes[name])]
    listed = "; ".join(
        f"{name!r} is {sizes[name]:.3g} across, in {np.isfinite(x).any(1).sum():,} frames, "
        f"from x = {x[np.isfinite(x)][0]:.4g}"
        for name, x in [(name, track.keypoints[..., 0]) for name, track in present.items() if seen[name]][:6]
    )
    cause = f"it holds {len(present)} people" if wanted is None else f"it has no person {str(wanted)!r}"
    raise InputError(f"{cause}. Pass --person with a name, or --person largest: {listed}.")


def _with_joints(track: Track, options: PoseOptions) -> Track:
    wanted = track.joints if options.joints is None else tuple(dict.fromkeys(options.joints))
    renamed = {name: part for part, name in (options.joint or {}).items()}
    if absent := [name for name in (*wanted, *renamed) if name not in track.joints]:
        raise InputError(f"it has no joints {name_list(absent)}. It has {name_list(track.joints, 60)}.")
    if repeated := sorted({name for name in wanted if track.joints.count(name) > 1}):
        raise InputError(f"several joints are named {name_list(repeated)}. Choose others with --joints.")
    if len(wanted) < 3:
        raise InputError(f"a pose needs at least 3 joints, and it has {len(wanted)}.")
    names = {renamed.get(name, name): name for name in wanted}
    if len(names) < len(wanted) or len(renamed) < len(options.joint or ()) or renamed.keys() - set(wanted):
        raise InputError("--joint must give each joint that is used one name, which no other joint has.")
    return _keeping(track, dict(sorted(names.items())))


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
