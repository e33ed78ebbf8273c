"""The page in Chromium."""

import io
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from answering import FOR_A_FINGER, TWICE
from PIL import Image, ImageSequence
from playwright.sync_api import expect, sync_playwright

from bayesgait import read_labels
from bayesgait.annotate._session import Sessions
from bayesgait.tables._store import Store

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(BROWSER is None, reason="no chromium on PATH")
expect.set_options(timeout=60_000)

PHONE = {"viewport": {"width": 360, "height": 640}, "is_mobile": True, "has_touch": True}
WORDS = (
    "considerably impaired,moderately impaired,somewhat impaired,unremarkable,"
    "somewhat graceful,moderately graceful,extraordinarily graceful"
)
# Chromium lets silent videos play under every policy, so this refuses as a phone in low-power mode does.
BLOCK_AUTOPLAY = """
const play = HTMLMediaElement.prototype.play;
HTMLMediaElement.prototype.play = function () {
  this.allowed ||= window.event?.isTrusted && ["click", "keydown"].includes(window.event.type);
  return this.allowed ? play.call(this) : Promise.reject(new DOMException("blocked", "NotAllowedError"));
};
Object.defineProperty(HTMLMediaElement.prototype, "autoplay", { set() {} });
"""
IN_SIGHT = """(nodes) => nodes.map((node) => {
  const box = node.getBoundingClientRect();
  const corners = [[box.left + 4, box.top + 4], [box.right - 4, box.bottom - 4]];
  return corners.every(([x, y]) => node.contains(document.elementFromPoint(x, y)))
    && node.scrollWidth <= node.clientWidth;
})"""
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
def new_page(browser):
    pages, errors = [], []

    def new_page(**options):
        pages.append(page := browser.new_page(**options))
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: errors.append(error))
        return page

    yield new_page
    for page in pages:
        page.close()
    assert not errors


@pytest.fixture
def page(new_page):
    return new_page()


@pytest.fixture(
    params=[pytest.param({}, id="desktop", marks=pytest.mark.slow), pytest.param(PHONE, id="phone")]
)
def device(request):
    return request.param


def wait(page, answered):
    expect(page.locator("#count")).to_contain_text(f"{answered} of")
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")


@pytest.mark.slow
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
    expect(page.locator("#review")).to_be_visible()
    judge(2)
    expect(page.locator("#review")).to_be_hidden()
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
    assert (table.label.map(int) > 0).tolist() == (broader == (table.attribute == "broad")).tolist()


@pytest.mark.slow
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
    assert Store(study.store).answers().label.tolist() == ["-1"]


def press(page, selector):
    """Click where the button is, ready or not."""
    box = page.locator(selector).first.bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def video(page, attribute):
    return page.locator("video").evaluate(f"(video) => video.{attribute}")


@pytest.mark.slow
def test_a_slow_double_click_answers_or_skips_once(new_page, device, serve, study):
    page = new_page(**device)
    page.goto(serve(study.queries, *study.flags)[1]["annotator"])
    wait(page, 0)
    for selector in (".grades button", "#skip"):
        # The second click is timed in the page, so that a slow server cannot hide the fault.
        page.evaluate(
            """(selector) => new Promise((resolve, reject) => {
              setTimeout(() => reject(new Error("the first click did nothing")), 30000);
              new MutationObserver(async (_, observer) => {
                observer.disconnect();
                if (selector !== "#skip") await Promise.all([...document.images].map((one) => one.decode()));
                setTimeout(() => resolve(document.querySelector(selector).click()), 450);
              }).observe(document.getElementById("rows"), { childList: true });
              document.querySelector(selector).click();
            })""",
            selector,
        )
        expect(page.locator("body")).to_have_attribute("aria-busy", "false")
        assert len(Store(study.store).answers()) == 1
    expect(page.locator("#count")).to_have_text("1 of 6 answered, 1 skipped")


@pytest.mark.slow
def test_a_clip_that_is_loading_or_lost_cannot_be_answered(new_page, device, serve, clips):
    page, held = new_page(**device), []
    page.route("**/view/**", lambda route: held.append(route))
    page.goto(serve(clips.queries, *clips.flags)[1]["annotator"], wait_until="domcontentloaded")
    expect(page.locator("#loading")).to_be_visible()
    page.wait_for_timeout(1300)
    press(page, ".grades button")
    held[0].fulfill(status=404)
    expect(page.locator("#problem")).to_contain_text("cannot be shown")
    press(page, ".grades button")
    page.unroute("**/view/**")
    page.click("#retry")
    wait(page, 0)
    expect(page.locator("#loading")).to_be_hidden()
    assert Store(clips.store).answers().empty


