"""Rankings as a kind of observation, against sums over whole orders and against choix."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
import torch

import bayesgait as bg
from bayesgait.scores.model._rankings import _log_order


def chance_of(order, worth):
    """Plackett and Luce's: the best is picked, then the best of the rest, and so on."""
    return math.prod(worth[item] / worth[list(order[at:])].sum() for at, item in enumerate(order))


@pytest.mark.parametrize(
    "ranks",
    [(2, 0, 3, 1), (0, 1, 2, 2, 2), (1, 0, 1, 1, 2), (0, 0, 1, 1, 2), (1, 0, 0, 0)],
    ids=["full", "top two", "best-worst", "ties", "worst only"],
)
def test_a_ranking_has_the_chance_of_all_the_orders_that_it_allows(ranks):
    logs = np.random.default_rng(len(ranks)).normal(0, 1.5, len(ranks))
    allowed = [
        own for own in itertools.permutations(range(len(ranks))) if np.diff(np.take(ranks, own)).min() >= 0
    ]
    answer = torch.tensor(ranks)
    found = _log_order(torch.tensor(logs).float(), 0 * answer, answer, max(ranks) + 1)
    assert found.exp().item() == pytest.approx(sum(chance_of(own, np.exp(logs)) for own in allowed), rel=2e-3)


def ranked(ways, *, each=40, shown=4, items=10):
    """An annotator's way is 1 to follow what they see, -1 to turn it round, and 0 to guess."""
    rng, rows = np.random.default_rng(0), []
    score = np.linspace(-2, 2, items)
    for ranking, (who, way) in enumerate(list(enumerate(ways)) * each):
        chosen = rng.choice(items, shown, replace=False)
        order = chosen[np.argsort(-way * score[chosen] - rng.gumbel(size=shown))]
        rows += [(ranking, f"a{who}", item, rank) for rank, item in enumerate(order, 1)]
    return score, pd.DataFrame(rows, columns=["ranking", "annotator", "item", "rank"])


def means(fit):
    return fit.scores().sort_values("item")["mean"].to_numpy()


def test_clean_rankings_give_the_scores_of_plackett_and_luce():
    choix = pytest.importorskip("choix")
    _, table = ranked([1, 1, 1])
    theirs = choix.ilsr_rankings(10, table.groupby("ranking")["item"].agg(list).tolist())
    assert np.corrcoef(means(bg.fit(table)), theirs)[0, 1] > 0.995


def test_those_who_guess_or_rank_backwards_are_found():
    score, table = ranked([1, 1, 1, 1, -1, 0])
    fit = bg.fit(table)
    assert np.corrcoef(means(fit), score)[0, 1] > 0.97
    verdicts = fit.annotators()["verdict"].tolist()
    assert verdicts[:5] == ["ok"] * 4 + ["reversed"]
    assert verdicts[5] in ("random", "unsure")


@pytest.mark.slow
def test_best_and_worst_say_less_than_whole_rankings():
    score, table = ranked([1, 1, 1], shown=6, each=20)
    whole, ends = bg.fit(table), bg.fit(table.assign(rank=table["rank"].where(table["rank"].isin((1, 6)), 2)))
    assert np.corrcoef(means(ends), score)[0, 1] > 0.9
    widths = [own.scores().eval("rank_upper - rank_lower").mean() for own in (whole, ends)]
    assert widths[0] < widths[1]
