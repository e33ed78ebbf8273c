"""The default annotator model: shared logits, hard items and misleading items, fitted at their joint mode."""

from collections.abc import Iterator

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from bayesgait.classes._votes import Votes
from bayesgait.classes.annotators._base import (
    ROUNDS_PER_SWEEP,
    AnnotatorModel,
    Beliefs,
    Crowd,
    Start,
    accuracy_prior,
    as_values,
    outside_plates,
    without_plates,
)
from bayesgait.classes.annotators._dependence import Dependence, difficulty_prior
from bayesgait.classes.annotators._logits import (
    ATTENTIVE,
    confusion_matrices,
    draw_personal,
    habit_sd,
    mean_matrices,
    personal_priors,
    shared_priors,
)
from bayesgait.classes.annotators._matrices import Dense, Matrices, right_answers
from bayesgait.classes.annotators._mode import find_mode
from bayesgait.core._runtime import Convergence
from bayesgait.core._settings._classes import ClassSettings

Values = dict[str, Tensor]
_STEPS_PER_ROUND, _STEPS_PER_UPDATE = 25, 8
_LEVEL = 1.5e-3
"""The search ends with a round that gains less than this log density for each label."""
_LEVEL_UPDATE = 5e-5
"""An M-step that gains less is not taken: skill and the abilities could creep against each other for long."""
_QUALITY = ("skill", "ease", "ability", "difficulty")
_SWAY = 0.2
"""Another start is worth trying if the annotators whom it distrusts gave this share of the labels."""


