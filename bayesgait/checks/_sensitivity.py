"""Which conclusions rest on a prior, by power-scaling (Kallioinen et al. 2024).

If a prior is raised to the power 1 + e, the mean of any f moves by e times its covariance with the log prior.
So the draws tell, with no refit, how far an interval would move if that prior counted twice.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayesgait.runs._posterior import Posterior
from bayesgait.scores._posterior import ScorePosterior

SPREAD = "the spread of the scores"
_MUCH = 0.4
"""Posterior sds. An interval's ends move so far when the prior tells as much as the labels do."""
_NEGLIGIBLE = 0.1
"""Of the spread. Many labels fix it so closely that a few percent are several sds."""
_DRAWS_WORTH_ONE, _STANDARD_ERRORS = 3, 2


def sensitivity(posterior: Posterior) -> pd.DataFrame:
    """For each effect, and for the scores' spread: the ``prior`` that moves it most, and that ``shift``."""
    rows = []
    if isinstance(posterior, ScorePosterior) and posterior.log_prior:
        found = [(posterior, [SPREAD], posterior.score_draws.std(1, correction=0).numpy()[:, None])]
        if (effects := posterior.effects) is not None:
            found.append((effects.posterior, effects.terms, effects.scores))  # type: ignore[arg-type]
        for own, names, draws in found:
            sites = [name for name, logs in own.log_prior.items() for _ in logs.T]
            logs = np.hstack([value.double().numpy() for value in own.log_prior.values()])
            for term, attribute in np.argwhere(draws.std(0) > 0):
                shift, error = _shifts(values := draws[:, term, attribute], logs)
                at = (surely := shift - _STANDARD_ERRORS * error).argmax()
                about = (names[term], posterior.labels.attributes[attribute])
                matters = names[term] != SPREAD or shift[at] * values.std() > _NEGLIGIBLE * values.mean()
                rows.append((*about, sites[at], shift[at], bool(surely[at] > _MUCH and matters)))
    return pd.DataFrame(rows, columns=["quantity", "attribute", "prior", "shift", "rests_on_it"])


def _shifts(draws: np.ndarray, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n,) how far the more affected end of a 90% interval moves, in sds; and that figure's own error."""
    standard = (draws - draws.mean()) / draws.std()
    ends = [way * standard + ndtri(0.95) * (standard**2 - 1) / 2 for way in (1, -1)]
    products = np.stack(ends)[..., None] * (logs - logs.mean(0))
    error = products.std(1).max(0) * np.sqrt(_DRAWS_WORTH_ONE / len(draws))
    return np.abs(products.mean(1)).max(0), error
