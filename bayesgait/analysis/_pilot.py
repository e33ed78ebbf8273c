"""What a pilot says of another study's reliability and power, for one attribute."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import brentq
from scipy.stats import norm, qmc, t

from bayesgait.core._errors import InputError
from bayesgait.core._ids import Index
from bayesgait.scores.model._blocks import Block, Shared
from bayesgait.scores.model._likelihood import fisher_information
from bayesgait.scores.model._tastes import taste_sd
from bayesgait.scores.model._unit import subject_means
from bayesgait.scores.results._draws import ScoreDraws
from bayesgait.scores.results._verdicts import response_curves

DESIGNS = {"trial": ((0, 0), (0, 1)), "parallel": ((0,), (1,)), "paired": ((0, 1),)}
"""For each arm and visit, whether it has the effect."""
_DRAWS, _SUBJECTS = 100, 128
_GRID = np.linspace(-5, 5, 61)
_RATERS = 30


@dataclass(frozen=True, eq=False)
class Pilot:
    """S draws of the scores' distribution, and of how A earnest raters answer on a grid of G scores.

    Attributes
    ----------
    subject, visit, clip : (S,)
        Variances of the scores: between subjects, between a subject's visits, and between a visit's clips.
    explained : (S,)
        The variance between subjects that the formula explains, which a like analysis takes out again.
    grid : (G,)
        Distances from the scores' mean.
    mean, variance, information : (S, A, G)
        Of a rater's answer about one clip; and what it tells of the score.
    chances : (S, G, K)
        Of each grade, from any of them. Comparisons have none.
    """

    subject: np.ndarray
    visit: np.ndarray
    clip: np.ndarray
    explained: np.ndarray
    grid: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    information: np.ndarray
    chances: np.ndarray | None = None

    def components(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """(S,) variances of the answers: of a subject at a visit, of clips, of raters, and the rest.

        The third does not fall with more clips: it is the raters' severity, and their use of the scale.
        """

        def masses(distance: np.ndarray, variance: np.ndarray) -> np.ndarray:
            found = np.exp(-(distance**2) / (2 * variance + 1e-12))
            return found / found.sum(-1, keepdims=True)

        across = masses(self.grid, (self.subject + self.visit + self.explained)[:, None])
        spread = masses(self.grid - self.grid[:, None], self.clip[:, None, None])

        def over_clips(values: np.ndarray) -> np.ndarray:
            return values @ spread.mT

        def overall(values: np.ndarray) -> np.ndarray:
            return (values * across).sum(1)

        own, panel = over_clips(self.mean), self.mean.mean(1, keepdims=True)
        true, finite = own.mean(1), self.mean.shape[1] / max(1, self.mean.shape[1] - 1)
        clips = overall(over_clips(panel**2)[:, 0] - true**2)
        rest = overall((over_clips(self.mean**2 + self.variance) - own**2).mean(1)) - clips
        return overall(true**2) - overall(true) ** 2, clips, finite * overall(own.var(1)), rest

    def in_scores(self, grades: float) -> float:
        """The shift of all scores that moves their mean grade so far."""
        total = (self.subject + self.visit + self.clip + self.explained)[:, None]

        def mean_grade(shift: float) -> float:
            mass = np.exp(-((self.grid - shift) ** 2) / (2 * total))
            return (self.mean.mean(1) * mass / mass.sum(1, keepdims=True)).sum(1).mean()

        ends = self.grid[[0, -1]]
        low, high = (mean_grade(end) - mean_grade(0) for end in ends)
        if not low < grades < high:
            raise InputError(
                f"No effect can be {grades:+g} grades: the scale has room for {low:+.2f} to {high:+.2f}."
            )
        return brentq(lambda shift: mean_grade(shift) - mean_grade(0) - grades, *ends, xtol=1e-3)

    def error(self, design: str, effect: float, raters: int, clips: int) -> tuple[np.ndarray, float]:
        """(S,) the variance of the effect's estimate, times the number of subjects; and each one's freedom.

        The variance is that of generalised least squares, over subjects whose clips tell as much as the
        raters can of such scores: little, at the end of a scale. The degrees of freedom are Satterthwaite's,
        from the tails of simulated subjects' grades: 1 if those are normal, and less if few show anything.
        """
        arms, visits = DESIGNS[design], len(DESIGNS[design][0])
        noise = norm.ppf(qmc.Sobol(1 + visits * (1 + clips), seed=0).random(_SUBJECTS))
        who, when, which = noise[:, :1, None], noise[:, 1 : 1 + visits, None], noise[:, 1 + visits :]
        level, visit, clip, total = (
            part[:, None, None, None] for part in (self.subject, self.visit, self.clip, self.explained)
        )
        lasting = (level + total) ** 0.5 * who + visit**0.5 * when
        scores = lasting + clip**0.5 * which.reshape(-1, visits, clips)
        variance, change = np.zeros(len(self.subject)), np.array([-1.0, 1.0][-visits:])
        outcomes, rng = [], np.random.default_rng(0)
        for arm in arms:
            # An effect is told from none by what the grades show all the way between, so take the middle.
            shifted = scores + effect / 2 * np.array(arm)[:, None]
            curves = zip(shifted, self.information.mean(1), strict=True)
            seen = raters * np.array([np.interp(own, self.grid, curve) for own, curve in curves]) + 1e-9
            # Each visit's precision, for its subject's level; and then that level is integrated out.
            weight = 1 / (visit[..., 0] + 1 / (1 / (clip + 1 / seen)).sum(-1))
            shared = weight / np.sqrt(1 / level[..., 0] + weight.sum(-1, keepdims=True))
            precision = weight.mean(1)[..., None] * np.eye(visits) - shared.mT @ shared / _SUBJECTS
            variance += len(arms) * (np.linalg.inv(precision) @ change @ change)
            if self.chances is not None:
                nearest = np.interp(shifted, self.grid, np.arange(len(self.grid))).round().astype(int)
                given = rng.multinomial(raters, self.chances[np.indices(nearest.shape)[0], nearest])
                outcome = (given @ np.arange(given.shape[-1])).sum(-1) @ change
                outcomes.append(outcome - outcome.mean(1, keepdims=True))
        if not outcomes:
            return variance, 1.0
        second, fourth = (np.mean(np.hstack(outcomes) ** order, axis=1) for order in (2, 4))
        kurtosis = fourth.sum() / max(np.square(second).sum(), 1e-12)
        return variance, 2 / (max(kurtosis, 3.0) - 1)


def power(effect: float, error: np.ndarray, subjects: int, freedom: float, level: float) -> np.ndarray:
    """(S,) the chance that an interval as wide as Student's lies wholly on the effect's side of zero."""
    return norm.cdf(abs(effect) / np.sqrt(error / subjects) - t.ppf((1 + level) / 2, max(freedom, 1)))


def learn_pilot(posterior: ScoreDraws, attribute: int) -> Pilot:
    """The variances are those of the study model's blocks. Without subjects, each item is one."""
    layout, data, draws = posterior.study.layout, posterior.prepared, posterior.thinned(_DRAWS)
    sites = {name: value[draws] for name, value in posterior.shared.items()}
    measured = posterior.counts[:, attribute] > 0

    def variance(block: Block) -> np.ndarray:
        return block.shaped(block.sd(sites))[..., attribute].double().square().mean(1).numpy()

    subject = visit = clip = explained = np.zeros(len(draws))
    for block, design in data.parts:
        if isinstance(block.spread, Shared) and block.term is not None:
            if set(block.term.columns) & set(layout.within):
                visit = visit + variance(block)
            else:
                subject = subject + variance(block)
        elif block.name == "coefficient":
            predicted = data.own.shaped(design(block.flat(sites[block.name])))
            means = subject_means(predicted, torch.from_numpy(layout.subjects()[0]))
            explained = explained + means[..., attribute].mean(0).var().item()
    if layout.subject is None:
        subject = subject + variance(data.own)
    elif layout.clips > 1:
        clip = variance(data.own)
    else:  # With one clip a visit, the pilot cannot tell clips from visits, and more clips are not offered.
        visit = visit + variance(data.own)
    scores = posterior.terms["score"][draws, :, attribute].double().numpy()[:, measured]
    grid = _GRID * max(scores.std(1).mean(), 0.5)
    answers = _compared if posterior.paired else _rated
    raters = np.unique(posterior.lenders(_RATERS))
    curves = answers(posterior, attribute, draws, raters, scores.mean(1)[:, None] + grid)
    return Pilot(subject, visit, clip, explained, grid, *curves)