class Dependent(AnnotatorModel):
    """The classes, difficulties and switches are summed out, and the other sites are found at their mode."""

    def __init__(self, settings: ClassSettings) -> None:
        self._settings = settings

    def _item_priors(self, like: Tensor) -> dict[str, dist.Distribution]:
        alpha, beta = self._settings.misleading_prior
        return {
            "difficulty": dist.Dirichlet(difficulty_prior(like)),
            "misleading_rate": dist.Beta(like + alpha, like + beta),
        }

    def sample_confusion(self, votes: Votes, like: Tensor) -> Tensor:
        values = {
            name: outside_plates(pyro.sample(name, prior), prior.event_dim)
            for name, prior in shared_priors(votes, like).items()
        }
        with pyro.plate("annotators", votes.annotators, dim=-1, device=like.device):
            values |= {name: pyro.sample(name, prior) for name, prior in personal_priors(votes, like).items()}
            return pyro.deterministic("confusion", confusion_matrices(values).dense(), event_dim=2)

    def sample_dependence(self, votes: Votes, confusion: Tensor, shares: Tensor) -> Dependence:
        difficulty, rate = (
            without_plates(pyro.sample(name, prior), prior.event_dim).to(confusion)
            for name, prior in self._item_priors(confusion.new_zeros(())).items()
        )
        return Dependence.of(votes, Dense(confusion), difficulty, rate, shares.to(confusion))

    def start(self, votes: Votes, guess: Tensor | None, earlier: Crowd | None = None) -> Start:
        """Carry on from ``earlier``; or fit the labels from several starts, and keep the highest mode."""
        usual = self._usual(votes)
        if guess is not None and earlier is not None and usual.keys() <= earlier.values.keys():
            known = {name: earlier.values[name].to(value) for name, value in usual.items()}
            for name in personal_priors(votes, guess.new_zeros(())):
                known[name] = torch.cat([known[name], usual[name][len(known[name]) :]])
            shares = earlier.values["shares"].to(guess)
            return Start(self._crowd(votes, known, shares, shares), guess)
        usual["frequencies"] = usual["ease"] / votes.classes
        modes = [self._fit_labels(votes, usual | start) for start in _starts(votes, usual, guess)]
        values, search = max(modes, key=lambda mode: mode[1].trace[-1])
        search.details["modes"] = [report.trace[-1] for _, report in modes]
        shares = values.pop("frequencies")
        crowd = self._crowd(votes, values, shares, shares)
        return Start(crowd, (shares.log() + crowd.log_weights).softmax(1), search)

    def _fit_labels(self, votes: Votes, start: Values) -> tuple[Values, Convergence]:
        """Where most labels have nothing to check them, the others alone say how good the annotators are.

        An unchecked label shows what its annotator tends to say, not whether it is right. The mode would yet
        drift to low skill, under which smaller habits explain the same answers, though the mass does not.
        """
        labels = votes.item.bincount(minlength=votes.items)
        checked = labels > 1 if votes.gold is None else (labels > 1) | (votes.gold >= 0)
        if 2 * int(labels[checked].sum()) >= len(votes.item):
            return self._search(votes, start, {})
        found = self._search(votes.select(checked.nonzero()[:, 0]), start, {})[0]
        return self._search(votes, start, {name: found[name] for name in _QUALITY})

    def _search(self, votes: Votes, values: Values, held: Values) -> tuple[Values, Convergence]:
        """Climb in rounds, since the sites' curvatures change on the way."""
        trace: list[float] = []
        level, limit = False, ROUNDS_PER_SWEEP * self._settings.max_sweeps
        while not level and len(trace) < limit:
            steps = min(_STEPS_PER_ROUND, limit - len(trace))
            values, climb = self._maximise(votes, values | held, None, steps, held)
            level = climb[-1] - climb[0] <= _LEVEL * max(1, len(votes.item))
            trace += climb[1:] or climb
        return values, Convergence("Labels alone", level, len(trace), "log posterior", trace)

    def update(self, votes: Votes, crowd: Crowd | None, beliefs: Beliefs) -> Crowd:
        """Climb the labels' likelihood under ``expected``, whose gradient is that of EP's evidence."""
        start = self._usual(votes) if crowd is None else crowd.values
        values, climb = self._maximise(votes, start, beliefs.expected, _STEPS_PER_UPDATE, {})
        if climb[-1] - climb[0] < _LEVEL_UPDATE * len(votes.item):
            values = {name: start[name] for name in values}
        return self._crowd(votes, values, beliefs.expected.mean(0), beliefs.expected)

    def _priors(self, votes: Votes) -> dict[str, dist.Distribution]:
        like = votes.item.new_zeros((), dtype=torch.float64)
        personal = personal_priors(votes, like)
        expanded = {name: prior.expand([votes.annotators]) for name, prior in personal.items()}
        return shared_priors(votes, like) | expanded | self._item_priors(like)

    def _usual(self, votes: Votes) -> Values:
        """The centre of the prior."""
        return {
            name: _centre(prior).expand(prior.shape()).clone() for name, prior in self._priors(votes).items()
        }

    def _maximise(
        self, votes: Votes, start: Values, expected: Tensor | None, steps: int, held: Values
    ) -> tuple[Values, list[float]]:
        """Without (I, C) ``expected``, the classes' ``frequencies`` are among the sites."""
        priors = self._priors(votes)
        if expected is None:
            priors["frequencies"] = dist.Dirichlet(torch.ones_like(start["frequencies"]))

        def log_likelihood(free: Values) -> Tensor:
            values = free | held
            prior = values["frequencies"][None] if expected is None else expected
            matrices, dependence = _assemble(votes, values, prior.mean(0))
            terms = dependence.item_terms(votes, dependence.label_terms(votes, matrices))
            return (terms + prior.log()[:, None]).flatten(1).logsumexp(1).sum()

        moving = {name: prior for name, prior in priors.items() if name not in held}
        values, trace = find_mode(log_likelihood, moving, start, _information(votes, start), steps)
        fixed = sum(float(priors[name].log_prob(value).sum()) for name, value in held.items())
        return values | held, [density + fixed for density in trace]

    def _crowd(self, votes: Votes, values: Values, shares: Tensor, expected: Tensor) -> Crowd:
        matrices, dependence = _assemble(votes, values, shares)
        asked = _asked(votes, matrices, dependence, expected.expand(votes.items, -1))
        matrices = mean_matrices(values, asked)
        accuracy = right_answers(matrices, votes.annotators, shares, dependence.perception()).clamp(
            1e-4, 1 - 1e-4
        )
        evidence = asked.sum(1) + sum(accuracy_prior(votes.classes))
        tally = evidence[:, None] * torch.stack([accuracy, 1 - accuracy], dim=1)
        values = values | as_values(matrices) | vars(dependence)
        return Crowd(accuracy, tally, dependence.lookalikes, dependence.log_weights(votes, matrices), values)

    def draw(self, votes: Votes, crowd: Crowd, expected: Tensor, classes: Tensor) -> Values:
        """The shared terms stay at their mode."""
        assert crowd.dependence is not None
        asked = _asked(votes, crowd.matrices, crowd.dependence, expected).float()
        values = {name: crowd.values[name].float() for name in self._priors(votes)}
        personal = draw_personal(values, asked, votes.answer_counts().float(), len(classes))
        matrices = confusion_matrices(values | personal)
        accuracy = right_answers(
            matrices, votes.annotators, crowd.dependence.shares.float(), crowd.perception.float()
        )
        return {"ability": personal["ability"], "accuracy": accuracy} | as_values(matrices)


