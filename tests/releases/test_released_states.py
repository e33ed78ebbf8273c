"""A `suggest --state` file written by a release keeps its questions and Q-table. The data is simulated.

To add the files of a new format version, run this file as a script. Never remake an existing one.
"""

import json
import shutil
from pathlib import Path

import pytest

import bayesgait as bg
from bayesgait.active._state import VERSION, read_state

STATES = Path(__file__).parent / "states"
DESIGN = {"items": list("abcd"), "annotators": ["ann", "bob"]}


@pytest.mark.parametrize("path", sorted(STATES.glob("*/comparisons.json")), ids=lambda path: path.parent.name)
def test_questions_suggested_by_a_release_are_not_asked_again(path, tmp_path):
    asked = {(frozenset(row[:2]), row[2]) for row in json.loads(path.read_text())["asked"]}
    rest = bg.suggest(count=7, state=shutil.copy(path, tmp_path), **DESIGN)
    asked |= {(frozenset(row[:2]), row[2]) for row in rest[["first", "second", "annotator"]].to_numpy()}
    assert len(asked) == 12  # Six pairs, and two people.


@pytest.mark.parametrize("path", sorted(STATES.glob("*/classes.json")), ids=lambda path: path.parent.name)
def test_what_the_agent_learned_is_kept(path):
    stored, state = json.loads(path.read_text()), read_state(path)
    assert state.agent.table.tolist() == stored["agent"]["table"]
    assert state.agent.table.std() > 0
    assert (state.kind, len(state.asked), state.labels) == ("classes", 18, stored["labels"])


if __name__ == "__main__":
    folder = STATES / str(VERSION)
    folder.mkdir(parents=True)
    bg.suggest(count=5, state=folder / "comparisons.json", **DESIGN)
    crowd = bg.simulate.simulate_classes(items=40, new_items=20)
    for size in (60, 80, 100):
        fit = bg.fit(crowd.labels[:size], features=crowd.features)
        bg.suggest(fit, count=6, method="paper", state=folder / "classes.json")
