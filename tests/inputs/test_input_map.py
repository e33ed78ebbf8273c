import numpy as np

from bayesgait import read_silhouettes
from bayesgait.core._runtime import Runtime
from bayesgait.core._settings._encoder import EncoderSettings
from bayesgait.inputs._input_map import InputMap
from bayesgait.simulate._walkers import draw_walkers, render_walker


def test_pooling_does_not_hide_sequences_that_are_unfamiliar():
    rows = draw_walkers(24, seed=0).to_dict("records")
    side = [render_walker(row, frames=14, size=64) for row in rows]
    front = render_walker(rows[0], "front", frames=14, size=64)
    settings = EncoderSettings(describe=("shape", "motion"))
    training = read_silhouettes(dict(enumerate(side)))
    mapping = InputMap.learn(training, encoder=None, settings=settings, runtime=Runtime())[0]
    items = {"familiar": side[:4], "one odd": [*side[:2], front], "half odd": [side[0], np.flip(front, 1)]}
    assert mapping.apply(read_silhouettes(items), Runtime())[1].tolist() == [False, False, True]
