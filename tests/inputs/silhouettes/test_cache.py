import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from bayesgait.core._errors import InputError
from bayesgait.inputs.silhouettes import _cache
from bayesgait.inputs.silhouettes._read import read_silhouettes


def digest(source):
    return read_silhouettes(source).digest()


@pytest.fixture
def folder(tmp_path, save, walk):
    save(tmp_path / "a", walk)
    return tmp_path


def test_a_second_read_decodes_nothing_and_the_source_is_untouched(folder, walk, monkeypatch):
    before = sorted(folder.rglob("*"))
    digest(folder)
    monkeypatch.setattr(_cache, "read_sequence", None)
    assert digest(folder) == digest({"a": walk})
    assert sorted(folder.rglob("*")) == before


def test_a_changed_source_is_read_again_even_with_its_old_size_and_date(tmp_path, walk):
    np.save(tmp_path / "a.npy", walk)
    old, stat = digest(tmp_path), (tmp_path / "a.npy").stat()
    np.save(tmp_path / "a.npy", walk[::-1])
    while (tmp_path / "a.npy").stat().st_ctime_ns == stat.st_ctime_ns:
        (tmp_path / "a.npy").touch()
    os.utime(tmp_path / "a.npy", ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert old != digest(tmp_path) == digest({"a": walk[::-1]})


def test_a_removed_frame_is_noticed(folder, walk):
    digest(folder)
    (folder / "a" / "011.png").unlink()
    assert digest(folder) == digest({"a": walk[:11]})


DAMAGES = {
    "empty": lambda content: b"",
    "cut": lambda content: content[:5000],
    "zeroed tail": lambda content: content[:-6000] + bytes(6000),
    "all zeros": lambda content: bytes(len(content)),
    "garbled start": lambda content: content[:12] + b"((((" + content[16:],
    "one bit": lambda content: content[:9000] + bytes([content[9000] ^ 1]) + content[9001:],
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_entry_is_rebuilt(folder, cache, damage):
    expected = digest(folder)
    (entry,) = cache.rglob("*.aligned")
    whole = entry.read_bytes()
    entry.write_bytes(DAMAGES[damage](whole))
    assert digest(folder) == expected
    assert entry.read_bytes() == whole


def test_the_cache_may_be_emptied_while_in_use(folder, cache, walk):
    silhouettes = read_silhouettes(folder)
    shutil.rmtree(cache)
    assert silhouettes.digest() == digest({"a": walk})
    shutil.rmtree(cache)
    (folder / "a" / "011.png").write_bytes(b"changed")
    with pytest.raises(InputError, match="changed while it was in use"):
        silhouettes.sequences(0)


def test_no_cache_is_needed_and_none_is_written_in_the_source(folder, cache, walk, monkeypatch):
    (cache / "file").touch()
    for place in (cache / "file", folder / "cache"):
        monkeypatch.setenv("BAYESGAIT_CACHE", str(place))
        assert digest(folder) == digest({"a": walk})
    assert os.listdir(folder) == ["a"]


def test_readers_at_once_agree_and_leave_one_entry(folder, cache, walk):
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(digest, [folder] * 6)) == {digest({"a": walk})}
    assert len(os.listdir(cache / "silhouettes")) == 1


def test_only_our_unused_entries_are_pruned(folder, cache):
    digest(folder)
    (used,) = cache.rglob("*.aligned")
    for file in (used, used.with_name("old.aligned"), used.with_name("theirs.txt")):
        file.touch()
        os.utime(file, (0, 0))
    digest(folder)
    assert set(os.listdir(used.parent)) == {used.name, "theirs.txt"}


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="needs a list of open files")
def test_no_file_stays_open(tmp_path, walk):
    for number in range(40):
        np.save(tmp_path / f"{number}.npy", walk[:2])
    before = len(os.listdir("/proc/self/fd"))
    both = [read_silhouettes(tmp_path) for _ in range(2)]
    held = [one.sequences(place) for one in both for place in range(40)]
    assert len(os.listdir("/proc/self/fd")) - before < len(held) / 20
