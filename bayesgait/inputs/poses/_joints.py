"""What joints' names say: the usual skeletons, left and right, and the parts of a human body."""

import re
from functools import lru_cache

import numpy as np


def _sides(*parts: str) -> list[str]:
    return [f"{side}_{part}" for part in parts for side in ("left", "right")]


def _limbs(*parts: str) -> list[str]:
    return [f"{side}_{part}" for side in ("right", "left") for part in parts]


_COCO = ["nose", *_sides("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")]
_ARMS, _LEGS = _limbs("shoulder", "elbow", "wrist"), _limbs("hip", "knee", "ankle")
_FACE = ["right_eye", "left_eye", "right_ear", "left_ear"]
_FEET = [f"{side}_{part}" for side in ("left", "right") for part in ("big_toe", "small_toe", "heel")]
COCO = {
    17: _COCO,
    26: [*_COCO, "head", "neck", "mid_hip", *_sides("big_toe", "small_toe", "heel")],  # Halpe
}
OPENPOSE = {
    18: ["nose", "neck", *_ARMS, *_LEGS, *_FACE],
    25: ["nose", "neck", *_ARMS, "mid_hip", *_LEGS, *_FACE, *_FEET],
}
MEDIAPIPE = [
    "nose",
    *(f"{side}_eye{place}" for side in ("left", "right") for place in ("_inner", "", "_outer")),
    *_sides("ear"),
    "mouth_left",
    "mouth_right",
    *_sides("shoulder", "elbow", "wrist", "pinky", "index", "thumb"),
    *_sides("hip", "knee", "ankle", "heel", "foot_index"),
]

# Best first. A BVH joint is named for the bone below it, so its "arm" is the shoulder and its "leg" the knee.
_PARTS = {
    "hip": ("upleg", "upperleg", "hip", "hjc", "femur", "thigh", "troc", "gtr", "ftc", "asis", "asi", "ias"),
    "knee": ("knee", "kne", "kjc", "lowerleg", "leg", "shin", "calf", "tibia", "fle", "lfc"),
    "ankle": ("ankle", "ank", "ajc", "foot", "malleol", "lmal", "mal", "fal"),
    "heel": ("heel", "hee", "calc", "cal", "fcc"),
    "toe": ("toe", "bigtoe", "footindex", "toebase", "toetip", "toes", "mt2", "fm2", "footend", "ankleend"),
    "shoulder": ("upperarm", "arm", "humerus", "shoulder", "sho", "sjc", "acromi", "acr", "caj"),
    "elbow": ("elbow", "elb", "ejc", "forearm", "lowerarm", "radius"),
    "wrist": ("wrist", "wra", "wri", "wjc", "hand"),
}
_FOOT = re.compile(r"foot|feet|ankle|heel|toe|hoof|paw|^[lr](ank|hee|cal)$")
_LEFT = (
    ("left", "right"),
    (r"(?<![a-z])l(?![a-z])", "r"),
    ("^l", "r"),
    ("l$", "r"),
)


def numbered(count: int) -> list[str]:
    return [f"joint_{at}" for at in range(count)]


@lru_cache
def pairs(joints: tuple[str, ...]) -> dict[str, tuple[int, int]]:
    """The left and right joints' positions, by the name that they share."""
    # The end of the limb Foot_L is Foot_LEnd.
    place = {re.sub("(?<=[LRlr])End$", "_end", name).casefold(): at for at, name in enumerate(joints)}
    found: dict[str, tuple[int, int]] = {}
    taken: set[int] = set()
    for left, right in _LEFT:
        for name, at in place.items():
            other = place.get(re.sub(left, right, name, count=1), at)
            if other != at and not {at, other} & taken:
                taken |= {at, other}
                found[re.sub(r"[\W_]", "", re.sub(left, "", name, count=1))] = (at, other)
    return found


def mirrored(joints: tuple[str, ...]) -> np.ndarray:
    """(J,) the position of each joint's twin on the other side, or else its own."""
    twins = np.arange(len(joints))
    for left, right in pairs(joints).values():
        twins[[left, right]] = right, left
    return twins


@lru_cache
def human_parts(joints: tuple[str, ...]) -> dict[str, tuple[int, int]]:
    """The left and right ``hip``, ``knee``, ``ankle``, ``shoulder`` and so on, of those that are there."""
    paired = {re.sub(r"^(mixamorig\d*|bip\d+)", "", name): both for name, both in pairs(joints).items()}
    found = {}
    for part, names in _PARTS.items():
        # Markers add where they sit, as in L.Knee.Lat.
        starting = (
            stem for name in names if len(name) > 3 for stem in sorted(paired) if stem.startswith(name)
        )
        exact = (name for name in names if name in paired)
        if stem := next(exact, None) or next((s for s in starting if not s.startswith("thigh")), None):
            found[part] = paired[stem]
    if "heel" in found:
        found.setdefault("ankle", found["heel"])
    return {} if re.search("hoof|paw", " ".join(joints).casefold()) else found


def pelvis(joints: tuple[str, ...]) -> list[int] | None:
    """The markers on the sacrum or beside it; None unless the "hips" are markers on the pelvis's front."""
    if not re.search("asi|ias", joints[human_parts(joints)["hip"][0]].casefold()):
        return None
    return [at for at, name in enumerate(joints) if re.search("psi|sacr|ips$", name.casefold())]


def feet(joints: tuple[str, ...]) -> list[int]:
    """The joints of anyone's feet, hooves or paws."""
    return [at for at, name in enumerate(joints) if _FOOT.search(name.casefold())]


def limbs(joints: tuple[str, ...]) -> list[dict[str, tuple[int, ...]]]:
    """Each pair of legs, or leg without a twin: for each foot by name, its joints from heel to toe."""
    if "ankle" in (parts := human_parts(joints)):
        own = [parts[name] for name in ("heel", "ankle", "toe") if name in parts]
        return [dict(zip(("left", "right"), zip(*own, strict=True), strict=True))]
    twins = mirrored(joints)
    for word in ("hoof|paw", "toe", "foot|feet", "heel", "ankle"):
        if ends := [at for at, name in enumerate(joints) if re.search(word, name.casefold())]:
            return [{joints[one]: (one,) for one in (at, twins[at])} for at in ends if at <= twins[at]]
    return []
