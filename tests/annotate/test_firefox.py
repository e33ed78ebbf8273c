"""The page in a second engine. This Firefox really blocks autoplay, also of silent videos."""

import shutil
import socket
import time

import pandas as pd
import pytest
from answering import TWICE
from marionette_driver import Wait
from marionette_driver.marionette import Marionette

from bayesgait.tables._store import Store

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(FIREFOX is None, reason="no firefox on PATH")]


class Page:
    def __init__(self, driver):
        self.driver = driver

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def until(self, selector):
        Wait(self.driver, timeout=60).until(lambda _: self.all(selector), message=selector)

    def ready(self, answered):
        Wait(self.driver, timeout=60).until(lambda _: self.all("#count")[0].text.startswith(f"{answered} of"))
        self.until('body[aria-busy="false"]')

    def type(self, keys):
        self.driver.actions.sequence("key", "keyboard").send_keys(keys).perform()

    def marked(self):
        return [button.get_property("textContent") for button in self.all('.row [aria-pressed="true"]')]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    folder = tmp_path_factory.mktemp("firefox")
    driver = Marionette(
        host="127.0.0.1",
        port=port,
        bin=FIREFOX,
        headless=True,
        workspace=str(folder),
        gecko_log=str(folder / "gecko.log"),
        prefs={"media.autoplay.default": 5, "media.autoplay.blocking_policy": 1, "network.proxy.type": 0},
    )
    try:
        driver.start_session()
        yield Page(driver)
    finally:
        driver.cleanup()


def test_with_autoplay_blocked_each_scale_keeps_the_grade_and_undo_shows_it(page, serve, clips, cli):
    scales = ["half=1,1.5,2", "down=5..0", "word=0 normal,1 slight,2 mild", "plain=poor,good"]
    page.driver.navigate(
        serve(clips.queries, *clips.flags, *(f"--scale={one}" for one in scales))[1]["annotator"]
    )
    page.until("#blocked:not([hidden])")
    time.sleep(1.3)
    page.type("2")
    page.all(".grades button")[0].click()
    assert (page.marked(), page.all("video")[0].get_property("currentTime")) == ([], 0)
    page.all("#start")[0].click()
    for keys in ("1.5", "4", "0", "2"):
        page.ready(0)
        page.type(keys)
    page.ready(1)
    page.type("u")
    page.until("#review:not([hidden])")
    assert page.marked() == ["1.5", "4", "0 normal", "2good"]
    cli("annotate", "--store", clips.store, "--export", out := clips.store.with_suffix(".csv"))
    assert pd.read_csv(out, dtype=str).rating.tolist() == ["1.5", "4", "0", "good"]


@pytest.mark.parametrize("how", ["tap", "key"])
def test_a_double_tap_or_key_answers_one_row(page, serve, study, how):
    study.queries.write_text("item,rating\np07_after,\n")
    flags = [f"--attribute=sign {at}" for at in range(10)]
    page.driver.set_window_rect(width=500, height=720)
    page.driver.navigate(serve(study.queries, *study.flags, *flags, "--scale=0..4")[1]["annotator"])
    for row in range(7):
        page.ready(0)
        button = page.all(".grades button")[5 * row + 3]
        page.driver.execute_async_script(
            f"({TWICE})(...arguments).then(arguments[2])", [button, how], sandbox=None
        )
        assert page.marked() == ["3"] * (row + 1)
    assert page.all("#rows")[0].get_property("scrollTop") > 100
    assert Store(study.store).answers().empty
