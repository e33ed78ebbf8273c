"""The page in a real browser."""

import shutil

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from bayesgait.tables._store import Store

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(BROWSER is None, reason="no chromium on PATH")
expect.set_options(timeout=60_000)

BRIGHTNESS = """() => [...document.querySelectorAll("figure img:first-child")]
  .sort((one, two) => one.getBoundingClientRect().x - two.getBoundingClientRect().x)
  .map((picture) => {
    const canvas = new OffscreenCanvas(45, 64).getContext("2d");
    canvas.drawImage(picture, 0, 0);
    return canvas.getImageData(0, 0, 45, 64).data.reduce((sum, value) => sum + value);
  })"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER, args=["--no-proxy-server"])


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(), []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert not errors


def wait(page, answered):
    expect(page.locator("#count")).to_contain_text(f"{answered} of")
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")


def test_label_by_keyboard_undo_reload_and_fit(page, serve, study, cli):
    _, links = serve(study.queries, *study.flags, "--attribute", "broad", "--attribute", "slim=<b>slim</b>")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(links["annotator"])

    def judge(answered, *, rightly=True):
        wait(page, answered)
        left, right = page.evaluate(BRIGHTNESS)
        page.keyboard.type("17" if (left > right) == rightly else "71")

    wait(page, 0)
    assert page.locator(".row > span").all_inner_texts() == ["broad", "<b>slim</b>"]
    assert page.locator(".row button").first.inner_text().endswith("Left much more")
    judge(0)
    judge(1, rightly=False)
    wait(page, 2)
    page.keyboard.press("u")
    judge(1)
    wait(page, 2)
    page.reload()
    for answered in range(2, 6):
        judge(answered)
    expect(page.locator("#done")).to_be_visible()
    assert all(url.startswith(links["annotator"]) for url in requests)

    cli("fit", study.store, "--out", study.folder / "run")
    scores = pd.read_csv(study.folder / "run/scores.csv").sort_values("mean")
    order = scores.groupby("attribute")["item"].agg(list)
    assert order["broad"] == order["slim"][::-1] == list(study.widths)
    table = Store(study.store).answers()
    broader = table["first"].map(study.widths) > table["second"].map(study.widths)
    assert (table.label > 0).tolist() == (broader == (table.attribute == "broad")).tolist()


def test_the_page_stays_put_until_an_answer_is_saved(page, serve, study):
    _, links = serve(study.queries, *study.flags)
    page.goto(links["annotator"])
    wait(page, 0)
    page.route("**/answer", lambda route: route.abort())
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    expect(page.locator("#problem")).to_contain_text("Not saved")
    wait(page, 0)
    page.unroute("**/answer")
    page.keyboard.press("Enter")
    wait(page, 1)
    page.keyboard.press("s")
    expect(page.locator("#count")).to_have_text("1 of 6 answered, 1 skipped")
    assert Store(study.store).answers().label.tolist() == [-1]
