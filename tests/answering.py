"""Answering as the annotation page does, and scripts that look at it in a browser."""

FOR_A_FINGER = """(nodes) => nodes.map((node) =>
  Math.min(node.offsetWidth, node.offsetHeight) >= 44 && parseFloat(getComputedStyle(node).fontSize) >= 14)"""
# Timed in the page, so that a busy machine cannot hide the fault. A finger stays put if the rows move.
TWICE = """async (button, how) => {
  const box = button.getBoundingClientRect();
  const keys = [0, 1].map(() => new KeyboardEvent("keydown", { key: "3", code: "Digit3" }));
  for (const pause of [120, 0]) {
    if (how === "key") document.dispatchEvent(keys.shift());
    else document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2).click();
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}"""


def turn(client):
    return client.get("state").json()["turns"][0]


def answer(client, *places, to=None):
    shown = to or turn(client)
    return client.post(
        "answer", json={"turn": shown["turn"], "places": places, "replaces": shown["finished"]}
    )


def undo(client):
    """The question that Undo shows, if any."""
    last = client.get("state").json()["last"]
    return last and client.get("state", params={"back_to": last}).json()["turns"][0]
