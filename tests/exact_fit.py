"""Fits whose posterior is the truth itself, made without fitting, for tests of what comes after a fit."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from bayesgait.core._labels import make_labels
from bayesgait.core._runtime import Convergence
from bayesgait.core._settings import read_settings
from bayesgait.runs._predictive import sample_answers
from bayesgait.runs._record import Record
from bayesgait.scores._posterior import ScorePosterior
from bayesgait.scores._result import ScoreFit
from bayesgait.scores.model._model import ScoreModel
from bayesgait.scores.study._study import Study


def comparisons(items=30, pairs=100, annotators=10, answers=10, seed=0):
    """Questions on a seven-grade scale, each put to ``answers`` annotators, with the sides at random."""
    rng = np.random.default_rng(seed)
    first = rng.integers(items, size=pairs)
    sides = np.stack([first, (first + rng.integers(1, items, size=pairs)) % items], 1).repeat(answers, 0)
    sides = rng.permuted(sides, axis=1)
    who = (rng.integers(annotators, size=(pairs, 1)) + np.arange(answers)).ravel() % annotators
    table = pd.DataFrame({"first": sides[:, 0], "second": sides[:, 1], "annotator": who, "label": 0})
    return make_labels("comparisons", table.assign(time=rng.random(len(table))), scale=range(-3, 4))


def exact_fit(labels, *, score=None, draws=2, seed=0, sample=True):
    """Annotators without habits. Unless ``sample`` is false, the answers are drawn from the model."""
    rng = np.random.default_rng(seed)
    shape, size = (len(labels.items), len(labels.attributes)), len(labels.scale)
    score = torch.tensor(1.5 * rng.standard_normal(shape) if score is None else score, dtype=torch.float32)
    score = score.expand(draws, *shape) if score.dim() == 2 else score
    count, ones = len(score), torch.ones(len(score), len(labels.annotators))
    terms = {
        "score": score,
        "ambiguity": torch.ones_like(score),
        "boundaries": (torch.arange(size - 1) - (size - 2) / 2).expand(count, shape[1], -1),
        "acuity": ones,
        "width": ones,
        "offset": 0 * ones,
    }
    stage = Convergence("Fitting scores", True, 3, "ELBO", [-3.0, -2.0, -1.9])
    record = Record(labels, read_settings({}), "svi", (stage,))
    fit = ScoreFit(
        ScorePosterior(
            record,
            terms,
            {"score_scale": torch.full((count, shape[1]), 1.5)},
            Study((labels,)),
            model=ScoreModel(),
        )
    )
    if sample:
        return answered(
            fit, sample_answers(fit.posterior.label_probabilities(labels, slice(0, 1))[0].numpy(), rng)
        )
    return fit


def answered(fit, answer, **changes):
    """The same posterior with other labels."""
    record = replace(fit.posterior.record, labels=replace(fit.labels, answer=answer, **changes))
    return ScoreFit(
        ScorePosterior(
            record,
            fit.posterior.terms,
            fit.posterior.shared,
            Study((record.labels,)),
            model=fit.posterior.model,
        )
    )


def annotator_kinds(careless):
    """From models/scores.md, for three grades: each kind's weights as multiples of kappa, and its share."""
    lapsing = [np.eye(3) / 3**rung for rung in (1, 2, 3, 4)]
    shares = [(1 - careless) ** 2, careless / 2, careless / 2, *[careless * (1 - careless) / 4] * 4]
    return np.stack([np.eye(3), np.eye(3)[::-1], np.zeros((3, 3)), *lapsing]), shares