@pytest.mark.slow
def test_with_autoplay_blocked_a_still_frame_cannot_be_graded(new_page, device, serve, clips):
    page = new_page(**device)
    page.add_init_script(BLOCK_AUTOPLAY)
    page.goto(serve(clips.queries, *clips.flags, "--cannot-judge")[1]["annotator"])
    expect(page.locator("#start")).to_be_visible()
    page.wait_for_timeout(1300)
    press(page, ".grades button")
    page.keyboard.press("3")
    assert (video(page, "currentTime"), len(Store(clips.store).answers())) == (0, 0)
    page.click("#start")
    wait(page, 0)
    page.click("#play")
    assert video(page, "paused")
    page.locator("video").evaluate("(video) => (video.currentTime = 3)")
    page.click("#slow")
    assert (video(page, "playbackRate"), video(page, "paused")) == (0.5, False)
    assert video(page, "currentTime") < 3
    page.click(".abstain")
    wait(page, 1)  # One tap serves the later questions too.
    assert video(page, "playbackRate") == 1
    assert Store(clips.store).answers().rating.tolist() == [None]


@pytest.mark.slow
def test_a_browser_without_h264_gets_webm(page, serve, clips):
    page.add_init_script("HTMLMediaElement.prototype.canPlayType = () => ''")
    with page.expect_response("**/view/**") as reply:
        page.goto(serve(clips.queries, *clips.flags)[1]["annotator"])
    wait(page, 0)
    assert reply.value.headers["content-type"] == "video/webm"


@pytest.mark.slow
def test_every_worded_grade_is_in_sight_under_a_large_clip(new_page, serve, clips):
    flags = ["--scale", WORDS, "--attribute", "Grace", "--cannot-judge", "--instructions", "Watch the arms."]
    page = new_page(**PHONE)
    page.goto(serve(clips.queries, *clips.flags, *flags)[1]["annotator"])
    wait(page, 0)
    for width, height in ((360, 640), (360, 550), (390, 664), (390, 844), (664, 340), (1280, 720)):
        page.set_viewport_size({"width": width, "height": height})
        page.evaluate("new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)))")
        assert page.locator(".row button, header button, video").evaluate_all(IN_SIGHT) == [True] * 11
        assert page.locator("video").bounding_box()["height"] > (0.33 if height == 550 else 0.39) * height
        if width < 700:
            assert all(page.locator("button:visible").evaluate_all(FOR_A_FINGER))


@pytest.mark.slow
def test_a_pair_of_wide_pictures_is_stacked_on_a_phone_and_the_buttons_say_so(new_page, serve, clips):
    for name, width in (("broad", 320), ("narrow", 300)):
        Image.new("L", (width, 180), 200).save(clips.folder / f"{name}.png")
    clips.queries.write_text("first,second\nbroad,narrow\n")
    page = new_page(**PHONE)
    page.goto(serve(clips.queries, *clips.flags)[1]["annotator"])
    wait(page, 0)
    assert page.locator("figcaption").all_inner_texts() == ["Top", "Bottom"]
    assert all(page.locator(".row button").evaluate_all(IN_SIGHT))
    broad, narrow = page.locator("figure img").evaluate_all(
        "(all) => all.sort((a, b) => b.naturalWidth - a.naturalWidth).map((one) => one.y)"
    )
    page.get_by_text("Top much more" if broad < narrow else "Bottom much more").click()
    wait(page, 1)
    (answer,) = Store(clips.store).answers().itertuples()
    assert answer.label == ("3" if answer.first == "broad" else "-3")


@pytest.mark.slow
def test_an_answer_takes_the_place_of_a_skip_in_another_tab(new_page, device, serve, study):
    link = serve(study.queries, *study.flags)[1]["annotator"]
    one, two, three = tabs = [new_page(**device) for _ in range(3)]
    for tab in tabs:
        tab.goto(link)
    for tab in tabs:
        wait(tab, 0)
    one.click("#skip")
    expect(one.locator("#count")).to_contain_text("1 skipped")
    two.locator(".grades button").first.click()
    expect(two.locator("#count")).to_have_text("1 of 6 answered")
    expect(two.locator("#problem")).to_be_hidden()
    three.locator(".grades button").last.click()
    expect(three.locator("#problem")).to_contain_text("the earlier answer stands")
    assert Store(study.store).answers().label.tolist() == ["3"]


