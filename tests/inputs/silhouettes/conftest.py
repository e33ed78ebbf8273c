import pytest

from bayesgait.simulate._walkers import draw_walkers, render_walker


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("BAYESGAIT_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def walk():
    return render_walker(draw_walkers(2, seed=0).iloc[0], "side", 12)


@pytest.fixture(scope="session")
def save():
    """Write frames as images in a folder."""
    from PIL import Image

    def write(folder, frames, name="{:03}.png", numbers=None, **options):
        folder.mkdir(parents=True, exist_ok=True)
        for number, frame in zip(numbers or range(len(frames)), frames, strict=True):
            image = frame if isinstance(frame, Image.Image) else Image.fromarray(frame)
            image.save(folder / name.format(number), **options)

    return write
