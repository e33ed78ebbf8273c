import pickle
import unicodedata

import numpy as np
import pytest

from bayesgait.core._errors import BayesgaitWarning, InputError
from bayesgait.inputs.silhouettes._layout import group_items
from bayesgait.inputs.silhouettes._read import read_silhouettes


def lengths(silhouettes):
    return {
        item: [len(one) for one in silhouettes.sequences(at)] for at, item in enumerate(silhouettes.items)
    }


@pytest.fixture
def casia(tmp_path, save, walk):
    for count, name in enumerate(
        ["001/bg-01/000", "001/nm-01/000", "001/nm-01/090", "002/nm-01/000"], start=2
    ):
        save(tmp_path / name, walk[:count], name.replace("/", "-") + "-{:03}.png")
    return tmp_path


def test_frame2_comes_before_frame10_and_strays_are_ignored(tmp_path, save, walk):
    save(tmp_path / "a", walk, "frame{}_cam2.png")
    for stray in ["a/Thumbs.db", "a/._frame1.png", "a/.DS_Store", "a/Folder.jpg", "a/boxes.npy", "notes.txt"]:
        (tmp_path / stray).write_bytes(b"stray")
    save(tmp_path / "__MACOSX" / "a", walk)
    save(tmp_path, walk[:1], "sheet.png")
    (tmp_path / "nothing").mkdir()
    assert read_silhouettes(tmp_path).digest() == read_silhouettes({"a": walk}).digest()


def test_ids_are_matched_as_text(tmp_path, save, walk):
    save(tmp_path / unicodedata.normalize("NFD", "é 步"), walk[:2])
    for count, name in enumerate(["007", "7", "v1.2", "-a"], start=3):
        np.save(tmp_path / f"{name}.npy", walk[:count])
    expected = {"é 步": [2], "007": [3], 7: [4], "v1.2": [5], "-a": [6]}
    assert lengths(read_silhouettes(tmp_path, items=expected)) == expected


def test_casia_b_at_each_depth(casia):
    assert lengths(read_silhouettes(casia, item_depth=1)) == {"001": [2, 3, 4], "002": [5]}
    assert tuple(group_items(casia, 2)) == ("001/bg-01", "001/nm-01", "002/nm-01")
    found = read_silhouettes(casia, items=["001/nm-01/090", "001/nm-01"])
    assert lengths(found) == {"001/nm-01/090": [4], "001/nm-01": [3, 4]}


def test_views_select_among_sequences(casia):
    assert lengths(read_silhouettes(casia, item_depth=1, views=["000"])) == {"001": [2, 3], "002": [5]}
    everything = read_silhouettes(casia, item_depth=1)
    assert lengths(read_silhouettes(everything, items=["001"], views="090,bg-01")) == {"001": [2, 4]}
    with pytest.warns(BayesgaitWarning, match="No view '090' for '002'"):
        assert read_silhouettes(casia, item_depth=1, views="090").items == ("001",)
    with pytest.raises(InputError, match=r"No view '090' for '002'.*named '000', '090'"):
        read_silhouettes(casia, items=["001", "002"], views="090")
    with pytest.raises(InputError, match="No view '90'"):
        read_silhouettes(casia, item_depth=1, views="90")


def test_oumvlp_as_delivered(tmp_path, save, walk):
    for count, name in enumerate(["000-00/00001", "015-00/00001", "015-01/00001", "015-00/00002"], start=2):
        save(tmp_path / f"Silhouette_{name}", walk[:count], "{:04}.png")
    assert tuple(group_items(tmp_path, 3)) == ("00001/00/000", "00001/00/015", "00001/01/015", "00002/00/015")
    found = read_silhouettes(tmp_path, items=["00001", "00002/00"], views=["015"])
    assert lengths(found) == {"00001": [3, 4], "00002/00": [5]}
    assert lengths(read_silhouettes(tmp_path, items=["Silhouette_015-01/00001"])) == {
        "Silhouette_015-01/00001": [4]
    }


def test_opengait_pickles(tmp_path, walk):
    for count, view in enumerate(["000", "090"], start=2):
        (tmp_path / "001" / "nm-01" / view).mkdir(parents=True)
        (tmp_path / "001" / "nm-01" / view / f"{view}.pkl").write_bytes(pickle.dumps(walk[:count]))
    assert lengths(read_silhouettes(tmp_path, item_depth=3)) == {"001/nm-01/000": [2], "001/nm-01/090": [3]}


def test_sequences_are_not_pooled_by_accident(tmp_path, save, walk):
    save(tmp_path / "p01" / "before", walk[:2])
    save(tmp_path / "p01" / "after", walk[:2])
    with pytest.raises(InputError, match="--item-depth: 1 for ids like 'p01', 2 for ids like 'p01/after'"):
        read_silhouettes(tmp_path)


@pytest.mark.parametrize(
    ("folder", "options", "advice"),
    [
        ("", {"items": ["nm-01/000"]}, "further down: try .*001"),
        ("001", {"items": ["001/nm-01"]}, "too deep"),
        ("", {"items": ["003", "001"]}, "1 of 2 items: '003'.*folder of frames.*such as '001/bg-01/000'"),
        ("001/nm-01/000", {}, "holds frames itself.*nm-01"),
        ("001", {"item_depth": 3}, "expected ids of 3 levels"),
        ("absent", {}, "no such folder"),
    ],
)
def test_a_wrong_folder_gets_advice(casia, folder, options, advice):
    with pytest.raises(InputError, match=advice):
        read_silhouettes(casia / folder, **options)


def test_an_id_may_not_lead_outside(casia):
    for item in ["../002", "nm-01/../../002", "..\\002", str(casia / "002"), "C:/002"]:
        with pytest.raises(InputError, match="leads outside"):
            read_silhouettes(casia / "001", items=[item])


@pytest.mark.parametrize("other", ["folder", "file"])
def test_two_sources_for_one_id_are_refused(tmp_path, save, walk, other):
    np.save(tmp_path / "a.npy", walk)
    if other == "folder":
        save(tmp_path / "a", walk)
    else:
        np.savez(tmp_path / "a.npz", frames=walk)
    with pytest.raises(InputError, match="have the same name"):
        read_silhouettes(tmp_path, items=["a"])


def test_links_are_followed_but_not_in_circles(casia):
    (casia / "003").symlink_to(casia / "002")
    (casia / "002" / "up").symlink_to(casia)
    assert lengths(read_silhouettes(casia, items=["003"])) == {"003": [5]}


@pytest.mark.realdata
def test_kth_silhouettes_match_their_index(data):
    import pandas as pd

    index = pd.read_csv(data / "gait/kth/index.csv").head(6)
    found = read_silhouettes(data / "gait/kth/silhouettes", items=index["item"])
    assert [own[0] for own in lengths(found).values()] == index["n_frames"].tolist()
