"""Every format gives the walk that was written, and what a file cannot tell is asked for."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

from bayesgait import BayesgaitWarning, InputError, read_poses
from bayesgait.inputs.poses import _read
from bayesgait.inputs.poses._captures import read_bvh
from bayesgait.inputs.poses._joints import COCO, MEDIAPIPE, human_parts, pairs
from bayesgait.simulate._walkers import draw_walkers, walker_poses

ARRAYS = walker_poses(draw_walkers(1, seed=0).iloc[0], 60, fps=30)
JOINTS = ARRAYS["joints"]
METRES = ARRAYS["keypoints"] + np.arange(60)[:, None, None] * [0.04, 0, 0]
PIXELS = METRES[..., :2] * [200, -200] + [150, 500]
gappy = pytest.mark.filterwarnings("ignore:.*were bridged")


def walk(source, **options):
    return read_poses(source, **options).walk(0)


def clean(points, joints=JOINTS, fps=30):
    return walk({"a": {"keypoints": points, "joints": joints, "fps": fps}})


def assert_same(found, expected, atol=1e-3):
    assert (found.joints, found.fps) == (expected.joints, pytest.approx(expected.fps, rel=1e-3))
    np.testing.assert_allclose(found.points, expected.points, atol=atol)


def columns(points, name="{joint}_{axis}"):
    names = [name.format(joint=joint, axis=axis) for joint in JOINTS for axis in "xyz"[: points.shape[2]]]
    return pd.DataFrame(points.reshape(len(points), -1), columns=names)


def triples(points):
    return np.c_[points, np.full(len(points), 0.9)].ravel().tolist()


@pytest.mark.parametrize("name", ["{joint}_{axis}", "{joint}.{axis}", "{axis}_{joint}"])
@pytest.mark.parametrize("saved", [{}, {"sep": ";", "decimal": ",", "encoding": "utf-16"}])
def test_csv(tmp_path, name, saved):
    table = columns(PIXELS, name).assign(frame=np.arange(60) + 7)
    table.sample(frac=1, random_state=0).to_csv(tmp_path / "a.csv", index=False, **saved)
    assert_same(walk(tmp_path, fps=30), clean(PIXELS))
    with pytest.raises(InputError, match=r"a\.csv: it does not state its frame rate\. Pass --fps"):
        read_poses(tmp_path)


def test_the_rate_comes_from_seconds_and_allows_for_skipped_frames(tmp_path):
    columns(PIXELS).assign(time=(np.arange(60) / 30).round(3)).to_csv(tmp_path / "a.csv")
    assert_same(walk(tmp_path), clean(PIXELS))
    with pytest.raises(InputError, match=r"states 29\.99\d* frames a second, and --fps says 25"):
        read_poses(tmp_path, fps=25)
    columns(PIXELS).assign(frame=2 * np.arange(60)).to_csv(tmp_path / "a.csv")
    assert_same(walk(tmp_path, fps=60), clean(PIXELS))


def test_an_empty_row_is_a_frame_and_gaps_are_counted(tmp_path):
    points = PIXELS.copy()
    points[20] = points[30:45, JOINTS.index("left_wrist")] = np.nan
    columns(points).to_csv(tmp_path / "a.csv", index=False)
    with pytest.warns(BayesgaitWarning, match="17 missing or doubtful points were bridged, and 15 in gaps"):
        found = read_poses(tmp_path, fps=30)
    assert "of 1,020 points, 17 are bridged and 15 are still missing" in found.summary()
    assert np.nanmax(np.abs(found.walk(0).points - clean(PIXELS).points)) < 0.06


@gappy
def test_deeplabcut_with_doubtful_points_and_several_animals(tmp_path):
    values = np.concatenate([PIXELS, np.full((60, 17, 1), 0.99)], axis=2)
    values[10:12, 3] = [900, 20, 0.01]
    levels = {"scorer": ["net"], "bodyparts": JOINTS, "coords": ["x", "y", "likelihood"]}
    table = pd.DataFrame(
        values.reshape(60, -1), columns=pd.MultiIndex.from_product(levels.values(), names=list(levels))
    )
    table.to_csv(tmp_path / "a.csv")
    assert_same(found := walk(tmp_path, fps=30), clean(PIXELS), atol=0.02)
    assert found.bridged == 2
    both = pd.concat({"ann": table[::-1].reset_index(drop=True), "bo": table}, axis=1, names=["individuals"])
    both.swaplevel(0, 1, axis=1).to_csv(tmp_path / "a.csv")
    with pytest.raises(InputError, match=r"2 people\. Pass --person .*'ann'.*'bo'"):
        read_poses(tmp_path, fps=30)
    assert_same(walk(tmp_path, fps=30, person="bo"), found)


@pytest.mark.parametrize("form", ["openpose", "alphapose", "coco"])
def test_detections_in_any_order_are_linked_into_people(tmp_path, form):
    other, rng, records = 0.5 * PIXELS[::-1] + [0, 100], np.random.default_rng(0), []
    (tmp_path / "a").mkdir()
    order = [
        JOINTS.index(name) for name in ("head", "neck", "pelvis", "left_toe", "right_toe", *COCO[17][5:])
    ]
    for frame in range(60):
        people = [triples(points[frame, order]) for points in rng.permutation([PIXELS, other])]
        if form == "openpose":
            content = {"people": [{"pose_keypoints_2d": points} for points in people]}
            (tmp_path / "a" / f"v2_{frame:012}_keypoints.json").write_text(json.dumps(content))
        name = frame if form == "coco" else f"{frame}.jpg"
        records += [{"image_id": name, "keypoints": points, "idx": [0.0]} for points in people]
    if form == "alphapose":
        (tmp_path / "a" / "alphapose-results.json").write_text(json.dumps(records))
    if form == "coco":
        (tmp_path / "a.json").write_text(
            json.dumps({"annotations": records, "categories": [{"keypoints": [JOINTS[at] for at in order]}]})
        )
    with pytest.raises(InputError, match=r"2 people\. Pass --person"):
        read_poses(tmp_path, fps=30)
    found = read_poses(tmp_path, fps=30, person="largest", up="-y", items=["a"]).walk(0)
    # Without names of its own, a file's 17 joints are taken for COCO's.
    ours = np.sort(np.abs(clean(PIXELS).points), axis=1)
    np.testing.assert_allclose(np.sort(np.abs(found.points), axis=1), ours, atol=1e-3)


def test_trc(tmp_path):
    rows = [
        f"{at + 1}\t{at / 30:.3f}\t" + "\t".join(map(str, 1000 * frame.ravel()))
        for at, frame in enumerate(METRES)
    ]
    head = ["PathFileType\t4", "DataRate\tCameraRate\tNumFrames\tUnits", "30\t30\t60\tmm"]
    head += ["Frame#\tTime\t" + "\t\t\t".join(JOINTS), "\t\tX1\tY1\tZ1", ""]
    (tmp_path / "a.trc").write_text("\r\n".join(head + rows))
    assert_same(walk(tmp_path), clean(METRES))
    wide = [
        head[0],
        head[1] + "\tNumMarkers",
        head[2] + "\t19",
        head[3].replace("Time", "Time\t\t\t"),
        *head[4:],
    ]
    wide += ["\t".join([*row.split("\t")[:2], *"123", *row.split("\t")[2:], *"456"]) for row in rows]
    (tmp_path / "a.trc").write_text("\n".join(wide))
    assert_same(walk(tmp_path), clean(METRES))
    (tmp_path / "a.trc").write_text("\r\n".join(head + rows[:40]))
    with pytest.raises(InputError, match="cut short: 40 of its 60 frames"):
        read_poses(tmp_path)


def test_c3d_with_z_up_leaves_out_what_is_no_marker(tmp_path):
    content = pytest.importorskip("ezc3d").c3d()
    content["parameters"]["POINT"]["RATE"]["value"] = [30]
    content["parameters"]["POINT"]["LABELS"]["value"] = [
        *(f"Ann:{name}" for name in JOINTS),
        "Ann:KneeAngles",
        "*18",
    ]
    content.add_parameter("POINT", "ANGLES", ["Ann:KneeAngles"])
    points = np.concatenate([1000 * METRES[..., [0, 2, 1]] * [1, -1, 1], np.ones((60, 2, 3))], axis=1)
    content["data"]["points"] = np.concatenate([points, np.ones((60, 19, 1))], axis=2).T
    content.write(str(tmp_path / "a.c3d"))
    assert_same(found := walk(tmp_path), clean(METRES))
    assert found.up == "z"
    (tmp_path / "a.c3d").write_bytes((tmp_path / "a.c3d").read_bytes()[:9000])
    with pytest.raises(InputError, match=r"cut short|cannot be read"):
        read_poses(tmp_path)


@pytest.mark.parametrize("prefix", ["", "Skeleton_001_"])
def test_c3d_with_over_255_points_a_repeated_label_and_a_centre_of_mass(tmp_path, prefix):
    content = pytest.importorskip("ezc3d").c3d()
    labels = [
        *(f"*{at}" for at in range(250)),
        "CentreOfMass",
        *(prefix + name for name in (*JOINTS, "head")),
    ]
    content["parameters"]["POINT"]["RATE"]["value"] = [30]
    content["parameters"]["POINT"]["LABELS"]["value"] = labels
    points = np.concatenate([np.ones((60, 251, 3)), METRES, METRES[:, 2:3]], axis=1)
    content["data"]["points"] = np.concatenate([points, np.ones((60, 269, 1))], axis=2).T
    content.write(str(tmp_path / "a.c3d"))
    assert_same(walk(tmp_path), clean(np.concatenate([METRES, METRES[:, 2:3]], 1), [*JOINTS, "head_269"]))


def test_bvh_without_its_static_root_and_with_its_limbs_ends_paired(tmp_path):
    pytest.importorskip("bvhio")
    legs = "".join(
        f"JOINT Foot_{side}\n{{\nOFFSET 0 -90 {z}\nCHANNELS 3 Zrotation Xrotation Yrotation\n"
        "End Site\n{\nOFFSET 15 0 0\n}\n}\n"
        for side, z in (("L", -9), ("R", 9))
    )
    six = "{\nOFFSET 0 0 0\nCHANNELS 6 Xposition Yposition Zposition Zrotation Xrotation Yrotation\n"
    (tmp_path / "a.bvh").write_text(
        f"HIERARCHY\nROOT Reference\n{six}JOINT Hips\n{six}{legs}}}\n}}\n"
        "MOTION\nFrames: 20\nFrame Time: 0.04\n"
        + "\n".join(f"{'0 ' * 6}{500 + 4 * at} 90{' 0' * 10}" for at in range(20))
    )
    joints = read_poses(tmp_path).joints
    assert joints == ("Foot_L", "Foot_LEnd", "Foot_R", "Foot_REnd", "Hips")
    assert sorted(pairs(joints).values()) == [(0, 2), (1, 3)]


def test_frames_are_numbered_by_the_name_and_not_by_a_hash_or_a_shuffled_id(tmp_path):
    order = np.random.default_rng(0).permutation(60)
    content = {
        "annotations": [{"image_id": at, "keypoints": triples(PIXELS[own])} for at, own in enumerate(order)],
        "categories": [{"keypoints": JOINTS}],
    }
    (tmp_path / "a.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match="shuffled"):
        read_poses(tmp_path, fps=30)
    names = [f"walk_mp4-{own:04}_jpg.rf.ee0af1e3b2711333e4281cc22{at:07}.jpg" for at, own in enumerate(order)]
    content["images"] = [{"id": at, "file_name": name} for at, name in enumerate(names)]
    (tmp_path / "a.json").write_text(json.dumps(content))
    assert_same(walk(tmp_path, fps=30), clean(PIXELS))


def test_two_tracks_in_turn_are_two_people_unless_one_carries_on_from_the_other(tmp_path):
    for shift, people in ((0, 1), (400, 2)):
        records = [
            {"image_id": at, "keypoints": triples(PIXELS[at] + shift * (at // 30)), "track_id": 1 + at // 30}
            for at in range(60)
        ]
        content = {"annotations": records, "categories": [{"keypoints": JOINTS}]}
        (tmp_path / "a.json").write_text(json.dumps(content))
        assert len(walk(tmp_path, fps=30, person=people).points) == 60 / people
    with pytest.raises(InputError, match="2 people"):
        read_poses(tmp_path, fps=30)


@pytest.mark.filterwarnings("ignore::bayesgait.BayesgaitWarning")
def test_openposes_frames_under_other_names_and_mediapipes_joints_from_one(tmp_path):
    (folder := tmp_path / "a").mkdir()
    for at, points in enumerate(PIXELS):
        content = {"people": [{"pose_keypoints_2d": triples(points)}]}
        (folder / f"cam01_{at:06}.json").write_text(json.dumps(content))
    assert len(read_poses(tmp_path, fps=30, items=["a"]).walk(0).points) == 60
    names = [f"{axis}{at}" for at in range(1, 34) for axis in "xy"]
    pd.DataFrame(np.tile(PIXELS, (1, 2, 1))[:, :33].reshape(60, -1), columns=names).to_csv(tmp_path / "b.csv")
    assert set(read_poses(tmp_path / "b.csv", fps=30).joints) == set(MEDIAPIPE)


def test_a_humans_bones_do_not_depend_on_the_walk():
    poses = [read_poses({"a": walker_poses(row)}) for row in draw_walkers(4, seed=1).to_dict("records")]
    (bones,) = {tuple(own.bones) for own in poses}
    named = {tuple(poses[0].joints[at] for at in bone) for bone in bones}
    assert {("left_hip", "left_shoulder"), ("head", "neck")} <= named
    assert ("left_elbow", "pelvis") not in named


def test_bvh_against_kinematics_by_hand(tmp_path):
    pytest.importorskip("bvhio")
    motion = np.random.default_rng(0).uniform(-80, 80, (5, 9))
    (path := tmp_path / "a.bvh").write_text(
        "HIERARCHY\nROOT Hips\n{\nOFFSET 0 0 0\nCHANNELS 6 Xposition Yposition Zposition Zrotation Xrotation "
        "Yrotation\nJOINT Knee\n{\nOFFSET 1 -40 2\nCHANNELS 3 Yrotation Xrotation Zrotation\nEnd Site\n{\n"
        "OFFSET 0 -30 5\n}\n}\n}\nMOTION\nFrames: 5\nFrame Time: 0.02\n"
        + "\n".join(" ".join(map(str, row)) for row in motion)
    )
    hips, knee = (
        Rotation.from_euler(*turn, degrees=True) for turn in (("ZXY", motion[:, 3:6]), ("YXZ", motion[:, 6:]))
    )
    bones = [motion[:, :3], hips.apply([1, -40, 2]), hips.apply(knee.apply([0, -30, 5]))]
    track = read_bvh(path)["1"]
    assert (track.joints, track.fps) == (("Hips", "Knee", "KneeEnd"), 50)
    np.testing.assert_allclose(track.keypoints, np.stack(bones, 1).cumsum(1), atol=1e-3)


@gappy
@pytest.mark.parametrize(
    ("code", "where"), [(-10, np.s_[:15]), (0, np.s_[20:50, 5]), (9999, np.s_[5::7, 2:4])]
)
def test_fractions_and_a_code_for_missing_are_asked_for(tmp_path, code, where):
    points, expected = PIXELS / [800, 600], PIXELS.copy()
    points[where], expected[where] = code, np.nan
    columns(points).to_csv(tmp_path / "a.csv")
    with pytest.raises(InputError, match=f"--missing-value {code};.*--picture-size.*--fps"):
        read_poses(tmp_path)
    assert_same(walk(tmp_path, fps=30, missing_value=code, picture_size=(800, 600)), clean(expected))


@gappy
def test_a_detectors_slip_is_bridged_and_a_root_at_the_origin_is_no_code():
    points = PIXELS.copy()
    points[30, 4], points[40, 9] = 0, points[40, 9] + [0, 150]
    assert_same(found := clean(points), clean(PIXELS), atol=0.02)
    assert found.bridged == 2
    assert clean(METRES - METRES[:, :1]).missing == 0


def test_items_whose_joints_differ_are_refused_by_name():
    fewer = {"keypoints": METRES[:, 1:], "joints": JOINTS[1:], "fps": 30}
    with pytest.raises(InputError, match=r"'b' differ from those of 'a': they lack 'pelvis'.*--joints"):
        read_poses({"a": ARRAYS, "b": fewer})
    assert len(read_poses({"a": ARRAYS, "b": fewer}, joints=JOINTS[1:]).joints) == 16


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"item,label\na,1\n", "no columns such as"),
        ("a.csv", b"a_x,a_y,b_x,b_y\n1,2,3,four\n", "row 2: 'b_y' holds 'four'"),
        ("a.csv", b"a_x,a_y,b_x,b_y\n1,2,3,4\n1,2\n", "row 3 has 2 cells"),
        ("a.csv", b"frame,a_x,a_y,b_x,b_y\n1,1,2,3,4\n1,1,2,3,4\n", "frame 1 occurs twice"),
        ("a.csv", b"frame,a_x,a_y,b_x,b_y\n1,1,2,3,4\n2,1,2,3,4\n9000000000,1,2,3,4\n", "over 50,000 frames"),
        ("a.csv", b"", "no columns such as"),
        ("a.json", b'{"people": []}', "not COCO's"),
        ("a.json", b"[]", "nobody was detected"),
        ("a.npz", b"PK", "cannot be read as .npz"),
        ("a.c3d", bytes(2000), "not a C3D file"),
        ("a.bvh", b"HIERARCHY\nROOT Hips\n{\nOFFSET 0 0", "cannot be read as BVH"),
        ("a.trc", b"PathFileType\n", "five header rows"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_poses(tmp_path, fps=30)


def test_an_archive_that_python_cannot_unpack_is_refused(tmp_path):
    np.savez(tmp_path / "a", **ARRAYS)
    content = bytearray((tmp_path / "a.npz").read_bytes())
    content[content.index(b"PK\x01\x02") + 10] = 9  # Deflate64, as Windows packs large files
    (tmp_path / "a.npz").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.npz: it cannot be read as \.npz"):
        read_poses(tmp_path)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"picture_size": (4, 3)}, "does not apply"),
        ({"min_confidence": 0.5}, "does not apply"),
        ({"person": 2}, "no person '2'"),
        ({"up": "w"}, "--up is one of"),
    ],
)
def test_an_option_is_used_or_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        read_poses({"a": {"keypoints": PIXELS, "fps": 30}}, **options)


def test_walks_beyond_the_memory_allowed_are_read_again(tmp_path, monkeypatch):
    for name in "ab":
        np.savez(tmp_path / name, **ARRAYS)
    held = read_poses(tmp_path).digest()
    monkeypatch.setattr(_read, "_IN_MEMORY", 15_000)
    poses = read_poses(tmp_path)
    assert poses.digest() == held
    (tmp_path / "a.npz").unlink(), (tmp_path / "b.npz").unlink()
    poses.walk(0)
    with pytest.raises(InputError, match=r"b\.npz"):
        poses.walk(1)


@pytest.mark.parametrize(
    "left",
    [
        ("LeftUpLeg", "LeftLeg", "LeftFoot", "LeftArm"),
        ("LASI", "LKNE", "LANK", "LSHO"),
        ("hip_l", "knee_l", "ankle_l", "shoulder_l"),
        ("L.ASIS", "L.Knee.Lat", "L.Heel", "L.Acromium"),
        ("L_IAS", "L_FLE", "LCAL", "LACR"),
    ],
)
def test_a_humans_parts_are_found_under_their_usual_names(left):
    right = [
        name.replace("Left", "Right")
        if "Left" in name
        else name[:-1] + "r"
        if name.endswith("_l")
        else "R" + name[1:]
        for name in left
    ]
    parts = human_parts((*left, *right))
    assert [parts[name] for name in ("hip", "knee", "ankle", "shoulder")] == [(0, 4), (1, 5), (2, 6), (3, 7)]


@pytest.mark.filterwarnings("ignore::bayesgait.BayesgaitWarning")
@pytest.mark.realdata
def test_real_files_are_read_upright(data):
    needs = {"mediapipe_16": {"picture_size": (1080, 1920)}, "mediapipe_33": {"picture_size": (1080, 1936)}}
    needs["mediapipe_missing"] = {"picture_size": (1920, 1080), "missing_value": -10}
    ups = {".bvh": "y", ".trc": "y", ".c3d": "z"}
    paths = [path for path in (data / "gait" / "pose_formats").iterdir() if path.suffix != ".txt"]
    assert len(paths) >= 11
    for path in paths:
        options = next((own for start, own in needs.items() if path.name.startswith(start)), {})
        assert walk(path, **options, fps=None if path.suffix in ups else 30).up == ups.get(path.suffix, "-y")