@pytest.mark.slow
def test_nobody_is_thanked_for_questions_that_they_never_got(new_page, device, serve, clips):
    clips.queries.write_text("item,rating,annotator\na,,ann\nb,,ann\n")
    process, _ = serve(clips.queries, *clips.flags, "--annotators", "bo")
    process.kill()
    (clips.folder / "a.avi").unlink()
    _, links = serve(*clips.flags)
    page = new_page(**device)
    page.goto(links["bo"])
    expect(page.locator("#ending")).to_have_text("There are no questions for you yet.")
    page.goto(links["ann"])
    wait(page, 0)
    page.keyboard.press("3")
    expect(page.locator("#afterwards")).to_contain_text("The clips for 1 more cannot be shown")
    expect(page.locator("#problem")).to_be_hidden()


@pytest.mark.slow
def test_silhouettes_have_slow_motion_and_rows_have_their_own_keys(page, serve, study):
    study.queries.write_text("item,rating\np07_after,\n")
    flags = ["--scale", "gait=0..4", "--scale", "freezing=0..1", "--views", "side"]
    page.goto(serve(study.queries, *study.flags, *flags)[1]["annotator"])
    wait(page, 0)
    with page.expect_response("**/view/**") as reply:
        page.keyboard.press("m")
    assert Image.open(io.BytesIO(page.request.get(reply.value.url).body())).info["duration"] == 80
    page.keyboard.type("44", delay=1200)  # The second is not on its row's scale.
    page.keyboard.type("1")
    wait(page, 1)
    assert Store(study.store).answers().rating.tolist() == ["4", "1"]


@pytest.mark.slow
@pytest.mark.parametrize("dimensions", [2, 3])
def test_poses_loop_as_stick_figures_at_their_true_pace(new_page, serve, clips, cli, dimensions):
    (folder := clips.folder.with_name("poses")).mkdir()
    joints = ["head", "left_hip", "right_hip", "left_ankle", "right_ankle"]
    points = np.tile([[0, 1.7, 0], [0, 0.9, 0.1], [0, 0.9, -0.1], [0, 0, 0.1], [0, 0, -0.1]], (101, 1, 1))
    seconds = np.arange(101)[:, None] / 50
    points[..., 0] += seconds + 0.3 * np.sin(2 * np.pi * seconds) * [0, 0, 0, 1, -1]
    for item in "abc":
        np.savez(folder / item, keypoints=points[..., :dimensions], joints=joints)
    flags = [clips.queries, "--store", clips.store, "--poses", folder]
    assert "--fps" in cli("annotate", *flags, "--port", 0, code=2).stderr
    page = new_page(**PHONE)
    page.goto(link := serve(*flags, "--fps", 50)[1]["annotator"])
    wait(page, 0)
    assert page.locator("figure img").evaluate_all(IN_SIGHT) == [True] * (dimensions - 1)
    side = page.request.get(link + page.locator("figure img").first.get_attribute("src")).body()
    durations = [frame.info["duration"] for frame in ImageSequence.Iterator(Image.open(io.BytesIO(side)))]
    assert (len(durations), sum(durations)) == (51, pytest.approx(2040))
    page.keyboard.press("2")
    wait(page, 1)

    np.savez(folder / "c", keypoints=points[:, 1:, :dimensions], joints=joints[1:])
    flags[2] = clips.store.with_name("another.sqlite")
    assert "the same joints" in cli("annotate", *flags, "--fps", 50, "--port", 0, code=2).stderr


SCALES = {
    "half": ["1", "1.5", "2", "2.5", "3"],
    "down": ["5", "4", "3", "2", "1", "0"],
    "word": ["0 normal", "1 slight", "2 mild", "3 moderate", "4 severe"],
    "plain": ["poor", "fair", "good", "fine"],
}
# For each walk from the narrowest: what is typed in each row, and what the export then holds.
TYPED = [["1", "5", "0", "1"], ["1.5", "4", "1", "2"], ["2", "1", "2", "3"], ["3", "0", "4", "4"]]
EXPORTED = [[*keys[:3], word] for keys, word in zip(TYPED, SCALES["plain"], strict=True)]


def shown_items(store):
    return Sessions(Store(store)).queue("annotator", 1)[0].items


def fitted_order(cli, *args):
    run = args[0].with_name(f"run{args[0].suffix}")
    cli("fit", *args, "--out", run)
    return (
        pd.read_csv(run / "scores.csv").sort_values("mean").groupby("attribute")["item"].agg(list).to_dict()
    )


