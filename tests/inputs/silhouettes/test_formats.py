import pickle
import struct
import zipfile
import zlib

import numpy as np
import pytest
from PIL import Image

from bayesgait.core._errors import BayesgaitWarning, InputError
from bayesgait.inputs.silhouettes._align import align
from bayesgait.inputs.silhouettes._read import read_silhouettes


def only(source):
    (frames,) = read_silhouettes(source).sequences(0)
    return frames


def aligned(walk):
    return np.array([align(frame) for frame in walk])


def painted(person, ground, dtype=np.uint8):
    return lambda frame: np.where((frame > 0)[..., None], person, ground).astype(dtype).squeeze()


def palette(frame):
    image = Image.fromarray((frame > 0).astype(np.uint8))
    image.putpalette([0, 0, 0, 128, 0, 0])
    return image


IMAGES = {
    "0/255": ("png", painted(255, 0)),
    "0/1": ("png", painted(1, 0)),
    "1 bit": ("png", painted(1, 0, bool)),
    "16 bits": ("png", painted(65535, 0, np.uint16)),
    "0/255 in 16 bits": ("png", painted(255, 0, np.uint16)),
    "0/1 in 16 bits": ("png", painted(1, 0, np.uint16)),
    "body parts": ("png", lambda frame: (frame > 0) * (1 + np.arange(112, dtype=np.uint8) // 8)[:, None]),
    "rgb": ("png", painted([255, 255, 255], [0, 0, 0])),
    "blue on black": ("png", painted([0, 0, 200], [0, 0, 0])),
    "red on white": ("png", painted([255, 0, 0], [255, 255, 255])),
    "palette": ("png", palette),
    "alpha": ("png", painted([0, 0, 0, 255], [0, 0, 0, 0])),
    "grey with alpha": ("png", painted([90, 255], [255, 0])),
    "opaque alpha": ("png", painted([255, 255, 255, 255], [0, 0, 0, 255])),
    "dark on light": ("png", painted(0, 255)),
    "dark on light, 0/1": ("png", painted(0, 1)),
    "grey on grey": ("png", painted(30, 220)),
    "upper case": ("PNG", painted(255, 0)),
    "bmp": ("bmp", painted(255, 0)),
    "tiff": ("tif", painted(255, 0)),
    "one gif per frame": ("gif", painted(255, 0)),
}


@pytest.mark.parametrize("form", IMAGES)
def test_every_kind_of_mask_gives_the_same_frames(tmp_path, save, walk, form):
    suffix, paint = IMAGES[form]
    save(tmp_path / "a", [paint(frame) for frame in walk], "{}." + suffix)
    np.testing.assert_array_equal(only(tmp_path), aligned(walk))


@pytest.mark.parametrize("inverted", [False, True])
def test_jpeg_ringing_is_not_taken_for_the_person(tmp_path, save, walk, inverted):
    save(tmp_path / "a", 255 - walk if inverted else walk, "{}.jpg", quality=60)
    assert np.abs(only(tmp_path) - aligned(walk).astype(int)).mean() < 1


def test_exif_orientation_is_honoured(tmp_path, save, walk):
    exif = Image.Exif()
    exif[0x0112] = 6
    save(tmp_path / "a", [np.rot90(frame) for frame in walk], exif=exif)
    np.testing.assert_array_equal(only(tmp_path), aligned(walk))


def animation(path, walk):
    first, *rest = (Image.fromarray(frame) for frame in walk)
    first.save(path, save_all=True, append_images=rest)


def pickled(protocol, change=lambda walk: walk):
    return lambda path, walk: path.write_bytes(pickle.dumps(change(walk), protocol))


def soft(walk):
    return np.where(walk > 0, 0.97, np.random.default_rng(0).uniform(0, 0.05, walk.shape))


FILES = {
    "gif": ("gif", animation),
    "npz": ("npz", lambda path, walk: np.savez(path, frames=walk, other=walk[:2])),
    "npz, any key": ("npz", lambda path, walk: np.savez_compressed(path, masks=walk, rate=25)),
    "npy": ("npy", np.save),
    "bool": ("npy", lambda path, walk: np.save(path, walk > 0)),
    "int64": ("npy", lambda path, walk: np.save(path, (walk > 0).astype(int))),
    "float": ("npy", lambda path, walk: np.save(path, walk / 255)),
    "probabilities": ("npy", lambda path, walk: np.save(path, soft(walk))),
    "channels last": ("npy", lambda path, walk: np.save(path, np.stack([walk] * 3, -1))),
    "channels first": ("npy", lambda path, walk: np.save(path, walk[:, None])),
    **{f"pickle {protocol}": ("pkl", pickled(protocol)) for protocol in (2, 3, 4, 5)},
    "pickle, Fortran order": ("pkl", pickled(4, np.asfortranarray)),
    "pickle, permuted axes": (
        "pkl",
        pickled(5, lambda walk: walk.transpose(1, 2, 0).copy().transpose(2, 0, 1)),
    ),
    "pickle, big-endian": ("pkl", pickled(4, lambda walk: walk.astype(">f4"))),
    "pickled list": ("pkl", pickled(4, list)),
}


@pytest.mark.parametrize("form", FILES)
def test_every_kind_of_file_gives_the_same_frames(tmp_path, walk, form):
    suffix, write = FILES[form]
    write(tmp_path / f"a.{suffix}", walk)
    np.testing.assert_array_equal(only(tmp_path), aligned(walk))


def test_one_array_file_per_frame(tmp_path, walk):
    (tmp_path / "a").mkdir()
    for number, frame in enumerate(walk):
        np.save(tmp_path / "a" / f"{number}.npy", frame)
    np.testing.assert_array_equal(only(tmp_path), aligned(walk))


def test_arrays_in_memory_keep_their_ids(walk):
    found = read_silhouettes({7: walk, "b": [walk, walk[:5]], "c": list(walk)})
    assert found.items == (7, "b", "c")
    assert [[len(frames) for frames in found.sequences(place)] for place in range(3)] == [[12], [12, 5], [12]]
    np.testing.assert_array_equal(found.select(["c", "7"]).sequences(1)[0], aligned(walk))
    with pytest.raises(InputError, match="'d'"):
        found.select(["b", "d"])


def test_a_pickle_cannot_run_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "a.pkl").write_bytes(pickle.dumps(Touch()))
    with pytest.raises(InputError, match=r"a\.pkl.*only NumPy arrays"):
        read_silhouettes(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.pkl", pickled(4, lambda walk: {"frames": walk}), "holds a dict"),
        ("a.pkl", pickled(4, lambda walk: walk[:1].astype(object)), "not numbers"),
        ("a.npy", lambda path, walk: np.save(path, walk[:1].astype(object)), "cannot be read"),
        ("a.npz", lambda path, walk: np.savez(path, frames=walk[:1].astype(object)), "cannot be read"),
        ("a.npz", lambda path, walk: np.savez(path, x=walk, y=walk), "found 'x', 'y'"),
        ("a.npz", lambda path, walk: path.write_bytes(b"PK"), "cannot be read"),
        ("a.npy", lambda path, walk: np.save(path, walk.ravel()), "expected the shape"),
        ("a.npy", lambda path, walk: np.save(path, np.dstack([walk[0]] * 3)), "too small"),
        ("a.npy", lambda path, walk: np.save(path, np.where(walk, np.nan, 0)), "NaN"),
        ("a.npy", lambda path, walk: np.save(path, 0 * walk), "only empty frames"),
        ("a.npy", lambda path, walk: np.save(path, walk[:0]), "only empty frames"),
        (
            "a.npy",
            lambda path, walk: np.save(path, walk // 3 + np.arange(112, dtype=np.uint8)),
            "photographs",
        ),
        ("a.npy", lambda path, walk: np.save(path, np.zeros((20_001, 8, 8), bool)), "limit of 20,000"),
    ],
)
def test_an_unusable_file_is_named_with_the_cause(tmp_path, walk, name, write, cause):
    write(tmp_path / name, walk)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_silhouettes(tmp_path)


@pytest.mark.parametrize("kept", [0, 100])
def test_a_broken_image_is_named(tmp_path, save, walk, kept):
    save(tmp_path / "a", walk)
    broken = tmp_path / "a" / "004.png"
    broken.write_bytes(broken.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"004\.png: cannot be read"):
        read_silhouettes(tmp_path)


@pytest.mark.parametrize("side", [7_000, 10_000, 60_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, save, walk, side):
    save(tmp_path / "a", walk[:1])
    png = bytearray((tmp_path / "a" / "000.png").read_bytes())
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "a" / "000.png").write_bytes(png)
    with pytest.raises(InputError, match="limit of 40,000,000 pixels"):
        read_silhouettes(tmp_path)


def test_a_huge_archive_is_refused_from_its_header(tmp_path):
    header = {"descr": "|u1", "fortran_order": False, "shape": (9_000, 2_000, 2_000)}
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("frames.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match="limit of 2 GiB"):
        read_silhouettes(tmp_path)


def test_empty_frames_give_one_line_cached_or_not(tmp_path, save, walk):
    save(tmp_path / "a", [*walk, 0 * walk[0]])
    save(tmp_path / "b" / "side", [0 * walk[0], 0 * walk[0] + 255, *walk])
    save(tmp_path / "b" / "front", 0 * walk)
    for _ in range(2):
        with pytest.warns(BayesgaitWarning, match="3 empty frames.*'b/front', with only empty") as caught:
            found = read_silhouettes(tmp_path, item_depth=1)
        assert len(caught) == 1
        assert [len(frames) for frames in found.sequences(0) + found.sequences(1)] == [12, 12]