def _rated(
    posterior: ScoreDraws, attribute: int, draws: Index, raters: Index, scores: np.ndarray
) -> tuple[np.ndarray, ...]:
    terms, signal = posterior.habits_for(attribute, draws), torch.from_numpy(scores).float()
    terms |= {name: terms[name][:, raters] for name in posterior.habits}
    observation, grades = posterior.data.observation, posterior.labels.grade_values(attribute)
    answers = response_curves(terms, signal, attribute, observation)[..., observation.has[attribute]]
    curves = answers.double().numpy().clip(min=0)
    mean, slopes = curves @ grades, np.gradient(np.sqrt(curves), scores[0], axis=2)
    chances = curves.sum(1)
    chances /= chances.sum(-1, keepdims=True)
    return mean, curves @ grades**2 - mean**2, 4 * np.square(slopes).sum(-1), chances


def _compared(
    posterior: ScoreDraws, attribute: int, draws: Index, raters: Index, scores: np.ndarray
) -> tuple[np.ndarray, ...]:
    """A rater's answer about a clip is the score from their comparisons of it: as many as in the pilot."""
    labels = posterior.labels
    rows = np.flatnonzero((labels.attribute == attribute) & (labels.item != labels.second))
    rows = rows[np.isin(labels.annotator[rows], raters)]
    data = posterior.data.rows(torch.from_numpy(rows[:: 1 + len(rows) // 2_000]))
    terms = posterior.terms_at(draws)
    each = comparisons_per_clip(posterior, attribute) * fisher_information(terms, data).double().mean(1)
    variance = 1 / each
    if load := data.load("taste"):  # A taste that is seen once is in that label's information already.
        lasting = (load[1].weight != 0).double().mean()
        variance = variance + lasting * taste_sd(terms, data.habit, data.attribute).square().mean(1)
    variance = variance.numpy()[:, None, None] + 0 * scores[:, None]
    return scores[:, None], variance, 1 / variance


def comparisons_per_clip(posterior: ScoreDraws, attribute: int) -> float:
    """How often a rater who saw an item compared it, on average."""
    data = posterior.data
    own = (data.attribute == attribute) & ((data.first != data.sides[-1]) | (data.second is None))
    cells = torch.cat([(side * data.habits + data.habit)[own] for side in data.sides])
    return len(cells) / len(cells.unique())