@pytest.mark.slow
def test_each_scale_keeps_the_grade_that_was_pressed(page, serve, study, cli):
    items = list(study.widths)
    study.queries.write_text("item,rating\n" + "".join(f"{item},\n" for item in items) * 2)
    flags = [f"--scale={name}={','.join(grades)}" for name, grades in SCALES.items()]
    page.goto(serve(study.queries, *study.flags, *flags)[1]["annotator"])
    for answered in range(8):
        wait(page, answered)
        assert page.locator(".row").nth(2).locator("button").all_inner_texts() == SCALES["word"]
        for row, keys in enumerate(TYPED[items.index(*shown_items(study.store))]):
            expect(page.locator(".row").nth(row)).to_contain_class("active")
            wait(page, answered)
            page.keyboard.type(keys, delay=350 * (row == 2))  # The same key twice at speed is one press.
    expect(page.locator("#done")).to_be_visible()

    advice = cli("annotate", "--store", study.store, "--export", out := study.folder / "out.csv").stderr
    table = pd.read_csv(out, dtype=str).drop(columns="time").drop_duplicates()
    assert table.groupby("item").rating.agg(list)[items].tolist() == EXPORTED
    labels = read_labels(study.store)
    values = {name: labels.grade_values(at).tolist() for at, name in enumerate(labels.attributes)}
    assert values == {
        "down": [5, 4, 3, 2, 1, 0],
        "half": [1, 1.5, 2, 2.5, 3],
        "plain": [1, 2, 3, 4],
        "word": [0, 1, 2, 3, 4],
    }
    assert fitted_order(cli, study.store) == dict.fromkeys(SCALES, items)
    flags = shlex.split(advice.partition("Read it with")[2])
    assert fitted_order(cli, out, *flags) == dict.fromkeys(SCALES, items)


@pytest.mark.slow
def test_the_side_that_is_chosen_gets_the_higher_score(page, serve, study, cli):
    page.goto(serve(study.queries, *study.flags, "--scale", "left,same,right")[1]["annotator"])
    for answered in range(6):
        wait(page, answered)
        assert [text[1:] for text in page.locator(".row button").all_text_contents()] == [
            "left",
            "same",
            "right",
        ]
        left, right = page.evaluate(BRIGHTNESS)
        page.locator(".row button", has_text="left" if left > right else "right").click()
    expect(page.locator("#done")).to_be_visible()
    assert fitted_order(cli, study.store) == {"score": list(study.widths)}


@pytest.mark.slow
def test_a_double_tap_or_key_answers_one_row(new_page, serve, study):
    study.queries.write_text("item,rating\np07_after,\n")
    flags = [f"--attribute=sign {at}" for at in range(8)]
    link = serve(study.queries, *study.flags, *flags, "--scale", "0..4")[1]["annotator"]
    page = new_page(**PHONE)
    for width, height, how in ((390, 720, "tap"), (1366, 600, "tap"), (390, 720, "key")):
        page.set_viewport_size({"width": width, "height": height})
        page.goto(link)
        for row in range(7):
            wait(page, 0)
            page.locator(".row").nth(row).locator("button").nth(3).evaluate(TWICE, how)
            assert page.locator('.row [aria-pressed="true"]').count() == row + 1
            if moved := page.locator("#rows").evaluate(
                "(rows) => rows.scrollTop > rows.firstChild.offsetHeight"
            ):
                break
        assert moved
    assert Store(study.store).answers().empty


@pytest.mark.slow
def test_undo_shows_the_earlier_answer_and_keeps_it_until_it_is_replaced(new_page, serve, study):
    study.queries.write_text("item,rating\np07_after,\np07_before,\n")
    page = new_page(**PHONE)
    page.goto(serve(study.queries, *study.flags, "--scale=arms=0..4", "--scale=legs=0..4")[1]["annotator"])
    marked = page.locator('.row [aria-pressed="true"]')

    def stored():
        return Store(study.store).answers().rating.tolist()

    def go_back():
        page.click("#undo")
        expect(page.locator("#review")).to_be_visible()
        wait(page, 1)

    wait(page, 0)
    page.keyboard.type("3u")
    expect(marked).to_have_text(["3"])
    page.locator(".row button").nth(1).click()
    page.keyboard.type("2")
    wait(page, 1)
    go_back()
    expect(marked).to_have_text(["1", "2"])
    page.get_by_role("button", name="Keep").click()
    expect(marked).to_have_count(0)
    go_back()
    page.keyboard.type("4")
    expect(marked).to_have_text(["4", "2"])
    assert stored() == ["1", "2"]
    page.get_by_role("button", name="Save").click()
    expect(marked).to_have_count(0)
    assert stored() == ["4", "2"]
    undo, skip = (page.locator(button).bounding_box() for button in ("#undo", "#skip"))
    assert skip["x"] - undo["x"] - undo["width"] > 100