def _centre(prior: dist.Distribution) -> Tensor:
    while isinstance(prior, torch.distributions.Independent):
        prior = prior.base_dist
    return prior.loc.exp() if isinstance(prior, dist.LogNormal) else prior.mean


def _assemble(votes: Votes, values: Values, shares: Tensor) -> tuple[Matrices, Dependence]:
    matrices = confusion_matrices(values)
    return matrices, Dependence.of(votes, matrices, values["difficulty"], values["misleading_rate"], shares)


def _asked(votes: Votes, matrices: Matrices, dependence: Dependence, expected: Tensor) -> Tensor:
    """(A, C) each annotator's labels of each class, as far as anything but the label itself tells the class.

    A label counts by the share of the classes' variance that the rest explains, so a lone one does not.
    """
    others = dependence.held_out(votes, matrices, expected)
    usual = others.mean(0).square().sum()
    explained = ((others.square().sum(1) - usual) / (1 - usual + 1e-9)).clamp(min=0)
    asked = others.new_zeros(votes.annotators, votes.classes)
    return asked.index_add_(0, votes.annotator, others * explained[:, None])


def _information(votes: Votes, values: Values) -> Values:
    """A rough curvature of the log posterior in each site: its prior's, and so much for each label."""
    given, classes = votes.answer_counts(), votes.classes
    own, total = given.sum(1), given.sum()
    gold = 0 * total if votes.gold is None else (votes.gold >= 0).sum().to(total)
    scale = values["skill"].square()
    spread = habit_sd(values["inattention"].sigmoid())
    return {
        "skill": 4 + 0.1 * scale * total,
        "ease": 25 + 0.1 * total / classes,
        "confusability": 1 + 0.1 * total / classes**2,
        "ability": 4 + 0.1 * scale * own,
        "inattention": 0.7 + 0 * own,
        "habit": 1 + 0.3 * spread[:, None].square() * given * (1 - given / (own[:, None] + 1)),
        "deviation": (6 + 0.3 * given / classes).unsqueeze(1),
        "difficulty": 1 + 0.02 * votes.items + 0 * total,
        "misleading_rate": 1 + 0.05 * gold,
        "frequencies": 1 + 0.5 * votes.items / classes + 0 * total,
    }


def _starts(votes: Votes, usual: Values, guess: Tensor | None) -> Iterator[Values]:
    """Changes to the centre of the prior. From there alone, the majority would always be believed."""
    yield {}
    given = votes.answer_counts()
    own = given.sum(1)
    usage = given / own.clamp(min=1)[:, None]

    # Those who give mostly one answer may be ignoring the items. "Mostly" is relative: a class may be rare.
    variety = torch.where(own >= 5, 1 - usage.square().sum(1), torch.nan)
    tried = 0.0
    for share in (0.0, 0.3, 0.6):
        constant = variety <= share * variety.nan_to_num().max() + 1e-9
        sway = float(votes.workload[constant].sum())
        if sway >= max(_SWAY, tried + _SWAY / 2):
            tried = sway
            yield {
                "inattention": torch.where(constant, 3.0, usual["inattention"].new_full((), ATTENTIVE)),
                "habit": torch.where(constant[:, None], usage - 1 / votes.classes, 0.0),
            }

    # Gold classes, or an earlier fit, may show that much of the crowd is wrong.
    references = [] if guess is None else [guess]
    if votes.gold is not None:
        references.append((votes.gold[:, None] == torch.arange(votes.classes, device=own.device)).to(own))
    for reference in references:
        belief = reference[votes.item]
        checked, right = belief.sum(1), belief.gather(1, votes.answer[:, None])[:, 0]
        marks = torch.stack([right - checked / votes.classes, checked * 0.7 * (1 - 1 / votes.classes)], dim=1)
        beyond_chance, usual_share = own.new_ones(len(own), 2).index_add_(0, votes.annotator, marks).unbind(1)
        ability = beyond_chance / usual_share
        if float(votes.workload[ability < 0.3].sum()) >= _SWAY:
            yield {"ability": ability}
