"""The labels that the model expects before it has seen any."""

import numpy as np
import pandas as pd
import torch

from bayesgait.core._errors import InputError
from bayesgait.core._labels import ANSWER_COLUMN
from bayesgait.core._runtime import isolated
from bayesgait.scores.model._likelihood import Answers
from bayesgait.scores.results._draws import ScoreDraws
from bayesgait.scores.results._variables import prior_draws


def prior_predictive(posterior: ScoreDraws, draws: int, seed: int | None) -> pd.DataFrame:
    if posterior.draw_count == 1:
        raise InputError("This run is a point estimate, so it has no prior.")
    if draws < 1:
        raise InputError(f"Ask for one draw or more, not {draws}.")
    labels = posterior.labels
    with isolated(posterior.record.settings.seed if seed is None else seed):
        answers = [Answers(prior_draws(posterior, 1)[0], posterior.data).sample()[0] for _ in range(draws)]
    table = pd.concat([labels.to_frame()] * draws, ignore_index=True)
    table[ANSWER_COLUMN[labels.kind]] = np.array(labels.scale)[torch.cat(answers).numpy()]
    table.insert(0, "draw", np.repeat(np.arange(draws), len(labels)))
    return table
